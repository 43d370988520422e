// Scaled dot-product attention.
#include "infini/ops/schemas/attention.h"

#include <numeric>

#include "base/arithmetic.h"
#include "ops/builtin.h"
#include "ops/host/dot.h"
#include "ops/host/parallel.h"
#include "ops/host/softmax.h"
#include "ops/matmul/matmul.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

using enum schema::Attention::Input;

void AttentionType(Inference& inference) {
  RequireType(inference, kQuery, TypeClass::kFloat);
  if (inference.has_input(kMask) && inference.dtype(kMask) != DataType::kBool) {
    RequireSameType(inference, kQuery, kMask);
  }
  const bool has_16_bit_cache =
      inference.dtype(kQuery) == DataType::kFloat32 && IsHalf(inference.dtype(kKey));
  if (!has_16_bit_cache) RequireSameType(inference, kQuery, kKey);
  RequireSameType(inference, has_16_bit_cache ? kKey : kQuery, kValue);
  for (const size_t bound : {kFirstKeys, kEndKeys}) {
    if (inference.has_input(bound) && inference.dtype(bound) != DataType::kInt64)
      Fail("{} must be int64", inference.name(bound));
  }
  inference.output().dtype = inference.dtype(kQuery);
}

bool MayDivide(const Dim& divisor, const Dim& size) {
  if (!divisor.is_number() || !size.is_number() || divisor == size) return true;
  return divisor.number() > 0 && size.number() % divisor.number() == 0;
}

// The result has the query's batch and heads, which the other inputs must fit.
Dims ShapeLikeQuery(const Inference& inference) {
  const Dims& query = inference.shape(kQuery);
  const Dims& key = inference.shape(kKey);
  const Dims& value = inference.shape(kValue);
  const auto refuse = [&](const char* reason) {
    Fail("query is {}, key is {} and value is {}; {}", ToString(query), ToString(key),
         ToString(value), reason);
  };
  const size_t rank = query.size();
  if (rank < 2 || key.size() != rank || value.size() != rank)
    refuse("all need one rank, from 2 up");
  if (query.back().Differs(key.back())) refuse("query and key must end in one size");
  for (size_t axis = 0; axis + 1 < rank; ++axis) {
    if (key[axis].Differs(value[axis])) refuse("key and value may differ only in the last size");
    if (axis + 3 < rank && query[axis].Differs(key[axis])) refuse("the batch sizes differ");
  }
  if (rank > 2 && !MayDivide(key[rank - 3], query[rank - 3])) {
    refuse("the heads of key must divide those of query");
  }
  if (inference.attributes.GetInt("repeats") != 1) refuse("repeats needs broadcast");
  Dims shape = query;
  shape.back() = key[rank - 2];
  if (inference.has_input(kMask) && !MayBroadcastTo(inference.shape(kMask), shape)) {
    Fail("the scores are {}, which mask of shape {} does not fit", ToString(shape),
         ToString(inference.shape(kMask)));
  }
  shape.back() = value.back();
  return shape;
}

// With each head as often as it serves.
Dims RepeatedShape(const Inference& inference, size_t input) {
  Dims shape = inference.shape(input);
  const int64_t repeats = inference.attributes.GetInt("repeats");
  if (repeats == 1) return shape;
  if (repeats < 1 || shape.size() < 3)
    Fail("the heads of {} cannot be repeated {} times", inference.name(input), repeats);
  shape[shape.size() - 3] = shape[shape.size() - 3] * repeats;
  return shape;
}

// As the two matmuls and the addition of the mask would broadcast.
Dims BroadcastResultShape(const Inference& inference) {
  for (const size_t input : {kQuery, kKey, kValue}) {
    if (inference.shape(input).size() < 2)
      Fail("{} needs at least two axes", inference.name(input));
  }
  Dims transposed_key = RepeatedShape(inference, kKey);
  std::swap(transposed_key[transposed_key.size() - 2], transposed_key.back());
  std::optional<Dims> scores =
      ProductShape("query", inference.shape(kQuery), "key.T", transposed_key);
  if (inference.has_input(kMask)) scores = TryBroadcast(*scores, inference.shape(kMask));
  if (!scores) {
    Fail("query is {} and key is {}, whose product mask of shape {} does not fit",
         ToString(inference.shape(kQuery)), ToString(inference.shape(kKey)),
         ToString(inference.shape(kMask)));
  }
  return ProductShape("the softmax", *scores, "value", RepeatedShape(inference, kValue));
}

