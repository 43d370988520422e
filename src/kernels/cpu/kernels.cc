#include "kernels/cpu/kernels.h"

#include "base/format.h"
#include "infini/ops/registry.h"
#include "kernels/cpu/elementwise/activation.h"
#include "kernels/cpu/gemm/tiles.h"
#include "ops/builtin.h"

namespace infini::cpu {

Support DeclineType(rt::DataType dtype) {
  return Support::Decline(Format("needs float32, float16 or bfloat16, not {}", NameOf(dtype)));
}

Support DeclineTile() {
  return Support::Decline("needs instructions that failed their trial on this machine");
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

void KernelList::ForEachPrecision(std::string_view family, const RoundingKernel& kernel,
                                  const Adder& add) {
  add(family, std::bind_front(kernel.supports, nullptr), std::bind_front(kernel.prepare, nullptr));
  const auto plain_name = std::make_shared<const std::string>(Format("{}.{}", family, Simd().name));
  for (const GemmTile* tile : NarrowTiles()) {
    if (!tile->beats_float32) continue;
    const bool is_int16 = tile->factors == Factors::kInt16;
    const auto supports = [=](const Signature& signature) {
      if (signature.precision < (is_int16 ? ops::Precision::kHigh : ops::Precision::kMedium))
        return Support::Decline("needs a lower precision");
      return IsSound(*tile) ? kernel.supports(tile, signature) : DeclineTile();
    };
    const auto prepare = [=](const Problem& problem) {
      if (!kernel.gains || kernel.gains(*tile, problem)) return kernel.prepare(tile, problem);
      PreparedKernel plain = kernel.prepare(nullptr, problem);
      plain.name = *plain_name;
      return plain;
    };
    add(Format("{}_{}_{}", family, is_int16 ? "int16" : "bfloat16", tile->name), supports, prepare);
  }
}

}  // namespace infini::cpu

std::vector<infini::ops::Kernel> infini::ops::TunedCpuKernels() {
  cpu::KernelList list;
  // For one operator, a later kernel is tried first.
  for (const auto add : {cpu::AddElementwise,    cpu::AddQuantizedElementwise,
                         cpu::AddAttention,      cpu::AddConv,
                         cpu::AddInt8Gemms,      cpu::AddInt8Winograd,
                         cpu::AddDepthwiseConv,  cpu::AddPlanarConv,
                         cpu::AddConvTranspose,  cpu::AddCopies,
                         cpu::AddFourier,        cpu::AddGathers,
                         cpu::AddGenerators,     cpu::AddGroupNorm,
                         cpu::AddGroupedMatMul,  cpu::AddMatMul,
                         cpu::AddEncodedWeights, cpu::AddNonZero,
                         cpu::AddNormalizations, cpu::AddOverlapAdd,
                         cpu::AddPoolIndices,    cpu::AddPools,
                         cpu::AddRankings,       cpu::AddRecurrent,
                         cpu::AddReductions,     cpu::AddResize,
                         cpu::AddRope,           cpu::AddRunningTotals,
                         cpu::AddSamplers,       cpu::AddSoftmaxes,
                         cpu::AddSuppression,    cpu::AddTrees,
                         cpu::AddTypedProducts,  cpu::AddWinogradConv,
                         cpu::AddPagedAttention, cpu::AddTokenSampling,
                         cpu::AddStatefulLayers, cpu::AddMxfp4Products,
                         cpu::AddBlockWeights}) {
    add(list);
  }
  return std::move(list.kernels);
}
