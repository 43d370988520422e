#include "infini/engine/model.h"

#include <cstdio>
#include <new>
#include <utility>

#include "base/format.h"
#include "engine/exec/executor.h"
#include "engine/onnx/importer.h"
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
  return {rt::Device::Parse(options.device), threads, options.fallback};
}

void Optimize(Graph& graph, const InfiniOpsRuntime& runtime) {
  engine::Optimize(graph, [&](const engine::Node& node) {
    const engine::Placement placement = runtime.Place(*node.op, node.signature());
    return placement.device == runtime.device() &&
           placement.choice.kernel->name != ops::kReferenceKernel;
  });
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
  }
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
      engine::Program program = Compile(graph, runtime);
      Warn(options, DescribeFallback(program, runtime.device()));
      return std::make_shared<const Loaded>(std::move(interface), std::move(program), runtime);
    };
    return WithContext([&] { return "cannot load " + source; },
                       [&] { return ReportingOutOfMemory(load); });
  }

  std::vector<ops::Array> Run(const Inputs& inputs, const engine::Observer& observer) const {
    const std::vector<engine::Binding> bindings = interface.Bind(inputs);
    try {
      return ReportingOutOfMemory([&] { return executor.Run(bindings, observer); });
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

int Model::threads() const { return loaded_->executor.runtime().threads(); }

std::vector<Output> Model::Run(const Inputs& inputs) const {
  std::vector<ops::Array> arrays = loaded_->Run(inputs, nullptr);
  std::vector<Output> results;
  results.reserve(arrays.size());
  for (ops::Array& array : arrays) {
    results.push_back(
        {outputs()[results.size()].name, std::move(array.view), std::move(array.storage)});
  }
  return results;
}

std::vector<StepInfo> Model::Steps() const { return DescribeSteps(loaded_->executor.program()); }

std::vector<StepInfo> Model::Steps(const Inputs& inputs) const {
  std::vector<StepInfo> steps;
  loaded_->Run(inputs, [&](const engine::Action& action, double milliseconds) {
    steps.push_back(DescribeAction(action, milliseconds));
  });
  return steps;
}

std::string Model::Explain() const {
  return FormatSteps(Steps(), loaded_->executor.runtime(), false);
}

std::string Model::Explain(const Inputs& inputs) const {
  return FormatSteps(Steps(inputs), loaded_->executor.runtime(), true);
}

}  // namespace infini