void AttentionShape(Inference& inference) {
  const Dims shape = inference.attributes.GetBool("broadcast") ? BroadcastResultShape(inference)
                                                               : ShapeLikeQuery(inference);
  const Dims& value = inference.shape(kValue);
  if (inference.attributes.GetBool("causal") &&
      IsKnownToExceed(shape[shape.size() - 2], value[value.size() - 2])) {
    Fail("query is {} and key is {}; causal attention needs at least as many keys as queries",
         ToString(inference.shape(kQuery)), ToString(inference.shape(kKey)));
  }
  Dims per_query = shape;
  per_query.back() = 1;
  for (const size_t bound : {kFirstKeys, kEndKeys}) {
    if (inference.has_input(bound) && !MayBroadcastTo(inference.shape(bound), per_query)) {
      Fail("query is {}, which {} of shape {} does not fit", ToString(inference.shape(kQuery)),
           inference.name(bound), ToString(inference.shape(bound)));
    }
  }
  inference.output().shape = shape;
}

double DefaultScale(int64_t key_size) {
  return 1 / std::sqrt(static_cast<double>(std::max<int64_t>(key_size, 1)));
}

struct Reference {
  AttentionHeads heads;
  DataType dtype;
  DataType key_type;  // And the values'.

  double MaskedScore(const Arguments& arguments, int64_t head, int64_t row, int64_t column) const {
    const StridedVector query{arguments.inputs[kQuery], heads.query.RowOffset(head, row),
                              heads.query.column_step};
    const StridedVector key{arguments.inputs[kKey], heads.key.RowOffset(head, column),
                            heads.key.column_step};
    const double score = heads.scale * Dot<double>(dtype, query, key_type, key, heads.key_size);
    if (arguments.inputs[kMask] == nullptr) return score;
    const int64_t offset = heads.mask.RowOffset(head, row) + column * heads.mask.column_step;
    const auto mask = LoadOne<double>(heads.mask_type, arguments.inputs[kMask], offset);
    if (heads.mask_type != DataType::kBool) return score + mask;
    return mask != 0 ? score : -HUGE_VAL;
  }

  void ComputeRow(const Arguments& arguments, int64_t head, int64_t row, double* scratch) const {
    const AttentionHeads::KeyRange keys = heads.KeysOf(arguments, head, row);
    const std::span<double> weights(scratch,
                                    heads.HasNoKey(arguments, head, row) ? 0 : keys.size());
    for (int64_t index = 0; index < std::ssize(weights); ++index) {
      weights[index] = MaskedScore(arguments, head, row, keys.begin + index);
    }
    ApplySoftmax(weights, false);
    if (heads.drops_nan_weights && !weights.empty() && std::isnan(weights[0]))
      std::ranges::fill(weights, 0);
    for (int64_t column = 0; column < heads.value_size; ++column) {
      const int64_t first =
          heads.value.RowOffset(head, keys.begin) + column * heads.value.column_step;
      double sum = 0;
      for (int64_t index = 0; index < std::ssize(weights); ++index) {
        sum += weights[index] * LoadOne<double>(key_type, arguments.inputs[kValue],
                                                first + index * heads.value.row_step);
      }
      StoreOne(dtype, arguments.outputs[0],
               heads.output.RowOffset(head, row) + column * heads.output.column_step, sum);
    }
  }
};

PreparedKernel PrepareAttention(const Problem& problem) {
  const Reference reference{AttentionHeads(problem), problem.output().dtype,
                            problem.input(kKey).dtype};
  const int64_t keys = reference.heads.keys;
  const auto run = [reference, keys, threads = problem.threads](const Arguments& arguments) {
    const int64_t queries = reference.heads.queries;
    const auto compute = [&](int64_t begin, int64_t end, int worker) {
      double* scratch = static_cast<double*>(arguments.workspace) + worker * keys;
      for (int64_t index = begin; index < end; ++index) {
        reference.ComputeRow(arguments, index / queries, index % queries, scratch);
      }
    };
    ParallelRanges(threads, reference.heads.count() * queries, keys * reference.heads.key_size,
                   compute);
  };
  return {run, ByteSize(CheckedMultiply(keys, problem.threads), DataType::kFloat64)};
}

// Attention again, with a mask that also hides the keys that `is_seen` leaves out.
Expression AttendWithin(const Expression& is_seen, const Expressions& inputs,
                        const Attributes& attributes) {
  Expression mask = inputs[kMask];
  if (!mask) {
    mask = is_seen;
  } else if (mask.dtype() == DataType::kBool) {
    mask = is_seen.With("logical_and", {mask});
  } else {
    mask = is_seen.With("where", {mask, mask.Like(-HUGE_VAL)});
  }
  return inputs[kQuery].With(schema::Attention::kName, {inputs[kKey], inputs[kValue], mask},
                             attributes);
}

Expression KeysInRange(const Expressions& inputs) {
  const Expression index = inputs[kValue].Size(-2).Iota();
  if (!inputs[kFirstKeys]) return index < inputs[kEndKeys];
  const Expression from_first = inputs[kFirstKeys].With("less_equal", {index});
  return inputs[kEndKeys] ? from_first.With("logical_and", {index < inputs[kEndKeys]}) : from_first;
}

