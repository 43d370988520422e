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

// activation(input * scale + shift)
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
      .reference =
          [](const Problem& problem) {
            return PrepareMap<double, 3>(
                problem,
                [activate = ReferenceActivation(problem.attributes)](
                    double x, double scale, double shift) { return activate(x * scale + shift); });
          },
  };
}

}  // namespace

void DefineTernaryOperators(Definitions& definitions) {
  definitions.push_back(Where());
  definitions.push_back(MultiplyAdd());
}

}  // namespace infini::ops
