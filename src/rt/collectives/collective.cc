#include <algorithm>

#include "base/format.h"
#include "infini/rt/communicator.h"

namespace infini::rt {

Reduction ReductionFromName(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>({"sum", "product", "max", "min", "mean"});
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) {
    Fail(Error::Kind::kArgument, "the reduction must be one of {}, but is \"{}\"",
         Join(kNames, std::identity{}), name);
  }
  return static_cast<Reduction>(found - kNames.begin());
}

size_t Collective::InputCount(int rank, int size) const {
  if (kind == Kind::kReceive || (kind == Kind::kBroadcast && rank != peer)) return 0;
  return kind == Kind::kReduceScatter ? count * size : count;
}

size_t Collective::OutputCount(int rank, int size) const {
  if (kind == Kind::kSend || (kind == Kind::kReduce && rank != peer)) return 0;
  return kind == Kind::kAllGather ? count * size : count;
}

void Collective::Validate(int rank, int size) const {
  if (peer < 0 || peer >= size)
    Fail(Error::Kind::kArgument, "there is no rank {} among {}", peer, size);
  if (count > PTRDIFF_MAX / (2 * sizeof(double)) / size)
    Fail(Error::Kind::kArgument, "the count {} is beyond any memory", count);
  const bool is_wide_integer = IsInteger(dtype) && SizeOf(dtype) == 8;
  if (dtype == DataType::kString || (reduces() && !IsFloat(dtype) && !IsInteger(dtype)) ||
      (reduces() && reduction == Reduction::kMean && is_wide_integer)) {
    Fail(Error::Kind::kType, "this exchange cannot take {}", NameOf(dtype));
  }
  if ((input == nullptr && InputCount(rank, size) > 0) ||
      (output == nullptr && OutputCount(rank, size) > 0)) {
    Fail(Error::Kind::kNullPointer, "a buffer is null");
  }
}

Communicator::~Communicator() = default;

}  // namespace infini::rt
