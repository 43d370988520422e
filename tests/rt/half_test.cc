#include "infini/rt/half.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

namespace infini::rt {
namespace {

template <typename Half>
class HalfTest : public testing::Test {};
using HalfTypes = testing::Types<Float16, BFloat16>;
TYPED_TEST_SUITE(HalfTest, HalfTypes);

TYPED_TEST(HalfTest, EveryValueSurvivesARoundTrip) {
  for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
    const float value = TypeParam{static_cast<uint16_t>(bits)}.ToFloat();
    const TypeParam back = TypeParam::FromFloat(value);
    ASSERT_TRUE(std::isnan(value) ? std::isnan(back.ToFloat()) : back.bits == bits) << bits;
  }
}

TYPED_TEST(HalfTest, RoundsToNearestWithTiesToEven) {
  const auto value_of = [](int bits) -> double {
    return TypeParam{static_cast<uint16_t>(bits)}.ToFloat();
  };
  for (int bits = 0; std::isfinite(value_of(bits + 1)); ++bits) {
    const double tie = (value_of(bits) + value_of(bits + 1)) / 2;
    ASSERT_EQ(TypeParam::FromDouble(std::nextafter(tie, 0)).bits, bits);
    ASSERT_EQ(TypeParam::FromDouble(tie).bits, bits + bits % 2);
    ASSERT_EQ(TypeParam::FromDouble(std::nextafter(tie, INFINITY)).bits, bits + 1);
  }
}

TEST(Half, KnownValues) {
  EXPECT_EQ(Float16{0x3c00}.ToFloat(), 1.0F);
  EXPECT_EQ(Float16{0x8001}.ToFloat(), -0x1p-24F);
  EXPECT_EQ(Float16::FromFloat(65519).ToFloat(), 65504);
  EXPECT_EQ(Float16::FromFloat(65520).ToFloat(), INFINITY);
  EXPECT_EQ(BFloat16{0xc040}.ToFloat(), -3.0F);
  EXPECT_EQ(BFloat16::FromDouble(-std::numeric_limits<double>::max()).ToFloat(), -INFINITY);
}

}  // namespace
}  // namespace infini::rt