Expression CausalKeys(const Expressions& inputs) {
  const Expression queries = inputs[kQuery].Size(-2);
  const Expression keys = inputs[kValue].Size(-2);
  return keys.Iota() < queries.Iota().Unsqueeze(1) + (keys - queries + 1);
}

// Keys or values, with each head as often as it serves.
Expression WithRepeatedHeads(const Expression& x, const Expression& query,
                             const Attributes& attributes) {
  const size_t rank = x.info().shape.value().size();
  Expression repeats = x.Integers({attributes.GetInt("repeats")});
  if (attributes.GetBool("broadcast")) {
    if (attributes.GetInt("repeats") == 1) return x;
  } else {
    if (rank == 2 || x.info().shape.value()[rank - 3] == query.info().shape.value()[rank - 3])
      return x;
    repeats = query.Size(-3) / x.Size(-3).With("maximum", {x.Integers({1})});
  }
  return x.Unsqueeze(-3)
      .Expand({repeats, x.Shape(-2)})
      .Reshape({x.Shape(0, -3), x.Size(-3) * repeats, x.Shape(-2)});
}

Expression MaskedSoftmax(const Expression& scores, const Expression& mask,
                         bool zeroes_masked_rows) {
  if (!mask) return scores.Apply("softmax");
  const Expression hidden = scores.Like(-HUGE_VAL);
  const Expression bias = mask.dtype() == DataType::kBool
                              ? mask.With("where", {scores.Like(0), hidden})
                              : mask.Widened();
  const Expression masked =
      mask.dtype() == DataType::kBool ? mask.With("where", {scores, hidden}) : scores + bias;
  const Expression weights = masked.Apply("softmax");
  if (!zeroes_masked_rows) return weights;
  const Expression largest = bias.rank() == 0 ? bias : bias.Reduce("reduce_max", {-1});
  return largest.With("equal", {hidden}).With("where", {scores.Like(0), weights});
}

Expressions AttendByMatMuls(const Expressions& inputs, const Attributes& attributes) {
  const Expression query = inputs[kQuery].Widened();
  const std::optional<int64_t> key_rank = inputs[kKey].rank();
  if (!query.rank() || !key_rank || !inputs[kValue].rank()) return {};
  double scale = attributes.GetFloat("scale");
  if (std::isnan(scale)) {
    const std::optional<int64_t> key_size = query.KnownSize(-1);
    if (!key_size) return {};
    scale = DefaultScale(*key_size);
  }

  Ints order(*key_rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[*key_rank - 2], order.back());
  const Expression key = WithRepeatedHeads(inputs[kKey].Widened(), query, attributes)
                             .Apply("transpose", {{"permutation", order}});
  // A small scale goes first, lest the product overflow where the scores do not.
  const Expression scores = std::abs(scale) < 1 ? (query * scale).With("matmul", {key})
                                                : query.With("matmul", {key}) * scale;
  Expression weights = MaskedSoftmax(scores, inputs[kMask], attributes.GetBool("zero_masked_rows"));
  if (attributes.GetBool("drop_nan_weights")) weights = weights.Apply("replace_nan");
  const Expression value = WithRepeatedHeads(inputs[kValue].Widened(), query, attributes);
  return {weights.With("matmul", {value}).Cast(inputs[kQuery].dtype())};
}

// One step at a time, so that a kernel which only lacks ranges or causality is still used.
Expressions DecomposeAttention(const Expressions& inputs, const Attributes& attributes) {
  const bool has_ranges = inputs[kFirstKeys] || inputs[kEndKeys];
  if (!has_ranges && !attributes.GetBool("causal")) return AttendByMatMuls(inputs, attributes);
  // A mask would then not leave zeros, or might add queries.
  if (!attributes.GetBool("zero_masked_rows") || attributes.GetBool("broadcast")) return {};
  if (has_ranges) return {AttendWithin(KeysInRange(inputs), inputs, attributes)};
  Attributes not_causal = attributes;
  not_causal.Set({"causal", false});
  return {AttendWithin(CausalKeys(inputs), inputs, not_causal)};
}

// The input as matrices of `rows` by `columns`, one for each of the output's. Each of the input's
// heads serves `group` neighbouring heads of the output.
AttentionHeads::Matrices MatricesOf(const Layout& input, Sizes shape, int64_t rows, int64_t columns,
                                    int64_t group = 1) {
  const size_t rows_axis = shape.size() - 2;
  if (group > 1) shape[rows_axis - 1] /= group;
  shape[rows_axis] = rows;
  shape.back() = columns;
  const Layout layout = input.BroadcastTo(shape);
  return {Joined(layout.Axes(0, rows_axis), {{group}, {0}}), layout.strides[rows_axis],
          layout.strides.back()};
}

