// Quantised operators. Integer products are exact: they run in int8 where kernels take their form,
// and otherwise in floats, in parts small enough.
#include <algorithm>
#include <cmath>

#include "engine/graph/encoded_term.h"
#include "engine/graph/int8_weight.h"
#include "engine/graph/keep_float32.h"
#include "engine/onnx/lower/shared.h"
#include "infini/arithmetic.h"
#include "infini/ops/schemas/quantization.h"

namespace infini::engine::onnx {
namespace {

constexpr DataType kSingle = DataType::kFloat32;

std::pair<double, double> RangeOf(DataType dtype) {
  const double count = std::ldexp(1.0, BitsOf(dtype));
  return ops::HasSignedValues(dtype) ? std::pair(-count / 2, count / 2 - 1)
                                     : std::pair(0.0, count - 1);
}

bool IsOneNumber(Term parameter) {
  return parameter->rank() == 0 || (parameter->rank() == 1 && parameter.KnownSize(0) == 1);
}

// A scale or zero point of one number, or of one per index of an axis, shaped to broadcast with x.
Term PerIndex(Term parameter, Term x, int64_t axis) {
  const bool lacks_axis = x->rank() && (axis >= x.Rank() || axis < -x.Rank());
  if (IsOneNumber(parameter) || (lacks_axis && !parameter.KnownSize(0)))
    return parameter.Reshape({});
  if (parameter->rank() > 1) return parameter;
  // A longer list must not stretch an axis of size 1.
  const Term count = parameter.Count();
  const Term size = x.Count(axis, axis == -1 ? Term::kEnd : axis + 1);
  const Term needed = parameter.KnownSize(0) ? size : Where(Equal(count, 1), 1, size);
  return parameter.Reshape({count})
      .WithShape({needed}, "a scale or zero point")
      .AlongAxisOf(x, axis);
}

// The same by the node's attributes, which may also ask for one per block along the axis.
Term Spread(OnnxNode& node, Term parameter, Term x) {
  const int64_t axis = node.Int("axis", 1);
  if (node.Int("block_size", 0) == 0) return PerIndex(parameter, x, axis);
  const int64_t block_size = node.PositiveInt("block_size");
  const Term size = x.Size(axis);
  Pieces blocks = {x.Shape(0, axis), (size + (block_size - 1)) / block_size};
  if (axis != -1) blocks.emplace_back(x.Shape(axis + 1));
  return parameter.WithShape(blocks, "a scale or zero point").Gather(axis, Iota(size) / block_size);
}

// `scaled` is already divided by the scale. The zero point may be null.
Term ToQuantized(OnnxNode& node, Term scaled, Term zero, DataType to, bool saturates) {
  if (to == DataType::kFloat8E8M0FNU || IsFloat(to) || to == DataType::kBool) {
    Fail("it cannot quantise to {}", NameOf(to));
  }
  scaled = BitsOf(to) > 16 ? scaled.Cast(DataType::kFloat64) : scaled.Widened();
  if (!IsStorageFloat(to)) scaled = scaled.Apply("round");
  if (zero != nullptr && ScalarOf(zero) != 0) scaled = scaled + zero.Cast(scaled.dtype());
  if (IsStorageFloat(to))
    return saturates ? CastSaturating(scaled, to, node.opset()) : scaled.Cast(to);
  const auto [low, high] = RangeOf(to);
  return (IsStorageInteger(to) ? scaled.Clamp(low, high) : scaled).Cast(to);
}

Term QuantizeLinear(OnnxNode& node) {
  const Term x = node.Input(0);
  const Term scale = node.Input(1);
  const Term zero = node.OptionalInput(2);
  const DataType to = node.Type("output_dtype", zero != nullptr ? zero.dtype() : DataType::kUInt8);
  if (zero != nullptr && zero.dtype() != to) {
    Fail("output_dtype is {}, but the zero point is {}", NameOf(to), NameOf(zero.dtype()));
  }
  const DataType precision =
      node.Type("precision", IsFloat(scale.dtype()) ? scale.dtype() : kSingle);
  const auto in_precision = [&](Term value) { return Term(Rounded(value.Cast(precision))); };
  const Term scaled = in_precision(in_precision(x) / Spread(node, in_precision(scale), x));
  return ToQuantized(node, scaled, zero != nullptr ? Spread(node, zero, x) : zero, to,
                     node.Flag("saturate", true));
}

void RequireTypeOfValues(Term zero, Term x) {
  if (zero == nullptr || zero.dtype() == x.dtype()) return;
  Fail("the values are {}, but their zero point is {}", NameOf(x.dtype()), NameOf(zero.dtype()));
}

// The zero point may be null.
Term Centred(Term x, Term zero) {
  if (zero == nullptr) return x.Cast(kSingle);
  RequireTypeOfValues(zero, x);
  if (ScalarOf(zero) == 0) return x.Cast(kSingle);
  const DataType exact = SizeOf(x.dtype()) > 2 ? DataType::kInt64 : kSingle;
  return (x.Cast(exact) - zero.Cast(exact)).Cast(kSingle);
}

// A constant integer matrix with a scale for each block, as an encoded weight. Null if it has no
// such form.
Term DequantizedBlocks(OnnxNode& node, Term x, Term scale, Term zero) {
  const int64_t block_size = node.Int("block_size", 0);
  const int64_t axis = node.Int("axis", 1);
  constexpr int64_t kMaxBlockSize = 1024;
  if (block_size <= 0 || block_size % 8 != 0 || block_size > kMaxBlockSize || x.Rank() != 2 ||
      !x.KnownSize(axis) || x->constant.value().count() < kMinEncodedElements ||
      !(IsInteger(x.dtype()) || IsStorageInteger(x.dtype()))) {
    return nullptr;
  }
  Dims blocks = x->info.shape.value();
  blocks[(axis + 2) % 2] = CeilDivide(x.KnownSize(axis).value(), block_size);
  if (scale->info.shape != blocks || (zero != nullptr && zero->info.shape != blocks))
    return nullptr;

  const bool is_by_rows = axis == 1 || axis == -1;
  const auto by_rows = [&](Term matrix) {
    return matrix == nullptr || is_by_rows ? matrix : matrix.Transpose({1, 0});
  };
  const Term stored_scale = IsHalf(scale.dtype()) ? scale : scale.Cast(kSingle);
  return by_rows(
      EncodedTerm::OfIntegers(by_rows(x), by_rows(stored_scale), by_rows(zero), block_size).Rows());
}

// It takes one node, which passes can match with the weight's reader.
Term DequantizedWeight(OnnxNode& node, Term x, Term scale, Term zero) {
  RequireTypeOfValues(zero, x);
  if (const Term blocks = DequantizedBlocks(node, x, scale, zero)) return blocks;
  return x.With("dequantize",
                {Spread(node, scale.Cast(kSingle), x),
                 zero != nullptr ? Spread(node, zero.Cast(kSingle), x) : node.Scalar(kSingle, 0)});
}

Term DequantizeLinear(OnnxNode& node) {
  const Term x = node.Input(0);
  const Term scale = node.Input(1);
  const Term zero = node.OptionalInput(2);
  const DataType to = node.Type("output_dtype", IsFloat(scale.dtype()) ? scale.dtype() : kSingle);
  if (x->constant && scale->constant && (zero == nullptr || zero->constant) && x.Rank() >= 2 &&
      SizeOf(x.dtype()) == 1) {
    return DequantizedWeight(node, x, scale, zero).Cast(to);
  }
  const Term centred = Centred(x, zero != nullptr ? Spread(node, zero, x) : zero);
  return (centred * Spread(node, scale.Cast(kSingle), x)).Cast(to);
}

// Centred values, and the axis that a product sums over.
struct Factor {
  Term values;
  int64_t axis;

