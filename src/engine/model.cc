#include "infini/engine/model.h"

#include <cstdio>
#include <utility>

#include "engine/loaded.h"
#include "engine/onnx/importer.h"
#include "engine/passes/last_position.h"
#include "engine/passes/pipeline.h"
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

void KeepLastPositions(Graph& graph, engine::Interface& interface, const LoadOptions& options) {
  for (const std::string& name : options.last_position) {
    const size_t index = interface.FindOutput(name);
    WithContext([&] { return Format("the last position of output \"{}\"", name); },
                [&] { KeepLastPosition(graph, index); });
    std::vector<TensorSpec::Axis>& axes = interface.outputs[index].shape.value();
    TensorSpec::Axis& positions = axes[axes.size() - 2];
    if (positions.size != 0) positions = {1, ""};
  }
}

void Warn(const LoadOptions& options, const std::string& warning) {
  if (warning.empty()) return;
  if (options.warn) return options.warn(warning);
  std::fprintf(stderr, "infini: warning: %s\n", warning.c_str());
}

// What would be a bad argument in an eager call is, during a load, a fault of the model.
template <typename Work>
auto BlamingTheModel(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.category() != Error::Category::kInput) throw;
    throw Error(error.what(), Error::Kind::kModel);
  }
}

// `Loaded` is a parameter because only Model may name it.
template <typename Loaded, typename Import>
std::shared_ptr<const Loaded> Load(const std::string& source, const LoadOptions& options,
                                   const Import& import) {
  const InfiniOpsRuntime runtime = MakeRuntime(options);
  const auto load = [&] {
    Graph graph(runtime.threads(), options.check_interrupt);
    graph.set_keeps_float32(runtime.device().is_cpu());
    engine::Interface interface = BlamingTheModel([&] { return import(graph); });
    graph.set_keeps_float32(false);
    KeepLastPositions(graph, interface, options);
    engine::Program program = BlamingTheModel([&] {
      RunPasses(graph, runtime, options);
      return Compile(graph, runtime, options.show_values);
    });
    Warn(options, DescribeFallback(program, runtime.device()));
    return std::make_shared<const Loaded>(std::move(interface), std::move(program), runtime);
  };
  return WithContext([&] { return "cannot load " + source; },
                     [&] { return engine::ReportingOutOfMemory(load); });
}

}  // namespace

Model::Model(const std::filesystem::path& path, const LoadOptions& options)
    : Model(Load<Loaded>(Format("\"{}\"", path.string()), options, [&](Graph& graph) {
        return engine::onnx::ImportFile(path, graph, options.optimize);
      })) {}

Model Model::FromBytes(std::string_view bytes, const LoadOptions& options) {
  return Model(Load<Loaded>("the model", options, [&](Graph& graph) {
    return engine::onnx::ImportBytes(bytes, graph, options.optimize);
  }));
}

const std::vector<TensorSpec>& Model::inputs() const { return loaded_->interface.inputs; }

const std::vector<TensorSpec>& Model::optional_inputs() const {
  return loaded_->interface.optional_inputs;
}

const std::vector<TensorSpec>& Model::outputs() const { return loaded_->interface.outputs; }

rt::Device Model::device() const { return loaded_->executor.runtime().device(); }

int Model::threads() const { return loaded_->executor.runtime().threads(); }

const Metadata& Model::metadata() const { return loaded_->interface.metadata; }

const std::vector<FileStamp>& Model::files() const { return loaded_->interface.files; }

std::vector<std::optional<Model::Shape>> Model::OutputShapes(
    const std::map<std::string, Shape>& inputs) const {
  std::vector<std::optional<Shape>> shapes;
  for (const auto& shape :
       engine::OutputShapes(loaded_->executor.program(), loaded_->interface.BindShapes(inputs))) {
    shapes.push_back(shape ? std::optional(Shape(shape->begin(), shape->end())) : std::nullopt);
  }
  return shapes;
}

void Model::CheckInputs(const Inputs& inputs, const Sequences& sequences) const {
  loaded_->interface.Bind(inputs, sequences, device());
}

void Model::ReleaseWorkingMemory() const { loaded_->executor.DropIdleContexts(); }

GraphCounts Model::graph_counts() const {
  const engine::GraphCounters& counters = *loaded_->executor.runtime().graph_counters();
  return {counters.captured, counters.held};
}

std::vector<Output> Model::Run(const Inputs& inputs) const { return Run(inputs, {}); }

std::vector<Output> Model::Run(const Inputs& inputs, const Sequences& sequences,
                               const RunOptions& options) const {
  return loaded_->Run(inputs, sequences, options, engine::HooksOf(options));
}

std::vector<StepInfo> Model::Steps() const { return DescribeSteps(loaded_->executor.program()); }

std::vector<StepInfo> Model::Steps(const Inputs& inputs) const { return Steps(inputs, {}); }

std::vector<StepInfo> Model::Steps(const Inputs& inputs, const Sequences& sequences,
                                   const RunOptions& options) const {
  return engine::TimeSteps(options, [&](const engine::RunHooks& hooks) {
    loaded_->Run(inputs, sequences, options, hooks);
  });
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
