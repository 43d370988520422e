#pragma once

#include <variant>

#include "infini/ops/schemas/matmul.h"
#include "kernels/cpu/gemm/gemm.h"

namespace infini::cpu {

// For a dense output. The factors and the form of B are left as their defaults.
GemmShape GemmShapeOf(const ops::MatMulLayouts& layouts);

// For so few rows that packing B would cost more than the product.
class Gemv {
 public:
  static constexpr int64_t kMaxRows = 8;

  // For a B of any size. One that fits the cache suits it up to kMaxRows.
  static bool Suits(const GemmShape& shape);

  Gemv(GemmShape shape, Activation activation, int threads);

  int64_t workspace_floats() const { return rows_ * sums_pitch_ * threads_; }
  void Run(const GemmData& data) const;

 private:
  void RunPiece(const GemmData& data, int64_t first_column, float* sums) const;

  GemmShape shape_;
  Activation activation_;
  int threads_;
  int64_t rows_;
  bool has_contiguous_rows_;
  int64_t sums_pitch_;  // The columns of one task.
};

// One row times a packed B, at the speed of memory, or a few times one of 16 bits.
class PanelGemv {
 public:
  static bool Suits(const GemmShape& shape);

  PanelGemv(const GemmShape& shape, Activation activation, int threads);

  int64_t workspace_floats() const { return even_rows_ * (staged_floats_ + sums_pitch_); }
  void Run(const GemmData& data) const;

 private:
  void MultiplyOneRow(const Panels& panels, const PanelRows& row, bool is_even, int64_t first_panel,
                      int64_t end_panel) const;

  GemmShape shape_;
  Panels form_;
  int64_t depth_;
  Activation activation_;
  int threads_;
  int64_t even_rows_;  // The rows, rounded up unless there is one.
  int64_t staged_floats_;
  int64_t sums_pitch_;
  int64_t panels_;
  int64_t tasks_;
};

// One of those two where it suits the shape, else a Gemm.
class MatrixProduct {
 public:
  MatrixProduct(const GemmShape& shape, const Activation& activation, int threads);
  explicit MatrixProduct(Gemv driver) : driver_(std::move(driver)) {}

  int64_t workspace_floats() const;
  void Run(const GemmData& data) const;

 private:
  std::variant<Gemm, Gemv, PanelGemv> driver_;
};

}  // namespace infini::cpu
