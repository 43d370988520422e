#pragma once

#include <vector>

#include "engine/compile/by_value.h"

namespace infini::engine {

// The steps of a stage that a change of its imports has reached. Steps go by their index in the
// program.
class DueSteps {
 public:
  DueSteps(const Program& program, const Stage& stage)
      : begin_(stage.begin), is_due_(stage.end - stage.begin), users_(program, stage) {
    for (size_t index = stage.begin; index < stage.end; ++index) {
      for (const ValueId input : program.steps[index].inputs) {
        if (input != kOmitted) users_[input].push_back(index);
      }
    }
  }

  bool Has(size_t step) const { return is_due_[step - begin_]; }
  void Add(size_t step) { is_due_[step - begin_] = true; }
  void Clear() { is_due_.assign(is_due_.size(), false); }

  void AddUsersOf(ValueId value) {
    for (const size_t step : users_[value]) {
      Add(step);
    }
  }

 private:
  size_t begin_;
  std::vector<bool> is_due_;
  ByValue<rt::SmallVector<size_t>> users_;
};

}  // namespace infini::engine
