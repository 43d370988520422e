// Paged caches, layers with a state, and sampling.
#include "infini/ops/schemas/serving.h"

#include "infini/ops/bad_data.h"
#include "kernels/cuda/operators/maps.h"
#include "kernels/cuda/operators/strided_operands.h"
#include "kernels/cuda/operators/walks.h"

namespace infini::cuda {
namespace {

using Paged = schema::PagedAttention;
using Delta = schema::GatedDeltaRule;
using schema::CausalConv;
using schema::Sample;
using schema::StatefulLayer;
using schema::WriteCache;

// Empty if the input's last size is known, and at most that.
std::string RefusalOfSize(const Signature& signature, size_t input, int64_t most) {
  const std::optional<ops::Dims>& shape = signature.inputs[input].value().shape;
  if (shape && !shape->empty() && shape->back().is_number() && shape->back().number() <= most)
    return "";
  return StrCat("needs a known last size of at most ", most);
}

Support SupportsPaged(const Signature& signature) {
  constexpr Access kRows = Access::kUnitLastStride;
  Support support{.inputs = {Access::kAnyStrides, kRows, kRows}};
  support.refusal = RefusalOfSize(signature, Paged::kKey, PagedCall::kMostKeySize);
  if (support.accepted())
    support.refusal = RefusalOfSize(signature, Paged::kValue, PagedCall::kMostValueSize);
  return support;
}

PreparedKernel PreparePaged(const Problem& problem) {
  const ops::PagedGeometry geometry(problem);
  PagedCall prepared{};
  prepared.sequences = geometry.sequences;
  prepared.tokens = geometry.tokens;
  prepared.heads = geometry.heads;
  prepared.key_heads = geometry.key_heads;
  prepared.key_size = static_cast<int>(geometry.key_size);
  prepared.value_size = static_cast<int>(geometry.value_size);
  prepared.blocks = geometry.blocks;
  prepared.block_size = Divisor(geometry.block_size);
  prepared.most_keys = geometry.most_keys;
  prepared.left = geometry.left;
  prepared.right = geometry.right;
  prepared.scale = static_cast<float>(geometry.scale);
  prepared.softcap = static_cast<float>(geometry.softcap);
  prepared.keys_hold_queries = geometry.keys_hold_queries;
  prepared.key.type = problem.input(Paged::kKey).dtype;
  Problem broadcast = problem;
  if (std::optional<Operand>& slopes = broadcast.inputs[Paged::kSlopes])
    slopes->layout = geometry.slopes;
  const auto run = [prepared, operands = StridedOperands(broadcast)](const Arguments& arguments) {
    PagedCall call = prepared;
    call.query = operands.In(arguments, Paged::kQuery);
    call.key = operands.In(arguments, Paged::kKey);
    call.value = operands.In(arguments, Paged::kValue);
    call.ends = operands.In(arguments, Paged::kEnds);
    call.tables = operands.In(arguments, Paged::kTables);
    call.starts = operands.In(arguments, Paged::kStarts);
    call.slopes = operands.In(arguments, Paged::kSlopes);
    call.begins = operands.In(arguments, Paged::kBegins);
    call.output = operands.Out(arguments);
    call.log_sums = operands.Out(arguments, 1);
    call.workspace = arguments.workspace;
    call.error_flag = arguments.finding;
    LaunchPagedAttention(call, arguments.stream);
  };
  return {run, PagedWorkspaceBytes(prepared), [geometry](const ops::Finding& found) {
            const auto [fault, limit] = FaultOf<ops::PagedGeometry::Fault>(found);
            geometry.Refuse(fault, found.value, limit);
          }};
}

PreparedKernel PrepareCacheWrite(const Problem& problem) {
  const Operand& cache = problem.output();
  const Layout& entries = problem.input(WriteCache::kEntries).layout;
  const auto run =
      [operands = StridedOperands(problem), shape = cache.shape(), tokens = entries.shape[0],
       entry = WalkOf({cache.layout.Axes(2, cache.layout.rank()), entries.WithoutAxis(0)},
                      LanesOf(cache.dtype)),
       copy = Copy(cache.dtype, problem.input(WriteCache::kCache).layout, cache.layout)](
          const Arguments& arguments) {
        const void* held = arguments.inputs[WriteCache::kCache];
        if (held != arguments.outputs[0]) copy.Run(held, arguments.outputs[0], arguments.stream);
        LaunchCacheWrite(
            {entry, tokens, shape[0] * shape[1], Divisor(shape[1]), operands.Out(arguments),
             operands.In(arguments, WriteCache::kEntries),
             operands.In(arguments, WriteCache::kSlots), arguments.workspace, arguments.finding},
            arguments.stream);
      };
  return {run, kVerdictBytes, [](const ops::Finding& found) {
            ops::RefuseOutOfRange("slot_mapping", found.value, FaultOf<int>(found).second);
          }};
}

using StatefulLaunch =
    std::function<void(const StatefulCall&, const StridedOperands&, const Arguments&)>;

PreparedKernel PrepareStateful(const Problem& problem, const StatefulLaunch& launch) {
  const Operand& kept = problem.output(1);
  std::optional<Copy> copy_pool;
  if (problem.has_input(StatefulLayer::kTargets))
    copy_pool.emplace(kept.dtype, problem.input(StatefulLayer::kStates).layout, kept.layout);
  const auto run = [=, geometry = ops::StateGeometry(problem), operands = StridedOperands(problem),
                    shape = problem.output().shape()](const Arguments& arguments) {
    const void* held = arguments.inputs[StatefulLayer::kStates];
    if (copy_pool && held != arguments.outputs[1])
      copy_pool->Run(held, arguments.outputs[1], arguments.stream);
    launch({geometry.sequences, geometry.length, geometry.pool, shape[2],
            shape.size() > 3 ? shape[3] : 1, operands.In(arguments, StatefulLayer::kInput),
            operands.In(arguments, StatefulLayer::kStates),
            operands.In(arguments, StatefulLayer::kStarts),
            operands.In(arguments, StatefulLayer::kSources),
            operands.In(arguments, StatefulLayer::kTargets), operands.Out(arguments),
            operands.Out(arguments, 1), arguments.workspace, arguments.finding},
           operands, arguments);
  };
  return {run, kVerdictBytes, [](const ops::Finding& found) {
            const auto [fault, limit] = FaultOf<ops::StateGeometry::Fault>(found);
            ops::StateGeometry::Refuse(fault, found.value, limit);
          }};
}

PreparedKernel PrepareCausalConv(const Problem& problem) {
  const int64_t taps = problem.input(CausalConv::kWeight).shape()[1];
  return PrepareStateful(problem, [taps](const StatefulCall& layer, const StridedOperands& operands,
                                         const Arguments& arguments) {
    LaunchCausalConv({layer, taps, operands.In(arguments, CausalConv::kWeight),
                      operands.In(arguments, CausalConv::kBias)},
                     arguments.stream);
  });
}

PreparedKernel PrepareDeltaRule(const Problem& problem) {
  const Sizes& key = problem.input(Delta::kKey).shape();
  const auto size = static_cast<int>(key[3]);
  const int64_t group = problem.output().shape()[2] / key[2];
  const bool normalizes = problem.attributes.GetBool("normalize");
  return PrepareStateful(problem, [=](const StatefulCall& layer, const StridedOperands& operands,
                                      const Arguments& arguments) {
    LaunchDeltaRule({layer, size, group, normalizes, static_cast<float>(Delta::kEpsilon),
                     operands.In(arguments, Delta::kQuery), operands.In(arguments, Delta::kKey),
                     operands.In(arguments, Delta::kDecay), operands.In(arguments, Delta::kBeta)},
                    arguments.stream);
  });
}

Support SupportsSampling(const Signature& signature) {
  const DataType dtype = signature.inputs[Sample::kLogits].value().dtype;
  if (!IsTuned(dtype)) return Support::Decline(StrCat("does not take ", NameOf(dtype)));
  return {.refusal = RefusalOfSize(signature, Sample::kLogits, INT32_MAX)};
}

PreparedKernel PrepareSampling(const Problem& problem) {
  const auto run = [operands = StridedOperands(problem),
                    shape = problem.input(Sample::kLogits).shape(),
                    filter = static_cast<SampleFilter>(Sample::FilterOf(problem.attributes))](
                       const Arguments& arguments) {
    LaunchSampling(
        {shape[0], shape[1], filter, operands.In(arguments, Sample::kLogits),
         operands.In(arguments, Sample::kUniform), operands.In(arguments, Sample::kTopP),
         operands.In(arguments, Sample::kTopK), operands.In(arguments, Sample::kTemperature),
         operands.Out(arguments), arguments.finding},
        arguments.stream);
  };
  return {run, 0,
          [](const ops::Finding& found) { Sample::Refuse(FaultOf<Sample::Fault>(found).first); }};
}

}  // namespace

void AddServing(const KernelList& list) {
  list.Add(Paged::kName, "paged", Types::kTuned, PreparePaged, SupportsPaged);
  list.Add(WriteCache::kName, "cache", Types::kAll, PrepareCacheWrite);
  list.Add(CausalConv::kName, "stateful", Types::kTuned, PrepareCausalConv);
  list.Add(
      Delta::kName, "stateful", Types::kTuned, PrepareDeltaRule, [](const Signature& signature) {
        return Support{.refusal = RefusalOfSize(signature, Delta::kKey, DeltaRuleCall::kMostSize)};
      });
  list.Add(Sample::kName, "sample", Types::kComputed, PrepareSampling, SupportsSampling);
}

}  // namespace infini::cuda
