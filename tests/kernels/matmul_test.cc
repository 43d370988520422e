#include <cmath>

#include "kernels/kernel_check.h"

namespace infini::test {
namespace {

using MatMul = KernelTest;

// One product against three plain loops, which vouches for the reference kernel too.
void CheckProduct(int64_t rows, int64_t depth, int64_t columns) {
  const Array a = RandomFloats({rows, depth});
  const Array b = RandomFloats({depth, columns});
  const Array bias = RandomFloats({columns});
  const Array residual = RandomFloats({rows, columns});
  const bool has_bias = RandomInt(0, 1) == 1;
  const bool has_residual = RandomInt(0, 1) == 1;
  KernelCase test{
      "matmul", {}, {a, b, std::nullopt, std::nullopt}, "gemm", ProductTolerance(depth)};
  if (has_bias) test.inputs[2] = bias;
  if (has_residual) test.inputs[3] = residual;
  const auto activate = AddRandomActivation(test.attributes);

  const auto at = [](const Array& array, int64_t index) -> double {
    return static_cast<const float*>(array.view.data())[index];
  };
  std::vector<double> expected;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      double sum = has_bias ? at(bias, column) : 0;
      if (has_residual) sum += at(residual, row * columns + column);
      for (int64_t k = 0; k < depth; ++k) {
        sum += at(a, row * depth + k) * at(b, k * columns + column);
      }
      expected.push_back(activate(sum));
    }
  }
  ASSERT_TRUE(AllClose(ReferenceResult(test), expected, 1e-10));
  CheckKernel(test, expected);
}

TEST_F(MatMul, EveryTileShape) {
  for (int64_t rows = 1; rows <= 9; ++rows) {
    for (const int64_t columns : {1, 3, 4, 7, 8, 12, 16, 17, 32, 40, 48, 63, 64, 65}) {
      CheckProduct(rows, RandomInt(1, 11), columns);
    }
  }
}

TEST_F(MatMul, AcrossKBlocksBlocksAndPanels) {
  CheckProduct(5, 0, 20);
  CheckProduct(7, 769, 70);
  CheckProduct(13, 2000, 33);
  CheckProduct(600, 30, 21);
  CheckProduct(1, 300, 700);
  CheckProduct(150, 800, 20);
  CheckProduct(50, 40, 300);
}

TEST_F(MatMul, BroadcastsBatchesAndVectors) {
  const std::vector<std::pair<Sizes, Sizes>> shapes = {{{2, 3, 5, 7}, {7, 9}},
                                                       {{2, 3, 5, 7}, {2, 3, 7, 70}},
                                                       {{2, 1, 5, 7}, {3, 7, 9}},
                                                       {{5, 7}, {4, 7, 9}},
                                                       {{2, 3, 1, 7}, {2, 1, 7, 9}},
                                                       {{7}, {7, 9}},
                                                       {{2, 5, 7}, {7}},
                                                       {{7}, {7}},
                                                       {{7}, {3, 7, 9}}};
  for (const auto& [a, b] : shapes) {
    CheckKernel({"matmul", {}, {RandomFloats(a), RandomFloats(b)}, "gemm", ProductTolerance(7)});
  }
}

TEST_F(MatMul, EitherSideOfAResidualMayBroadcast) {
  const std::vector<std::pair<Sizes, Sizes>> shapes = {
      {{2, 5, 7}, {9}},       {{2, 5, 7}, {5, 9}},    {{2, 5, 7}, {2, 1, 9}},
      {{1, 5, 7}, {3, 5, 9}}, {{2, 1, 7}, {2, 4, 9}}, {{5, 7}, {2, 3, 1, 9}}};
  for (const auto& [a_shape, residual_shape] : shapes) {
    const Array a = RandomFloats(a_shape);
    const Array b = RandomFloats({7, 9});
    const Array residual = RandomFloats(residual_shape);
    const Array product = ops::Evaluate(ops::FindOperator("matmul"), {}, {a.view, b.view})[0];
    CheckKernel({"matmul", {}, {a, b, std::nullopt, residual}, "gemm", ProductTolerance(7)},
                ReferenceResult({"add", {}, {product, residual}, "", 0}));
  }
}

TEST_F(MatMul, ScalesTheProductAndTheResidual) {
  for (const int64_t rows : {1, 3, 4, 30}) {
    for (const int64_t depth : {5, 900}) {
      CheckKernel({"matmul",
                   {{"alpha", -0.5}, {"beta", 2.0}},
                   {RandomFloats({rows, depth}), RandomFloats({depth, 75}), std::nullopt,
                    RandomFloats({rows, 75})},
                   "gemm",
                   ProductTolerance(depth)});
    }
  }
}

TEST_F(MatMul, NanPassesThroughAFusedRelu) {
  const Array a = FromValues(DataType::kFloat32, {3, 1}, {NAN, -INFINITY, INFINITY});
  const Array b = FromValues(DataType::kFloat32, {1, 1}, {1});
  CheckKernel({"matmul", {{"activation", "relu"}}, {a, b}, "gemm", 0}, {NAN, 0, INFINITY});
}

}  // namespace
}  // namespace infini::test
