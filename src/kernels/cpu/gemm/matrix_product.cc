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
    const auto at = [&](const float* matrix, int64_t pitch) {
      return matrix != nullptr ? matrix + row * pitch + first_column : nullptr;
    };
    const float* residual = at(data.residual, shape_.residual_pitch);
    const Epilogue epilogue{shape_.alpha, shape_.beta, at(data.bias, 0),
                            activation_.Added(residual), activation_.bounds()};
    float* output = static_cast<float*>(data.output) + row * shape_.output_pitch + first_column;
    kernels.finish_row(sums + row * sums_pitch_, epilogue, output, columns);
    activation_.ApplyRest({output, 0, 1, columns, first_column, residual});
  }
}

bool PanelGemv::Suits(const GemmShape& shape) {
  return shape.b_is_packed && shape.rows.count() == 1 && shape.batch.output.count() == 1 &&
         shape.segments.size() == 1 && shape.segments[0].offset == 0 && shape.segments[0].depth > 0;
}

PanelGemv::PanelGemv(const GemmShape& shape, Activation activation, int threads)
    : form_(shape.encoded_b.value_or(Panels{kOneFloat32, shape.columns, shape.segments[0].depth})),
      depth_(shape.segments[0].depth),
      alpha_(shape.alpha),
      beta_(shape.beta),
      activation_(std::move(activation)),
      threads_(threads),
      staged_floats_(RoundUp(2 * form_.word_rows * kValuesPerWord[form_.format] + form_.blocks,
                             kFloatsPerLine)),
      panels_(CeilDivide(shape.columns, Simd().gemm->panel_width)) {
  // Every task starts its streams cold, so only a large matrix has more than one per thread.
  constexpr int64_t kWordsWorthASplit = int64_t{256} * 1024;
  const int64_t words = CheckedMultiply(form_.word_rows, shape.columns);
  const int64_t per_thread =
      std::clamp<int64_t>(words / threads / kWordsWorthASplit, 1, ops::kTasksPerThread);
  const int64_t affordable = std::max<int64_t>(depth_ * shape.columns / kMinTaskElements, 1);
  tasks_ = threads > 1 ? std::min({threads * per_thread, affordable, panels_}) : 1;
}

void PanelGemv::Run(const GemmData& data) const {
  const Panels panels = data.PanelsOf(form_);
  const PanelKernels& kernels = Simd().panels[panels.format];
  const bool is_even = kernels.stage_row(panels, data.a, depth_, data.workspace);
  float* sums = data.workspace + staged_floats_;
  ops::ParallelFor(threads_, tasks_, [&](int64_t task, int /*worker*/) {
    const int64_t first_panel = panels_ * task / tasks_;
    const int64_t end_panel = panels_ * (task + 1) / tasks_;
    (is_even ? kernels.multiply : kernels.multiply_decoded)(panels, data.workspace, first_panel,
                                                            end_panel, sums);

    const int64_t first = first_panel * Simd().gemm->panel_width;
    const int64_t count = std::min(end_panel * Simd().gemm->panel_width, panels.columns) - first;
    const auto are_finite = [&](int64_t from, int64_t columns) {
      return Simd().norms->scale[kFloat32](sums + from, 1, sums + from, columns);
    };
    if (panels.scales != nullptr && is_even && !are_finite(first, count)) {
      const int64_t width = Simd().gemm->panel_width;
      for (int64_t column = first; column < first + count; column += width) {
        if (!are_finite(column, std::min(width, first + count - column)))
          kernels.multiply_decoded(panels, data.workspace, column / width, column / width + 1,
                                   sums);
      }
    }
    const auto at = [&](const float* row) { return row != nullptr ? row + first : nullptr; };
    float* const output = static_cast<float*>(data.output) + first;
    Simd().gemv->finish_row(
        sums + first,
        {alpha_, beta_, at(data.bias), activation_.Added(at(data.residual)), activation_.bounds()},
        output, count);
    activation_.ApplyRest({output, 0, 1, count, first, at(data.residual)});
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
