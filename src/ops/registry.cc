#include "infini/ops/registry.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <map>
#include <utility>

#include "base/format.h"
#include "base/leaf_lock.h"
#include "infini/ops/config.h"
#include "ops/builtin.h"

namespace infini::ops {
namespace {

Definitions DefineAll() {
  Definitions definitions;
  for (const auto define : {DefineAttention,
                            DefineBinaryOperators,
                            DefineBlockQuantization,
                            DefineCache,
                            DefineChecks,
                            DefineCoding,
                            DefineConcat,
                            DefineConv,
                            DefineCopyAndCast,
                            DefineDeterminant,
                            DefineFourier,
                            DefineGathers,
                            DefineGenerators,
                            DefineGridSample,
                            DefineGroupedMatMul,
                            DefineMatMul,
                            DefineNarrowWeights,
                            DefineNonZero,
                            DefineNormalizations,
                            DefineOverlapAdd,
                            DefinePackedBlocks,
                            DefinePackedDigits,
                            DefinePadAndTile,
                            DefinePools,
                            DefineQuantizedProducts,
                            DefineRandom,
                            DefineReductions,
                            DefineReshapes,
                            DefineResize,
                            DefineRoiPool,
                            DefineRope,
                            DefineScans,
                            DefineScatters,
                            DefineStridedViews,
                            DefineSuppression,
                            DefineTernaryOperators,
                            DefineTopK,
                            DefineUnaryOperators,
                            DefineUnique}) {
    define(definitions);
  }
  std::sort(definitions.begin(), definitions.end(),
            [](const Definition& a, const Definition& b) { return a.name < b.name; });
  return definitions;
}

// Sorted by name. Like the kernels, never destroyed, so a caller's destructors may use them.
const Definitions& AllDefinitions() {
  static const Definitions& definitions = *new Definitions(DefineAll());
  return definitions;
}

class KernelTable {
 public:
  KernelTable() {
    for (const Definition& op : AllDefinitions()) {
      for (const size_t implementation : {size_t{0}, kReferenceImplementation}) {
        Add({op.name, Device::Type::kCpu, std::string(kReferenceKernel),
             [](const Signature&) { return Support{}; }, op.reference, implementation});
      }
    }
    for (Kernel& kernel : TunedCpuKernels()) {
      Add(std::move(kernel));
    }
  }

  void Add(Kernel kernel) {
    const Key key{&FindOperator(kernel.op), kernel.device};
    const auto lock = LeafLock();
    std::list<Kernel>& kernels = kernels_[key];
    const auto place =
        std::ranges::lower_bound(kernels, kernel.implementation, {}, &Kernel::implementation);
    kernels.insert(place, std::move(kernel));
  }

  std::vector<const Kernel*> Candidates(const Definition& op, Device::Type device) const {
    LoadModulesFor(device);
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
  static KernelTable& table = *new KernelTable;
  return table;
}

std::atomic<uint64_t> registered_kernel_count{0};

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
  if (kernel.implementation >= kImplementationCount) {
    Fail("kernel \"{}\" has implementation index {}; the last is {}", kernel.name,
         kernel.implementation, kImplementationCount - 1);
  }
  Kernels().Add(std::move(kernel));
  ++registered_kernel_count;
}

uint64_t RegisteredKernelCount() { return registered_kernel_count; }

KernelChoice ChooseKernel(const Definition& op, Device::Type device, const Signature& signature,
                          std::optional<size_t> implementation) {
  KernelChoice choice;
  std::vector<std::string> refusals;
  for (const Kernel* kernel : Kernels().Candidates(op, device)) {
    if (implementation && kernel->implementation != *implementation) continue;
    Support support = kernel->supports(signature);
    if (support.accepted()) {
      choice = {kernel, std::move(support)};
      break;
    }
    refusals.push_back(Format("{}: {}", kernel->name, support.refusal));
  }
  if (choice.kernel == nullptr && refusals.empty()) {
    std::string& reason = refusals.emplace_back(
        Format("{} has no {} kernel", Device::StringFromType(device), op.name));
    if (implementation) {
      reason += Format(" of implementation index {}; its indices are {}", *implementation,
                       ListText(ListImplementations(op, device)));
    }
  }
  choice.refusals = Join(refusals, std::identity{}, "; ");
  return choice;
}

std::vector<size_t> ListImplementations(const Definition& op, Device::Type device) {
  std::vector<size_t> indices;
  for (const Kernel* kernel : Kernels().Candidates(op, device)) {
    if (indices.empty() || indices.back() != kernel->implementation) {
      indices.push_back(kernel->implementation);
    }
  }
  return indices;
}

std::optional<PreparedCopy> PrepareCopy(Device device, const Operand& source, const Layout& target,
                                        int threads) {
  const Attributes none;
  const TensorInfo info = TensorInfo::Of(source.dtype, source.shape());
  const KernelChoice choice =
      ChooseKernel(FindOperator("copy"), device.type(), {none, {info}, {info}});
  if (choice.kernel == nullptr || !source.layout.Satisfies(choice.support.InputAccess(0)) ||
      !target.Satisfies(choice.support.OutputAccess(0))) {
    return std::nullopt;
  }
  const Problem problem{none, {source}, {{source.dtype, target}}, device, threads};
  return PreparedCopy{choice.kernel, choice.kernel->prepare(problem)};
}

}  // namespace infini::ops
