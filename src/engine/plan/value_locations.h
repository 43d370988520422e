#pragma once

#include <vector>

#include "engine/plan/plan_builder.h"
#include "engine/plan/shapes.h"

namespace infini::engine {

// Where each value of a stage is: the original, and its copies in other layouts or on other
// devices.
class ValueLocations {
 public:
  ValueLocations(const Program& program, const Stage& stage, StageShapes& shapes,
                 PlanBuilder& builder)
      : program_(program), shapes_(shapes), builder_(builder), copies_(program, stage) {}

  // From now on, a change to a value's locations makes the steps that read it due.
  void ReportChangesTo(DueSteps& due) { due_ = &due; }
  // Turns order the copies. The imports have turn 0, a step one more than its index, and the
  // results the last.
  void StartTurn(size_t turn) { turn_ = turn; }

  void Define(ValueId value, const Placed& placed);
  void Forget(ValueId value) { copies_[value].clear(); }
  // So that a step that is planned again finds what it found the first time.
  void ForgetLaterCopies(ValueId value);

  const Placed& Original(ValueId value) { return CopiesOf(value).front().placed; }
  // The original is number 0. Asking for one past the last adds a dense copy.
  const Placed& CopyNumber(ValueId value, size_t number);
  // A copy on `device` that satisfies `access`. It adds one if there is none.
  Placed Fit(ValueId value, Device device, ops::Access access);

 private:
  struct Copy {
    Placed placed;
    size_t turn;  // In which it was made.
  };

  std::vector<Copy>& CopiesOf(ValueId value);
  void NoteChange(ValueId value) {
    if (due_ != nullptr) due_->AddUsersOf(value);
  }

  const Program& program_;
  StageShapes& shapes_;
  PlanBuilder& builder_;
  ByValue<std::vector<Copy>> copies_;
  size_t turn_ = 0;
  DueSteps* due_ = nullptr;
};

}  // namespace infini::engine
