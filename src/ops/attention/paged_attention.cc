#include "ops/attention/paged_attention.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "ops/builtin.h"
#include "ops/host/copy.h"
#include "ops/host/dot.h"
#include "ops/host/parallel.h"
#include "ops/host/softmax.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

using Paged = PagedHeads;

void PagedAttentionType(Inference& inference) {
  RequireType(inference, Paged::kQuery, TypeClass::kFloat);
  RequireSameType(inference, Paged::kQuery, Paged::kKey);
  RequireSameType(inference, Paged::kQuery, Paged::kValue);
  for (const size_t input : {Paged::kLengths, Paged::kTables, Paged::kStarts}) {
    if (inference.has_input(input)) RequireType(inference, input, TypeClass::kInteger);
  }
  RequireExactType(inference, Paged::kSlopes, DataType::kFloat32);
  inference.output().dtype = inference.dtype(Paged::kQuery);
}

void PagedAttentionShape(Inference& inference) {
  RequireRank(inference, Paged::kQuery, 3, "[tokens, heads, size]");
  RequireRank(inference, Paged::kKey, 4, "[blocks, block size, heads, size]");
  RequireRank(inference, Paged::kValue, 4, "[blocks, block size, heads, size]");
  RequireRank(inference, Paged::kLengths, 1, "[sequences]");
  const Dims& query = inference.shape(Paged::kQuery);
  const Dims& key = inference.shape(Paged::kKey);
  const Dim& value_size = inference.shape(Paged::kValue)[3];
  const Dim& sequences = inference.shape(Paged::kLengths)[0];
  const auto fails_to_divide = [](const Dim& divisor, const Dim& size) {
    return divisor.is_number() && size.is_number() && divisor != size &&
           (divisor.number() == 0 || size.number() % divisor.number() != 0);
  };
  if (query[2].Differs(key[3]) || fails_to_divide(key[2], query[1])) {
    Fail("{} has {} heads of size {}, which the {} heads of size {} in {} cannot serve",
         inference.name(Paged::kQuery), query[1].ToString(), query[2].ToString(), key[2].ToString(),
         key[3].ToString(), inference.name(Paged::kKey));
  }
  RequireShapeBeside(inference, Paged::kValue, {key[0], key[1], key[2], value_size});
  RequireShapeBeside(inference, Paged::kStarts, {sequences + 1});
  RequireShapeBeside(inference, Paged::kSlopes, {query[1]});
  if (inference.has_input(Paged::kTables)) {
    RequireRank(inference, Paged::kTables, 2, "[sequences, blocks]");
    RequireShapeBeside(inference, Paged::kTables, {sequences, inference.shape(Paged::kTables)[1]});
  } else if (IsKnownToExceed(sequences, key[0])) {
    Fail("{} has too few blocks for {} sequences", inference.name(Paged::kKey),
         sequences.ToString());
  }
  if (!inference.has_input(Paged::kStarts) && fails_to_divide(sequences, query[0])) {
    Fail("{} tokens are no equal shares of {} sequences", query[0].ToString(),
         sequences.ToString());
  }
  inference.output().shape = Dims{query[0], query[1], value_size};
}

PreparedKernel PreparePagedAttention(const Problem& problem) {
  const Paged paged(problem);
  const int64_t doubles = paged.most_keys + paged.value_size;
  const auto run = [paged, doubles, threads = problem.threads](const Arguments& arguments) {
    paged.Check(arguments);
    ParallelFor(threads, paged.sequences * paged.heads, [&](int64_t task, int worker) {
      const Paged::Sequence sequence = paged.SequenceAt(arguments, task / paged.heads);
      for (int64_t query = 0; query < sequence.queries; ++query) {
        paged.ComputeRow(arguments, sequence, query, task % paged.heads,
                         static_cast<double*>(arguments.workspace) + worker * doubles);
      }
    });
    paged.ZeroPadding(arguments);
  };
  return {run, ByteSize(CheckedMultiply(doubles, problem.threads), DataType::kFloat64)};
}

}  // namespace

PagedHeads::PagedHeads(const Problem& problem)
    : inputs(problem.inputs),
      output(problem.output()),
      sequences(problem.input(kLengths).shape()[0]),
      tokens(output.shape()[0]),
      heads(output.shape()[1]),
      key_heads(problem.input(kKey).shape()[2]),
      key_size(problem.input(kKey).shape()[3]),
      value_size(output.shape()[2]),
      block_size(problem.input(kKey).shape()[1]),
      most_keys(CheckedMultiply(
          block_size, problem.has_input(kTables) ? problem.input(kTables).shape()[1] : 1)),
      scale(problem.attributes.GetFloat("scale")) {
  if (std::isnan(scale)) scale = 1 / std::sqrt(static_cast<double>(std::max<int64_t>(key_size, 1)));
}

int64_t PagedHeads::IntegerAt(const Arguments& arguments, Input input, int64_t row,
                              int64_t column) const {
  const Operand& list = inputs[input].value();
  return LoadOne<int64_t>(list.dtype, arguments.inputs[input],
                          row * list.strides()[0] + column * list.strides().back());
}

