#pragma once

#include <variant>

#include "kernels/cpu/gemm.h"

namespace infini::cpu {

// For so few rows that packing B would cost more than the product.
class Gemv {
 public:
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

// A Gemv where that suits the shape, else a Gemm.
class MatrixProduct {
 public:
  MatrixProduct(const GemmShape& shape, const Activation& activation, int threads);

  int64_t workspace_floats() const;
  void Run(const GemmData& data) const;

 private:
  std::variant<Gemm, Gemv> driver_;
};

}  // namespace infini::cpu
