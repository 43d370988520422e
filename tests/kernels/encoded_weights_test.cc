// Encoded weights, against the same values written out.
#include <array>

#include "infini/ops/schemas/matmul.h"
#include "kernels/kernel_check.h"

namespace infini::test {
namespace {

using Encoded = KernelTest;

struct Weight {
  std::string family;
  ops::Attributes attributes;
  std::vector<std::optional<Array>> parts;  // The weight, its scales and its zeros.
  std::vector<double> values;               // [rows, depth]
};

DataType RandomFloatType() {
  return std::array{DataType::kFloat32, DataType::kFloat16, DataType::kBFloat16}[RandomInt(0, 2)];
}

std::vector<double> StoredValues(const Array& array) {
  return Values(Convert(array.view, DataType::kFloat64).view);
}

Weight RandomFloatWeight(int64_t rows, int64_t depth) {
  const Array stored = Convert(RandomFloats({rows, depth}).view, RandomFloatType());
  const std::string encoding(NameOf(stored.view.dtype()));
  return {encoding + "_panels",
          {{"encoding", encoding}, {"k", depth}},
          {stored, std::nullopt, std::nullopt},
          StoredValues(stored)};
}

// Its values stay within [-1, 1].
Weight RandomQuantizedWeight(int64_t rows, int64_t depth, int64_t bits) {
  const int64_t block_size = RandomChoice({1, 3, 4, 16}) * (bits == 2 ? 16 : 8);
  const int64_t blocks = (depth + block_size - 1) / block_size;
  const int64_t range = int64_t{1} << bits;
  const Array scales = Convert(RandomFloats({rows, blocks}, 1.0F / static_cast<float>(range)).view,
                               RandomFloatType());
  const bool has_zeros = RandomInt(0, 1) == 1;
  std::vector<double> zeros;
  zeros.reserve(rows * blocks);
  for (int64_t block = 0; block < rows * blocks; ++block) {
    zeros.push_back(static_cast<double>(has_zeros ? RandomInt(0, range - 1) : range / 2));
  }

  const std::string type = "int" + std::to_string(bits);
  Weight weight{type + "_panels",
                {{"encoding", "u" + type}, {"block_size", block_size}, {"k", depth}},
                {},
                {}};
  const std::vector<double> factors = StoredValues(scales);
  std::vector<double> bytes(rows * blocks * block_size * bits / 8);
  for (int64_t index = 0; index < rows * blocks * block_size; ++index) {
    const int64_t integer = RandomInt(0, range - 1);
    bytes[index * bits / 8] += static_cast<double>(integer << (index * bits % 8));
    if (index % (blocks * block_size) >= depth) continue;
    const int64_t block = index / block_size;
    weight.values.push_back((static_cast<double>(integer) - zeros[block]) * factors[block]);
  }
  weight.parts = {FromValues(DataType::kUInt8, {rows, blocks * block_size * bits / 8}, bytes),
                  scales, std::nullopt};
  if (has_zeros) weight.parts[2] = FromValues(RandomFloatType(), {rows, blocks}, zeros);
  return weight;
}

constexpr std::array kBits = {0, 2, 4, 8};  // 0 for floats.

Weight RandomWeight(int64_t rows, int64_t depth, int64_t bits) {
  return bits == 0 ? RandomFloatWeight(rows, depth) : RandomQuantizedWeight(rows, depth, bits);
}

TEST_F(Encoded, ProductsOfOneRowAndOfMany) {
  for (int turn = 0; turn < 48; ++turn) {
    const int64_t count = turn % 2 == 0 ? 1 : RandomChoice({2, 3, 6, 7, 15, 35});
    const int64_t columns = RandomChoice({1, 13, 64, 100, count == 1 ? 650 : 130});
    const int64_t depth = RandomChoice({1, 7, 32, 75, columns < 200 ? 300 : 64});
    const Weight weight = RandomWeight(columns, depth, kBits[turn / 2 % kBits.size()]);
    const Array a = RandomFloats({count, depth});
    KernelCase test{"matmul",
                    weight.attributes,
                    {a, weight.parts[0]},
                    weight.family,
                    2 * ProductTolerance(depth)};
    test.inputs.resize(schema::MatMul::kZeros + 1);
    test.inputs[schema::MatMul::kScales] = weight.parts[1];
    test.inputs[schema::MatMul::kZeros] = weight.parts[2];

    std::vector<double> expected(count * columns);
    if (RandomInt(0, 1) == 1) {
      const Array bias = RandomFloats({columns});
      const Array residual = RandomFloats({count, columns});
      test.inputs[schema::MatMul::kBias] = bias;
      test.inputs[schema::MatMul::kResidual] = residual;
      const std::vector<double> addends = Values(bias.view);
      expected = Values(residual.view);
      for (size_t index = 0; index < expected.size(); ++index) {
        expected[index] += addends[index % columns];
      }
    }
    const auto activate = AddRandomActivation(test.attributes);
    const std::vector<double> rows = Values(a.view);
    for (int64_t index = 0; index < count * columns; ++index) {
      for (int64_t k = 0; k < depth; ++k) {
        expected[index] +=
            rows[index / columns * depth + k] * weight.values[index % columns * depth + k];
      }
      expected[index] = activate(expected[index]);
    }
    CheckKernel(test, expected);
  }
}

TEST_F(Encoded, GatheredRows) {
  for (int turn = 0; turn < 24; ++turn) {
    const int64_t rows = RandomChoice({1, 13, 64, 100});
    const int64_t depth = RandomChoice({1, 7, 32, 75});
    const Weight weight = RandomWeight(rows, depth, kBits[turn / 2 % kBits.size()]);
    std::vector<double> indices;
    std::vector<double> expected;
    for (const int64_t index : {int64_t{0}, int64_t{-1}, RandomInt(-rows, rows - 1), rows / 2}) {
      indices.push_back(static_cast<double>(index));
      const auto row = weight.values.begin() + (index + rows) % rows * depth;
      expected.insert(expected.end(), row, row + depth);
    }
    const Array given = FromValues(DataType::kInt64, {2, 2}, indices);
    KernelCase test{"get_rows", weight.attributes, weight.parts, weight.family, 1e-7};
    test.inputs.emplace_back(given);
    CheckKernel(test, expected);
  }
}

}  // namespace
}  // namespace infini::test