PagedHeads::Sequence PagedHeads::SequenceAt(const Arguments& arguments, int64_t index) const {
  const int64_t keys = IntegerAt(arguments, kLengths, index);
  if (!inputs[kStarts]) return {index, index * (tokens / sequences), tokens / sequences, keys};
  const int64_t first = IntegerAt(arguments, kStarts, index);
  return {index, first, IntegerAt(arguments, kStarts, index + 1) - first, keys};
}

int64_t PagedHeads::BlockOf(const Arguments& arguments, int64_t sequence, int64_t position) const {
  return inputs[kTables] ? IntegerAt(arguments, kTables, sequence, position / block_size)
                         : sequence;
}

float PagedHeads::SlopeOf(const Arguments& arguments, int64_t head) const {
  return inputs[kSlopes] ? arguments.input<float>(kSlopes)[head * StridesOf(kSlopes)[0]] : 0;
}

void PagedHeads::Check(const Arguments& arguments) const {
  for (int64_t index = 0, last = 0; inputs[kStarts] && index <= sequences; ++index) {
    const int64_t start = IntegerAt(arguments, kStarts, index);
    if (start < last || start > (index == 0 ? 0 : tokens)) {
      Fail("cum_seq_lens_q holds {} at {}, but must rise from 0 to at most {}", start, index,
           tokens);
    }
    last = start;
  }
  const int64_t blocks = inputs[kKey].value().shape()[0];
  for (int64_t index = 0; index < sequences; ++index) {
    const Sequence sequence = SequenceAt(arguments, index);
    if (sequence.keys < 0 || sequence.keys > most_keys)
      RefuseOutOfRange("seq_lens", sequence.keys, most_keys);
    if (sequence.keys > 0 && sequence.keys < sequence.queries) {
      Fail("seq_lens holds {}, but must count that sequence's {} new tokens too", sequence.keys,
           sequence.queries);
    }
    for (int64_t position = 0; position < sequence.keys; position += block_size) {
      const int64_t block = BlockOf(arguments, index, position);
      if (block < 0 || block >= blocks) RefuseOutOfRange("block_tables", block, blocks - 1);
    }
  }
}

void PagedHeads::ComputeRow(const Arguments& arguments, const Sequence& sequence, int64_t query,
                            int64_t head, double* scratch) const {
  const int64_t token = sequence.first_token + query;
  const auto entry = [&](Input input, int64_t position) {
    const Sizes& strides = StridesOf(input);
    return StridedVector{arguments.inputs[input],
                         BlockOf(arguments, sequence.index, position) * strides[0] +
                             position % block_size * strides[1] +
                             head / (heads / key_heads) * strides[2],
                         strides[3]};
  };
  const Sizes& steps = StridesOf(kQuery);
  const StridedVector own{arguments.inputs[kQuery], token * steps[0] + head * steps[1], steps[2]};
  const int64_t seen = sequence.KeysSeenBy(query);
  const std::span<double> weights(scratch, seen);
  for (int64_t position = 0; position < seen; ++position) {
    weights[position] =
        scale * Dot<double>(output.dtype, own, output.dtype, entry(kKey, position), key_size) +
        SlopeOf(arguments, head) * static_cast<double>(position - (seen - 1));
  }
  ApplySoftmax(weights, false);

  double* sums = scratch + most_keys;
  std::fill_n(sums, value_size, 0.0);
  for (int64_t position = 0; position < seen; ++position) {
    const StridedVector value = entry(kValue, position);
    for (int64_t column = 0; column < value_size; ++column) {
      sums[column] += weights[position] *
                      LoadOne<double>(output.dtype, value.data, value.offset + column * value.step);
    }
  }
  const Sizes& strides = output.strides();
  Store(output.dtype, arguments.outputs[0], token * strides[0] + head * strides[1], strides[2],
        value_size, sums);
}

void PagedHeads::ZeroPadding(const Arguments& arguments) const {
  if (!inputs[kStarts]) return;
  const int64_t per_token = heads * value_size;
  for (int64_t index = IntegerAt(arguments, kStarts, sequences) * per_token;
       index < tokens * per_token; ++index) {
    StoreOne(output.dtype, arguments.outputs[0], output.layout.OffsetOf(index), 0.0);
  }
}

void DefinePagedAttention(Definitions& definitions) {
  definitions.push_back({
      .name = Paged::kName,
      .summary = "Causal attention for sequences of any lengths, over a cache in blocks.",
      .inputs = {{"query"},
                 {"key"},
                 {"value"},
                 {"seq_lens"},
                 Optional("block_tables"),
                 Optional("query_starts"),
                 Optional("slopes")},
      .attributes = {{"scale", std::nan("")}},
      .type_rule = PagedAttentionType,
      .shape_rule = PagedAttentionShape,
      .reference = PreparePagedAttention,
      .is_internal = true,
  });
}

}  // namespace infini::ops
