#include "infini/ops/evaluate.h"

#include "base/format.h"
#include "ops/eager/step.h"
#include "ops/host/copy.h"
#include "ops/host/elements.h"

namespace infini::ops {
namespace {

void CheckReadable(const std::string& name, const Tensor& tensor) {
  if (!tensor.device().is_cpu()) {
    Fail("{} is on {}, but must be on the CPU", name, tensor.device().ToString());
  }
  if (tensor.data() == nullptr && tensor.numel() > 0) {
    Fail(Error::Kind::kNullPointer, "{} is a null pointer", name);
  }
}

// The slots are the inputs, then the outputs.
CheckedStep Check(const Definition& op, const Attributes& attributes, const Inputs& inputs) {
  Step step{&op, attributes, std::vector<std::optional<Part>>(inputs.size()), {}};
  for (size_t index = 0; index < inputs.size(); ++index) {
    const std::optional<Tensor>& input = inputs[index];
    if (!input) continue;
    const Parameter& parameter = op.ParameterAt(index);
    if (parameter.role != Role::kShapeOnly) CheckReadable(parameter.name, *input);
    Operand operand{input->dtype(), Layout::Of(*input)};
    if (parameter.role == Role::kShapeOperand) {
      operand.values = ToSizes(TensorInfo::WithValues(*input).values.value_or(Dims{})).value();
    }
    step.inputs[index] = {parameter.name, operand, index};
  }
  for (const std::string& name : op.outputs) {
    step.outputs.push_back(
        {.name = name, .slot = inputs.size() + step.outputs.size(), .is_left_out = true});
  }
  return CheckedStep(std::move(step));
}

std::vector<Array> Run(const CheckedStep& step, const Inputs& inputs, const Config& config) {
  Slots slots;
  for (std::optional<Tensor> input : inputs) {  // NOLINT(performance-for-range-copy): for data().
    slots.push_back(input ? input->data() : nullptr);
  }
  std::vector<Array> outputs;
  for (const Part& output : step.outputs) {
    outputs.push_back(Array::Empty(output.operand.dtype, output.operand.layout));
    slots.push_back(outputs.back().storage.data());
  }
  const PreparedStep prepared(step, Device(), config);
  prepared.Run(slots, rt::Buffer(prepared.workspace_bytes()).data(), nullptr);
  return outputs;
}

std::optional<Tensor> ToView(const CheckedStep& step, Tensor source) {
  const Part& output = step.outputs[0];
  const DataType dtype = output.operand.dtype;
  if (output.empty()) return Tensor(source.data(), output.shape(), dtype);
  const std::optional<View> view =
      step.op->view({step.attributes, step.InputOperands(), {output.operand}});
  if (!view) return std::nullopt;
  return Tensor(Advance(source.data(), dtype, view->offset), output.shape(), dtype, {},
                view->strides);
}

}  // namespace

Array Array::Empty(DataType dtype, const Layout& layout) {
  const rt::Buffer storage(ByteSize(layout.count(), dtype));
  return {storage, Tensor(storage.data(), layout.shape, dtype, {}, layout.strides)};
}

Array Array::CopyOf(const Tensor& source, Access access) {
  CheckReadable("the tensor to copy", source);
  Array copy = Empty(source.dtype(), Layout::Dense(source.shape(), access));
  const Operand from{source.dtype(), Layout::Of(source)};
  const void* input = source.data();
  void* output = copy.view.data();
  // Below this, choosing a kernel takes longer than the plain copy.
  constexpr int64_t kWorthAKernel = 4096;
  const std::optional<PreparedCopy> tuned = from.layout.count() >= kWorthAKernel
                                                ? PrepareCopy({}, from, Layout::Of(copy.view), 1)
                                                : std::nullopt;
  if (tuned && tuned->prepared.workspace_bytes == 0) {
    tuned->prepared.run({&input, &output, nullptr, nullptr});
  } else {
    StridedCopy(from.dtype, from.layout, Layout::Of(copy.view), 1).Run(input, output);
  }
  return copy;
}

std::vector<Array> Evaluate(const Definition& op, const Attributes& attributes,
                            const Inputs& inputs, const Config& config) {
  return WithContext([&] { return op.name; },
                     [&] { return Run(Check(op, attributes, inputs), inputs, config); });
}

std::optional<Tensor> ViewOf(const Definition& op, const Attributes& attributes,
                             const Inputs& inputs) {
  if (!op.view) return std::nullopt;
  return WithContext([&] { return op.name; },
                     [&] {
                       const CheckedStep step = Check(op, attributes, inputs);
                       return ToView(step, inputs[0].value());
                     });
}

}  // namespace infini::ops
