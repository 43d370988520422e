// Weights of integers in blocks, with activations in float32 and in int8 blocks.
#include <cmath>
#include <numeric>

#include "infini/ops/schemas/encodings.h"
#include "infini/ops/schemas/matmul.h"
#include "kernels/kernel_check.h"

namespace infini::test {
namespace {

using BlocksRounded = KernelTest;

struct BlockFormat {
  const char* name;
  std::vector<int> scale_offsets;  // Of its float16 fields.
};

const std::vector<BlockFormat>& Formats() {
  static const std::vector<BlockFormat> formats = {
      {"gguf:q4_0", {0}},    {"gguf:q5_0", {0}},    {"gguf:q8_0", {0}},    {"gguf:q4_1", {0, 2}},
      {"gguf:q5_1", {0, 2}}, {"gguf:q4_k", {0, 2}}, {"gguf:q5_k", {0, 2}}, {"gguf:q6_k", {208}}};
  return formats;
}

struct BlockWeight {
  BlockWeight(const BlockFormat& format, int64_t rows, int64_t groups_per_row) {
    const ops::Encoding& encoding = ops::FindEncoding(format.name);
    depth = groups_per_row * encoding.group_values;
    attributes = {{"encoding", format.name}, {"k", depth}};
    std::vector<double> bytes;
    std::vector<uint8_t> group(encoding.group_elements);
    for (int64_t index = 0; index < rows * groups_per_row; ++index) {
      std::ranges::generate(group, [] { return static_cast<uint8_t>(RandomInt(0, 255)); });
      for (const int offset : format.scale_offsets) {
        group[offset + 1] &= 0x87;  // Its size stays below 2^-13.
      }
      bytes.insert(bytes.end(), group.begin(), group.end());
      for (int position = 0; position < encoding.group_values; ++position) {
        values.push_back(encoding.value_at(group.data(), position));
      }
    }
    stored = FromValues(DataType::kUInt8, {rows, groups_per_row * encoding.group_elements}, bytes);
  }

