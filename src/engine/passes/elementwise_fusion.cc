#include "engine/passes/elementwise_fusion.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "engine/passes/rules.h"
#include "infini/ops/schemas/reduction.h"
#include "infini/ops/strides.h"

namespace infini::engine {
namespace {

using Program = ops::ElementwiseProgram;

// Each may bring two numbers with it.
constexpr size_t kMaxFusedNodes = Program::kMaxInstructions / 3;

bool IsReduction(const Node& node) {
  constexpr std::array kReductions = {"reduce_sum", "reduce_mean", "reduce_prod", "reduce_max",
                                      "reduce_min"};
  return std::ranges::any_of(kReductions, [&](const char* op) { return node.Is(op); });
}

// The planner follows the values of short lists of integers, without a kernel.
bool IsSizeArithmetic(const Node& node) {
  const Value* result = node.outputs[0];
  const std::optional<Sizes> shape = ToSizes(result->info.shape.value());
  return shape && shape->size() <= 1 &&
         ops::TensorInfo::CanHoldValues(result->dtype(), ops::Layout::Dense(*shape).count());
}

// The value of a node's input, if it can stand in the program as a number.
std::optional<double> NumberIn(const Node& node, const Value* input) {
  const auto has_its_rank = [&](const Value* other) {
    return !other->constant && other->rank() >= input->rank();
  };
  if (!std::ranges::any_of(node.inputs, has_its_rank)) return std::nullopt;
  const std::optional<double> number = ScalarOf(input);
  const bool is_exact = number && (IsFloat(input->dtype()) || std::abs(*number) < 0x1p53);
  return is_exact ? number : std::nullopt;
}

// Elementwise nodes in the graph's order, of which only the last has readers outside.
struct FusionGroup {
  std::vector<const Node*> nodes;
  // What they read from outside, except for numbers, and how often.
  std::vector<std::pair<Value*, int64_t>> inputs;

  void AddInFront(const Node& node) {
    nodes.insert(nodes.begin(), &node);
    std::erase_if(inputs, [&](const auto& entry) { return entry.first == node.outputs[0]; });
    ptrdiff_t place = 0;
    for (Value* input : node.inputs) {
      if (NumberIn(node, input)) continue;
      const auto found = std::ranges::find(inputs, input, &std::pair<Value*, int64_t>::first);
      if (found != inputs.end()) {
        ++found->second;
      } else {
        inputs.insert(inputs.begin() + place++, {input, 1});
      }
    }
  }

  const Value* result() const { return nodes.back()->outputs[0]; }

  // Adds its nodes to a program, whose values so far have the given numbers.
  void AppendTo(Program& program, std::map<const Value*, size_t> numbers) const {
    const auto append = [&](Program::Instruction instruction) {
      program.instructions.push_back(std::move(instruction));
      return program.input_count + program.instructions.size() - 1;
    };
    for (const Node* node : nodes) {
      Program::Instruction instruction{node->op, node->attributes, {}, node->outputs[0]->dtype()};
      for (const Value* input : node->inputs) {
        const std::optional<double> number = NumberIn(*node, input);
        instruction.operands.push_back(number ? append({nullptr, {}, {}, input->dtype(), *number})
                                              : numbers.at(input));
      }
      numbers[node->outputs[0]] = append(std::move(instruction));
    }
  }

  // As a program of its own, after the `leading` inputs of the operator that takes it.
  ops::Attribute AsProgram(std::vector<Value*>& leading) const {
    Program program{inputs.size()};
    std::map<const Value*, size_t> numbers;
    for (const auto& [input, reads] : inputs) {
      numbers.emplace(input, numbers.size());
      leading.push_back(input);
    }
    AppendTo(program, numbers);
    return {"program", std::make_shared<const Program>(std::move(program))};
  }
};

class ElementwiseFuser {
 public:
  ElementwiseFuser(Graph& graph, Device::Type device, const KernelCheck& has_own_kernel)
      : graph_(graph), device_(device), has_own_kernel_(has_own_kernel) {}

