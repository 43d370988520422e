// What is settled once per model: each step's kernel and device, packed constants, and stages.
#pragma once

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
};

struct Step {
  const ops::Definition* op;
  ops::Attributes attributes;
  std::vector<Origin> origins;
  std::vector<ValueId> inputs = {};
  std::vector<ValueId> outputs = {};
  StepKind kind = StepKind::kKernel;
  Placement placement = {};  // For kKernel.

  ops::Role RoleOf(size_t input) const { return op->ParameterAt(input).role; }
};

// Steps that can be planned together. A stage ends where a size depends on data that it computes.
struct Stage {
  struct Import {
    ValueId value;
    bool is_read;  // The plan depends on its elements, not only on its layout.
    bool is_last_use = false;
  };
  struct Result {
    ValueId value;
    size_t output;  // Its position among the model's outputs.
  };

  size_t begin = 0;
  size_t end = 0;
  std::vector<Import> imports = {};  // Model inputs, and values of earlier stages.
  std::vector<ValueId> exports = {};
  std::vector<Result> results = {};
};

struct Program {
  // One entry per value. The first values are the model's inputs.
  std::vector<std::optional<Resident>> constants;
  std::vector<Step> steps;
  std::vector<Stage> stages;
  size_t output_count = 0;
};

// Takes the graph's constants, and frees each as soon as its last user has its own form of it.
Program Compile(Graph& graph, const InfiniOpsRuntime& runtime);

}  // namespace infini::engine
