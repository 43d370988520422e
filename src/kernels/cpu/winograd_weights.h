// The weights of a Winograd convolution: how they are stored, and their products with tiles.
#pragma once

#include "kernels/cpu/gemm.h"

namespace infini::cpu {

inline constexpr int64_t kTaps = 9;
inline constexpr int64_t kMaxBlockTiles = 64;

struct WinogradMethod {
  const WinogradKernels* kernels;
  // For images of kSmallImageTiles tiles, which use a transformed weight too seldom to store it.
  bool is_for_small_images;

  int64_t size() const { return kernels->size; }
  int64_t points() const { return (size() + 2) * (size() + 2); }
  std::string name() const;
  bool operator==(const WinogradMethod&) const = default;
};

// Transformed tiles, and where their sums for one panel of filters go.
struct TileBlock {
  int64_t count;
  const float* inputs;  // [tile][point][channel]
  int64_t input_pitch;
  float* sums;  // [tile][point][panel width]
  int64_t sums_pitch;
};

class WinogradWeights {
 public:
  WinogradWeights(WinogradMethod method, const ops::Layout& weight, int64_t groups);

  bool is_transformed() const { return form_ == Form::kPoints; }
  int64_t group_floats() const { return PackedFloats(Matrices() * channels(), weight_.shape[0]); }
  int64_t floats() const { return groups_ * group_floats(); }
  int64_t packing_scratch_floats() const;
  int64_t product_scratch_floats() const;

  void Pack(const float* weight, float* scratch, float* packed) const;
  // By the panel that has these filters, of the group whose weights start at `packed`.
  void Multiply(const TileBlock& tiles, const float* packed, int64_t first_filter, int64_t filters,
                float* scratch) const;

 private:
  // Taps are up to four times less to read from memory than points.
  enum class Form {
    kPoints,      // For each panel, a packed matrix per point.
    kTapPanels,   // For each panel and chunk of channels, one per tap; transformed in scratch.
    kTapVectors,  // [vector of filters][channel][tap]; transformed in registers.
  };

  // Some channels of one panel's weights, at all points.
  struct Chunk {
    Segment channels;
    const float* weights;
    int64_t point_pitch;
    const float* next;  // What to fetch meanwhile, `next_floats` for each point.
    int64_t next_floats;
  };

  int64_t channels() const { return weight_.shape[1]; }
  int64_t Matrices() const { return is_transformed() ? method_.points() : kTaps; }
  // Where a chunk of the panel starts that has these filters.
  int64_t OffsetOf(int64_t first_filter, int64_t filters, int64_t first_channel) const;
  void PackPanels(const float* weight, float* scratch, float* packed) const;
  void MultiplyChunk(const TileBlock& tiles, const Chunk& chunk, int64_t filters) const;
  void MultiplyVectors(const TileBlock& tiles, const float* taps, int64_t filters) const;

  WinogradMethod method_;
  ops::Layout weight_;  // Of one group.
  int64_t groups_;
  Form form_ = Form::kPoints;
  int64_t chunk_channels_;
};

}  // namespace infini::cpu
