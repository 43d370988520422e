// narrow_matmul and narrow_gather. Both read the same panels, so a tied embedding is stored once.
#include "ops/matmul/narrow.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/arithmetic.h"
#include "infini/ops/scratch.h"
#include "kernels/cpu/gemm/matrix_product.h"
#include "kernels/cpu/kernels.h"
#include "ops/host/elements.h"
#include "ops/rules.h"

namespace infini::cpu {
namespace {

using ops::NarrowWeight;
using enum NarrowWeight::Input;

constexpr std::array kStoredInputs = {kWeight, kScales, kZeros};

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

  PanelOrder(size_t input, rt::DataType dtype, const Sizes& shape)
      : dtype_(dtype),
        rows_(shape[0]),
        length_(shape[1]),
        per_word_(input == kWeight ? static_cast<int64_t>(4 / SizeOf(dtype)) : 1),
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

Support SupportsWeight(const Signature& signature) {
  if (signature.attributes.GetInt("bits") == 2) return Support::Decline("needs 4 or 8 bits");
  Support support{.outputs = {Access::kDense}};
  for (const size_t input : kStoredInputs) {
    const auto pack = [input](const ops::Tensor& tensor) {
      const Layout layout = Layout::Of(tensor);
      const PanelOrder order(input, tensor.dtype(), layout.shape);
      rt::Buffer packed(order.bytes());
      order.Pack(tensor.data(), layout.strides, packed.data());
      return packed;
    };
    support.packings.push_back({input, PanelFormat(input == kWeight ? "words" : "blocks"), pack});
  }
  return support;
}

// The weight's inputs in panels. Those that come at run time are packed into the workspace.
class PackedInputs {
 public:
  explicit PackedInputs(const Problem& problem) {
    for (const size_t input : kStoredInputs) {
      if (!problem.has_input(input)) continue;
      const ops::Operand& operand = problem.input(input);
      const PanelOrder order(input, operand.dtype, operand.shape());
      const size_t offset = scratch_.Reserve(operand.packed ? 0 : order.bytes());
      entries_[input].emplace(Entry{order, operand.strides(), operand.packed, offset});
    }
  }

  size_t workspace_bytes() const { return scratch_.bytes(); }
  const PanelOrder& order(size_t input) const { return entries_[input].value().order; }

  // Null for an omitted input.
  const void* Get(const Arguments& arguments, size_t input) const {
    const std::optional<Entry>& entry = entries_[input];
    if (!entry || entry->is_packed) return arguments.inputs[input];
    void* packed = static_cast<std::byte*>(arguments.workspace) + entry->offset;
    entry->order.Pack(arguments.inputs[input], entry->strides, packed);
    return packed;
  }

 private:
  struct Entry {
    PanelOrder order;
    Sizes strides;
    bool is_packed;
    size_t offset;
  };

  std::array<std::optional<Entry>, kZeros + 1> entries_;
  ops::Scratch scratch_;
};

Panels FormOf(const Problem& problem, const PackedInputs& packed) {
  const NarrowWeight weight(problem);
  Panels form{.columns = weight.rows, .word_rows = packed.order(kWeight).word_rows()};
  if (!weight.has_codes()) {
    constexpr std::array kByType = {kOneFloat32, kTwoFloat16, kTwoBFloat16};
    form.format = kByType[FloatTypeOf(problem.input(kWeight).dtype)];
    return form;
  }
  form.format = weight.bits == 8 ? kFourCodes : kEightCodes;
  form.blocks = problem.input(kScales).shape()[1];
  form.scale_type = FloatTypeOf(problem.input(kScales).dtype);
  if (problem.has_input(kZeros)) form.zero_type = FloatTypeOf(problem.input(kZeros).dtype);
  return form;
}

std::string_view NameOf(WordFormat format) {
  static const auto by_format = [] {
    std::array<std::string, kWordFormatCount> names = {"float32", "float16", "bfloat16", "int8",
                                                       "int4"};
    for (std::string& name : names) {
      name = Format("{}_panels.{}", name, Simd().name);
    }
    return names;
  }();
  return by_format[format];
}

Support SupportsProduct(const Signature& signature) {
  Support support = SupportsWeight(signature);
  support.inputs.resize(kResidual + 1, Access::kAnyStrides);
  support.inputs[0] = support.inputs[kResidual] = Access::kUnitLastStride;
  support.inputs[kBias] = Access::kDense;
  return support;
}

PreparedKernel PrepareProduct(const Problem& problem) {
  const NarrowWeight weight(problem);
  const PackedInputs packed(problem);
  const Panels form = FormOf(problem, packed);
  GemmShape shape =
      GemmShapeOf({problem.input(0).layout, Layout::Dense({weight.depth, weight.rows}),
                   problem.has_input(kResidual) ? problem.input(kResidual).layout : Layout{},
                   problem.output().layout});
  if (form.format != kOneFloat32) shape.narrow_b = form;
  const MatrixProduct product(shape, Activation(problem.attributes), problem.threads);
  const auto run = [=](const Arguments& arguments) {
    void* scratch = static_cast<std::byte*>(arguments.workspace) + packed.workspace_bytes();
    product.Run({arguments.input<float>(0), packed.Get(arguments, kWeight),
                 arguments.input<float>(kBias), arguments.input<float>(kResidual),
                 arguments.output<float>(), static_cast<float*>(scratch),
                 packed.Get(arguments, kScales), packed.Get(arguments, kZeros)});
  };
  return {.run = run,
          .workspace_bytes = packed.workspace_bytes() + FloatBytes(product.workspace_floats()),
          .name = NameOf(form.format)};
}

class RowGatherer {
 public:
  explicit RowGatherer(const Problem& problem)
      : weight_(problem), packed_(problem), indices_(problem.input(0)), threads_(problem.threads) {}

