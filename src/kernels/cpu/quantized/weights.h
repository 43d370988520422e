// The weight of a product of bytes, in the form that its tile reads.
#pragma once

#include <vector>

#include "kernels/cpu/gemm/gemm_shape.h"
#include "kernels/cpu/movement/copy.h"

namespace infini::cpu {

// Channels are padded to whole words of bytes, also where they are widened.
int64_t PaddedChannels(int64_t channels);

// For each group, a row of panels with their HeaderRows. Corrections follow the last group.
class IntegerWeights {
 public:
  // A weight of conv is [filters, channels, taps...]. One of matmul is [..., filters, channels],
  // and each of its matrices is a group.
  IntegerWeights(const ops::Layout& weight, bool is_conv, int64_t groups, const GemmTile& tile,
                 int threads);

  int64_t group_words() const;
  int64_t words() const;
  size_t scratch_bytes() const;
  void Pack(const int8_t* weight, int32_t* packed, void* scratch) const;

  // For a tile that saturates. It takes the weights that could make it do so out of the panels, and
  // gives the words that must follow those, unless they are too many.
  std::optional<std::vector<int32_t>> TakeCorrections(int32_t* packed, int64_t most_words) const;

 private:
  Copy to_rows_;  // To the scratch, in which each filter is one row of bytes.
  int threads_;
  int64_t groups_;
  int64_t group_filters_;
  int64_t per_word_;
  int saturating_words_;
  int64_t header_rows_;
  int64_t depth_;  // In words.
  int64_t row_bytes_;
};

}  // namespace infini::cpu
