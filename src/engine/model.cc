#include "infini/engine/model.h"

#include <cstdio>
#include <utility>

#include "engine/loaded.h"
#include "engine/onnx/importer.h"
#include "engine/passes/depth_first_tiling.h"
#include "engine/passes/decompose.h"
#include "engine/passes/half_caches.h"
#include "engine/passes/last_position.h"
#include "engine/passes/optimize.h"
#include "engine/passes/horizontal_fusion.h"
#include "engine/passes/weights.h"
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

int BitsOf(Weights weights) {
  switch (weights) {
    case Weights::kExact: return 0;
    case Weights::kInt8: return 8;
    case Weights::kInt4: return 4;
  }
  Fail("weights must be kExact, kInt8 or kInt4, but is {}", static_cast<int>(weights));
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

void Rewrite(Graph& graph, const InfiniOpsRuntime& runtime, const LoadOptions& options) {
  const auto has_own_kernel = [&](const engine::Node& node) {
    const engine::Placement placement = runtime.Place(*node.op, node.signature());
    const ops::Kernel& kernel = *placement.choice.kernel;
    return placement.device == runtime.device() && kernel.name != ops::kReferenceKernel &&
           kernel.implementation ==
               options.preferred_implementation.value_or(kernel.implementation);
  };
  const bool is_cpu = runtime.device().is_cpu();
  if (options.optimize) engine::Optimize(graph, has_own_kernel);
  engine::StoreWeightsNarrow(graph, {options.optimize, is_cpu, BitsOf(options.weights)},
                             has_own_kernel);
  engine::Decompose(graph, [&](const engine::Node& node) {
    // The CPU needs no tuned kernel to move memory.
    return has_own_kernel(node) || (is_cpu && node.op->extends_first_input);
  });
  if (options.optimize && is_cpu) engine::ReadHalfCachesInPlace(graph, has_own_kernel);
  if (options.optimize) engine::FuseHorizontally(graph);
  // About what the second-level cache of one core holds.
  constexpr int64_t kCacheBytesPerThread = int64_t{1} << 20;
  if (options.optimize && is_cpu) TileDepthFirst(graph, kCacheBytesPerThread * runtime.threads());
}

void Warn(const LoadOptions& options, const std::string& warning) {
  if (warning.empty()) return;
  if (options.warn) return options.warn(warning);
  std::fprintf(stderr, "infini: warning: %s\n", warning.c_str());
}

// `Loaded` is a parameter because only Model may name it.
template <typename Loaded, typename Import>
std::shared_ptr<const Loaded> Load(const std::string& source, const LoadOptions& options,
                                   const Import& import) {
  const InfiniOpsRuntime runtime = MakeRuntime(options);
  const auto load = [&] {
    Graph graph(runtime.threads(), options.check_interrupt);
    graph.set_keeps_float32(runtime.device().is_cpu());
    engine::Interface interface = import(graph);
    graph.set_keeps_float32(false);
    KeepLastPositions(graph, interface, options);
    Rewrite(graph, runtime, options);
    engine::Program program = Compile(graph, runtime, options.show_values);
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