  void Run() {
    std::vector<Graph::Position> positions;
    for (auto node = graph_.nodes().begin(); node != graph_.nodes().end(); ++node) {
      order_[&*node] = positions.size();
      positions.push_back(node);
    }
    for (auto position = positions.rbegin(); position != positions.rend(); ++position) {
      const Node& node = **position;
      if (node.is_dead) continue;
      graph_.InsertBefore(*position, {});
      if (IsReduction(node)) FuseIntoReduction(node);
      if (!node.is_dead && IsFusible(node)) FuseEndingWith(node);
    }
    graph_.Compact();
  }

 private:
  // A module's own operator may have a kernel, but has no place in a program.
  bool IsFusible(const Node& node) const {
    const auto is_varying = [](const Value* input) { return input != nullptr && !input->constant; };
    if (node.control || !node.op->is_elementwise || !node.outputs[0]->rank() ||
        IsSizeArithmetic(node) || std::ranges::none_of(node.inputs, is_varying)) {
      return false;
    }
    return has_own_kernel_(node) &&
           ops::ChooseKernel(*node.op, device_, node.signature()).support.is_fusible;
  }

  // A producer is looked at after all its readers, since the latest comes first.
  FusionGroup GroupEndingWith(const Node& last) const {
    FusionGroup group;
    group.AddInFront(last);
    for (size_t before = order_.at(&last); group.nodes.size() < kMaxFusedNodes;) {
      const Node* next = nullptr;
      int64_t reads_of_next = 0;
      for (const auto& [input, reads] : group.inputs) {
        const auto place = order_.find(input->producer);
        if (place == order_.end() || place->second >= before) continue;
        if (next != nullptr && place->second < order_.at(next)) continue;
        next = input->producer;
        reads_of_next = reads;
      }
      if (next == nullptr) break;
      before = order_.at(next);
      const Value* value = next->outputs[0];
      if (reads_of_next != value->uses || !IsFusible(*next) ||
          IsRepeatedIn(value->info.shape.value(), last.outputs[0]->info.shape.value())) {
        continue;
      }
      FusionGroup larger = group;
      larger.AddInFront(*next);
      if (larger.inputs.size() <= Program::kMaxInputs) group = std::move(larger);
    }
    return group;
  }

  // `fused` stands for the nodes, of which the last is replaced, if the device has a kernel for it.
  bool TryToReplace(const std::vector<const Node*>& nodes, Value* fused) {
    const bool is_served = fused->producer != nullptr && has_own_kernel_(*fused->producer);
    if (is_served) {
      for (const Node* node : nodes) {
        AddOrigins(*fused->producer, *node);
      }
      graph_.Replace(nodes.back()->outputs[0], fused);
    }
    graph_.DropUnused();
    return is_served;
  }

  void FuseIntoReduction(const Node& reduction) {
    const Value* input = InputOf(reduction);
    if (input->uses != 1 || input->producer == nullptr || !IsFusible(*input->producer) ||
        !has_own_kernel_(reduction)) {
      return;
    }
    FusionGroup group = GroupEndingWith(*input->producer);
    Value* axes = reduction.inputs[schema::Reduce::kAxes];
    std::vector<Value*> inputs = {axes != nullptr ? axes : graph_.Integers({})};
    ops::Attributes attributes = reduction.attributes;
    attributes.Set({"reduction", reduction.op->name});
    attributes.Set(group.AsProgram(inputs));
    group.nodes.push_back(&reduction);
    TryToReplace(group.nodes, graph_.Apply(schema::FusedReduce::kName, inputs, attributes));
  }

