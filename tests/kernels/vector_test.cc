// Elementwise and row kernels, against reference kernels that call the C library in double.
#include <cmath>
#include <limits>

#include "kernels/kernel_check.h"

namespace infini::test {
namespace {

using Vector = KernelTest;

// About four units in the last place of a float.
constexpr double kFewUlps = 5e-7;

Array Floats(const std::vector<double>& values) {
  return FromValues(DataType::kFloat32, {std::ssize(values)}, values);
}

// A dense sweep of the interesting range, every magnitude, and the special values.
Array Sweep() {
  std::vector<double> values = {0, -0.0, NAN, INFINITY, -INFINITY, 88.7, 88.8, -87.5, -103, -105};
  for (int step = -3000; step <= 3000; ++step) {
    values.push_back(step / 250.0);
    values.push_back((step % 2 == 0 ? 1 : -1) * std::pow(10, step / 100.0));
  }
  return Floats(values);
}

// Overflow in float32 is part of the expected result.
void CheckInFloatRange(const KernelCase& test) {
  std::vector<double> expected = ReferenceResult(test);
  for (double& value : expected) {
    if (std::abs(value) > std::numeric_limits<float>::max()) value *= INFINITY;
  }
  CheckKernel(test, expected);
}

TEST_F(Vector, UnaryFunctionsHoldTheirRelativeError) {
  for (const char* op :
       {"abs",     "acos",  "acosh", "asin",       "asinh", "atan",        "atanh",
        "ceil",    "cosh",  "erf",   "exp",        "expm1", "floor",       "leaky_relu",
        "log",     "log1p", "neg",   "reciprocal", "relu",  "replace_nan", "round",
        "sigmoid", "silu",  "sinh",  "softplus",   "sqrt",  "tanh"}) {
    CheckInFloatRange({op, {}, {Sweep()}, "vector", 1e-35, kFewUlps});
  }
  CheckKernel({"clamp", {{"min", -1.0}, {"max", 6.0}}, {Sweep()}, "vector", 0});
  CheckKernel({"clamp", {{"min", 2.0}, {"max", 1.0}}, {Sweep()}, "vector", 0});
}

TEST_F(Vector, PowersHoldTheirRelativeError) {
  for (const double other : {0.0, -0.0, 1e-40, 0.3, 1.0, 1.0001, -1.0, 2.0, -3.0, 7.5, 900.0, 1e30,
                             double{INFINITY}, double{NAN}}) {
    CheckInFloatRange({"pow", {}, {Sweep(), Floats({other})}, "vector", 1e-44, kFewUlps});
    CheckInFloatRange({"pow", {}, {Floats({other}), Sweep()}, "vector", 1e-44, kFewUlps});
  }
}

// Gates such as GELU pass through a sum that cancels, in PyTorch too, so their error is absolute
// near zero.
TEST_F(Vector, EveryUnaryFunctionHoldsItsAbsoluteError) {
  const ops::TensorInfo floats{DataType::kFloat32};
  int checked = 0;
  for (const ops::Definition* op : ops::ListOperators()) {
    const bool gives_floats =
        op->name != "cast" && op->name != "is_nan" && op->name != "logical_not";
    const bool is_function =
        op->is_elementwise && op->inputs.size() == 1 && op->name != "fused_elementwise";
    if (!is_function || !gives_floats) continue;
    const ops::Signature signature{op->attributes, {floats}, {floats}};
    const ops::Kernel* kernel = ops::ChooseKernel(*op, rt::Device::Type::kCpu, signature).kernel;
    if (!kernel->name.starts_with("vector")) continue;
    CheckInFloatRange({op->name, {}, {Sweep()}, "vector", 2e-7, kFewUlps});
    ++checked;
  }
  EXPECT_GE(checked, 22);
}

Sizes BroadcastFrom(const Sizes& shape) {
  Sizes result;
  for (size_t axis = RandomChoice({0, 0, 1, 3}); axis < shape.size(); ++axis) {
    result.push_back(RandomInt(0, 3) == 0 ? 1 : shape[axis]);
  }
  return result;
}

TEST_F(Vector, ArithmeticBroadcasts) {
  for (int turn = 0; turn < 20; ++turn) {
    const Sizes shape = {RandomInt(1, 3), RandomInt(1, 4), RandomChoice({1, 7, 16, 45, 2100})};
    const auto operand = [&] { return RandomFloats(BroadcastFrom(shape)); };
    for (const char* op : {"add", "sub", "mul", "div", "maximum", "minimum"}) {
      CheckKernel({op, {}, {operand(), operand()}, "vector", 0, 6e-8});
    }
    KernelCase fused{"multiply_add", {}, {operand(), operand(), operand()}, "vector", kFewUlps};
    AddRandomActivation(fused.attributes);
    CheckKernel(fused);
  }
}

TEST_F(Vector, MaximumAndMinimumKeepNanFromEitherSide) {
  const Array a = Floats({NAN, 1, NAN});
  const Array b = Floats({1, NAN, NAN});
  CheckKernel({"maximum", {}, {a, b}, "vector", 0}, {NAN, NAN, NAN});
  CheckKernel({"minimum", {}, {a, b}, "vector", 0}, {NAN, NAN, NAN});
}

TEST_F(Vector, SoftmaxOnAnyAxis) {
  for (const int64_t length : {1, 5, 16, 63, 64, 200, 5000}) {
    for (const int axis : {0, 1, -1}) {
      Sizes shape = {2, 3, 2};
      shape[(axis + 3) % 3] = length;
      // The exponent is a float32 difference of up to 20, whose rounding exp magnifies.
      CheckKernel({"softmax", {{"axis", axis}}, {RandomFloats(shape, 10)}, "vector", 0, 3e-6});
    }
  }
}

TEST_F(Vector, SoftmaxOfExtremeRows) {
  const auto check = [](const std::vector<double>& row, const std::vector<double>& expected) {
    CheckKernel({"softmax", {}, {Floats(row)}, "vector", 0}, expected);
  };
  check({-INFINITY, 3, -3e38}, {0, 1, 0});
  check({3e38, 3e38, -3e38}, {0.5, 0.5, 0});
  check({-3e38, -3e38}, {0.5, 0.5});
  check({-INFINITY, -INFINITY}, {NAN, NAN});
  check({1, NAN, 2}, {NAN, NAN, NAN});
}

TEST_F(Vector, LayerNorm) {
  for (const int64_t length : {2, 15, 16, 100, 384, 5000}) {
    const Array input = RandomFloats({3, 2, length});
    CheckKernel({"layer_norm",
                 {},
                 {input, RandomFloats({length}), RandomFloats({length})},
                 "vector",
                 1e-6});
    CheckKernel({"layer_norm",
                 {{"axis", 1}, {"eps", 0.1}},
                 {input, std::nullopt, RandomFloats({2, length})},
                 "vector",
                 1e-6});
  }
}

TEST_F(Vector, LayerNormWithAMeanThatDwarfsTheSpread) {
  std::vector<double> row = Values(RandomFloats({300}).view);
  for (double& value : row) {
    value += 1e5;
  }
  CheckKernel({"layer_norm", {}, {Floats(row)}, "vector", 1e-6});
}

TEST_F(Vector, ReductionsOverAnyAxes) {
  const std::vector<std::vector<double>> choices = {{}, {0}, {1}, {-1}, {0, 2}, {1, 2}};
  for (int turn = 0; turn < 60; ++turn) {
    const Sizes shape = {RandomInt(1, 3), RandomChoice({1, 6, 300}), RandomChoice({1, 17, 270})};
    const std::vector<double>& axes = choices[turn % choices.size()];
    const std::vector<std::optional<Array>> inputs = {
        RandomFloats(shape), FromValues(DataType::kInt64, {std::ssize(axes)}, axes)};
    const ops::Attributes attributes = {{"keep_dims", RandomInt(0, 1)}};
    CheckKernel({"reduce_mean", attributes, inputs, "vector", 2e-7});
    CheckKernel({"reduce_sum", attributes, inputs, "vector", 1e-4, kFewUlps});
  }
}

TEST_F(Vector, ExtremesOfRowsKeepNan) {
  const Array last_axis = FromValues(DataType::kInt64, {1}, {-1});
  for (const int64_t length : {1, 7, 16, 65, 3000}) {
    std::vector<double> values = Values(RandomFloats({3, length}).view);
    values[RandomInt(0, length - 1)] = NAN;
    for (const char* op : {"reduce_max", "reduce_min"}) {
      CheckKernel(
          {op, {}, {FromValues(DataType::kFloat32, {3, length}, values), last_axis}, "vector", 0});
    }
  }
}

TEST_F(Vector, LongSumsDoNotDrift) {
  const Array tenths = FromValues(DataType::kFloat32, {100'000, 2}, std::vector(200'000, 0.1));
  for (const std::vector<double>& axes : {std::vector{0.0}, std::vector{0.0, 1.0}}) {
    const Array operand = FromValues(DataType::kInt64, {std::ssize(axes)}, axes);
    CheckKernel({"reduce_sum", {}, {tenths, operand}, "vector", 0, 2e-6});
  }
}

}  // namespace
}  // namespace infini::test
