#include "engine/loaded.h"

#include <algorithm>
#include <chrono>

#include "engine/input_strings.h"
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

std::shared_ptr<ops::StringPool> Model::Loaded::InternStrings(std::span<engine::Datum> data) const {
  if (!interface.strings) return nullptr;
  auto pool = std::make_shared<ops::StringPool>(interface.strings);
  engine::ReportingOutOfMemory([&] { engine::InternInputs(interface, data, *pool); });
  return pool;
}

Model::Loaded::Results Model::Loaded::Execute(const Inputs& inputs, std::vector<engine::Datum> data,
                                              engine::RunHooks hooks,
                                              const engine::Handover& handover) const {
  const std::shared_ptr<ops::StringPool> strings = InternStrings(data);
  hooks.strings = strings.get();
  try {
    return engine::ReportingOutOfMemory(
        [&] { return Results{executor.Run(std::move(data), hooks, handover), strings}; });
  } catch (const Error& error) {
    const std::string cause = interface.DescribeUnequalAxes(inputs);
    if (cause.empty() || error.vendor_code() != 0) throw;
    Fail(error.kind(), "{}. It failed at {}", cause, error.what());
  }
}

// What is not a plain tensor may share memory with an input, a constant or another output.
Output Model::Loaded::ToOutput(size_t index, const Results& results) const {
  const TensorSpec& spec = interface.outputs[index];
  const engine::Datum& datum = results.outputs[index];
  const bool has_strings = spec.dtype == rt::DataType::kString;
  const auto output_of = [&](const std::string& name, ops::Array array) {
    Output output = TensorOutput(name, std::move(array));
    if (has_strings) output.string_pool = results.strings;
    return output;
  };
  if (datum.tensor) {
    const bool is_copied = spec.is_optional || (has_strings && !datum.tensor->device.is_cpu());
    return output_of(spec.name, is_copied ? executor.runtime().Read(*datum.tensor, nullptr)
                                          : ops::Array{datum.storage, datum.tensor->view()});
  }
  Output output{spec.name, {nullptr, {0}, spec.dtype}, {}, Output::Kind::kNoValue};
  if (!datum.sequence) return output;
  output.kind = Output::Kind::kSequence;
  for (const ops::Array& element : datum.elements()) {
    output.elements.push_back(output_of("", ops::Array::CopyOf(element.view)));
  }
  return output;
}

std::vector<Output> Model::Loaded::Run(const Inputs& inputs, const Sequences& sequences,
                                       const RunOptions& options,
                                       const engine::RunHooks& hooks) const {
  const Results results = Execute(inputs, interface.Bind(inputs, sequences, device()), hooks,
                                  HandoverFor(inputs, options));
  return engine::ReportingOutOfMemory([&] {
    std::vector<Output> outputs;
    outputs.reserve(results.outputs.size());
    for (size_t index = 0; index < results.outputs.size(); ++index) {
      outputs.push_back(ToOutput(index, results));
    }
    return outputs;
  });
}

namespace engine {

RunHooks HooksOf(const RunOptions& options) {
  RunHooks hooks{options.check_interrupt};
  if (!options.on_value) return hooks;
  hooks.on_value = [&options](const Step& step, size_t output, const ops::Array& array) {
    if (array.view.dtype() == rt::DataType::kString) return;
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
