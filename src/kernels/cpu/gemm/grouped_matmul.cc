// Sorts the rows by group, so that each group's weights meet all their rows in one product.
#include "ops/matmul/grouped_matmul.h"

#include <algorithm>
#include <map>
#include <span>

#include "base/arithmetic.h"
#include "infini/ops/scratch.h"
#include "kernels/cpu/gemm/matrix_product.h"
#include "kernels/cpu/gemm/weight_panels.h"

namespace infini::cpu {
namespace {

using ops::GroupedProduct;

int64_t FloatsPerGroup(int64_t depth, int64_t columns) {
  return RoundUp(PackedFloats(depth, columns), kFloatsPerLine);
}

rt::Buffer PackGroups(const ops::Tensor& weights) {
  const Layout layout = Layout::Of(weights);
  const Layout matrix = layout.Axes(1, 3);
  const int64_t pitch = FloatsPerGroup(matrix.shape[0], matrix.shape[1]);
  rt::Buffer packed(FloatBytes(CheckedMultiply(layout.shape[0], pitch)));
  for (int64_t group = 0; group < layout.shape[0]; ++group) {
    PackRows(Advance(weights.data(), kFloat32, group * layout.strides[0]), kFloat32, matrix, 0,
             matrix.shape[0], AsFloats(packed) + group * pitch);
  }
  return packed;
}

Support SupportsGrouped(const Signature& signature) {
  Support support{
      .inputs = {Access::kDense, Access::kAnyStrides, Access::kAnyStrides, Access::kDense},
      .outputs = {Access::kDense}};
  // Packed, half weights would take twice the memory.
  const ops::TensorInfo& weights = signature.inputs[GroupedProduct::kWeights].value();
  if (weights.shape && !IsHalf(weights.dtype)) {
    support.packings = {{GroupedProduct::kWeights, PanelFormat("grouped"), PackGroups}};
  }
  return support;
}

Support SupportsEncodedGroups(WordFormat format, const Signature& signature) {
  if (signature.attributes.GetInt("k") == 0) return Support::Decline("needs a weight with values");
  Support support = SupportOfWeight(format, signature, GroupedProduct::kWeightInputs,
                                    signature.attributes.GetInt("groups"));
  support.inputs = {Access::kDense, Access::kAnyStrides, Access::kAnyStrides, Access::kDense};
  return support;
}

class GroupedGemm {
 public:
  // `format` is that of an encoded weight.
  GroupedGemm(const Problem& problem, std::optional<WordFormat> format) : form_(problem) {
    const ops::Operand& weights = problem.input(GroupedProduct::kWeights);
    if (format) {
      packed_.emplace(problem, GroupedProduct::kWeightInputs, form_.groups);
      scratch_.Reserve(packed_->workspace_bytes());
      for (const WeightPart part : {kValues, kBlockScales, kBlockZeros}) {
        group_bytes_[part] = packed_->group_bytes(part);
      }
    } else {
      const int64_t pitch =
          weights.packed ? FloatsPerGroup(form_.depth, form_.columns) : weights.strides()[0];
      group_bytes_[kValues] = pitch * static_cast<ptrdiff_t>(SizeOf(weights.dtype));
    }

    // How many rows a group has is known only in the run, so there is a product for every few.
    int64_t gemm_floats = 0;
    for (int64_t rows = 0; rows < std::min(form_.rows, kMaxRows);) {
      rows = std::min(rows < 6 ? rows + 1 : RoundUp<int64_t>(rows + rows / 6, 6), form_.rows);
      const MatrixProduct product(ShapeFor(rows, weights, format), Activation(), problem.threads);
      gemm_floats = std::max(gemm_floats, product.workspace_floats());
      products_.emplace(rows, product);
      most_rows_ = rows;
    }
    sorted_ = scratch_.Reserve(form_.rows * sizeof(int64_t));
    ends_ = scratch_.Reserve((form_.groups + 1) * sizeof(int64_t));
    tokens_ = scratch_.Reserve(FloatBytes(most_rows_ * form_.depth));
    results_ = scratch_.Reserve(FloatBytes(most_rows_ * form_.columns));
    gemm_ = scratch_.Reserve(FloatBytes(gemm_floats));
  }

  size_t workspace_bytes() const { return scratch_.bytes(); }

