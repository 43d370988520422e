// Rules that find the operators of language models where they are written out.
#include <algorithm>
#include <numeric>

#include "engine/graph/term.h"
#include "engine/passes/rules.h"
#include "infini/ops/schemas/attention.h"
#include "infini/ops/schemas/normalization.h"
#include "infini/ops/schemas/shape.h"

namespace infini::engine {
namespace {

// rms_norm(x), if `root` is sqrt(mean(x * x) + epsilon) over the last axis.
Value* NormalizedBy(Graph& graph, Value* x, const Value* root) {
  const Value* sum = InputOf(root, "sqrt");
  if (sum == nullptr) return nullptr;
  const auto match = [&](const Value* mean, const Value* addend) -> Value* {
    const double epsilon = ScalarBeside(addend, x).value_or(-1);
    const Value* squares = InputOf(mean, "reduce_mean");
    if (!(epsilon >= 0) || squares == nullptr || !IsSquareOf(squares, x)) return nullptr;
    const std::optional<int64_t> axis = TrailingMeanAxis(mean, squares);
    if (!axis || *axis + 1 != x->rank()) return nullptr;
    return graph.Apply("rms_norm", {x}, {{"eps", epsilon}});
  };
  return EitherOrder(Producer(sum, "add"), match);
}

// x, if `value` is 1 / x.
const Value* Inverted(const Value* value) {
  if (const Value* x = InputOf(value, "reciprocal")) return x;
  const Node* div = Producer(value, "div");
  if (div == nullptr) return nullptr;
  const auto [one, x] = OperandsOf(*div);
  return ScalarBeside(one, x) == 1 ? x : nullptr;
}

bool IsLastAxis(double axis, const Value* x) {
  return axis == -1 || axis + 1 == static_cast<double>(x->rank().value_or(0));
}

// Whether `value` is the first or the second half of the last axis of x, whose size is known.
bool IsHalfOf(const Value* value, const Value* x, int64_t half) {
  const Node* node = value->producer;
  if (node == nullptr || node->control || InputOf(*node) != x || !value->info.shape) return false;
  const int64_t size = x->info.shape.value().back().number();
  if (!(value->info.shape->back() == size / 2)) return false;
  if (node->Is("split_part")) {
    return IsLastAxis(static_cast<double>(node->attributes.GetInt("axis")), x) &&
           node->attributes.GetInt("parts") == 2 && node->attributes.GetInt("part") == half;
  }
  if (!node->Is("slice")) return false;
  const std::optional<double> start = ScalarOf(node->inputs[schema::Slice::kStarts]);
  const std::optional<double> axis = ScalarOf(node->inputs[schema::Slice::kAxes]);
  const int64_t offset = half * size / 2;
  return start && axis && IsLastAxis(*axis, x) &&
         (node->inputs[schema::Slice::kSteps] == nullptr ||
          ScalarOf(node->inputs[schema::Slice::kSteps]) == 1) &&
         (*start == static_cast<double>(offset) || *start == static_cast<double>(offset - size));
}

// concat(-second half, first half) of x.
bool IsQuarterTurnOf(const Value* value, const Value* x) {
  const Node* concat = Producer(value, "concat");
  if (concat == nullptr || concat->inputs.size() != 2 || x->rank() < 1) return false;
  const Dim& size = x->info.shape.value().back();
  const Value* negated = InputOf(concat->inputs.front(), "neg");
  return size.is_number() && size.number() % 2 == 0 && negated != nullptr &&
         IsLastAxis(static_cast<double>(concat->attributes.GetInt("axis")), x) &&
         IsHalfOf(negated, x, 1) && IsHalfOf(concat->inputs.back(), x, 0);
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
  return swaps ? InputOf(*transpose) : nullptr;
}

// A reshape asks for these sizes, or is known to give them.
bool ReshapesTo(const Node& reshape, const Dims& sizes) {
  return reshape.inputs[schema::Reshape::kShape]->info.values == sizes ||
         reshape.outputs[0]->info.shape == sizes;
}

// One copy of each head that the expand repeats.
Term Unrepeated(const Node& expand) {
  Dims once = expand.outputs[0]->info.shape.value();
  once.erase(once.begin() + 2);
  const Node* unsqueeze = Producer(InputOf(expand), "unsqueeze");
  if (unsqueeze != nullptr && ScalarOf(unsqueeze->inputs[schema::Unsqueeze::kAxes]) == 2 &&
      InputOf(*unsqueeze)->info.shape == once) {
    return InputOf(*unsqueeze);
  }
  return Term(expand.outputs[0]).At(2, 0);
}

}  // namespace

Value* SwapLastAxes(Value* x) {
  if (Value* unswapped = Unswapped(x)) return unswapped;
  const Node* transpose = Producer(x, "transpose");
  ops::Ints order =
      transpose != nullptr ? transpose->attributes.GetInts("permutation") : ops::Ints{};
  if (order.empty()) return Term(x).Transpose(SwapOfLastAxes(Term(x).Rank()));
  std::swap(order[order.size() - 2], order.back());
  return Term(InputOf(*transpose)).Transpose(order);
}

const Node* RepeaterOfHeads(const Value* value) {
  const Node* reshape = Producer(value, "reshape");
  const Node* expand = reshape != nullptr ? Producer(InputOf(*reshape), "expand") : nullptr;
  if (expand == nullptr || InputOf(*expand)->rank() != 5 || expand->outputs[0]->rank() != 5 ||
      !(InputOf(*expand)->info.shape.value()[2] == 1)) {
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
                 merges_heads_of(
                     expand->inputs[schema::Expand::kShape]->info.values.value_or(Dims{}))
             ? expand
             : nullptr;
}

// x / sqrt(mean(x * x) + epsilon), or x times the inverse of that root.
Value* RecognizeRmsNorm(Graph& graph, const Node& node) {
  if (!IsFloat(node.outputs[0]->dtype())) return nullptr;
  if (node.Is("div")) {
    const auto [x, root] = OperandsOf(node);
    return NormalizedBy(graph, x, root);
  }
  return EitherOrder(If(node, "mul"), [&](Value* x, const Value* factor) {
    return NormalizedBy(graph, x, Inverted(factor));
  });
}

Value* RecognizeSwiglu(Graph& graph, const Node& node) {
  return EitherOrder(If(node, "mul"), [&](const Value* gate, Value* x) -> Value* {
    const Node* silu = SoleProducer(gate, "silu");
    // A convolution applies its activation better itself.
    if (silu == nullptr || x->constant || Producer(InputOf(*silu), "conv") != nullptr)
      return nullptr;
    return graph.Apply("swiglu", {x, InputOf(*silu)});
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
        return graph.Apply("rope", {x, nullptr, cos, sin});
      };
      return EitherOrder(SoleProducer(turned, "mul"), match);
    });
  });
}

