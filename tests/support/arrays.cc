#include "support/arrays.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>

namespace infini::test {
namespace {

using ops::Access;
using ops::Layout;

// A NaN that no computation produces, though one that reads it may pass it on.
constexpr uint32_t kGapBits = 0x7fc12345;
constexpr int64_t kGuardFloats = 16;

std::mt19937& Generator() {
  static std::mt19937 generator;
  static const testing::TestInfo* seeded_for = nullptr;
  if (const auto* test = testing::UnitTest::GetInstance()->current_test_info();
      test != seeded_for) {
    generator.seed(1);
    seeded_for = test;
  }
  return generator;
}

Layout RandomLayout(const Sizes& shape, Access access) {
  const auto rank = static_cast<int64_t>(shape.size());
  if (rank == 0 || access == Access::kDense) return Layout::Dense(shape);
  Sizes padded = shape;
  if (access == Access::kChannelsLast) {
    padded[1] += RandomChoice({0, 0, 3, 16});
    return {shape, Layout::Dense(padded, access).strides};
  }
  ops::AxisOrder order(shape.size(), 0);
  std::iota(order.begin(), order.end(), 0);
  const int64_t free_axes = access == Access::kUnitLastStride ? rank - 1 : rank;
  if (RandomInt(0, 1) == 1) std::shuffle(order.begin(), order.begin() + free_axes, Generator());
  for (int64_t& size : padded) {
    size += RandomChoice({0, 0, 0, 1});
  }
  Layout layout{shape, Layout::Dense(padded, order).strides};
  const int64_t spread = free_axes == rank ? RandomChoice({1, 1, 1, 2}) : 1;
  for (int64_t axis = 0; axis < rank; ++axis) {
    layout.strides[axis] *= axis < free_axes && RandomInt(0, 5) == 0 ? -spread : spread;
  }
  return layout;
}

}  // namespace

int64_t RandomInt(int64_t low, int64_t high) {
  return std::uniform_int_distribution<int64_t>(low, high)(Generator());
}

int64_t RandomChoice(const std::vector<int64_t>& choices) {
  return choices[RandomInt(0, std::ssize(choices) - 1)];
}

Array RandomFloats(const Sizes& shape, float scale) {
  Array array = Array::Empty(DataType::kFloat32, Layout::Dense(shape));
  std::uniform_real_distribution<float> uniform(-scale, scale);
  std::mt19937& generator = Generator();
  std::generate_n(static_cast<float*>(array.view.data()), array.view.numel(),
                  [&] { return uniform(generator); });
  return array;
}

Array FromValues(DataType dtype, const Sizes& shape, const std::vector<double>& values) {
  Array array = Array::Empty(DataType::kFloat64, Layout::Dense(shape));
  std::ranges::copy(values, static_cast<double*>(array.view.data()));
  return Convert(array.view, dtype);
}

Array Convert(const ops::Tensor& tensor, DataType dtype) {
  return ops::Evaluate(ops::FindOperator("cast"), {{"to", std::string(NameOf(dtype))}},
                       {tensor})[0];
}

std::vector<double> Values(const ops::Tensor& tensor) {
  const Layout layout = Layout::Of(tensor);
  std::vector<double> values(layout.count());
  const auto read = [&]<typename T>(const T* data) {
    for (int64_t index = 0; index < std::ssize(values); ++index) {
      values[index] = static_cast<double>(data[layout.OffsetOf(index)]);
    }
  };
  switch (tensor.dtype()) {
    case DataType::kFloat32: read(static_cast<const float*>(tensor.data())); break;
    case DataType::kFloat64: read(static_cast<const double*>(tensor.data())); break;
    case DataType::kInt64: read(static_cast<const int64_t*>(tensor.data())); break;
    default: ADD_FAILURE() << "cannot read " << tensor.ToString();
  }
  return values;
}

Array Scatter(const Array& array, Access access) {
  const Layout layout = RandomLayout(array.view.shape(), access);
  int64_t before = kGuardFloats;
  int64_t after = kGuardFloats;
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    const int64_t reach = std::max<int64_t>(layout.shape[axis] - 1, 0) * layout.strides[axis];
    (reach < 0 ? before : after) += std::abs(reach);
  }
  const rt::Buffer storage((before + 1 + after) * sizeof(float));
  auto* floats = reinterpret_cast<float*>(storage.data());
  std::fill_n(floats, before + 1 + after, std::bit_cast<float>(kGapBits));
  const std::vector<double> values = Values(array.view);
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    floats[before + layout.OffsetOf(index)] = static_cast<float>(values[index]);
  }
  return {storage, {floats + before, layout.shape, DataType::kFloat32, {}, layout.strides}};
}

bool GapsAreIntact(const Array& scattered) {
  const auto* floats = reinterpret_cast<const float*>(scattered.storage.data());
  const size_t count = scattered.storage.size() / sizeof(float);
  const auto is_gap = [](float value) { return std::bit_cast<uint32_t>(value) == kGapBits; };
  return std::count_if(floats, floats + count, is_gap) + scattered.view.numel() == count;
}

testing::AssertionResult AllClose(const std::vector<double>& actual,
                                  const std::vector<double>& expected, double absolute,
                                  double relative) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " elements, not " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    const bool is_close =
        std::isfinite(expected[i])
            ? std::abs(actual[i] - expected[i]) <= absolute + relative * std::abs(expected[i])
            : actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]));
    if (!is_close) {
      return testing::AssertionFailure()
             << "element " << i << " is " << actual[i] << ", not " << expected[i];
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace infini::test
