#include "infini/ops/registry.h"

#include <algorithm>
#include <list>
#include <map>
#include <utility>

#include "base/format.h"
#include "base/leaf_lock.h"
#include "ops/builtin.h"

namespace infini::ops {
namespace {

Definitions DefineAll() {
  Definitions definitions;
  for (const auto define :
       {DefineBinaryOperators, DefineConcat, DefineConv, DefineCopyAndCast, DefineGathers,
        DefineGenerators, DefineMatMul, DefineNonZero, DefineNormalizations, DefinePools,
        DefineReductions, DefineReshapes, DefineStridedViews, DefineTernaryOperators, DefineTopK,
        DefineUnaryOperators}) {
    define(definitions);
  }
  std::sort(definitions.begin(), definitions.end(),
            [](const Definition& a, const Definition& b) { return a.name < b.name; });
  return definitions;
}

// Sorted by name.
const Definitions& AllDefinitions() {
  static const Definitions definitions = DefineAll();
  return definitions;
}

class KernelTable {
 public:
  KernelTable() {
    for (const Definition& op : AllDefinitions()) {
      Add({op.name, Device::Type::kCpu, std::string(kReferenceKernel),
           [](const Signature&) { return Support{}; }, op.reference});
    }
    for (Kernel& kernel : TunedCpuKernels()) {
      Add(std::move(kernel));
    }
  }

  void Add(Kernel kernel) {
    const Key key{&FindOperator(kernel.op), kernel.device};
    const auto lock = LeafLock();
    kernels_[key].push_front(std::move(kernel));
  }

  std::vector<const Kernel*> Candidates(const Definition& op, Device::Type device) const {
    std::vector<const Kernel*> candidates;
    const auto lock = LeafLock();
    if (const auto found = kernels_.find({&op, device}); found != kernels_.end()) {
      for (const Kernel& kernel : found->second) {
        candidates.push_back(&kernel);
      }
    }
    return candidates;
  }

 private:
  using Key = std::pair<const Definition*, Device::Type>;

  std::map<Key, std::list<Kernel>> kernels_;
};

KernelTable& Kernels() {
  static KernelTable table;
  return table;
}

}  // namespace

const Definition& FindOperator(std::string_view name) {
  const Definitions& definitions = AllDefinitions();
  const auto found = std::ranges::lower_bound(definitions, name, {}, &Definition::name);
  if (found == definitions.end() || found->name != name) Fail("unknown operator \"{}\"", name);
  return *found;
}

std::vector<const Definition*> ListOperators() {
  std::vector<const Definition*> operators;
  for (const Definition& op : AllDefinitions()) {
    operators.push_back(&op);
  }
  return operators;
}

void RegisterKernel(Kernel kernel) {
  if (!kernel.supports || !kernel.prepare) {
    Fail("kernel \"{}\" needs both supports and prepare", kernel.name);
  }
  Kernels().Add(std::move(kernel));
}

KernelChoice ChooseKernel(const Definition& op, Device::Type device, const Signature& signature,
                          std::string_view kernel_name) {
  KernelChoice choice;
  std::vector<std::string> refusals;
  for (const Kernel* kernel : Kernels().Candidates(op, device)) {
    if (!kernel_name.empty() && kernel->name != kernel_name) continue;
    Support support = kernel->supports(signature);
    if (support.accepted()) {
      choice = {kernel, std::move(support)};
      break;
    }
    refusals.push_back(Format("{}: {}", kernel->name, support.refusal));
  }
  if (choice.kernel == nullptr && refusals.empty()) {
    refusals.push_back(Format("{} has no {} kernel{}{}", Device::StringFromType(device), op.name,
                              kernel_name.empty() ? "" : " named ", kernel_name));
  }
  choice.refusals = Join(refusals, std::identity{}, "; ");
  return choice;
}

}  // namespace infini::ops