  void FuseEndingWith(const Node& last) {
    const FusionGroup group = GroupEndingWith(last);
    for (const auto& [input, reads] : group.inputs) {
      if (reads == input->uses && TryAsActivation(group, input)) return;
    }
    if (group.nodes.size() == 1) return;
    std::vector<Value*> inputs;
    const ops::Attribute program = group.AsProgram(inputs);
    TryToReplace(group.nodes, graph_.Apply(schema::FusedElementwise::kName, inputs, {program}));
  }

  // The operator's own activation, if it has one, as the program's first instruction.
  static void AppendActivation(const Node& producer, Program& program) {
    const std::string& name = producer.attributes.GetString("activation");
    if (name.empty()) return;
    const ops::Definition& op = ops::FindOperator(name);
    ops::Attributes attributes;
    auto parameter = producer.attributes.GetFloats("activation_parameters").begin();
    for (const ops::Attribute& declared : op.attributes) {
      attributes.Set({declared.name, *parameter++});
    }
    program.instructions.push_back({&op, attributes, {0}, DataType::kFloat32});
  }

  // Beside `result`, the group may read constants that vary by channel, and one residual.
  bool TryAsActivation(const FusionGroup& group, const Value* result) {
    const Node* producer = result->producer;
    const auto is_float32 = [](const auto& entry) {
      return entry.first->dtype() == DataType::kFloat32;
    };
    if (producer == nullptr || producer->control || !producer->op->epilogue ||
        group.result()->dtype() != DataType::kFloat32 ||
        !std::ranges::all_of(group.inputs, is_float32) ||
        result->info.shape != group.result()->info.shape || producer->inputs[0]->rank() < 2 ||
        (producer->Is("matmul") && producer->inputs[1]->rank() < 2)) {
      return false;
    }
    const auto& [channel_axis, residual_input] = *producer->op->epilogue;
    const size_t axis = ops::ResolveAxis(channel_axis, result->info.shape.value().size());
    std::vector<Value*> inputs = producer->inputs;
    std::vector<const Value*> operands = {result};
    Program program{group.inputs.size()};
    for (const auto& [input, reads] : group.inputs) {
      if (input == result) continue;
      if (const Value* list = AlongAxis(graph_, input, result, axis);
          list != nullptr && list->constant) {
        const Array numbers = Array::CopyOf(list->constant->Read().view);
        const auto* first = static_cast<const float*>(numbers.view.data());
        program.channel_lists.emplace_back(first, first + list->constant->count());
        operands.push_back(input);
      } else if (residual_input && inputs[*residual_input] == nullptr &&
                 input->info.shape == result->info.shape) {
        inputs[*residual_input] = input;
        operands.insert(operands.begin() + 1, input);
      } else {
        return false;
      }
    }
    if (program.channel_lists.size() > Program::kMaxChannelLists) return false;

    std::map<const Value*, size_t> numbers;
    for (const Value* operand : operands) {
      numbers.emplace(operand, numbers.size());
    }
    AppendActivation(*producer, program);
    if (!program.instructions.empty()) numbers[result] = program.input_count;
    group.AppendTo(program, numbers);
    ops::Attributes attributes = producer->attributes;
    attributes.Set({"activation", ops::kProgramActivation});
    attributes.Set({"activation_parameters", ops::Floats{}});
    attributes.Set({"program", std::make_shared<const Program>(std::move(program))});
    Value* fused = graph_.Apply(producer->op->name, inputs, attributes);
    if (fused->producer != nullptr) fused->producer->allows_winograd = producer->allows_winograd;
    std::vector<const Node*> nodes = group.nodes;
    nodes.insert(nodes.begin(), producer);
    return TryToReplace(nodes, fused);
  }

  Graph& graph_;
  Device::Type device_;
  const KernelCheck& has_own_kernel_;
  std::unordered_map<const Node*, size_t> order_;  // Of the nodes that were there at the start.
};

}  // namespace

void FuseElementwise(Graph& graph, Device::Type device, const KernelCheck& has_own_kernel) {
  ElementwiseFuser(graph, device, has_own_kernel).Run();
}

}  // namespace infini::engine
