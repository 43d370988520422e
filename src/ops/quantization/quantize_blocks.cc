// Weight-only quantisation: turns a float matrix into an encoded weight.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/host/parallel.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

constexpr int64_t kBlockSize = 32;

using Block = std::array<float, kBlockSize>;

// Scales and zeros are stored as bfloat16, so the integers are chosen for the rounded ones.
float RoundedToBFloat16(float value) {
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x8000U) & 0xffff0000U);
}

struct Parameters {
  float scale;
  float zero;

  Block Quantize(const Block& values, float highest) const {
    // Adding this leaves no bits for a fraction.
    constexpr float kRounder = 0x1.8p23F;
    const float inverse = scale >= std::numeric_limits<float>::min() ? 1 / scale : 0;
    Block integers;
    for (size_t i = 0; i < integers.size(); ++i) {
      const float integer = values[i] * inverse + zero + kRounder - kRounder;
      integers[i] = std::min(highest, std::max(0.0F, integer));
    }
    return integers;
  }
};

// The least-squares line through the values, over their integers.
Parameters Refitted(const Parameters& parameters, const Block& values, const Block& integers) {
  double integer_sum = 0;
  double value_sum = 0;
  double squares = 0;
  double products = 0;
  for (size_t i = 0; i < integers.size(); ++i) {
    integer_sum += integers[i];
    value_sum += values[i];
    squares += integers[i] * integers[i];
    products += static_cast<double>(integers[i]) * values[i];
  }
  const double spread = squares * kBlockSize - integer_sum * integer_sum;
  if (spread == 0) return parameters;
  const float scale = RoundedToBFloat16(
      static_cast<float>((products * kBlockSize - integer_sum * value_sum) / spread));
  if (!std::isnormal(scale) || scale < 0) return parameters;
  return {scale,
          RoundedToBFloat16(static_cast<float>((integer_sum - value_sum / scale) / kBlockSize))};
}

// 8 bits are centred on 0. 4 bits have few levels to spare, so they span only the values.
Parameters ParametersFor(const Block& values, int64_t bits) {
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
    return {NAN, 0};
  const auto [lowest, highest] = std::ranges::minmax(values);
  if (bits == 8) return {RoundedToBFloat16(std::max(-lowest, highest) / 127), 128};

  constexpr float kHighest = 15;
  const float low = std::min(lowest, 0.0F);
  const float scale = RoundedToBFloat16(std::max(highest, 0.0F) / kHighest - low / kHighest);
  if (!std::isnormal(scale)) return {0, 0};
  Parameters parameters{scale, RoundedToBFloat16(-low / scale)};
  constexpr int kRefits = 2;
  for (int round = 0; round < kRefits; ++round) {
    parameters = Refitted(parameters, values, parameters.Quantize(values, kHighest));
  }
  return parameters;
}

class BlockQuantizer {
 public:
  explicit BlockQuantizer(const Problem& problem)
      : input_(problem.input(0)),
        outputs_(problem.outputs),
        bits_(problem.attributes.GetInt("bits")),
        threads_(problem.threads) {}

  void operator()(const Arguments& arguments) const {
    const int64_t depth = input_.shape()[1];
    ParallelRanges(threads_, input_.shape()[0], depth, [&](int64_t row, int64_t end, int) {
      for (; row < end; ++row) {
        for (int64_t block = 0; block * kBlockSize < depth; ++block) {
          Quantize(arguments, row, block);
        }
      }
    });
  }

 private:
  enum Output : size_t { kValues, kScales, kZeros };

  static int64_t OffsetIn(const Operand& matrix, int64_t row, int64_t column) {
    return row * matrix.strides()[0] + column * matrix.strides()[1];
  }

  void Quantize(const Arguments& arguments, int64_t row, int64_t block) const {
    const int64_t first = block * kBlockSize;
    std::array<double, kBlockSize> wide{};
    Load(input_.dtype, arguments.inputs[0], OffsetIn(input_, row, first), input_.strides()[1],
         std::min(kBlockSize, input_.shape()[1] - first), wide.data());
    Block values;
    std::ranges::transform(wide, values.begin(), [](double x) { return static_cast<float>(x); });

    const Parameters parameters = ParametersFor(values, bits_);
    const Block integers = parameters.Quantize(values, static_cast<float>((1 << bits_) - 1));
    const int64_t bytes = kBlockSize * bits_ / 8;
    for (int64_t i = 0; i < bytes; ++i) {
      const float byte = bits_ == 8 ? integers[i] : integers[2 * i] + 16 * integers[2 * i + 1];
      arguments.output<uint8_t>(kValues)[OffsetIn(outputs_[kValues], row, block * bytes + i)] =
          static_cast<uint8_t>(byte);
    }
    for (const Output output : {kScales, kZeros}) {
      StoreOne<double>(DataType::kBFloat16, arguments.outputs[output],
                       OffsetIn(outputs_[output], row, block),
                       output == kScales ? parameters.scale : parameters.zero);
    }
  }

  Operand input_;
  std::vector<Operand> outputs_;
  int64_t bits_;
  int threads_;
};

}  // namespace

void DefineBlockQuantization(Definitions& definitions) {
  definitions.push_back({
      .name = "quantize_blocks",
      .summary = "A matrix in the encoding uint4 or uint8, in blocks of 32. The zeros of uint8 "
                 "are its default. A block with an infinity or NaN becomes all NaN.",
      .inputs = {{"input"}},
      .outputs = {"values", "scales", "zeros"},
      .attributes = {{"bits", 8}},
      .type_rule =
          [](Inference& inference) {
            RequireType(inference, 0, TypeClass::kFloat);
            const int64_t bits = inference.attributes.GetInt("bits");
            if (bits != 4 && bits != 8)
              Fail(Error::Kind::kArgument, "bits must be 4 or 8, but is {}", bits);
            inference.outputs = {{DataType::kUInt8}, {DataType::kBFloat16}, {DataType::kBFloat16}};
          },
      .shape_rule =
          [](Inference& inference) {
            RequireRank(inference, 0, 2, "a matrix");
            const Dim& rows = inference.shape(0)[0];
            const Dim blocks = (inference.shape(0)[1] + (kBlockSize - 1)).FloorDivide(kBlockSize);
            inference.outputs[0].shape =
                Dims{rows, blocks * (kBlockSize * inference.attributes.GetInt("bits") / 8)};
            inference.outputs[1].shape = inference.outputs[2].shape = Dims{rows, blocks};
          },
      .reference = [](const Problem& problem) -> PreparedKernel {
        return {BlockQuantizer(problem)};
      },
      .is_internal = true,
  });
}

}  // namespace infini::ops
