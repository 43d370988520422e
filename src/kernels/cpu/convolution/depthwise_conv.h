#pragma once

#include <optional>

#include "kernels/cpu/elementwise/activation.h"

namespace infini::cpu {

// Shares the rows and channels of a depthwise convolution among threads.
class DepthwiseConv {
 public:
  struct Data {
    const void* input;
    const float* weights;  // As PackFilterVectors leaves them.
    const float* bias;
    const float* residual;
    void* output;
    std::optional<DepthwiseBytes> bytes = {};  // Not with a third axis.
  };

  static constexpr SlidingAxis kNoAxis{1, 1, 1, 1, 1, 0};

  // `whole` is one image, without its pointers. The output's images are `output_image_pitch` apart.
  // With a third axis, `deep`, each image is one plane of a volume.
  DepthwiseConv(const DepthwiseBlock& whole, int64_t images, int64_t output_image_pitch,
                Activation activation, int threads, const SlidingAxis& deep = kNoAxis);

  void Run(const Data& data) const;

 private:
  void RunBlock(const Data& data, int64_t row_block, int64_t channel) const;
  void RunOnBytes(DepthwiseBlock block, DepthwiseBytes bytes, int64_t image, int64_t channel) const;
  void AddPlanes(DepthwiseBlock block, int64_t image) const;

  DepthwiseBlock whole_;
  SlidingAxis deep_;
  int64_t images_;
  int64_t output_image_pitch_;
  Activation activation_;
  int threads_;
  int64_t row_blocks_;
  int64_t block_channels_;
};

}  // namespace infini::cpu
