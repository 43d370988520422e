#include "engine/onnx/importer.h"

#include <algorithm>

#include "base/format.h"
#include "engine/onnx/scope.h"

namespace infini::engine::onnx {
namespace {

// The type and sizes are inferred. The file supplies only the names of dynamic axes.
TensorSpec OutputSpec(const ValueInfoProto& declared, const ValueType& type) {
  TensorSpec spec{std::string(declared.name), type.dtype(), std::nullopt, type.is_sequence,
                  type.is_optional};
  if (!type.info.shape || type.is_vacant) return spec;
  const Dims& sizes = *type.info.shape;
  std::vector<TensorSpec::Axis>& axes = spec.shape.emplace(sizes.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (sizes[axis].is_number()) {
      axes[axis].size = sizes[axis].number();
    } else if (declared.type.shape && declared.type.shape->size() == axes.size()) {
      axes[axis].name = (*declared.type.shape)[axis].name;
    }
  }
  return spec;
}

TensorSpec AddInput(const ValueInfoProto& declared, Graph& graph, Scope& scope) {
  const ValueType type = WithContext([&] { return Format("input \"{}\"", declared.name); },
                                     [&] { return ToValueType(declared.type); });
  scope.DefineInput(declared.name, graph.AddInput(type));
  return {std::string(declared.name), type.dtype(), declared.type.shape, type.is_sequence,
          type.is_optional};
}

void AddInputs(const ModelProto& model, Graph& graph, Scope& scope, Interface& interface) {
  for (const ValueInfoProto& declared : model.graph.inputs) {
    interface.metadata.input_names.emplace_back(declared.name);
    if (scope.HasInitializer(declared.name) || declared.type.is_optional) continue;
    interface.inputs.push_back(AddInput(declared, graph, scope));
  }
  for (const ValueInfoProto& declared : model.graph.inputs) {
    const bool has_default = scope.HasInitializer(declared.name);
    // Below IR version 4, every initializer had to be listed as an input.
    if (has_default ? model.ir_version < 4 : !declared.type.is_optional) continue;
    if (has_default && declared.type.is_sequence) {
      Fail("input \"{}\" is a sequence, but its default is a tensor", declared.name);
    }
    interface.optional_inputs.push_back(AddInput(declared, graph, scope));
    interface.defaults.push_back(has_default ? Datum::Of(scope.ReadInitializer(declared.name))
                                             : Datum{});
  }
}

Interface Import(ModelBytes& bytes, ExternalFiles* external_files, Graph& graph,
                 bool reads_halves) {
  const ModelProto model = ParseModel(bytes);
  graph.budget().EarnForModelFile(bytes.all().size());
  TensorReader reader(bytes, external_files, graph.budget());
  ImportState state{OperatorSet(model), reader, reads_halves};
  if (model.graph.outputs.empty()) Fail("its graph has no outputs; export it again");
  const Call call{model.opset.value_or(kNewestOpset)};
  Scope scope(state, call, graph, nullptr);
  scope.AddInitializers(model.graph);

  Interface interface;
  interface.metadata = model.metadata;
  interface.metadata.graph_name = model.graph.name;
  interface.metadata.graph_description = model.graph.description;
  AddInputs(model, graph, scope, interface);
  scope.ImportNodes(model.graph.nodes);
  for (const ValueInfoProto& declared : model.graph.outputs) {
    Value* value = scope.FindOutput(declared.name);
    graph.AddOutput(value);
    interface.outputs.push_back(OutputSpec(declared, *value));
    interface.metadata.output_shapes.push_back(declared.type.shape);
  }
  graph.Compact();
  return interface;
}

}  // namespace

Interface ImportFile(const std::filesystem::path& path, Graph& graph, bool reads_halves) {
  // Another thread may change the working directory.
  std::error_code ignored;
  const InputFile file(std::filesystem::absolute(path, ignored), [&] { graph.CheckInterrupt(); });
  ModelBytes bytes(file);
  ExternalFiles external_files(file.stamp().path, graph);
  const auto checked_stamps = [&] {
    file.RequireUnchanged();
    std::vector<FileStamp> stamps = external_files.stamps();
    stamps.insert(stamps.begin(), file.stamp());
    // A model that has been replaced is still whole, but the data beside it may be its successor's.
    if (stamps.size() > 1) std::ranges::for_each(stamps, RequireUnchanged);
    return stamps;
  };
  Interface interface;
  try {
    interface = Import(bytes, &external_files, graph, reads_halves);
  } catch (const Error&) {
    checked_stamps();  // A change is the likelier cause.
    throw;
  }
  interface.files = checked_stamps();
  return interface;
}

Interface ImportBytes(std::string_view bytes, Graph& graph, bool reads_halves) {
  ModelBytes model(bytes);
  return Import(model, nullptr, graph, reads_halves);
}

}  // namespace infini::engine::onnx
