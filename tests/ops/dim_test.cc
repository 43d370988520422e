#include "infini/ops/dim.h"

#include <limits>

#include "support/errors.h"

namespace infini::ops {
namespace {

TEST(Dim, PolynomialsHaveOneForm) {
  const Dim a = Dim::Unknown();
  const Dim b = Dim::Unknown();
  EXPECT_TRUE((a + b) * (a - b) == a * a - b * b);
  EXPECT_EQ((a + 3 - a).number(), 3);
  EXPECT_FALSE(a == b);
  EXPECT_FALSE(a.Differs(b));
  EXPECT_FALSE(a.Differs(0));
  EXPECT_TRUE((a * b).Differs(-1));
  EXPECT_FALSE((a - b).Differs(-1));
}

TEST(Dim, DividesOnlyWhereItCanProveIt) {
  const Dim a = Dim::Unknown();
  const Dim b = Dim::Unknown();
  EXPECT_TRUE((a * b * 384).DivideExactly(a * 32) == b * 12);
  EXPECT_FALSE((a * 3).DivideExactly(2));
  EXPECT_FALSE((a * 4).DivideExactly(b));
  EXPECT_FALSE(a.DivideExactly(0));
}

TEST(Dim, EqualQuotientsMeet) {
  const Dim size = Dim::Unknown();
  // A strided 3x3 convolution with padding, against a strided 1x1 and against "same" padding.
  EXPECT_TRUE((size + 2 - 3).FloorDivide(2) + 1 == (size + 1).FloorDivide(2));
  EXPECT_FALSE(size.FloorDivide(2) == (size + 1).FloorDivide(2));
  EXPECT_TRUE((size * 4 + 3).FloorDivide(2) == size * 2 + 1);
  EXPECT_EQ(Dim(-3).FloorDivide(2).number(), -2);
}

TEST(Dim, StaysSmallAndReportsOverflow) {
  Dim growing = Dim::Unknown();
  for (int turn = 0; turn < 200; ++turn) {
    growing = (growing * Dim::Unknown() + Dim::Unknown()).FloorDivide(3);
  }
  EXPECT_LT(growing.ToString().size(), 4096U);
  EXPECT_THAT([] { Dim(std::numeric_limits<int64_t>::max()) + 1; }, test::FailsWith("overflows"));
}

}  // namespace
}  // namespace infini::ops
