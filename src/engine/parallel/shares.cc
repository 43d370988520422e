#include "engine/parallel/shares.h"

#include <algorithm>
#include <numeric>

#include "base/format.h"
#include "engine/graph/encoded_term.h"
#include "engine/passes/rules.h"
#include "infini/ops/schemas/attention.h"

namespace infini::engine {
namespace sharing {
namespace {

using Result = std::optional<Needs>;

const Dims& DimsOf(const Value* value) { return value->info.shape.value(); }
int64_t RankOf(const Value* value) { return std::ssize(DimsOf(value)); }
int64_t FromStart(int64_t axis, const Value* value) {
  return axis < 0 ? axis + RankOf(value) : axis;
}

std::optional<Sizes> NumbersIn(const Value* value) {
  return value->info.values ? ToSizes(*value->info.values) : std::nullopt;
}

bool IsReshape(const Node& node) {
  return node.Is("reshape") || node.Is("flatten") || node.Is("squeeze") || node.Is("unsqueeze");
}

Needs OnlyFirst(const Node& node, Shares shares) {
  Needs needs(node.inputs.size());
  needs[0] = std::move(shares);
  return needs;
}

// For inputs that broadcast with the result.
Needs Broadcast(const Node& node, const Shares& shares, const std::vector<size_t>& inputs) {
  Needs needs(node.inputs.size());
  for (const size_t index : inputs) {
    const Value* input = node.inputs[index];
    if (input == nullptr) continue;
    const int64_t axis = shares.axis - RankOf(node.outputs[0]) + RankOf(input);
    if (axis >= 0 && !(DimsOf(input)[axis] == 1)) needs[index] = shares.OnAxis(axis);
  }
  return needs;
}

Needs BroadcastAll(const Node& node, const Shares& shares) {
  std::vector<size_t> all(node.inputs.size());
  std::iota(all.begin(), all.end(), 0);
  return Broadcast(node, shares, all);
}

// The axis is a factor of a longer one, with `inner` indices of that for each of its own.
Shares Spread(const Shares& shares, int64_t axis, int64_t size, int64_t inner) {
  Shares spread{axis, size, {}};
  for (const ops::Ints& own : shares.by_rank) {
    ops::Ints& indices = spread.by_rank.emplace_back();
    for (int64_t index = 0; index < size; ++index) {
      if (std::ranges::binary_search(own, index / inner % shares.size)) indices.push_back(index);
    }
  }
  return spread;
}

// The reverse, if the shares cut only that factor.
std::optional<Shares> Factored(const Shares& shares, int64_t axis, int64_t size, int64_t inner) {
  Shares factor{axis, size, {}};
  for (const ops::Ints& own : shares.by_rank) {
    ops::Ints& indices = factor.by_rank.emplace_back();
    for (int64_t index = 0; index < size; ++index) {
      if (std::ranges::binary_search(own, index * inner)) indices.push_back(index);
    }
  }
  return Spread(factor, shares.axis, shares.size, inner) == shares ? std::optional(factor)
                                                                   : std::nullopt;
}

Dim CountAfter(const Value* value, int64_t axis) {
  return std::accumulate(DimsOf(value).begin() + axis + 1, DimsOf(value).end(), Dim(1),
                         std::multiplies{});
}

Dim CountBefore(const Value* value, int64_t axis) {
  return std::accumulate(DimsOf(value).begin(), DimsOf(value).begin() + axis, Dim(1),
                         std::multiplies{});
}

// 0 unless it is a whole number.
int64_t Ratio(const Dim& a, const Dim& b) {
  const std::optional<Dim> quotient = b == 0 ? std::nullopt : a.DivideExactly(b);
  return quotient && quotient->is_number() ? quotient->number() : 0;
}

// The first node behind the views and casts of a value.
const Node* SourceOf(const Value* value) {
  const Node* node = value->producer;
  while (node != nullptr && node->op != nullptr && (node->op->view || node->Is("cast"))) {
    node = InputOf(*node)->producer;
  }
  return node;
}

bool HasHeads(const Value* value, int64_t count) {
  const Node* node = SourceOf(value);
  if (node == nullptr || !(node->outputs[0]->rank() > 3)) return false;
  const Node* weights = node->Is("matmul") ? SourceOf(node->inputs[0]) : nullptr;
  return (node->Is("attention") || (weights != nullptr && weights->Is("softmax"))) &&
         Term(node->outputs[0]).KnownSize(-3) == count;
}

Result ThroughReshape(const Node& node, const Shares& shares) {
  const Value* input = InputOf(node);
  const Dim step = CountAfter(node.outputs[0], shares.axis);
  const auto ranks = std::ssize(shares.by_rank);
  for (int64_t axis = 0; axis < RankOf(input); ++axis) {
    if (!DimsOf(input)[axis].is_number() || DimsOf(input)[axis].number() < 2) continue;
    const int64_t size = DimsOf(input)[axis].number();
    if (size == shares.size &&
        CountBefore(input, axis) == CountBefore(node.outputs[0], shares.axis))
      return OnlyFirst(node, shares.OnAxis(axis));
    const Dim own_step = CountAfter(input, axis);
    if (const int64_t inner = Ratio(step, own_step); inner > 0 && size % (inner * shares.size) == 0)
      return OnlyFirst(node, Spread(shares, axis, size, inner));
    const int64_t inner = Ratio(own_step, step);
    if (inner == 0 || shares.size % (inner * size) != 0) continue;
    if (inner > 1 && size % ranks != 0 && HasHeads(input, size)) {
      Fail(Error::Kind::kNotSupported,
           "{} ranks do not divide the {} heads of its attention; use a number that does", ranks,
           size);
    }
    if (std::optional<Shares> factor = Factored(shares, axis, size, inner))
      return OnlyFirst(node, std::move(*factor));
  }
  return std::nullopt;
}

Result ThroughTranspose(const Node& node, const Shares& shares) {
  const ops::Ints& order = node.attributes.GetInts("permutation");
  const int64_t axis = order.empty() ? -1 - shares.axis : order[shares.axis];
  return OnlyFirst(node, shares.OnAxis(FromStart(axis, InputOf(node))));
}

// Empty if they are not known.
std::optional<Sizes> SlicedAxes(const Node& slice) {
  enum : size_t { kStarts = 1, kAxes = 3 };
  if (slice.inputs[kAxes] == nullptr) {
    const std::optional<Dims>& starts = slice.inputs[kStarts]->info.values;
    if (!starts) return std::nullopt;
    Sizes first(starts->size());
    std::iota(first.begin(), first.end(), 0);
    return first;
  }
  std::optional<Sizes> axes = NumbersIn(slice.inputs[kAxes]);
  for (size_t index = 0; axes && index < axes->size(); ++index) {
    (*axes)[index] = FromStart((*axes)[index], InputOf(slice));
  }
  return axes;
}

// For a node that takes a run of the shared axis, from `start` on.
Needs Shifted(const Node& node, const Shares& shares, int64_t start) {
  Shares shifted{shares.axis, DimsOf(InputOf(node))[shares.axis].number(), shares.by_rank};
  for (ops::Ints& indices : shifted.by_rank) {
    for (int64_t& index : indices) {
      index += start;
    }
  }
  return OnlyFirst(node, std::move(shifted));
}

bool CutsAxis(const Node& node, int64_t axis) {
  if (node.Is("slice")) return std::ranges::count(SlicedAxes(node).value(), axis) > 0;
  return node.Is("split_part") && FromStart(node.attributes.GetInt("axis"), InputOf(node)) == axis;
}

Result ThroughSlice(const Node& node, const Shares& shares) {
  enum : size_t { kStarts = 1, kSteps = 4 };
  if (!SlicedAxes(node)) return std::nullopt;
  if (!CutsAxis(node, shares.axis)) return OnlyFirst(node, shares);
  const std::optional<Sizes> starts = NumbersIn(node.inputs[kStarts]);
  const Dim& whole = DimsOf(InputOf(node))[shares.axis];
  const bool has_unit_step =
      node.inputs[kSteps] == nullptr || NumbersIn(node.inputs[kSteps]) == Sizes{1};
  if (!starts || starts->size() > 1 || !whole.is_number() || !has_unit_step) return std::nullopt;
  const int64_t start = (*starts)[0];
  return Shifted(node, shares, start < 0 ? std::max<int64_t>(start + whole.number(), 0) : start);
}

Result ThroughSplit(const Node& node, const Shares& shares) {
  if (!CutsAxis(node, shares.axis)) return OnlyFirst(node, shares);
  const Dim& whole = DimsOf(InputOf(node))[shares.axis];
  const int64_t part = node.attributes.GetInt("part");
  if (node.inputs[1] == nullptr) {
    const bool is_even = whole == shares.size * node.attributes.GetInt("parts");
    return is_even ? Result(Shifted(node, shares, part * shares.size)) : std::nullopt;
  }
  const std::optional<Sizes> sizes = NumbersIn(node.inputs[1]);
  if (!sizes || !whole.is_number()) return std::nullopt;
  return Shifted(node, shares, std::reduce(sizes->begin(), sizes->begin() + part));
}

Result ThroughGather(const Node& node, const Shares& shares) {
  const int64_t axis = FromStart(node.attributes.GetInt("axis"), InputOf(node));
  const int64_t added = RankOf(node.inputs[1]);
  if (shares.axis < axis) return OnlyFirst(node, shares);
  if (shares.axis < axis + added) return std::nullopt;
  return OnlyFirst(node, shares.OnAxis(shares.axis - added + 1));
}

Result ThroughMatMul(const Node& node, const Shares& shares) {
  using enum schema::MatMul::Input;
  const int64_t from_end = RankOf(node.outputs[0]) - shares.axis;
  const bool is_encoded = EncodingOf(node) != nullptr;
  if (IsInt8MatMul(node) || RankOf(node.inputs[kA]) < 2 || RankOf(node.inputs[kB]) < 2)
    return std::nullopt;
  if (from_end > 2 && !is_encoded) return Broadcast(node, shares, {kA, kB, kResidual});
  if (from_end > 1) return std::nullopt;
  Needs needs = Broadcast(node, shares, {kBias, kResidual});
  needs[kB] = shares.OnAxis(is_encoded ? 0 : RankOf(node.inputs[kB]) - 1);
  for (const size_t index : {kScales, kZeros}) {
    if (node.inputs[index] != nullptr) needs[index] = shares.OnAxis(0);
  }
  return needs;
}

Result ThroughAttention(const Node& node, const Shares& shares) {
  using enum schema::Attention::Input;
  const int64_t from_end = RankOf(node.outputs[0]) - shares.axis;
  if (from_end != 3) return std::nullopt;
  Needs needs = Broadcast(node, shares, {kQuery, kMask, kFirstKeys, kEndKeys});
  for (const size_t index : {kKey, kValue}) {
    const int64_t axis = RankOf(node.inputs[index]) - 3;
    const int64_t group = axis < 0 ? 0 : Ratio(shares.size, DimsOf(node.inputs[index])[axis]);
    if (group == 0 || !needs[kQuery]) return std::nullopt;
    Shares& heads = needs[index].emplace(Shares{axis, shares.size / group, shares.by_rank});
    for (ops::Ints& indices : heads.by_rank) {
      const auto count = std::ssize(indices);
      if (group % count != 0 && count % group != 0) {
        Fail(Error::Kind::kNotSupported,
             "{} ranks cannot share the {} key heads of its attention; use a divisor or a multiple",
             shares.by_rank.size(), heads.size);
      }
      std::ranges::transform(indices, indices.begin(), [&](int64_t head) { return head / group; });
      indices.erase(std::unique(indices.begin(), indices.end()), indices.end());
      if (std::ssize(indices) != std::max<int64_t>(count / group, 1)) return std::nullopt;
    }
  }
  if (needs[kKey]->size != needs[kValue]->size) return std::nullopt;
  return needs;
}

Result ThroughRope(const Node& node, const Shares& shares) {
  const int64_t from_end = RankOf(node.outputs[0]) - shares.axis;
  if (node.inputs[schema::Rope::kPositions] == nullptr)
    return from_end > 1 ? Result(BroadcastAll(node, shares)) : std::nullopt;
  return from_end == 2 ? Result(OnlyFirst(node, shares)) : std::nullopt;
}

}  // namespace
}  // namespace sharing

Term WithEntry(Term list, int64_t from_end, int64_t number) {
  const int64_t length = list.KnownSize(0).value();
  const int64_t place = length - from_end;
  return place < 0
             ? list
             : List(list.graph(), {list.Slice(0, 0, place), number, list.Slice(0, place + 1)});
}

Shares Shares::Even(int64_t axis, int64_t size, int64_t unit, int ranks) {
  Shares shares{axis, size, std::vector<ops::Ints>(ranks)};
  const auto start = [&](int rank) { return size / unit * rank / ranks * unit; };
  for (int rank = 0; rank < ranks; ++rank) {
    shares.by_rank[rank].resize(start(rank + 1) - start(rank));
    std::iota(shares.by_rank[rank].begin(), shares.by_rank[rank].end(), start(rank));
  }
  return shares;
}

std::optional<Needs> NeedsOf(const Node& node, const Shares& shares) {
  using namespace sharing;
  const auto lacks_rank = [](const Value* value) { return value != nullptr && !value->rank(); };
  if (node.control || node.HasEffects() || node.outputs.size() > 1 ||
      std::ranges::any_of(node.inputs, lacks_rank) ||
      !(DimsOf(node.outputs[0])[shares.axis] == shares.size)) {
    return std::nullopt;
  }
  const bool has_target = node.Is("reshape") || node.Is("expand");
  if (has_target && !Term(node.inputs[1]).KnownSize(0)) return std::nullopt;
  // Without its axes, a squeeze would also drop a part of one index.
  if (node.Is("squeeze") && node.inputs[1] == nullptr) return std::nullopt;
  if (IsReshape(node)) return ThroughReshape(node, shares);
  if (node.Is("expand")) return Broadcast(node, shares, {0});
  if (node.Is("transpose")) return ThroughTranspose(node, shares);
  if (node.Is("slice")) return ThroughSlice(node, shares);
  if (node.Is("split_part")) return ThroughSplit(node, shares);
  if (node.Is("gather")) return ThroughGather(node, shares);
  if (node.Is("matmul")) return ThroughMatMul(node, shares);
  if (node.Is("attention")) return ThroughAttention(node, shares);
  if (node.Is("rope")) return ThroughRope(node, shares);
  if (node.op->is_elementwise) return BroadcastAll(node, shares);
  if (node.op->joins_inputs &&
      FromStart(node.attributes.GetInt("axis"), node.outputs[0]) != shares.axis)
    return Needs(node.inputs.size(), shares);
  const bool is_by_rows = node.op->is_row_wise && node.op->is_row_wise(node.signature());
  if (is_by_rows && shares.axis < RankOf(node.outputs[0]) - 1) return OnlyFirst(node, shares);
  return std::nullopt;
}

Term ComputePart(Graph& graph, const Node& node, const Shares& shares, int rank,
                 std::vector<Value*> inputs) {
  using namespace sharing;
  const int64_t count = std::ssize(shares.by_rank[rank]);
  ops::Attributes attributes = node.attributes;
  if (CutsAxis(node, shares.axis)) return inputs[0];
  if (node.Is("reshape") || node.Is("expand"))
    inputs[1] = WithEntry(inputs[1], RankOf(node.outputs[0]) - shares.axis, count);
  if (node.Is("attention") && attributes.GetBool("broadcast"))
    attributes.Set(
        {"repeats", count / Term(inputs[schema::Attention::kKey]).KnownSize(-3).value()});
  return graph.Apply(node.op->name, std::move(inputs), attributes);
}

}  // namespace infini::engine
