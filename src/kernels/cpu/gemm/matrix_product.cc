#include "kernels/cpu/gemm/matrix_product.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/arithmetic.h"
#include "kernels/cpu/float_types.h"

namespace infini::cpu {
namespace {

// A task's sums stay in the first-level cache.
constexpr int64_t kMaxSums = 4096;
// Whole vectors and cache lines on every instruction set.
constexpr int64_t kColumnUnit = 32;
// Elements of B below which a task costs more to hand to another thread than to do.
constexpr int64_t kMinTaskElements = int64_t{16} * 1024;
// For more rows, it pays to widen each panel once.
constexpr int64_t kMostPanelRows = 32;

std::variant<Gemm, Gemv, PanelGemv> ChooseDriver(const GemmShape& shape,
                                                 const Activation& activation, int threads) {
  if (shape.rounding != nullptr) return Gemm(shape, activation, threads);
  if (Gemv::Suits(shape)) return Gemv(shape, activation, threads);
  if (PanelGemv::Suits(shape)) return PanelGemv(shape, activation, threads);
  return Gemm(shape, activation, threads);
}

// The first of the output's leading axes from which on all can count as rows of one product.
// That needs one B for all of them, and one pitch for the residual.
size_t FirstRowAxis(const ops::MatMulLayouts& layouts) {
  const size_t column_axis = layouts.output.rank() - 1;
  size_t first = column_axis - 1;
  while (first > 0 && layouts.b.strides[first - 1] == 0) {
    const ops::StridedLoop residual_rows({layouts.residual.Axes(first - 1, column_axis)},
                                         ops::StridedLoop::Walk::kRowMajor);
    if (residual_rows.run_length() != residual_rows.count()) break;
    --first;
  }
  return first;
}

// Writes `columns` of one row of the output, from their sums.
void FinishRow(const GemmShape& shape, const Activation& activation, const GemmData& data,
               const float* sums, int64_t row, int64_t first_column, int64_t columns) {
  const auto at = [&](const float* matrix, int64_t pitch) {
    return matrix != nullptr ? matrix + row * pitch + first_column : nullptr;
  };
  const float* residual = at(data.residual, shape.residual_pitch);
  const Epilogue epilogue{shape.alpha, shape.beta, at(data.bias, 0), activation.Added(residual),
                          activation.bounds()};
  float* output = static_cast<float*>(data.output) + row * shape.output_pitch + first_column;
  Simd().gemv->finish_row(sums, epilogue, output, columns);
  activation.ApplyRest({output, 0, 1, columns, first_column, residual});
}

}  // namespace

GemmShape GemmShapeOf(const ops::MatMulLayouts& layouts) {
  const size_t column_axis = layouts.output.rank() - 1;
  const size_t first_row_axis = FirstRowAxis(layouts);
  const ops::StridedLoop residual_rows({layouts.residual.Axes(first_row_axis, column_axis)},
                                       ops::StridedLoop::Walk::kRowMajor);
  return {
      .rows = layouts.a.Axes(first_row_axis, column_axis),
      .segments = {{0, layouts.a.shape[column_axis]}},
      .columns = layouts.output.shape[column_axis],
      .output_pitch = layouts.output.shape[column_axis],
      .residual_pitch = residual_rows.steps()[0],
      .batch = {.a = layouts.a.Axes(0, first_row_axis),
                .b = layouts.b.Axes(0, first_row_axis),
                .output = layouts.output.Axes(0, first_row_axis),
                .residual = layouts.residual.Axes(0, first_row_axis)},
      .b_depth_step = layouts.b.strides[column_axis - 1],
      .b_column_step = layouts.b.strides[column_axis],
  };
}

bool Gemv::Suits(const GemmShape& shape) {
  return !shape.b_is_packed && shape.rows.count() <= kMaxRows / 2 &&
         (shape.b_column_step == 1 || shape.b_depth_step == 1);
}

Gemv::Gemv(GemmShape shape, Activation activation, int threads)
    : shape_(std::move(shape)),
      activation_(std::move(activation)),
      threads_(threads),
      rows_(shape_.rows.count()),
      has_contiguous_rows_(shape_.b_column_step == 1 && shape_.b_depth_step != 1) {
  // Narrower pieces would cut B's contiguous rows short, so those are split no more than needed.
  const int64_t per_thread = has_contiguous_rows_ ? 1 : ops::kTasksPerThread;
  const int64_t elements = CheckedMultiply(shape_.columns, shape_.segments[0].depth);
  const int64_t wanted = std::min(CeilDivide(threads * per_thread, shape_.batch.output.count()),
                                  elements / kMinTaskElements);
  const int64_t pieces = std::max(wanted, CeilDivide(shape_.columns * rows_, kMaxSums));
  sums_pitch_ = RoundUp(CeilDivide(shape_.columns, pieces), kColumnUnit);
}

void Gemv::Run(const GemmData& data) const {
  const int64_t pieces = CeilDivide(shape_.columns, sums_pitch_);
  const int64_t cost = sums_pitch_ * shape_.segments[0].depth * rows_;
  const auto compute = [&](int64_t begin, int64_t end, int worker) {
    for (int64_t task = begin; task < end; ++task) {
      RunPiece(data.ForProduct(shape_, task / pieces), task % pieces * sums_pitch_,
               data.workspace + worker * rows_ * sums_pitch_);
    }
  };
  ops::ParallelRanges(threads_, shape_.batch.output.count() * pieces, cost, compute);
}

void Gemv::RunPiece(const GemmData& data, int64_t first_column, float* sums) const {
  std::array<const float*, kMaxRows> a{};
  for (int64_t row = 0; row < rows_; ++row) {
    a[row] = data.a + shape_.rows.OffsetOf(row);
  }
  const GemvKernels& kernels = *Simd().gemv;
  const int64_t columns = std::min(sums_pitch_, shape_.columns - first_column);
  const auto multiply =
      (has_contiguous_rows_ ? kernels.by_rows : kernels.by_columns)[shape_.b_type];
  multiply({.a = a.data(),
            .rows = rows_,
            .b = Advance(data.b, shape_.b_type, first_column * shape_.b_column_step),
            .b_pitch = has_contiguous_rows_ ? shape_.b_depth_step : shape_.b_column_step,
            .depth = shape_.segments[0].depth,
            .columns = columns,
            .sums = sums,
            .sums_pitch = sums_pitch_});

  for (int64_t row = 0; row < rows_; ++row) {
    FinishRow(shape_, activation_, data, sums + row * sums_pitch_, row, first_column, columns);
  }
}

bool PanelGemv::Suits(const GemmShape& shape) {
  const bool takes_rows = shape.encoded_b && !shape.output_runs &&
                          Simd().panels[shape.encoded_b->format].multiply_rows != nullptr;
  const int64_t rows = shape.rows.count();
  return shape.b_is_packed && rows >= 1 && rows <= (takes_rows ? kMostPanelRows : 1) &&
         shape.batch.output.count() == 1 && shape.segments.size() == 1 &&
         shape.segments[0].offset == 0 && shape.segments[0].depth > 0;
}

PanelGemv::PanelGemv(const GemmShape& shape, Activation activation, int threads)
    : shape_(shape),
      form_(shape.encoded_b.value_or(Panels{kOneFloat32, shape.columns, shape.segments[0].depth})),
      depth_(shape.segments[0].depth),
      activation_(std::move(activation)),
      threads_(threads),
      even_rows_(shape.rows.count() == 1 ? 1 : RoundUp<int64_t>(shape.rows.count(), 2)),
      staged_floats_(RoundUp(2 * form_.word_rows * kValuesPerWord[form_.format] + form_.blocks,
                             kFloatsPerLine)),
      sums_pitch_(PackedFloats(1, shape.columns)),
      panels_(CeilDivide(shape.columns, Simd().gemm->panel_width)) {
  // Every task starts its streams cold, so only a large matrix has more than one per thread.
  constexpr int64_t kWordsWorthASplit = int64_t{256} * 1024;
  const int64_t words = CheckedMultiply(form_.word_rows, shape.columns);
  const int64_t per_thread =
      std::clamp<int64_t>(words / threads / kWordsWorthASplit, 1, ops::kTasksPerThread);
  const int64_t affordable = std::max<int64_t>(depth_ * shape.columns / kMinTaskElements, 1);
  tasks_ = threads > 1 ? std::min({threads * per_thread, affordable, panels_}) : 1;
}

void PanelGemv::MultiplyOneRow(const Panels& panels, const PanelRows& row, bool is_even,
                               int64_t first_panel, int64_t end_panel) const {
  const PanelKernels& kernels = Simd().panels[panels.format];
  (is_even ? kernels.multiply : kernels.multiply_decoded)(panels, row.staged, first_panel,
                                                          end_panel, row.sums);
  const int64_t width = Simd().gemm->panel_width;
  const auto are_finite = [&](int64_t first, int64_t end) {
    float* sums = row.sums + first * width;
    return Simd().norms->scale[kFloat32](sums, 1, sums,
                                         std::min(end * width, panels.columns) - first * width);
  };
  if (panels.scales == nullptr || !is_even || are_finite(first_panel, end_panel)) return;
  for (int64_t panel = first_panel; panel < end_panel; ++panel) {
    if (!are_finite(panel, panel + 1))
      kernels.multiply_decoded(panels, row.staged, panel, panel + 1, row.sums);
  }
}

void PanelGemv::Run(const GemmData& data) const {
  const Panels panels = data.PanelsOf(form_);
  const PanelKernels& kernels = Simd().panels[panels.format];
  const PanelRows rows{data.workspace, staged_floats_, data.workspace + even_rows_ * staged_floats_,
                       sums_pitch_, shape_.rows.count()};
  bool is_even = true;
  for (int64_t row = 0; row < even_rows_; ++row) {
    const float* a = data.a + shape_.rows.OffsetOf(std::min(row, rows.count - 1));
    is_even = kernels.stage_row(panels, a, depth_, data.workspace + row * staged_floats_);
  }
  ops::ParallelFor(threads_, tasks_, [&](int64_t task, int /*worker*/) {
    const int64_t first_panel = panels_ * task / tasks_;
    const int64_t end_panel = panels_ * (task + 1) / tasks_;
    if (rows.count == 1) {
      MultiplyOneRow(panels, rows, is_even, first_panel, end_panel);
    } else {
      kernels.multiply_rows(panels, rows, first_panel, end_panel);
    }
    const int64_t first = first_panel * Simd().gemm->panel_width;
    const int64_t count = std::min(end_panel * Simd().gemm->panel_width, panels.columns) - first;
    for (int64_t row = 0; row < rows.count; ++row) {
      FinishRow(shape_, activation_, data, rows.sums + row * sums_pitch_ + first, row, first,
                count);
    }
  });
}

MatrixProduct::MatrixProduct(const GemmShape& shape, const Activation& activation, int threads)
    : driver_(ChooseDriver(shape, activation, threads)) {}

int64_t MatrixProduct::workspace_floats() const {
  return std::visit([](const auto& driver) { return driver.workspace_floats(); }, driver_);
}

void MatrixProduct::Run(const GemmData& data) const {
  std::visit([&](const auto& driver) { driver.Run(data); }, driver_);
}

}  // namespace infini::cpu
