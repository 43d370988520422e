#pragma once

#include <list>
#include <memory>
#include <string>

#include "engine/exec/planner.h"

namespace infini::engine {

// The most recently used plans of one stage. Any thread may call it.
class PlanCache {
 public:
  PlanCache(const Program& program, const Stage& stage, const InfiniOpsRuntime& runtime)
      : program_(program),
        stage_(stage),
        runtime_(runtime),
        last_prepared_(stage.end - stage.begin) {}

  std::shared_ptr<const Plan> Get(const std::vector<ImportedValue>& imports,
                                  ResultPlace result_place);

 private:
  static constexpr size_t kCapacity = 32;

  struct Entry {
    std::string key;
    std::shared_ptr<const Plan> plan;
  };

  std::shared_ptr<const Plan> Find(const std::string& key);

  const Program& program_;
  const Stage& stage_;
  const InfiniOpsRuntime& runtime_;
  // Both are guarded by the LeafLock, which is not held while planning.
  std::list<Entry> entries_;
  PreparedSteps last_prepared_;
};

}  // namespace infini::engine
