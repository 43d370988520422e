// The steps of an RNN, a GRU or an LSTM with the usual activations.
#include "infini/ops/schemas/recurrent.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

using Layer = schema::Recurrent;
using Cell = RecurrentSettings::Cell;

void RecurrentType(Inference& inference) {
  RequireType(inference, Layer::kProjected, TypeClass::kReal);
  for (const size_t input : {Layer::kWeight, Layer::kBias, Layer::kHidden, Layer::kMemory}) {
    RequireExactType(inference, input, inference.dtype(Layer::kProjected));
  }
  RequireExactType(inference, Layer::kLengths, DataType::kInt64);
  const bool is_lstm = RecurrentSettings(inference.attributes).cell == Cell::kLstm;
  if (is_lstm != inference.has_input(Layer::kMemory))
    Fail("a memory goes with an LSTM, and only so");
  for (TensorInfo& output : inference.outputs) {
    output.dtype = inference.dtype(Layer::kProjected);
  }
}

void RecurrentShape(Inference& inference) {
  RequireRank(inference, Layer::kProjected, 4, "[steps, batch, directions, gates * size]");
  RequireRank(inference, Layer::kWeight, 3, "[directions, gates * size, size]");
  const Dims& projected = inference.shape(Layer::kProjected);
  const Dim& size = inference.shape(Layer::kWeight)[2];
  const Dim gates = size * RecurrentSettings(inference.attributes).gates();
  const Dims state = {projected[2], projected[1], size};
  RequireShapeBeside(inference, Layer::kProjected, {projected[0], state[1], state[0], gates});
  RequireShapeBeside(inference, Layer::kWeight, {state[0], gates, size});
  RequireShapeBeside(inference, Layer::kBias, {state[0], gates});
  RequireShapeBeside(inference, Layer::kHidden, state);
  RequireShapeBeside(inference, Layer::kMemory, state);
  RequireShapeBeside(inference, Layer::kLengths, {state[1]});
  inference.outputs[Layer::kAll].shape = Dims{projected[0], state[0], state[1], size};
  inference.outputs[Layer::kLastHidden].shape = inference.outputs[Layer::kLastMemory].shape = state;
}

// One direction of one entry of the batch at a time.
class RecurrentReference {
 public:
  explicit RecurrentReference(const Problem& problem)
      : settings_(problem.attributes),
        inputs_(problem.inputs),
        outputs_(problem.outputs),
        size_(problem.output().shape()[3]) {}

  size_t workspace_bytes() const { return ByteSize(CheckedMultiply(size_, 4), DataType::kFloat64); }

  void operator()(const Arguments& arguments) const {
    for (int64_t direction = 0; direction < outputs_[Layer::kAll].shape()[1]; ++direction) {
      for (int64_t entry = 0; entry < outputs_[Layer::kAll].shape()[2]; ++entry) {
        Run({arguments, direction, entry});
      }
    }
  }

 private:
  struct Sequence {
    const Arguments& arguments;
    int64_t direction;
    int64_t entry;
  };

  static int64_t OffsetIn(const Operand& operand, std::initializer_list<int64_t> position) {
    return std::inner_product(position.begin(), position.end(), operand.strides().begin(),
                              int64_t{0});
  }

  // 0 for an omitted input.
  double Read(const Sequence& own, size_t input, std::initializer_list<int64_t> position) const {
    const std::optional<Operand>& operand = inputs_[input];
    if (!operand) return 0;
    return LoadOne<double>(operand->dtype, own.arguments.inputs[input],
                           OffsetIn(*operand, position));
  }

  void Write(const Sequence& own, size_t output, std::initializer_list<int64_t> position,
             double value) const {
    StoreOne(outputs_[output].dtype, own.arguments.outputs[output],
             OffsetIn(outputs_[output], position), value);
  }

