#include "engine/exec/plan_builder.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/format.h"

namespace infini::engine {
namespace {

// Pinned memory is scarce. Beyond this, the driver copies through its own.
constexpr size_t kMaxStagedBytes = size_t{64} << 20;

}  // namespace

Address PlanBuilder::AddRegion(Region region, size_t bytes) {
  plan_.regions.push_back(region);
  lifetimes_.push_back({bytes, plan_.actions.size(), plan_.actions.size()});
  return {static_cast<int32_t>(plan_.regions.size() - 1)};
}

Placed PlanBuilder::Fixed(const Binding& binding) {
  return {binding.operand, binding.device,
          AddRegion({Region::Kind::kFixed, binding.device, binding.data})};
}

Placed PlanBuilder::Keep(const Array& array) {
  plan_.storage.push_back(array.storage);
  return Fixed(Binding::Of(array.view));
}

Placed PlanBuilder::Import(size_t position, const Binding& binding) {
  return {binding.operand, binding.device,
          AddRegion({Region::Kind::kImport, binding.device, nullptr, position})};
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
  const Address address = AddRegion({Region::Kind::kStaged, {}, nullptr, plan_.staged_bytes});
  plan_.staged_bytes += RoundUp(bytes, rt::Driver::kAlignment);
  return address;
}

bool PlanBuilder::CanStage(size_t bytes) const {
  return runtime_.stages_transfers() && plan_.staged_bytes + bytes <= kMaxStagedBytes;
}

void PlanBuilder::Touch(Address address) {
  if (address.region != Address::kNowhere) lifetimes_[address.region].last = plan_.actions.size();
}

void PlanBuilder::Add(Action action) {
  if (action.work.prepared && action.work.prepared->workspace_bytes > 0) {
    action.workspace =
        AddRegion({Region::Kind::kArena, action.device}, action.work.prepared->workspace_bytes);
  }
  if (action.work.prepared && action.work.prepared->report && runtime_.stages_transfers()) {
    action.finding = Staged(sizeof(ops::Finding));
    plan_.checked.push_back(plan_.actions.size());
  }
  for (const std::vector<Address>* addresses : {&action.inputs, &action.outputs}) {
    std::ranges::for_each(*addresses, [&](Address address) { Touch(address); });
  }
  action.cause = cause_;
  plan_.actions.push_back(std::move(action));
}

void PlanBuilder::AddNamedValue(const Step& step, size_t output, const Placed& placed) {
  Touch(placed.address);
  plan_.named_values.push_back({plan_.actions.size(), &step, output, placed});
}

void PlanBuilder::AddCopy(Work work, const Placed& source, const Placed& target) {
  Add({std::move(work),
       target.device,
       nullptr,
       {source.address},
       {target.address},
       target.operand});
}

std::optional<Placed> PlanBuilder::TryRelayout(const Placed& source, ops::Access access) {
  const ops::Layout layout = ops::Layout::Dense(source.operand.shape(), access);
  std::optional<Work> work = runtime_.PrepareCopy(source.device, source.operand, layout);
  if (!work) return std::nullopt;
  Placed target = Temporary({source.operand.dtype, layout}, source.device);
  AddCopy(std::move(*work), source, target);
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
  if (stages_in) {
    plan_.copies_in.push_back({from.address, Staged(span.bytes), span.bytes});
    from.address = plan_.copies_in.back().target;
  }
  if (stages_out) {
    plan_.copies_out.push_back({Staged(span.bytes), to.address, span.bytes});
    to.address = plan_.copies_out.back().source;
  }
  const bool is_queued = stages_in || stages_out || from.device == to.device;
  AddCopy(runtime_.PrepareTransfer(span.bytes, from.device, to.device, is_queued), from, to);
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
    Fail("fallback is off, but {} has no copy kernel to rearrange a tensor of shape {}",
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
      return AddCopy(std::move(*work), source, target);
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
}

bool PlanBuilder::IsReplayable(const Action& action) const {
  if (!action.work.prepared) return true;
  const auto stays = [&](Address address) {
    if (address.region == Address::kNowhere) return true;
    const Region::Kind kind = plan_.regions[address.region].kind;
    return kind == Region::Kind::kFixed || kind == Region::Kind::kArena ||
           kind == Region::Kind::kStaged;
  };
  const ops::PreparedKernel& kernel = *action.work.prepared;
  const bool waits_to_report = kernel.report && action.finding.region == Address::kNowhere;
  return kernel.can_be_captured && !waits_to_report && std::ranges::all_of(action.inputs, stays) &&
         std::ranges::all_of(action.outputs, stays);
}

void PlanBuilder::FindReplayable() {
  constexpr size_t kFewestWorthAGraph = 3;
  size_t begin = 0;
  size_t launches = 0;
  for (size_t end = 0; end <= plan_.actions.size(); ++end) {
    if (end < plan_.actions.size() && IsReplayable(plan_.actions[end])) {
      if (plan_.actions[end].work.prepared) ++launches;
      continue;
    }
    if (launches >= kFewestWorthAGraph) plan_.replayable.push_back({begin, end});
    begin = end + 1;
    launches = 0;
  }
}

Plan PlanBuilder::Finish(std::vector<Placed> exports, std::vector<ops::Operand> results) && {
  for (const Placed& exported : exports) {
    Region& region = plan_.regions[exported.address.region];
    if (region.kind != Region::Kind::kArena) continue;
    region.kind = Region::Kind::kExported;
    region.exported_bytes = lifetimes_[exported.address.region].bytes;
  }
  LayOutArenas();
  if (runtime_.captures_graphs()) FindReplayable();
  plan_.exports = std::move(exports);
  plan_.results = std::move(results);
  return std::move(plan_);
}

}  // namespace infini::engine
