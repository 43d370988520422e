// Turns a matrix of small integers into the values of an encoded weight, without loss.
#include <algorithm>

#include "infini/ops/schemas/encodings.h"
#include "ops/builtin.h"
#include "ops/host/parallel.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

void PackIntegersType(Inference& inference) {
  const DataType dtype = inference.dtype(0);
  if (SizeOf(dtype) != 1 || !(IsInteger(dtype) || IsStorageInteger(dtype)))
    Fail("input must hold integers of at most 8 bits, but is {}", NameOf(dtype));
  const int64_t block_size = inference.attributes.GetInt("block_size");
  if (block_size < 8 || block_size % 8 != 0) {
    Fail(Error::Kind::kArgument, "block_size must be a positive multiple of 8, but is {}",
         block_size);
  }
  inference.output().dtype = DataType::kUInt8;
}

void PackIntegersShape(Inference& inference) {
  RequireRank(inference, 0, 2, "a matrix");
  const int64_t block_size = inference.attributes.GetInt("block_size");
  const Dim blocks = (inference.shape(0)[1] + (block_size - 1)).FloorDivide(block_size);
  inference.output().shape =
      Dims{inference.shape(0)[0], blocks * (block_size / 8) * BitsOf(inference.dtype(0))};
}

class IntegerPacker {
 public:
  explicit IntegerPacker(const Problem& problem)
      : input_(problem.input(0).layout),
        output_(problem.output().layout),
        bits_(BitsOf(problem.input(0).dtype)),
        threads_(problem.threads) {
    const DataType dtype = problem.input(0).dtype;
    const bool is_signed = HasSignedValues(dtype);
    offset_ = is_signed ? 1U << (bits_ - 1) : 0;
  }

  // In tiles, which stay in the cache whichever axis of the input is contiguous.
  void operator()(const Arguments& arguments) const {
    constexpr int64_t kTile = 64;
    const int64_t width = output_.shape[1];
    ParallelRanges(threads_, output_.shape[0], width, [&](int64_t top, int64_t bottom, int) {
      for (; top < bottom; top += kTile) {
        for (int64_t left = 0; left < width; left += kTile) {
          for (int64_t row = top; row < std::min(top + kTile, bottom); ++row) {
            PackBytes(arguments, row, left, std::min(left + kTile, width));
          }
        }
      }
    });
  }

 private:
  void PackBytes(const Arguments& arguments, int64_t row, int64_t byte, int64_t end) const {
    const uint8_t* source = arguments.input<uint8_t>(0) + row * input_.strides[0];
    uint8_t* target = arguments.output<uint8_t>() + row * output_.strides[0];
    const int64_t k = input_.shape[1];
    const int64_t source_step = input_.strides[1];
    const int64_t target_step = output_.strides[1];
    const unsigned mask = (1U << bits_) - 1;
    for (int64_t column = byte * 8 / bits_; byte < end; ++byte) {
      unsigned packed = 0;
      for (int shift = 0; shift < 8; shift += bits_, ++column) {
        const unsigned value = column < k ? source[column * source_step] : 0;
        packed |= ((value + offset_) & mask) << shift;
      }
      target[byte * target_step] = static_cast<uint8_t>(packed);
    }
  }

  Layout input_;
  Layout output_;
  int bits_;
  int threads_;
  unsigned offset_;
};

}  // namespace

void DefinePackIntegers(Definitions& definitions) {
  definitions.push_back({
      .name = "pack_integers",
      .summary = "A matrix of 2-, 4- or 8-bit integers in the encoding uint2, uint4 or uint8. "
                 "Signed ones are moved up by half their range.",
      .inputs = {{"input"}},
      .attributes = {{"block_size", 32}},
      .type_rule = PackIntegersType,
      .shape_rule = PackIntegersShape,
      .reference = [](const Problem& problem) -> PreparedKernel {
        return {IntegerPacker(problem)};
      },
      .is_internal = true,
  });
}

}  // namespace infini::ops
