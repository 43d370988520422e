// Linear attention whose state forgets by a gate, and learns by the delta rule.
#include <cmath>
#include <numeric>
#include <span>

#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/host/parallel.h"
#include "ops/rules.h"
#include "ops/sequences/stateful_layer.h"

namespace infini::ops {
namespace {

using Delta = schema::GatedDeltaRule;

void DeltaRuleType(Inference& inference) {
  StatefulType(inference);
  RequireSameType(inference, Delta::kInput, Delta::kQuery);
  RequireSameType(inference, Delta::kInput, Delta::kKey);
  RequireType(inference, Delta::kDecay, TypeClass::kFloat);
  RequireType(inference, Delta::kBeta, TypeClass::kFloat);
}

void DeltaRuleShape(Inference& inference) {
  RequireRank(inference, Delta::kInput, 4, "[batch, length, heads, size]");
  RequireRank(inference, Delta::kKey, 4, "[batch, length, key heads, size]");
  const Dims& value = inference.shape(Delta::kInput);
  const Dims& key = inference.shape(Delta::kKey);
  if (key[2].is_number() && value[2].is_number() &&
      (key[2] == 0 || value[2].number() % key[2].number() != 0)) {
    Fail("{} has {} heads, which do not divide the {} of {}", inference.name(Delta::kKey),
         key[2].ToString(), value[2].ToString(), inference.name(Delta::kInput));
  }
  for (const size_t input : {Delta::kKey, Delta::kQuery}) {
    RequireShapeBeside(inference, input, {value[0], value[1], key[2], key[3]});
  }
  for (const size_t input : {Delta::kDecay, Delta::kBeta}) {
    RequireShapeBeside(inference, input, {value[0], value[1], value[2]});
  }
  StatefulShape(inference, {value[2], value[3], key[3]});
}

class DeltaReference {
 public:
  explicit DeltaReference(const Problem& problem)
      : layer_(problem),
        normalizes_(problem.attributes.GetBool("normalize")),
        threads_(problem.threads),
        heads_(layer_.output.shape()[2]),
        rows_(layer_.output.shape()[3]),
        size_(problem.input(Delta::kKey).shape()[3]),
        group_(heads_ / problem.input(Delta::kKey).shape()[2]) {}

  size_t workspace_bytes() const { return ByteSize(threads_ * doubles(), DataType::kFloat64); }

  void operator()(const Arguments& arguments) const {
    layer_.Begin(arguments);
    ParallelFor(threads_, layer_.sequences * heads_, [&](int64_t task, int worker) {
      RunHead(arguments, layer_.At(arguments, task / heads_), task % heads_,
              static_cast<double*>(arguments.workspace) + worker * doubles());
    });
  }

 private:
  int64_t doubles() const { return (rows_ + 2) * size_; }

  void LoadVector(const Arguments& arguments, size_t input,
                  std::initializer_list<int64_t> positions, std::span<double> vector) const {
    const Operand& operand = layer_.inputs[input].value();
    Load(operand.dtype, arguments.inputs[input], layer_.OffsetOf(input, positions),
         operand.strides().back(), size_, vector.data());
  }

  static double Product(std::span<const double> a, const double* b) {
    return std::inner_product(a.begin(), a.end(), b, 0.0);
  }

  double FactorOf(std::span<const double> vector) const {
    return normalizes_ ? 1 / std::sqrt(Product(vector, vector.data()) + Delta::kEpsilon) : 1;
  }

  void RunHead(const Arguments& arguments, const StatefulSequences::Sequence& sequence,
               int64_t head, double* scratch) const {
    const std::span query(scratch, size_);
    const std::span key(scratch + size_, size_);
    const auto state = [&](int64_t row) { return std::span(scratch + (2 + row) * size_, size_); };
    for (int64_t row = 0; row < rows_; ++row) {
      LoadVector(arguments, Delta::kStates, {sequence.source, head, row}, state(row));
    }
    for (int64_t token = sequence.begin; token < sequence.end; ++token) {
      LoadVector(arguments, Delta::kQuery, {sequence.batch, token, head / group_}, query);
      LoadVector(arguments, Delta::kKey, {sequence.batch, token, head / group_}, key);
      const double key_factor = FactorOf(key);
      const double query_factor =
          FactorOf(query) / std::sqrt(static_cast<double>(std::max<int64_t>(size_, 1)));
      const double decay =
          std::exp(layer_.Read(arguments, Delta::kDecay, {sequence.batch, token, head}));
      const double beta = layer_.Read(arguments, Delta::kBeta, {sequence.batch, token, head});
      for (int64_t row = 0; row < rows_; ++row) {
        const std::span<double> own = state(row);
        const double value =
            layer_.Read(arguments, Delta::kInput, {sequence.batch, token, head, row});
        const double delta = beta * (value - decay * key_factor * Product(own, key.data()));
        for (int64_t column = 0; column < size_; ++column) {
          own[column] = own[column] * decay + delta * key_factor * key[column];
        }
        StoreOne(layer_.output.dtype, arguments.outputs[0],
                 StatefulSequences::OffsetIn(layer_.output, {sequence.batch, token, head, row}),
                 query_factor * Product(own, query.data()));
      }
    }
    const Operand& kept = layer_.final_states;
    for (int64_t row = 0; row < rows_; ++row) {
      Store(kept.dtype, arguments.outputs[1],
            StatefulSequences::OffsetIn(kept, {sequence.target, head, row}), kept.strides()[3],
            size_, state(row).data());
    }
  }

  StatefulSequences layer_;
  bool normalizes_;
  int threads_;
  int64_t heads_;
  int64_t rows_;  // Of a state.
  int64_t size_;
  int64_t group_;
};

}  // namespace

void DefineGatedDeltaRule(Definitions& definitions) {
  definitions.push_back({
      .name = Delta::kName,
      .summary = "Linear attention with the gated delta rule.",
      .inputs = Delta::Inputs(),
      .outputs = {"out", "final_states"},
      .attributes = {{"normalize", false}},
      .type_rule = DeltaRuleType,
      .shape_rule = DeltaRuleShape,
      .reference =
          [](const Problem& problem) {
            const DeltaReference reference(problem);
            return PreparedKernel{reference, reference.workspace_bytes()};
          },
      .in_place_inputs = {Delta::kStates},
      .is_internal = true,
      .in_place_output = 1,
  });
}

}  // namespace infini::ops
