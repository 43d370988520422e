// The tuned CPU kernels, by family. Those for floats compute in float32.
#pragma once

#include <string_view>
#include <vector>

#include "infini/ops/kernel.h"
#include "kernels/cpu/float_types.h"

namespace infini::cpu {

using ops::Access;
using ops::Arguments;
using ops::Layout;
using ops::PreparedKernel;
using ops::Problem;
using ops::Signature;
using ops::Sizes;
using ops::Support;

using SupportsFunction = std::function<Support(const Signature&)>;

// A kernel whose float32 products can run on a tile of 16-bit factors. A null tile means float32.
struct RoundingKernel {
  std::function<Support(const GemmTile*, const Signature&)> supports;
  std::function<PreparedKernel(const GemmTile*, const Problem&)> prepare;
  // Whether rounding gains time at these sizes. Without it, it does wherever `supports` accepts.
  std::function<bool(const GemmTile&, const Problem&)> gains = {};
};

class KernelList {
 public:
  // The kernel is named "family.instruction_set". It declines results that are not of a FloatType,
  // and activations that have no vector form, before `supports` is asked.
  void Add(std::string op, std::string_view family, const SupportsFunction& supports,
           ops::PrepareFunction prepare);

  // The same, without those checks.
  void AddForAnyType(std::string op, std::string_view family, SupportsFunction supports,
                     ops::PrepareFunction prepare);

  // For a kernel that knows only float32, except in `typed_inputs`. 16-bit floats reach it through
  // float32 copies in the workspace.
  void AddWidening(std::string op, std::string_view family, const SupportsFunction& supports,
                   const ops::PrepareFunction& prepare,
                   const std::vector<size_t>& typed_inputs = {});

  // Calls add(family, supports, prepare) for the float32 form, and then for each tile that is
  // faster. Those accept only where the signature's precision allows their factors.
  using Adder =
      std::function<void(std::string_view, const SupportsFunction&, const ops::PrepareFunction&)>;
  static void ForEachPrecision(std::string_view family, const RoundingKernel& kernel,
                               const Adder& add);

  std::vector<ops::Kernel> kernels;
};

// For a kernel of any strides that knows float32, but not the 16-bit floats.
ops::PrepareFunction WideningHalves(ops::PrepareFunction prepare);

// For a problem that the tuned kernel would serve no better. Reports then name the reference.
PreparedKernel PrepareOnReference(std::string_view op, const Problem& problem);

Support DeclineType(rt::DataType dtype);
// For a tile that is not IsSound.
Support DeclineTile();
inline Support AnyStrides(const Signature& /*signature*/) { return {}; }

// Converts between two layouts of one shape, each of any type that is computed in.
PreparedKernel PrepareConversion(const ops::Operand& source, const ops::Operand& target,
                                 int threads);

void AddAttention(KernelList& list);
void AddBlockWeights(KernelList& list);
void AddConv(KernelList& list);
void AddConvTranspose(KernelList& list);
void AddCopies(KernelList& list);
void AddDepthwiseConv(KernelList& list);
void AddElementwise(KernelList& list);
void AddEncodedWeights(KernelList& list);
void AddFourier(KernelList& list);
void AddGathers(KernelList& list);
void AddGenerators(KernelList& list);
void AddGroupNorm(KernelList& list);
void AddGroupedMatMul(KernelList& list);
void AddInt8Gemms(KernelList& list);
void AddInt8Winograd(KernelList& list);
void AddMatMul(KernelList& list);
void AddMxfp4Products(KernelList& list);
void AddNonZero(KernelList& list);
void AddNormalizations(KernelList& list);
void AddOverlapAdd(KernelList& list);
void AddPagedAttention(KernelList& list);
void AddPlanarConv(KernelList& list);
void AddPoolIndices(KernelList& list);
void AddPools(KernelList& list);
void AddQuantizedElementwise(KernelList& list);
void AddRankings(KernelList& list);
void AddRecurrent(KernelList& list);
void AddReductions(KernelList& list);
void AddResize(KernelList& list);
void AddRope(KernelList& list);
void AddRunningTotals(KernelList& list);
void AddSamplers(KernelList& list);
void AddSoftmaxes(KernelList& list);
void AddStatefulLayers(KernelList& list);
void AddSuppression(KernelList& list);
void AddTokenSampling(KernelList& list);
void AddTrees(KernelList& list);
void AddTypedProducts(KernelList& list);
void AddWinogradConv(KernelList& list);

inline float* AsFloats(const rt::Buffer& buffer) { return reinterpret_cast<float*>(buffer.data()); }
inline size_t FloatBytes(int64_t count) { return ops::ByteSize(count, rt::DataType::kFloat32); }

}  // namespace infini::cpu
