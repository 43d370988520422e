// Functions of three elements, with NumPy broadcasting.
#include "infini/ops/schemas/elementwise.h"
#include "ops/builtin.h"
#include "ops/elementwise/activation.h"
#include "ops/host/map.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

Definition Where() {
  return {
      .name = schema::Where::kName,
      .summary = "input where the condition holds and other elsewhere, with broadcasting.",
      .inputs = schema::Where::Inputs(),
      .type_rule =
          [](Inference& inference) {
            RequireType(inference, 0, TypeClass::kBool);
            UniformType(TypeClass::kAny, 1)(inference);
          },
      .shape_rule =
          [](Inference& inference) {
            BroadcastShape(inference);
            FollowValues(inference, [](const Dims& x) { return x[0].number() != 0 ? x[1] : x[2]; });
          },
      .reference = MapReference<3>([](auto flag, auto a, auto b) { return flag != 0 ? a : b; }, 1),
      .in_place_inputs = {0, 1, 2},
      .is_elementwise = true,
      .moves_elements = true,
  };
}

Expressions DecomposeClampBetween(const Expressions& inputs, const Attributes& /*attributes*/) {
  using enum schema::ClampBetween::Input;
  return {inputs[kInput].With("maximum", {inputs[kMin]}).With("minimum", {inputs[kMax]})};
}

Definition ClampBetween() {
  return {
      .name = schema::ClampBetween::kName,
      .summary = "minimum(maximum(input, min), max), with broadcasting.",
      .inputs = schema::ClampBetween::Inputs(),
      .type_rule = UniformType(TypeClass::kNumber),
      .shape_rule = BroadcastShape,
      .reference = MapReference<3>(
          [](auto x, auto low, auto high) { return Minimum(Maximum(x, low), high); }),
      .decomposition = DecomposeClampBetween,
      .in_place_inputs = {0, 1, 2},
      .is_internal = true,
      .is_elementwise = true,
  };
}

PreparedKernel PrepareMultiplyAdd(const Problem& problem) {
  const auto compute = [activate = ReferenceActivation(problem), dtype = problem.output().dtype](
                           double x, double scale, double shift) {
    return activate(RoundTo(dtype, x * scale) + shift);
  };
  return PrepareMap<double, 3>(problem, compute);
}

Expressions DecomposeMultiplyAdd(const Expressions& inputs, const Attributes& attributes) {
  using enum schema::MultiplyAdd::Input;
  return {ApplyActivation(inputs[kInput] * inputs[kScale] + inputs[kShift], attributes)};
}

// The product is rounded, exactly as by mul and then add: a
// fused multiply-add would turn a sum that cancels to 0 into one of either sign.
Definition MultiplyAdd() {
  return {
      .name = schema::MultiplyAdd::kName,
      .summary = "activation(input * scale + shift), with broadcasting.",
      .inputs = schema::MultiplyAdd::Inputs(),
      .attributes = WithActivation({}),
      .type_rule =
          [](Inference& inference) {
            UniformType(TypeClass::kFloat)(inference);
            CheckActivation(inference);
          },
      .shape_rule = BroadcastShape,
      .reference = PrepareMultiplyAdd,
      .decomposition = DecomposeMultiplyAdd,
      .in_place_inputs = {0, 1, 2},
      .is_elementwise = true,
  };
}

}  // namespace

void DefineTernaryOperators(Definitions& definitions) {
  definitions.push_back(Where());
  definitions.push_back(ClampBetween());
  definitions.push_back(MultiplyAdd());
}

}  // namespace infini::ops
