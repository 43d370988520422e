#include "engine/graph/int8_weight.h"

#include "engine/graph/encoded_term.h"
#include "infini/ops/schemas/quantization.h"

namespace infini::engine {
namespace {

// Whether every weight less its zero point is from -128 to 127.
bool FitsInt8(Term weight, Term zeros) {
  Pieces shared_axes;
  for (int64_t axis = -weight.Rank(); axis < 0; ++axis) {
    if (axis < -zeros.Rank() || zeros.KnownSize(axis) == 1) shared_axes.emplace_back(axis);
  }
  const auto extreme = [&](const char* reduction) {
    const Term each = shared_axes.empty() ? weight : weight.Reduce(reduction, shared_axes, true);
    return Extreme(reduction, each.Cast(DataType::kInt32) - zeros.Cast(DataType::kInt32));
  };
  return extreme("reduce_min") >= -128 && extreme("reduce_max") <= 127;
}

// A constant weight less its zero points, as int8. Null if that does not hold it.
Term CenteredInt8(Term weight, Term zeros) {
  if (!weight->constant || weight->constant->count() == 0 || (zeros != nullptr && !zeros->constant))
    return nullptr;
  if (IsStorageInteger(weight.dtype())) {
    weight = weight.Cast(DataType::kInt8);
    if (zeros != nullptr) zeros = zeros.Cast(DataType::kInt8);
  }
  if (zeros == nullptr) zeros = weight.Like(0);
  if (zeros.dtype() != weight.dtype() || zeros.Rank() > weight.Rank()) return nullptr;
  for (int64_t axis = -zeros.Rank(); axis < 0; ++axis) {
    if (zeros.KnownSize(axis) != 1 && zeros.KnownSize(axis) != weight.KnownSize(axis))
      return nullptr;
  }
  const bool is_signed = weight.dtype() == DataType::kInt8;
  const bool is_symmetric = AreAll(zeros, is_signed ? 0 : 128);
  if (is_symmetric && is_signed) return weight;
  if (!is_symmetric && !FitsInt8(weight, zeros)) return nullptr;
  // The difference wraps around, which gives the bits of the signed result.
  return (weight - zeros).Apply("bit_cast", {{"to", "int8"}});
}

// Elsewhere, the product is left in floats unless its weight is a plain constant.
bool HasInt8Kernels(Term weight) {
  return weight.graph().DeviceHasKernel(schema::QuantizedConv::kName);
}

// The subtraction wraps around, and takes 128 off an unsigned byte.
Term AsSigned(Term bytes) {
  if (bytes.dtype() == DataType::kInt8) return bytes;
  return (bytes - 128).Apply("bit_cast", {{"to", "int8"}});
}

// With the zero points beside the values. `filter_axis` counts from the end.
std::optional<Int8Weight> Uncentered(Term weight, Term zeros, int64_t filter_axis) {
  const bool is_bytes = weight.dtype() == DataType::kInt8 || weight.dtype() == DataType::kUInt8;
  if (!is_bytes || !HasInt8Kernels(weight)) return std::nullopt;
  if (zeros == nullptr) zeros = weight.Like(0);
  if (zeros.dtype() != weight.dtype() || !zeros->rank() || zeros.Rank() > weight.Rank())
    return std::nullopt;
  for (int64_t axis = -zeros.Rank(); axis < 0; ++axis) {
    const std::optional<int64_t> size = zeros.KnownSize(axis);
    if (size != 1 && !(size && axis == filter_axis && size == weight.KnownSize(axis)))
      return std::nullopt;
  }
  zeros = AsSigned(zeros).Reshape({-1});
  return Int8Weight{AsSigned(weight), AreAll(zeros, 0) ? Term() : zeros};
}

}  // namespace

std::optional<Int8Weight> Int8Weight::ForConv(Term weight, Term zeros, int64_t groups) {
  // Smaller groups would leave most of a tile empty.
  constexpr int64_t kFewestFilters = 8;
  constexpr int64_t kFewestChannels = 4;
  constexpr int64_t kMostDepthwiseTaps = 256;
  const Sizes shape = ToSizes(weight->info.shape.value_or(Dims{})).value_or(Sizes{});
  if (shape.size() < 3 || groups < 1 || (groups > 1 && !HasInt8Kernels(weight)))
    return std::nullopt;
  const bool suits_tiles =
      groups == 1 || (shape[0] / groups >= kFewestFilters && shape[1] >= kFewestChannels);
  const bool is_depthwise = shape[0] == groups && shape[1] == 1 && shape.size() <= 4 &&
                            ops::Layout::Dense(shape).strides[0] <= kMostDepthwiseTaps;
  if (!suits_tiles && !is_depthwise) return std::nullopt;
  if (const Term centered = CenteredInt8(weight, zeros)) return Int8Weight{centered, nullptr};
  return Uncentered(weight, zeros, -weight.Rank());
}

std::optional<Int8Weight> Int8Weight::ForMatMul(Term a, Term weight, Term zeros) {
  // Fewer would not pay for packing the weight in each run.
  constexpr int64_t kFewestRows = 8;
  if (!(weight->rank() >= 2) || !(a->rank() >= 2)) return std::nullopt;
  if (!weight->constant && a.KnownSize(-2).value_or(kFewestRows) < kFewestRows) return std::nullopt;
  if (const Term centered = weight.Rank() == 2 ? CenteredInt8(weight, zeros) : Term())
    return Int8Weight{centered, nullptr};
  return Uncentered(weight, zeros, -2);
}

int64_t Int8Weight::MaxDepth() const {
  return (int64_t{1} << 31) / (int64_t{255} * (zeros != nullptr ? 255 : 128));
}

Term Int8Weight::Multiply(Term a, Term a_zero, Term scales, Term bias,
                          const ops::Attributes& more) const {
  const EncodedTerm encoded{"int8", values.KnownSize(-1).value_or(0), values, scales, zeros};
  return encoded.Multiply(a, bias, nullptr, more, a_zero);
}

}  // namespace infini::engine
