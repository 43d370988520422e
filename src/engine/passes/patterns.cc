// Rules that find one operator written out as several.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <set>

#include "engine/graph/encoded_term.h"
#include "engine/graph/term.h"
#include "engine/passes/rules.h"
#include "infini/ops/schemas/normalization.h"
#include "infini/ops/schemas/reduction.h"

namespace infini::engine {
namespace {

// Allows for the rounding of a constant such as sqrt(2) to its type in the file, and no more.
bool IsScalar(const Value* value, const Value* beside, double expected) {
  const double tolerance = value->dtype() == DataType::kFloat64 ? 1e-15 : 1e-7;
  const std::optional<double> number = ScalarBeside(value, beside);
  if (!IsFloat(value->dtype()) || !number) return false;
  if (const DataType stored = value->stored_type.value_or(value->dtype()); IsHalf(stored))
    return number == ScalarOf(value->graph->Scalar(stored, expected));
  return std::abs(*number - expected) <= tolerance * std::abs(expected);
}

// x, if `value` is x / divisor or x * (1 / divisor).
Value* Undivided(const Value* value, double divisor) {
  if (const Node* div = Producer(value, "div")) {
    const auto [x, constant] = OperandsOf(*div);
    return IsScalar(constant, x, divisor) ? x : nullptr;
  }
  return EitherOrder(Producer(value, "mul"), [&](Value* x, const Value* factor) {
    return IsScalar(factor, x, 1 / divisor) ? x : nullptr;
  });
}

// x, if `value` is 1 + erf(x / sqrt(2)).
Value* GeluGateInput(const Value* value) {
  return EitherOrder(Producer(value, "add"), [](const Value* term, const Value* one) -> Value* {
    const Node* erf = Producer(term, "erf");
    if (erf == nullptr || !IsScalar(one, term, 1)) return nullptr;
    return Undivided(InputOf(*erf), std::numbers::sqrt2);
  });
}

bool IsCubeOf(const Value* value, const Value* x) {
  if (const Node* pow = Producer(value, "pow"))
    return InputOf(*pow) == x && ScalarBeside(pow->inputs[schema::Pow::kExponent], x) == 3;
  return EitherOrder(Producer(value, "mul"), [&](const Value* square, Value* third) {
           return IsSquareOf(square, x) && third == x ? third : nullptr;
         }) != nullptr;
}

// x, if `value` is 1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x ** 3)).
Value* TanhGateInput(const Value* value) {
  return EitherOrder(Producer(value, "add"), [](const Value* term, const Value* one) -> Value* {
    const Node* tanh = Producer(term, "tanh");
    if (tanh == nullptr || !IsScalar(one, term, 1)) return nullptr;
    const Value* sum = Undivided(InputOf(*tanh), std::sqrt(std::numbers::pi / 2));
    if (sum == nullptr) return nullptr;
    return EitherOrder(Producer(sum, "add"), [](Value* x, const Value* scaled_cube) {
      const Value* cube = Undivided(scaled_cube, 1 / 0.044715);
      return cube != nullptr && IsCubeOf(cube, x) ? x : nullptr;
    });
  });
}

// Whether `value`, which may be null, is clamp(x + 3, 0, 6).
bool IsRampOf(const Value* value, const Value* x) {
  const Node* clamp = value != nullptr ? Producer(value, "clamp") : nullptr;
  if (clamp == nullptr || clamp->attributes.GetFloat("min") != 0 ||
      clamp->attributes.GetFloat("max") != 6)
    return false;
  return EitherOrder(Producer(InputOf(*clamp), "add"), [&](Value* term, const Value* three) {
           return term == x && IsScalar(three, x, 3) ? term : nullptr;
         }) != nullptr;
}

// The product of x, 0.5 and a gate of x, in any order and grouping.
Value* RecognizeGated(Graph& graph, const Node& node, Value* (*gate_input)(const Value*),
                      const char* op) {
  return EitherOrder(If(node, "mul"), [&](const Value* pair, Value* third) -> Value* {
    const Node* inner = Producer(pair, "mul");
    if (inner == nullptr) return nullptr;
    const auto [first, second] = OperandsOf(*inner);
    const std::array<Value*, 3> factors = {first, second, third};
    for (const Value* gate : factors) {
      Value* x = gate_input(gate);
      const auto is_half = [&](const Value* factor) { return IsScalar(factor, x, 0.5); };
      if (x != nullptr && std::ranges::count(factors, x) == 1 &&
          std::ranges::any_of(factors, is_half)) {
        return graph.Apply(op, {x});
      }
    }
    return nullptr;
  });
}

// Takes a moderate constant factor off `value`, which only one node reads, and into `scale`.
Value* Unscaled(Value* value, double& scale) {
  const auto take = [&](Value* x, const Value* constant, bool divides) -> Value* {
    const double factor = ScalarBeside(constant, x).value_or(0);
    if (!(std::abs(factor) > 1e-6 && std::abs(factor) < 1e6)) return nullptr;
    scale *= divides ? 1 / factor : factor;
    return x;
  };
  const Node* div = SoleProducer(value, "div");
  Value* rest = div != nullptr
                    ? take(OperandsOf(*div).first, OperandsOf(*div).second, true)
                    : EitherOrder(SoleProducer(value, "mul"), [&](Value* x, const Value* factor) {
                        return take(x, factor, false);
                      });
  return rest != nullptr ? rest : value;
}

bool IsPlainProduct(const Node* node) {
  using enum schema::MatMul::Input;
  return node != nullptr && EncodingOf(*node) == nullptr && node->inputs[kA]->rank() >= 2 &&
         node->inputs[kB]->rank() >= 2 && node->inputs[kBias] == nullptr &&
         node->inputs[kResidual] == nullptr && node->attributes.GetString("activation").empty();
}

}  // namespace

std::optional<double> ScalarBeside(const Value* value, const Value* beside) {
  if (!value->constant || value->rank() > beside->rank().value_or(0)) return std::nullopt;
  return ScalarOf(value);
}

std::optional<int64_t> TrailingMeanAxis(const Value* value, const Value* input) {
  const Node* mean = Producer(value, "reduce_mean");
  const std::optional<int64_t> rank = input->rank();
  if (mean == nullptr || InputOf(*mean) != input || !mean->attributes.GetBool("keep_dims") ||
      mean->inputs[schema::Reduce::kAxes] == nullptr ||
      !mean->inputs[schema::Reduce::kAxes]->constant || !rank) {
    return std::nullopt;
  }
  std::set<int64_t> axes;  // The list may name one twice.
  for (const Dim& axis : mean->inputs[schema::Reduce::kAxes]->info.values.value()) {
    axes.insert((axis.number() + *rank) % *rank);
  }
  const int64_t first = *rank - std::ssize(axes);
  return !axes.empty() && *axes.begin() == first ? std::optional(first) : std::nullopt;
}

Value* SquareAsProduct(Graph& graph, const Node& node) {
  if (!node.Is("pow")) return nullptr;
  Value* x = InputOf(node);
  if (ScalarBeside(node.inputs[schema::Pow::kExponent], x) != 2 || !IsFloat(x->dtype()))
    return nullptr;
  return graph.Apply("mul", {x, x});
}

Value* CubeAsProduct(Graph& graph, const Node& node) {
  if (!node.Is("pow")) return nullptr;
  Value* x = InputOf(node);
  if (ScalarBeside(node.inputs[schema::Pow::kExponent], x) != 3 || !IsFloat(x->dtype()) ||
      IsHalf(x->dtype()))
    return nullptr;
  return graph.Apply("mul", {graph.Apply("mul", {x, x}), x});
}

Value* RecognizeGelu(Graph& graph, const Node& node) {
  return RecognizeGated(graph, node, GeluGateInput, "gelu");
}

Value* RecognizeGeluTanh(Graph& graph, const Node& node) {
  return RecognizeGated(graph, node, TanhGateInput, "gelu_tanh");
}

Value* RecognizeSilu(Graph& graph, const Node& node) {
  return EitherOrder(If(node, "mul"), [&](Value* x, const Value* gate) -> Value* {
    return InputOf(gate, "sigmoid") == x ? graph.Apply("silu", {x}) : nullptr;
  });
}

// x * hard_sigmoid(x), or x * clamp(x + 3, 0, 6) / 6 in either grouping.
Value* RecognizeHardSwish(Graph& graph, const Node& node) {
  const Value* undivided = Undivided(node.outputs[0], 6);
  Value* found =
      EitherOrder(undivided != nullptr ? Producer(undivided, "mul") : nullptr,
                  [](Value* x, const Value* gate) { return IsRampOf(gate, x) ? x : nullptr; });
  if (found == nullptr) {
    found = EitherOrder(If(node, "mul"), [](Value* x, const Value* gate) {
      const Node* sigmoid = Producer(gate, "hard_sigmoid");
      const bool is_usual = sigmoid != nullptr && InputOf(*sigmoid) == x &&
                            x->dtype() == DataType::kFloat32 &&
                            static_cast<float>(sigmoid->attributes.GetFloat("alpha")) == 1.0F / 6 &&
                            sigmoid->attributes.GetFloat("beta") == 0.5;
      return is_usual || IsRampOf(Undivided(gate, 6), x) ? x : nullptr;
    });
  }
  return found != nullptr ? graph.Apply("hard_swish", {found}) : nullptr;
}

// An instance norm of [batch, groups, rest] between two reshapes, as PyTorch exports a group norm.
Value* RecognizeGroupNorm(Graph& graph, const Node& node) {
  using enum schema::GroupNorm::Input;
  const Node* norm =
      node.Is("reshape") ? OpenProducer(InputOf(node), schema::GroupNorm::kName) : nullptr;
  Value* x = norm != nullptr ? InputOf(norm->inputs[kInput], "reshape") : nullptr;
  if (x == nullptr || norm->attributes.GetInt("groups") != 0 || x->rank() < 2 ||
      x->info.shape != node.outputs[0]->info.shape) {
    return nullptr;
  }
  const Dims& shape = x->info.shape.value();
  const Dims& grouped = norm->outputs[0]->info.shape.value();
  if (!(grouped[0] == shape[0]) || !grouped[1].is_number() || !shape[1].is_number() ||
      grouped[1] == 0 || shape[1].number() % grouped[1].number() != 0) {
    return nullptr;
  }
  const int64_t groups = grouped[1].number();
  const auto per_channel = [&](Term list) -> Value* {
    return list.Unsqueeze({1})
        .Expand({groups, shape[1].number() / groups})
        .Reshape({shape[1].number()});
  };
  ops::Attributes attributes = norm->attributes;
  attributes.Set({"groups", groups});
  return graph.Apply(norm->op->name,
                     {x, per_channel(norm->inputs[kWeight]), per_channel(norm->inputs[kBias])},
                     attributes);
}

// where(is_nan(x), constant, x)
Value* RecognizeReplaceNan(Graph& graph, const Node& node) {
  if (!node.Is("where")) return nullptr;
  Value* x = node.inputs[schema::Where::kOther];
  if (InputOf(node.inputs[schema::Where::kCondition], "is_nan") != x) return nullptr;
  const std::optional<double> value = ScalarBeside(node.inputs[schema::Where::kInput], x);
  return value ? graph.Apply("replace_nan", {x}, {{"value", *value}}) : nullptr;
}

// d / sqrt(mean(d * d) + epsilon), where d = x - mean(x)
Value* RecognizeLayerNorm(Graph& graph, const Node& node) {
  if (!node.Is("div")) return nullptr;
  const Value* centred = OperandsOf(node).first;
  const Node* sub = Producer(centred, "sub");
  const Value* sum = InputOf(OperandsOf(node).second, "sqrt");
  if (sub == nullptr || sum == nullptr) return nullptr;
  Value* x = OperandsOf(*sub).first;
  const std::optional<int64_t> axis = TrailingMeanAxis(OperandsOf(*sub).second, x);
  if (!axis) return nullptr;

  const auto match = [&](const Value* variance, const Value* addend) -> Value* {
    const std::optional<double> epsilon = ScalarBeside(addend, x);
    const Value* squares = InputOf(variance, "reduce_mean");
    if (!epsilon || squares == nullptr || !IsSquareOf(squares, centred) ||
        TrailingMeanAxis(variance, squares) != axis) {
      return nullptr;
    }
    return graph.Apply("layer_norm", {x}, {{"axis", *axis}, {"eps", *epsilon}});
  };
  return EitherOrder(Producer(sum, "add"), match);
}

// softmax(query @ key + mask) @ value, with constant factors on the product or its operands, and
// maybe with NaN weights set to 0. Constant keys or values are better packed once, by a matmul.
Value* RecognizeAttention(Graph& graph, const Node& node) {
  if (!IsPlainProduct(If(node, "matmul"))) return nullptr;
  const DataType dtype = node.outputs[0]->dtype();
  if (dtype != DataType::kFloat32 && !IsHalf(dtype)) return nullptr;
  using enum schema::MatMul::Input;
  const Value* weights = node.inputs[kA];
  const Node* guard = SoleProducer(weights, "replace_nan");
  if (guard != nullptr && guard->attributes.GetFloat("value") == 0) weights = InputOf(*guard);
  // Exporters take the softmax of 16-bit scores in float32, as the operator does.
  const Node* narrowing = IsHalf(dtype) ? SoleProducer(weights, "cast") : nullptr;
  const Node* softmax =
      SoleProducer(narrowing != nullptr ? InputOf(*narrowing) : weights, "softmax");
  if (softmax == nullptr) return nullptr;
  const int64_t axis = softmax->attributes.GetInt("axis");
  if (axis != -1 && axis + 1 != weights->rank()) return nullptr;

  const auto match = [&](Value* scores, Value* mask) -> Value* {
    double scale = 1;
    const Node* product = SoleProducer(Unscaled(scores, scale), "matmul");
    if (!IsPlainProduct(product) || product->inputs[kB]->constant || node.inputs[kB]->constant)
      return nullptr;
    Value* query = Unscaled(product->inputs[kA], scale);
    Value* key = Unscaled(product->inputs[kB], scale);
    return graph.Apply("attention", {query, SwapLastAxes(key), node.inputs[kB], mask},
                       {{"scale", scale},
                        {"broadcast", true},
                        {"zero_masked_rows", false},
                        {"drop_nan_weights", guard != nullptr}});
  };
  Value* scores = InputOf(*softmax);
  const Node* widening = narrowing != nullptr ? SoleProducer(scores, "cast") : nullptr;
  if (widening != nullptr) scores = InputOf(*widening);
  if (scores->dtype() != dtype) return nullptr;
  const Node* add = SoleProducer(scores, "add");
  return add != nullptr ? EitherOrder(add, match) : match(scores, nullptr);
}

namespace {

// `value` in 16 bits, if it is a view of an attention whose operands were widened from those.
Value* AttentionIn(DataType dtype, Graph& graph, const Value* value) {
  const Node* node = value->uses == 1 ? value->producer : nullptr;
  if (node == nullptr || node->op == nullptr) return nullptr;
  std::vector<Value*> inputs = node->inputs;
  if (node->op->view) {
    inputs[0] = AttentionIn(dtype, graph, inputs[0]);
    return inputs[0] != nullptr ? graph.Apply(node->op->name, inputs, node->attributes) : nullptr;
  }
  if (!node->Is("attention")) return nullptr;
  for (Value*& input : inputs) {
    if (input == nullptr || !IsFloat(input->dtype())) continue;
    input = InputOf(input, "cast");
    if (input == nullptr || input->dtype() != dtype) return nullptr;
  }
  return graph.Apply(node->op->name, inputs, node->attributes);
}

}  // namespace

// Lowerings compute attention in float32, which would copy all keys and values.
Value* AttendIn16Bits(Graph& graph, const Node& node) {
  const DataType dtype = node.Is("cast") ? node.outputs[0]->dtype() : DataType::kFloat32;
  return IsHalf(dtype) ? AttentionIn(dtype, graph, InputOf(node)) : nullptr;
}

}  // namespace infini::engine
