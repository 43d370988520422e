// A model as a list of core operators in dependency order, for the importer and the passes.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/graph/constant_tensor.h"
#include "engine/graph/folding.h"
#include "engine/graph/load_budget.h"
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

class Graph;
struct Node;

struct ValueType {
  // Of the tensor. In a sequence or an optional, only the sizes that are numbers hold for all.
  ops::TensorInfo info;
  bool is_sequence = false;
  bool is_optional = false;
  // It holds no tensor, so its shape says nothing.
  bool is_vacant = false;

  bool is_tensor() const { return !is_sequence && !is_optional; }
  DataType dtype() const { return info.dtype; }
  std::optional<int64_t> rank() const;
};

struct Value : ValueType {
  Graph* graph = nullptr;
  std::optional<ConstantTensor> constant = {};
  Node* producer = nullptr;
  // By nodes, and as an input or output of the graph.
  int64_t uses = 0;
  // Set once a rewrite has taken its place; see Graph::Refresh.
  Value* replacement = nullptr;
  // In the model's file, if it is the result of a node there.
  std::string name = {};
  // During the import, a map is the list of its values, and maps are a matrix. These are the keys.
  Value* map_keys = nullptr;

  // For keep_float32.h, during the import: a half tensor's float32 form from before it was rounded,
  // and the one that was made from it.
  Value* unrounded = nullptr;
  Value* widened = nullptr;
  // The half type that it has in the file, if it was widened from one.
  std::optional<DataType> stored_type = {};
};

// Steps that have no plan, since only a run can tell what they do or how much they give.
// control_flow.h, sequences.h and text.h make these.
enum class ControlFlow {
  kIf,
  kLoop,
  kMakeSequence,
  kSplitToSequence,
  kInsert,
  kErase,
  kElementAt,
  kLength,
  kJoin,
  kWrap,
  kHasValue,
  kUnwrap,
  kNextKey,
  kText,
};

std::string_view NameOf(ControlFlow control);

// A branch or a loop's body. One that is known to fail has no graph, and the reason instead.
struct Body {
  std::shared_ptr<Graph> graph;
  std::string failure = {};
};

// A use of an operator or, if `op` is null, of a control.
struct Node {
  const ops::Definition* op;
  ops::Attributes attributes;
  // Null where omitted. A control's own are followed by what each of its bodies captures.
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
  std::vector<Origin> origins;
  std::optional<ControlFlow> control = {};
  std::vector<Body> bodies = {};
  bool allows_winograd = false;  // As in ops::Signature. The optimiser sets it last.
  bool is_dead = false;
  std::shared_ptr<const ops::TextOperator> text = {};  // For ControlFlow::kText.

  bool Is(std::string_view name) const { return op != nullptr && op->name == name; }
  // Its operator has effects, or one in its bodies has.
  bool HasEffects() const;
  ops::Signature signature() const;
};

class Graph {
 public:
  using Position = std::list<Node>::iterator;

  // `threads` is for folding constants. `check_interrupt` is as in LoadOptions.
  explicit Graph(int threads, std::function<void()> check_interrupt = {})
      : Graph(std::make_shared<Shared>(threads, std::move(check_interrupt))) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  // A graph that may use the values of this one and of those around it.
  std::shared_ptr<Graph> NewBody(bool is_retry = false);
  // How many of it and those around it are a repeated attempt at a body.
  int retries() const { return retries_; }
  int threads() const { return shared_->threads; }
  LoadBudget& budget() { return shared_->budget; }
  // The strings of the model's constants. The pool is null until it has been asked for.
  ops::StringPool& strings();
  std::shared_ptr<const ops::StringPool> string_pool() const { return shared_->strings; }
  // Adding a node and moving the position both call it, so most work on a graph need not.
  void CheckInterrupt() const;
  // As LoadOptions::on_progress. A body's progress is not told.
  using Progress = std::function<void(std::string_view phase, size_t done, size_t total)>;
  void set_on_progress(Progress on_progress) { on_progress_ = std::move(on_progress); }
  void TellProgress(std::string_view phase, size_t done, size_t total) const {
    if (on_progress_) on_progress_(phase, done, total);
  }
  // How many graphs lie around it.
  int depth() const { return depth_; }
  // The same value in this graph. One from outside becomes a constant or a further input.
  Value* Capture(Value* value);

