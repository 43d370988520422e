#pragma once

#include "ops/host/strided_loop.h"

namespace infini::ops {

// Copies between two layouts of one shape in host memory.
class StridedCopy {
 public:
  StridedCopy(DataType dtype, const Layout& source, const Layout& destination, int threads);

  void Run(const void* source, void* destination) const;

 private:
  template <typename Word>
  void CopyWords(const Word* source, Word* destination) const;

  size_t element_size_;
  int threads_;
  bool is_far_;
  // If the two sides are contiguous along different axes, the source's is taken out of the loop
  // and walked in blocks, so that both sides use whole cache lines.
  struct CrossAxis {
    int64_t size = 1;
    int64_t destination_stride = 0;
  } cross_;
  StridedLoop loop_;
};

}  // namespace infini::ops
