#include "engine/compile/program.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "base/format.h"
#include "engine/compile/constant_store.h"
#include "engine/compile/stages.h"
#include "engine/graph/byte_key.h"

namespace infini::engine {
namespace {

bool ReadsOnlyShapes(const Node& node) {
  return !node.control && node.op->inputs[0].role == ops::Role::kShapeOnly;
}

std::unordered_set<const Node*> FindShapeNodes(const std::list<Node>& nodes) {
  std::unordered_set<const Node*> independent_of_data;
  const auto is_independent = [&](const Value* value) {
    return value == nullptr || value->constant || independent_of_data.contains(value->producer);
  };
  for (const Node& node : nodes) {
    if (node.control || node.op->has_effects) continue;
    if (ReadsOnlyShapes(node) || std::ranges::all_of(node.inputs, is_independent)) {
      independent_of_data.insert(&node);
    }
  }

  // The rest, such as an attention mask, may be large, and would weigh on every cached plan.
  std::unordered_set<const Node*> shape_nodes;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (node->control) continue;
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

// The values whose elements are read on each side, directly or through views.
struct Readers {
  std::unordered_set<const Value*> on_device;  // By its kernels.
  std::unordered_set<const Value*> elsewhere;
};

Readers FindReaders(Graph& graph, const std::unordered_set<const Node*>& shape_nodes,
                    const InfiniOpsRuntime& runtime) {
  Readers read;
  if (runtime.device().is_cpu()) return read;
  read.elsewhere.insert(graph.outputs().begin(), graph.outputs().end());
  for (const Node& node : graph.nodes() | std::views::reverse) {
    if (node.control) read.elsewhere.insert(node.inputs.begin(), node.inputs.end());
    if (node.control || shape_nodes.contains(&node)) continue;
    const bool is_view = node.op->view != nullptr;
    const bool on_device = is_view ? read.on_device.contains(node.outputs[0])
                                   : !runtime.Place(*node.op, node.signature()).device.is_cpu();
    const bool elsewhere = is_view ? read.elsewhere.contains(node.outputs[0]) : !on_device;
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const ops::Role role = node.op->ParameterAt(index).role;
      if (role == ops::Role::kShapeOperand) read.elsewhere.insert(node.inputs[index]);
      if (role != ops::Role::kData) continue;
      if (on_device) read.on_device.insert(node.inputs[index]);
      if (elsewhere) read.elsewhere.insert(node.inputs[index]);
    }
  }
  return read;
}

void RefuseFallback(const Program& program, Device device) {
  std::vector<std::string> reasons;
  const Step* first = nullptr;
  for (const Step* step : AllSteps(program)) {
    if (step->kind != StepKind::kKernel || step->placement.device == device) continue;
    if (first == nullptr) first = step;
    if (std::ranges::count(reasons, step->placement.fallback) == 0) {
      reasons.push_back(step->placement.fallback);
    }
  }
  if (first == nullptr) return;
  Fail(Error::Kind::kNoKernel,
       "fallback is off, but some steps cannot run on {}, the first being {}: {}. Allow fallback "
       "to run them on the CPU",
       device.ToString(), Describe(first->origins), Join(reasons, std::identity{}, "; "));
}

class Compiler {
 public:
  Compiler(const InfiniOpsRuntime& runtime, ConstantStore& store, CompileOptions options)
      : runtime_(runtime), store_(store), options_(options) {}

  Program Compile(Graph& graph) && {
    for (const Value* input : graph.inputs()) {
      Define(input);
    }
    const std::unordered_set<const Node*> shape_nodes = FindShapeNodes(graph.nodes());
    read_ = FindReaders(graph, shape_nodes, runtime_);
    for (const Node& node : graph.nodes()) {
      graph.TellProgress("compiling", program_.steps.size(), graph.nodes().size());
      graph.CheckInterrupt();
      WithContext([&] { return Describe(node.origins); },
                  [&] { AddStep(node, shape_nodes.contains(&node)); });
    }

    const auto input_count = std::ssize(graph.inputs());
    std::vector<Stage::Result> results;
    for (Value* output : graph.outputs()) {
      const ValueId id = Use(output, {});
      const bool is_passed = !output->is_tensor() || (graph.depth() > 0 && id < input_count);
      (is_passed ? program_.passed_outputs : results).push_back({id, program_.output_count++});
    }
    Schedule(program_, results);
    program_.allows_tiling = options_.allows_tiling;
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
    const Resident& resident = store_.Add(*value->constant, value->info, form);
    const auto [entry, is_new] =
        resident_ids_.try_emplace(&resident, static_cast<ValueId>(program_.constants.size()));
    if (is_new) program_.constants.emplace_back(resident);
    if (--value->uses == 0) value->constant.reset();
    return entry->second;
  }

