// Level 1 of BLAS. Scalars are tensors of one element.
#include <utility>

#include "ops/compositions/composition.h"

namespace infini::ops::compositions {
namespace {

Expression VectorX(Composer& call) { return OfRank(call.Real("x"), "x", 1, "[n]"); }

std::pair<Expression, Expression> VectorsXAndY(Composer& call) {
  const Expression x = VectorX(call);
  return {x, Shaped(call.Real("y"), "y", ShapeOf(x), "[n]")};
}

Expression OneNumber(Composer& call, const char* name) {
  const Expression given = call.Real(name);
  if (CountOf(given) != 1) {
    Fail(Error::Kind::kShape, "{} must be one number, but is {}", name, ListText(ShapeOf(given)));
  }
  return Reshaped(given, {});
}

// It counts from 1, and is 0 for no elements.
void PositionOfExtreme(Composer& call, bool largest) {
  const Expression x = VectorX(call);
  if (CountOf(x) == 0) return call.WriteIndices("out", call.Integers({0}), 0);
  const Expression index = Abs(x).Apply("arg_extreme", {{"largest", largest}});
  call.WriteIndices("out", index + 1, CountOf(x));
}

void PlaneRotation(Composer& call) {
  const auto [x, y] = VectorsXAndY(call);
  const Expression cosine = OneNumber(call, "c");
  const Expression sine = OneNumber(call, "s");
  call.WriteReal("x", cosine * x + sine * y);
  call.WriteReal("y", cosine * y - sine * x);
}

// x becomes the length r, and y the number z from which c and s can be had again.
void GivensRotation(Composer& call) {
  const Expression a = OneNumber(call, "x");
  const Expression b = OneNumber(call, "y");
  const Expression zero = a.Like(0);
  const Expression one = a.Like(1);
  const Expression a_leads = Abs(b) < Abs(a);
  const Expression length = Hypot(a, b);
  const Expression r = Where(Where(a_leads, a, b) < zero, length.Apply("neg"), length);
  const Expression is_null = Equal(length, zero);
  const Expression cosine = Where(is_null, one, a / r);
  const Expression sine = Where(is_null, zero, b / r);
  const Expression inverse = Where(Equal(cosine, zero), one, one / cosine);
  call.WriteReal("x", r);
  call.WriteReal("y", Where(a_leads.With("logical_or", {is_null}), sine, inverse));
  call.WriteReal("c", cosine);
  call.WriteReal("s", sine);
}

// param is a flag, and then h11, h21, h12 and h22. The flag says which of those are implied.
void ModifiedRotation(Composer& call) {
  const auto [x, y] = VectorsXAndY(call);
  const Expression param = Shaped(call.Real("param"), "param", {5}, "a flag and a 2 by 2 matrix");
  const Expression flag = Picked(param, 0, 0);
  const Expression unit_diagonal = Equal(flag, x.Like(0));
  const Expression unit_corners = x.Like(0) < flag;
  const auto entry = [&](int64_t index, const Expression& is_implied, double implied) {
    return Where(is_implied, x.Like(implied), Picked(param, 0, index));
  };
  const Expression is_identity = Equal(flag, x.Like(-2));
  call.WriteReal(
      "x", Where(is_identity, x, entry(1, unit_diagonal, 1) * x + entry(3, unit_corners, 1) * y));
  call.WriteReal(
      "y", Where(is_identity, y, entry(2, unit_corners, -1) * x + entry(4, unit_diagonal, 1) * y));
}

}  // namespace

void DeclareBlas(Functions& functions) {
  Declare(functions, "asum", "x, out out",
          [](Composer& call) { call.WriteReal("out", NormOver(VectorX(call), 1, 0)); });
  Declare(functions, "nrm2", "x, out out",
          [](Composer& call) { call.WriteReal("out", NormOver(VectorX(call), 2, 0)); });
  Declare(functions, "blas_amax", "x, out out",
          [](Composer& call) { PositionOfExtreme(call, true); });
  Declare(functions, "blas_amin", "x, out out",
          [](Composer& call) { PositionOfExtreme(call, false); });
  Declare(functions, "dot", "x, y, out out", [](Composer& call) {
    const auto [x, y] = VectorsXAndY(call);
    call.WriteReal("out", SumOver(x * y, 0));
  });
  Declare(functions, "swap", "inout x, inout y", [](Composer& call) {
    call.Write("x", call.Input("y"));
    call.Write("y", call.Input("x"));
  });
  Declare(functions, "scal", "alpha, inout x", [](Composer& call) {
    const Expression x = VectorX(call);
    call.WriteReal("x", x * OneNumber(call, "alpha"));
  });
  Declare(functions, "axpy", "alpha, x, inout y", [](Composer& call) {
    const auto [x, y] = VectorsXAndY(call);
    call.WriteReal("y", y + x * OneNumber(call, "alpha"));
  });
  Declare(functions, "rot", "inout x, inout y, c, s", PlaneRotation);
  Declare(functions, "rotg", "inout x, inout y, out c, out s", GivensRotation);
  Declare(functions, "rotm", "inout x, inout y, param", ModifiedRotation);
}

}  // namespace infini::ops::compositions