  void Run(const Sequence& own) const {
    auto* hidden = static_cast<double*>(own.arguments.workspace);
    double* memory = hidden + size_;
    for (int64_t i = 0; i < size_; ++i) {
      hidden[i] = Read(own, Layer::kHidden, {own.direction, own.entry, i});
      memory[i] = Read(own, Layer::kMemory, {own.direction, own.entry, i});
    }
    const int64_t steps = outputs_[Layer::kAll].shape()[0];
    for (int64_t done = 0; done < steps; ++done) {
      const int64_t step = settings_.IsReversed(own.direction) ? steps - 1 - done : done;
      const bool is_active = !inputs_[Layer::kLengths] ||
                             static_cast<double>(step) < Read(own, Layer::kLengths, {own.entry});
      if (is_active) Advance(own, step, hidden, memory);
      for (int64_t i = 0; i < size_; ++i) {
        Write(own, Layer::kAll, {step, own.direction, own.entry, i}, is_active ? hidden[i] : 0);
      }
    }
    for (int64_t i = 0; i < size_; ++i) {
      Write(own, Layer::kLastHidden, {own.direction, own.entry, i}, hidden[i]);
      Write(own, Layer::kLastMemory, {own.direction, own.entry, i}, memory[i]);
    }
  }

  // The workspace goes on after the memory.
  void Advance(const Sequence& own, int64_t step, double* hidden, double* memory) const {
    double* old = memory + size_;
    double* reset = old + size_;
    std::copy_n(hidden, size_, old);
    const auto projected = [&](int64_t gate, int64_t i) {
      return Read(own, Layer::kProjected, {step, own.entry, own.direction, gate * size_ + i});
    };
    const auto recalled = [&](int64_t gate, int64_t i, const double* state) {
      double sum = Read(own, Layer::kBias, {own.direction, gate * size_ + i});
      for (int64_t k = 0; k < size_; ++k) {
        sum += Read(own, Layer::kWeight, {own.direction, gate * size_ + i, k}) * state[k];
      }
      return sum;
    };
    const auto sum = [&](int64_t gate, int64_t i) {
      return projected(gate, i) + recalled(gate, i, old);
    };
    const auto opening = [&](int64_t gate, int64_t i) { return 1 / (1 + std::exp(-sum(gate, i))); };
    for (int64_t i = 0; settings_.cell == Cell::kGru && i < size_; ++i) {
      reset[i] = opening(1, i) * old[i];
    }
    for (int64_t i = 0; i < size_; ++i) {
      if (settings_.gates() == 1) {
        hidden[i] = settings_.cell == Cell::kTanh ? std::tanh(sum(0, i)) : Maximum(sum(0, i), 0.0);
      } else if (settings_.cell == Cell::kLstm) {
        memory[i] = opening(2, i) * memory[i] + opening(0, i) * std::tanh(sum(3, i));
        hidden[i] = opening(1, i) * std::tanh(memory[i]);
      } else {
        const double past = settings_.cell == Cell::kGru ? recalled(2, i, reset)
                                                         : opening(1, i) * recalled(2, i, old);
        const double update = opening(0, i);
        hidden[i] = (1 - update) * std::tanh(projected(2, i) + past) + update * old[i];
      }
    }
  }

  RecurrentSettings settings_;
  std::vector<std::optional<Operand>> inputs_;
  std::vector<Operand> outputs_;
  int64_t size_;
};

}  // namespace

RecurrentSettings::RecurrentSettings(const Attributes& attributes)
    : cell(static_cast<Cell>(
          ChoiceOf(attributes, "cell", {"tanh", "relu", "gru", "linear_gru", "lstm"}))),
      is_reversed(attributes.GetBool("reverse")) {}

int64_t RecurrentSettings::gates() const {
  if (cell == Cell::kTanh || cell == Cell::kRelu) return 1;
  return cell == Cell::kLstm ? 4 : 3;
}

void DefineRecurrent(Definitions& definitions) {
  definitions.push_back({
      .name = Layer::kName,
      .summary = "The hidden states of a recurrent layer, from the input's share of its gates.",
      .inputs = Layer::Inputs(),
      .outputs = Layer::Outputs(),
      .attributes = {{"cell", "tanh"}, {"reverse", false}},
      .type_rule = RecurrentType,
      .shape_rule = RecurrentShape,
      .reference =
          [](const Problem& problem) {
            const RecurrentReference layer(problem);
            return PreparedKernel{layer, layer.workspace_bytes()};
          },
      .is_internal = true,
      .operations_per_result =
          [](const Problem& problem) {
            return 2 * static_cast<double>(problem.input(Layer::kWeight).shape()[1]);
          },
  });
}

}  // namespace infini::ops