  ConstantForm FormFor(const Node& node, const Step& step, size_t input) const {
    if (step.kind == StepKind::kView && input == 0 && read_.on_device.contains(node.outputs[0])) {
      return {runtime_.device()};
    }
    if (step.kind != StepKind::kKernel || step.RoleOf(input) != ops::Role::kData) return {};
    const ops::Support& support = step.placement.choice.support;
    const auto packing = std::ranges::find(support.packings, input, &ops::Packing::input);
    return {step.placement.device, support.InputAccess(input),
            packing != support.packings.end() ? &*packing : nullptr,
            node.attributes.Find("groups") != nullptr ? node.attributes.GetInt("groups") : 1};
  }

  std::vector<CompiledBody> CompileBodies(const Node& node) {
    std::vector<CompiledBody> bodies;
    for (const Body& body : node.bodies) {
      CompiledBody& compiled = bodies.emplace_back(CompiledBody{nullptr, body.failure});
      if (!body.graph) continue;
      compiled.capture_count = body.graph->capture_count();
      compiled.program = std::make_shared<Program>(
          Compiler(runtime_, store_, {false, options_.allows_tiling}).Compile(*body.graph));
    }
    return bodies;
  }

  size_t FamilyOf(const Step& step) {
    ByteKey key(step.op, step.attributes);
    key.Add(step.kind);
    key.Add(reinterpret_cast<uintptr_t>(step.placement.choice.kernel));
    key.Add(step.placement.device.is_cpu());
    return families_.try_emplace(std::move(key).Take(), families_.size()).first->second;
  }

  void AddStep(const Node& node, bool is_shape_node) {
    Step step{node.op, node.attributes, node.origins};
    if (node.control) {
      step.kind = StepKind::kControl;
      step.control.reset(new ControlStep{*node.control, CompileBodies(node), node.text});
    } else if (is_shape_node) {
      step.kind = StepKind::kShape;
    } else if (node.op->view) {
      step.kind = StepKind::kView;
      step.shares_upload = node.inputs[0]->uses > 1 && read_.on_device.contains(node.outputs[0]) &&
                           !read_.elsewhere.contains(node.outputs[0]);
    } else {
      step.placement = runtime_.Place(*node.op, node.signature());
    }
    step.family = FamilyOf(step);
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      step.inputs.push_back(Use(node.inputs[index], FormFor(node, step, index)));
    }
    for (const Value* output : node.outputs) {
      step.outputs.push_back(Define(output));
      if (options_.keeps_names) step.output_names.push_back(output->name);
    }
    program_.steps.push_back(std::move(step));
  }

  const InfiniOpsRuntime& runtime_;
  ConstantStore& store_;
  CompileOptions options_;
  Program program_;
  Readers read_;
  std::unordered_map<const Value*, ValueId> ids_;
  std::unordered_map<const Resident*, ValueId> resident_ids_;
  std::unordered_map<std::string, size_t> families_;
};

}  // namespace

Program Compile(Graph& graph, const InfiniOpsRuntime& runtime, CompileOptions options) {
  ConstantStore store(runtime, graph.budget());
  Program program = Compiler(runtime, store, options).Compile(graph);
  store.Finish();
  if (!runtime.allows_fallback()) RefuseFallback(program, runtime.device());
  return program;
}

std::vector<const Step*> AllSteps(const Program& program) {
  std::vector<const Step*> steps;
  for (const Step& step : program.steps) {
    steps.push_back(&step);
    if (!step.control) continue;
    for (const CompiledBody& body : step.control->bodies) {
      if (!body.program) continue;
      std::ranges::copy(AllSteps(*body.program), std::back_inserter(steps));
    }
  }
  return steps;
}

}  // namespace infini::engine
