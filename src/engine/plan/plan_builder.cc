#include "engine/plan/plan_builder.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/format.h"

namespace infini::engine {
namespace {

// Pinned memory is scarce. Beyond this, the driver copies through its own.
constexpr size_t kMaxStagedBytes = size_t{64} << 20;

size_t WithHeadroom(size_t bytes) { return bytes + bytes / 8 + 1024; }

}  // namespace

Address PlanBuilder::AddRegion(Region region, size_t bytes) {
  const size_t index = mark_.regions++;
  if (index == plan_.regions.size()) {
    plan_.regions.push_back(std::move(region));
    lifetimes_.push_back({bytes, mark_.actions, mark_.actions});
    bytes_.push_back(bytes);
    is_laid_out_ = false;
    return {static_cast<int32_t>(index)};
  }

  // Steps that are not planned again may use it too, so its life never gets shorter.
  Region& old = plan_.regions[index];
  Lifetime& lifetime = lifetimes_[index];
  if (old.kind == Region::Kind::kStaged) plan_.staged_bytes -= bytes_[index];
  const bool is_alike =
      old.kind == region.kind && old.device == region.device && lifetime.first == mark_.actions;
  const bool fits = bytes <= lifetime.bytes && lifetime.bytes <= WithHeadroom(WithHeadroom(bytes));
  if (is_alike && region.kind == Region::Kind::kArena) region.position = old.position;
  if (!is_alike || (region.kind == Region::Kind::kArena && !fits)) {
    // A tensor that grows by a little is likely to go on like that.
    const bool creeps = bytes > bytes_[index] && bytes <= WithHeadroom(bytes_[index]);
    lifetime = {creeps ? WithHeadroom(bytes) : bytes, mark_.actions,
                std::max(lifetime.last, mark_.actions)};
    is_laid_out_ = false;
  }
  old = std::move(region);
  bytes_[index] = bytes;
  return {static_cast<int32_t>(index)};
}

Placed PlanBuilder::Fixed(const Binding& binding) {
  return {binding.operand, binding.device,
          AddRegion({Region::Kind::kFixed, binding.device, binding.data})};
}

Placed PlanBuilder::Keep(const Array& array) {
  Placed placed = Fixed(Binding::Of(array.view));
  plan_.regions[placed.address.region].storage = array.storage;
  return placed;
}

Placed PlanBuilder::Import(size_t position, const Binding& binding, bool has_capacity) {
  Region region{Region::Kind::kImport, binding.device, nullptr, position};
  region.is_held = has_capacity && !binding.device.is_cpu();
  return {binding.operand, binding.device, AddRegion(region)};
}

Placed PlanBuilder::Result(size_t position, const ops::Operand& operand, Device device) {
  return {operand, device, AddRegion({Region::Kind::kResult, device, nullptr, position})};
}

Placed PlanBuilder::Temporary(const ops::Operand& operand, Device device) {
  const ops::Span span(operand);
  Address address = AddRegion({Region::Kind::kArena, device}, span.bytes);
  address.offset = -span.begin;
  return {operand, device, address};
}

Address PlanBuilder::Staged(size_t bytes) {
  bytes = RoundUp(bytes, rt::Driver::kAlignment);
  const Address address = AddRegion({Region::Kind::kStaged}, bytes);
  plan_.staged_bytes += bytes;
  return address;
}

bool PlanBuilder::CanStage(size_t bytes) const {
  return runtime_.stages_transfers() && plan_.staged_bytes + bytes <= kMaxStagedBytes;
}

void PlanBuilder::Touch(Address address) {
  if (address.region == Address::kNowhere || lifetimes_[address.region].last >= mark_.actions)
    return;
  lifetimes_[address.region].last = mark_.actions;
  is_laid_out_ = false;
}

void PlanBuilder::Add(Action action) {
  if (action.work.prepared && action.work.prepared->workspace_bytes > 0) {
    action.workspace =
        AddRegion({Region::Kind::kArena, action.device}, action.work.prepared->workspace_bytes);
  }
  if (action.work.prepared && action.work.prepared->report && runtime_.stages_transfers()) {
    action.error_flag = Staged(sizeof(ops::Finding));
  }
  for (const Addresses* addresses : {&action.inputs, &action.outputs}) {
    std::ranges::for_each(*addresses, [&](Address address) { Touch(address); });
  }
  action.cause = cause_;
  if (mark_.actions == plan_.actions.size()) plan_.actions.emplace_back();
  plan_.actions[mark_.actions++] = std::make_shared<const Action>(std::move(action));
}

void PlanBuilder::AddNamedValue(const Step& step, size_t output, const Placed& placed) {
  Touch(placed.address);
  plan_.named_values.push_back({mark_.actions, &step, output, placed});
}

Action PlanBuilder::CopyAction(Work work, const Placed& source, const Placed& target) {
  return {std::move(work),  target.device,    nullptr,
          {source.address}, {target.address}, target.operand};
}

std::optional<Placed> PlanBuilder::TryRelayout(const Placed& source, ops::Access access) {
  const ops::Layout layout = ops::Layout::Dense(source.operand.shape(), access);
  std::optional<Work> work = runtime_.PrepareCopy(source.device, source.operand, layout);
  if (!work) return std::nullopt;
  Placed target = Temporary({source.operand.dtype, layout}, source.device);
  Add(CopyAction(std::move(*work), source, target));
  return target;
}

// The strides stay as they are, so a device needs nothing but a driver.
void PlanBuilder::Transfer(const Placed& source, const Placed& target) {
  const ops::Span span(source.operand);
  Placed from = source;
  Placed to = target;
  from.address.offset += span.begin;
  to.address.offset += span.begin;
  // Only what is there before the first action, or wanted after the last, can be staged. Any other
  // transfer to or from the host is for a step on the CPU, and waits.
  const Region::Kind origin = plan_.regions[from.address.region].kind;
  const bool is_there_first = origin == Region::Kind::kImport || origin == Region::Kind::kFixed;
  const bool is_wanted_last = plan_.regions[to.address.region].kind == Region::Kind::kResult;
  const bool stages_in = from.device.is_cpu() && is_there_first && CanStage(span.bytes);
  const bool stages_out = to.device.is_cpu() && is_wanted_last && CanStage(span.bytes);
  const bool is_queued = stages_in || stages_out || from.device == to.device;
  Action action =
      CopyAction(runtime_.PrepareTransfer(span.bytes, from.device, to.device, is_queued), from, to);
  if (stages_in) {
    action.inputs[0] = Staged(span.bytes);
    action.copy_in = {from.address, action.inputs[0], span.bytes};
  }
  if (stages_out) {
    action.outputs[0] = Staged(span.bytes);
    action.copy_out = {action.outputs[0], to.address, span.bytes};
  }
  Add(std::move(action));
}

Placed PlanBuilder::Transfer(const Placed& source, Device device) {
  if (source.device == device) return source;
  Placed target = Temporary(source.operand, device);
  Transfer(source, target);
  return target;
}

// A device is faster at it than the host, unless the tensor's gaps would have to cross too.
bool PlanBuilder::IsBetterRearrangedOn(Device device, const Placed& source,
                                       ops::Access access) const {
  const ops::Operand dense{source.operand.dtype,
                           ops::Layout::Dense(source.operand.shape(), access)};
  return source.device.is_cpu() && !device.is_cpu() &&
         ops::Span(source.operand).bytes <= ops::Span(dense).bytes &&
         runtime_.PrepareCopy(device, source.operand, dense.layout);
}

Placed PlanBuilder::Convert(const Placed& source, Device device, ops::Access access) {
  if (source.operand.layout.count() == 0) return Temporary(source.operand, device);
  if (source.operand.layout.Satisfies(access)) return Transfer(source, device);
  if (IsBetterRearrangedOn(device, source, access)) {
    return TryRelayout(Transfer(source, device), access).value();
  }
  if (const std::optional<Placed> copy = TryRelayout(source, access))
    return Transfer(*copy, device);
  if (!runtime_.allows_fallback()) {
    Fail(Error::Kind::kNoKernel,
         "fallback is off, but {} has no copy kernel to rearrange a tensor of shape {}",
         source.device.ToString(), ListText(source.operand.shape()));
  }
  return Transfer(TryRelayout(Transfer(source, Device{}), access).value(), device);
}

Placed PlanBuilder::Densify(const Placed& source) {
  if (std::optional<Placed> copy = TryRelayout(source, ops::Access::kDense)) return *copy;
  return Convert(source, {}, ops::Access::kDense);
}

void PlanBuilder::Deliver(const Placed& source, const Placed& target) {
  if (source.operand.layout.count() == 0) return;
  if (source.device == target.device) {
    if (auto work = runtime_.PrepareCopy(source.device, source.operand, target.operand.layout)) {
      return Add(CopyAction(std::move(*work), source, target));
    }
  }
  if (source.operand.layout.Satisfies(ops::Access::kDense)) return Transfer(source, target);
  const std::optional<Placed> dense = TryRelayout(source, ops::Access::kDense);
  Deliver(dense ? *dense : Transfer(source, Device{}), target);
}

void PlanBuilder::LayOutArenas() {
  PerSide<std::vector<Region*>> regions;
  PerSide<std::vector<Lifetime>> lifetimes;
  for (size_t index = 0; index < plan_.regions.size(); ++index) {
    Region& region = plan_.regions[index];
    if (region.kind != Region::Kind::kArena) continue;
    regions.at(region.device).push_back(&region);
    lifetimes.at(region.device).push_back(lifetimes_[index]);
  }
  for (size_t side = 0; side < regions.size(); ++side) {
    const ArenaLayout layout = LayOutArena(lifetimes[side]);
    for (size_t index = 0; index < layout.offsets.size(); ++index) {
      regions[side][index]->position = layout.offsets[index];
    }
    plan_.arena_bytes[side] = layout.bytes;
  }
  is_laid_out_ = true;
}

bool PlanBuilder::IsReplayable(const Action& action) const {
  if (!action.work.prepared) return true;
  const auto stays = [&](Address address) {
    if (address.region == Address::kNowhere) return true;
    const Region::Kind kind = plan_.regions[address.region].kind;
    return kind == Region::Kind::kFixed || kind == Region::Kind::kArena ||
           kind == Region::Kind::kStaged || plan_.regions[address.region].is_held;
  };
  const ops::PreparedKernel& kernel = *action.work.prepared;
  const bool waits_to_report = kernel.report && action.error_flag.region == Address::kNowhere;
  return kernel.can_be_captured && !waits_to_report && std::ranges::all_of(action.inputs, stays) &&
         std::ranges::all_of(action.outputs, stays);
}

std::vector<Segment> PlanBuilder::FindReplayable() const {
  constexpr size_t kFewestWorthAGraph = 3;
  std::vector<Segment> segments;
  size_t begin = 0;
  size_t launches = 0;
  for (size_t end = 0; end <= plan_.actions.size(); ++end) {
    if (end < plan_.actions.size() && IsReplayable(*plan_.actions[end])) {
      if (plan_.actions[end]->work.prepared) ++launches;
      continue;
    }
    if (launches >= kFewestWorthAGraph) segments.push_back({begin, end});
    begin = end + 1;
    launches = 0;
  }
  return segments;
}

void PlanBuilder::ListStaged(Plan& plan) const {
  size_t position = 0;
  for (size_t index = 0; index < plan.regions.size(); ++index) {
    if (plan.regions[index].kind != Region::Kind::kStaged) continue;
    plan.regions[index].position = std::exchange(position, position + bytes_[index]);
  }
  for (size_t index = 0; index < plan.actions.size(); ++index) {
    const Action& action = *plan.actions[index];
    if (action.copy_in) plan.copies_in.push_back(*action.copy_in);
    if (action.copy_out) plan.copies_out.push_back(*action.copy_out);
    if (action.error_flag.region != Address::kNowhere) plan.checked.push_back(index);
  }
}

Plan PlanBuilder::Finish(std::vector<Placed> exports, std::vector<PlannedResult> results) {
  for (const Placed& exported : exports) {
    Region& region = plan_.regions[exported.address.region];
    if (region.kind != Region::Kind::kArena) continue;
    region.kind = Region::Kind::kExported;
    region.exported_bytes = bytes_[exported.address.region];
  }
  if (!is_laid_out_) LayOutArenas();
  Plan plan = plan_;
  if (runtime_.stages_transfers()) ListStaged(plan);
  if (runtime_.captures_graphs()) plan.replayable = FindReplayable();
  plan.exports = std::move(exports);
  plan.results = std::move(results);
  return plan;
}

}  // namespace infini::engine
