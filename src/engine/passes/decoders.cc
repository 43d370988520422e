// Rules that find the operators of language models where they are written out.
#include <algorithm>
#include <numeric>

#include "engine/graph/term.h"
#include "engine/passes/rules.h"

namespace infini::engine {
namespace {

// rms_norm(x), if `root` is sqrt(mean(x * x) + epsilon) over the last axis.
Value* NormalizedBy(Graph& graph, Value* x, const Value* root) {
  const Node* sqrt = root != nullptr ? Producer(root, "sqrt") : nullptr;
  if (sqrt == nullptr) return nullptr;
  const auto match = [&](const Value* mean, const Value* addend) -> Value* {
    const double epsilon = ScalarBeside(addend, x).value_or(-1);
    if (!(epsilon >= 0) || Producer(mean, "reduce_mean") == nullptr) return nullptr;
    const Value* squares = mean->producer->inputs[0];
    const Node* mul = Producer(squares, "mul");
    const std::optional<int64_t> axis = TrailingMeanAxis(mean, squares);
    if (mul == nullptr || mul->inputs[0] != x || mul->inputs[1] != x || !axis ||
        *axis + 1 != x->rank()) {
      return nullptr;
    }
    return graph.Apply("rms_norm", {x}, {{"eps", epsilon}});
  };
  return EitherOrder(Producer(sqrt->inputs[0], "add"), match);
}

// x, if `value` is 1 / x.
const Value* Inverted(const Value* value) {
  if (const Node* reciprocal = Producer(value, "reciprocal")) return reciprocal->inputs[0];
  const Node* div = Producer(value, "div");
  return div != nullptr && ScalarBeside(div->inputs[0], div->inputs[1]) == 1 ? div->inputs[1]
                                                                             : nullptr;
}

bool IsLastAxis(double axis, const Value* x) {
  return axis == -1 || axis + 1 == static_cast<double>(x->rank().value_or(0));
}

// Whether `value` is the first or the second half of the last axis of x, whose size is known.
bool IsHalfOf(const Value* value, const Value* x, int64_t half) {
  const Node* node = value->producer;
  if (node == nullptr || node->control || node->inputs[0] != x || !value->info.shape) return false;
  const int64_t size = x->info.shape.value().back().number();
  if (!(value->info.shape->back() == size / 2)) return false;
  if (node->Is("split_part")) {
    return IsLastAxis(static_cast<double>(node->attributes.GetInt("axis")), x) &&
           node->attributes.GetInt("parts") == 2 && node->attributes.GetInt("part") == half;
  }
  if (!node->Is("slice")) return false;
  const std::optional<double> start = ScalarOf(node->inputs[1]);
  const std::optional<double> axis = ScalarOf(node->inputs[3]);
  const int64_t offset = half * size / 2;
  return start && axis && IsLastAxis(*axis, x) &&
         (node->inputs[4] == nullptr || ScalarOf(node->inputs[4]) == 1) &&
         (*start == static_cast<double>(offset) || *start == static_cast<double>(offset - size));
}

// concat(-second half, first half) of x.
bool IsQuarterTurnOf(const Value* value, const Value* x) {
  const Node* concat = Producer(value, "concat");
  if (concat == nullptr || concat->inputs.size() != 2 || x->rank() < 1) return false;
  const Dim& size = x->info.shape.value().back();
  const Node* neg = Producer(concat->inputs[0], "neg");
  return size.is_number() && size.number() % 2 == 0 && neg != nullptr &&
         IsLastAxis(static_cast<double>(concat->attributes.GetInt("axis")), x) &&
         IsHalfOf(neg->inputs[0], x, 1) && IsHalfOf(concat->inputs[1], x, 0);
}

ops::Ints SwapOfLastAxes(int64_t rank) {
  ops::Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[rank - 2], order[rank - 1]);
  return order;
}

// x, if `value` is x with its last two axes swapped.
Value* Unswapped(const Value* value) {
  const Node* transpose = Producer(value, "transpose");
  if (transpose == nullptr || value->rank() < 2) return nullptr;
  const bool swaps =
      transpose->attributes.GetInts("permutation") == SwapOfLastAxes(value->rank().value());
  return swaps ? transpose->inputs[0] : nullptr;
}

// A reshape asks for these sizes, or is known to give them.
bool ReshapesTo(const Node& reshape, const Dims& sizes) {
  return reshape.inputs[1]->info.values == sizes || reshape.outputs[0]->info.shape == sizes;
}

// One copy of each head that the expand repeats.
Term Unrepeated(const Node& expand) {
  Dims once = expand.outputs[0]->info.shape.value();
  once.erase(once.begin() + 2);
  const Node* unsqueeze = Producer(expand.inputs[0], "unsqueeze");
  if (unsqueeze != nullptr && ScalarOf(unsqueeze->inputs[1]) == 2 &&
      unsqueeze->inputs[0]->info.shape == once) {
    return unsqueeze->inputs[0];
  }
  return Term(expand.outputs[0]).At(2, 0);
}

}  // namespace