  double Bound() const {
    constexpr double kOfBytes = 255;
    if (!values->constant) return kOfBytes;
    const Term largest = values.Apply("abs").Reduce("reduce_max", {}, false);
    return std::max(ScalarOf(largest).value_or(kOfBytes), 1.0);
  }
};

using Product = std::function<Term(Term a, Term b)>;

// Every partial sum is a whole number that float32 holds. `terms` is how many each index of the
// axis adds. With `may_cut` off, or sizes unknown, it takes float64 where one part is not enough.
Term ExactProduct(const Factor& a, const Factor& b, std::optional<int64_t> terms, bool may_cut,
                  const Product& product) {
  const std::optional<int64_t> depth = b.values.KnownSize(b.axis);
  const auto most = terms > 0 ? static_cast<int64_t>(0x1p24 / (a.Bound() * b.Bound())) / *terms : 0;
  if (depth && *depth <= most) return product(a.values, b.values).Cast(DataType::kInt32);
  constexpr int64_t kMaxParts = 1024;
  if (!depth || most == 0 || !may_cut || *depth / most > kMaxParts) {
    const Term sums = product(a.values.Cast(DataType::kFloat64), b.values.Cast(DataType::kFloat64));
    return sums.Cast(DataType::kInt64).Cast(DataType::kInt32);
  }
  Term total;
  for (int64_t begin = 0; begin < *depth; begin += most) {
    // The last part runs to the end, so that a longer `a` is still an error.
    const int64_t end = *depth - begin > most ? begin + most : Term::kEnd;
    const Term part =
        product(a.values.Slice(a.axis, begin, end), b.values.Slice(b.axis, begin, end))
            .Cast(DataType::kInt32);
    total = total != nullptr ? total + part : part;
  }
  return total;
}

void Require8Bits(Term x) {
  if (x.dtype() == DataType::kInt8 || x.dtype() == DataType::kUInt8) return;
  Fail("the factors must be int8 or uint8, but one is {}", NameOf(x.dtype()));
}

// int8 kernels need one zero point for the whole input.
bool SuitsInt8(Term input_zero) { return input_zero == nullptr || IsOneNumber(input_zero); }

Term AsScalar(Term parameter) { return parameter != nullptr ? parameter.Reshape({}) : parameter; }

// From [..., K, N] to [..., N, K], for a factor or for what broadcasts with it. Null stays null.
Term ByColumns(Term x) {
  if (x == nullptr || !x->rank()) return x;
  return x.Rank() >= 2 ? x.MoveAxis(-1, -2) : x.Unsqueeze({-1});
}

Term PerRow(Term parameter, Term a) {
  return parameter != nullptr ? PerIndex(parameter, a, -2) : parameter;
}

Term IntegerConv(OnnxNode& node, Term x, Term weight, Term x_zero, Term weight_zero) {
  Require8Bits(x);
  Require8Bits(weight);
  if (weight_zero != nullptr) weight_zero = PerIndex(weight_zero, weight, 0);
  const int64_t groups = node.Int("group", 1);
  if (const auto int8 = Int8Weight::ForConv(weight, weight_zero, groups);
      int8 && SuitsInt8(x_zero)) {
    return Convolve(node, x, int8->values, nullptr, schema::QuantizedConv::kName,
                    {nullptr, AsScalar(x_zero), nullptr, int8->zeros});
  }
  const Term taps = weight.Count(2);
  const auto convolve = [&](Term a, Term b) { return Convolve(node, a, b, nullptr); };
  return ExactProduct({Centred(x, AsScalar(x_zero)), 1}, {Centred(weight, weight_zero), 1},
                      taps->constant ? ScalarOf(taps) : std::nullopt, groups == 1, convolve);
}

Term MatMulInteger(OnnxNode& node) {
  return IntegerMatMul(node.Input(0), node.Input(1), node.OptionalInput(2), node.OptionalInput(3));
}

Term ConvInteger(OnnxNode& node) {
  return IntegerConv(node, node.Input(0), node.Input(1), node.OptionalInput(2),
                     node.OptionalInput(3));
}

Term QLinearMatMul(OnnxNode& node) {
  const Term a = node.Input(0);
  const Term b = node.Input(3);
  const Term sums = IsStorageFloat(a.dtype()) || IsStorageFloat(b.dtype())
                        ? MatMul(Centred(a, PerRow(node.Input(2), a)), Centred(b, node.Input(5)))
                        : IntegerMatMul(a, b, node.Input(2), node.Input(5)).Cast(kSingle);
  const Term scale = PerRow(node.Input(1), a).Cast(kSingle) *
                     PerIndex(node.Input(4), b, -1).Cast(kSingle) /
                     PerRow(node.Input(6), sums).Cast(kSingle);
  return ToQuantized(node, sums * scale, PerRow(node.Input(7), sums), node.Input(7).dtype(), true);
}

Term QLinearConv(OnnxNode& node) {
  Term sums = IntegerConv(node, node.Input(0), node.Input(3), node.Input(2), node.Input(5));
  if (const Term bias = node.OptionalInput(8)) sums = sums + bias.AlongAxisOf(sums, 1);
  const Term scale =
      node.Input(1).Reshape({}) * PerIndex(node.Input(4), sums, 1) / node.Input(6).Reshape({});
  return ToQuantized(node, sums.Cast(kSingle) * scale, node.Input(7).Reshape({}),
                     node.Input(7).dtype(), true);
}

}  // namespace

Term IntegerMatMul(Term a, Term b, Term a_zero, Term b_zero) {
  Require8Bits(a);
  Require8Bits(b);
  if (b_zero != nullptr) b_zero = PerIndex(b_zero, b, -1);
  if (a->rank() >= 2 && b->rank() >= 2 && SuitsInt8(a_zero)) {
    const auto int8 = Int8Weight::ForMatMul(a, ByColumns(b), ByColumns(b_zero));
    if (int8) return int8->Multiply(a, AsScalar(a_zero));
  }
  return ExactProduct({Centred(a, PerRow(a_zero, a)), -1},
                      {Centred(b, b_zero), b->rank() == 1 ? 0 : -2}, 1, true, MatMul);
}

Term Dequantized(Term x, Term scale, Term zero) {
  return Centred(x, AsScalar(zero)) * scale.Reshape({});
}

Term Quantized(Term x, Term scale, Term zero, DataType to) {
  const Term rounded = (x / scale.Reshape({})).Apply("round");
  const Term integers =
      (zero != nullptr ? rounded + zero.Reshape({}).Cast(kSingle) : rounded).Cast(to);
  Require8Bits(integers);
  return integers;
}

Outputs QuantizeDynamically(Term x) {
  const Term low = Min(x.Reduce("reduce_min", {}, false), 0);
  const Term high = Max(x.Reduce("reduce_max", {}, false), 0);
  const Term scale = Where(Equal(low, high), 1, (high - low) / 255);
  const Term zero = (0 - low / scale).Clamp(0, 255).Apply("round");
  return {((x / scale).Apply("round") + zero).Cast(DataType::kUInt8), scale,
          zero.Cast(DataType::kUInt8)};
}

void AddQuantizationLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"ConvInteger", ConvInteger},
      {"DequantizeLinear", DequantizeLinear},
      {"MatMulInteger", MatMulInteger},
      {"QLinearConv", QLinearConv},
      {"QLinearMatMul", QLinearMatMul},
      {"QuantizeLinear", QuantizeLinear},
      {"com.microsoft.DequantizeLinear", DequantizeLinear},
      {"com.microsoft.QuantizeLinear", QuantizeLinear},
  });
  lowerings["DynamicQuantizeLinear"] = [](OnnxNode& node) {
    return QuantizeDynamically(node.Input(0));
  };
}

}  // namespace infini::engine::onnx
