#include "kernels/cpu/kernels.h"

#include "base/format.h"
#include "kernels/cpu/activation.h"
#include "ops/builtin.h"

namespace infini::cpu {

Support DeclineType(rt::DataType dtype) {
  return Support::Decline(Format("needs float32, float16 or bfloat16, not {}", NameOf(dtype)));
}

void KernelList::Add(std::string op, std::string_view family, const SupportsFunction& supports,
                     ops::PrepareFunction prepare) {
  const auto checked = [supports](const Signature& signature) {
    const rt::DataType dtype = signature.outputs[0].dtype;
    if (!IsFloatType(dtype)) return DeclineType(dtype);
    if (signature.attributes.Find("activation") != nullptr) {
      const std::string& name = signature.attributes.GetString("activation");
      if (!name.empty() && FindUnaryKernel(name) == nullptr) {
        return Support::Decline(Format("has no vector form of {}", name));
      }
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
  for (const auto add :
       {cpu::AddAttention, cpu::AddQuantizedElementwise, cpu::AddConv, cpu::AddDepthwiseConv,
        cpu::AddIntegerCasts, cpu::AddElementwise, cpu::AddGroupedMatMul, cpu::AddMatMul,
        cpu::AddEncodedWeights, cpu::AddNormalizations, cpu::AddPools, cpu::AddInt8Gemms,
        cpu::AddReductions, cpu::AddRope, cpu::AddSoftmaxes, cpu::AddWinogradConv}) {
    add(list);
  }
  return std::move(list.kernels);
}
