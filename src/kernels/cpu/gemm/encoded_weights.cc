// matmul and get_rows on encoded weights. Both read the same panels, so a tied embedding is stored
// once.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/arithmetic.h"
#include "infini/ops/scratch.h"
#include "kernels/cpu/gemm/matrix_product.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/movement/copy.h"
#include "ops/host/elements.h"
#include "ops/rules.h"

namespace infini::cpu {
namespace {

using ops::EncodedWeight;
using ops::WeightInputs;
using schema::GetRows;
using schema::MatMul;

// The encodings that have microkernels, and the name of each kernel.
struct PanelEncoding {
  std::string_view encoding;
  WordFormat format;
  std::string_view family;
};

constexpr auto kPanelEncodings = std::to_array<PanelEncoding>({
    {"float32", kOneFloat32, "float32_panels"},
    {"float16", kTwoFloat16, "float16_panels"},
    {"bfloat16", kTwoBFloat16, "bfloat16_panels"},
    {"uint8", kFourUInt8, "int8_panels"},
    {"uint4", kEightUInt4, "int4_panels"},
    {"uint2", kSixteenUInt2, "int2_panels"},
});

enum Part : size_t { kValues, kBlockScales, kBlockZeros, kPartCount };

std::array<size_t, kPartCount> PositionsOf(WeightInputs inputs) {
  return {inputs.values, inputs.scales, inputs.zeros};
}

// Where the elements of a weight, or of its scales or zeros, lie in their panels.
class PanelOrder {
 public:
  // One row of the matrix, which is a column of a panel.
  struct Column {
    int64_t start;
    int64_t word_pitch;
    int64_t step;  // Within a word.
    int shift;     // A word holds 1 << shift elements.

    int64_t OffsetOf(int64_t index) const {
      return start + (index >> shift) * word_pitch + (index & ((1 << shift) - 1)) * step;
    }
  };

  PanelOrder(Part part, rt::DataType dtype, const Sizes& shape)
      : dtype_(dtype),
        rows_(shape[0]),
        length_(shape[1]),
        per_word_(part == kValues ? static_cast<int64_t>(4 / SizeOf(dtype)) : 1),
        word_rows_(CeilDivide(length_, per_word_)) {}

  rt::DataType dtype() const { return dtype_; }
  int64_t word_rows() const { return word_rows_; }
  size_t bytes() const {
    return ops::ByteSize(PackedFloats(word_rows_ * per_word_, rows_), dtype_);
  }

  Column ColumnOf(int64_t row) const {
    const GemmKernels& gemm = *Simd().gemm;
    const int64_t lane = row % gemm.panel_width;
    const int64_t first = row - lane;
    const int64_t width = std::min(gemm.panel_width, RoundUp(rows_ - first, gemm.lanes));
    Column column{(first * word_rows_ + lane) * per_word_, width * per_word_, 1,
                  std::countr_zero(static_cast<uint64_t>(per_word_))};
    if (dtype_ == rt::DataType::kFloat16 && per_word_ == 2) {
      column.start -= lane % gemm.lanes;
      column.step = gemm.lanes;
    }
    return column;
  }

  void Pack(const void* source, const Sizes& strides, void* packed) const {
    // A stretch of each row stays in the cache for the next rows, whichever axis is contiguous.
    constexpr int64_t kStretch = 64;
    constexpr int64_t kBand = 64;
    std::memset(packed, 0, bytes());
    ops::WithWordType(SizeOf(dtype_), [&]<typename Element>(Element) {
      std::array<Column, kBand> columns;
      for (int64_t top = 0; top < rows_; top += kBand) {
        const int64_t count = std::min(kBand, rows_ - top);
        for (int64_t row = 0; row < count; ++row) {
          columns[row] = ColumnOf(top + row);
        }
        for (int64_t first = 0; first < length_; first += kStretch) {
          const int64_t end = std::min(first + kStretch, length_);
          for (int64_t row = 0; row < count; ++row) {
            Scatter(static_cast<const Element*>(source) + (top + row) * strides[0], strides[1],
                    first, end, columns[row], static_cast<Element*>(packed));
          }
        }
      }
    });
  }

 private:
  template <typename Element>
  static void Scatter(const Element* row, int64_t step, int64_t index, int64_t end, Column column,
                      Element* packed) {
    for (; index < end; ++index) {
      packed[column.OffsetOf(index)] = row[index * step];
    }
  }

