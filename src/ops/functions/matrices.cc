// gemm, matmul and linear, which are all the operator matmul.
#include "ops/functions/functions.h"
#include "ops/matmul/matmul.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

using Kind = Formal::Kind;

Part Factor(const Binder& call, std::string_view name, std::string_view flag) {
  const Part part = call.TensorNamed(name);
  return call.Flag(flag) ? part.Transposed() : part;
}

// `addend` with the product's shape. Unlike matmul's residual, it may not enlarge the result.
Part BroadcastToProduct(Part addend, const Part& a, const Part& b) {
  const Dims product = WithKind(Error::Kind::kShape, [&] {
    return ProductShape(a.name, ToDims(a.shape()), b.name, ToDims(b.shape()));
  });
  if (!MayBroadcastTo(ToDims(addend.shape()), product)) {
    Fail(Error::Kind::kShape, "the product is {}, which {} of shape {} does not fit",
         ToString(product), addend.name, ListText(addend.shape()));
  }
  addend.operand.layout = addend.operand.layout.BroadcastTo(ToSizes(product).value());
  return addend;
}

void AddGemm(Binder& call, const Part& a, const Part& b, std::optional<Part> c, const Part& y) {
  for (const Part* factor : {&a, &b}) {
    factor->Transposed();  // Refuses a vector, which matmul would take.
  }
  const double beta = c ? call.Float("beta").value_or(1) : 1;
  if (c) c = BroadcastToProduct(*c, a, b);
  if (beta == 0) c.reset();
  call.AddStep("matmul", {{"alpha", call.Float("alpha").value_or(1)}, {"beta", beta}},
               {a, b, std::nullopt, c}, {y});
}

void BindGemm(Binder& call) {
  AddGemm(call, Factor(call, "a", "trans_a"), Factor(call, "b", "trans_b"),
          call.OptionalTensor("c"), call.TensorNamed("y"));
}

void BindAccumulatingGemm(Binder& call) {
  const Part c = call.TensorNamed("c");
  AddGemm(call, Factor(call, "a", "trans_a"), Factor(call, "b", "trans_b"), c, c);
}

// A factor whose matrix serves the whole batch of c, with that batch written out.
Part WithBatchOf(const Part& c, Part factor) {
  const bool is_shared = factor.rank() == 2 || (factor.rank() == 3 && factor.shape()[0] == 1);
  if (!is_shared || c.rank() < 2 || c.rank() > 3) return factor;
  Layout& layout = factor.operand.layout;
  layout = layout.Axes(layout.rank() - 2, layout.rank());
  if (c.rank() == 3) layout = layout.BroadcastTo({c.shape()[0], layout.shape[0], layout.shape[1]});
  return factor;
}

void BindBatchedGemm(Binder& call) {
  const Part c = call.TensorNamed("c");
  AddGemm(call, WithBatchOf(c, call.TensorNamed("a")), WithBatchOf(c, call.TensorNamed("b")), c, c);
}

void BindMatmul(Binder& call) {
  call.AddStep("matmul", {}, {call.TensorNamed("input"), call.TensorNamed("other")},
               {call.TensorNamed("out")});
}

void BindLinear(Binder& call) {
  const Part weight = call.TensorNamed("weight");
  if (weight.rank() != 2) {
    Fail(Error::Kind::kShape, "weight must be [out, in], but is {}", ListText(weight.shape()));
  }
  const std::optional<Part> bias = call.OptionalTensor("bias");
  if (bias && bias->shape() != Sizes{weight.shape()[0]}) {
    Fail(Error::Kind::kShape,
         "bias must be [{}], but is {}; if that is the output, pass None as bias",
         weight.shape()[0], ListText(bias->shape()));
  }
  call.AddStep("matmul", {}, {call.TensorNamed("input"), weight.Transposed(), bias},
               {call.TensorNamed("out")});
}

}  // namespace

void DeclareBatchedGemm(Functions& functions) {
  const Form form{
      {In("a"), In("b"), {"alpha", Kind::kFloat, "1"}, {"beta", Kind::kFloat, "1"}, InOut("c")},
      BindBatchedGemm};
  functions.push_back({"gemm", "", &FindOperator("matmul"), {form}});
}

void DeclareMatrixFunctions(Functions& functions) {
  const Definition* matmul = &FindOperator("matmul");
  const Formal alpha{"alpha", Kind::kFloat, "1"};
  const Formal beta{"beta", Kind::kFloat, "1"};
  const Formal trans_a{"trans_a", Kind::kBool, "False"};
  const Formal trans_b{"trans_b", Kind::kBool, "False"};
  constexpr Form::Style kInOrder = Form::Style::kInOrder;

  functions.push_back(
      {"gemm",
       "y = alpha * op(a) @ op(b) + beta * c, where op transposes on request. Leading axes are a "
       "batch, and c broadcasts to the product. y may be c, and with beta = 0, c is never read. "
       "Given just three tensors, the third is y and is overwritten; name it to make it c. The "
       "forms that end in c have no y, and accumulate in c.",
       matmul,
       {{{In("a"), In("b"), Out("y")}, BindGemm},
        {{In("a"), In("b"), OptionalIn("c"), alpha, beta, trans_a, trans_b, Out("y")},
         BindGemm,
         kInOrder},
        {{In("a"), In("b"), alpha, beta, InOut("c")}, BindAccumulatingGemm, kInOrder},
        {{In("a"), In("b"), alpha, beta, trans_a, trans_b, InOut("c")},
         BindAccumulatingGemm,
         kInOrder}}});

  functions.back().default_alias = 2;  // InfiniCore's adapter asks for it.
  functions.push_back({"matmul",
                       "input @ other, as in NumPy and PyTorch.",
                       matmul,
                       {{{In("input"), In("other"), Out("out")}, BindMatmul}}});

  functions.push_back(
      {"linear",
       "input @ weight.T + bias, for input [..., in], weight [out, in] and bias [out].",
       matmul,
       {{{In("input"), In("weight"), OptionalIn("bias"), Out("out")}, BindLinear}}});
}

}  // namespace infini::ops
