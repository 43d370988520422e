// What is settled once per model: each step's kernel and device, packed constants, and stages.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "engine/bridge/runtime.h"
#include "engine/graph/graph.h"

namespace infini::engine {

using ValueId = int32_t;
inline constexpr ValueId kOmitted = -1;

// A constant in the form, and on the device, that a step wants.
struct Resident {
  Binding binding;
  rt::Buffer storage;
  ops::TensorInfo info;
};

enum class StepKind {
  kKernel,
  kView,
  // Follows from shapes and constants and decides a shape, so it is computed while planning.
  kShape,
  kControl,
};

struct Program;

struct CompiledBody {
  std::shared_ptr<const Program> program;  // Null if it is known to fail.
  std::string failure = {};
  size_t capture_count = 0;
};

struct ControlStep {
  ControlFlow control;
  std::vector<CompiledBody> bodies;
  std::shared_ptr<const ops::TextOperator> text;
  mutable std::atomic<uint64_t> keys_drawn = 0;
};

struct Step {
  const ops::Definition* op;  // Null for kControl.
  ops::Attributes attributes;
  std::vector<Origin> origins;
  std::vector<ValueId> inputs = {};
  std::vector<ValueId> outputs = {};
  StepKind kind = StepKind::kKernel;
  Placement placement = {};  // For kKernel.
  // Steps with the same operator, attributes and kernel share this number, as those of repeated
  // layers do. What is planned for one then serves the next, if its operands are alike.
  size_t family = 0;
  std::shared_ptr<const ControlStep> control = {};
  // The file's names of the outputs, if the model was loaded to show its values.
  std::vector<std::string> output_names = {};
  // For kView: only the device reads it, and its input has other readers.
  bool shares_upload = false;

  ops::Role RoleOf(size_t input) const {
    return op != nullptr ? op->ParameterAt(input).role : ops::Role::kData;
  }
};

// Steps that can be planned together. A stage ends where a size depends on data that it computes.
// A control step is a stage of its own, which needs no plan.
struct Stage {
  struct Import {
    ValueId value;
    bool is_read;  // The plan depends on its elements, not only on its layout.
    bool is_last_use = false;
  };
  struct Result {
    ValueId value;
    size_t output;                    // Its position among the model's outputs.
    std::optional<size_t> step = {};  // The one that makes it.
  };

  size_t begin = 0;
  size_t end = 0;
  std::vector<Import> imports = {};  // Model inputs, and values of earlier stages, by number.
  std::vector<ValueId> exports = {};
  std::vector<Result> results = {};
  bool is_control = false;
};

struct Program {
  // One entry per value. The first values are the model's inputs.
  std::vector<std::optional<Resident>> constants;
  std::vector<Step> steps;
  std::vector<Stage> stages;
  size_t output_count = 0;
  // The outputs that are passed on as they are: sequences, optionals, and a body's own inputs.
  std::vector<Stage::Result> passed_outputs;
  // By value. Only the one reader of a tensor's data may extend it in place.
  std::vector<bool> has_one_reader;
  bool allows_tiling = false;  // See plan/tiled_chains.h.
};

struct CompileOptions {
  bool keeps_names;
  bool allows_tiling;
};

// Takes the graph's constants, and frees each as soon as its last user has its own form of it.
Program Compile(Graph& graph, const InfiniOpsRuntime& runtime, CompileOptions options);

// The steps of the program and of all its bodies, each body after its control step.
std::vector<const Step*> AllSteps(const Program& program);

}  // namespace infini::engine
