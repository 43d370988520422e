// The blocking loop that matmul, convolution and attention share, for tiles of every kind.
#pragma once

#include "kernels/cpu/elementwise/activation.h"
#include "kernels/cpu/gemm/gemm_blocks.h"

namespace infini::cpu {

class Gemm {
 public:
  Gemm(GemmShape shape, Activation activation, int threads);

  int64_t workspace_floats() const { return scratch_floats_ * threads_; }
  void Run(const GemmData& data) const;

 private:
  class Task;

  GemmShape shape_;
  GemmBlocks blocks_;
  Activation activation_;
  int threads_;
  std::vector<int64_t> word_offsets_;  // For Corrections.
  std::vector<float> ones_;            // A panel, for the sums of rows.
  // A thread's scratch holds the panels that it makes, and then the rows that it copies or rounds.
  int64_t panel_floats_ = 0;
  int64_t row_pitch_ = 0;
  int64_t scratch_floats_ = 0;
};

}  // namespace infini::cpu
