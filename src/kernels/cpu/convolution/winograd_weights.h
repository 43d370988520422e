// The weights of a Winograd convolution: how they are stored, and their products with tiles.
#pragma once

#include "kernels/cpu/gemm/gemm.h"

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
  // Of one group; 0 unless it is transformed.
  int64_t point_floats() const { return is_transformed() ? FloatsOf(method_.points()) : 0; }
  int64_t group_floats() const { return GainsOffset() + 3 * GainFloats(); }
  int64_t floats() const { return groups_ * group_floats(); }
  int64_t product_scratch_floats() const;

  void Pack(const float* weight, float* packed) const;
  // Of the group whose weights start at `packed`.
  ChannelGains GainsOf(const float* packed) const {
    return {packed + GainsOffset(), packed + GainsOffset() + GainFloats()};
  }
  // By the panel that has these filters, of the group whose weights start at `packed`.
  void Multiply(const TileBlock& tiles, const float* packed, int64_t first_filter, int64_t filters,
                float* scratch) const;
  // The same in the direct form, for one tile: from [pixel][channel] to [output][panel width].
  void MultiplyDirectly(const float* pixels, const float* packed, int64_t first_filter,
                        int64_t filters, float* sums) const;

 private:
  // Taps are up to four times less to read from memory than points.
  enum class Form {
    kPoints,      // For each panel, a packed matrix per point. Then the same per tap.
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
  int64_t FloatsOf(int64_t matrices) const {
    return PackedFloats(matrices * channels(), weight_.shape[0]);
  }
  // The guard's two lists follow a group's weights, and then its scratch.
  int64_t GainsOffset() const { return point_floats() + FloatsOf(kTaps); }
  int64_t GainFloats() const;
  // Where the points or the taps start of the panel that has these filters, for one of its chunks.
  int64_t PointOffset(int64_t first_filter) const;
  int64_t TapOffset(int64_t first_filter, int64_t filters, int64_t first_channel) const;
  void PackPanels(const float* weight, float* packed) const;
  // Where a tap's pixel lies in a tile, from the first of its window.
  int64_t PixelOffset(int64_t tap) const;
  void MultiplyWindows(const float* pixels, std::span<const Segment> segments, const float* taps,
                       int64_t filters, bool accumulate, float* sums) const;
  void MultiplyChunk(const TileBlock& tiles, const Chunk& chunk, int64_t filters) const;
  void MultiplyVectors(const TileBlock& tiles, const float* taps, int64_t filters) const;

  WinogradMethod method_;
  ops::Layout weight_;  // Of one group.
  int64_t groups_;
  Form form_ = Form::kPoints;
  int64_t chunk_channels_;
};

}  // namespace infini::cpu