  void operator()(const Arguments& arguments) const {
    auto* sorted = At<int64_t>(arguments, sorted_);
    auto* ends = At<int64_t>(arguments, ends_);
    form_.SortRows(arguments, sorted, ends);
    Parts parts = {arguments.inputs[GroupedProduct::kWeights]};
    for (size_t part = 0; packed_ && part < kPartCount; ++part) {
      parts[part] = packed_->Get(arguments, static_cast<WeightPart>(part));
    }
    for (int64_t group = 0, next = 0; group < form_.groups; ++group) {
      while (next < ends[group]) {
        const int64_t end = std::min(next + most_rows_, ends[group]);
        Multiply(arguments, parts, group, {sorted + next, sorted + end});
        next = end;
      }
    }
  }

 private:
  using Parts = std::array<const void*, kPartCount>;

  // Enough rows for the reading of the weights to cost little beside their product.
  static constexpr int64_t kMaxRows = 240;

  template <typename T>
  static T* At(const Arguments& arguments, size_t offset) {
    return reinterpret_cast<T*>(static_cast<std::byte*>(arguments.workspace) + offset);
  }

  GemmShape ShapeFor(int64_t rows, const ops::Operand& weights,
                     std::optional<WordFormat> format) const {
    const Layout b =
        format ? Layout{{form_.depth, form_.columns}, {1, form_.depth}} : weights.layout.Axes(1, 3);
    GemmShape shape = GemmShapeOf(
        {Layout::Dense({rows, form_.depth}), b, Layout{}, Layout::Dense({rows, form_.columns})});
    if (format) {
      shape.encoded_b = packed_.value().PanelsOf(*format);
    } else {
      shape.b_is_packed = weights.packed;
      shape.b_type = FloatTypeOf(weights.dtype);
    }
    return shape;
  }

  void Multiply(const Arguments& arguments, const Parts& parts, int64_t group,
                std::span<const int64_t> rows) const {
    const auto& [capacity, product] = *products_.lower_bound(std::ssize(rows));
    auto* tokens = At<float>(arguments, tokens_);
    auto* results = At<float>(arguments, results_);
    const auto* input = arguments.input<float>(GroupedProduct::kInput);
    float* next = tokens;
    for (const int64_t row : rows) {
      next = std::copy_n(input + row / form_.choices * form_.depth, form_.depth, next);
    }
    std::fill(next, tokens + capacity * form_.depth, 0.0F);

    const auto* bias = arguments.input<float>(GroupedProduct::kBias);
    const auto of_group = [&](WeightPart part) {
      return static_cast<const std::byte*>(parts[part]) + group * group_bytes_[part];
    };
    product.Run({tokens, of_group(kValues),
                 bias != nullptr ? bias + group * form_.columns : nullptr, nullptr, results,
                 At<float>(arguments, gemm_), of_group(kBlockScales), of_group(kBlockZeros)});
    for (const int64_t row : rows) {
      std::copy_n(results, form_.columns, arguments.output<float>() + row * form_.columns);
      results += form_.columns;
    }
  }

  GroupedProduct form_;
  std::optional<PackedParts> packed_;  // Its workspace comes first.
  std::array<ptrdiff_t, kPartCount> group_bytes_ = {};
  std::map<int64_t, MatrixProduct> products_;  // By their number of rows.
  int64_t most_rows_ = 0;
  ops::Scratch scratch_;
  // Offsets in the workspace.
  size_t sorted_;
  size_t ends_;
  size_t tokens_;
  size_t results_;
  size_t gemm_;
};

PreparedKernel PrepareGrouped(std::optional<WordFormat> format, const Problem& problem) {
  const GroupedGemm gemm(problem, format);
  return {gemm, gemm.workspace_bytes()};
}

}  // namespace

void AddGroupedMatMul(KernelList& list) {
  list.AddWidening(GroupedProduct::kName, "gemm", SupportsGrouped,
                   std::bind_front(PrepareGrouped, std::nullopt), {GroupedProduct::kWeights});
  for (const PanelEncoding& each : kPanelEncodings) {
    if (each.format == kOneFloat32) continue;  // That one is read as a plain matrix.
    list.Add(GroupedProduct::kName, each.family,
             std::bind_front(SupportsEncodedGroups, each.format),
             std::bind_front(PrepareGrouped, each.format));
    list.kernels.back().encodings = {std::string(each.encoding)};
  }
}

}  // namespace infini::cpu
