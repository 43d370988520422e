// Sorts the rows by group, so that each group's weights meet all their rows in one product.
#include "ops/matmul/grouped_matmul.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <span>

#include "base/arithmetic.h"
#include "infini/ops/scratch.h"
#include "kernels/cpu/gemm/matrix_product.h"
#include "kernels/cpu/kernels.h"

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

class GroupedGemm {
 public:
  explicit GroupedGemm(const Problem& problem) : form_(problem) {
    const ops::Operand& weights = problem.input(GroupedProduct::kWeights);
    weight_type_ = FloatTypeOf(weights.dtype);
    weight_pitch_ =
        weights.packed ? FloatsPerGroup(form_.depth, form_.columns) : weights.strides()[0];

    // How many rows a group has is known only in the run, so there is a product for every few.
    int64_t gemm_floats = 0;
    for (int64_t rows = 0; rows < std::min(form_.rows, kMaxRows);) {
      rows = std::min(rows < 6 ? rows + 1 : RoundUp<int64_t>(rows + rows / 6, 6), form_.rows);
      const MatrixProduct product(ShapeFor(rows, weights), Activation(), problem.threads);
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
    SortRows(arguments, sorted, ends);
    for (int64_t group = 0, next = 0; group < form_.groups; ++group) {
      while (next < ends[group]) {
        const int64_t end = std::min(next + most_rows_, ends[group]);
        Multiply(arguments, group, {sorted + next, sorted + end});
        next = end;
      }
    }
  }

 private:
  // Enough rows for the reading of the weights to cost little beside their product.
  static constexpr int64_t kMaxRows = 240;

  template <typename T>
  static T* At(const Arguments& arguments, size_t offset) {
    return reinterpret_cast<T*>(static_cast<std::byte*>(arguments.workspace) + offset);
  }

  GemmShape ShapeFor(int64_t rows, const ops::Operand& weights) const {
    GemmShape shape = GemmShapeOf({Layout::Dense({rows, form_.depth}), weights.layout.Axes(1, 3),
                                   Layout{}, Layout::Dense({rows, form_.columns})});
    shape.b_is_packed = weights.packed;
    shape.b_type = weight_type_;
    return shape;
  }

  // A counting sort. It leaves in `ends` where the rows of each group end.
  void SortRows(const Arguments& arguments, int64_t* sorted, int64_t* ends) const {
    std::fill_n(ends, form_.groups + 1, 0);
    for (int64_t row = 0; row < form_.rows; ++row) {
      ++ends[form_.GroupOf(arguments, row) + 1];
    }
    std::partial_sum(ends, ends + form_.groups, ends);
    for (int64_t row = 0; row < form_.rows; ++row) {
      sorted[ends[form_.GroupOf(arguments, row)]++] = row;
    }
  }

  void Multiply(const Arguments& arguments, int64_t group, std::span<const int64_t> rows) const {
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
    product.Run(
        {tokens,
         Advance(arguments.inputs[GroupedProduct::kWeights], weight_type_, group * weight_pitch_),
         bias != nullptr ? bias + group * form_.columns : nullptr, nullptr, results,
         At<float>(arguments, gemm_)});
    for (const int64_t row : rows) {
      std::copy_n(results, form_.columns, arguments.output<float>() + row * form_.columns);
      results += form_.columns;
    }
  }

  GroupedProduct form_;
  FloatType weight_type_;
  int64_t weight_pitch_;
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

PreparedKernel PrepareGrouped(const Problem& problem) {
  const GroupedGemm gemm(problem);
  return {gemm, gemm.workspace_bytes()};
}

}  // namespace

void AddGroupedMatMul(KernelList& list) {
  list.AddWidening("grouped_matmul", "gemm", SupportsGrouped, PrepareGrouped,
                   {GroupedProduct::kWeights});
}

}  // namespace infini::cpu
