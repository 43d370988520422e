#pragma once

#include <deque>
#include <vector>

#include "engine/compile/program.h"
#include "engine/plan/datum.h"

namespace infini::engine {

// The values that pass between the stages of a run. A value keeps its slot from run to run, so only
// the first run allocates. References stay valid.
class LiveValues {
 public:
  explicit LiveValues(size_t value_count) : slot_of_(value_count) {}

  Datum& at(ValueId value) { return *slot_of_[value]; }

  Datum& Set(ValueId value, Datum&& datum) {
    Datum*& slot = slot_of_[value];
    if (slot == nullptr) slot = &slots_.emplace_back();
    filled_.push_back(slot);
    return *slot = std::move(datum);
  }

  void Drop(ValueId value) {
    if (Datum* slot = slot_of_[value]) Release(*slot);
  }

  void Clear() {
    for (Datum* slot : filled_) {
      Release(*slot);
    }
    filled_.clear();
  }

 private:
  static void Release(Datum& datum) {
    datum.tensor.reset();
    datum.storage = {};
    datum.lease.reset();
    datum.sequence.reset();
  }

  std::vector<Datum*> slot_of_;
  std::deque<Datum> slots_;
  std::vector<Datum*> filled_;
};

}  // namespace infini::engine