int64_t HeadCount(const Operand& operand) {
  const Sizes& shape = operand.shape();
  return shape.size() > 2 ? shape[shape.size() - 3] : 1;
}

}  // namespace

AttentionHeads::AttentionHeads(const Problem& problem) {
  const Sizes& result = problem.output().shape();
  const Sizes& values = problem.input(kValue).shape();
  queries = result[result.size() - 2];
  keys = values[values.size() - 2];
  key_size = problem.input(kQuery).shape().back();
  value_size = values.back();
  group = HeadCount(problem.output()) /
          std::max(HeadCount(problem.input(kKey)), HeadCount(problem.input(kValue)));

  scale = problem.attributes.GetFloat("scale");
  if (std::isnan(scale)) scale = DefaultScale(key_size);
  if (problem.has_input(kMask)) mask_type = problem.input(kMask).dtype;
  is_causal = problem.attributes.GetBool("causal");
  has_ranges = problem.has_input(kFirstKeys) || problem.has_input(kEndKeys);
  zeroes_masked_rows = problem.attributes.GetBool("zero_masked_rows");
  drops_nan_weights = problem.attributes.GetBool("drop_nan_weights");

  const auto layout_of = [&](size_t input) {
    return problem.has_input(input) ? problem.input(input).layout : Layout{};
  };
  query = MatricesOf(layout_of(kQuery), result, queries, key_size);
  key = MatricesOf(layout_of(kKey), result, keys, key_size, group);
  value = MatricesOf(layout_of(kValue), result, keys, value_size, group);
  mask = MatricesOf(layout_of(kMask), result, queries, keys);
  first_keys = MatricesOf(layout_of(kFirstKeys), result, queries, 1);
  end_keys = MatricesOf(layout_of(kEndKeys), result, queries, 1);
  output = MatricesOf(problem.output().layout, result, queries, value_size);
}

AttentionHeads::KeyRange AttentionHeads::KeysOf(const Arguments& arguments, int64_t head,
                                                int64_t row) const {
  KeyRange range{0, VisibleKeys(row)};
  if (!has_ranges) return range;
  if (const auto* ends = arguments.input<int64_t>(kEndKeys))
    range.end = std::clamp<int64_t>(ends[end_keys.RowOffset(head, row)], 0, range.end);
  if (const auto* firsts = arguments.input<int64_t>(kFirstKeys))
    range.begin = std::clamp<int64_t>(firsts[first_keys.RowOffset(head, row)], 0, range.end);
  return range;
}

bool AttentionHeads::HasNoKey(const Arguments& arguments, int64_t head, int64_t row) const {
  const KeyRange range = KeysOf(arguments, head, row);
  if (!zeroes_masked_rows || arguments.inputs[kMask] == nullptr) return range.size() == 0;
  const double hidden = mask_type == DataType::kBool ? 0 : -HUGE_VAL;
  std::array<double, kChunk> chunk;
  for (int64_t first = range.begin; first < range.end; first += kChunk) {
    const int64_t count = std::min(kChunk, range.end - first);
    Load(mask_type, arguments.inputs[kMask], mask.RowOffset(head, row) + first * mask.column_step,
         mask.column_step, count, chunk.data());
    if (std::count(chunk.begin(), chunk.begin() + count, hidden) < count) return false;
  }
  return true;
}

double AttentionHeads::QueryFactor() const {
  const bool shrinks = std::abs(scale) < 1 && std::isnormal(static_cast<float>(scale));
  return shrinks ? std::ldexp(1.0, std::ilogb(scale)) : 1;
}

void DefineAttention(Definitions& definitions) {
  definitions.push_back({
      .name = schema::Attention::kName,
      .summary =
          "softmax(scale * query @ key.T + mask) @ value, for query [..., heads, S, D], key [..., "
          "key heads, T, D] and value [..., key heads, T, E], where neighbouring heads share a key "
          "head. A bool mask is False where a key is hidden. scale defaults to 1 / sqrt(D). With "
          "causal, query i sees the first T - S + i + 1 keys. A query that sees no key gives "
          "zeros. With a float32 query, key and value may be float16 or bfloat16.",
      .inputs = schema::Attention::Inputs(),
      .attributes = {{"scale", std::nan("")},
                     {"causal", false},
                     {"broadcast", false},
                     {"repeats", 1},
                     {"zero_masked_rows", true},
                     {"drop_nan_weights", false}},
      .type_rule = AttentionType,
      .shape_rule = AttentionShape,
      .reference = PrepareAttention,
      .decomposition = DecomposeAttention,
      .operations_per_result =
          [](const Problem& problem) {
            const AttentionHeads heads(problem);
            return 2 * static_cast<double>(heads.keys * (heads.key_size + heads.value_size)) /
                   static_cast<double>(heads.value_size);
          },
  });
}

}  // namespace infini::ops
