// The product of any number of rows with a weight of integers in blocks.
#pragma once

#include <functional>

#include "kernels/cpu/elementwise/activation.h"
#include "kernels/cpu/kernels.h"

namespace infini::cpu {

class BlockGemm {
 public:
  struct Weight {
    const uint8_t* strips;
    int64_t strip_bytes;
    Panels panels = {};  // In place of those two, for a format of Panels.
  };

  struct Data {
    std::function<const float*(int64_t row)> a;
    int64_t rows;
    Weight weight;
    const float* bias;
    const float* residual;
    int64_t residual_pitch;
    float* output;  // Dense.
    void* workspace;
  };

  // With `rounds`, each row of A is rounded to int8 in blocks, unless it holds what those cannot,
  // such as NaN.
  BlockGemm(BlockFormat format, bool rounds, int64_t depth, int64_t columns, Activation activation,
            int threads);

  size_t WorkspaceBytes(int64_t most_rows) const;
  void Run(const Data& data) const;

 private:
  // The rows of one tile. `capacity` is that of its kernel.
  struct RowTile {
    int64_t rows;
    int64_t capacity;
    std::byte* staged;
  };

  RowTile TileAt(const Data& data, int64_t first_row, bool is_rounded) const;
  void Stage(const Data& data, bool is_rounded, bool* is_refused) const;
  void MultiplyStaged(const Data& data, bool is_rounded) const;
  BlockTile StripAt(const Weight& weight, int64_t column) const;
  void Multiply(const Data& data, bool is_rounded, int64_t first_row, int64_t end_row,
                int64_t first_column, int64_t end_column) const;

  BlockFormat format_;
  const BlockKernels* kernels_;
  bool rounds_;
  bool has_extension_;
  int64_t blocks_;
  int64_t columns_;
  int64_t lanes_;
  Activation activation_;
  int threads_;
};

}  // namespace infini::cpu
