#include "engine/compile/weight_slabs.h"

#include <cstring>

#include "base/arithmetic.h"
#include "base/os/os.h"

namespace infini::engine {
namespace {

constexpr size_t kSlabBytes = size_t{32} << 20;
// From here on, a weight has huge pages of its own for most of its bytes.
constexpr size_t kLargeWeightBytes = size_t{8} << 20;
// A model with less would waste much of its last huge page, and gain nothing.
constexpr size_t kBytesBeforeSlabs = size_t{8} << 20;
constexpr size_t kBytesPerRelease = size_t{8} << 20;
constexpr size_t kWeightAlignment = 256;

}  // namespace

WeightSlabs::Place WeightSlabs::Keep(const rt::Buffer& weight) {
  const size_t bytes = weight.size();
  if (bytes < kLargeWeightBytes) small_bytes_ += bytes;
  if (bytes >= kLargeWeightBytes || small_bytes_ <= kBytesBeforeSlabs)
    return {weight, weight.data()};

  if (used_ + bytes > slab_.size()) {
    slab_ = rt::Buffer(kSlabBytes);
    used_ = 0;
  }
  if (small_bytes_ / kBytesPerRelease != (small_bytes_ - bytes) / kBytesPerRelease)
    ReleaseOriginals();
  std::byte* data = slab_.data() + used_;
  std::memcpy(data, weight.data(), bytes);
  used_ += RoundUp(bytes, kWeightAlignment);
  return {slab_, data};
}

// The allocator would keep it for small blocks, and the process would hold the model twice.
void WeightSlabs::ReleaseOriginals() const {
  if (slab_.size() > 0) os::TrimHeap();
}

}  // namespace infini::engine
