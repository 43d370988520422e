#include "ops/sequences/stateful_layer.h"

#include "ops/host/elements.h"
#include "ops/rules.h"

namespace infini::ops {

using schema::StatefulLayer;

void StatefulType(Inference& inference) {
  RequireType(inference, StatefulLayer::kInput, TypeClass::kFloat);
  const DataType dtype = inference.output().dtype = inference.dtype(StatefulLayer::kInput);
  const DataType kept = inference.outputs[1].dtype = inference.dtype(StatefulLayer::kStates);
  const bool is_mixed = (IsHalf(dtype) && kept == DataType::kFloat32) ||
                        (IsHalf(kept) && dtype == DataType::kFloat32);
  if (!is_mixed) RequireSameType(inference, StatefulLayer::kInput, StatefulLayer::kStates);
  for (const size_t input :
       {StatefulLayer::kStarts, StatefulLayer::kSources, StatefulLayer::kTargets}) {
    if (inference.has_input(input)) RequireType(inference, input, TypeClass::kInteger);
  }
}

void StatefulShape(Inference& inference, const Dims& state) {
  const Dims& input = inference.shape(StatefulLayer::kInput);
  Dim sequences = input[0];
  if (inference.has_input(StatefulLayer::kStarts)) {
    RequireRank(inference, StatefulLayer::kStarts, 1, "[sequences + 1]");
    const Dim& starts = inference.shape(StatefulLayer::kStarts)[0];
    if (starts == 0 || input[0].Differs(1)) {
      Fail("{} needs at least one number, and {} a batch of 1",
           inference.name(StatefulLayer::kStarts), inference.name(StatefulLayer::kInput));
    }
    sequences = starts - 1;
  }
  RequireShapeBeside(inference, StatefulLayer::kSources, {sequences});
  RequireShapeBeside(inference, StatefulLayer::kTargets, {sequences});

  const bool has_targets = inference.has_input(StatefulLayer::kTargets);
  const Dims& given = inference.shape(StatefulLayer::kStates);
  const bool is_pool =
      (has_targets || inference.has_input(StatefulLayer::kSources)) && !given.empty();
  Dims states = state;
  states.insert(states.begin(), is_pool ? given[0] : sequences);
  RequireShapeBeside(inference, StatefulLayer::kStates, states);
  if (!has_targets) states[0] = sequences;
  inference.output().shape = input;
  inference.outputs[1].shape = std::move(states);
}

StateGeometry::StateGeometry(const Problem& problem)
    : sequences(problem.has_input(StatefulLayer::kStarts)
                    ? problem.input(StatefulLayer::kStarts).shape()[0] - 1
                    : problem.output().shape()[0]),
      length(problem.output().shape()[1]),
      pool(problem.input(StatefulLayer::kStates).shape()[0]) {}

void StateGeometry::Refuse(Fault fault, int64_t value, int64_t limit) {
  if (fault == Fault::kStart) RefuseSequenceStart("cu_seqlens", value, limit);
  if (fault == Fault::kSource) RefuseOutOfRange("initial_state_indices", value, limit);
  if (fault == Fault::kTarget) RefuseOutOfRange("final_state_indices", value, limit);
  Fail("final_state_indices holds {}, a state that another sequence also reads or writes", value);
}

StatefulSequences::StatefulSequences(const Problem& problem)
    : StateGeometry(problem),
      inputs(problem.inputs),
      output(problem.output()),
      final_states(problem.output(1)) {
  if (problem.has_input(kTargets)) {
    copy_pool_.emplace(final_states.dtype, problem.input(kStates).layout, final_states.layout,
                       problem.threads);
  }
}

int64_t StatefulSequences::OffsetIn(const Operand& operand,
                                    std::initializer_list<int64_t> positions) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < positions.size(); ++axis) {
    offset += positions.begin()[axis] * operand.strides()[axis];
  }
  return offset;
}

double StatefulSequences::Read(const Arguments& arguments, size_t input,
                               std::initializer_list<int64_t> positions) const {
  return LoadOne<double>(inputs[input].value().dtype, arguments.inputs[input],
                         OffsetOf(input, positions));
}

int64_t StatefulSequences::IndexAt(const Arguments& arguments, Input input, int64_t index) const {
  if (!inputs[input]) return index;
  return LoadOne<int64_t>(inputs[input].value().dtype, arguments.inputs[input],
                          OffsetOf(input, {index}));
}

StatefulSequences::Sequence StatefulSequences::At(const Arguments& arguments, int64_t index) const {
  const int64_t source = IndexAt(arguments, kSources, index);
  const int64_t target = IndexAt(arguments, kTargets, index);
  if (!inputs[kStarts]) return {index, 0, length, source, target};
  return {0, IndexAt(arguments, kStarts, index), IndexAt(arguments, kStarts, index + 1), source,
          target};
}

void StatefulSequences::Check(const Arguments& arguments) const {
  for (int64_t index = 0, last = 0; inputs[kStarts] && index <= sequences; ++index) {
    const int64_t start = IndexAt(arguments, kStarts, index);
    if (start < last || start > (index == 0 ? 0 : length)) Refuse(Fault::kStart, start, length);
    last = start;
  }
  const bool is_in_place = inputs[kTargets] || arguments.inputs[kStates] == arguments.outputs[1];
  for (int64_t index = 0; index < sequences; ++index) {
    const Sequence own = At(arguments, index);
    if (own.source < 0 || own.source >= pool) Refuse(Fault::kSource, own.source, pool - 1);
    if (own.target < 0 || own.target >= final_states.shape()[0])
      Refuse(Fault::kTarget, own.target, pool - 1);
    if (!is_in_place || (!inputs[kSources] && !inputs[kTargets])) continue;
    for (int64_t other = 0; other < sequences; ++other) {
      const bool is_shared = IndexAt(arguments, kSources, other) == own.target ||
                             IndexAt(arguments, kTargets, other) == own.target;
      if (other != index && is_shared) Refuse(Fault::kSharedTarget, own.target, 0);
    }
  }
}

void StatefulSequences::Begin(const Arguments& arguments) const {
  Check(arguments);
  if (copy_pool_ && arguments.inputs[kStates] != arguments.outputs[1])
    copy_pool_->Run(arguments.inputs[kStates], arguments.outputs[1]);
  if (!inputs[kStarts] || length == 0) return;
  const int64_t count = output.layout.count();
  for (int64_t index = IndexAt(arguments, kStarts, sequences) * (count / length); index < count;
       ++index) {
    StoreOne(output.dtype, arguments.outputs[0], output.layout.OffsetOf(index), 0.0);
  }
}

}  // namespace infini::ops