  int64_t depth;
  ops::Attributes attributes;
  std::optional<Array> stored;
  std::vector<double> values;
};

// Each block is whole multiples of its largest size over 127, so int8 holds it exactly.
std::vector<double> ExactInBlocks(int64_t count) {
  std::vector<double> values(count);
  for (int64_t first = 0; first < count; first += 32) {
    const int exponent = static_cast<int>(RandomInt(-12, -7));
    for (int64_t index = first; index < first + 32; ++index) {
      values[index] = std::ldexp(RandomInt(-127, 127), exponent);
    }
    values[first + RandomInt(0, 31)] = std::ldexp(-127, exponent);
  }
  return values;
}

std::vector<double> Products(const std::vector<double>& a, const std::vector<double>& weight,
                             size_t depth) {
  std::vector<double> products;
  for (auto row = a.begin(); row != a.end(); row += static_cast<int64_t>(depth)) {
    for (auto column = weight.begin(); column != weight.end();
         column += static_cast<int64_t>(depth))
      products.push_back(std::inner_product(row, row + static_cast<int64_t>(depth), column, 0.0));
  }
  return products;
}

KernelCase ProductCase(const BlockWeight& weight, const std::vector<double>& a, bool rounds) {
  const Array rows =
      FromValues(DataType::kFloat32, {std::ssize(a) / weight.depth, weight.depth}, a);
  return {.op = "matmul",
          .attributes = weight.attributes,
          .inputs = {rows, weight.stored},
          .family = rounds ? "int8_blocks" : "blocks",
          .absolute = ProductTolerance(weight.depth),
          .precision = rounds ? ops::Precision::kMedium : ops::Precision::kHighest};
}

TEST_F(BlocksRounded, ProductsOfEveryFormat) {
  for (const BlockFormat& format : Formats()) {
    for (const int64_t count : {1, 2, 3, 7, 8, 21, 70}) {
      SCOPED_TRACE(format.name);
      const int64_t columns = RandomChoice({1, 16, count < 21 ? 37 : 5});
      const BlockWeight weight(format, columns, RandomInt(1, 2));
      const std::vector<double> a = ExactInBlocks(count * weight.depth);
      const Array bias = RandomFloats({columns});
      const Array residual = RandomFloats({count, columns});
      const std::vector<double> addends = Values(bias.view);
      const std::vector<double> residuals = Values(residual.view);
      for (const bool rounds : {false, true}) {
        KernelCase test = ProductCase(weight, a, rounds);
        test.inputs.insert(test.inputs.end(), {bias, residual});
        const auto activate = AddRandomActivation(test.attributes);
        std::vector<double> expected = Products(a, weight.values, weight.depth);
        for (size_t index = 0; index < expected.size(); ++index) {
          expected[index] = activate(expected[index] + addends[index % columns] + residuals[index]);
        }
        CheckKernel(test, expected);
      }
    }
  }
}

TEST_F(BlocksRounded, ARowThatIsNotFiniteLeavesTheOthersAsTheyWouldBe) {
  for (const double odd : {std::nan(""), HUGE_VAL, 1e-35}) {
    const BlockWeight weight(Formats()[2], 5, 2);
    std::vector<double> a = Values(RandomFloats({3, weight.depth}).view);
    const std::vector<double> clean = KernelResult(ProductCase(weight, a, true), {1, true});
    std::fill_n(a.begin() + weight.depth, 32, 0);
    a[weight.depth] = odd;
    const std::vector<double> actual = KernelResult(ProductCase(weight, a, true), {1, true});
    const std::vector<double> exact = Products(a, weight.values, weight.depth);
    for (size_t index = 0; index < actual.size(); ++index) {
      EXPECT_EQ(std::isnan(actual[index]), std::isnan(exact[index]));
      EXPECT_EQ(std::isinf(actual[index]), std::isinf(exact[index]));
      if (index / 5 != 1) {
        EXPECT_EQ(actual[index], clean[index]);
      }
    }
  }
}

TEST_F(BlocksRounded, GatheredRows) {
  for (const BlockFormat& format : Formats()) {
    const BlockWeight weight(format, 37, 2);
    std::vector<double> expected;
    for (const int64_t row : {0, 36, 17}) {
      const auto first = weight.values.begin() + row * weight.depth;
      expected.insert(expected.end(), first, first + weight.depth);
    }
    const Array indices = FromValues(DataType::kInt64, {3}, {0, -1, 17});
    CheckKernel({"get_rows",
                 weight.attributes,
                 {weight.stored, std::nullopt, std::nullopt, indices},
                 "blocks",
                 1e-7},
                expected);
  }
}

TEST_F(BlocksRounded, WeightsWithScalesOfTheirOwn) {
  for (int turn = 0; turn < 16; ++turn) {
    const int64_t bits = turn % 2 == 0 ? 4 : 8;
    const int64_t block_size = RandomChoice({32, 64});
    const int64_t columns = RandomChoice({1, 37, 100});
    const int64_t depth = 2 * block_size;
    const Array scales = RandomFloats({columns, 2}, 1.0F / 256);
    const std::vector<double> factors = Values(scales.view);
    std::vector<double> zeros(2 * columns, static_cast<double>(1 << (bits - 1)));
    const bool has_zeros = turn % 4 < 2;
    if (has_zeros) std::ranges::generate(zeros, [&] { return RandomInt(0, (1 << bits) - 1); });
    std::vector<double> bytes(columns * depth * bits / 8);
    std::vector<double> values;
    for (int64_t index = 0; index < columns * depth; ++index) {
      const int64_t code = RandomInt(0, (1 << bits) - 1);
      bytes[index * bits / 8] += static_cast<double>(code << (index * bits % 8));
      values.push_back((static_cast<double>(code) - zeros[index / block_size]) *
                       factors[index / block_size]);
    }
    const int64_t count = RandomChoice({2, 5, 19});
    const std::vector<double> a = ExactInBlocks(count * depth);
    KernelCase test{
        "matmul",
        {{"encoding", bits == 4 ? "uint4" : "uint8"}, {"k", depth}, {"block_size", block_size}},
        {FromValues(DataType::kFloat32, {count, depth}, a),
         FromValues(DataType::kUInt8, {columns, depth * bits / 8}, bytes)},
        "int8_blocks",
        ProductTolerance(depth)};
    test.precision = ops::Precision::kMedium;
    test.inputs.resize(schema::MatMul::kZeros + 1);
    test.inputs[schema::MatMul::kScales] = scales;
    if (has_zeros)
      test.inputs[schema::MatMul::kZeros] = FromValues(DataType::kFloat32, {columns, 2}, zeros);
    CheckKernel(test, Products(a, values, depth));
  }
}

}  // namespace
}  // namespace infini::test
