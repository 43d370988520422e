#include "kernels/cpu/gemm/weight_panels.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/arithmetic.h"
#include "base/format.h"
#include "ops/host/elements.h"

namespace infini::cpu {
namespace {

std::array<size_t, kPartCount> PositionsOf(ops::WeightInputs inputs) {
  return {inputs.values, inputs.scales, inputs.zeros};
}

template <typename Element>
void ScatterRow(const Element* row, int64_t step, int64_t index, int64_t end,
                PanelOrder::Column column, Element* packed) {
  for (; index < end; ++index) {
    packed[column.OffsetOf(index)] = row[index * step];
  }
}

}  // namespace

PanelOrder::PanelOrder(WeightPart part, rt::DataType dtype, const Sizes& shape, int64_t groups)
    : dtype_(dtype),
      groups_(groups),
      rows_(shape[0] / groups),
      length_(shape[1]),
      per_word_(part == kValues ? static_cast<int64_t>(4 / SizeOf(dtype)) : 1),
      word_rows_(CeilDivide(length_, per_word_)),
      group_bytes_(RoundUp(ops::ByteSize(PackedFloats(word_rows_ * per_word_, rows_), dtype_),
                           FloatBytes(kFloatsPerLine))) {}

PanelOrder::Column PanelOrder::ColumnOf(int64_t row) const {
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

template <typename Element>
void PanelOrder::PackGroup(const Element* source, const Sizes& strides, Element* packed) const {
  // A stretch of each row stays in the cache for the next rows, whichever axis is contiguous.
  constexpr int64_t kStretch = 64;
  constexpr int64_t kBand = 64;
  std::array<Column, kBand> columns;
  for (int64_t top = 0; top < rows_; top += kBand) {
    const int64_t count = std::min(kBand, rows_ - top);
    for (int64_t row = 0; row < count; ++row) {
      columns[row] = ColumnOf(top + row);
    }
    for (int64_t first = 0; first < length_; first += kStretch) {
      const int64_t end = std::min(first + kStretch, length_);
      for (int64_t row = 0; row < count; ++row) {
        ScatterRow(source + (top + row) * strides[0], strides[1], first, end, columns[row], packed);
      }
    }
  }
}

void PanelOrder::Pack(const void* source, const Sizes& strides, void* packed) const {
  std::memset(packed, 0, bytes());
  ops::WithWordType(SizeOf(dtype_), [&]<typename Element>(Element) {
    for (int64_t group = 0; group < groups_; ++group) {
      PackGroup(static_cast<const Element*>(source) + group * rows_ * strides[0], strides,
                static_cast<Element*>(packed) + group * (group_bytes_ / sizeof(Element)));
    }
  });
}

Support SupportOfWeight(WordFormat format, const Signature& signature, ops::WeightInputs inputs,
                        int64_t groups) {
  if (signature.inputs[inputs.scales] &&
      signature.attributes.GetInt("block_size") % kValuesPerWord[format] != 0) {
    return Support::Decline("needs blocks that fill whole 32-bit words");
  }
  Support support{.outputs = {Access::kDense}};
  for (const WeightPart part : {kValues, kBlockScales, kBlockZeros}) {
    const auto pack = [part, groups](const ops::Tensor& tensor) {
      const Layout layout = Layout::Of(tensor);
      const PanelOrder order(part, tensor.dtype(), layout.shape, groups);
      rt::Buffer packed(order.bytes());
      order.Pack(tensor.data(), layout.strides, packed.data());
      return packed;
    };
    const std::string name =
        Format("{} groups of {}", groups, part == kValues ? "words" : "blocks");
    support.packings.push_back({PositionsOf(inputs)[part], PanelFormat(name), pack});
  }
  return support;
}

PackedParts::PackedParts(const Problem& problem, ops::WeightInputs inputs, int64_t groups) {
  for (const WeightPart part : {kValues, kBlockScales, kBlockZeros}) {
    const size_t input = PositionsOf(inputs)[part];
    if (!problem.has_input(input)) continue;
    const ops::Operand& operand = problem.input(input);
    const PanelOrder order(part, operand.dtype, operand.shape(), groups);
    const size_t offset = scratch_.Reserve(operand.packed ? 0 : order.bytes());
    entries_[part].emplace(Entry{input, order, operand.strides(), operand.packed, offset});
  }
}

Panels PackedParts::PanelsOf(WordFormat format) const {
  Panels panels{format, order(kValues).rows(), order(kValues).word_rows()};
  if (entries_[kBlockScales]) {
    panels.blocks = order(kBlockScales).word_rows();
    panels.scale_type = FloatTypeOf(order(kBlockScales).dtype());
  }
  if (entries_[kBlockZeros]) panels.zero_type = FloatTypeOf(order(kBlockZeros).dtype());
  return panels;
}

const void* PackedParts::Get(const Arguments& arguments, WeightPart part) const {
  const std::optional<Entry>& entry = entries_[part];
  if (!entry) return nullptr;
  if (entry->is_packed) return arguments.inputs[entry->input];
  void* packed = static_cast<std::byte*>(arguments.workspace) + entry->offset;
  entry->order.Pack(arguments.inputs[entry->input], entry->strides, packed);
  return packed;
}

}  // namespace infini::cpu
