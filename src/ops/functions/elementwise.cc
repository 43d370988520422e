// add, cast, cat, clamp, and the forms of copy, gelu and softmax that InfiniOps has.
#include "base/format.h"
#include "ops/compositions/composition.h"
#include "ops/functions/functions.h"

namespace infini::ops {
namespace {

using Kind = Formal::Kind;

void BindAdd(Binder& call) {
  const double alpha = call.Float("alpha").value_or(1);
  call.AddStep(alpha == 1 ? "add" : "add_scaled",
               alpha == 1 ? Attributes{} : Attributes{{"alpha", alpha}},
               {call.TensorNamed("input"), call.TensorNamed("other")}, {call.TensorNamed("out")});
}

void BindCast(Binder& call) {
  const Part out = call.TensorNamed("out");
  const std::optional<Attribute> to = call.AsAttribute("to");
  if (!to && out.is_left_out) Fail(Error::Kind::kArgument, "give the type as to, or give out");
  call.AddStep("cast", {to.value_or(Attribute("to", std::string(NameOf(out.operand.dtype))))},
               {call.TensorNamed("input")}, {out});
}

void BindCat(Binder& call) {
  std::vector<std::optional<Part>> inputs;
  if (std::optional<Part> first = call.OptionalTensor("first_input")) inputs.push_back(first);
  std::ranges::move(call.Tensors("tensors"), std::back_inserter(inputs));
  call.AddStep("concat", {{"axis", call.Int("dim").value_or(0)}}, std::move(inputs),
               {call.TensorNamed("out")});
}

void BindClampToNumbers(Binder& call) {
  Attributes bounds;
  for (const char* name : {"min", "max"}) {
    if (const std::optional<double> bound = call.Float(name)) bounds.Set({name, *bound});
  }
  call.AddStep("clamp", bounds, {call.TensorNamed("input")}, {call.TensorNamed("out")});
}

// It has at least one bound, or the other form would have taken the call.
void BindClampToTensors(Binder& call) {
  const Part input = call.TensorNamed("input");
  const Part out = call.TensorNamed("out");
  const std::optional<Part> min = call.OptionalTensor("min");
  const std::optional<Part> max = call.OptionalTensor("max");
  if (min && max) return call.AddStep("clamp_between", {}, {input, min, max}, {out});
  call.AddStep(min ? "maximum" : "minimum", {}, {input, min ? min : max}, {out});
}

void BindGelu(Binder& call) {
  const size_t choice =
      ChoiceOf({call.AsAttribute("approximate").value()}, "approximate", {"none", "tanh"});
  call.AddStep(choice == 0 ? "gelu" : "gelu_tanh", {}, {call.TensorNamed("input")},
               {call.TensorNamed("out")});
}

void BindCopy(Binder& call) {
  const Part out = call.TensorNamed("out");
  Part source = call.TensorNamed("input");
  if (!out.is_left_out && MayBroadcastTo(ToDims(source.shape()), ToDims(out.shape()))) {
    source.operand.layout = source.operand.layout.BroadcastTo(out.shape());
  }
  if (out.is_left_out || out.operand.dtype == source.operand.dtype)
    return call.AddStep("copy", {}, {source}, {out});
  call.AddStep("cast", {{"to", std::string(NameOf(out.operand.dtype))}}, {source}, {out});
}

void SoftmaxInType(Composer& call) {
  Expression input = call.Input("input");
  if (call.Has("dtype")) input = input.Apply("cast", {{"to", call.String("dtype")}});
  call.Write("out", input.Apply("softmax", {{"axis", call.Int("dim")}}));
}

void AddFunctionWith(Functions& functions, std::string_view op, const char* more, Form form) {
  Function& function = functions.emplace_back(FunctionOf(FindOperator(op)));
  function.summary += more;
  function.forms.push_back(std::move(form));
}

}  // namespace

void DeclareElementwiseFunctions(Functions& functions) {
  AddFunctionWith(functions, "gelu", R"( approximate is "none" or "tanh".)",
                  {{In("input"), {"approximate", Kind::kString}, Out("out")}, BindGelu});
  AddFunctionWith(
      functions, "copy",
      " With non_blocking, whose value is unused, the input is also broadcast and converted.",
      {{In("input"), {"non_blocking", Kind::kBool}, Out("out")}, BindCopy});
  AddFunctionWith(functions, "softmax", " With a dtype, the input is first converted to it.",
                  compositions::FormOf("input, int dim, str dtype?, out out", SoftmaxInType));

  functions.push_back(
      {"add",
       "input + alpha * other, with broadcasting. For integers, alpha must be whole.",
       &FindOperator("add"),
       {{{In("input"), In("other"), {"alpha", Kind::kFloat, "1"}, Out("out")}, BindAdd}}});

  const Definition& cast = FindOperator("cast");
  functions.push_back({"cast",
                       cast.summary + " Without `to`, the type is that of out.",
                       &cast,
                       {{{In("input"), {"to", Kind::kString, "None"}, Out("out")}, BindCast}}});

  const Formal tensors{"tensors", Kind::kInputs};
  const Formal dim{"dim", Kind::kInt, "0"};
  functions.push_back({"cat",
                       "Joins tensors along the axis dim.",
                       &FindOperator("concat"),
                       {{{tensors, dim, Out("out")}, BindCat},
                        {{In("first_input"), tensors, dim, Out("out")}, BindCat}}});

  functions.push_back(
      {"clamp",
       "Limits each element to [min, max], which are both numbers or both tensors. Where min "
       "exceeds max, the result is max.",
       &FindOperator("clamp"),
       {{{In("input"), {"min", Kind::kFloat, "None"}, {"max", Kind::kFloat, "None"}, Out("out")},
         BindClampToNumbers,
         Form::Style::kInOrder},
        {{In("input"), OptionalIn("min"), OptionalIn("max"), Out("out")}, BindClampToTensors}}});
}

}  // namespace infini::ops
