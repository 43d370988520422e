// The order of all passes.
#include "engine/passes/pipeline.h"

#include "base/format.h"
#include "engine/graph/encoded_term.h"
#include "engine/parallel/agreement.h"
#include "engine/parallel/splitting.h"
#include "engine/passes/common_subexpressions.h"
#include "engine/passes/constant_folding.h"
#include "engine/passes/decompositions.h"
#include "engine/passes/elementwise_fusion.h"
#include "engine/passes/float_weights.h"
#include "engine/passes/half_caches.h"
#include "engine/passes/horizontal_fusion.h"
#include "engine/passes/last_position.h"
#include "engine/passes/rewriter.h"
#include "engine/passes/rules.h"
#include "engine/passes/sizes.h"
#include "engine/passes/winograd.h"
#include "infini/ops/schemas/attention.h"

namespace infini::engine {
namespace {

int BitsOf(Weights weights) {
  switch (weights) {
    case Weights::kExact: return 0;
    case Weights::kInt8: return 8;
    case Weights::kInt4: return 4;
  }
  Fail("weights must be kExact, kInt8 or kInt4, but is {}", static_cast<int>(weights));
}

// Before dequantisation is folded, while each weight still has its own scales.
void KeepWeightsQuantized(Graph& graph, const KernelCheck& has_own_kernel) {
  EliminateCommonSubexpressions(graph);
  ApplyRules(graph,
             {RecognizeQuantize, RecognizeDequantize, MultiplyInInt8, MultiplyByQuantizedWeight,
              GatherQuantizedRows},
             has_own_kernel);
}

void Optimize(Graph& graph, const KernelCheck& has_own_kernel) {
  const auto apply = [&](std::initializer_list<Rule> rules) {
    ApplyRules(graph, rules, has_own_kernel);
  };
  apply({SquareAsProduct, RecognizeGelu, RecognizeGeluTanh, RecognizeSilu, RecognizeHardSwish,
         RecognizeGroupNorm, RecognizeReplaceNan, RecognizeLayerNorm, RecognizeSwiglu,
         RecognizeRope, RecognizeSwapOfLastAxes, SelectBeforeSlicing, RecognizeAttention});
  // Later, since they would take half of a layer norm or of a GELU.
  apply({RecognizeRmsNorm, ShareRepeatedHeads, CubeAsProduct});
  apply({FoldScaleIntoConv, FuseConvAddend, FuseMatMulAddend, FuseIntoInt8Gemm, FuseLayerNormAffine,
         FuseRmsNormWeight, FuseGroupNormAffine, FuseMultiplyAdd, FuseActivation});
  apply({FuseQuantize, StayInBytes, MoveGateToWeights});
  // Last, since a value whose shape is read can no longer vanish in a fusion.
  ReadSizesAtTheirSource(graph);
  EliminateCommonSubexpressions(graph);
  AllowWinograd(graph);
}

}  // namespace

void RunPasses(Graph& graph, const InfiniOpsRuntime& runtime, const LoadOptions& options,
               const std::vector<size_t>& last_positions) {
  const KernelCheck has_own_kernel = [&](const Node& node) {
    const Placement placement = runtime.Place(*node.op, node.signature());
    const ops::Kernel& kernel = *placement.choice.kernel;
    return placement.device == runtime.device() && kernel.name != ops::kReferenceKernel &&
           kernel.implementation ==
               options.preferred_implementation.value_or(kernel.implementation);
  };
  const bool is_cpu = runtime.device().is_cpu();

  const auto optimize_with = [&](void (*pass)(Graph&, const KernelCheck&)) {
    if (options.optimize) ForEachGraph(graph, [&](Graph& each) { pass(each, has_own_kernel); });
  };

  for (const size_t output : last_positions) {
    KeepLastPosition(graph, output);
  }
  optimize_with(KeepWeightsQuantized);
  FoldDequantization(graph);
  optimize_with(Optimize);
  if (const rt::Group* group = options.group;
      group != nullptr && group->size() > 1 && !HasCollectives(graph))
    SplitOverRanks(graph, {group->rank(), group->size(), options.weights != Weights::kExact});
  EncodeFloatWeights(graph, {options.optimize, is_cpu, BitsOf(options.weights)}, has_own_kernel);
  FoldWidening(graph);
  ApplyDecompositions(graph, [&](const Node& node) {
    // The reference would decode the weight again for each row.
    if (node.Is(schema::MatMul::kName) && EncodingOf(node) != nullptr) return has_own_kernel(node);
    // The CPU's own kernel is the best way to extend a KV cache, which it does in place, even where
    // other kernels were asked for. Attention in parts would let a NaN through from a hidden key.
    const bool stays_whole = options.reference_kernels || node.op->extends_first_input ||
                             node.Is(schema::Attention::kName);
    return (is_cpu && stays_whole) || has_own_kernel(node);
  });
  if (!options.optimize) return;
  if (is_cpu) {
    ReadHalfCachesInPlace(graph, has_own_kernel);
  } else {
    ForEachGraph(graph, [&](Graph& each) { ApplyRules(each, {AttendIn16Bits}, has_own_kernel); });
  }
  FuseHorizontally(graph);
  ForEachGraph(
      graph, [&](Graph& each) { FuseElementwise(each, runtime.device().type(), has_own_kernel); });
}

}  // namespace infini::engine
