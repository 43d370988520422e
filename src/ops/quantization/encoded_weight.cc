#include "ops/quantization/encoded_weight.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/arithmetic.h"
#include "ops/host/elements.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

void CheckBlockParameters(const Inference& inference, WeightInputs inputs) {
  const int64_t block_size = inference.attributes.GetInt("block_size");
  constexpr int64_t kMaxBlockSize = int64_t{1} << 30;
  if (block_size < 8 || block_size % 8 != 0 || block_size > kMaxBlockSize) {
    Fail(Error::Kind::kArgument, "block_size must be a multiple of 8 from 8 to {}, but is {}",
         kMaxBlockSize, block_size);
  }
  if (!inference.has_input(inputs.scales)) Fail("a weight in blocks needs scales");
  if (EncodingOf(inference.attributes)->is_microscaled) {
    if (block_size != Encoding::kMxBlockSize || inference.has_input(inputs.zeros))
      Fail("a microscaled weight has blocks of {}, and no zeros", Encoding::kMxBlockSize);
    return RequireExactType(inference, inputs.scales, DataType::kFloat8E8M0FNU);
  }
  for (const size_t input : {inputs.scales, inputs.zeros}) {
    if (!inference.has_input(input) || IsHalf(inference.dtype(input))) continue;
    RequireExactType(inference, input, DataType::kFloat32);
  }
}

}  // namespace

EncodedWeight::EncodedWeight(const Problem& problem, WeightInputs positions)
    : encoding(&FindEncoding(problem.attributes.GetString("encoding"))),
      inputs(positions),
      rows(problem.input(positions.values).shape()[0]),
      k(problem.attributes.GetInt("k")),
      block_size(problem.attributes.GetInt("block_size")) {}

Attributes WithEncoding(Attributes attributes) {
  attributes.Set({"encoding", ""});
  attributes.Set({"k", 0});
  attributes.Set({"block_size", 0});
  return attributes;
}

Attributes EncodingAttributes(const Attributes& attributes) {
  return {*attributes.Find("encoding"), *attributes.Find("k"), *attributes.Find("block_size")};
}

void CheckWeightTypes(const Inference& inference, WeightInputs inputs) {
  const Encoding& encoding = FindEncoding(inference.attributes.GetString("encoding"));
  RequireExactType(inference, inputs.values, encoding.storage);
  switch (encoding.scaling) {
    case Encoding::Scaling::kPerBlock: return CheckBlockParameters(inference, inputs);
    case Encoding::Scaling::kPerRow: Fail("only matmul reads {} weights", encoding.name);
    case Encoding::Scaling::kNone:
      if (inference.has_input(inputs.scales) || inference.has_input(inputs.zeros))
        Fail("a {} weight has no scales and no zeros", encoding.name);
  }
}

Dims WeightShape(const Inference& inference, WeightInputs inputs) {
  RequireRank(inference, inputs.values, 2, "a matrix");
  const Encoding& encoding = FindEncoding(inference.attributes.GetString("encoding"));
  const Dim rows = inference.shape(inputs.values)[0];
  const int64_t k = inference.attributes.GetInt("k");
  if (k < 0) Fail("k must not be negative, but is {}", k);

  int64_t stored_values = k;
  if (encoding.scaling == Encoding::Scaling::kPerBlock) {
    const int64_t block_size = inference.attributes.GetInt("block_size");
    const int64_t blocks = k / block_size + (k % block_size != 0 ? 1 : 0);
    RequireShapeBeside(inference, inputs.scales, {rows, blocks});
    RequireShapeBeside(inference, inputs.zeros, {rows, blocks});
    stored_values = CheckedMultiply(blocks, block_size);
  }
  if (stored_values % encoding.group_values != 0) {
    Fail("a row of {} must be whole blocks of {}, but has {} values", encoding.name,
         encoding.group_values, stored_values);
  }
  const int64_t groups = stored_values / encoding.group_values;
  RequireShapeBeside(inference, inputs.values, {rows, Dim(groups) * encoding.group_elements});
  return {rows, k};
}

WeightReader::WeightReader(const Problem& problem, WeightInputs inputs)
    : weight_(problem, inputs), operands_(problem.inputs) {}

double WeightReader::BlockParameter(const Arguments& arguments, size_t input, int64_t row,
                                    int64_t block) const {
  const Operand& operand = operands_[input].value();
  return LoadOne<double>(operand.dtype, arguments.inputs[input],
                         row * operand.strides()[0] + block * operand.strides()[1]);
}

int64_t WeightReader::Read(const Arguments& arguments, int64_t row, int64_t first,
                           double* values) const {
  const Encoding& encoding = *weight_.encoding;
  const WeightInputs& inputs = weight_.inputs;
  const Sizes& strides = operands_[inputs.values].value().strides();
  const size_t element_size = SizeOf(encoding.storage);
  const int64_t count = std::min(kMaxCount, weight_.k - first);

  std::array<uint8_t, Encoding::kMaxGroupBytes> group;
  int64_t element = first / encoding.group_values * encoding.group_elements;
  for (int64_t done = 0; done < count;) {
    for (int index = 0; index < encoding.group_elements; ++index, ++element) {
      const int64_t offset = row * strides[0] + element * strides[1];
      std::memcpy(&group[index * element_size],
                  Advance(arguments.inputs[inputs.values], encoding.storage, offset), element_size);
    }
    for (int index = 0; index < encoding.group_values && done < count; ++index) {
      values[done++] = encoding.value_at(group.data(), index);
    }
  }

  for (int64_t done = 0; weight_.has_blocks() && done < count;) {
    const int64_t block = (first + done) / weight_.block_size;
    const double scale = BlockParameter(arguments, inputs.scales, row, block);
    const double zero = operands_[inputs.zeros]
                            ? BlockParameter(arguments, inputs.zeros, row, block)
                            : encoding.default_zero;
    for (const int64_t end = std::min(count, (block + 1) * weight_.block_size - first); done < end;
         ++done) {
      values[done] = (values[done] - zero) * scale;
    }
  }
  return count;
}

double WeightReader::Dot(const Arguments& arguments, int64_t row, const float* x,
                         int64_t step) const {
  std::array<double, kMaxCount> values;
  double sum = 0;
  for (int64_t first = 0; first < weight_.k; first += kMaxCount) {
    const int64_t count = Read(arguments, row, first, values.data());
    for (int64_t index = 0; index < count; ++index) {
      sum += x[(first + index) * step] * values[index];
    }
  }
  return sum;
}

}  // namespace infini::ops
