#include "engine/compile/constant_store.h"

#include <algorithm>

#include "base/format.h"

namespace infini::engine {
namespace {

// Empty if the constant serves as it is.
std::string FormatOf(const ConstantTensor& constant, const ConstantForm& form) {
  if (form.packing != nullptr) return "packed " + form.packing->format;
  if (constant.layout().Satisfies(form.access)) return "";
  return Format("access {}", static_cast<int>(form.access));
}

// A packing pads one of the first two axes to whole panels, which multiplies a thin weight's size.
double PaddedBytes(const ConstantTensor& constant, int64_t groups) {
  constexpr double kWidestPanel = 64;
  double thinnest = kWidestPanel;
  for (size_t axis = 0; axis < std::min<size_t>(constant.shape().size(), 2); ++axis) {
    const auto parts = static_cast<double>(axis == 0 ? groups : 1);
    thinnest = std::min(thinnest, static_cast<double>(constant.shape()[axis]) / parts);
  }
  const auto bytes = static_cast<double>(ops::ByteSize(constant.count(), constant.dtype()));
  return bytes * kWidestPanel / std::max(thinnest, 1.0);
}

}  // namespace

const Resident& ConstantStore::Add(const ConstantTensor& constant, const ops::TensorInfo& info,
                                   ConstantForm form) {
  const std::string key =
      Format("{} {} ", form.device.ToString(), FormatOf(constant, form)) + constant.Key();
  if (const auto found = made_.find(key); found != made_.end()) return found->second;
  if (form.packing != nullptr &&
      !budget_.Affords(LoadBudget::Account::kPackings, PaddedBytes(constant, form.groups))) {
    form.packing = nullptr;
    return Add(constant, info, form);
  }
  return made_.emplace(key, Make(constant, info, form)).first->second;
}

Resident ConstantStore::Make(const ConstantTensor& constant, const ops::TensorInfo& info,
                             const ConstantForm& form) {
  if (form.packing != nullptr) {
    const ops::Operand operand{.dtype = info.dtype, .layout = constant.layout(), .packed = true};
    rt::Buffer packed = form.packing->pack(constant.Read().view);
    budget_.Spend(LoadBudget::Account::kPackings, static_cast<double>(packed.size()));
    if (form.device.is_cpu()) {
      const auto [storage, data] = slabs_.Keep(packed);
      return {{operand, form.device, data}, storage, info};
    }
    packed = runtime_.Upload(packed.data(), packed.size());
    return {{operand, form.device, packed.data()}, packed, info};
  }

  const bool serves_as_it_is = FormatOf(constant, form).empty();
  const Array array =
      serves_as_it_is ? constant.Keep() : Array::CopyOf(constant.Read().view, form.access);
  Resident resident{Binding::Of(array.view), array.storage, info};
  if (!form.device.is_cpu()) {
    const ops::Span span(resident.binding.operand);
    resident.storage = runtime_.Upload(resident.binding.data + span.begin, span.bytes);
    resident.binding.data = resident.storage.data() - span.begin;
    resident.binding.device = form.device;
  }
  return resident;
}

}  // namespace infini::engine
