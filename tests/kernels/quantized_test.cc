// Kernels on bytes, against reference kernels that compute in double.
#include <sys/auxv.h>

#include <cmath>
#include <cstdlib>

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
  size_t flips = 0;
  for (size_t index = 0; index < actual.size(); ++index) {
    flips += std::abs(actual[index] - expected[index]) >= 1 ? 1 : 0;
  }
  EXPECT_LE(flips, 1 + actual.size() / 200);
}

// `inputs` has the input and the weight. Each kind of result is tried.
void CheckProduct(const char* op, ops::Attributes attributes, OptionalArrays inputs,
                  const Sizes& output, int64_t filters) {
  enum { kBias = 2, kResidual, kZero, kScale };
  inputs.resize(kScale + 1);
  inputs[kZero] = RandomBytes({}, inputs[0].value().view.dtype());
  inputs[kBias] = Convert(RandomFloats({filters}, 1e4).view, DataType::kInt32);
  CheckAgainstReference(op, attributes, inputs, 0);

  inputs[kScale] = RandomFloats(RandomInt(0, 1) == 0 ? Sizes{filters} : Sizes{}, 1e-5F);
  if (RandomInt(0, 1) == 0) inputs[kBias] = RandomFloats({filters});
  if (RandomInt(0, 1) == 0) inputs[kResidual] = RandomFloats(output);
  attributes.Set({"to", "float32"});
  ops::Attributes activated = attributes;
  AddRandomActivation(activated);
  CheckAgainstReference(op, activated, inputs, 2e-5);

  attributes.Set({"to", std::string(NameOf(RandomByteType()))});
  attributes.Set({"output_scale", 0.02});
  attributes.Set({"output_zero", 7.0});
  if (RandomInt(0, 1) == 0) attributes.Set({"activation", "relu"});
  CheckAgainstReference(op, attributes, inputs, 1);
}

TEST_F(Quantized, MatrixProducts) {
  for (int turn = 0; turn < 30; ++turn) {
    const int64_t rows = RandomChoice({1, 5, 13, 130});
    const int64_t depth = RandomChoice({1, 6, 32, 77});
    const int64_t columns = RandomChoice({1, 17, 40, 64, 70});
    CheckProduct("matmul", {{"encoding", "int8"}, {"k", depth}},
                 {RandomBytes({2, rows, depth}, RandomByteType()),
                  RandomBytes({columns, depth}, DataType::kInt8)},
                 {2, rows, columns}, columns);
  }
}

TEST_F(Quantized, Convolutions) {
  for (int turn = 0; turn < 30; ++turn) {
    const int64_t channels = RandomChoice({1, 3, 8, 10});
    const int64_t filters = RandomChoice({1, 20, 66});
    const int64_t window = RandomChoice({1, 3});
    const int64_t pad = RandomInt(0, 1);
    const int64_t stride = RandomInt(1, 2);
    const auto output_size = [&](int64_t size) { return (size + pad - window) / stride + 1; };
    CheckProduct("quantized_conv",
                 {{"pads", ops::Ints{pad, 0, 0, pad}}, {"strides", ops::Ints{stride, stride}}},
                 {RandomBytes({2, channels, 5, 6}, RandomByteType()),
                  RandomBytes({filters, channels, window, window}, DataType::kInt8)},
                 {2, filters, output_size(5), output_size(6)}, filters);
  }
}

TEST_F(Quantized, TheProductUsesDotInstructionsOnlyWhereAllowed) {
  const Array bytes = RandomBytes({4, 4}, DataType::kInt8);
  bool has_dot = false;
#if defined(__x86_64__)
  has_dot = ops::CpuInstructionSet() == "avx512" && __builtin_cpu_supports("avx512vnni");
#elif defined(HWCAP_ASIMDDP)
  has_dot = ops::CpuInstructionSet() == "neon" && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  const bool uses_dot = has_dot && std::getenv("INFINI_CPU_DOT") == nullptr;
  EXPECT_TRUE(KernelFor("matmul", {{"encoding", "int8"}, {"k", 4}}, {bytes, bytes})
                  .starts_with(uses_dot ? "int8." : "int16."));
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
