// Collects a plan's memory and actions, and moves tensors between layouts and devices.
#pragma once

#include "engine/plan/arena.h"
#include "engine/plan/plan.h"

namespace infini::engine {

class PlanBuilder {
 public:
  // How many regions and actions come before some point.
  struct Mark {
    size_t regions = 0;
    size_t actions = 0;

    bool operator==(const Mark&) const = default;
  };

  explicit PlanBuilder(const InfiniOpsRuntime& runtime) : runtime_(runtime) {}

  Mark mark() const { return mark_; }
  // What is added from now on takes the place of what was added from there on.
  void GoTo(Mark mark) { mark_ = mark; }

  Placed Fixed(const Binding& binding);
  Placed Keep(const Array& array);
  Placed Import(size_t position, const Binding& binding, bool has_capacity);
  Placed Result(size_t position, const ops::Operand& operand, Device device);
  // Arena memory that lives from the next action to the last one that uses it.
  Placed Temporary(const ops::Operand& operand, Device device);

  // The copies that are added from now on serve this step.
  void Serve(const Step* step) { cause_ = step; }
  void Add(Action action);
  void AddNamedValue(const Step& step, size_t output, const Placed& placed);

  // A copy of `source` on `device` that satisfies `access`.
  Placed Convert(const Placed& source, Device device, ops::Access access);
  // A dense copy, on the source's device if that can make it and on the host otherwise.
  Placed Densify(const Placed& source);
  // Into a result, which is dense and row-major.
  void Deliver(const Placed& source, const Placed& target);

  // The builder can go on from there.
  Plan Finish(std::vector<Placed> exports, std::vector<PlannedResult> results);

 private:
  Address AddRegion(Region region, size_t bytes = 0);
  Address Staged(size_t bytes);
  bool CanStage(size_t bytes) const;
  void Touch(Address address);
  static Action CopyAction(Work work, const Placed& source, const Placed& target);
  std::optional<Placed> TryRelayout(const Placed& source, ops::Access access);
  bool IsBetterRearrangedOn(Device device, const Placed& source, ops::Access access) const;
  void Transfer(const Placed& source, const Placed& target);
  Placed Transfer(const Placed& source, Device device);
  void LayOutArenas();
  bool IsReplayable(const Action& action) const;
  std::vector<Segment> FindReplayable() const;
  void ListStaged(Plan& plan) const;

  const InfiniOpsRuntime& runtime_;
  const Step* cause_ = nullptr;
  Plan plan_;
  Mark mark_;
  // One per region. In the arena, the bytes are those that are set aside, which may be more.
  std::vector<Lifetime> lifetimes_;
  std::vector<size_t> bytes_;
  bool is_laid_out_ = false;
};

}  // namespace infini::engine
