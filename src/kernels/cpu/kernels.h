// The tuned CPU kernels, by family. All compute in float32.
#pragma once

#include <string_view>
#include <vector>

#include "infini/ops/kernel.h"
#include "kernels/cpu/simd/microkernels.h"

namespace infini::cpu {

using ops::Access;
using ops::Arguments;
using ops::Layout;
using ops::PreparedKernel;
using ops::Problem;
using ops::Signature;
using ops::Sizes;
using ops::Support;

class KernelList {
 public:
  // The kernel is named "family.instruction_set". It declines other types than float32, and
  // activations that have no vector form, before `supports` is asked.
  void Add(std::string op, std::string_view family, Support (*supports)(const Signature&),
           ops::PrepareFunction prepare);

  std::vector<ops::Kernel> kernels;
};

inline Support AnyStrides(const Signature& /*signature*/) { return {}; }

void AddConv(KernelList& list);
void AddDepthwiseConv(KernelList& list);
void AddElementwise(KernelList& list);
void AddMatMul(KernelList& list);
void AddNormalizations(KernelList& list);
void AddPools(KernelList& list);
void AddReductions(KernelList& list);

inline float* AsFloats(const rt::Buffer& buffer) { return reinterpret_cast<float*>(buffer.data()); }
inline size_t FloatBytes(int64_t count) { return ops::ByteSize(count, rt::DataType::kFloat32); }

}  // namespace infini::cpu