  rt::DataType dtype_;
  int64_t rows_;
  int64_t length_;
  int64_t per_word_;
  int64_t word_rows_;
};

// Offers to pack each part of the weight.
Support SupportOfWeight(WordFormat format, const Signature& signature, WeightInputs inputs) {
  if (signature.inputs[inputs.scales] &&
      signature.attributes.GetInt("block_size") % kValuesPerWord[format] != 0) {
    return Support::Decline("needs blocks that fill whole 32-bit words");
  }
  Support support{.outputs = {Access::kDense}};
  for (const Part part : {kValues, kBlockScales, kBlockZeros}) {
    const auto pack = [part](const ops::Tensor& tensor) {
      const Layout layout = Layout::Of(tensor);
      const PanelOrder order(part, tensor.dtype(), layout.shape);
      rt::Buffer packed(order.bytes());
      order.Pack(tensor.data(), layout.strides, packed.data());
      return packed;
    };
    support.packings.push_back(
        {PositionsOf(inputs)[part], PanelFormat(part == kValues ? "words" : "blocks"), pack});
  }
  return support;
}

// The weight's parts in panels. Those that come at run time are packed into the workspace.
class PackedParts {
 public:
  PackedParts(const Problem& problem, WeightInputs inputs) {
    for (const Part part : {kValues, kBlockScales, kBlockZeros}) {
      const size_t input = PositionsOf(inputs)[part];
      if (!problem.has_input(input)) continue;
      const ops::Operand& operand = problem.input(input);
      const PanelOrder order(part, operand.dtype, operand.shape());
      const size_t offset = scratch_.Reserve(operand.packed ? 0 : order.bytes());
      entries_[part].emplace(Entry{input, order, operand.strides(), operand.packed, offset});
    }
  }

  size_t workspace_bytes() const { return scratch_.bytes(); }
  const PanelOrder& order(Part part) const { return entries_[part].value().order; }

  // Null for an omitted part.
  const void* Get(const Arguments& arguments, Part part) const {
    const std::optional<Entry>& entry = entries_[part];
    if (!entry) return nullptr;
    if (entry->is_packed) return arguments.inputs[entry->input];
    void* packed = static_cast<std::byte*>(arguments.workspace) + entry->offset;
    entry->order.Pack(arguments.inputs[entry->input], entry->strides, packed);
    return packed;
  }

 private:
  struct Entry {
    size_t input;
    PanelOrder order;
    Sizes strides;
    bool is_packed;
    size_t offset;
  };

  std::array<std::optional<Entry>, kPartCount> entries_;
  ops::Scratch scratch_;
};

Support SupportsEncodedMatMul(WordFormat format, const GemmTile* rounding,
                              const Signature& signature) {
  // That one is read as it lies, with no widening on the way.
  if (rounding != nullptr && format == kOneFloat32)
    return Support::Decline("needs a narrower encoding");
  if (signature.attributes.GetInt("k") == 0) return Support::Decline("needs a weight with values");
  Support support = SupportOfWeight(format, signature, MatMul::kWeightInputs);
  support.inputs.resize(MatMul::kResidual + 1, Access::kAnyStrides);
  support.inputs[MatMul::kA] = support.inputs[MatMul::kResidual] = Access::kUnitLastStride;
  support.inputs[MatMul::kBias] = Access::kDense;
  return support;
}

bool EncodedMatMulGainsFromRounding(const GemmTile& tile, const Problem& problem) {
  const GemmShape shape = GemmShapeOf(ops::MatMulLayouts(problem));
  return IsWorthRounding(tile, shape.segments[0].depth, shape.columns) &&
         shape.rows.count() >= kRowsWorthRounding;
}

PreparedKernel PrepareEncodedMatMul(WordFormat format, const GemmTile* rounding,
                                    const Problem& problem) {
  const EncodedWeight weight(problem, MatMul::kWeightInputs);
  const PackedParts packed(problem, weight.inputs);
  Panels panels{format, weight.rows, packed.order(kValues).word_rows()};
  if (weight.has_blocks()) {
    panels.blocks = problem.input(MatMul::kScales).shape()[1];
    panels.scale_type = FloatTypeOf(problem.input(MatMul::kScales).dtype);
    if (problem.has_input(MatMul::kZeros))
      panels.zero_type = FloatTypeOf(problem.input(MatMul::kZeros).dtype);
  }
  GemmShape shape = GemmShapeOf(ops::MatMulLayouts(problem));
  if (format != kOneFloat32) shape.encoded_b = panels;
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
      const auto parameter = [&](Part part) {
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
