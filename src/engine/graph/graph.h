// A model as a list of core operators in dependency order, for the importer and the passes.
#pragma once

#include <deque>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "infini/ops.h"

namespace infini::engine {

using ops::Array;
using ops::Dim;
using ops::Dims;
using ops::Sizes;
using rt::DataType;
using rt::Device;

// A node of the model's file.
struct Origin {
  std::string op_type;
  std::string name;

  bool operator==(const Origin&) const = default;
};

// For error messages: `Conv (node "conv1") + Relu (node "relu1")`.
std::string Describe(const std::vector<Origin>& origins);

struct Node;

struct Value {
  ops::TensorInfo info;
  std::optional<Array> constant = {};
  Node* producer = nullptr;
  // By nodes, and as an input or output of the graph.
  int64_t uses = 0;
  // Set once a rewrite has taken its place; see Graph::Refresh.
  Value* replacement = nullptr;

  DataType dtype() const { return info.dtype; }
  std::optional<int64_t> rank() const;
};

struct Node {
  const ops::Definition* op;
  ops::Attributes attributes;
  std::vector<Value*> inputs;  // Null where omitted.
  std::vector<Value*> outputs;
  std::vector<Origin> origins;
  bool is_dead = false;

  bool Is(std::string_view name) const { return op->name == name; }
  ops::Signature signature() const;
};

class Graph {
 public:
  using Position = std::list<Node>::iterator;

  // `threads` is for folding constants.
  explicit Graph(int threads) : threads_(threads) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Value* AddInput(ops::TensorInfo info);
  void AddOutput(Value* value);

  Value* Constant(Array array);
  Value* Integers(const Sizes& values);
  Value* Scalar(DataType dtype, double value);

  // Adds a use of an operator, after checking it by the operator's rules. If the results can be
  // known now, they are constants and no node is added.
  std::vector<Value*> ApplyForAll(std::string_view op, std::vector<Value*> inputs,
                                  const ops::Attributes& attributes = {});
  // The same, for the first output.
  Value* Apply(std::string_view op, std::vector<Value*> inputs,
               const ops::Attributes& attributes = {}) {
    return ApplyForAll(op, std::move(inputs), attributes)[0];
  }

  // New nodes go before `position`, and carry `origins`.
  void InsertBefore(Position position, std::vector<Origin> origins);

  // Hands the uses of `value` to `replacement`. Nodes see the change when they are refreshed.
  void Replace(Value* value, Value* replacement);
  static void Refresh(Node& node);

  // Frees what has been made or replaced since the last call and has no use. Dead nodes stay in
  // the list, so that positions remain valid, until Compact.
  void DropUnused();
  // Refreshes everything and erases dead nodes.
  void Compact();

  std::list<Node>& nodes() { return nodes_; }
  const std::vector<Value*>& inputs() const { return inputs_; }
  const std::vector<Value*>& outputs() const { return outputs_; }

 private:
  Value* NewValue(Value value);
  // Empty unless the outputs can be known now.
  std::vector<Array> Fold(const Node& node, const std::vector<ops::TensorInfo>& results) const;

  int threads_;
  std::deque<Value> values_;
  std::list<Node> nodes_;
  std::vector<Value*> inputs_;
  std::vector<Value*> outputs_;
  Position position_ = nodes_.end();
  std::vector<Origin> origins_;
  std::vector<Value*> maybe_unused_;
};

// The value of a constant with one element.
std::optional<double> ScalarOf(const Value* value);

}  // namespace infini::engine
