#include "ops/eager/step.h"

#include <algorithm>
#include <utility>

#include "infini/ops/cpu.h"
#include "ops/eager/host_fallback.h"
#include "ops/host/parallel.h"

namespace infini::ops {
namespace {

TensorInfo InfoOf(const Operand& operand, Role role) {
  TensorInfo info = TensorInfo::Of(operand.dtype, operand.shape());
  if (role == Role::kShapeOperand &&
      TensorInfo::CanHoldValues(operand.dtype, operand.layout.count())) {
    info.values = ToDims(operand.values);
  }
  return info;
}

void CheckOutput(Part& output, const TensorInfo& expected) {
  const Sizes shape = ToSizes(expected.shape.value()).value();
  if (output.is_left_out) output.operand = {expected.dtype, Layout::Dense(shape)};
  const bool has_type = output.operand.dtype == expected.dtype;
  if (has_type && output.shape() == shape) return;
  Fail(has_type ? Error::Kind::kShape : Error::Kind::kType, "{} must be {}{}, but is {}{}",
       output.name, NameOf(expected.dtype), ListText(shape), NameOf(output.operand.dtype),
       ListText(output.shape()));
}

}  // namespace

int ThreadsOf(const Config& config) {
  return config.thread_count() == 0 ? ThreadCount() : CheckThreadCount(config.thread_count());
}

int64_t Part::byte_offset() const {
  return empty() ? 0 : offset * static_cast<int64_t>(SizeOf(operand.dtype));
}

Part Part::Transposed() const {
  if (rank() < 2) {
    Fail(Error::Kind::kShape, "{} needs at least two axes, but is {}", name, ListText(shape()));
  }
  Part result = *this;
  result.name = "transposed " + name;
  Layout& layout = result.operand.layout;
  std::swap(layout.shape[rank() - 2], layout.shape.back());
  std::swap(layout.strides[rank() - 2], layout.strides.back());
  return result;
}

Part Part::Narrowed(int64_t first, int64_t length) const {
  Part result = *this;
  result.operand.layout.shape.back() = length;
  result.offset += first * operand.strides().back();
  return result;
}

CheckedStep::CheckedStep(Step step) : Step(std::move(step)) {
  attributes = op->Resolve(attributes);
  inputs.resize(op->InputCount(inputs.size()));
  input_infos.resize(inputs.size());
  std::vector<const TensorInfo*> infos(inputs.size());
  std::vector<std::string> names(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    const std::optional<Part>& input = inputs[index];
    const Parameter& parameter = op->ParameterAt(index);
    names[index] = input ? input->name : parameter.name;
    if (input) infos[index] = &input_infos[index].emplace(InfoOf(input->operand, parameter.role));
  }
  output_infos = op->Infer(attributes, infos, names);
  for (size_t index = 0; index < outputs.size(); ++index) {
    CheckOutput(outputs[index], output_infos[index]);
  }
}

bool CheckedStep::IsRead(size_t input) const {
  return inputs[input] && op->ParameterAt(input).role == Role::kData;
}

std::vector<std::optional<Operand>> CheckedStep::InputOperands() const {
  std::vector<std::optional<Operand>> operands(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index]) operands[index] = inputs[index]->operand;
  }
  return operands;
}

PreparedStep::PreparedStep(const CheckedStep& step, Device device, const Config& config)
    : input_count_(step.inputs.size()) {
  const std::string refusal = PrepareOnDevice(step, device, config);
  if (!refusal.empty()) {
    if (config.implementation()) Fail(Error::Kind::kNoKernel, "{}", refusal);
    if (!config.allows_fallback()) Fail(Error::Kind::kNoKernel, "fallback is off, and {}", refusal);
    staged_inputs_.clear();
    staged_outputs_.clear();
    staged_ = {};
    scratch_bytes_ = 0;
    const HostFallback fallback(step, device, config);
    kernel_name_ = fallback.name();
    prepared_ = {fallback};
    falls_back_ = true;
  }
  if (!prepared_.run) return;

  places_.resize(input_count_);
  for (size_t index = 0; index < input_count_; ++index) {
    if (step.IsRead(index))
      places_[index] = {step.inputs[index].value().slot, step.inputs[index].value().byte_offset()};
  }
  for (const Part& output : step.outputs) {
    places_.emplace_back(Place{output.slot, output.byte_offset()});
  }
  takes_slots_ = staged_inputs_.empty() && staged_outputs_.empty();
  for (size_t index = 0; index < places_.size(); ++index) {
    const std::optional<Place>& place = places_[index];
    takes_slots_ = takes_slots_ && place && place->slot == index && place->byte_offset == 0;
  }
}

