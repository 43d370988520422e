#include "engine/exec/plan_builder.h"

#include <algorithm>
#include <utility>

#include "base/format.h"

namespace infini::engine {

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

Placed PlanBuilder::Result(size_t position, const ops::Operand& operand) {
  return {operand, {}, AddRegion({Region::Kind::kResult, {}, nullptr, position})};
}

Placed PlanBuilder::Temporary(const ops::Operand& operand, Device device) {
  const ops::Span span(operand);
  Address address = AddRegion({Region::Kind::kArena, device}, span.bytes);
  address.offset = -span.begin;
  return {operand, device, address};
}

void PlanBuilder::Touch(Address address) {
  if (address.region != Address::kNowhere) lifetimes_[address.region].last = plan_.actions.size();
}

void PlanBuilder::Add(Action action) {
  if (action.work.prepared && action.work.prepared->workspace_bytes > 0) {
    action.workspace =
        AddRegion({Region::Kind::kArena, action.device}, action.work.prepared->workspace_bytes);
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
  AddCopy(runtime_.PrepareTransfer(span.bytes, target.device), from, to);
}

Placed PlanBuilder::Transfer(const Placed& source, Device device) {
  if (source.device == device) return source;
  Placed target = Temporary(source.operand, device);
  Transfer(source, target);
  return target;
}

Placed PlanBuilder::Convert(const Placed& source, Device device, ops::Access access) {
  if (source.operand.layout.count() == 0) return Temporary(source.operand, device);
  if (source.operand.layout.Satisfies(access)) return Transfer(source, device);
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
  if (!source.device.is_cpu() && source.operand.layout.Satisfies(ops::Access::kDense)) {
    Transfer(source, target);
    return;
  }
  const Placed on_host = Transfer(source, Device{});
  AddCopy(runtime_.PrepareCopy({}, on_host.operand, target.operand.layout).value(), on_host,
          target);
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

Plan PlanBuilder::Finish(std::vector<Placed> exports, std::vector<ops::Operand> results) && {
  for (const Placed& exported : exports) {
    Region& region = plan_.regions[exported.address.region];
    if (region.kind != Region::Kind::kArena) continue;
    region.kind = Region::Kind::kExported;
    region.exported_bytes = lifetimes_[exported.address.region].bytes;
  }
  LayOutArenas();
  plan_.exports = std::move(exports);
  plan_.results = std::move(results);
  return std::move(plan_);
}

}  // namespace infini::engine
