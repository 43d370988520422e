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
  if (inference.dtype(Paged::kQuery) != DataType::kFloat32 || !IsHalf(inference.dtype(Paged::kKey)))
    RequireSameType(inference, Paged::kQuery, Paged::kKey);
  RequireSameType(inference, Paged::kKey, Paged::kValue);
  for (const size_t input : {Paged::kEnds, Paged::kTables, Paged::kStarts, Paged::kBegins}) {
    if (inference.has_input(input)) RequireType(inference, input, TypeClass::kInteger);
  }
  RequireExactType(inference, Paged::kSlopes, DataType::kFloat32);
  if (const double cap = inference.attributes.GetFloat("softcap"); !(cap >= 0) || std::isinf(cap))
    Fail(Error::Kind::kArgument, "softcap is {}, but must be finite, and 0 or more", cap);
  inference.output().dtype = inference.dtype(Paged::kQuery);
  inference.outputs[1].dtype = DataType::kFloat32;
}

void PagedAttentionShape(Inference& inference) {
  RequireRank(inference, Paged::kQuery, 3, "[tokens, heads, size]");
  RequireRank(inference, Paged::kKey, 4, "[blocks, block size, heads, size]");
  RequireRank(inference, Paged::kValue, 4, "[blocks, block size, heads, size]");
  RequireRank(inference, Paged::kEnds, 1, "[sequences]");
  const Dims& query = inference.shape(Paged::kQuery);
  const Dims& key = inference.shape(Paged::kKey);
  const Dim& value_size = inference.shape(Paged::kValue)[3];
  const Dim& sequences = inference.shape(Paged::kEnds)[0];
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
  RequireShapeBeside(inference, Paged::kBegins, {sequences});
  const bool has_slopes_by_sequence =
      inference.has_input(Paged::kSlopes) && inference.shape(Paged::kSlopes).size() == 2;
  RequireShapeBeside(inference, Paged::kSlopes,
                     has_slopes_by_sequence ? Dims{sequences, query[1]} : Dims{query[1]});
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
  inference.outputs[1].shape = Dims{query[0], query[1]};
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
    paged.FillPadding(arguments);
  };
  return {run, ByteSize(CheckedMultiply(doubles, problem.threads), DataType::kFloat64)};
}

int64_t ReachOf(const Problem& problem, const char* side) {
  constexpr int64_t kFar = int64_t{1} << 60;
  const int64_t reach = problem.attributes.GetInt(side);
  return reach < 0 ? kFar : std::min(reach, kFar);
}

}  // namespace

void RefuseSequenceStart(const std::string& name, int64_t start, int64_t tokens) {
  Fail("{} holds {}, but must rise from 0 to at most {}", name, start, tokens);
}

PagedGeometry::PagedGeometry(const Problem& problem)
    : sequences(problem.input(Paged::kEnds).shape()[0]),
      tokens(problem.output().shape()[0]),
      heads(problem.output().shape()[1]),
      key_heads(problem.input(Paged::kKey).shape()[2]),
      key_size(problem.input(Paged::kKey).shape()[3]),
      value_size(problem.output().shape()[2]),
      blocks(problem.input(Paged::kKey).shape()[0]),
      block_size(problem.input(Paged::kKey).shape()[1]),
      most_keys(block_size),
      left(ReachOf(problem, "left")),
      right(ReachOf(problem, "right")),
      scale(problem.attributes.GetFloat("scale")),
      softcap(problem.attributes.GetFloat("softcap")),
      keys_hold_queries(problem.attributes.GetBool("keys_hold_queries")),
      attributes_(problem.attributes) {
  if (problem.has_input(Paged::kTables))
    most_keys = CheckedMultiply(block_size, problem.input(Paged::kTables).shape()[1]);
  if (problem.has_input(Paged::kSlopes)) slopes = problem.input(Paged::kSlopes).layout;
  slopes = slopes.BroadcastTo({sequences, heads});
  if (std::isnan(scale)) scale = 1 / std::sqrt(static_cast<double>(std::max<int64_t>(key_size, 1)));
}

void PagedGeometry::Refuse(Fault fault, int64_t value, int64_t limit) const {
  const std::string& ends = attributes_.GetString("ends_name");
  if (fault == Fault::kStart)
    RefuseSequenceStart(attributes_.GetString("starts_name"), value, limit);
  if (fault == Fault::kEnd) RefuseOutOfRange(ends, value, limit);
  if (fault == Fault::kBegin) RefuseOutOfRange(attributes_.GetString("begins_name"), value, limit);
  if (fault == Fault::kBlock) RefuseOutOfRange(attributes_.GetString("tables_name"), value, limit);
  Fail("{} holds {}, but must count that sequence's {} new tokens too", ends, value, limit);
}

PagedHeads::PagedHeads(const Problem& problem)
    : PagedGeometry(problem),
      inputs(problem.inputs),
      output(problem.output()),
      log_sum_strides(problem.output(1).strides()),
      cache_type(problem.input(kKey).dtype) {}

int64_t PagedHeads::IntegerAt(const Arguments& arguments, Input input, int64_t row,
                              int64_t column) const {
  const Operand& list = inputs[input].value();
  return LoadOne<int64_t>(list.dtype, arguments.inputs[input],
                          row * list.strides()[0] + column * list.strides().back());
}

