// float16 and bfloat16, which kernels widen to float32.
#include <cmath>
#include <cstring>
#include <numeric>

#include "kernels/kernel_check.h"

namespace infini::test {
namespace {

using Halves = KernelTest;

constexpr std::array kHalfTypes = {DataType::kFloat16, DataType::kBFloat16};

// Through the plain kernel, which converts with rt::Float16 and rt::BFloat16.
Array PlainCast(const ops::Tensor& tensor, DataType dtype) {
  ops::Config config;
  config.set_implementation_index(ops::kReferenceImplementation);
  Array result = Array::Empty(dtype, ops::Layout::Dense(tensor.shape()));
  ops::Cast::Call(ops::Handle(), config, tensor, result.view);
  return result;
}

std::vector<double> Widened(const Array& array) {
  return Values(PlainCast(array.view, DataType::kFloat64).view);
}

void CheckCast(const Array& source, DataType dtype) {
  const Array result = Array::Empty(dtype, ops::Layout::Of(source.view));
  ops::Cast::Call(source.view, result.view);
  EXPECT_EQ(ops::LastKernel(), "vector." + std::string(ops::CpuInstructionSet()));
  EXPECT_TRUE(AllClose(Widened(result), Widened(PlainCast(source.view, dtype)), 0));
}

TEST_F(Halves, EveryValueWidensAndEveryTieGoesToEven) {
  for (const DataType dtype : kHalfTypes) {
    const Array all = Array::Empty(dtype, ops::Layout::Dense({1 << 16}));
    auto* words = reinterpret_cast<uint16_t*>(all.storage.data());
    std::iota(words, words + (1 << 16), 0);
    CheckCast(all, DataType::kFloat32);

    const std::vector<double> values = Widened(all);
    std::vector<double> near_ties = {65519.99, 65520, 3.4e38, 1e-45, INFINITY, NAN};
    for (size_t index = 0; index + 1 < values.size(); ++index) {
      const auto tie = static_cast<float>((values[index] + values[index + 1]) / 2);
      near_ties.insert(near_ties.end(),
                       {tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 2 * tie)});
    }
    CheckCast(FromValues(DataType::kFloat32, {std::ssize(near_ties)}, near_ties), dtype);
  }
}

// The result is rounded once, so it is within half a unit of its last place, and float32's error.
void CheckInHalfTypes(const char* op, const std::vector<Sizes>& shapes, const std::string& family) {
  for (const DataType dtype : kHalfTypes) {
    KernelCase test{op, {}, {}, family, 0};
    std::vector<ops::Argument> arguments;
    arguments.reserve(shapes.size() + 1);
    test.inputs.reserve(shapes.size());
    for (const Sizes& shape : shapes) {
      arguments.emplace_back(
          test.inputs.emplace_back(PlainCast(RandomFloats(shape).view, dtype))->view);
    }
    const ops::Function& function = ops::FindFunction(op);
    const Array result = Array::Empty(
        dtype, ops::Layout::Of(ops::PreparedCall(function, {}, arguments).results()[0].like));
    arguments.emplace_back(result.view).name = "out";
    ops::Invoke(function, {}, {}, arguments);
    EXPECT_EQ(ops::LastKernel(), family + "." + std::string(ops::CpuInstructionSet()));
    const double rounding = dtype == DataType::kFloat16 ? 0x1p-11 : 0x1p-8;
    EXPECT_TRUE(AllClose(Widened(result), ReferenceResult(test), 1e-5, rounding)) << op;
  }
}

TEST_F(Halves, KernelsRoundOnce) {
  for (const int64_t size : {1, 7, 16, 83}) {
    CheckInHalfTypes("exp", {{3, size}}, "vector");
    CheckInHalfTypes("add", {{3, size}, {3, 1}}, "vector");
    CheckInHalfTypes("swiglu", {{3, size}, {3, size}}, "vector");
    CheckInHalfTypes("softmax", {{3, size}}, "vector");
    CheckInHalfTypes("rms_norm", {{3, size}, {size}}, "vector");
    CheckInHalfTypes("layer_norm", {{3, size + 4}, {size + 4}, {size + 4}}, "vector");
    CheckInHalfTypes("matmul", {{2, size}, {size, 70}}, "gemm");
    CheckInHalfTypes("matmul", {{9, size}, {size, 70}}, "gemm");
  }
}

}  // namespace
}  // namespace infini::test
