// Softmax, the norms and rotary embedding.
#include "infini/ops/schemas/attention.h"
#include "infini/ops/schemas/normalization.h"
#include "infini/ops/strides.h"
#include "kernels/cuda/operators/walks.h"

namespace infini::cuda {
namespace {

size_t AxisOf(const Problem& problem) {
  return ops::ResolveAxis(problem.attributes.GetInt("axis"), problem.output().layout.rank());
}

// The offsets of `row_numbers` say how many elements more than `visible` each row has.
PreparedKernel PrepareSoftmaxOf(const Problem& problem, size_t axis, int64_t visible,
                                const Layout& row_numbers, bool is_logarithm) {
  const Operand& output = problem.output();
  SoftmaxCall prepared{};
  prepared.rows = RowsAlong(
      axis, {output.layout, problem.input(0).layout, Nowhere(output.shape()), row_numbers});
  prepared.visible = visible;
  prepared.gain = 1;
  prepared.is_logarithm = is_logarithm;
  return {[prepared, dtype = output.dtype](const Arguments& arguments) {
    SoftmaxCall call = prepared;
    call.output = {arguments.outputs[0], dtype};
    call.input = {arguments.inputs[0], dtype};
    LaunchSoftmax(call, arguments.stream);
  }};
}

PreparedKernel PrepareSoftmax(bool is_logarithm, const Problem& problem) {
  const Sizes& shape = problem.output().shape();
  const size_t axis = AxisOf(problem);
  return PrepareSoftmaxOf(problem, axis, shape[axis], Nowhere(shape), is_logarithm);
}

PreparedKernel PrepareCausalSoftmax(const Problem& problem) {
  const Sizes& shape = problem.output().shape();
  const size_t last = shape.size() - 1;
  return PrepareSoftmaxOf(problem, last, shape[last] - shape[last - 1] + 1,
                          PositionsAlong(last - 1, shape), false);
}

// Along the last axis of the output, the input, and any residual and sum. No pointer is set.
NormCall NormCallOf(const Problem& problem, const std::vector<Layout>& layouts, size_t weight) {
  const DataType dtype = problem.output().dtype;
  NormCall call{};
  call.rows = RowsAlong(layouts[0].rank() - 1, layouts);
  call.output.type = call.input.type = call.residual.type = call.sum.type = call.bias.type = dtype;
  call.weight.type = problem.has_input(weight) ? problem.input(weight).dtype : dtype;
  call.epsilon = static_cast<float>(problem.attributes.GetFloat("eps"));
  return call;
}

// Rows of several axes have to merge into one.
Support SupportsLayerNorm(const Signature& signature) {
  const int64_t axis = signature.attributes.GetInt("axis");
  const std::optional<ops::Dims>& shape = signature.outputs[0].shape;
  const bool is_last = axis == -1 || (shape && axis + 1 == std::ssize(*shape));
  const Access access = is_last ? Access::kAnyStrides : Access::kDense;
  return {{access, Access::kDense, Access::kDense}, {access}};
}

PreparedKernel PrepareLayerNorm(const Problem& problem) {
  const Layout& output = problem.output().layout;
  std::vector<Layout> layouts = {output, problem.input(0).layout};
  if (const size_t axis = AxisOf(problem); axis + 1 < output.rank()) {
    const int64_t rows = output.Axes(0, axis).count();
    layouts.assign(2, Layout::Dense({rows, output.count() / rows}));
  }
  return {[prepared = NormCallOf(problem, layouts, schema::LayerNorm::kWeight)](
              const Arguments& arguments) {
    NormCall call = prepared;
    call.subtracts_mean = true;
    call.output.data = arguments.outputs[0];
    call.input.data = arguments.inputs[0];
    call.weight.data = arguments.inputs[schema::LayerNorm::kWeight];
    call.bias.data = arguments.inputs[schema::LayerNorm::kBias];
    LaunchNorm(call, arguments.stream);
  }};
}

// For rms_norm and add_rms_norm. In both, the weight is the last input.
Support SupportsRmsNorm(const Signature& signature) {
  Support support{std::vector(signature.inputs.size(), Access::kAnyStrides)};
  support.inputs.back() = Access::kDense;
  return support;
}

PreparedKernel PrepareRmsNorm(const Problem& problem) {
  const bool has_residual = problem.outputs.size() > 1;
  const size_t weight = problem.inputs.size() - 1;
  std::vector<Layout> layouts = {problem.output().layout, problem.input(0).layout};
  if (has_residual)
    layouts.insert(layouts.end(),
                   {problem.input(schema::AddRmsNorm::kResidual).layout, problem.output(1).layout});
  return {[=, prepared = NormCallOf(problem, layouts, weight)](const Arguments& arguments) {
    NormCall call = prepared;
    call.output.data = arguments.outputs[0];
    call.input.data = arguments.inputs[0];
    call.weight.data = arguments.inputs[weight];
    if (has_residual) {
      call.residual.data = arguments.inputs[schema::AddRmsNorm::kResidual];
      call.sum.data = arguments.outputs[1];
    }
    LaunchNorm(call, arguments.stream);
  }};
}

RopeCall::Table TableOf(const Operand& table) {
  return {{nullptr, table.dtype}, table.strides()[0], table.strides()[1]};
}

RopeCall RopeCallOf(const Problem& problem) {
  using enum schema::Rope::Input;
  const bool is_interleaved = problem.attributes.GetBool("interleaved");
  const int64_t pairs = problem.input(kCos).shape()[1];
  const auto first_elements = [&](Layout layout) {
    layout.shape.back() = pairs;
    if (is_interleaved) layout.strides.back() *= 2;
    return layout;
  };
  const Layout output = first_elements(problem.output().layout);
  const Layout positions = Joined(problem.input(kPositions).layout, Nowhere({1, 1}));
  RopeCall call{};
  call.pairs = WalkOf({output, first_elements(problem.input(kInput).layout),
                       positions.BroadcastTo(output.shape),
                       PositionsAlong(output.rank() - 1, output.shape)});
  call.output_gap = (is_interleaved ? 1 : pairs) * problem.output().strides().back();
  call.input_gap = (is_interleaved ? 1 : pairs) * problem.input(kInput).strides().back();
  call.output.type = call.input.type = problem.output().dtype;
  call.positions.type = problem.input(kPositions).dtype;
  call.cos = TableOf(problem.input(kCos));
  call.sin = TableOf(problem.input(kSin));
  call.table_rows = problem.input(kCos).shape()[0];
  call.direction = problem.attributes.GetBool("inverse") ? -1 : 1;
  return call;
}

Support SupportsRope(const Signature& signature) {
  const ops::Attributes& attributes = signature.attributes;
  if (!signature.inputs[schema::Rope::kPositions] &&
      (attributes.GetBool("interleaved") || attributes.GetBool("inverse")))
    return Support::Decline("needs positions for interleaved or inverse");
  return {};
}

PreparedKernel PrepareRopeByElement(const Problem& problem) {
  static constexpr std::array kRead = {schema::Rope::kInput, schema::Rope::kCos,
                                       schema::Rope::kSin};
  const Operand& output = problem.output();
  std::vector<Layout> halves = {output.layout};
  for (const size_t input : kRead) {
    halves.push_back(problem.input(input).layout.BroadcastTo(output.shape()));
  }
  HalvesCall prepared{};
  for (size_t operand = 0; operand < halves.size(); ++operand) {
    Layout& half = halves[operand];
    half.shape.back() /= 2;
    prepared.gaps[operand] = half.shape.back() * half.strides.back();
  }
  prepared.pairs = WalkOf(halves);
  return {[prepared, dtype = output.dtype](const Arguments& arguments) {
    HalvesCall call = prepared;
    call.output = {arguments.outputs[0], dtype};
    for (size_t index = 0; index < kRead.size(); ++index) {
      call.inputs[index] = {arguments.inputs[kRead[index]], dtype};
    }
    LaunchHalvesRotation(call, arguments.stream);
  }};
}

PreparedKernel PrepareRope(const Problem& problem) {
  if (!problem.has_input(schema::Rope::kPositions)) return PrepareRopeByElement(problem);
  const auto run = [prepared = RopeCallOf(problem)](const Arguments& arguments) {
    RopeCall call = prepared;
    call.output.data = arguments.outputs[0];
    call.input.data = arguments.inputs[schema::Rope::kInput];
    call.positions.data = arguments.inputs[schema::Rope::kPositions];
    call.cos.values.data = arguments.inputs[schema::Rope::kCos];
    call.sin.values.data = arguments.inputs[schema::Rope::kSin];
    call.error_flag = arguments.finding;
    LaunchRope(call, arguments.stream);
  };
  return {run, 0, [](const ops::Finding& found) { ops::RefusePosition(found.value, found.limit); }};
}

}  // namespace

void AddRows(const KernelList& list) {
  list.Add("softmax", "softmax", Types::kTuned, std::bind_front(PrepareSoftmax, false));
  list.Add("log_softmax", "softmax", Types::kTuned, std::bind_front(PrepareSoftmax, true));
  list.Add("causal_softmax", "softmax", Types::kTuned, PrepareCausalSoftmax);
  list.Add("layer_norm", "norm", Types::kTuned, PrepareLayerNorm, SupportsLayerNorm);
  list.Add("rms_norm", "norm", Types::kTuned, PrepareRmsNorm, SupportsRmsNorm);
  list.Add("add_rms_norm", "norm", Types::kTuned, PrepareRmsNorm, SupportsRmsNorm);
  list.Add(schema::Rope::kName, "rope", Types::kTuned, PrepareRope, SupportsRope);
}

}  // namespace infini::cuda
