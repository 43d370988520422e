// Scaled dot-product attention.
#include "ops/defs/attention.h"

#include "base/arithmetic.h"
#include "ops/builtin.h"
#include "ops/defs/matmul.h"
#include "ops/defs/rules.h"
#include "ops/host/dot.h"
#include "ops/host/parallel.h"
#include "ops/host/softmax.h"

namespace infini::ops {
namespace {

using enum AttentionHeads::Input;

void AttentionType(Inference& inference) {
  RequireType(inference, kQuery, TypeClass::kFloat);
  RequireSameType(inference, kQuery, kKey);
  RequireSameType(inference, kQuery, kValue);
  if (inference.has_input(kMask) && inference.dtype(kMask) != DataType::kBool) {
    RequireSameType(inference, kQuery, kMask);
  }
  inference.output().dtype = inference.dtype(kQuery);
}

bool MayDivide(const Dim& divisor, const Dim& size) {
  if (!divisor.is_number() || !size.is_number() || divisor == size) return true;
  return divisor.number() > 0 && size.number() % divisor.number() == 0;
}

void AttentionShape(Inference& inference) {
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
  if (inference.attributes.GetBool("causal") && IsKnownToExceed(query[rank - 2], key[rank - 2])) {
    refuse("causal attention needs at least as many keys as queries");
  }
  Dims shape = query;
  shape.back() = key[rank - 2];
  if (inference.has_input(kMask) && !MayBroadcastTo(inference.shape(kMask), shape)) {
    Fail("the scores are {}, which mask of shape {} does not fit", ToString(shape),
         ToString(inference.shape(kMask)));
  }
  shape.back() = value.back();
  inference.output().shape = std::move(shape);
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

void BroadcastAttentionShape(Inference& inference) {
  for (const size_t input : {kQuery, kKey, kValue}) {
    if (inference.shape(input).size() < 2)
      Fail("{} needs at least two axes", inference.name(input));
  }
  std::optional<Dims> scores =
      ProductShape("query", inference.shape(kQuery), "key", RepeatedShape(inference, kKey));
  if (inference.has_input(kMask)) scores = TryBroadcast(*scores, inference.shape(kMask));
  if (!scores) {
    Fail("query is {} and key is {}, whose product mask of shape {} does not fit",
         ToString(inference.shape(kQuery)), ToString(inference.shape(kKey)),
         ToString(inference.shape(kMask)));
  }
  inference.output().shape =
      ProductShape("the softmax", *scores, "value", RepeatedShape(inference, kValue));
}

// The start of a row of one head's matrix.
int64_t RowOffset(const AttentionHeads::Matrices& matrices, int64_t head, int64_t row) {
  return matrices.starts.OffsetOf(head) + row * matrices.row_step;
}

struct Reference {
  AttentionHeads heads;
  DataType dtype;
  DataType mask_type;

  double MaskedScore(const Arguments& arguments, int64_t head, int64_t row, int64_t column) const {
    const auto vector = [&](size_t input, const auto& matrices, int64_t index) {
      return StridedVector{arguments.inputs[input], RowOffset(matrices, head, index),
                           matrices.column_step};
    };
    const double score = heads.scale * Dot<double>(dtype, vector(kQuery, heads.query, row),
                                                   vector(kKey, heads.key, column), heads.key_size);
    if (arguments.inputs[kMask] == nullptr) return score;
    const int64_t offset = RowOffset(heads.mask, head, row) + column * heads.mask.column_step;
    const auto mask = LoadOne<double>(mask_type, arguments.inputs[kMask], offset);
    if (mask_type != DataType::kBool) return score + mask;
    return mask != 0 ? score : -HUGE_VAL;
  }

  void ComputeRow(const Arguments& arguments, int64_t head, int64_t row, double* scratch) const {
    const std::span<double> weights(scratch, heads.VisibleKeys(row));
    for (int64_t column = 0; column < std::ssize(weights); ++column) {
      weights[column] = MaskedScore(arguments, head, row, column);
    }
    ApplySoftmax(weights, false);
    if (heads.drops_nan_weights && !weights.empty() && std::isnan(weights[0]))
      std::ranges::fill(weights, 0);
    for (int64_t index = 0; index < heads.value_size; ++index) {
      const int64_t first = RowOffset(heads.value, head, 0) + index * heads.value.column_step;
      double sum = 0;
      for (int64_t column = 0; column < std::ssize(weights); ++column) {
        sum += weights[column] * LoadOne<double>(dtype, arguments.inputs[kValue],
                                                 first + column * heads.value.row_step);
      }
      StoreOne(dtype, arguments.outputs[0],
               RowOffset(heads.output, head, row) + index * heads.output.column_step, sum);
    }
  }
};

PreparedKernel PrepareAttention(const Problem& problem) {
  const DataType dtype = problem.output().dtype;
  const Reference reference{AttentionHeads(problem), dtype,
                            problem.has_input(kMask) ? problem.input(kMask).dtype : dtype};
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

// Each of the operand's heads serves `repeats` heads of the query in a row.
AttentionHeads::Matrices MatricesOf(const Layout& layout, int64_t repeats = 1) {
  Layout starts = layout.Axes(0, layout.rank() - 2);
  starts.shape.push_back(repeats);
  starts.strides.push_back(0);
  return {starts, layout.strides[layout.rank() - 2], layout.strides.back()};
}

}  // namespace

AttentionHeads::AttentionHeads(const Problem& problem) {
  if (problem.attributes.Find("causal") != nullptr) {
    SetGroupedHeads(problem);
  } else {
    SetBroadcastHeads(problem);
  }
}

void AttentionHeads::SetBroadcastHeads(const Problem& problem) {
  const Layout& result = problem.output().layout;
  const size_t rows_axis = result.rank() - 2;
  const Sizes& values = problem.input(kValue).shape();
  queries = result.shape[rows_axis];
  keys = values[values.size() - 2];
  key_size = problem.input(kQuery).shape().back();
  value_size = values.back();
  scale = problem.attributes.GetFloat("scale");
  drops_nan_weights = problem.attributes.GetBool("drop_nan_weights");

  const auto matrices = [&](Input input, int64_t rows, int64_t columns) {
    const int64_t repeats =
        input == kKey || input == kValue ? problem.attributes.GetInt("repeats") : 1;
    Sizes shape = result.shape;
    if (repeats > 1) shape[rows_axis - 1] /= repeats;
    shape[rows_axis] = rows;
    shape.back() = columns;
    return MatricesOf(
        (problem.has_input(input) ? problem.input(input).layout : Layout{}).BroadcastTo(shape),
        repeats);
  };
  query = matrices(kQuery, queries, key_size);
  key = matrices(kKey, key_size, keys);
  std::swap(key.row_step, key.column_step);
  value = matrices(kValue, keys, value_size);
  mask = matrices(kMask, queries, keys);
  output = MatricesOf(result);
}

void AttentionHeads::SetGroupedHeads(const Problem& problem) {
  is_causal = problem.attributes.GetBool("causal");
  const Layout& query_layout = problem.input(kQuery).layout;
  const Layout& key_layout = problem.input(kKey).layout;
  const size_t rank = query_layout.rank();
  queries = query_layout.shape[rank - 2];
  keys = key_layout.shape[rank - 2];
  key_size = key_layout.shape.back();
  value_size = problem.output().shape().back();
  scale = problem.attributes.GetFloat("scale");
  if (std::isnan(scale)) scale = 1 / std::sqrt(static_cast<double>(std::max<int64_t>(key_size, 1)));

  const int64_t group = rank > 2 ? query_layout.shape[rank - 3] / key_layout.shape[rank - 3] : 1;
  Sizes scores = query_layout.shape;
  scores.back() = keys;
  query = MatricesOf(query_layout);
  key = MatricesOf(key_layout, group);
  value = MatricesOf(problem.input(kValue).layout, group);
  mask = MatricesOf(
      (problem.has_input(kMask) ? problem.input(kMask).layout : Layout{}).BroadcastTo(scores));
  output = MatricesOf(problem.output().layout);
}

void DefineAttention(Definitions& definitions) {
  definitions.push_back({
      .name = "attention",
      .summary =
          "softmax(scale * query @ key.T + mask) @ value, for query [..., heads, S, D], key [..., "
          "key heads, T, D] and value [..., key heads, T, E], where neighbouring heads share a key "
          "head. A bool mask is False where a key is hidden. scale defaults to 1 / sqrt(D). With "
          "causal, query i sees the first T - S + i + 1 keys.",
      .inputs = {{"query"}, {"key"}, {"value"}, Optional("mask")},
      .attributes = {{"scale", std::nan("")}, {"causal", false}},
      .type_rule = AttentionType,
      .shape_rule = AttentionShape,
      .reference = PrepareAttention,
      .operations_per_result =
          [](const Problem& problem) {
            const AttentionHeads heads(problem);
            return 2 * static_cast<double>(heads.keys * (heads.key_size + heads.value_size)) /
                   static_cast<double>(heads.value_size);
          },
  });

  Definition general = definitions.back();
  general.name = "broadcast_attention";
  general.summary =
      "softmax(scale * query @ key + mask) @ value, which broadcasts as those operators would. "
      "Each head of key and value, along their third axis from the end, counts repeats times. "
      "With drop_nan_weights, NaN in the softmax counts as 0.";
  general.attributes = {{"scale", 1.0}, {"drop_nan_weights", false}, {"repeats", 1}};
  general.shape_rule = BroadcastAttentionShape;
  general.is_internal = true;
  definitions.push_back(std::move(general));
}

}  // namespace infini::ops
