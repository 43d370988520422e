#include "engine/loaded.h"

#include <algorithm>
#include <chrono>

#include "engine/report.h"
#include "infini/ops/substitute.h"

namespace infini {
namespace {

Output TensorOutput(std::string name, ops::Array array) {
  return {std::move(name), std::move(array.view), std::move(array.storage)};
}

}  // namespace

engine::Handover Model::Loaded::HandoverFor(const Inputs& inputs, const RunOptions& options) const {
  const auto is_on_device = [](const auto& input) { return !input.second.device().is_cpu(); };
  const bool keeps = options.keep_on_device && !device().is_cpu();
  if (!keeps && std::ranges::none_of(inputs, is_on_device)) return {};
  return {keeps ? engine::ResultPlace::kDevice : engine::ResultPlace::kHost, options.stream};
}

std::vector<engine::Datum> Model::Loaded::Execute(const Inputs& inputs,
                                                  std::vector<engine::Datum> data,
                                                  const engine::RunHooks& hooks,
                                                  const engine::Handover& handover) const {
  try {
    return engine::ReportingOutOfMemory(
        [&] { return executor.Run(std::move(data), hooks, handover); });
  } catch (const Error& error) {
    const std::string cause = interface.DescribeUnequalAxes(inputs);
    if (cause.empty() || error.vendor_code() != 0) throw;
    Fail(error.kind(), "{}. It failed at {}", cause, error.what());
  }
}

// What is not a plain tensor may share memory with an input, a constant or another output.
Output Model::Loaded::ToOutput(size_t index, const engine::Datum& datum) const {
  const TensorSpec& spec = interface.outputs[index];
  if (datum.tensor) {
    const ops::Tensor view = datum.tensor->view();
    return TensorOutput(
        spec.name, spec.is_optional ? ops::Array::CopyOf(view) : ops::Array{datum.storage, view});
  }
  Output output{spec.name, {nullptr, {0}, spec.dtype}, {}, Output::Kind::kNoValue};
  if (!datum.sequence) return output;
  output.kind = Output::Kind::kSequence;
  for (const ops::Array& element : datum.elements()) {
    output.elements.push_back(TensorOutput("", ops::Array::CopyOf(element.view)));
  }
  return output;
}

std::vector<Output> Model::Loaded::Run(const Inputs& inputs, const Sequences& sequences,
                                       const RunOptions& options,
                                       const engine::RunHooks& hooks) const {
  const std::vector<engine::Datum> results = Execute(
      inputs, interface.Bind(inputs, sequences, device()), hooks, HandoverFor(inputs, options));
  return engine::ReportingOutOfMemory([&] {
    std::vector<Output> outputs;
    outputs.reserve(results.size());
    for (const engine::Datum& result : results) {
      outputs.push_back(ToOutput(outputs.size(), result));
    }
    return outputs;
  });
}

namespace engine {

RunHooks HooksOf(const RunOptions& options) {
  RunHooks hooks{options.check_interrupt};
  if (!options.on_value) return hooks;
  hooks.on_value = [&options](const Step& step, size_t output, const ops::Array& array) {
    options.on_value(TensorOutput(step.output_names[output], array), Describe(step.origins));
  };
  return hooks;
}

std::vector<StepInfo> TimeSteps(const RunOptions& options,
                                const std::function<void(const RunHooks&)>& run) {
  using Clock = std::chrono::steady_clock;
  std::vector<StepInfo> steps;
  RunHooks hooks = HooksOf(options);
  hooks.on_action = [&, start = Clock::now()](const Action& action, double milliseconds) {
    const std::chrono::duration<double, std::milli> elapsed = Clock::now() - start;
    steps.push_back(DescribeAction(action, milliseconds));
    steps.back().start_milliseconds = elapsed.count() - milliseconds;
    if (const std::string_view name = ops::TakeSubstitute(); !name.empty())
      steps.back().kernel = name;
  };
  ops::TakeSubstitute();  // That of an earlier run.
  run(hooks);
  return steps;
}

}  // namespace engine
}  // namespace infini
