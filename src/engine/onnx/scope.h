// The names of one ONNX graph or function call, and the import of its nodes.
#pragma once

#include <unordered_map>
#include <variant>

#include "engine/onnx/operator_set.h"

namespace infini::engine::onnx {

// What all scopes of a model share.
struct ImportState {
  const OperatorSet operators;
  TensorReader& reader;
  int depth = 0;
};

// A call of a function, or the model itself.
struct Call {
  int64_t opset;
  std::vector<BoundAttribute> attributes = {};
  std::string prefix = {};  // For the names of its nodes.
};

class Scope {
 public:
  // Names that are not defined here are sought in `outer`, which may be null.
  Scope(ImportState& state, const Call& call, Graph& graph, Scope* outer);
  ~Scope() { --state_.depth; }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  // They are read on first use, so an unused one costs nothing.
  void AddInitializers(const GraphProto& proto);
  bool HasInitializer(std::string_view name) const { return initializers_.contains(name); }
  // For one that must be known at load.
  Array ReadInitializer(std::string_view name);

  // An input hides an initializer of its name. The value is null for an omitted one.
  void DefineInput(std::string_view name, Value* value);
  // As a value of this scope's graph, or null.
  Value* Find(std::string_view name);
  // The same, for a value that must be there.
  Value* FindOutput(std::string_view name);

  void ImportNodes(const std::vector<NodeProto>& nodes);
  // Imports a graph that was written in this scope into `target`, and gives its outputs.
  Terms ImportBody(const GraphProto& proto, Graph& target, const Terms& inputs);

 private:
  using Initializer = std::variant<const TensorProto*, const SparseTensorProto*>;

  Value* Read(const Initializer& initializer);
  std::vector<BoundAttribute> BindAttributes(const NodeProto& node);
  Terms FindInputs(const NodeProto& node);
  void ImportNode(const NodeProto& proto, const Origin& origin);
  Terms Inline(const FunctionProto& function, const Terms& inputs, Call call);

  ImportState& state_;
  const Call& call_;
  Graph& graph_;
  Scope* outer_;
  std::unordered_map<std::string_view, Initializer> initializers_;
  std::unordered_map<std::string_view, Value*> values_;
  // Outputs that no lowering gives, and what they are. Only reading one is an error.
  std::unordered_map<std::string_view, std::string> unsupported_;
};

}  // namespace infini::engine::onnx
