#include "kernels/cpu/convolution/winograd_weights.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "base/format.h"
#include "kernels/cpu/convolution/winograd_guard.h"
#include "ops/convolution/window.h"

namespace infini::cpu {
namespace {

constexpr int64_t kMaxTransformedFloats = int64_t{1024} * 1024;
constexpr int64_t kChunkFloats = int64_t{72} * 1024;
// Their taps stay in the first-level cache while each row of points reads them.
constexpr int64_t kVectorChunkChannels = 32;

int64_t WholePanelWidth() { return Simd().gemm->panel_width; }

}  // namespace

std::string WinogradMethod::name() const {
  return Format("winograd{}{}", size(), is_for_small_images ? "_small" : "");
}

WinogradWeights::WinogradWeights(WinogradMethod method, const ops::Layout& weight, int64_t groups)
    : method_(method),
      weight_{{weight.shape[0] / groups, weight.shape[1], 3, 3}, weight.strides},
      groups_(groups),
      chunk_channels_(channels()) {
  if (method.is_for_small_images) {
    form_ = Form::kTapVectors;
    chunk_channels_ = kVectorChunkChannels;
  } else if (groups * point_floats() > kMaxTransformedFloats) {
    form_ = Form::kTapPanels;
    chunk_channels_ =
        std::min(channels(), kChunkFloats / WholePanelWidth() / method.points() / 8 * 8);
  }
}

int64_t WinogradWeights::product_scratch_floats() const {
  if (form_ != Form::kTapPanels) return 0;
  return method_.points() *
         (RoundUp(chunk_channels_ * WholePanelWidth(), kFloatsPerLine) + kFloatsPerLine);
}

int64_t WinogradWeights::GainFloats() const { return RoundUp(channels(), kFloatsPerLine); }

int64_t WinogradWeights::PointOffset(int64_t first_filter) const {
  return method_.points() * first_filter * channels();
}

int64_t WinogradWeights::TapOffset(int64_t first_filter, int64_t filters,
                                   int64_t first_channel) const {
  return point_floats() +
         kTaps * (first_filter * channels() + PackedFloats(first_channel, filters));
}

void WinogradWeights::Pack(const float* weight, float* packed) const {
  for (int64_t group = 0; group < groups_; ++group) {
    if (form_ == Form::kTapVectors) {
      PackFilterVectors(weight, weight_, packed);
    } else {
      PackPanels(weight, packed);
    }
    float* gains = packed + GainsOffset();
    FindChannelGains(weight, weight_, gains, gains + GainFloats(), gains + 2 * GainFloats());
    weight += weight_.shape[0] * weight_.strides[0];
    packed += group_floats();
  }
}

void WinogradWeights::PackPanels(const float* weight, float* packed) const {
  const ops::Layout taps = ops::SpatialAxes(weight_);
  for (int64_t first = 0; first < weight_.shape[0]; first += WholePanelWidth()) {
    const int64_t filters = std::min(WholePanelWidth(), weight_.shape[0] - first);
    for (int64_t channel = 0; channel < channels(); channel += chunk_channels_) {
      const int64_t depth = std::min(chunk_channels_, channels() - channel);
      const float* source = weight + first * weight_.strides[0] + channel * weight_.strides[1];
      float* chunk = packed + TapOffset(first, filters, channel);
      for (int64_t tap = 0; tap < kTaps; ++tap) {
        PackRows(source + taps.OffsetOf(tap), kFloat32,
                 {{depth, filters}, {weight_.strides[1], weight_.strides[0]}}, tap * depth,
                 kTaps * depth, chunk);
      }
      const int64_t floats = PackedFloats(depth, filters);
      if (is_transformed())
        method_.kernels->transform_weights(chunk, floats, floats, packed + PointOffset(first));
    }
  }
}

void WinogradWeights::Multiply(const TileBlock& tiles, const float* packed, int64_t first_filter,
                               int64_t filters, float* scratch) const {
  if (form_ == Form::kTapVectors)
    return MultiplyVectors(tiles, packed + TapOffset(first_filter, filters, 0), filters);
  for (int64_t channel = 0; channel < channels(); channel += chunk_channels_) {
    const int64_t depth = std::min(chunk_channels_, channels() - channel);
    const int64_t floats = PackedFloats(depth, filters);
    if (is_transformed()) {
      const float* points = packed + PointOffset(first_filter);
      MultiplyChunk(tiles, {{channel, depth}, points, floats, points + floats, floats}, filters);
      continue;
    }
    const float* stored = packed + TapOffset(first_filter, filters, channel);
    // A line more keeps the points out of each other's cache sets.
    const int64_t pitch = floats + kFloatsPerLine;
    method_.kernels->transform_weights(stored, floats, pitch, scratch);
    MultiplyChunk(tiles,
                  {{channel, depth},
                   scratch,
                   pitch,
                   stored + (kTaps + kFetchedTaps) * floats,
                   floats * (kTaps - kFetchedTaps) / method_.points()},
                  filters);
  }
}

void WinogradWeights::MultiplyChunk(const TileBlock& tiles, const Chunk& chunk,
                                    int64_t filters) const {
  std::array<const float*, kMaxBlockTiles> rows;
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    rows[tile] = tiles.inputs + tile * tiles.input_pitch;
  }
  const TileDeal deal(tiles.count, filters);
  Segment segment = chunk.channels;
  GemmStrip strip{};
  strip.segments = &segment;
  strip.segment_count = 1;
  strip.columns = filters;
  strip.output_pitch = tiles.sums_pitch;
  strip.accumulate = segment.offset > 0;
  strip.epilogue.alpha = 1;
  strip.prefetch_step = deal.PrefetchStep(chunk.next_floats, segment.depth);
  const int64_t panel_width = WholePanelWidth();
  for (int64_t point = 0; point < method_.points(); ++point, segment.offset += channels()) {
    strip.panel = chunk.weights + point * chunk.point_pitch;
    strip.prefetch = reinterpret_cast<const char*>(chunk.next + point * chunk.next_floats);
    for (const TileDeal::Strip& part : deal.strips()) {
      strip.rows = rows.data() + part.first_row;
      strip.output = tiles.sums + part.first_row * tiles.sums_pitch + point * panel_width;
      part.Run(segment.depth, strip);
    }
  }
}

