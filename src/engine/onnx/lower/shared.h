// What the lowerings of one family offer to those of others.
#pragma once

#include <span>

#include "engine/onnx/lowering.h"

namespace infini::engine::onnx {

inline Term OrElse(Term given, Term otherwise) { return given != nullptr ? given : otherwise; }
inline Term WithBias(Term x, Term bias) { return bias != nullptr ? x + bias : x; }
inline Pieces PiecesOf(const ops::Ints& numbers) { return {numbers.begin(), numbers.end()}; }

// activations.cc: an activation that another operator names. It takes its parameters off the front
// of the lists, and has its defaults where they run out.
Term Activate(std::string_view name, Term x, std::span<const float>& alphas,
              std::span<const float>& betas);

// attention.cc: [batch, length, heads * size] to and from [batch, heads, length, size].
Term SplitHeads(Term x, int64_t heads);
Term MergeHeads(Term x);
inline constexpr const char* kByHeads = "[batch, heads, length, size]";
// Rotary embedding of the first `size` elements of each head of x, which is by heads.
struct Rotation {
  Term positions;  // [batch or 1, length], for the rows of the tables.
  Term cos;
  Term sin;
  bool is_interleaved;
};
Term Rotate(Term x, Term size, const Rotation& rotation);
// The keys that each query sees, from `first` up to `end`. Those broadcast to [batch, heads,
// queries, 1], or are null. With `is_causal`, the last query also sees up to the last key, the one
// before it a key less, and so on.
struct SeenKeys {
  Term first = {};
  Term end = {};
  bool is_causal = false;
};
// Query i sees the first past + i + 1 keys. Those three are sizes.
SeenKeys CausalKeys(Term queries, Term keys, Term past);
// Inputs by heads. The bias may be null, and a scale of NaN is the usual one.
struct AttentionInputs {
  Term query;
  Term key;
  Term value;
  Term bias;
  SeenKeys seen;
  double scale;
};
Term Attend(const AttentionInputs& inputs);
// The same with the scores in memory, for those who cap or want them. It also gives the scores.
// `sinks` is null, or for each head the score of a further key, whose value is 0.
std::pair<Term, Term> AttendInSteps(OnnxNode& node, const AttentionInputs& inputs, Term sinks = {});
// 0 where `is_kept`, and `hidden` elsewhere.
Term BiasOf(Term is_kept, double hidden, DataType dtype);

// casts.cc: to a float of 8 bits or fewer, where what is too large becomes the largest value.
Term CastSaturating(Term x, DataType to, int64_t opset);

// indexing.cc: whether each index, which has size 1 along the axis, is each of 0 to `depth`.
Term IsIndex(Term indices, Term depth, int64_t axis);

// layers.cc
Term Gemm(OnnxNode& node);
// With the node's attributes. The bias may be null.
Term Convolve(OnnxNode& node, Term x, Term weight, Term bias, std::string_view op = "conv",
              Terms further = {});

// microsoft_attention.cc: Attention, from the joined query, key and value on. The rest may be null.
Outputs AttendProjected(OnnxNode& node, Term projected, Term mask, Term past, Term bias = {},
                        Term past_length = {});

// microsoft_decoders.cc: the first `count` values along the last axis, where several share a byte.
Term UnpackValues(Term bytes, int64_t bits, Term count);

// normalizations.cc: over the axes from `axis` on. The bias may be null.
Term LayerNorm(Term x, Term weight, Term bias, int64_t axis, double epsilon);
Term RmsNorm(Term x, Term weight, int64_t axis, double epsilon);
// What they subtract, which is 0 unless `is_centred`, and what they then multiply by.
std::pair<Term, Term> NormStatistics(Term x, int64_t axis, double epsilon, bool is_centred);

// quantization.cc: the exact int32 product of two quantised matrices. A zero point may be null.
Term IntegerMatMul(Term a, Term b, Term a_zero, Term b_zero);
// With one scale and one zero point, which may be null.
Term Dequantized(Term x, Term scale, Term zero);
Term Quantized(Term x, Term scale, Term zero, DataType to);
// The bytes, the scale and the zero point.
Outputs QuantizeDynamically(Term x);

// random.cc: uniform from 0 to below 1, by the node's seed.
Term DrawUniform(OnnxNode& node, Term shape, DataType dtype);

// reductions.cc: the integers from `first` up to the rank of `x`, or up to 0 if it is negative.
Term AxesFrom(Term x, int64_t first);

}  // namespace infini::engine::onnx
