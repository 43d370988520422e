// The quantised formats of language models.
#include <cmath>

#include "ops/compositions/composition.h"

namespace infini::ops::compositions {
namespace {

Expression OfType(Composer& call, const char* name, DataType dtype) {
  const Expression x = call.Input(name);
  if (x.dtype() == dtype) return x;
  Fail(Error::Kind::kType, "{} must be {}, but is {}", name, NameOf(dtype), NameOf(x.dtype()));
}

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
  const Expression by_column = Nibbles(call, Swapped(PackedWords(call, "qweight"), 0, 1), order);
  const Expression codes =
      Swapped(Sliced(by_column, 1, 0, SizeAt(groups, 0)), 0, 1).Cast(scales.dtype());
  const Expression zeros =
      Sliced(Nibbles(call, PackedWords(call, "zeros"), order), 1, 0, SizeAt(scales, 1))
          .Cast(scales.dtype());
  call.WriteReal("out", (codes - Gathered(zeros + 1, groups, 0)) * Gathered(scales, groups, 0));
}

// As float32.
Expression DecodeMxfp4(Composer& call) {
  constexpr int64_t kBlock = 32;
  const Expression packed = OfType(call, "packed", DataType::kUInt8);
  const Expression exponents = OfType(call, "scales", DataType::kUInt8);
  Sizes blocks = ShapeOf(packed);
  const int64_t block_count = SizeAt(packed, -1) * 2 / kBlock;
  blocks.back() = block_count;
  Shaped(exponents, "scales", blocks, "one for each 32 values");
  blocks.push_back(kBlock);

  Floats powers(256);
  for (int exponent = 0; exponent < std::ssize(powers); ++exponent) {
    powers[exponent] = std::ldexp(1.0, exponent - 127);
  }
  const auto look_up = [&](const Floats& table, const Expression& codes) {
    return Gathered(call.Constant(DataType::kFloat32, table), codes.Cast(DataType::kInt32), 0);
  };
  const Expression values =
      look_up({0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6},
              Nibbles(call, packed, {0, 4}));
  return Reshaped(Reshaped(values, blocks) * look_up(powers, exponents).Unsqueeze(-1),
                  ShapeOf(values));
}

void WriteAsAnyFloat(Composer& call, const Expression& value) {
  const DataType dtype = call.Output("out").dtype;
  call.Write("out", value, IsFloat(dtype) ? dtype : value.dtype());
}

void LinearMxfp4(Composer& call) {
  const Expression x = call.Real("input");
  const Expression weight = OfRank(DecodeMxfp4(call), "packed", 2, "a matrix");
  call.WriteReal("out", x.With("matmul", {Swapped(weight, 0, 1), call.Real("bias")},
                               {{"alpha", call.Float("alpha")}}));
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

void Int8Gemm(Composer& call) {
  const Expression a = OfRank(OfType(call, "a", DataType::kInt8), "a", 2, "[M, K]");
  const Expression b = OfRank(OfType(call, "b", DataType::kInt8), "b", 2, "[K, N]");
  const Expression sums = a.With("matmul", {Swapped(b, 0, 1)}, {{"encoding", "int8"}});
  const auto scales = [&](const char* name, const Sizes& shape) {
    return Reshaped(OfType(call, name, DataType::kFloat32), shape);
  };
  const Expression scaled =
      sums.Cast(DataType::kFloat32) * scales("a_scale", {-1, 1}) * scales("b_scale", {-1});
  WriteAsAnyFloat(call, call.Has("bias") ? scaled + call.Real("bias") : scaled);
}

}  // namespace

void DeclareQuantized(Functions& functions) {
  Declare(functions, "dequantize_awq", "qweight, scales, zeros, out out", DequantizeAwq);
  Declare(functions, "dequantize_gptq", "qweight, scales, zeros, g_idx, out out", DequantizeGptq);
  Declare(functions, "mxfp4_dequantize", "packed, scales, out out",
          [](Composer& call) { WriteAsAnyFloat(call, DecodeMxfp4(call)); });
  Declare(functions, "linear_mxfp4", "input, packed, scales, bias?, float alpha, out out",
          LinearMxfp4);
  Declare(functions, "per_channel_quant_int8", "input, out out, out scale, inout zero?",
          QuantizeRows);
  Declare(functions, "per_tensor_quant_int8",
          "input, inout scale, zero?, bool is_static=False, out out", QuantizeTensor);
  Declare(functions, "per_tensor_dequant_int8", "input, scale, zero?, out out", [](Composer& call) {
    WriteAsAnyFloat(call, OfType(call, "input", DataType::kInt8).Cast(DataType::kFloat32) *
                              SymmetricScale(call));
  });
  Declare(functions, "int8_gemm", "a, a_scale, b, b_scale, bias?, out out", Int8Gemm);
}

}  // namespace infini::ops::compositions