const Node* RepeaterOfHeads(const Value* value) {
  const Node* reshape = Producer(value, "reshape");
  const Node* expand = reshape != nullptr ? Producer(reshape->inputs[0], "expand") : nullptr;
  if (expand == nullptr || expand->inputs[0]->rank() != 5 || expand->outputs[0]->rank() != 5 ||
      !(expand->inputs[0]->info.shape.value()[2] == 1)) {
    return nullptr;
  }
  const Dims& expanded = expand->outputs[0]->info.shape.value();
  if (!expanded[2].is_number() || expanded[2].number() < 1) return nullptr;
  const auto merges_heads_of = [&](const Dims& sizes) {
    return sizes.size() == 5 &&
           ReshapesTo(*reshape, {sizes[0], sizes[1] * sizes[2], sizes[3], sizes[4]});
  };
  // An expand gives no less than it is asked for, so with more the reshape would fail.
  return merges_heads_of(expanded) ||
                 merges_heads_of(expand->inputs[1]->info.values.value_or(Dims{}))
             ? expand
             : nullptr;
}

// x / sqrt(mean(x * x) + epsilon), or x times the inverse of that root.
Value* RecognizeRmsNorm(Graph& graph, const Node& node) {
  if (!IsFloat(node.outputs[0]->dtype())) return nullptr;
  if (node.Is("div")) return NormalizedBy(graph, node.inputs[0], node.inputs[1]);
  return EitherOrder(If(node, "mul"), [&](Value* x, const Value* factor) {
    return NormalizedBy(graph, x, Inverted(factor));
  });
}

Value* RecognizeSwiglu(Graph& graph, const Node& node) {
  return EitherOrder(If(node, "mul"), [&](const Value* gate, Value* x) -> Value* {
    const Node* silu = SoleProducer(gate, "silu");
    // A convolution applies its activation better itself.
    if (silu == nullptr || x->constant || Producer(silu->inputs[0], "conv") != nullptr)
      return nullptr;
    return graph.Apply("swiglu", {x, silu->inputs[0]});
  });
}

// x * cos + concat(-second half, first half) * sin
Value* RecognizeRope(Graph& graph, const Node& node) {
  if (!IsFloat(node.outputs[0]->dtype())) return nullptr;
  return EitherOrder(If(node, "add"), [&](const Value* kept, const Value* turned) {
    return EitherOrder(SoleProducer(kept, "mul"), [&](Value* x, Value* cos) {
      const auto match = [&](const Value* partner, Value* sin) -> Value* {
        const auto has_every_angle = [&](const Value* table) {
          return table->rank() >= 1 &&
                 table->info.shape.value().back() == x->info.shape.value().back();
        };
        if (!IsQuarterTurnOf(partner, x) || !has_every_angle(cos) || !has_every_angle(sin))
          return nullptr;
        return graph.Apply("broadcast_rope", {x, cos, sin});
      };
      return EitherOrder(SoleProducer(turned, "mul"), match);
    });
  });
}

// The leading axes are merged, the last two swapped, and the leading ones split again.
Value* RecognizeSwapOfLastAxes(Graph& /*graph*/, const Node& node) {
  const Value* merged = node.Is("reshape") ? Unswapped(node.inputs[0]) : nullptr;
  const Node* merge = merged != nullptr ? Producer(merged, "reshape") : nullptr;
  if (merge == nullptr || merge->inputs[0]->rank() < 3) return nullptr;
  const Term x = merge->inputs[0];
  Dims shape = x->info.shape.value();
  const size_t last = shape.size() - 1;
  if (!ReshapesTo(*merge, {-1, shape[last - 1], shape[last]})) return nullptr;
  std::swap(shape[last - 1], shape[last]);
  return ReshapesTo(node, shape) ? x.Transpose(SwapOfLastAxes(x.Rank())) : nullptr;
}

// Every layer cuts one mask to length, and turns it into numbers. The other way round, that is done
// once.
Value* SelectBeforeSlicing(Graph& graph, const Node& node) {
  const Node* slice = node.Is("where") ? SoleProducer(node.inputs[0], "slice") : nullptr;
  if (slice == nullptr || slice->inputs[0]->uses < 2 || slice->inputs[0]->constant ||
      !ScalarBeside(node.inputs[1], node.inputs[0]) ||
      !ScalarBeside(node.inputs[2], node.inputs[0])) {
    return nullptr;
  }
  return WithInput(graph, *slice, 0, WithInput(graph, node, 0, slice->inputs[0]));
}

Value* FuseRmsNormWeight(Graph& graph, const Node& node) {
  return EitherOrder(If(node, "mul"), [&](const Value* result, Value* weight) -> Value* {
    const Node* norm = OpenProducer(result, "rms_norm");
    if (norm == nullptr || norm->inputs[1] != nullptr) return nullptr;
    const bool fits = weight->info.shape == Dims{result->info.shape.value().back()};
    return fits ? WithInput(graph, *norm, 1, weight) : nullptr;
  });
}

// Keys and values that are copied for each query head of a group are read where they are instead.
Value* ShareRepeatedHeads(Graph& graph, const Node& node) {
  if (!node.Is("broadcast_attention") || node.attributes.GetInt("repeats") != 1) return nullptr;
  const Value* keys = Unswapped(node.inputs[1]);
  const Node* of_keys = keys != nullptr ? RepeaterOfHeads(keys) : nullptr;
  const Node* of_values = RepeaterOfHeads(node.inputs[2]);
  if (of_keys == nullptr || of_values == nullptr) return nullptr;
  const Dim& repeats = of_keys->outputs[0]->info.shape.value()[2];
  if (!(repeats == of_values->outputs[0]->info.shape.value()[2])) return nullptr;

  ops::Attributes attributes = node.attributes;
  attributes.Set({"repeats", repeats.number()});
  return graph.Apply("broadcast_attention",
                     {node.inputs[0], Unrepeated(*of_keys).Transpose(SwapOfLastAxes(4)),
                      Unrepeated(*of_values), node.inputs[3]},
                     attributes);
}

}  // namespace infini::engine