PagedHeads::Sequence PagedHeads::SequenceAt(const Arguments& arguments, int64_t index) const {
  const int64_t begin = inputs[kBegins] ? IntegerAt(arguments, kBegins, index) : 0;
  const int64_t end = IntegerAt(arguments, kEnds, index);
  if (!inputs[kStarts])
    return {index, index * (tokens / sequences), tokens / sequences, begin, end};
  const int64_t first = IntegerAt(arguments, kStarts, index);
  return {index, first, IntegerAt(arguments, kStarts, index + 1) - first, begin, end};
}

int64_t PagedHeads::BlockOf(const Arguments& arguments, int64_t sequence, int64_t position) const {
  return inputs[kTables] ? IntegerAt(arguments, kTables, sequence, position / block_size)
                         : sequence;
}

float PagedHeads::SlopeOf(const Arguments& arguments, int64_t sequence, int64_t head) const {
  if (!inputs[kSlopes]) return 0;
  return arguments.input<float>(kSlopes)[sequence * slopes.strides[0] + head * slopes.strides[1]];
}

void PagedHeads::Check(const Arguments& arguments) const {
  for (int64_t index = 0, last = 0; inputs[kStarts] && index <= sequences; ++index) {
    const int64_t start = IntegerAt(arguments, kStarts, index);
    if (start < last || start > (index == 0 ? 0 : tokens)) Refuse(Fault::kStart, start, tokens);
    last = start;
  }
  for (int64_t index = 0; index < sequences; ++index) {
    const Sequence sequence = SequenceAt(arguments, index);
    if (sequence.end < 0 || sequence.end > most_keys) Refuse(Fault::kEnd, sequence.end, most_keys);
    if (sequence.begin < 0 || sequence.begin > sequence.end)
      Refuse(Fault::kBegin, sequence.begin, sequence.end);
    if (keys_hold_queries && sequence.end > 0 && sequence.end < sequence.queries)
      Refuse(Fault::kFewKeys, sequence.end, sequence.queries);
    if (sequence.queries == 0) continue;
    const Keys keys = KeysOf(sequence, 0, sequence.queries - 1);
    for (int64_t at = keys.begin; at < keys.end; at += block_size - at % block_size) {
      const int64_t block = BlockOf(arguments, index, at);
      if (block < 0 || block >= blocks) Refuse(Fault::kBlock, block, blocks - 1);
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
  const Keys keys = KeysOf(sequence, query, query);
  const std::span<double> weights(scratch, keys.size());
  const double slope = SlopeOf(arguments, sequence.index, head);
  for (int64_t at = keys.begin; at < keys.end; ++at) {
    double score = scale * Dot<double>(output.dtype, own, cache_type, entry(kKey, at), key_size);
    if (softcap != 0) score = softcap * std::tanh(score / softcap);
    const int64_t distance = std::abs(at - sequence.PositionOf(query));
    weights[at - keys.begin] = score - slope * static_cast<double>(distance);
  }
  const double log_sum = ApplySoftmax(weights, false);
  StoreLogSum(arguments, token, head, weights.empty() ? HUGE_VAL : log_sum);

  double* sums = scratch + most_keys;
  std::fill_n(sums, value_size, 0.0);
  for (int64_t at = keys.begin; at < keys.end; ++at) {
    const StridedVector value = entry(kValue, at);
    for (int64_t column = 0; column < value_size; ++column) {
      sums[column] += weights[at - keys.begin] *
                      LoadOne<double>(cache_type, value.data, value.offset + column * value.step);
    }
  }
  const Sizes& strides = output.strides();
  Store(output.dtype, arguments.outputs[0], token * strides[0] + head * strides[1], strides[2],
        value_size, sums);
}

void PagedHeads::StoreLogSum(const Arguments& arguments, int64_t token, int64_t head,
                             double value) const {
  arguments.output<float>(1)[token * log_sum_strides[0] + head * log_sum_strides[1]] =
      static_cast<float>(value);
}

void PagedHeads::FillPadding(const Arguments& arguments) const {
  if (!inputs[kStarts]) return;
  for (int64_t row = IntegerAt(arguments, kStarts, sequences) * heads; row < tokens * heads;
       ++row) {
    StoreLogSum(arguments, row / heads, row % heads, HUGE_VAL);
    for (int64_t index = row * value_size; index < (row + 1) * value_size; ++index) {
      StoreOne(output.dtype, arguments.outputs[0], output.layout.OffsetOf(index), 0.0);
    }
  }
}

void DefinePagedAttention(Definitions& definitions) {
  definitions.push_back({
      .name = Paged::kName,
      .summary = "Attention for sequences of any lengths, over a cache in blocks.",
      .inputs = Paged::Inputs(),
      .outputs = {"out", "log_sum"},
      // Errors use the names, which are those of the caller's own arguments.
      .attributes = {{"scale", std::nan("")},
                     {"softcap", 0.0},
                     {"left", -1},
                     {"right", 0},
                     {"keys_hold_queries", true},
                     {"ends_name", "seq_lens"},
                     {"begins_name", "key_begins"},
                     {"starts_name", "cum_seq_lens_q"},
                     {"tables_name", "block_tables"}},
      .type_rule = PagedAttentionType,
      .shape_rule = PagedAttentionShape,
      .reference = PreparePagedAttention,
      .is_internal = true,
  });
}

}  // namespace infini::ops
