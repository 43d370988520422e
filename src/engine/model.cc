#include "infini/engine/model.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <new>
#include <stdexcept>
#include <utility>

#include "base/format.h"
#include "engine/exec/executor.h"
#include "engine/onnx/importer.h"
#include "engine/passes/bands.h"
#include "engine/passes/optimize.h"
#include "engine/report.h"

namespace infini {
namespace {

using engine::Graph;
using engine::InfiniOpsRuntime;

InfiniOpsRuntime MakeRuntime(const LoadOptions& options) {
  const int threads = options.threads ? *options.threads : ops::DefaultThreadCount();
  if (threads < 1 || threads > ops::kMaxThreads) {
    Fail("threads must be from 1 to {}, but is {}", ops::kMaxThreads, threads);
  }
  ops::CpuInstructionSet();  // Reports a bad INFINI_CPU_ISA before any node can be blamed for it.
  return {rt::Device::Parse(options.device),
          {threads, options.fallback, options.reference_kernels, options.tf32,
           options.capture_graphs, options.preferred_implementation}};
}

void Optimize(Graph& graph, const InfiniOpsRuntime& runtime) {
  engine::Optimize(graph, [&](const engine::Node& node) {
    const engine::Placement placement = runtime.Place(*node.op, node.signature());
    return placement.device == runtime.device() &&
           placement.choice.kernel->name != ops::kReferenceKernel;
  });
  // About what the second-level cache of one core holds.
  constexpr int64_t kCacheBytesPerThread = int64_t{1} << 20;
  if (runtime.device().is_cpu()) RunChainsInBands(graph, kCacheBytesPerThread * runtime.threads());
}

void Warn(const LoadOptions& options, const std::string& warning) {
  if (warning.empty()) return;
  if (options.warn) return options.warn(warning);
  std::fprintf(stderr, "infini: warning: %s\n", warning.c_str());
}

template <typename Work>
auto ReportingOutOfMemory(const Work& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    Fail(Error::Kind::kOutOfMemory, "out of memory");
  } catch (const std::length_error&) {
    Fail(Error::Kind::kOutOfMemory, "out of memory");
  }
}

Output TensorOutput(std::string name, ops::Array array) {
  return {std::move(name), std::move(array.view), std::move(array.storage)};
}

// What is not a plain tensor may share memory with an input, a constant or another output.
Output ToOutput(const TensorSpec& spec, const engine::Datum& datum) {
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

engine::RunHooks HooksOf(const RunOptions& options) {
  engine::RunHooks hooks{options.check_interrupt};
  if (!options.on_value) return hooks;
  hooks.on_value = [&options](const engine::Step& step, size_t output, const ops::Array& array) {
    options.on_value(TensorOutput(step.output_names[output], array), Describe(step.origins));
  };
  return hooks;
}

engine::Handover HandoverOf(const Model::Inputs& inputs, const RunOptions& options,
                            rt::Device device) {
  const auto is_on_device = [](const auto& input) { return !input.second.device().is_cpu(); };
  const bool keeps = options.keep_on_device && !device.is_cpu();
  if (!keeps && std::ranges::none_of(inputs, is_on_device)) return {};
  return {keeps ? engine::ResultPlace::kDevice : engine::ResultPlace::kHost, options.stream};
}

}  // namespace

struct Model::Loaded {
  engine::Interface interface;
  engine::Executor executor;

  Loaded(engine::Interface interface, engine::Program program, const InfiniOpsRuntime& runtime)
      : interface(std::move(interface)), executor(std::move(program), runtime) {}

  template <typename Import>
  static std::shared_ptr<const Loaded> From(const std::string& source, const LoadOptions& options,
                                            const Import& import) {
    const InfiniOpsRuntime runtime = MakeRuntime(options);
    const auto load = [&] {
      Graph graph(runtime.threads());
      engine::Interface interface = import(graph);
      if (options.optimize) Optimize(graph, runtime);
      engine::Program program = Compile(graph, runtime, options.show_values);
      Warn(options, DescribeFallback(program, runtime.device()));
      return std::make_shared<const Loaded>(std::move(interface), std::move(program), runtime);
    };
    return WithContext([&] { return "cannot load " + source; },
                       [&] { return ReportingOutOfMemory(load); });
  }

