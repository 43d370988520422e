// Level 1 of BLAS. Scalars are tensors of one element.
#include <cmath>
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

// The power of 4096 whose square brings a weight to between 2^-24 and 2^24.
Expression RescalingOf(const Expression& weight) {
  const Expression steps =
      (Abs(weight).Apply("log") * (1 / std::log(0x1p24))).Cast(DataType::kInt32);
  const Expression power = weight.Like(4096).With("pow", {steps.Cast(weight.dtype())});
  return Where(Equal(weight, weight.Like(0)), weight.Like(1), power);
}

// Finds the param of rotm that makes y1 zero, for the weights d1 and d2.
void ModifiedGivensRotation(Composer& call) {
  const auto number = [&](const char* name) {
    return OneNumber(call, name).Cast(DataType::kFloat64);
  };
  const Expression d1 = number("d1");
  const Expression d2 = number("d2");
  const Expression x = number("x1");
  const Expression y = number("y1");
  const Expression zero = x.Like(0);
  const Expression one = x.Like(1);
  const Expression x_leads = Abs(d2 * y * y) < Abs(d1 * x * x);
  const Expression h11 = Where(x_leads, one, d1 * x / (d2 * y));
  const Expression h21 = Where(x_leads, y.Apply("neg") / x, x.Like(-1));
  const Expression h12 = Where(x_leads, d2 * y / (d1 * x), one);
  const Expression h22 = Where(x_leads, one, x / y);
  const Expression determinant = h11 * h22 - h12 * h21;
  const Expression first = Where(x_leads, d1, d2) / determinant;
  const Expression second = Where(x_leads, d2, d1) / determinant;
  const Expression upper = RescalingOf(first);
  const Expression lower = RescalingOf(second);

  const Expression is_identity = Where(d1 < zero, one < zero, Equal(d2 * y, zero));
  const Expression is_undefined = (d1 < zero).With(
      "logical_or", {Where(x_leads, determinant.With("less_equal", {zero}), d2 < zero)});
  const auto choose = [&](const Expression& usual, const Expression& unchanged, double undefined) {
    return Where(is_identity, unchanged, Where(is_undefined, x.Like(undefined), usual));
  };
  const Expression flag = Where(Equal(upper, one).With("logical_and", {Equal(lower, one)}),
                                Where(x_leads, zero, one), x.Like(-1));
  // What the flag implies is written as 0.
  const auto entry = [&](const Expression& value, double implying_flag) {
    return choose(Where(Equal(flag, x.Like(implying_flag)), zero, value), zero, 0).Unsqueeze(0);
  };
  call.WriteReal("d1", choose(first / (upper * upper), d1, 0));
  call.WriteReal("d2", choose(second / (lower * lower), d2, 0));
  call.WriteReal("x1", choose(Where(x_leads, x, y) * determinant * upper, x, 0));
  call.WriteReal("param",
                 Joined({choose(flag, x.Like(-2), -1).Unsqueeze(0), entry(h11 * upper, 0),
                         entry(h21 * lower, 1), entry(h12 * upper, 1), entry(h22 * lower, 0)},
                        0));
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
  Declare(functions, "rotmg", "inout d1, inout d2, inout x1, y1, out param",
          ModifiedGivensRotation);
}

}  // namespace infini::ops::compositions
