#include "kernels/cpu/kernels.h"

#include "base/format.h"
#include "infini/ops/registry.h"
#include "kernels/cpu/elementwise/activation.h"
#include "ops/builtin.h"

namespace infini::cpu {

Support DeclineType(rt::DataType dtype) {
  return Support::Decline(Format("needs float32, float16 or bfloat16, not {}", NameOf(dtype)));
}

PreparedKernel PrepareOnReference(std::string_view op, const Problem& problem) {
  PreparedKernel plain = ops::FindOperator(op).reference(problem);
  plain.name = ops::kReferenceKernel;
  return plain;
}

void KernelList::Add(std::string op, std::string_view family, const SupportsFunction& supports,
                     ops::PrepareFunction prepare) {
  const auto checked = [supports](const Signature& signature) {
    const rt::DataType dtype = signature.outputs[0].dtype;
    if (!IsFloatType(dtype)) return DeclineType(dtype);
    if (signature.attributes.Find("activation") != nullptr &&
        !Activation::HasVectorForm(signature.attributes)) {
      return Support::Decline("has no vector form of its activation");
    }
    return supports(signature);
  };
  AddForAnyType(std::move(op), family, checked, std::move(prepare));
}

void KernelList::AddForAnyType(std::string op, std::string_view family, SupportsFunction supports,
                               ops::PrepareFunction prepare) {
  kernels.push_back({std::move(op), rt::Device::Type::kCpu, Format("{}.{}", family, Simd().name),
                     std::move(supports), std::move(prepare)});
}

}  // namespace infini::cpu

std::vector<infini::ops::Kernel> infini::ops::TunedCpuKernels() {
  cpu::KernelList list;
  // For one operator, a later kernel is tried first.
  for (const auto add : {cpu::AddElementwise,    cpu::AddQuantizedElementwise,
                         cpu::AddAttention,      cpu::AddConv,
                         cpu::AddDepthwiseConv,  cpu::AddPlanarConv,
                         cpu::AddConvTranspose,  cpu::AddCopies,
                         cpu::AddFourier,        cpu::AddGathers,
                         cpu::AddGenerators,     cpu::AddGroupNorm,
                         cpu::AddGroupedMatMul,  cpu::AddMatMul,
                         cpu::AddEncodedWeights, cpu::AddNonZero,
                         cpu::AddNormalizations, cpu::AddOverlapAdd,
                         cpu::AddPoolIndices,    cpu::AddPools,
                         cpu::AddInt8Gemms,      cpu::AddRankings,
                         cpu::AddRecurrent,      cpu::AddReductions,
                         cpu::AddResize,         cpu::AddRope,
                         cpu::AddRunningTotals,  cpu::AddSamplers,
                         cpu::AddSoftmaxes,      cpu::AddSuppression,
                         cpu::AddTypedProducts,  cpu::AddWinogradConv}) {
    add(list);
  }
  return std::move(list.kernels);
}
