#include "ops/host/copy.h"

#include <cstring>

#include "ops/host/elements.h"

namespace infini::ops {

void StridedCopy::Run(const void* source, void* destination) const {
  const int64_t to_step = loop_.steps()[0];
  const int64_t from_step = loop_.steps()[1];
  WithWordType(element_size_, [&]<typename Word>(Word) {
    loop_.ParallelRuns(threads_, [&](const StridedLoop::Offsets& offsets, int64_t length) {
      Word* to = static_cast<Word*>(destination) + offsets[0];
      const Word* from = static_cast<const Word*>(source) + offsets[1];
      if (to_step == 1 && from_step == 1) {
        if (to != from) std::memcpy(to, from, length * sizeof(Word));
        return;
      }
      for (int64_t i = 0; i < length; ++i) {
        to[i * to_step] = from[i * from_step];
      }
    });
  });
}

}  // namespace infini::ops
