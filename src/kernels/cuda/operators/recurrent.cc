// A recurrent layer: each step is a product for both directions, and a kernel for the gates.
#include "kernels/cuda/device/recurrent.h"

#include "infini/ops/schemas/recurrent.h"
#include "kernels/cuda/operators/batched_product.h"

namespace infini::cuda {
namespace {

using Layer = schema::Recurrent;

// Multiplies a state by the weights of some neighbouring gates.
class GateProduct {
 public:
  GateProduct(const Problem& problem, int64_t first_gate, int64_t gates)
      : first_column_(first_gate * problem.output().shape()[3]),
        first_weight_(first_column_ * problem.output().shape()[3]),
        product_(FormOf(problem, gates), problem.allows_tf32) {}

  size_t workspace_bytes() const { return product_.workspace_bytes(); }

  void Run(const float* state, float* products, void* workspace, const Arguments& arguments) const {
    product_.Run({state, arguments.input<float>(Layer::kWeight) + first_weight_, nullptr, nullptr,
                  products + first_column_},
                 workspace, arguments.stream);
  }

 private:
  static BatchedProduct::Form FormOf(const Problem& problem, int64_t gates) {
    const Sizes& state = problem.output(Layer::kLastHidden).shape();
    Layout weight = Layout::Dense(problem.input(Layer::kWeight).shape()).Permuted({0, 2, 1});
    Layout products = Layout::Dense({state[0], state[1], weight.shape[2]});
    weight.shape[2] = products.shape[2] = gates * state[2];
    return {DataType::kFloat32, DataType::kFloat32, Layout::Dense(state), weight, products};
  }

  int64_t first_column_;
  int64_t first_weight_;
  BatchedProduct product_;
};

RecurrentCall WithData(RecurrentCall call, const Arguments& arguments) {
  call.projected = arguments.input<float>(Layer::kProjected);
  call.bias = arguments.input<float>(Layer::kBias);
  call.first_hidden = arguments.input<float>(Layer::kHidden);
  call.first_memory = arguments.input<float>(Layer::kMemory);
  call.lengths = arguments.input<int64_t>(Layer::kLengths);
  call.all = arguments.output<float>(Layer::kAll);
  call.hidden = arguments.output<float>(Layer::kLastHidden);
  call.memory = arguments.output<float>(Layer::kLastMemory);
  return call;
}

PreparedKernel PrepareRecurrent(const Problem& problem) {
  const ops::RecurrentSettings settings(problem.attributes);
  const Sizes& shape = problem.output().shape();
  RecurrentCall prepared{};
  prepared.cell = static_cast<Cell>(settings.cell);
  prepared.is_reversed = settings.is_reversed;
  prepared.steps = shape[0];
  prepared.directions = shape[1];
  prepared.batch = Divisor(shape[2]);
  prepared.size = Divisor(shape[3]);
  prepared.gates = settings.gates();

  std::optional<GateProduct> of_reset;
  if (prepared.cell == Cell::kGru) of_reset.emplace(problem, 2, 1);
  const GateProduct of_hidden(problem, 0, of_reset ? 2 : prepared.gates);
  const int64_t count = problem.output(Layer::kLastHidden).layout.count();
  Scratch scratch;
  scratch.Reserve(ops::ByteSize(count * prepared.gates, DataType::kFloat32));
  const size_t reset_offset = scratch.Reserve(ops::ByteSize(count, DataType::kFloat32));
  const size_t library_offset = scratch.Reserve(
      std::max(of_hidden.workspace_bytes(), of_reset ? of_reset->workspace_bytes() : 0));

  const auto run = [=](const Arguments& arguments) {
    RecurrentCall call = WithData(prepared, arguments);
    auto* products = static_cast<float*>(arguments.workspace);
    void* workspace = At(arguments.workspace, library_offset);
    call.products = products;
    call.reset_hidden = static_cast<float*>(At(arguments.workspace, reset_offset));
    LaunchRecurrentStart(call, arguments.stream);
    for (; call.steps_done < call.steps; ++call.steps_done) {
      of_hidden.Run(call.hidden, products, workspace, arguments);
      if (of_reset) {
        LaunchRecurrentReset(call, arguments.stream);
        of_reset->Run(call.reset_hidden, products, workspace, arguments);
      }
      LaunchRecurrentStep(call, arguments.stream);
    }
  };
  return {run, scratch.bytes()};
}

Support SupportsRecurrent(const Signature& /*signature*/) {
  return {std::vector(Layer::kLengths + 1, Access::kDense),
          std::vector(Layer::kLastMemory + 1, Access::kDense)};
}

}  // namespace

void AddRecurrent(const KernelList& list) {
  list.Add(Layer::kName, "recurrent", Types::kTuned, PrepareRecurrent, SupportsRecurrent);
}

}  // namespace infini::cuda
