#pragma once

#include "kernels/cpu/elementwise/activation.h"

namespace infini::cpu {

// Shares the rows and channels of a depthwise convolution among threads.
class DepthwiseConv {
 public:
  struct Data {
    const float* input;
    const float* weights;  // As PackFilterVectors leaves them.
    const float* bias;
    const float* residual;
    float* output;
  };

  // `whole` is one image, without its pointers. The output's images are `output_image_pitch` apart.
  DepthwiseConv(const DepthwiseBlock& whole, int64_t images, int64_t output_image_pitch,
                Activation activation, int threads);

  void Run(const Data& data) const;

 private:
  void RunBlock(const Data& data, int64_t row_block, int64_t channel) const;

  DepthwiseBlock whole_;
  int64_t images_;
  int64_t output_image_pitch_;
  Activation activation_;
  int threads_;
  int64_t row_blocks_;
  int64_t block_channels_;
};

}  // namespace infini::cpu
