// InfiniOps' functions that are one core operator and a number.
#include <cmath>

#include "ops/compositions/composition.h"
#include "ops/host/elements.h"

namespace infini::ops::compositions {
namespace {

void FillLike(Composer& call, const Expression& value) {
  const Expression input = call.Input("input");
  if (CountOf(value) != 1)
    Fail(Error::Kind::kShape, "value must be one number, but is {}", ListText(ShapeOf(value)));
  call.Write("out", Expanded(Reshaped(value, {}).Cast(input.dtype()), ShapeOf(input)));
}

void FillWithNumber(Composer& call) {
  const Expression input = call.Input("input");
  const double value = call.Float("value");
  if (IsInteger(input.dtype()) &&
      RoundTo<double>(input.dtype(), std::trunc(value)) != std::trunc(value)) {
    Fail(Error::Kind::kArgument, "value is {}, which {} cannot hold", value, NameOf(input.dtype()));
  }
  FillLike(call, input.Like(value));
}

}  // namespace

void DeclareWithNumbers(Functions& functions) {
  Publish(functions, "scaled_softmax", "softmax", "softmax(scale * input), along the last axis.",
          "input, float scale, out out", [](Composer& call) {
            const Expression input = call.Real("input");
            call.WriteReal("out", (input * call.Float("scale")).Apply("softmax"));
          });
  Publish(functions, "fill", "copy",
          "A tensor like the input, which is not read, with the value throughout.",
          "input, float value, out out", FillWithNumber);
  functions.back().forms.push_back(
      FormOf("input, value, out out", [](Composer& call) { FillLike(call, call.Input("value")); }));
}

}  // namespace infini::ops::compositions
