// The first half of planning a stage: every value's shape, and the results of shape steps.
#pragma once

#include <unordered_map>

#include "engine/exec/program.h"

namespace infini::engine {

// One of a stage's imports, as it arrives in a run.
struct ImportedValue {
  const Binding* binding;
  std::optional<Array> elements;  // A dense copy, if the stage reads it.
};

class StageShapes {
 public:
  // Throws Error, with the node, if the shapes break an operator's rules.
  StageShapes(const Program& program, const Stage& stage,
              const std::vector<ImportedValue>& imports);

  const ops::TensorInfo& info(ValueId value) const;
  Sizes shape(ValueId value) const { return ToSizes(info(value).shape.value()).value(); }
  // For a constant, an import that is read, or the output of a shape step.
  Array elements(ValueId value) const;

 private:
  struct Entry {
    ops::TensorInfo info;
    std::optional<Array> elements = {};
  };

  void Infer(const Step& step);
  std::vector<Array> Evaluate(const Step& step) const;

  const Program& program_;
  std::unordered_map<ValueId, Entry> entries_;
};

// The shape of each of the program's outputs, where it follows from the layouts of its inputs.
// Throws Error if those break an operator's rules.
std::vector<std::optional<Sizes>> OutputShapes(const Program& program,
                                               const std::vector<std::optional<Binding>>& inputs);

}  // namespace infini::engine
