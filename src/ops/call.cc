#include "infini/ops/call.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "infini/ops/cpu.h"
#include "infini/ops/registry.h"
#include "ops/host/copy.h"
#include "ops/host/elements.h"

namespace infini::ops {
namespace {

void CheckUsable(const std::string& name, const Tensor& tensor) {
  if (!tensor.device().is_cpu()) {
    Fail("{} is on {}, but eager calls take host tensors", name, tensor.device().ToString());
  }
  if (tensor.data() == nullptr && tensor.numel() > 0) Fail("{} is a null pointer", name);
}

void Copy(const Tensor& source, Tensor destination) {
  StridedCopy(source.dtype(), Layout::Of(source), Layout::Of(destination), 1)
      .Run(source.data(), destination.data());
}

// A call whose inputs have passed the operator's rules.
class CheckedCall {
 public:
  CheckedCall(const Definition& op, const Attributes& attributes, Inputs inputs)
      : op_(op), attributes_(op.Resolve(attributes)), inputs_(std::move(inputs)) {
    inputs_.resize(op.InputCount(inputs_.size()));
    input_infos_.resize(inputs_.size());
    std::vector<const TensorInfo*> infos(inputs_.size());
    for (size_t index = 0; index < inputs_.size(); ++index) {
      const std::optional<Tensor>& input = inputs_[index];
      if (!input) continue;
      const Parameter& parameter = op.ParameterAt(index);
      if (parameter.role != Role::kShapeOnly) CheckUsable(parameter.name, *input);
      infos[index] = &input_infos_[index].emplace(
          parameter.role == Role::kShapeOperand ? TensorInfo::WithValues(*input)
                                                : TensorInfo::Of(input->dtype(), input->shape()));
    }
    output_infos_ = op.Infer(attributes_, infos);
  }

  std::vector<Array> AllocateOutputs() const {
    std::vector<Array> outputs;
    outputs.reserve(output_infos_.size());
    for (const TensorInfo& info : output_infos_) {
      outputs.push_back(Array::Empty(info.dtype, Layout::Dense(ShapeOf(info))));
    }
    return outputs;
  }

  std::optional<Tensor> ToView() const {
    const Sizes shape = ShapeOf(output_infos_[0]);
    const DataType dtype = output_infos_[0].dtype;
    Tensor source = inputs_[0].value();
    const Layout dense = Layout::Dense(shape);
    if (dense.count() == 0) return Tensor(source.data(), shape, dtype);
    const std::optional<View> view =
        op_.view({attributes_, InputOperands(inputs_), {{dtype, dense}}});
    if (!view) return std::nullopt;
    return Tensor(Advance(source.data(), dtype, view->offset), shape, dtype, {}, view->strides);
  }

  const Kernel& Run(const std::vector<Tensor>& outputs, const CallOptions& options) const {
    CheckOutputs(outputs);
    if (options.threads < 1 || options.threads > kMaxThreads) {
      Fail("threads must be from 1 to {}, but is {}", kMaxThreads, options.threads);
    }
    const KernelChoice choice = ChooseKernel(
        op_, Device::Type::kCpu, {attributes_, input_infos_, output_infos_}, options.kernel);
    if (choice.kernel == nullptr) Fail("{}", choice.refusals);
    if (std::ranges::any_of(outputs, [](const Tensor& output) { return output.numel() > 0; })) {
      RunKernel(choice, outputs, options.threads);
    }
    return *choice.kernel;
  }

 private:
  static Sizes ShapeOf(const TensorInfo& info) { return ToSizes(info.shape.value()).value(); }

  void CheckOutputs(const std::vector<Tensor>& outputs) const {
    if (outputs.size() != output_infos_.size()) {
      Fail("it has {} outputs, but got {}", output_infos_.size(), outputs.size());
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      const Tensor& output = outputs[index];
      const TensorInfo& expected = output_infos_[index];
      CheckUsable("the output", output);
      if (output.dtype() != expected.dtype || Sizes(output.shape()) != ShapeOf(expected)) {
        Fail("the output must be {}{}, but is {}{}", NameOf(expected.dtype),
             ListText(ShapeOf(expected)), NameOf(output.dtype()), ListText(output.shape()));
      }
    }
  }