  const PackedInputs& packed() const { return packed_; }

  void operator()(const Arguments& arguments) const {
    Data data{};
    for (const size_t input : kStoredInputs) {
      data[input] = packed_.Get(arguments, input);
    }
    const auto gather = [&](int64_t index, int64_t end, int /*worker*/) {
      for (; index < end; ++index) {
        const int64_t row =
            ops::ResolveIndex(ops::LoadOne<int64_t>(indices_.dtype, arguments.inputs[0],
                                                    indices_.layout.OffsetOf(index)),
                              weight_.rows);
        float* output = arguments.output<float>() + index * weight_.depth;
        weight_.has_codes() ? Decode(data, row, output) : ReadFloats(data, row, output);
      }
    };
    ops::ParallelRanges(threads_, indices_.layout.count(), weight_.depth * 4, gather);
  }

 private:
  using Data = std::array<const void*, kZeros + 1>;

  void ReadFloats(const Data& data, int64_t row, float* output) const {
    const PanelOrder& order = packed_.order(kWeight);
    const PanelOrder::Column column = order.ColumnOf(row);
    const FloatType type = FloatTypeOf(order.dtype());
    if (type == kFloat32)
      return CopyRun(type, Advance(data[kWeight], type, column.start), column.word_pitch, output, 1,
                     weight_.depth);
    std::array<uint16_t, ops::kChunk> halves;
    for (int64_t first = 0; first < weight_.depth; first += ops::kChunk) {
      const int64_t count = std::min(ops::kChunk, weight_.depth - first);
      for (int64_t i = 0; i < count; ++i) {
        halves[i] = static_cast<const uint16_t*>(data[kWeight])[column.OffsetOf(first + i)];
      }
      Widen(halves.data(), type, count, output + first);
    }
  }

  void Decode(const Data& data, int64_t row, float* output) const {
    const PanelOrder::Column codes = packed_.order(kWeight).ColumnOf(row);
    const PanelOrder::Column blocks = packed_.order(kScales).ColumnOf(row);
    for (int64_t block = 0; block * weight_.block_size < weight_.depth; ++block) {
      const auto number = [&](size_t input) {
        return static_cast<float>(ops::LoadOne<double>(packed_.order(input).dtype(), data[input],
                                                       blocks.OffsetOf(block)));
      };
      const float scale = number(kScales);
      const float zero =
          data[kZeros] != nullptr ? number(kZeros) : static_cast<float>(weight_.middle_code());
      const int64_t end = std::min((block + 1) * weight_.block_size, weight_.depth);
      for (int64_t k = block * weight_.block_size; k < end; ++k) {
        const int64_t bit = k * weight_.bits;
        const unsigned byte = static_cast<const uint8_t*>(data[kWeight])[codes.OffsetOf(bit / 8)];
        const unsigned code = (byte >> (bit % 8)) & ((1U << weight_.bits) - 1);
        output[k] = (static_cast<float>(code) - zero) * scale;
      }
    }
  }

  NarrowWeight weight_;
  PackedInputs packed_;
  ops::Operand indices_;
  int threads_;
};

PreparedKernel PrepareGather(const Problem& problem) {
  const RowGatherer gatherer(problem);
  return {.run = gatherer,
          .workspace_bytes = gatherer.packed().workspace_bytes(),
          .name = NameOf(FormOf(problem, gatherer.packed()).format)};
}

}  // namespace

void AddNarrowWeights(KernelList& list) {
  list.Add("narrow_matmul", "panels", SupportsProduct, PrepareProduct);
  list.Add("narrow_gather", "panels", SupportsWeight, PrepareGather);
}

}  // namespace infini::cpu
