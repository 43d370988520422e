// RNN, GRU and LSTM. The product with the input is done for all steps at once. The steps are one
// operator where the device has a kernel for it, and otherwise a loop.
#include <algorithm>
#include <array>

#include "engine/graph/sequences.h"
#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

enum class Cell { kPlain, kGru, kLstm };

int64_t GateCount(Cell cell) {
  if (cell == Cell::kPlain) return 1;
  return cell == Cell::kGru ? 3 : 4;
}

std::vector<std::string_view> DefaultActivations(Cell cell) {
  if (cell == Cell::kPlain) return {"Tanh"};
  if (cell == Cell::kGru) return {"Sigmoid", "Tanh"};
  return {"Sigmoid", "Tanh", "Tanh"};
}

using Activation = std::function<Term(Term)>;

Term RoundedToBytes(Term x) {
  const Outputs parts = QuantizeDynamically(x);
  return Dequantized(parts[0], parts[1], parts[2]);
}

// One direction's step, from the projected input and the states to the new states.
struct RecurrentCell {
  Cell cell;
  Term recurrence;       // [hidden, gates * hidden]
  Term recurrence_bias;  // Only what cannot be added to the projected input. May be null.
  Term peepholes;        // May be null.
  std::vector<Activation> activations;
  std::optional<double> clip;
  bool couples_gates;
  bool is_linear_before_reset;
  bool quantizes;

  Terms Step(Term projected, const Terms& states) const {
    if (cell == Cell::kGru) return {GruStep(projected, states[0])};
    const Term sums =
        MatMul(quantizes ? RoundedToBytes(states[0]) : states[0], recurrence) + projected;
    return cell == Cell::kLstm ? LstmStep(sums, states[1]) : Terms{Gate(0, sums)};
  }

  Term Gate(size_t activation, Term x) const {
    return activations[activation](clip ? x.Clamp(-*clip, *clip) : x);
  }

  Term GruStep(Term projected, Term hidden) const {
    const auto weights = [&](int64_t gate) { return recurrence.Part(1, gate, 3); };
    const auto gate = [&](int64_t index) {
      return Gate(0, MatMul(hidden, weights(index)) + projected.Part(1, index, 3));
    };
    const Term update = gate(0);
    const Term reset = gate(1);
    Term recalled = MatMul(is_linear_before_reset ? hidden : reset * hidden, weights(2));
    if (recurrence_bias != nullptr) recalled = recalled + recurrence_bias;
    if (is_linear_before_reset) recalled = reset * recalled;
    const Term candidate = Gate(1, recalled + projected.Part(1, 2, 3));
    return (1 - update) * candidate + update * hidden;
  }

  Terms LstmStep(Term sums, Term memory) const {
    enum { kInputGate, kOutputGate, kForgetGate, kCandidate };
    const auto gate = [&](int64_t index) {
      const Term sum = sums.Part(1, index, 4);
      return Gate(0, peepholes != nullptr ? sum + peepholes.Part(0, index, 3) * memory : sum);
    };
    const Term input = gate(kInputGate);
    const Term forget = couples_gates ? 1 - input : gate(kForgetGate);
    memory = forget * memory + input * Gate(1, sums.Part(1, kCandidate, 4));
    return {gate(kOutputGate) * activations[2](memory), memory};
  }
};

