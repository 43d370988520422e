#include "engine/exec/program.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/format.h"
#include "engine/exec/constant_store.h"
#include "engine/exec/stages.h"

namespace infini::engine {
namespace {

bool ReadsOnlyShapes(const Node& node) { return node.op->inputs[0].role == ops::Role::kShapeOnly; }

std::unordered_set<const Node*> FindShapeNodes(const std::list<Node>& nodes) {
  std::unordered_set<const Node*> independent_of_data;
  const auto is_independent = [&](const Value* value) {
    return value == nullptr || value->constant || independent_of_data.contains(value->producer);
  };
  for (const Node& node : nodes) {
    if (ReadsOnlyShapes(node) || std::ranges::all_of(node.inputs, is_independent)) {
      independent_of_data.insert(&node);
    }
  }

  // The rest, such as an attention mask, may be large, and would weigh on every cached plan.
  std::unordered_set<const Node*> shape_nodes;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (ReadsOnlyShapes(*node)) shape_nodes.insert(&*node);
    for (size_t index = 0; index < node->inputs.size(); ++index) {
      const Value* input = node->inputs[index];
      const ops::Role role = node->op->ParameterAt(index).role;
      const bool decides_shape = role == ops::Role::kShapeOperand ||
                                 (role == ops::Role::kData && shape_nodes.contains(&*node));
      if (input != nullptr && decides_shape && independent_of_data.contains(input->producer)) {
        shape_nodes.insert(input->producer);
      }
    }
  }
  return shape_nodes;
}

void RefuseFallback(const std::vector<Step>& steps, Device device) {
  std::vector<std::string> reasons;
  const Step* first = nullptr;
  for (const Step& step : steps) {
    if (step.kind != StepKind::kKernel || step.placement.device == device) continue;
    if (first == nullptr) first = &step;
    if (std::ranges::count(reasons, step.placement.fallback) == 0) {
      reasons.push_back(step.placement.fallback);
    }
  }
  if (first == nullptr) return;
  Fail(
      "fallback is off, but some steps cannot run on {}, the first being {}: {}. Allow fallback "
      "to run them on the CPU",
      device.ToString(), Describe(first->origins), Join(reasons, std::identity{}, "; "));
}

class Compiler {
 public:
  explicit Compiler(const InfiniOpsRuntime& runtime)
      : runtime_(runtime), store_(runtime, program_.constants) {}

  Program Compile(Graph& graph) && {
    for (const Value* input : graph.inputs()) {
      Define(input);
    }
    const std::unordered_set<const Node*> shape_nodes = FindShapeNodes(graph.nodes());
    for (const Node& node : graph.nodes()) {
      WithContext([&] { return Describe(node.origins); },
                  [&] { AddStep(node, shape_nodes.contains(&node)); });
    }
    if (!runtime_.allows_fallback()) RefuseFallback(program_.steps, runtime_.device());

    std::vector<ValueId> outputs;
    outputs.reserve(graph.outputs().size());
    for (Value* output : graph.outputs()) {
      outputs.push_back(Use(output, {}));
    }
    program_.output_count = outputs.size();
    program_.stages = CutIntoStages(program_, outputs);
    return std::move(program_);
  }

 private:
  ValueId Define(const Value* value) {
    program_.constants.emplace_back();
    return ids_[value] = static_cast<ValueId>(program_.constants.size() - 1);
  }

  ValueId Use(Value* value, const ConstantForm& form) {
    if (value == nullptr) return kOmitted;
    if (!value->constant) return ids_.at(value);
    const ValueId id = store_.Add(*value->constant, value->info, form);
    if (--value->uses == 0) value->constant.reset();
    return id;
  }

  static ConstantForm FormFor(const Step& step, size_t input) {
    if (step.kind != StepKind::kKernel || step.RoleOf(input) != ops::Role::kData) return {};
    const ops::Support& support = step.placement.choice.support;
    const auto packing = std::ranges::find(support.packings, input, &ops::Packing::input);
    return {step.placement.device, support.InputAccess(input),
            packing != support.packings.end() ? &*packing : nullptr};
  }

  void AddStep(const Node& node, bool is_shape_node) {
    Step step{node.op, node.attributes, node.origins};
    if (is_shape_node) {
      step.kind = StepKind::kShape;
    } else if (node.op->view) {
      step.kind = StepKind::kView;
    } else {
      step.placement = runtime_.Place(*node.op, node.signature());
    }
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      step.inputs.push_back(Use(node.inputs[index], FormFor(step, index)));
    }
    for (const Value* output : node.outputs) {
      step.outputs.push_back(Define(output));
    }
    program_.steps.push_back(std::move(step));
  }

  const InfiniOpsRuntime& runtime_;
  Program program_;
  ConstantStore store_;
  std::unordered_map<const Value*, ValueId> ids_;
};

}  // namespace

Program Compile(Graph& graph, const InfiniOpsRuntime& runtime) {
  return Compiler(runtime).Compile(graph);
}

}  // namespace infini::engine
