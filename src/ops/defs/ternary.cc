// Functions of three elements, with NumPy broadcasting.
#include "ops/builtin.h"
#include "ops/defs/activation.h"
#include "ops/defs/rules.h"
#include "ops/host/map.h"

namespace infini::ops {
namespace {

Definition Where() {
  return {
      .name = "where",
      .inputs = {{"condition"}, {"input"}, {"other"}},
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
  };
}

PreparedKernel PrepareMultiplyAdd(const Problem& problem) {
  const auto compute = [activate = ReferenceActivation(problem), dtype = problem.output().dtype](
                           double x, double scale, double shift) {
    return activate(RoundTo(dtype, x * scale) + shift);
  };
  return PrepareMap<double, 3>(problem, compute);
}

// activation(input * scale + shift). The product is rounded, exactly as by mul and then add: a
// fused multiply-add would turn a sum that cancels to 0 into one of either sign.
Definition MultiplyAdd() {
  return {
      .name = "multiply_add",
      .inputs = {{"input"}, {"scale"}, {"shift"}},
      .attributes = WithActivation({}),
      .type_rule =
          [](Inference& inference) {
            UniformType(TypeClass::kFloat)(inference);
            CheckActivation(inference);
          },
      .shape_rule = BroadcastShape,
      .reference = PrepareMultiplyAdd,
  };
}

}  // namespace

void DefineTernaryOperators(Definitions& definitions) {
  definitions.push_back(Where());
  definitions.push_back(MultiplyAdd());
}

}  // namespace infini::ops
