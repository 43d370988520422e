#include "infini/ops/registry.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <utility>

#include "base/format.h"
#include "base/leaf_lock.h"
#include "infini/ops/config.h"
#include "infini/ops/function.h"
#include "infini/ops/module.h"
#include "infini/ops/schemas/encodings.h"
#include "ops/builtin.h"

namespace infini::ops {
namespace {

Definitions DefineAll() {
  Definitions definitions;
  for (const auto define : {DefineAttention,
                            DefineBinaryOperators,
                            DefineBlockQuantization,
                            DefineCache,
                            DefineCausalConv,
                            DefineChecks,
                            DefineCollectives,
                            DefineConcat,
                            DefineConv,
                            DefineConvTranspose,
                            DefineCopyAndCast,
                            DefineCoupling,
                            DefineDeterminant,
                            DefineFourier,
                            DefineFusedOperators,
                            DefineGatedDeltaRule,
                            DefineGathers,
                            DefineGenerators,
                            DefineGetRows,
                            DefineGridSample,
                            DefineGroupNorm,
                            DefineGroupedMatMul,
                            DefineLinearQuantization,
                            DefineMatMul,
                            DefineNonZero,
                            DefineNormalizations,
                            DefineOverlapAdd,
                            DefinePackIntegers,
                            DefinePackedDigits,
                            DefinePadAndTile,
                            DefinePagedAttention,
                            DefinePools,
                            DefineQuantizedConv,
                            DefineRandom,
                            DefineRecurrent,
                            DefineReductions,
                            DefineReshapes,
                            DefineResize,
                            DefineRoiPool,
                            DefineRope,
                            DefineSample,
                            DefineScans,
                            DefineScatters,
                            DefineSortByExpert,
                            DefineStridedViews,
                            DefineSuppression,
                            DefineTernaryOperators,
                            DefineTopK,
                            DefineTrees,
                            DefineUnaryOperators,
                            DefineUnique,
                            DefineWriteCache}) {
    define(definitions);
  }
  std::sort(definitions.begin(), definitions.end(),
            [](const Definition& a, const Definition& b) { return a.name < b.name; });
  return definitions;
}

// Sorted by name. Like the kernels, never destroyed, so a caller's destructors may use them.
const Definitions& BuiltInDefinitions() {
  static const Definitions& definitions = *new Definitions(DefineAll());
  return definitions;
}

// Those that modules have added. LeafLock guards it.
std::list<Definition>& RegisteredDefinitions() {
  static auto& definitions = *new std::list<Definition>;
  return definitions;
}

const Definition* LookUp(std::string_view name) {
  const Definitions& built_in = BuiltInDefinitions();
  const auto found = std::ranges::lower_bound(built_in, name, {}, &Definition::name);
  if (found != built_in.end() && found->name == name) return &*found;
  const auto lock = LeafLock();
  const auto added = std::ranges::find(RegisteredDefinitions(), name, &Definition::name);
  return added != RegisteredDefinitions().end() ? &*added : nullptr;
}

// Null if a module may register it.
const char* FaultOf(const Definition& op) {
  const auto is_in_name = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_';
  };
  if (op.name.empty() || op.name[0] < 'a' || !std::ranges::all_of(op.name, is_in_name))
    return "its name must be in snake_case";
  if (op.inputs.empty() || op.outputs.empty()) return "it needs an input and an output";
  if (!op.type_rule || !op.shape_rule || !op.reference)
    return "it needs a type rule, a shape rule and a reference kernel";
  if (op.is_activation) return "only a built-in operator can be fused as an activation";
  if (op.epilogue) return "only a built-in operator can have an epilogue";
  if (op.has_effects && (op.decomposition || op.view))
    return "with effects, it can have no decomposition and no view rule";
  if (!op.onnx_type.empty() && op.onnx_type.find('.') == std::string::npos)
    return "its onnx_type must start with a domain, as in \"com.example.Softsign\"";
  return nullptr;
}

class KernelTable {
 public:
  KernelTable() {
    for (const Definition& op : BuiltInDefinitions()) {
      AddReference(op);
    }
    for (const auto list : {TunedCpuKernels, CollectiveKernels}) {
      for (Kernel& kernel : list()) {
        const Definition& op = FindOperator(kernel.op);
        Add(op, std::move(kernel));
      }
    }
  }

