// matmul and get_rows on encoded weights. Both read the same panels, so a tied embedding is stored
// once.
#include <algorithm>
#include <array>

#include "kernels/cpu/gemm/matrix_product.h"
#include "kernels/cpu/gemm/weight_panels.h"
#include "kernels/cpu/movement/copy.h"
#include "ops/host/elements.h"
#include "ops/rules.h"

namespace infini::cpu {
namespace {

using ops::EncodedWeight;
using schema::GetRows;
using schema::MatMul;

Support SupportsEncodedMatMul(WordFormat format, const GemmTile* rounding,
                              const Signature& signature) {
  // That one is read as it lies, with no widening on the way.
  if (rounding != nullptr && format == kOneFloat32)
    return Support::Decline("needs a narrower encoding");
  if (signature.attributes.GetInt("k") == 0) return Support::Decline("needs a weight with values");
  return WithRowsOfMatMul(SupportOfWeight(format, signature, MatMul::kWeightInputs));
}

bool EncodedMatMulGainsFromRounding(const GemmTile& tile, const Problem& problem) {
  const GemmShape shape = GemmShapeOf(ops::MatMulLayouts(problem));
  return IsWorthRounding(tile, shape.segments[0].depth, shape.columns) &&
         shape.rows.count() >= kRowsWorthRounding;
}

PreparedKernel PrepareEncodedMatMul(WordFormat format, const GemmTile* rounding,
                                    const Problem& problem) {
  const PackedParts packed(problem, MatMul::kWeightInputs);
  GemmShape shape = GemmShapeOf(ops::MatMulLayouts(problem));
  if (format != kOneFloat32) shape.encoded_b = packed.PanelsOf(format);
  shape.rounding = rounding;
  const MatrixProduct product(shape, Activation(problem.attributes), problem.threads);
  const auto run = [=](const Arguments& arguments) {
    void* scratch = static_cast<std::byte*>(arguments.workspace) + packed.workspace_bytes();
    product.Run({arguments.input<float>(MatMul::kA), packed.Get(arguments, kValues),
                 arguments.input<float>(MatMul::kBias), arguments.input<float>(MatMul::kResidual),
                 arguments.output<float>(), static_cast<float*>(scratch),
                 packed.Get(arguments, kBlockScales), packed.Get(arguments, kBlockZeros)});
  };
  return {run, packed.workspace_bytes() + FloatBytes(product.workspace_floats())};
}

class RowGatherer {
 public:
  explicit RowGatherer(const Problem& problem)
      : weight_(problem, GetRows::kWeightInputs),
        packed_(problem, weight_.inputs),
        indices_(problem.input(GetRows::kIndices)),
        threads_(problem.threads) {}

  size_t workspace_bytes() const { return packed_.workspace_bytes(); }

  void operator()(const Arguments& arguments) const {
    const Data data = {packed_.Get(arguments, kValues), packed_.Get(arguments, kBlockScales),
                       packed_.Get(arguments, kBlockZeros)};
    const auto gather = [&](int64_t index, int64_t end, int /*worker*/) {
      for (; index < end; ++index) {
        const int64_t row = ops::ResolveIndex(
            ops::LoadOne<int64_t>(indices_.dtype, arguments.inputs[GetRows::kIndices],
                                  indices_.layout.OffsetOf(index)),
            weight_.rows);
        float* output = arguments.output<float>() + index * weight_.k;
        weight_.has_blocks() ? Dequantize(data, row, output) : ReadFloats(data, row, output);
      }
    };
    ops::ParallelRanges(threads_, indices_.layout.count(), weight_.k * 4, gather);
  }

 private:
  using Data = std::array<const void*, kPartCount>;

