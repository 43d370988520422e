#include "engine/onnx/importer.h"

#include <algorithm>

#include "base/format.h"
#include "engine/onnx/scope.h"

namespace infini::engine::onnx {
namespace {

AxisNames DeclaredAxisNames(const ValueInfoProto& declared) {
  AxisNames names;
  if (!declared.type.shape) return names;
  for (const TensorSpec::Axis& axis : *declared.type.shape) {
    names.push_back(axis.name);
  }
  return names;
}

ValueType InputType(const ValueInfoProto& declared) {
  return WithContext([&] { return Format("input \"{}\"", declared.name); },
                     [&] { return ToValueType(declared.type); });
}

Term AddRequiredInput(const ValueInfoProto& declared, ModelBuilder& builder) {
  const TypeProto& type = declared.type;
  std::string name(declared.name);
  if (type.key_type && type.unsupported.empty()) {
    return builder.AddMapInput(std::move(name), ToDataType(*type.key_type),
                               ToDataType(type.data_type));
  }
  return builder.AddInput(std::move(name), InputType(declared), DeclaredAxisNames(declared));
}

void AddInputs(const ModelProto& model, ModelBuilder& builder, Scope& scope) {
  for (const ValueInfoProto& declared : model.graph.inputs) {
    const std::string name(declared.name);
    builder.metadata().input_names.push_back(name);
    if (scope.HasInitializer(name) || declared.type.is_optional) continue;
    scope.DefineInput(declared.name, AddRequiredInput(declared, builder));
  }
  for (const ValueInfoProto& declared : model.graph.inputs) {
    const std::string name(declared.name);
    const bool has_default = scope.HasInitializer(name);
    // Below IR version 4, every initializer had to be listed as an input.
    if (has_default ? model.ir_version < 4 : !declared.type.is_optional) continue;
    if (has_default && declared.type.is_sequence) {
      Fail("input \"{}\" is a sequence, but its default is a tensor", name);
    }
    const ValueType type = InputType(declared);
    Datum default_value = has_default ? Datum::Of(scope.ReadInitializer(name)) : Datum{};
    scope.DefineInput(declared.name,
                      builder.AddOptionalInput(name, type, DeclaredAxisNames(declared),
                                               std::move(default_value)));
  }
}

void Import(ModelBytes& bytes, ExternalFiles* external_files, ModelBuilder& builder) {
  const ModelProto model = ParseModel(bytes);
  Graph& graph = builder.graph();
  graph.budget().EarnForModelFile(bytes.all().size());
  TensorReader reader(bytes, external_files, graph);
  ImportState state{OperatorSet(model), reader};
  if (model.graph.outputs.empty()) Fail("its graph has no outputs; export it again");
  const Call call{model.opset.value_or(kNewestOpset)};
  Scope scope(state, call, graph, nullptr);
  scope.AddInitializers(model.graph);

  Metadata& metadata = builder.metadata() = model.metadata;
  metadata.graph_name = model.graph.name;
  metadata.graph_description = model.graph.description;
  AddInputs(model, builder, scope);
  scope.ImportNodes(model.graph.nodes);
  for (const ValueInfoProto& declared : model.graph.outputs) {
    // The type and sizes are inferred. The file supplies only the names of dynamic axes.
    builder.AddOutput(std::string(declared.name), scope.FindOutput(declared.name),
                      DeclaredAxisNames(declared));
    metadata.output_shapes.push_back(declared.type.shape);
  }
}

}  // namespace

void ImportFile(const std::filesystem::path& path, ModelBuilder& builder) {
  Graph& graph = builder.graph();
  // Another thread may change the working directory.
  std::error_code ignored;
  const auto file = std::make_shared<const InputFile>(std::filesystem::absolute(path, ignored),
                                                      [&graph] { graph.CheckInterrupt(); });
  ModelBytes bytes(file);
  const auto external_files = std::make_shared<ExternalFiles>(file->stamp().path, graph);
  const auto checked_stamps = [&] {
    file->RequireUnchanged();
    std::vector<FileStamp> stamps = external_files->stamps();
    stamps.insert(stamps.begin(), file->stamp());
    // A model that has been replaced is still whole, but the data beside it may be its successor's.
    if (stamps.size() > 1) std::ranges::for_each(stamps, RequireUnchanged);
    return stamps;
  };
  try {
    Import(bytes, external_files.get(), builder);
  } catch (const Error&) {
    checked_stamps();  // A change is the likelier cause.
    throw;
  }
  builder.set_files(checked_stamps());
}

void ImportBytes(std::string_view bytes, ModelBuilder& builder) {
  ModelBytes model(bytes);
  Import(model, nullptr, builder);
}

}  // namespace infini::engine::onnx
