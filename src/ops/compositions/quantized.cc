// The quantised formats of language models.
#include <cmath>

#include "base/arithmetic.h"
#include "infini/ops/schemas/encodings.h"
#include "ops/compositions/composition.h"

namespace infini::ops::compositions {
namespace {

// Each word of the last axis becomes its nibbles, which are at these shifts.
Expression Nibbles(Composer& call, const Expression& words, const Floats& shifts) {
  Sizes shape = ShapeOf(words);
  shape.back() = SizeAt(words, -1) * std::ssize(shifts);
  const Expression codes = words.Unsqueeze(-1)
                               .With("shift_right", {call.Constant(words.dtype(), shifts)})
                               .With("bitwise_and", {words.Like(15)});
  return Reshaped(codes, shape);
}

Expression PackedWords(Composer& call, const char* name) {
  return OfRank(OfType(call, name, DataType::kInt32), name, 2, "a matrix").Cast(DataType::kUInt32);
}

void DequantizeAwq(Composer& call) {
  const Floats order = {0, 16, 4, 20, 8, 24, 12, 28};
  const Expression scales = OfRank(call.Real("scales"), "scales", 2, "[groups, columns]");
  const Expression codes = Nibbles(call, PackedWords(call, "qweight"), order).Cast(scales.dtype());
  const Expression zeros = Shaped(Nibbles(call, PackedWords(call, "zeros"), order),
                                  "unpacked zeros", ShapeOf(scales), "like scales");
  if (SizeAt(codes, 1) != SizeAt(scales, 1) ||
      SizeAt(codes, 0) % std::max<int64_t>(SizeAt(scales, 0), 1) != 0) {
    Fail(Error::Kind::kShape, "qweight holds {} values, which the scales {} do not group",
         ListText(ShapeOf(codes)), ListText(ShapeOf(scales)));
  }
  const Expression grouped = Reshaped(codes, {SizeAt(scales, 0), -1, SizeAt(codes, 1)});
  const Expression values =
      (grouped - zeros.Cast(scales.dtype()).Unsqueeze(1)) * scales.Unsqueeze(1);
  call.WriteReal("out", Reshaped(values, ShapeOf(codes)));
}

void DequantizeGptq(Composer& call) {
  const Floats order = {0, 4, 8, 12, 16, 20, 24, 28};
  const Expression scales = OfRank(call.Real("scales"), "scales", 2, "[groups, columns]");
  const Expression groups = OfRank(call.Indices("g_idx"), "g_idx", 1, "[rows]")
                                .With("remainder", {call.Integers({SizeAt(scales, 0)})});
  const int64_t columns = SizeAt(scales, 1);
  const Expression words =
      Shaped(PackedWords(call, "qweight"), "qweight",
             {CeilDivide<int64_t>(SizeAt(groups, 0), 8), columns}, "[K / 8, N]");
  const Expression packed_zeros =
      Shaped(PackedWords(call, "zeros"), "zeros",
             {SizeAt(scales, 0), CeilDivide<int64_t>(columns, 8)}, "[groups, N / 8]");
  const Expression by_column = Nibbles(call, Swapped(words, 0, 1), order);
  const Expression codes =
      Swapped(Sliced(by_column, 1, 0, SizeAt(groups, 0)), 0, 1).Cast(scales.dtype());
  const Expression zeros =
      Sliced(Nibbles(call, packed_zeros, order), 1, 0, columns).Cast(scales.dtype());
  call.WriteReal("out", (codes - Gathered(zeros + 1, groups, 0)) * Gathered(scales, groups, 0));
}

// The scales of a weight in MXFP4, which must fit it.
Expression MxScales(Composer& call, const char* packed, const char* scales) {
  Sizes blocks = ShapeOf(OfType(call, packed, DataType::kUInt8));
  constexpr int64_t kBytesPerBlock = Encoding::kMxBlockSize / 2;
  if (blocks.empty() || blocks.back() % kBytesPerBlock != 0) {
    Fail(Error::Kind::kShape, "{} must end in whole blocks of {} bytes, but is {}", packed,
         kBytesPerBlock, ListText(blocks));
  }
  blocks.back() /= kBytesPerBlock;
  return Shaped(OfType(call, scales, DataType::kUInt8), scales, blocks, "one for each 32 values");
}

void DequantizeMxfp4(Composer& call) {
  const Expression exponents = MxScales(call, "packed", "scales");
  const Floats values = {0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6};
  Floats pairs;
  Floats powers;
  for (int byte = 0; byte < 256; ++byte) {
    pairs.insert(pairs.end(), {values[byte % 16], values[byte / 16]});
    powers.push_back(byte < 255 ? std::ldexp(1.0, byte - 127) : std::nan(""));
  }
  const auto look_up = [&](const Floats& table, const Expression& bytes) {
    return Gathered(Reshaped(call.Constant(DataType::kFloat32, table), {256, -1}),
                    bytes.Cast(DataType::kInt32), 0);
  };
  Sizes shape = ShapeOf(exponents);
  shape.push_back(Encoding::kMxBlockSize);
  const Expression blocks =
      Reshaped(look_up(pairs, call.Input("packed")), shape) * look_up(powers, exponents);
  shape.pop_back();
  shape.back() *= Encoding::kMxBlockSize;
  call.WriteAsAnyFloat("out", Reshaped(blocks, shape));
}

void LinearMxfp4(Composer& call) {
  const Expression x = AtMostFloat32(call, "input");
  const Expression rows = x.Apply("flatten", {{"axis", -1}});
  Sizes shape = ShapeOf(x);
  shape.back() = SizeAt(OfRank(call.Input("packed"), "packed", 2, "a matrix"), 0);
  const Expression group = Expanded(call.Integers({0}), {SizeAt(rows, 0), 1});
  Expression result = Reshaped(MultiplyByMxfp4(call, rows, "packed", "scales", group, {}), shape);
  if (call.Float("alpha") != 1) result = result * call.Float("alpha");
  if (call.Has("bias"))
    result = result + Shaped(call.Real("bias"), "bias", {shape.back()}, "[out]").Cast(x.dtype());
  call.WriteReal("out", result);
}

// Casts saturate.
void QuantizeRows(Composer& call) {
  const Expression x = OfRank(call.Real("input"), "input", 2, "[rows, columns]");
  if (!call.Has("zero")) {
    const Expression largest = Max(Abs(x).Reduce("reduce_max", {1}), x.Like(1e-10));
    call.Write("out", (x * (x.Like(127) / largest)).Apply("round"), DataType::kInt8);
    return call.Write("scale", largest / x.Like(127), DataType::kFloat32);
  }
  const Expression lowest = x.Reduce("reduce_min", {1});
  const Expression scale = Max((x.Reduce("reduce_max", {1}) - lowest) / x.Like(255), x.Like(1e-8));
  const Expression zero = lowest.Apply("neg") / scale + -128;
  call.Write("out", (x / scale + zero).Apply("round"), DataType::kInt8);
  call.Write("scale", scale, DataType::kFloat32);
  call.Write("zero", zero, DataType::kFloat32);
}

Expression SymmetricScale(Composer& call) {
  if (call.Has("zero"))
    Fail(Error::Kind::kNotSupported, "zero must be null, since the format is symmetric");
  return Reshaped(OfType(call, "scale", DataType::kFloat32), {});
}

void QuantizeTensor(Composer& call) {
  const Expression x = call.Real("input").Cast(DataType::kFloat32);
  Expression scale = SymmetricScale(call);
  if (!call.Flag("is_static")) {
    const Expression largest = Reduced("reduce_max", Abs(x), {}, false);
    scale = Where(Equal(largest, x.Like(0)), x.Like(1), largest / x.Like(127));
    call.Write("scale", scale);
  }
  // Halves round away from 0.
  const Expression steps = (x / scale).Apply("clamp", {{"min", -127.0}, {"max", 127.0}});
  const Expression nearest = steps.Apply("round");
  const Expression is_half = Equal(Abs(steps - nearest), x.Like(0.5));
  const Expression away = steps + Where(steps < x.Like(0), x.Like(-0.5), x.Like(0.5));
  call.Write("out", Where(is_half, away, nearest), DataType::kInt8);
}

// As float32. The scales have these names.
Expression ScaledInt8Product(Composer& call, const char* a_scale, const char* b_scale) {
  const Expression a = OfRank(OfType(call, "a", DataType::kInt8), "a", 2, "[M, K]");
  const Expression b =
      Shaped(OfType(call, "b", DataType::kInt8), "b", {SizeAt(a, 1), -1}, "[K, N]");
  constexpr int64_t kMostDepth = INT32_MAX / (128 * 128);
  if (SizeAt(a, 1) > kMostDepth) {
    Fail(Error::Kind::kShape, "a has {} columns, but int32 holds sums of only {}", SizeAt(a, 1),
         kMostDepth);
  }
  // Callers give those of b as a row or as a column.
  const auto scales = [&](const char* name, int64_t count) {
    const Expression given = OfType(call, name, DataType::kFloat32);
    if (CountOf(given) == 1) return Reshaped(given, {1});
    if (given.rank() != 2) return Shaped(given, name, {count}, "one number, or a list");
    const bool is_row = name == b_scale && SizeAt(given, 0) == 1;
    return Reshaped(Shaped(is_row ? Swapped(given, 0, 1) : given, name, {count, 1}, "a column"),
                    {count});
  };
  const Expression sums = a.With("matmul", {Swapped(b, 0, 1)}, {{"encoding", "int8"}});
  const Expression scaled = sums.Cast(DataType::kFloat32) *
                            scales(a_scale, SizeAt(a, 0)).Unsqueeze(1) *
                            scales(b_scale, SizeAt(b, 1));
  if (!call.Has("bias")) return scaled;
  return scaled + Shaped(Reshaped(call.Real("bias"), {-1}), "bias", {SizeAt(b, 1)}, "[N]")
                      .Cast(DataType::kFloat32);
}

void ScaledMatMul(Composer& call) {
  const DataType dtype = rt::DataTypeFromName(call.String("out_dtype"));
  if (!IsFloat(dtype)) Fail(Error::Kind::kType, "out_dtype is {}, not a float type", NameOf(dtype));
  call.Write("out", ScaledInt8Product(call, "scale_a", "scale_b"), dtype);
}

}  // namespace

Expression AtMostFloat32(Composer& call, const char* name) {
  const Expression x = call.Real(name);
  if (x.dtype() == DataType::kFloat32) return x;
  Fail(Error::Kind::kType, "{} is {}, but MXFP4 is multiplied in float32", name, NameOf(x.dtype()));
}

Expression MultiplyByMxfp4(Composer& call, const Expression& x, const char* packed,
                           const char* scales, const Expression& groups, const Expression& bias) {
  const Expression exponents = MxScales(call, packed, scales).Apply("flatten", {{"axis", -1}});
  const Expression values = call.Input(packed);
  return x.With("grouped_matmul",
                {values.Apply("flatten", {{"axis", -1}}), groups, bias,
                 call.Reinterpreted(exponents, DataType::kFloat8E8M0FNU)},
                {{"encoding", "mxfp4"},
                 {"k", 2 * SizeAt(values, -1)},
                 {"block_size", Encoding::kMxBlockSize},
                 {"groups", values.rank() == 3 ? SizeAt(values, 0) : 1}});
}

void DeclareQuantized(Functions& functions) {
  Publish(functions, "dequantize_awq", "mul",
          "AWQ's weight [K, N], from qweight int32 [K, N / 8], scales [groups, N] and zeros int32 "
          "[groups, N / 8].",
          "qweight, scales, zeros, out out", DequantizeAwq);
  Publish(functions, "dequantize_gptq", "mul",
          "GPTQ's weight [K, N], from qweight int32 [K / 8, N], scales [groups, N], zeros int32 "
          "[groups, N / 8] and the group g_idx of each row, modulo their number.",
          "qweight, scales, zeros, g_idx, out out", DequantizeGptq);
  Publish(
      functions, "mxfp4_dequantize", "mul",
      "The values of packed uint8 [..., K / 2], low nibble first, times 2 ** (scales - 127) for "
      "each 32. A scale of 255 is NaN. The result is float32, or of the float type of out.",
      "packed, scales, out out", DequantizeMxfp4);
  Publish(functions, "linear_mxfp4", "grouped_matmul",
          "alpha * input @ weight.T + bias, for a weight as in mxfp4_dequantize, which is read as "
          "it is stored.",
          "input, packed, scales, bias?, float alpha=1, out out", LinearMxfp4);
  Publish(
      functions, "cutlass_scaled_mm", "matmul",
      "a @ b in exact int8, times float32 scales, plus a bias. Each scale is one number, or one "
      "for each row of a or column of b.",
      "a, b, scale_a, scale_b, bias?, str out_dtype=\"float32\", out out", ScaledMatMul);
}

void DeclareQuantizedForC(Functions& functions) {
  Declare(functions, "per_channel_quant_int8", "input, out out, out scale, inout zero?",
          QuantizeRows);
  Declare(functions, "per_tensor_quant_int8",
          "input, inout scale, zero?, bool is_static=False, out out", QuantizeTensor);
  Declare(functions, "per_tensor_dequant_int8", "input, scale, zero?, out out", [](Composer& call) {
    call.WriteAsAnyFloat("out", OfType(call, "input", DataType::kInt8).Cast(DataType::kFloat32) *
                                    SymmetricScale(call));
  });
  Declare(functions, "int8_gemm", "a, a_scale, b, b_scale, bias?, out out", [](Composer& call) {
    call.WriteAsAnyFloat("out", ScaledInt8Product(call, "a_scale", "b_scale"));
  });
}

}  // namespace infini::ops::compositions
