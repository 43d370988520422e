#include "engine/onnx/importer.h"

#include <map>
#include <unordered_map>

#include "base/format.h"
#include "engine/onnx/lowering.h"
#include "engine/onnx/node_order.h"

namespace infini::engine::onnx {
namespace {

// Lists them all at once, so that nobody finds them out one export at a time.
void CheckOperators(const GraphProto& graph) {
  struct Uses {
    std::string first;
    int64_t count = 0;
  };
  std::map<std::string, Uses> unknown;
  for (const NodeProto& node : graph.nodes) {
    const bool is_standard = IsStandardDomain(node.domain);
    if (is_standard && AllLowerings().contains(node.op_type)) continue;
    Uses& uses = unknown[Format("{}{}{}", is_standard ? "" : node.domain, is_standard ? "" : ".",
                                node.op_type)];
    if (uses.count++ == 0) uses.first = OriginOf(node).name;
  }
  if (unknown.empty()) return;
  const auto describe = [](const auto& entry) {
    const Uses& uses = entry.second;
    const std::string more = uses.count > 1 ? Format(" and {} more", uses.count - 1) : "";
    return Format("{} (node \"{}\"{})", entry.first, uses.first, more);
  };
  Fail(
      "it uses operators that are not supported: {}; export the model without them, or add them "
      "as CONTRIBUTING.md describes",
      Join(unknown, describe));
}

int64_t CheckedOpset(const ModelProto& model) {
  if (!model.opset) Fail("it names no version of the standard operator set; export it again");
  if (*model.opset < kOldestOpset || *model.opset > kNewestOpset) {
    Fail(
        "it uses opset {}, but {} to {} are supported; export it for one of those, or convert it "
        "with onnx.version_converter",
        *model.opset, kOldestOpset, kNewestOpset);
  }
  return *model.opset;
}

TensorSpec InputSpec(const ValueInfoProto& declared) {
  return WithContext([&] { return Format("input \"{}\"", declared.name); },
                     [&] {
                       if (!declared.is_tensor) Fail("only tensors are supported");
                       if (declared.shape && declared.shape->size() > ops::kMaxRank) {
                         Fail("its rank is above the limit of {}", ops::kMaxRank);
                       }
                       return TensorSpec{std::string(declared.name), ToDataType(declared.data_type),
                                         declared.shape};
                     });
}

// Every dynamic axis gets its own symbol, whatever its name: exporters reuse names for axes that
// differ, and a wrong equality would make a rewrite wrong.
ops::TensorInfo InfoOf(const TensorSpec& spec) {
  ops::TensorInfo info{spec.dtype};
  if (!spec.shape) return info;
  Dims& dims = info.shape.emplace();
  for (const TensorSpec::Axis& axis : *spec.shape) {
    dims.push_back(axis.size ? Dim(*axis.size) : Dim::Unknown());
  }
  return info;
}

// The type and sizes are inferred. The file supplies only the names of dynamic axes.
TensorSpec OutputSpec(const ValueInfoProto& declared, const ops::TensorInfo& info) {
  TensorSpec spec{std::string(declared.name), info.dtype, std::nullopt};
  if (!info.shape) return spec;
  std::vector<TensorSpec::Axis>& axes = spec.shape.emplace(info.shape->size());
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if ((*info.shape)[axis].is_number()) {
      axes[axis].size = (*info.shape)[axis].number();
    } else if (declared.shape && declared.shape->size() == axes.size()) {
      axes[axis].name = (*declared.shape)[axis].name;
    }
  }
  return spec;
}

class Importer {
 public:
  Importer(std::string_view bytes, Graph& graph, TensorReader& reader)
      : model_(ParseModel(bytes)), graph_(graph), reader_(reader) {}

  Interface Import() && {
    CheckOperators(model_.graph);
    const int64_t opset = CheckedOpset(model_);
    if (model_.graph.has_sparse_initializers) Fail("sparse initializers are not supported");
    if (model_.graph.outputs.empty()) Fail("its graph has no outputs; export it again");
    for (const TensorProto& initializer : model_.graph.initializers) {
      initializers_[initializer.name] = &initializer;
    }
    AddInputs();
    for (const NodeProto* node : SortNodes(model_.graph.nodes)) {
      WithContext([&] { return Describe({OriginOf(*node)}); }, [&] { Lower(*node, opset); });
    }
    for (const ValueInfoProto& declared : model_.graph.outputs) {
      Value* value = Find(declared.name);
      graph_.AddOutput(value);
      interface_.outputs.push_back(OutputSpec(declared, value->info));
    }
    graph_.Compact();
    return std::move(interface_);
  }

 private:
  void Define(std::string_view name, Value* value) {
    if (!values_.emplace(name, value).second) Fail("the value \"{}\" is defined twice", name);
  }

  // Initializers are read on first use, so an unused one costs nothing.
  Value* Find(std::string_view name) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    const auto initializer = initializers_.find(name);
    if (initializer == initializers_.end()) {
      Fail("the value \"{}\" is not an input, an initializer or the output of a node", name);
    }
    return values_[name] = graph_.Constant(reader_.Read(*initializer->second));
  }

  void AddInputs() {
    for (const ValueInfoProto& declared : model_.graph.inputs) {
      if (initializers_.contains(declared.name)) continue;
      interface_.inputs.push_back(InputSpec(declared));
      Define(declared.name, graph_.AddInput(InfoOf(interface_.inputs.back())));
    }
    // Below IR version 4, every initializer had to be listed as an input.
    if (model_.ir_version < 4) return;
    for (const ValueInfoProto& declared : model_.graph.inputs) {
      if (!initializers_.contains(declared.name)) continue;
      interface_.optional_inputs.push_back(InputSpec(declared));
      interface_.defaults.push_back(reader_.Read(*initializers_[declared.name]));
      Define(declared.name, graph_.AddInput(InfoOf(interface_.optional_inputs.back())));
    }
  }

  void Lower(const NodeProto& proto, int64_t opset) {
    std::vector<Value*> inputs;
    inputs.reserve(proto.inputs.size());
    for (const std::string_view name : proto.inputs) {
      inputs.push_back(name.empty() ? nullptr : Find(name));
    }
    graph_.InsertBefore(graph_.nodes().end(), {OriginOf(proto)});
    OnnxNode node(proto, opset, std::move(inputs), graph_, reader_);
    const Outputs outputs = AllLowerings().find(proto.op_type)->second(node);
    node.CheckAllWasRead();
    for (size_t index = 0; index < proto.outputs.size(); ++index) {
      const std::string_view name = proto.outputs[index];
      if (name.empty()) continue;
      if (index >= outputs.size()) Fail("its output {} (\"{}\") is not supported", index, name);
      if (initializers_.contains(name)) Fail("the value \"{}\" is defined twice", name);
      Define(name, outputs[index]);
    }
  }

  ModelProto model_;
  Graph& graph_;
  TensorReader& reader_;
  Interface interface_;
  std::unordered_map<std::string_view, const TensorProto*> initializers_;
  std::unordered_map<std::string_view, Value*> values_;
};

}  // namespace

Interface ImportFile(const std::filesystem::path& path, Graph& graph) {
  const MappedFile file(path);
  TensorReader reader(file, path);
  return Importer(file.bytes(), graph, reader).Import();
}

Interface ImportBytes(std::string_view bytes, Graph& graph) {
  TensorReader reader;
  return Importer(bytes, graph, reader).Import();
}

}  // namespace infini::engine::onnx