  std::vector<std::optional<Operand>> InputOperands(const Inputs& inputs) const {
    std::vector<std::optional<Operand>> operands(inputs.size());
    for (size_t index = 0; index < inputs.size(); ++index) {
      const std::optional<Tensor>& input = inputs[index];
      if (!input) continue;
      Operand& operand = operands[index].emplace(Operand{input->dtype(), Layout::Of(*input)});
      if (op_.ParameterAt(index).role == Role::kShapeOperand) {
        operand.values = ToSizes(input_infos_[index].value().values.value()).value();
      }
    }
    return operands;
  }

  void RunKernel(const KernelChoice& choice, const std::vector<Tensor>& outputs,
                 int threads) const {
    std::vector<Array> temporaries;
    Inputs inputs = inputs_;
    std::vector<const void*> input_pointers(inputs.size());
    for (size_t index = 0; index < inputs.size(); ++index) {
      std::optional<Tensor>& input = inputs[index];
      if (!input || op_.ParameterAt(index).role != Role::kData) continue;
      const Access access = choice.support.InputAccess(index);
      if (!Layout::Of(*input).Satisfies(access)) {
        input = temporaries.emplace_back(Array::CopyOf(*input, access)).view;
      }
      input_pointers[index] = input->data();
    }

    Problem problem{attributes_, InputOperands(inputs), {}, {}, threads};
    std::vector<Tensor> targets = outputs;
    std::vector<void*> output_pointers;
    for (Tensor& target : targets) {
      const Access access = choice.support.OutputAccess(problem.outputs.size());
      if (!Layout::Of(target).Satisfies(access)) {
        const Layout layout = Layout::Dense(target.shape(), access);
        target = temporaries.emplace_back(Array::Empty(target.dtype(), layout)).view;
      }
      problem.outputs.push_back({target.dtype(), Layout::Of(target)});
      output_pointers.push_back(target.data());
    }

    const PreparedKernel prepared = choice.kernel->prepare(problem);
    const rt::Buffer workspace(prepared.workspace_bytes);
    prepared.run({input_pointers.data(), output_pointers.data(), workspace.data(), nullptr});
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (output_pointers[index] != outputs[index].data()) Copy(targets[index], outputs[index]);
    }
  }

  const Definition& op_;
  Attributes attributes_;
  Inputs inputs_;
  std::vector<std::optional<TensorInfo>> input_infos_;
  std::vector<TensorInfo> output_infos_;
};

template <typename Work>
decltype(auto) ForOperator(const Definition& op, const Work& work) {
  return WithContext([&] { return op.name; }, work);
}

}  // namespace

Array Array::Empty(DataType dtype, const Layout& layout) {
  const rt::Buffer storage(ByteSize(layout.count(), dtype));
  return {storage, Tensor(storage.data(), layout.shape, dtype, {}, layout.strides)};
}

Array Array::CopyOf(const Tensor& source, Access access) {
  CheckUsable("the tensor to copy", source);
  Array copy = Empty(source.dtype(), Layout::Dense(source.shape(), access));
  Copy(source, copy.view);
  return copy;
}

const Kernel& Call(const Definition& op, const Attributes& attributes, const Inputs& inputs,
                   const std::vector<Tensor>& outputs, const CallOptions& options) {
  return *ForOperator(op,
                      [&] { return &CheckedCall(op, attributes, inputs).Run(outputs, options); });
}

std::vector<Array> Evaluate(const Definition& op, const Attributes& attributes,
                            const Inputs& inputs, const CallOptions& options) {
  return ForOperator(op, [&] {
    const CheckedCall call(op, attributes, inputs);
    std::vector<Array> outputs = call.AllocateOutputs();
    std::vector<Tensor> views;
    views.reserve(outputs.size());
    for (const Array& output : outputs) {
      views.push_back(output.view);
    }
    call.Run(views, options);
    return outputs;
  });
}

std::optional<Tensor> ViewOf(const Definition& op, const Attributes& attributes,
                             const Inputs& inputs) {
  if (!op.view) return std::nullopt;
  return ForOperator(op, [&] { return CheckedCall(op, attributes, inputs).ToView(); });
}

}  // namespace infini::ops
