// Keeps work in order when its tensors belong to different streams.
#pragma once

#include <algorithm>
#include <optional>

#include "infini/rt.h"
#include "infini/rt/small_vector.h"

namespace infini::python {

class StreamOrder {
 public:
  // The caller's own choice.
  void Give(void* stream) { given_ = stream; }
  // A tensor's library queues its work on this one.
  void Note(void* stream) {
    if (std::ranges::find(noted_, stream) == noted_.end()) noted_.push_back(stream);
  }

  // The given one, or else the first that is not the default one.
  void* stream() const {
    if (given_) return *given_;
    const auto other = std::ranges::find_if(noted_, [](void* one) { return one != nullptr; });
    return other != noted_.end() ? *other : nullptr;
  }

  // Before the work, so that it sees what the tensors' streams have written.
  void Join(rt::Device device) const {
    for (void* other : noted_) {
      if (other != stream()) rt::DriverFor(device)->Follow(device.index(), stream(), other);
    }
  }

  // After it, so that those streams neither use nor release the tensors too early.
  void HandBack(rt::Device device) const {
    for (void* other : noted_) {
      if (other != stream()) rt::DriverFor(device)->Follow(device.index(), other, stream());
    }
  }

 private:
  std::optional<void*> given_;
  rt::SmallVector<void*> noted_;
};

}  // namespace infini::python
