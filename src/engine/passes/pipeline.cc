// The order of all passes.
#include "engine/passes/pipeline.h"

#include "base/format.h"
#include "engine/passes/common_subexpressions.h"
#include "engine/passes/decompose.h"
#include "engine/passes/decompositions.h"
#include "engine/passes/depth_first_tiling.h"
#include "engine/passes/half_caches.h"
#include "engine/passes/horizontal_fusion.h"
#include "engine/passes/rewriter.h"
#include "engine/passes/rules.h"
#include "engine/passes/sizes.h"
#include "engine/passes/weights.h"
#include "engine/passes/winograd.h"

namespace infini::engine {
namespace {

// About what the second-level cache of one core holds.
constexpr int64_t kCacheBytesPerThread = int64_t{1} << 20;

int BitsOf(Weights weights) {
  switch (weights) {
    case Weights::kExact: return 0;
    case Weights::kInt8: return 8;
    case Weights::kInt4: return 4;
  }
  Fail("weights must be kExact, kInt8 or kInt4, but is {}", static_cast<int>(weights));
}

void Optimize(Graph& graph, const KernelCheck& has_own_kernel) {
  const auto apply = [&](std::initializer_list<Rule> rules) {
    ApplyRules(graph, rules, has_own_kernel);
  };
  EliminateCommonSubexpressions(graph);
  apply({SquareAsProduct, RecognizeGelu, RecognizeGeluTanh, RecognizeSilu, RecognizeReplaceNan,
         RecognizeLayerNorm, RecognizeSwiglu, RecognizeRope, RecognizeSwapOfLastAxes,
         SelectBeforeSlicing, RecognizeAttention, RecognizeQuantize, RecognizeDequantize});
  // Later, since it would take half of a layer norm.
  apply({RecognizeRmsNorm, ShareRepeatedHeads});
  apply({FoldScaleIntoConv, FuseConvAddend, FuseMatMulAddend, FuseIntoQuantizedProduct,
         FuseLayerNormAffine, FuseRmsNormWeight, FuseMultiplyAdd, FuseActivation});
  apply({MultiplyAsBytes, FuseQuantize, MoveGateToWeights});
  // Last, since a value whose shape is read can no longer vanish in a fusion.
  ReadSizesAtTheirSource(graph);
  EliminateCommonSubexpressions(graph);
  AllowWinograd(graph);
}

}  // namespace

void RunPasses(Graph& graph, const InfiniOpsRuntime& runtime, const LoadOptions& options) {
  const KernelCheck has_own_kernel = [&](const Node& node) {
    const Placement placement = runtime.Place(*node.op, node.signature());
    const ops::Kernel& kernel = *placement.choice.kernel;
    return placement.device == runtime.device() && kernel.name != ops::kReferenceKernel &&
           kernel.implementation ==
               options.preferred_implementation.value_or(kernel.implementation);
  };
  const bool is_cpu = runtime.device().is_cpu();

  if (options.optimize) ForEachGraph(graph, [&](Graph& each) { Optimize(each, has_own_kernel); });
  StoreWeightsNarrow(graph, {options.optimize, is_cpu, BitsOf(options.weights)}, has_own_kernel);
  Decompose(graph, has_own_kernel);
  ApplyDecompositions(graph, [&](const Node& node) {
    // The CPU's reference is good enough, unless other kernels were asked for. Even then it is the
    // best way to extend a KV cache, which it does in place.
    const bool takes_reference = !options.preferred_implementation || node.op->extends_first_input;
    return (is_cpu && takes_reference) || has_own_kernel(node);
  });
  if (!options.optimize) return;
  if (is_cpu) ReadHalfCachesInPlace(graph, has_own_kernel);
  FuseHorizontally(graph);
  if (is_cpu) TileDepthFirst(graph, kCacheBytesPerThread * runtime.threads());
}

}  // namespace infini::engine
