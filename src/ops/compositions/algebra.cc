// Products of matrices, and distances.
#include "ops/compositions/composition.h"

namespace infini::ops::compositions {
namespace {

// beta * input + alpha * product. With a beta of 0, the input is not read.
void WriteUpdate(Composer& call, const Expression& product) {
  const Expression scaled = product * call.Float("alpha");
  const double beta = call.Float("beta");
  call.WriteReal("out", beta == 0 ? scaled : scaled + call.Real("input") * beta);
}

void AddBatchedProducts(Composer& call) {
  const Expression a = OfRank(call.Real("batch1"), "batch1", 3, "[batch, n, m]");
  const Sizes shape = ShapeOf(a);
  const Expression b =
      Shaped(call.Real("batch2"), "batch2", {shape[0], shape[2], -1}, "[batch, m, p]");
  const int64_t depth = shape[0] * shape[2];
  WriteUpdate(call, MatMul(Reshaped(Swapped(a, 0, 1), {shape[1], depth}),
                           Reshaped(b, {depth, SizeAt(b, 2)})));
}

void AddOuterProduct(Composer& call) {
  const Expression column = OfRank(call.Real("vec1"), "vec1", 1, "[n]").Unsqueeze(1);
  WriteUpdate(call, column * OfRank(call.Real("vec2"), "vec2", 1, "[m]"));
}

void InnerProduct(Composer& call) {
  const Expression a = call.Real("input");
  const Expression b = call.Real("other");
  Sizes shape = ShapeOf(a);
  const Sizes other = ShapeOf(b);
  if (shape.empty() || other.empty()) return call.WriteReal("out", a * b);
  const auto as_rows = [](const Expression& x) { return x.Apply("flatten", {{"axis", -1}}); };
  shape.pop_back();
  for (size_t axis = 0; axis + 1 < other.size(); ++axis) {
    shape.push_back(other[axis]);
  }
  call.WriteReal("out", Reshaped(MatMul(as_rows(a), Swapped(as_rows(b), 0, 1)), shape));
}

void KroneckerProduct(Composer& call) {
  Expression a = call.Input("input");
  Expression b = call.Input("other");
  while (a.rank() < b.rank()) {
    a = a.Unsqueeze(0);
  }
  while (b.rank() < a.rank()) {
    b = b.Unsqueeze(0);
  }
  Sizes shape = ShapeOf(a);
  Sizes even;
  Sizes odd;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    shape[axis] *= SizeAt(b, axis);
    even.push_back(2 * axis);
    odd.push_back(2 * axis + 1);
  }
  const Expression blocks =
      a.With("unsqueeze", {a.Integers(odd)}) * b.With("unsqueeze", {a.Integers(even)});
  call.Write("out", Reshaped(blocks, shape));
}

void MatrixPower(Composer& call) {
  Expression base = call.Real("input");
  const int64_t size = SizeAt(base, -2);
  if (SizeAt(base, -1) != size) {
    Fail(Error::Kind::kShape, "input must be square, but is {}", ListText(ShapeOf(base)));
  }
  const int64_t n = call.Int("n");
  if (n == 0) {
    const Expression index = Counting(base, size);
    const Expression identity = Equal(index.Unsqueeze(1), index).Cast(base.dtype());
    return call.WriteReal("out", Expanded(identity, ShapeOf(base)));
  }
  if (n < 0) base = base.Apply("inverse");
  Expression power;
  for (int64_t bits = n; bits != 0; bits /= 2) {
    if (bits % 2 != 0) power = power ? MatMul(power, base) : base;
    if (bits / 2 != 0) base = MatMul(base, base);
  }
  call.WriteReal("out", power);
}

void Vandermonde(Composer& call) {
  const Expression x = OfRank(call.Real("input"), "input", 1, "[n]");
  const int64_t columns = call.Int("columns") > 0 ? call.Int("columns") : SizeAt(x, 0);
  const Expression powers = x.Unsqueeze(1).With("pow", {Counting(x, columns)});
  call.WriteReal("out", call.Flag("increasing") ? powers : Flipped(powers, 1));
}

// From the differences, since the expansion into a product cancels for rows that are close.
void PairwiseDistances(Composer& call) {
  const Expression a = call.Real("input");
  const Expression b = call.Real("other");
  if (SizeAt(a, -1) != SizeAt(b, -1)) {
    Fail(Error::Kind::kShape, "input is {} and other is {}; their rows must be equally long",
         ListText(ShapeOf(a)), ListText(ShapeOf(b)));
  }
  // Some rows at a time, which bounds the workspace.
  const int64_t rows = SizeAt(a, -2);
  const int64_t step = std::max({int64_t{1}, rows / 64, (1 << 20) / (CountOf(b) + 1)});
  Expressions pieces;
  for (int64_t first = 0; first < rows || pieces.empty(); first += step) {
    const Expression gaps = Sliced(a, -2, first, first + step).Unsqueeze(-2) - b.Unsqueeze(-3);
    pieces.push_back(Picked(NormOver(gaps, call.Float("p"), -1), -1, 0));
  }
  call.WriteReal("out", Joined(pieces, -2));
}

void TotalDistance(Composer& call) {
  const Expression input = call.Real("input");
  call.WriteReal("out", NormOver(Reshaped(input - call.Real("other"), {-1}), call.Float("p"), 0));
}

}  // namespace

void DeclareAlgebra(Functions& functions) {
  Declare(functions, "logdet", "input, out out", [](Composer& call) {
    call.Write("out", call.Input("input").Apply("determinant", {{"logarithm", true}}));
  });
  Declare(functions, "addbmm", "input, batch1, batch2, float alpha, float beta, out out",
          AddBatchedProducts);
  Declare(functions, "addr", "input, vec1, vec2, float alpha, float beta, out out",
          AddOuterProduct);
  Declare(functions, "inner", "input, other, out out", InnerProduct);
  Declare(functions, "kron", "input, other, out out", KroneckerProduct);
  Declare(functions, "matrix_power", "input, int n, out out", MatrixPower);
  Declare(functions, "vander", "input, int columns, bool increasing, out out", Vandermonde);
  Declare(functions, "cdist", "input, other, float p, out out", PairwiseDistances);
  Declare(functions, "dist", "input, other, float p, out out", TotalDistance);
}

}  // namespace infini::ops::compositions