// The leading axes are merged, the last two swapped, and the leading ones split again.
Value* RecognizeSwapOfLastAxes(Graph& /*graph*/, const Node& node) {
  const Value* merged = node.Is("reshape") ? Unswapped(InputOf(node)) : nullptr;
  const Node* merge = merged != nullptr ? Producer(merged, "reshape") : nullptr;
  if (merge == nullptr || InputOf(*merge)->rank() < 3) return nullptr;
  const Term x = InputOf(*merge);
  Dims shape = x->info.shape.value();
  const size_t last = shape.size() - 1;
  if (!ReshapesTo(*merge, {-1, shape[last - 1], shape[last]})) return nullptr;
  std::swap(shape[last - 1], shape[last]);
  return ReshapesTo(node, shape) ? x.Transpose(SwapOfLastAxes(x.Rank())) : nullptr;
}

// Every layer cuts one mask to length, and turns it into numbers. The other way round, that is done
// once.
Value* SelectBeforeSlicing(Graph& graph, const Node& node) {
  using enum schema::Where::Input;
  if (!node.Is("where")) return nullptr;
  const Value* condition = node.inputs[kCondition];
  const Node* slice = SoleProducer(condition, "slice");
  if (slice == nullptr) return nullptr;
  Value* whole = InputOf(*slice);
  if (whole->uses < 2 || whole->constant || !ScalarBeside(node.inputs[kInput], condition) ||
      !ScalarBeside(node.inputs[kOther], condition)) {
    return nullptr;
  }
  return WithInput(graph, *slice, schema::Slice::kInput, WithInput(graph, node, kCondition, whole));
}

Value* FuseRmsNormWeight(Graph& graph, const Node& node) {
  return EitherOrder(If(node, "mul"), [&](const Value* result, Value* weight) -> Value* {
    const Node* norm = OpenProducer(result, "rms_norm");
    if (norm == nullptr || norm->inputs[schema::RmsNorm::kWeight] != nullptr) return nullptr;
    const bool fits = weight->info.shape == Dims{result->info.shape.value().back()};
    return fits ? WithInput(graph, *norm, schema::RmsNorm::kWeight, weight) : nullptr;
  });
}

// Keys and values that are copied for each query head of a group are read where they are instead.
Value* ShareRepeatedHeads(Graph& graph, const Node& node) {
  using enum schema::Attention::Input;
  if (!node.Is("attention") || !node.attributes.GetBool("broadcast") ||
      node.attributes.GetInt("repeats") != 1) {
    return nullptr;
  }
  const Node* of_keys = RepeaterOfHeads(node.inputs[kKey]);
  const Node* of_values = RepeaterOfHeads(node.inputs[kValue]);
  if (of_keys == nullptr || of_values == nullptr) return nullptr;
  const Dim& repeats = of_keys->outputs[0]->info.shape.value()[2];
  if (!(repeats == of_values->outputs[0]->info.shape.value()[2])) return nullptr;

  ops::Attributes attributes = node.attributes;
  attributes.Set({"repeats", repeats.number()});
  std::vector<Value*> inputs = node.inputs;
  inputs[kKey] = Unrepeated(*of_keys);
  inputs[kValue] = Unrepeated(*of_values);
  return graph.Apply("attention", inputs, attributes);
}

}  // namespace infini::engine
