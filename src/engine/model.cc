#include "infini/engine/model.h"

#include "engine/loaded.h"
#include "engine/model_builder.h"
#include "engine/onnx/importer.h"
#include "engine/report.h"

namespace infini {
namespace {

template <typename Import>
Model Load(const std::string& source, const LoadOptions& options, const Import& import) {
  std::optional<engine::ModelBuilder> builder;
  const auto with_context = [&](const auto& work) {
    return WithContext([&] { return "cannot load " + source; },
                       [&] { return engine::ReportingOutOfMemory(work); });
  };
  const auto start = [&] {
    builder.emplace(options);
    with_context([&] { engine::BlamingTheModel([&] { import(*builder); }); });
  };
  options.group != nullptr ? options.group->RequireSuccess(start) : start();
  return with_context([&] { return builder->Finish(); });
}

}  // namespace

std::vector<std::string> Output::strings() const {
  if (tensor.dtype() != rt::DataType::kString)
    Fail(Error::Kind::kType, "output \"{}\" is {}, not strings", name, NameOf(tensor.dtype()));
  std::vector<std::string> copies;
  for (const ops::String string : std::span(data<ops::String>(), tensor.numel())) {
    copies.emplace_back(ops::TextOf(string));
  }
  return copies;
}

Model::Model(const std::filesystem::path& path, const LoadOptions& options)
    : Model(Load(Format("\"{}\"", path.string()), options,
                 [&](engine::ModelBuilder& builder) { engine::onnx::ImportFile(path, builder); })) {
}

Model Model::FromBytes(std::string_view bytes, const LoadOptions& options) {
  return Load("the model", options,
              [&](engine::ModelBuilder& builder) { engine::onnx::ImportBytes(bytes, builder); });
}

const std::vector<TensorSpec>& Model::inputs() const { return loaded_->interface.inputs; }

const std::vector<TensorSpec>& Model::optional_inputs() const {
  return loaded_->interface.optional_inputs;
}

const std::vector<TensorSpec>& Model::outputs() const { return loaded_->interface.outputs; }

rt::Device Model::device() const { return loaded_->executor.runtime().device(); }

bool Model::is_split() const { return loaded_->interface.split_digest.has_value(); }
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
  std::vector<engine::Datum> data = loaded_->interface.Bind(inputs, sequences, device());
  loaded_->InternStrings(data);
}

void Model::ReleaseWorkingMemory() const {
  loaded_->executor.DropIdleContexts();
  loaded_->selections.Clear();
}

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
