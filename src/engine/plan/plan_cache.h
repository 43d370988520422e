#pragma once

#include <list>
#include <memory>
#include <string>

#include "engine/plan/growth.h"
#include "engine/plan/planner.h"

namespace infini::engine {

// The most recently used plans of one stage. Any thread may call it.
class PlanCache {
 public:
  PlanCache(const Program& program, const Stage& stage, const InfiniOpsRuntime& runtime)
      : program_(program), stage_(stage), runtime_(runtime) {}

  // `key` is scratch, which a caller keeps so that finding a plan allocates nothing.
  std::shared_ptr<const Plan> Get(const std::vector<ImportedValue>& imports,
                                  ResultPlace result_place, std::string& key);

 private:
  static constexpr size_t kCapacity = 32;

  struct Entry {
    std::string key;
    std::shared_ptr<const Plan> plan;
  };

  // What the last plan leaves to the next.
  struct Draft {
    PreparedSteps prepared;
    std::unique_ptr<Planner> planner;  // Null until the shapes have changed once.
    Growth growth;
  };

  std::shared_ptr<const Plan> Find(const std::string& key);
  bool IsLatestUnlikelyToRecur() const;
  Plan Make(const std::vector<ImportedValue>& imports, ResultPlace result_place,
            Draft& draft) const;
  std::list<Entry> MakeAhead(const std::vector<ImportedValue>& imports, ResultPlace result_place,
                             Draft& draft) const;

  const Program& program_;
  const Stage& stage_;
  const InfiniOpsRuntime& runtime_;
  // These are guarded by the LeafLock, which is not held while planning. A caller takes the draft
  // for that time, and any other starts afresh.
  std::list<Entry> entries_;
  size_t misses_in_a_row_ = 0;
  Draft draft_;
};

}  // namespace infini::engine