class RecurrentLayer {
 public:
  // If it `quantizes`, the input and each hidden state are rounded to 8 bits before their products.
  RecurrentLayer(OnnxNode& node, Cell cell, bool quantizes = false)
      : node_(node),
        cell_(cell),
        quantizes_(quantizes),
        direction_(node.Choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        is_batch_first_(node.Flag("layout")),
        x_(TimeFirst(node.Input(0).WithRank(3, "[steps, batch, features]").Widened())),
        hidden_size_(node.Has("hidden_size") ? node.List({node.PositiveInt("hidden_size")})
                                             : node.Input(2).Size(-1)),
        alphas_(node.Floats("activation_alpha")),
        betas_(node.Floats("activation_beta")) {}

  Outputs Lower() {
    const char* cell = KernelCell();
    Outputs outputs = cell != nullptr ? AsOneOperator(cell) : AsLoops();
    for (Term& output : outputs) {
      if (output == nullptr) continue;
      output = output.Cast(node_.Input(0).dtype());
      if (is_batch_first_) output = output.MoveAxis(-2, 0);
    }
    return outputs;
  }

 private:
  // The operator's name for the cell, or null if it cannot stand for this layer.
  const char* KernelCell() {
    const std::vector<std::string_view> names = node_.Strings("activations");
    const auto are = [&](const std::vector<std::string_view>& usual) {
      bool holds = std::ssize(names) == directions_ * std::ssize(usual);
      for (size_t index = 0; holds && index < names.size(); ++index) {
        holds = names[index] == usual[index % usual.size()];
      }
      return holds;
    };
    const bool is_unusual =
        quantizes_ || node_.Has("clip") ||
        (cell_ == Cell::kLstm && (node_.OptionalInput(7) != nullptr || node_.Flag("input_forget")));
    if (is_unusual || x_.dtype() != DataType::kFloat32 ||
        !node_.graph().DeviceHasKernel("recurrent"))
      return nullptr;
    if (cell_ == Cell::kPlain && are({"Relu"})) return "relu";
    if (!names.empty() && !are(DefaultActivations(cell_))) return nullptr;
    if (cell_ == Cell::kGru) return node_.Flag("linear_before_reset") ? "linear_gru" : "gru";
    return cell_ == Cell::kLstm ? "lstm" : "tanh";
  }

  Outputs AsOneOperator(const char* cell) {
    const Term gates = hidden_size_ * GateCount(cell_);
    const Term features = node_.Input(1).Size(-1);
    node_.Input(2);
    const Term weight = Checked(1, {gates, features}).Reshape({gates * directions_, features});
    Term projected = MatMul(x_, weight.Transpose({1, 0}));
    Term recurrence_bias;
    if (const Term biases = Checked(3, {gates * 2})) {
      Term of_input = biases.Part(1, 0, 2);
      if (cell_ == Cell::kGru) {
        recurrence_bias = biases.Part(1, 1, 2);
      } else {
        of_input = of_input + biases.Part(1, 1, 2);
      }
      projected = projected + of_input.Reshape({gates * directions_});
    }
    const auto state = [&](size_t input) {
      return OrElse(Checked(input, {x_.Size(1), hidden_size_}, true),
                    x_.Like(0).Expand({directions_, x_.Size(1), hidden_size_}));
    };
    Term lengths = node_.OptionalInput(4);
    if (lengths != nullptr)
      lengths =
          lengths.Reshape({x_.Size(1)}).UpTo(x_.Size(0), "sequence_lens").Cast(DataType::kInt64);
    const std::vector<Value*> results = node_.graph().ApplyForAll(
        "recurrent",
        {projected.Reshape({x_.Shape(0, 2), directions_, gates}), Checked(2, {gates, hidden_size_}),
         recurrence_bias, state(5), cell_ == Cell::kLstm ? state(6) : Term(), lengths},
        {{"cell", cell}, {"reverse", direction_ == "reverse"}});
    return {results.begin(), results.end() - (cell_ == Cell::kLstm ? 0 : 1)};
  }

  Outputs AsLoops() {
    std::vector<Terms> by_output(cell_ == Cell::kLstm ? 3 : 2);
    for (int64_t direction = 0; direction < directions_; ++direction) {
      const Terms results = Run(direction);
      for (size_t index = 0; index < results.size(); ++index) {
        if (results[index] != nullptr) by_output[index].push_back(results[index].Unsqueeze({-3}));
      }
    }
    Outputs outputs;
    for (const Terms& parts : by_output) {
      outputs.push_back(parts.empty() ? Term() : Concat(parts, -3));
    }
    return outputs;
  }

  Term TimeFirst(Term x) const { return is_batch_first_ ? x.Transpose({1, 0, 2}) : x; }

  // An input whose sizes after the directions must be `shape`. Null if it is omitted.
  Term Checked(size_t input, const Pieces& shape, bool has_batch = false) const {
    Term value = node_.OptionalInput(input);
    if (value == nullptr) return value;
    value = value.WithRank(std::ssize(shape) + 1, "one entry per direction").Widened();
    constexpr std::array kNames = {"X",         "W",         "R", "B", "sequence_lens",
                                   "initial_h", "initial_c", "P"};
    return (has_batch ? TimeFirst(value) : value)
        .WithShape({directions_, node_.List(shape)}, kNames[input]);
  }

  // One direction of that.
  Term Own(size_t input, int64_t direction, const Pieces& shape, bool has_batch = false) const {
    const Term value = Checked(input, shape, has_batch);
    return value != nullptr ? value.At(0, direction) : value;
  }

  // Each takes its parameters in turn, from lists that span the directions.
  std::vector<Activation> ActivationsOf(int64_t direction) {
    std::vector<std::string_view> names = node_.Strings("activations");
    const size_t count = DefaultActivations(cell_).size();
    const size_t first = names.empty() ? 0 : direction * count;
    if (names.empty()) names = DefaultActivations(cell_);
    if (names.size() < first + count) {
      Fail("activations needs {} names, but has {}", count * directions_, names.size());
    }
    std::vector<Activation> activations;
    for (const std::string_view name : std::span(names).subspan(first, count)) {
      activations.emplace_back([name, alphas = alphas_left_, betas = betas_left_](Term x) {
        std::span own_alphas = alphas;
        std::span own_betas = betas;
        return Activate(name, x, own_alphas, own_betas);
      });
      Activate(name, x_.Like(0), alphas_left_, betas_left_);
    }
    return activations;
  }

  // Gives the cell, and the input's share of its sums for all steps.
  std::pair<RecurrentCell, Term> Prepare(int64_t direction) {
    const Term gates = hidden_size_ * GateCount(cell_);
    node_.Input(1);
    node_.Input(2);
    RecurrentCell cell{
        .cell = cell_,
        .recurrence = Own(2, direction, {gates, hidden_size_}).Transpose({1, 0}),
        .recurrence_bias = nullptr,
        .peepholes = cell_ == Cell::kLstm ? Own(7, direction, {hidden_size_ * 3}) : Term(),
        .activations = ActivationsOf(direction),
        .clip = node_.Has("clip") ? std::optional(node_.Float("clip", 0)) : std::nullopt,
        .couples_gates = cell_ == Cell::kLstm && node_.Flag("input_forget"),
        .is_linear_before_reset = cell_ == Cell::kGru && node_.Flag("linear_before_reset"),
        .quantizes = quantizes_,
    };
    Term projected = MatMul(quantizes_ ? RoundedToBytes(x_) : x_,
                            Own(1, direction, {gates, node_.Input(1).Size(-1)}).Transpose({1, 0}));
    if (const Term biases = Own(3, direction, {gates * 2})) {
      Term of_recurrence = biases.Part(0, 1, 2);
      if (cell_ == Cell::kGru) {
        cell.recurrence_bias = of_recurrence.Part(0, 2, 3);
        of_recurrence = of_recurrence.Slice(0, 0, hidden_size_ * 2).Pad({0}, {0, hidden_size_});
      }
      projected = projected + (biases.Part(0, 0, 2) + of_recurrence);
    }
    return {std::move(cell), projected};
  }

  // Gives the outputs of all steps, or null if they are not wanted, and then the last states.
  Terms Run(int64_t direction) {
    const bool is_reverse = direction_ == "reverse" || direction == 1;
    const auto in_order = [&](Term x) { return is_reverse ? x.Reversed(0) : x; };
    const Pieces state_shape = {x_.Size(1), hidden_size_};
    const std::pair<RecurrentCell, Term> prepared = Prepare(direction);
    const Term projected = in_order(prepared.second);
    Term is_active;
    if (const Term lengths = node_.OptionalInput(4)) {
      is_active = in_order(Iota(x_.Size(0))).Unsqueeze({1, 2}) <
                  lengths.Reshape({x_.Size(1), 1}).UpTo(x_.Size(0), "sequence_lens");
    }
    LoopState initial;
    for (size_t input = 5; input < (cell_ == Cell::kLstm ? 7U : 6U); ++input) {
      initial.carried.push_back(
          OrElse(Own(input, direction, state_shape, true), x_.Like(0).Expand(state_shape)));
    }

    const LoopState last =
        AddLoop(node_.graph(), x_.Size(0), initial, [&](Term step, const LoopState& state) {
          Terms states;
          std::ranges::transform(state.carried, std::back_inserter(states), Unwrap);
          LoopState next{nullptr, prepared.first.Step(projected.Gather(0, step), states)};
          const Term output = next.carried[0];
          const Term active = is_active != nullptr ? is_active.Gather(0, step) : Term();
          for (size_t index = 0; active != nullptr && index < next.carried.size(); ++index) {
            next.carried[index] = Where(active, next.carried[index], states[index]);
          }
          if (node_.WantsOutput(0))
            next.collected = {active != nullptr ? Where(active, output, 0) : output};
          return next;
        });
    Terms results(1);
    if (node_.WantsOutput(0))
      results[0] = in_order(Stack(last.collected[0]).Reshape({x_.Shape(0, 2), hidden_size_}));
    for (const Term state : last.carried) {
      results.push_back(Unwrap(state).Reshape(state_shape));
    }
    return results;
  }

  OnnxNode& node_;
  Cell cell_;
  bool quantizes_;
  std::string_view direction_;
  int64_t directions_;
  bool is_batch_first_;
  Term x_;
  Term hidden_size_;
  std::vector<float> alphas_;
  std::vector<float> betas_;
  std::span<const float> alphas_left_ = alphas_;
  std::span<const float> betas_left_ = betas_;
};

Lowering Recurrent(Cell cell) {
  return [cell](OnnxNode& node) { return RecurrentLayer(node, cell).Lower(); };
}

// Its weights are dequantised at load.
Outputs DynamicQuantizeLstm(OnnxNode& node) {
  const auto weight = [&](size_t input, size_t scale_input) {
    const Term values = node.Input(input).WithRank(3, "[directions, features, 4 * hidden]");
    const auto per_gate = [&](size_t index) {
      return node.Input(index).Cast(DataType::kFloat32).Reshape({values.Size(0), 1, -1});
    };
    return ((values.Cast(DataType::kFloat32) - per_gate(scale_input + 1)) * per_gate(scale_input))
        .Transpose({0, 2, 1});
  };
  Terms inputs = {node.Input(0), weight(1, 8), weight(2, 10)};
  for (size_t index = 3; index < 8; ++index) {
    inputs.push_back(node.OptionalInput(index));
  }
  node.ReplaceInputs(inputs);
  return RecurrentLayer(node, Cell::kLstm, /*quantizes=*/true).Lower();
}

}  // namespace

void AddRecurrentLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"GRU", Recurrent(Cell::kGru)},
      {"LSTM", Recurrent(Cell::kLstm)},
      {"RNN", Recurrent(Cell::kPlain)},
      {"com.microsoft.DynamicQuantizeLSTM", DynamicQuantizeLstm},
  });
}

}  // namespace infini::engine::onnx