std::string PreparedStep::PrepareOnDevice(const CheckedStep& step, Device device,
                                          const Config& config) {
  const Signature signature{.attributes = step.attributes,
                            .inputs = step.input_infos,
                            .outputs = step.output_infos,
                            .precision = config.precision()};
  const KernelChoice choice =
      ChooseKernel(*step.op, device.type(), signature, config.implementation());
  if (choice.kernel == nullptr) return choice.refusals;
  kernel_name_ = choice.kernel->name;
  if (std::ranges::all_of(step.outputs, &Part::empty)) return "";

  const auto describe = [&](const Part& part) {
    return Format("{} has strides {}, which kernel {} does not take and {} cannot rearrange",
                  part.name, ListText(part.operand.strides()), kernel_name_, device.ToString());
  };
  const bool allows_tf32 = config.allows_tf32() || config.precision() != Precision::kHighest;
  Problem problem{step.attributes, step.InputOperands(), {},
                  device,          ThreadsOf(config),    allows_tf32};
  for (size_t index = 0; index < input_count_; ++index) {
    if (!step.IsRead(index)) continue;
    const Part& input = step.inputs[index].value();
    if (!Stage(input, index, choice.support.InputAccess(index), false, problem))
      return describe(input);
  }
  for (size_t index = 0; index < step.outputs.size(); ++index) {
    const Part& output = step.outputs[index];
    problem.outputs.push_back(output.operand);
    if (!Stage(output, index, choice.support.OutputAccess(index), true, problem))
      return describe(output);
  }
  prepared_ = choice.kernel->prepare(problem);
  if (!prepared_.name.empty()) kernel_name_ = prepared_.name;
  scratch_bytes_ = std::max(scratch_bytes_, prepared_.workspace_bytes);
  return "";
}

bool PreparedStep::Stage(const Part& part, size_t index, Access access, bool is_output,
                         Problem& problem) {
  const Operand& own = part.operand;
  if (own.layout.Satisfies(access)) return true;
  const Operand staged{own.dtype, Layout::Dense(own.shape(), access)};
  std::optional<PreparedCopy> copy =
      is_output ? PrepareCopy(problem.device, staged, own.layout, problem.threads)
                : PrepareCopy(problem.device, own, staged.layout, problem.threads);
  if (!copy) return false;
  scratch_bytes_ = std::max(scratch_bytes_, copy->prepared.workspace_bytes);
  const size_t offset = staged_.Reserve(ByteSize(own.layout.count(), own.dtype));
  (is_output ? staged_outputs_ : staged_inputs_)
      .push_back({index, offset, std::move(copy->prepared)});
  (is_output ? problem.outputs[index] : problem.inputs[index].value()) = staged;
  return true;
}

void PreparedStep::RunOnPlaces(const Slots& slots, std::byte* workspace, void* stream) const {
  if (!prepared_.run) return;
  const auto address = [&](const std::optional<Place>& place) -> void* {
    return place ? static_cast<std::byte*>(slots[place->slot]) + place->byte_offset : nullptr;
  };
  Slots pointers;
  void** inputs = pointers.resize_for_overwrite(places_.size());
  void** outputs = inputs + input_count_;
  std::ranges::transform(places_, inputs, address);

  std::byte* scratch = workspace + staged_.bytes();
  for (const Staging& staging : staged_inputs_) {
    void* target = workspace + staging.workspace_offset;
    staging.copy.run({&inputs[staging.index], &target, scratch, stream});
    inputs[staging.index] = target;
  }
  for (const Staging& staging : staged_outputs_) {
    outputs[staging.index] = workspace + staging.workspace_offset;
  }
  prepared_.run({inputs, outputs, scratch, stream});
  for (const Staging& staging : staged_outputs_) {
    void* target = address(places_[input_count_ + staging.index]);
    staging.copy.run({&outputs[staging.index], &target, scratch, stream});
  }
}

}  // namespace infini::ops