  void AddReference(const Definition& op) {
    for (const size_t implementation : {size_t{0}, kReferenceImplementation}) {
      Add(op, {op.name, Device::Type::kCpu, std::string(kReferenceKernel),
               [](const Signature&) { return Support{}; }, op.reference, implementation});
    }
  }

  void Add(const Definition& op, Kernel kernel) {
    const Key key{&op, kernel.device};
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

// A null encoding stands for plain tensors.
bool Reads(const Kernel& kernel, const Encoding* encoding) {
  if (kernel.name == kReferenceKernel && kernel.device == Device::Type::kCpu) return true;
  if (encoding == nullptr) return kernel.encodings.empty();
  return std::ranges::count(kernel.encodings, encoding->name) > 0;
}

}  // namespace

const Definition& FindOperator(std::string_view name) {
  if (const Definition* op = LookUp(name)) return *op;
  LoadModulesFor(Device::Type::kCpu);
  if (const Definition* op = LookUp(name)) return *op;
  Fail("unknown operator \"{}\"", name);
}

std::vector<const Definition*> ListOperators() {
  std::vector<const Definition*> operators;
  for (const Definition& op : BuiltInDefinitions()) {
    operators.push_back(&op);
  }
  const auto lock = LeafLock();
  for (const Definition& op : RegisteredDefinitions()) {
    operators.push_back(&op);
  }
  return operators;
}

void RegisterOperator(Definition definition) {
  static std::mutex mutex;  // Makes the checks and the addition one step.
  const std::lock_guard registering(mutex);
  const auto refuse = [&](std::string_view reason) {
    Fail(Error::Kind::kArgument, "cannot register the operator \"{}\": {}", definition.name,
         reason);
  };
  if (const char* fault = FaultOf(definition)) refuse(fault);
  if (LookUp(definition.name) != nullptr ||
      std::ranges::count(ListFunctions(), definition.name, &Function::name) > 0)
    refuse("the name is taken");
  for (const Definition* other : ListOperators()) {
    if (!definition.onnx_type.empty() && other->onnx_type == definition.onnx_type)
      refuse(Format("{} has that onnx_type", other->name));
  }
  // Nobody may find the operator before it has a kernel. A splice leaves its address as it is.
  std::list<Definition> added;
  Kernels().AddReference(added.emplace_back(std::move(definition)));
  const auto lock = LeafLock();
  RegisteredDefinitions().splice(RegisteredDefinitions().end(), added);
}

void RegisterKernel(Kernel kernel) {
  if (!kernel.supports || !kernel.prepare) {
    Fail("kernel \"{}\" needs both supports and prepare", kernel.name);
  }
  if (kernel.implementation >= kImplementationCount) {
    Fail("kernel \"{}\" has implementation index {}; the last is {}", kernel.name,
         kernel.implementation, kImplementationCount - 1);
  }
  const Definition& op = FindOperator(kernel.op);
  Kernels().Add(op, std::move(kernel));
  ++registered_kernel_count;
}

uint64_t RegisteredKernelCount() { return registered_kernel_count; }

KernelChoice ChooseKernel(const Definition& op, Device::Type device, const Signature& signature,
                          std::optional<size_t> implementation) {
  KernelChoice choice;
  std::vector<std::string> refusals;
  const Encoding* encoding = EncodingOf(signature.attributes);
  for (const Kernel* kernel : Kernels().Candidates(op, device)) {
    if (implementation && kernel->implementation != *implementation) continue;
    if (!Reads(*kernel, encoding)) continue;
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
    if (encoding != nullptr) reason += Format(" for {} weights", encoding->name);
    if (implementation) {
      reason += Format(" of implementation index {}", *implementation);
      const std::vector<size_t> indices = ListImplementations(op, device);
      if (std::ranges::find(indices, *implementation) == indices.end()) {
        reason += Format("; its indices are {}", ListText(indices));
      }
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
