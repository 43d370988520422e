#include "ops/eager/invocation.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "ops/eager/binder.h"
#include "ops/eager/thread_state.h"

namespace infini::ops {
namespace {

constexpr size_t kAlignment = rt::Driver::kAlignment;

Tensor TensorLike(const Operand& operand, Device device) {
  return {nullptr, operand.shape(), operand.dtype, device, operand.strides()};
}

std::vector<Result> ListResults(const Binder& binder, const std::vector<CheckedStep>& steps) {
  std::vector<Result> results;
  for (const Formal& formal : binder.form().formals) {
    if (!formal.is_written()) continue;
    std::optional<Part> part = binder.OptionalTensor(formal.name);
    for (const CheckedStep& step : steps) {
      const auto found = std::ranges::find_if(step.outputs, [&](const Part& output) {
        return output.is_left_out && output.name == formal.name;
      });
      if (!part && found != step.outputs.end()) part = *found;
    }
    if (!part) continue;  // An optional tensor to update.
    results.push_back({formal.name, binder.PositionOf(formal.name),
                       TensorLike(part->operand, binder.device()),
                       formal.kind == Formal::Kind::kUpdated});
  }
  return results;
}

bool IsAliasOfDefault(const Function& function, const Config& config, Device device) {
  return function.default_alias && config.implementation() == function.default_alias &&
         std::ranges::count(ListImplementations(*function.op, device.type()),
                            *function.default_alias) == 0;
}

}  // namespace

Invocation::Invocation(const Function& function, const Config& config, ArgumentList arguments)
    : function_(function), config_(config), key_(arguments) {
  Binder binder(function, arguments);
  arguments_ = {binder, arguments};
  device_ = binder.device();
  tensors_ = binder.tensors();
  rt::DriverFor(device_);

  std::vector<CheckedStep> steps;
  for (Step& step : binder.Bind()) {
    steps.emplace_back(std::move(step));
  }
  results_ = ListResults(binder, steps);
  for (const Result& result : results_) {
    if (result.argument) continue;
    complaint_ = Format("{} is missing; call {}", result.name, function.Describe(binder.form()));
    return;
  }

  checks_.emplace(steps, tensors_.size());
  own_ = {binder, steps};
  Config chosen = config;
  if (IsAliasOfDefault(function, config, device_)) chosen.clear_implementation_index();
  size_t scratch_bytes = 0;
  bool fell_back = false;
  for (const CheckedStep& step : steps) {
    const PreparedStep& prepared = steps_.emplace_back(step, device_, chosen);
    scratch_bytes = std::max(scratch_bytes, prepared.workspace_bytes());
    // A fallback costs more than the rest, so it is what gets reported.
    if (fell_back && !prepared.falls_back()) continue;
    if (step.op == function.op || kernel_name_.empty() || prepared.falls_back() != fell_back)
      kernel_name_ = prepared.kernel_name();
    fell_back = prepared.falls_back();
  }
  const size_t bytes = own_.workspace_bytes() + scratch_bytes;
  if (bytes > 0) workspace_bytes_ = bytes + kAlignment - 1;
}

void Invocation::Complain() const { throw Error(complaint_, Error::Kind::kArgument); }

size_t Invocation::workspace_bytes() const {
  if (!checks_) Complain();
  return workspace_bytes_;
}

void Invocation::RequireTensorsOf(const Invocation& other) const {
  if (tensors_.size() != other.tensors_.size()) {
    Fail(Error::Kind::kArgument, "it was prepared for {} tensors, but got {}",
         other.tensors_.size(), tensors_.size());
  }
  for (const Part& part : tensors_) {
    const auto same_name = std::ranges::find(other.tensors_, part.name, &Part::name);
    const Part& prepared =
        same_name != other.tensors_.end() ? *same_name : other.tensors_[part.slot];
    if (part.operand == prepared.operand && device_ == other.device_) continue;
    Fail(Error::Kind::kArgument, "{} was prepared as {}, but is {}; prepare the operator again",
         part.name, TensorLike(prepared.operand, other.device_).ToString(),
         TensorLike(part.operand, device_).ToString());
  }
}

void Invocation::Run(ThreadState& state, const Handle& handle, const Slots& slots) const {
  if (!checks_) Complain();
  checks_->CheckOperands(slots);
  state.substitute = {};
  if (workspace_bytes_ > 0) {
    RunWithWorkspace(state, handle, slots);
  } else {
    RunSteps(slots, nullptr, handle.stream());
  }
  state.last_kernel = state.substitute.empty() ? kernel_name_ : state.substitute;
}

void Invocation::RunWithWorkspace(ThreadState& state, const Handle& handle,
                                  const Slots& slots) const {
  auto* lent = static_cast<std::byte*>(handle.workspace());
  const size_t lent_bytes = handle.workspace_size_in_bytes();
  if (lent == nullptr && lent_bytes == 0) {
    const OwnWorkspace own(state, workspace_bytes_, device_, handle.stream());
    return RunSteps(slots, own.data(), handle.stream());
  }
  if (lent_bytes < workspace_bytes_) {
    Fail(Error::Kind::kWorkspace, "the workspace has {} bytes, but {} are needed", lent_bytes,
         workspace_bytes_);
  }
  if (lent == nullptr) Fail(Error::Kind::kNullPointer, "the workspace is a null pointer");
  checks_->CheckWorkspace(slots, lent, workspace_bytes_);
  RunSteps(slots, lent + -reinterpret_cast<uintptr_t>(lent) % kAlignment, handle.stream());
}

void Invocation::RunSteps(const Slots& slots, std::byte* workspace, void* stream) const {
  const auto run = [&](const Slots& all, std::byte* scratch) {
    for (const PreparedStep& step : steps_) {
      step.Run(all, scratch, stream);
    }
  };
  if (own_.empty()) return run(slots, workspace);
  run(own_.SetUp(slots, workspace, stream), workspace + own_.workspace_bytes());
}

}  // namespace infini::ops
