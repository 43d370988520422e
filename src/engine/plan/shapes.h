// The first half of planning a stage: every value's shape, and the results of shape steps.
#pragma once

#include "engine/plan/datum.h"
#include "engine/plan/due_steps.h"

namespace infini::engine {

// One of a stage's imports, as it arrives in a run.
struct ImportedValue {
  const Binding* binding;
  std::optional<Array> elements;  // A dense copy, if the stage reads it.
  std::optional<SpareCapacity> capacity = {};
};

class StageShapes {
 public:
  // Throws Error, with the node, if the shapes break an operator's rules.
  StageShapes(const Program& program, const Stage& stage,
              const std::vector<ImportedValue>& imports);

  // Moves on to other imports, and gives the values whose shapes or elements have changed. Their
  // users become due. After an Error it is of no further use.
  std::vector<ValueId> Update(const Stage& stage, const std::vector<ImportedValue>& imports,
                              DueSteps& due);

  const ops::TensorInfo& info(ValueId value) const;
  Sizes shape(ValueId value) const { return ToSizes(info(value).shape.value()).value(); }
  ops::Operand DenseOperand(ValueId value) const {
    return {info(value).dtype, ops::Layout::Dense(shape(value))};
  }
  // For a constant, an import that is read, or the output of a shape step.
  Array elements(ValueId value) const;

 private:
  struct Entry {
    ops::TensorInfo info;
    std::shared_ptr<const Array> elements = {};
    bool depends_on_data = false;  // And not only on what is known of the inputs.
  };

  static Entry EntryOf(const ImportedValue& import);
  static Entry EntryOf(ops::TensorInfo info, Array elements);
  bool HaveLikeInputs(const Step& first, const Step& second) const;
  std::vector<Entry> Infer(const Step& step) const;
  std::vector<Array> Evaluate(const Step& step) const;

  const Program& program_;
  ByValue<Entry> entries_;
};

// The shape of each of the program's outputs, where it follows from the layouts of its inputs.
// Throws Error if those break an operator's rules.
std::vector<std::optional<Sizes>> OutputShapes(const Program& program,
                                               const std::vector<std::optional<Binding>>& inputs);

}  // namespace infini::engine