  void ReadFloats(const Data& data, int64_t row, float* output) const {
    const PanelOrder& order = packed_.order(kValues);
    const PanelOrder::Column column = order.ColumnOf(row);
    const FloatType type = FloatTypeOf(order.dtype());
    if (type == kFloat32) {
      return CopyKernelFor(order.dtype())({Advance(data[kValues], type, column.start), 0,
                                           column.word_pitch, output, 0, 1, 1, weight_.k});
    }
    std::array<uint16_t, ops::kChunk> stored;
    for (int64_t first = 0; first < weight_.k; first += ops::kChunk) {
      const int64_t count = std::min(ops::kChunk, weight_.k - first);
      for (int64_t i = 0; i < count; ++i) {
        stored[i] = static_cast<const uint16_t*>(data[kValues])[column.OffsetOf(first + i)];
      }
      Widen(stored.data(), type, count, output + first);
    }
  }

  void Dequantize(const Data& data, int64_t row, float* output) const {
    const PanelOrder::Column values = packed_.order(kValues).ColumnOf(row);
    const PanelOrder::Column blocks = packed_.order(kBlockScales).ColumnOf(row);
    const int bits = weight_.encoding->bits();
    for (int64_t block = 0; block * weight_.block_size < weight_.k; ++block) {
      const auto parameter = [&](WeightPart part) {
        return static_cast<float>(
            ops::LoadOne<double>(packed_.order(part).dtype(), data[part], blocks.OffsetOf(block)));
      };
      const float scale = parameter(kBlockScales);
      const float zero =
          data[kBlockZeros] != nullptr ? parameter(kBlockZeros) : weight_.encoding->default_zero;
      const int64_t end = std::min((block + 1) * weight_.block_size, weight_.k);
      for (int64_t k = block * weight_.block_size; k < end; ++k) {
        const int64_t bit = k * bits;
        const unsigned byte = static_cast<const uint8_t*>(data[kValues])[values.OffsetOf(bit / 8)];
        output[k] = (static_cast<float>((byte >> (bit % 8)) & ((1U << bits) - 1)) - zero) * scale;
      }
    }
  }

  EncodedWeight weight_;
  PackedParts packed_;
  ops::Operand indices_;
  int threads_;
};

Support SupportsGetRows(WordFormat format, const Signature& signature) {
  // For all rows, packing would be a detour.
  if (!signature.inputs[GetRows::kIndices]) return Support::Decline("needs indices");
  return SupportOfWeight(format, signature, GetRows::kWeightInputs);
}

PreparedKernel PrepareGetRows(const Problem& problem) {
  const RowGatherer gatherer(problem);
  return {gatherer, gatherer.workspace_bytes()};
}

}  // namespace

Support WithRowsOfMatMul(Support support) {
  support.inputs.resize(MatMul::kResidual + 1, Access::kAnyStrides);
  support.inputs[MatMul::kA] = support.inputs[MatMul::kResidual] = Access::kUnitLastStride;
  support.inputs[MatMul::kBias] = Access::kDense;
  return support;
}

PreparedKernel PrepareUnroundedPanels(const PanelEncoding& encoding, const Problem& problem) {
  static const auto& names = *[] {
    auto* made = new std::array<std::string, kWordFormatCount>;
    for (const PanelEncoding& each : kPanelEncodings) {
      (*made)[each.format] = Format("{}.{}", each.family, Simd().name);
    }
    return made;
  }();
  PreparedKernel kernel = PrepareEncodedMatMul(encoding.format, nullptr, problem);
  kernel.name = names[encoding.format];
  return kernel;
}

void AddEncodedWeights(KernelList& list) {
  for (const PanelEncoding& each : kPanelEncodings) {
    const RoundingKernel matmul{std::bind_front(SupportsEncodedMatMul, each.format),
                                std::bind_front(PrepareEncodedMatMul, each.format),
                                EncodedMatMulGainsFromRounding};
    KernelList::ForEachPrecision(each.family, matmul,
                                 [&](auto family, const auto& supports, const auto& prepare) {
                                   list.Add(MatMul::kName, family, supports, prepare);
                                   list.kernels.back().encodings = {std::string(each.encoding)};
                                 });
    list.Add(GetRows::kName, each.family, std::bind_front(SupportsGetRows, each.format),
             PrepareGetRows);
    list.kernels.back().encodings = {std::string(each.encoding)};
  }
}

}  // namespace infini::cpu