  Value* AddInput(ValueType type);
  void AddOutput(Value* value);
  void SetOutput(size_t index, Value* value);

  Value* Constant(ConstantTensor tensor);
  // A constant of a half type as float32, by a cast that is not folded.
  Value* WidenedLater(ConstantTensor tensor);
  Value* Integers(const Sizes& values);
  // For strings, only 0 will do, as the empty one.
  Value* Scalar(DataType dtype, double value);

  // Adds a use of an operator, after checking it by the operator's rules. If the results can be
  // known now, they are constants and no node is added. That is up to the budget, so constant
  // inputs do not promise constant results.
  std::vector<Value*> ApplyForAll(std::string_view op, std::vector<Value*> inputs,
                                  const ops::Attributes& attributes = {});
  // The same, for the first output.
  Value* Apply(std::string_view op, std::vector<Value*> inputs,
               const ops::Attributes& attributes = {}) {
    return ApplyForAll(op, std::move(inputs), attributes)[0];
  }

  // Until this is called, dequantising a constant weight adds a node, so that passes can hand the
  // weight to its reader as it is stored. It holds for all bodies.
  void StartFoldingDequantization() { shared_->folder.StartFoldingDequantization(); }

  // While this is set, ApplyForAll and Apply compute half types in float32. It holds for all
  // bodies.
  void set_keeps_float32(bool keeps) { shared_->keeps_float32 = keeps; }
  // For a lowering that has another form for other devices. No device has any until it is set.
  void set_device(Device::Type device) { shared_->device = device; }
  bool DeviceHasKernel(std::string_view op) const {
    return shared_->device &&
           !ops::ListImplementations(ops::FindOperator(op), *shared_->device).empty();
  }

  // ApplyForAll, as if set_keeps_float32 had not been called.
  std::vector<Value*> ApplyAsGiven(const ops::Definition& op, std::vector<Value*> inputs,
                                   const ops::Attributes& attributes);

  std::vector<Value*> AddControlFlow(ControlFlow control, std::vector<Value*> inputs,
                                     const std::vector<ValueType>& outputs,
                                     ops::Attributes attributes = {},
                                     std::vector<Body> bodies = {});

  const std::vector<Origin>& origins() const { return origins_; }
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
  // The captured ones come last.
  std::vector<Value*> inputs() const;
  size_t capture_count() const { return captured_.size(); }
  const std::vector<Value*>& outputs() const { return outputs_; }

 private:
  // By a graph and all its bodies.
  struct Shared {
    Shared(int threads, std::function<void()> check_interrupt)
        : threads(threads), check_interrupt(std::move(check_interrupt)) {}

    int threads;
    std::function<void()> check_interrupt;
    bool keeps_float32 = false;
    std::optional<Device::Type> device;
    std::shared_ptr<ops::StringPool> strings;
    LoadBudget budget;
    Folder folder{budget, threads};
  };

  explicit Graph(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {}

  Value* NewValue(ValueType type);
  std::vector<Value*> Insert(Node node, const std::vector<ValueType>& outputs);
  // Empty unless the outputs can be known now.
  std::vector<ConstantTensor> Fold(const Node& node,
                                   const std::vector<ops::TensorInfo>& results) const;

  std::shared_ptr<Shared> shared_;
  Progress on_progress_;
  Graph* parent_ = nullptr;
  int depth_ = 0;
  int retries_ = 0;
  std::vector<Value*> captured_;  // Values of the parent, and their counterparts here.
  std::unordered_map<const Value*, Value*> counterparts_;
  std::deque<Value> values_;
  std::list<Node> nodes_;
  std::vector<Value*> inputs_;
  std::vector<Value*> outputs_;
  Position position_ = nodes_.end();
  std::vector<Origin> origins_;
  std::vector<Value*> maybe_unused_;
};

// Visits every body, innermost first, and then the graph.
void ForEachGraph(Graph& graph, const std::function<void(Graph&)>& visit);

// The value of a constant with one element.
std::optional<double> ScalarOf(const Value* value);

}  // namespace infini::engine
