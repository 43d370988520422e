#include "engine/loaded.h"

#include <algorithm>
#include <chrono>
#include <numeric>

#include "engine/input_strings.h"
#include "engine/output_buffers.h"
#include "engine/parallel/agreement.h"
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
  const bool keeps = (options.keep_on_device && !device().is_cpu()) ||
                     std::ranges::any_of(options.output_buffers, is_on_device);
  if (!keeps && std::ranges::none_of(inputs, is_on_device)) return {};
  return {keeps ? engine::ResultPlace::kDevice : engine::ResultPlace::kHost, options.stream};
}

std::vector<size_t> Model::Loaded::Returned(const RunOptions& options) const {
  std::vector<size_t> returned(options.outputs.empty() ? interface.outputs.size() : 0);
  std::iota(returned.begin(), returned.end(), 0);
  for (const std::string& name : options.outputs) {
    returned.push_back(interface.FindOutput(name));
  }
  return returned;
}

std::shared_ptr<const engine::Executor> Model::Loaded::Select(
    const std::vector<size_t>& returned) const {
  std::vector<bool> is_wanted(interface.outputs.size());
  for (const size_t index : returned) {
    is_wanted[index] = true;
  }
  if (std::ranges::count(is_wanted, false) == 0) return nullptr;
  return engine::ReportingOutOfMemory([&] { return selections.For(is_wanted); });
}

std::shared_ptr<ops::StringPool> Model::Loaded::InternStrings(std::span<engine::Datum> data) const {
  if (!interface.strings) return nullptr;
  auto pool = std::make_shared<ops::StringPool>(interface.strings);
  engine::ReportingOutOfMemory([&] { engine::InternInputs(interface, data, *pool); });
  return pool;
}

Model::Loaded::Results Model::Loaded::Execute(const engine::Executor& chosen, const Inputs& inputs,
                                              std::vector<engine::Datum> data,
                                              engine::RunHooks hooks,
                                              const engine::Handover& handover) const {
  const std::shared_ptr<ops::StringPool> strings = InternStrings(data);
  hooks.strings = strings.get();
  try {
    return engine::ReportingOutOfMemory(
        [&] { return Results{chosen.Run(std::move(data), hooks, handover), strings}; });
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

void Model::Loaded::RunInGroup(const Inputs& inputs, const Sequences& sequences,
                               const std::function<void()>& run) const {
  rt::Group* group = rt::Group::Current();
  if (group == nullptr) {
    Fail(Error::Kind::kNotSupported,
         "the model has collective operators, but this process is no rank of a group; start it "
         "with mpiexec, and call infini.distributed.init() or init_comm first");
  }
  group->Together([&] {
    if (interface.split_digest)
      group->RequireEqual(engine::DescribeRun(*interface.split_digest, inputs, sequences));
    run();
  });
}

std::vector<Output> Model::Loaded::Run(const Inputs& inputs, const Sequences& sequences,
                                       const RunOptions& options,
                                       const engine::RunHooks& hooks) const {
  return WithRanks(inputs, sequences,
                   [&] { return RunOwnPart(inputs, sequences, options, hooks); });
}

std::vector<Output> Model::Loaded::RunOwnPart(const Inputs& inputs, const Sequences& sequences,
                                              const RunOptions& options,
                                              const engine::RunHooks& hooks) const {
  std::vector<engine::Datum> data = interface.Bind(inputs, sequences, device());
  const std::vector<size_t> returned = Returned(options);
  engine::OutputBuffers buffers(interface, options, returned, data, device());
  engine::Handover handover = HandoverFor(inputs, options);
  handover.targets = &buffers;
  const auto selected = options.outputs.empty() ? nullptr : Select(returned);
  Results results =
      Execute(selected ? *selected : executor, inputs, std::move(data), hooks, handover);
  return engine::ReportingOutOfMemory([&] {
    buffers.Fill(results.outputs, executor.runtime());
    std::vector<Output> outputs;
    outputs.reserve(returned.size());
    for (const size_t index : returned) {
      // A buffer on the device has kept all results there.
      engine::Datum& result = results.outputs[index];
      if (result.tensor && !result.tensor->device.is_cpu() && !options.keep_on_device &&
          !buffers.Has(index)) {
        result = engine::Datum::Of(executor.runtime().Read(*result.tensor, nullptr));
      }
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
