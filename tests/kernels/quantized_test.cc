// Kernels on bytes, against reference kernels that compute in double.
#include <cmath>

#include "kernels/kernel_check.h"

namespace infini::test {
namespace {

using Quantized = KernelTest;
using OptionalArrays = std::vector<std::optional<Array>>;

DataType RandomByteType() { return RandomInt(0, 1) == 0 ? DataType::kInt8 : DataType::kUInt8; }

// Many are at the ends of the range, where a sum of 16 bits would saturate.
Array RandomBytes(const Sizes& shape, DataType dtype) {
  const Array bytes =
      Convert(RandomFloats(shape, dtype == DataType::kInt8 ? 200 : 400).view, dtype);
  return shape.size() > 2 && RandomInt(0, 1) == 0
             ? Array::CopyOf(bytes.view, ops::Access::kChannelsLast)
             : bytes;
}

Array BytesOf(DataType dtype, const Sizes& shape, const std::vector<double>& values) {
  return Convert(FromValues(DataType::kFloat32, shape, values).view, dtype);
}

Array OneFloat(double value) { return FromValues(DataType::kFloat32, {}, {value}); }

Array ResultBy(size_t implementation, const char* op, const ops::Attributes& attributes,
               const OptionalArrays& arrays) {
  ops::Inputs inputs;
  for (const std::optional<Array>& array : arrays) {
    inputs.push_back(array ? std::optional(array->view) : std::nullopt);
  }
  ops::Config config;
  config.set_implementation_index(implementation);
  return ops::Evaluate(ops::FindOperator(op), attributes, inputs, config)[0];
}

std::string KernelFor(const char* name, const ops::Attributes& attributes,
                      const OptionalArrays& arrays) {
  const ops::Definition& op = ops::FindOperator(name);
  const ops::Attributes resolved = op.Resolve(attributes);
  ops::Signature signature{resolved, {}, {}};
  signature.inputs.resize(op.inputs.size());
  std::vector<const ops::TensorInfo*> infos(op.inputs.size());
  for (size_t index = 0; index < arrays.size(); ++index) {
    const std::optional<Array>& array = arrays[index];
    if (array)
      infos[index] = &signature.inputs[index].emplace(ops::TensorInfo::WithValues(array->view));
  }
  signature.outputs = op.Infer(resolved, infos);
  return ops::ChooseKernel(op, rt::Device::Type::kCpu, signature).kernel->name;
}

// A result in bytes may be one step off, if rarely.
size_t Flips(const std::vector<double>& actual, const std::vector<double>& expected) {
  size_t flips = 0;
  for (size_t index = 0; index < actual.size(); ++index) {
    flips += std::abs(actual[index] - expected[index]) >= 1 ? 1 : 0;
  }
  return flips;
}

void CheckAgainstReference(const char* op, const ops::Attributes& attributes,
                           const OptionalArrays& inputs, double absolute) {
  const auto values_of = [](const Array& array) {
    return Values(Convert(array.view, DataType::kFloat64).view);
  };
  const std::vector<double> expected =
      values_of(ResultBy(ops::kReferenceImplementation, op, attributes, inputs));
  const std::vector<double> actual = values_of(ResultBy(0, op, attributes, inputs));
  EXPECT_TRUE(KernelFor(op, attributes, inputs).ends_with(ops::CpuInstructionSet())) << op;
  ASSERT_TRUE(AllClose(actual, expected, absolute)) << op;
  EXPECT_LE(Flips(actual, expected), 1 + actual.size() / 200);
}

// Mostly small, with a few at the ends of the range. On vpmaddubsw, such a weight is corrected,
// where that of RandomBytes takes the tile for int16.
Array WeightWithOutliers(const Sizes& shape) {
  std::vector<double> values = Values(RandomFloats(shape, RandomInt(0, 1) == 0 ? 30 : 60).view);
  for (size_t index = 0; index + 1 < values.size(); index += RandomInt(100, 900)) {
    values[index] = values[index + 1] = RandomInt(0, 1) == 0 ? 127 : -128;
  }
  return BytesOf(DataType::kInt8, shape, values);
}

Array RandomWeight(const Sizes& shape) {
  return RandomInt(0, 2) == 0 ? RandomBytes(shape, DataType::kInt8) : WeightWithOutliers(shape);
}

std::string GemmFamily() { return "int8_" + ExpectedTiles().int8; }

void CheckOneResult(const KernelCase& test) {
  const Array reference =
      ResultBy(ops::kReferenceImplementation, test.op.c_str(), test.attributes, test.inputs);
  const std::vector<double> expected = Values(Convert(reference.view, DataType::kFloat64).view);
  const std::vector<double> actual = KernelResult(test, {1, true});
  ASSERT_TRUE(AllClose(actual, expected, test.absolute));
  EXPECT_LE(Flips(actual, expected), 1 + actual.size() / 200);
  EXPECT_EQ(KernelResult(test, {3, false}), actual);
}

// The test has the input and the weight. Each kind of result is tried.
void CheckProduct(KernelCase test, const Sizes& output, int64_t filters) {
  enum { kBias = 2, kResidual, kZero, kScale, kWeightZero };
  const auto one_or_each = [&] { return RandomInt(0, 1) == 0 ? Sizes{filters} : Sizes{}; };
  OptionalArrays& inputs = test.inputs;
  inputs.resize(kWeightZero + 1);
  inputs[kZero] = RandomBytes({}, inputs[0].value().view.dtype());
  inputs[kBias] = Convert(RandomFloats({filters}, 1e4).view, DataType::kInt32);
  if (test.family != "int8_winograd" && RandomInt(0, 2) == 0)
    inputs[kWeightZero] = RandomBytes(one_or_each(), DataType::kInt8);
  CheckOneResult(test);

  inputs[kScale] = RandomFloats(one_or_each(), 1e-5F);
  if (RandomInt(0, 1) == 0) inputs[kBias] = RandomFloats({filters});
  if (RandomInt(0, 2) == 0) inputs[kResidual] = RandomFloats(output);
  KernelCase in_floats = test;
  in_floats.attributes.Set({"to", "float32"});
  in_floats.absolute = 2e-5;
  AddRandomActivation(in_floats.attributes);
  CheckOneResult(in_floats);

  test.attributes.Set({"to", std::string(NameOf(RandomByteType()))});
  // With the smaller scale, the steps no longer fit int32.
  test.attributes.Set({"output_scale", RandomInt(0, 5) == 0 ? 1e-10 : 0.02});
  test.attributes.Set({"output_zero", 7.0});
  if (RandomInt(0, 1) == 0) test.attributes.Set({"activation", "relu"});
  test.absolute = 1;
  CheckOneResult(test);
}

TEST_F(Quantized, MatrixProducts) {
  for (int turn = 0; turn < 30; ++turn) {
    const int64_t rows = RandomChoice({1, 5, 13, 70});
    const int64_t depth = RandomChoice({1, 6, 32, 77});
    const int64_t columns = RandomChoice({1, 17, 40, 64, 70});
    const Sizes weight = turn % 4 == 0 ? Sizes{2, columns, depth} : Sizes{columns, depth};
    CheckProduct({"matmul",
                  {{"encoding", "int8"}, {"k", depth}},
                  {RandomBytes({2, rows, depth}, RandomByteType()), RandomWeight(weight)},
                  GemmFamily(),
                  0},
                 {2, rows, columns}, columns);
  }
}

TEST_F(Quantized, Convolutions) {
  for (int turn = 0; turn < 30; ++turn) {
    const int64_t groups = RandomChoice({1, 1, 3});
    const int64_t channels = RandomChoice({2, 3, 8, 10});
    const int64_t filters = groups * RandomChoice({1, 20, groups == 1 ? 66 : 8});
    const int64_t window = RandomChoice({1, 3});
    const int64_t pad = RandomInt(0, 1);
    const int64_t stride = RandomInt(1, 2);
    const auto output_size = [&](int64_t size) { return (size + pad - window) / stride + 1; };
    CheckProduct({"quantized_conv",
                  {{"pads", ops::Ints{pad, 0, 0, pad}},
                   {"strides", ops::Ints{stride, stride}},
                   {"groups", groups}},
                  {RandomBytes({2, groups * channels, 5, 6}, RandomByteType()),
                   RandomWeight({filters, channels, window, window})},
                  GemmFamily(),
                  0},
                 {2, filters, output_size(5), output_size(6)}, filters);
  }
}

// Without a dot product, these take Winograd's method.
TEST_F(Quantized, WideThreeByThreeConvolutions) {
  const bool has_dot = !GemmFamily().starts_with("int8_madd");
  for (const int64_t width : {6, 7, 115}) {
    const int64_t channels = RandomChoice({32, 38});
    const int64_t filters = width > 100 ? 33 : 70;
    const int64_t images = width > 100 ? 1 : 2;
    CheckProduct({"quantized_conv",
                  {{"pads", ops::Ints{2, 1, 0, 1}}},
                  {RandomBytes({images, channels, 6 + width % 2, width}, RandomByteType()),
                   RandomBytes({filters, channels, 3, 3}, DataType::kInt8)},
                  has_dot ? GemmFamily() : "int8_winograd",
                  0},
                 {images, filters, 6 + width % 2, width}, filters);
  }
}

TEST_F(Quantized, DepthwiseConvolutions) {
  for (int turn = 0; turn < 16; ++turn) {
    const int64_t channels = RandomChoice({2, 16, 19});
    const int64_t window = RandomChoice({2, 3, 3, 5});
    const int64_t width = RandomChoice({5, 18});
    const int64_t stride = RandomInt(1, 2);
    const auto output_size = [&](int64_t size) { return (size + 2 - window) / stride + 1; };
    CheckProduct({"quantized_conv",
                  {{"pads", ops::Ints{1, 1, 1, 1}},
                   {"strides", ops::Ints{stride, stride}},
                   {"groups", channels}},
                  {RandomBytes({2, channels, 4, width}, RandomByteType()),
                   RandomBytes({channels, 1, window, window}, DataType::kInt8)},
                  "int8_depthwise",
                  0},
                 {2, channels, output_size(4), output_size(width)}, channels);
  }
}

// Each filter has four weights at or just past a bound within which 16 bits hold their products.
TEST_F(Quantized, NoSumSaturates) {
  constexpr int64_t kDepth = 256;
  const std::vector<std::array<double, 4>> filters = {
      {64, 64, 0, 0},     {64, 65, 0, 0},       {-64, -64, 0, 0},         {-64, -65, 0, 0},
      {32, 32, 32, 32},   {32, 32, 32, 33},     {-32, -32, -32, -32},     {-33, -32, -32, -32},
      {-128, 127, -1, 1}, {127, 127, 127, 127}, {-128, -128, -128, -128}, {127, -128, 127, -128}};
  std::vector<double> weights(filters.size() * kDepth, 0);
  std::vector<double> expected;
  for (const std::array<double, 4>& filter : filters) {
    const size_t first = expected.size() * kDepth + expected.size() % 2 * 2;
    for (size_t index = 0; index < 4; ++index) {
      weights[first + index / 2 * 4 + index % 2] = filter[index];
    }
    expected.push_back(255 * (filter[0] + filter[1] + filter[2] + filter[3]));
  }
  CheckKernel({"matmul",
               {{"encoding", "int8"}, {"k", kDepth}},
               {BytesOf(DataType::kUInt8, {1, kDepth}, std::vector(kDepth, 255.0)),
                BytesOf(DataType::kInt8, {std::ssize(filters), kDepth}, weights)},
               GemmFamily(),
               0},
              expected);
}

TEST_F(Quantized, QuantizingAndAdding) {
  for (const int64_t length : {1, 15, 16, 100, 5000}) {
    const DataType dtype = RandomByteType();
    const ops::Attribute to = {"to", std::string(NameOf(dtype))};
    const Array bytes = RandomBytes({length}, dtype);
    CheckAgainstReference("quantize", {to},
                          {RandomFloats({length}, 9), OneFloat(0.04), OneFloat(11)}, 0);
    CheckAgainstReference("dequantize", {}, {bytes, OneFloat(0.04), OneFloat(11)}, 0);
    CheckAgainstReference("quantized_add",
                          {{"a_scale", 0.7123},
                           {"a_zero", 3.0},
                           {"b_scale", 1.3377},
                           {"b_zero", 100.0},
                           {"zero", 9.0},
                           to},
                          {bytes, RandomBytes({length}, RandomByteType())}, 1);
  }
}

TEST_F(Quantized, TiesAndSpecialValues) {
  const Array values = FromValues(DataType::kFloat32, {9},
                                  {NAN, INFINITY, -INFINITY, 0.5, 1.5, -2.5, 3e9, -3e9, 254.9});
  for (const char* to : {"int8", "uint8"}) {
    CheckAgainstReference("quantize", {{"to", to}}, {values, OneFloat(1), OneFloat(3)}, 0);
  }
  for (const char* to : {"int8", "uint8", "int32"}) {
    CheckAgainstReference("cast", {{"to", to}}, {values}, 0);
    CheckAgainstReference("cast", {},
                          {Convert(RandomFloats({37}, 300).view, rt::DataTypeFromName(to))}, 0);
  }
}

}  // namespace
}  // namespace infini::test
