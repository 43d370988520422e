// Float32 products on the tiles for int16 and bfloat16, against the reference in float64.
#include <cmath>

#include "kernels/kernel_check.h"

namespace infini::test {
namespace {

using ops::Precision;

class Rounded : public KernelTest, public testing::WithParamInterface<Precision> {
 protected:
  // `size` is that of a typical result.
  static KernelCase CaseOf(const char* op, ops::Attributes attributes,
                           std::vector<std::optional<Array>> inputs, double size) {
    const ExpectedTiles tiles;
    const bool is_bfloat16 = GetParam() == Precision::kMedium && !tiles.bfloat16.empty();
    std::string family = tiles.int16.empty() ? "gemm" : "gemm_int16_" + tiles.int16;
    if (is_bfloat16) family = "gemm_bfloat16_" + tiles.bfloat16;
    return {.op = op,
            .attributes = std::move(attributes),
            .inputs = std::move(inputs),
            .family = family,
            .absolute = size * (is_bfloat16 ? 2e-2 : 2e-3),
            .precision = GetParam()};
  }
};

double SizeOfSum(int64_t depth) { return std::sqrt(static_cast<double>(depth)) / 3; }

TEST_P(Rounded, MatrixProducts) {
  for (int turn = 0; turn < 5; ++turn) {
    const int64_t rows = RandomChoice({1, 7, 65});
    const int64_t depth = turn == 0 ? 801 : RandomChoice({96, 99, 125});
    const int64_t columns = RandomChoice({96, 99, 113});
    ops::Attributes attributes{{"alpha", 0.5}, {"beta", -2.0}};
    AddRandomActivation(attributes);
    CheckKernel(CaseOf("matmul", attributes,
                       {RandomFloats({rows, depth}), RandomFloats({depth, columns}),
                        RandomFloats({columns}), RandomFloats({rows, columns})},
                       SizeOfSum(depth)));
  }
}

TEST_P(Rounded, Convolutions) {
  for (const int64_t channels : {15, 90}) {
    const int64_t groups = channels == 15 ? 2 : 1;
    CheckKernel(CaseOf("conv", {{"groups", groups}, {"pads", ops::Ints{1, 0, 0, 1}}},
                       {RandomFloats({1, groups * channels, 4, 5}),
                        RandomFloats({groups * 70, channels, 3, 3}), RandomFloats({groups * 70})},
                       SizeOfSum(9 * channels)));
  }
}

// Equal values reach the bound that keeps the sums within int32.
TEST_P(Rounded, ParallelRowsAndColumnsDoNotOverflow) {
  for (const int64_t depth : {96, 768}) {
    const auto filled = [](const Sizes& shape, double value) {
      return FromValues(DataType::kFloat32, shape, std::vector(shape[0] * shape[1], value));
    };
    CheckKernel(CaseOf("matmul", {}, {filled({2, depth}, 0.37), filled({depth, 96}, -2.7)},
                       static_cast<double>(depth)));
  }
}

INSTANTIATE_TEST_SUITE_P(Levels, Rounded, testing::Values(Precision::kHigh, Precision::kMedium));

}  // namespace
}  // namespace infini::test
