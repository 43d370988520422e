#pragma once

#include <unordered_map>
#include <vector>

#include "engine/plan/value_locations.h"

namespace infini::engine {

// The memory in which a stage's results reach the caller, and the copies that bring them there.
class StageResults {
 public:
  // `device` is the model's.
  StageResults(const Program& program, const Stage& stage, Device device, ResultPlace place,
               const StageShapes& shapes, ValueLocations& locations, PlanBuilder& builder)
      : program_(program),
        stage_(stage),
        device_(device),
        place_(place),
        shapes_(shapes),
        locations_(locations),
        builder_(builder) {
    FindMakers();
  }

  ResultPlace place() const { return place_; }

  // Before the steps. If `due` is given, it gets those whose results have moved.
  void Place(const std::vector<ImportedValue>& imports, DueSteps* due);
  // The caller's own memory, if the value is a result on that device, or is only reshaped to one.
  std::optional<Placed> On(Device device, ValueId value) const;
  // After the steps. Copies each result that was not written in its place, and ends the plan.
  Plan Deliver();

 private:
  void FindMakers();
  std::optional<PlannedResult> InSpareCapacity(const Stage::Result& result,
                                               const std::vector<ImportedValue>& imports);
  Device DeviceFor(const Stage::Result& result) const;

  const Program& program_;
  const Stage& stage_;
  Device device_;
  ResultPlace place_;
  const StageShapes& shapes_;
  ValueLocations& locations_;
  PlanBuilder& builder_;
  std::vector<PlannedResult> results_;
  std::unordered_map<ValueId, size_t> result_of_;  // The first, if a value is several.
  // For a result that is a kernel's output reshaped: from that output to it, and from it to the
  // step.
  std::unordered_map<ValueId, ValueId> reshaped_to_;
  std::unordered_map<ValueId, size_t> maker_of_;
};

}  // namespace infini::engine
