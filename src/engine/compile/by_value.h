#pragma once

#include <unordered_map>
#include <vector>

#include "engine/compile/program.h"

namespace infini::engine {

// Something for each value that a stage makes or uses. References to it stay valid.
//
// A decoder is planned anew for each token, after its weights have swept the caches, so the stage's
// own values lie in the order of their steps.
template <typename T>
class ByValue {
 public:
  ByValue(const Program& program, const Stage& stage) {
    if (stage.begin == stage.end) return;
    first_ = stage.begin == 0 ? 0 : program.steps[stage.begin].outputs.front();
    own_.resize(program.steps[stage.end - 1].outputs.back() + 1 - first_);
  }

  T& operator[](ValueId value) { return IsOwn(value) ? own_[value - first_] : others_[value]; }

  const T& at(ValueId value) const {
    return IsOwn(value) ? own_[value - first_] : others_.at(value);
  }

 private:
  bool IsOwn(ValueId value) const { return value >= first_ && value - first_ < std::ssize(own_); }

  ValueId first_ = 0;
  std::vector<T> own_;
  std::unordered_map<ValueId, T> others_;
};

}  // namespace infini::engine