void WinogradWeights::MultiplyVectors(const TileBlock& tiles, const float* taps,
                                      int64_t filters) const {
  const int64_t lanes = Simd().gemm->lanes;
  for (int64_t filter = 0; filter < filters; filter += lanes) {
    for (int64_t channel = 0; channel < channels(); channel += chunk_channels_) {
      const int64_t depth = std::min(chunk_channels_, channels() - channel);
      for (int64_t tile = 0; tile < tiles.count; tile += kSmallImageTiles) {
        method_.kernels->multiply_taps({
            .taps = taps,
            .depth = depth,
            .inputs = tiles.inputs + tile * tiles.input_pitch + channel,
            .input_tile_pitch = tiles.input_pitch,
            .input_point_pitch = channels(),
            .sums = tiles.sums + tile * tiles.sums_pitch + filter,
            .sums_tile_pitch = tiles.sums_pitch,
            .accumulate = channel > 0,
        });
      }
      taps += depth * kTaps * lanes;
    }
  }
}

int64_t WinogradWeights::PixelOffset(int64_t tap) const {
  return (tap / 3 * (method_.size() + 2) + tap % 3) * channels();
}

void WinogradWeights::MultiplyDirectly(const float* pixels, const float* packed,
                                       int64_t first_filter, int64_t filters, float* sums) const {
  const bool is_by_channel = form_ == Form::kTapVectors;
  const int64_t width = is_by_channel ? Simd().gemm->lanes : filters;
  const float* taps = packed + TapOffset(first_filter, filters, 0);
  std::array<Segment, kTaps * kVectorChunkChannels> segments;
  for (int64_t filter = 0; filter < filters; filter += width) {
    for (int64_t channel = 0; channel < channels(); channel += chunk_channels_) {
      // The segments follow the order in which the taps are stored.
      const int64_t depth = std::min(chunk_channels_, channels() - channel);
      const int64_t count = is_by_channel ? kTaps * depth : kTaps;
      for (int64_t index = 0; index < count; ++index) {
        segments[index] = {PixelOffset(index % kTaps) + channel + index / kTaps,
                           is_by_channel ? 1 : depth};
      }
      MultiplyWindows(pixels, std::span(segments).first(count), taps, width, channel > 0,
                      sums + filter);
      taps += PackedFloats(kTaps * depth, width);
    }
  }
}

void WinogradWeights::MultiplyWindows(const float* pixels, std::span<const Segment> segments,
                                      const float* taps, int64_t filters, bool accumulate,
                                      float* sums) const {
  constexpr int64_t kMaxOutputs = 16;
  const int64_t size = method_.size();
  std::array<const float*, kMaxOutputs> windows;
  for (int64_t output = 0; output < size * size; ++output) {
    windows[output] = pixels + (output / size * (size + 2) + output % size) * channels();
  }
  GemmStrip strip{};
  strip.segments = segments.data();
  strip.segment_count = std::ssize(segments);
  strip.panel = taps;
  strip.columns = filters;
  strip.output_pitch = WholePanelWidth();
  strip.accumulate = accumulate;
  strip.epilogue.alpha = 1;
  strip.prefetch = reinterpret_cast<const char*>(taps);
  const TileDeal deal(size * size, filters);
  for (const TileDeal::Strip& part : deal.strips()) {
    strip.rows = windows.data() + part.first_row;
    strip.row_count = part.rows;
    strip.output = sums + part.first_row * WholePanelWidth();
    part.compute(strip);
  }
}

}  // namespace infini::cpu