  std::vector<Output> Run(const Inputs& inputs, const Sequences& sequences,
                          const RunOptions& options, const engine::RunHooks& hooks) const {
    const rt::Device device = executor.runtime().device();
    std::vector<engine::Datum> data = interface.Bind(inputs, sequences, device);
    const engine::Handover handover = HandoverOf(inputs, options, device);
    try {
      return ReportingOutOfMemory([&] {
        std::vector<Output> outputs;
        outputs.reserve(interface.outputs.size());
        for (const engine::Datum& result : executor.Run(std::move(data), hooks, handover)) {
          outputs.push_back(ToOutput(interface.outputs[outputs.size()], result));
        }
        return outputs;
      });
    } catch (const Error& error) {
      const std::string cause = interface.DescribeUnequalAxes(inputs);
      if (cause.empty() || error.vendor_code() != 0) throw;
      Fail("{}. It failed at {}", cause, error.what());
    }
  }
};

Model::Model(const std::filesystem::path& path, const LoadOptions& options)
    : Model(Loaded::From(Format("\"{}\"", path.string()), options,
                         [&](Graph& graph) { return engine::onnx::ImportFile(path, graph); })) {}

Model Model::FromBytes(std::string_view bytes, const LoadOptions& options) {
  return Model(Loaded::From("the model", options,
                            [&](Graph& graph) { return engine::onnx::ImportBytes(bytes, graph); }));
}

const std::vector<TensorSpec>& Model::inputs() const { return loaded_->interface.inputs; }

const std::vector<TensorSpec>& Model::optional_inputs() const {
  return loaded_->interface.optional_inputs;
}

const std::vector<TensorSpec>& Model::outputs() const { return loaded_->interface.outputs; }

rt::Device Model::device() const { return loaded_->executor.runtime().device(); }

int Model::threads() const { return loaded_->executor.runtime().threads(); }

const Metadata& Model::metadata() const { return loaded_->interface.metadata; }

std::vector<std::optional<Model::Shape>> Model::OutputShapes(
    const std::map<std::string, Shape>& inputs) const {
  std::vector<std::optional<Shape>> shapes;
  for (const auto& shape :
       engine::OutputShapes(loaded_->executor.program(), loaded_->interface.BindShapes(inputs))) {
    shapes.push_back(shape ? std::optional(Shape(shape->begin(), shape->end())) : std::nullopt);
  }
  return shapes;
}

void Model::ReleaseWorkingMemory() const { loaded_->executor.DropIdleCallers(); }

GraphCounts Model::graph_counts() const {
  const engine::GraphCounters& counters = *loaded_->executor.runtime().graph_counters();
  return {counters.captured, counters.held};
}

std::vector<Output> Model::Run(const Inputs& inputs) const { return Run(inputs, {}); }

std::vector<Output> Model::Run(const Inputs& inputs, const Sequences& sequences,
                               const RunOptions& options) const {
  return loaded_->Run(inputs, sequences, options, HooksOf(options));
}

std::vector<StepInfo> Model::Steps() const { return DescribeSteps(loaded_->executor.program()); }

std::vector<StepInfo> Model::Steps(const Inputs& inputs) const { return Steps(inputs, {}); }

std::vector<StepInfo> Model::Steps(const Inputs& inputs, const Sequences& sequences,
                                   const RunOptions& options) const {
  using Clock = std::chrono::steady_clock;
  std::vector<StepInfo> steps;
  engine::RunHooks hooks = HooksOf(options);
  hooks.on_action = [&, start = Clock::now()](const engine::Action& action, double milliseconds) {
    const std::chrono::duration<double, std::milli> elapsed = Clock::now() - start;
    steps.push_back(DescribeAction(action, milliseconds));
    steps.back().start_milliseconds = elapsed.count() - milliseconds;
  };
  loaded_->Run(inputs, sequences, options, hooks);
  return steps;
}

std::string Model::Explain() const {
  return FormatSteps(Steps(), loaded_->executor.runtime(), false);
}

std::string Model::Explain(const Inputs& inputs) const { return Explain(inputs, {}); }

std::string Model::Explain(const Inputs& inputs, const Sequences& sequences,
                           const RunOptions& options) const {
  return FormatSteps(Steps(inputs, sequences, options), loaded_->executor.runtime(), true);
}

}  // namespace infini
