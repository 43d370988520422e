#include <cstring>
#include <vector>

#include "infini/rt.h"
#include "support/errors.h"

namespace infini::rt {
namespace {

using test::FailsWith;

TEST(Device, NamesAndAliasesParse) {
  EXPECT_EQ(Device::Parse("cpu"), Device());
  EXPECT_EQ(Device::Parse("cuda:3"), Device(Device::Type::kNvidia, 3));
  EXPECT_EQ(Device::Parse("kunlun:1").ToString(), "kunlun:1");
  for (const DeviceStatus& status : ListDevices()) {
    EXPECT_EQ(Device::TypeFromString(std::string(Device::StringFromType(status.type))),
              status.type);
    EXPECT_EQ(status.count == 0, !status.reason.empty());
  }
}

TEST(Device, BadOnesAreExplained) {
  EXPECT_THAT([] { Device::Parse("gpu"); }, FailsWith("\"gpu\"", "nvidia"));
  for (const char* text : {"cpu:", "cpu:-1", "cpu:1x", "cpu:99999999999"}) {
    EXPECT_THAT([&] { Device::Parse(text); }, FailsWith("after the colon"));
  }
  EXPECT_THAT([] { DriverFor({Device::Type::kCpu, 1}); }, FailsWith("cpu:1 does not exist"));
  if (StatusOf(Device::Type::kAscend).count > 0) return;
  EXPECT_THAT([] { DriverFor(Device::Type::kAscend); }, FailsWith("ascend:0 is not available"));
}

TEST(DataType, NamesRoundTrip) {
  for (int number = 0; number <= static_cast<int>(DataType::kBool); ++number) {
    const auto dtype = static_cast<DataType>(number);
    EXPECT_EQ(DataTypeFromName(NameOf(dtype)), dtype);
  }
  static_assert(kDataTypeToSize.at(kStringToDataType.at("bfloat16")) == 2);
  EXPECT_THAT([] { DataTypeFromName("float"); }, FailsWith("float32"));
}

TEST(Buffer, IsAlignedAndReportsExhaustion) {
  for (const size_t bytes : {0, 1, 100, 5 << 20}) {
    const Buffer buffer(bytes);
    ASSERT_NE(buffer.data(), nullptr);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % Driver::kAlignment, 0U);
    std::memset(buffer.data(), 1, bytes);
  }
  EXPECT_THAT([] { const Buffer buffer(size_t{1} << 60); }, FailsWith("out of memory"));
}

TEST(TensorView, DefaultsToDenseFloat32) {
  const TensorView view(nullptr, std::vector<int>{2, 3, 4});
  EXPECT_EQ(view.ToString(), "float32[2, 3, 4] with strides [12, 4, 1] on cpu:0");
  EXPECT_EQ(view.size(-1), 4U);
  EXPECT_TRUE(view.IsContiguous());
  EXPECT_FALSE(TensorView(nullptr, {2, 3}, DataType::kInt8, {}, {1, 2}).IsContiguous());
  EXPECT_THAT([&] { view.size(3); }, FailsWith("axis 3"));
  EXPECT_THAT([] { TensorView(nullptr, {2, 3}, DataType::kInt8, {}, {1}); },
              FailsWith("2 strides"));
}

TEST(TensorView, IndexesTransposesAndCompares) {
  std::array<float, 6> values = {};
  const TensorView view(values.data(), {2, 3});
  EXPECT_EQ(view[1].data(), &values[3]);
  EXPECT_EQ(view[-1][2].data(), &values[5]);
  EXPECT_EQ(view.T().ToString(), "float32[3, 2] with strides [1, 3] on cpu:0");
  EXPECT_THAT([&] { view[2]; }, FailsWith("index 2"));
  EXPECT_FALSE(view.HasBroadcastDim());
  EXPECT_TRUE(TensorView(nullptr, {2, 3}, DataType::kInt8, {}, {0, 1}).HasBroadcastDim());

  const TensorView twin(nullptr, {2, 3});
  EXPECT_TRUE(std::equal_to<TensorView>{}(view, twin));
  EXPECT_EQ(std::hash<TensorView>{}(view), std::hash<TensorView>{}(twin));
  EXPECT_FALSE(std::equal_to<TensorView>{}(view, view.T()));
}

TEST(TensorView, TakesRankZeroSizeZeroAndHighRanks) {
  EXPECT_EQ(TensorView(nullptr, {}).numel(), 1U);
  EXPECT_EQ(TensorView(nullptr, {3, 0}).numel(), 0U);
  const TensorView deep(nullptr, TensorView::Shape(12, 2));
  EXPECT_EQ(deep.numel(), 4096U);
  EXPECT_EQ(deep.stride(0), 2048);
}

}  // namespace
}  // namespace infini::rt
