// 3x3 convolution by Winograd's method. A tile of the input and each filter become a square of
// points; one matrix product per point sums over the channels; and the sums become a tile of
// output.
#include <algorithm>
#include <array>

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/kernels.h"
#include "ops/defs/window.h"

namespace infini::cpu {
namespace {

enum Input : size_t { kInput, kWeight, kBias, kResidual };

constexpr int64_t kTaps = 9;
constexpr int64_t kMaxPoints = 36;
constexpr int64_t kMaxBlockTiles = 64;
// With fewer, the transforms cost more than the products save.
constexpr int64_t kMinChannels = 16;
// With fewer, the time goes on reading the weights, which the transform makes larger.
constexpr int64_t kMinTiles = 12;
// Weights of up to this many floats stay in the second-level cache, beside a small block of tiles.
constexpr int64_t kNearWeightFloats = int64_t{160} * 1024;
constexpr int64_t kMaxTransformedFloats = int64_t{1024} * 1024;
constexpr int64_t kChunkFloats = int64_t{72} * 1024;

int64_t PointCount(int64_t size) { return (size + 2) * (size + 2); }

// The size of tile that is fastest, or 0 for the direct form. An unknown image counts as large.
int64_t BestTileSize(const ops::Dims& output) {
  if (!output[2].is_number() || !output[3].is_number()) return 4;
  const auto tiles = [&](int64_t size) {
    const auto along = [&](size_t axis) { return CeilDivide(output[axis].number(), size); };
    return static_cast<double>(along(2)) * static_cast<double>(along(3));
  };
  const double batch = output[0].is_number() ? static_cast<double>(output[0].number()) : 1;
  int64_t best = 0;
  double lowest_cost = tiles(1) * kTaps;
  for (const int64_t size : {2, 4}) {
    constexpr double kMargin = 1.25;
    const double cost = tiles(size) * static_cast<double>(PointCount(size));
    if (batch * tiles(size) < kMinTiles || cost * kMargin > lowest_cost) continue;
    best = size;
    lowest_cost = cost;
  }
  return best;
}

// For each group, panel of filters and chunk of channels, one packed matrix per tap or point.
// Weights too large for the cache stay as taps, which are up to four times less to read from
// memory, and each chunk is transformed when it is needed.
class WinogradWeights {
 public:
  WinogradWeights(const WinogradKernels& method, const Layout& weight, int64_t groups)
      : method_(method),
        weight_{{weight.shape[0] / groups, weight.shape[1], 3, 3}, weight.strides},
        groups_(groups),
        points_(PointCount(method.size)),
        is_transformed_(groups * PackedFloats(points_ * channels(), weight_.shape[0]) <=
                        kMaxTransformedFloats),
        chunk_channels_(is_transformed_
                            ? channels()
                            : std::min(channels(), kChunkFloats / PanelWidth() / points_ / 8 * 8)) {
  }

  bool is_transformed() const { return is_transformed_; }
  int64_t chunk_channels() const { return chunk_channels_; }
  int64_t group_floats() const { return PackedFloats(Matrices() * channels(), weight_.shape[0]); }
  int64_t floats() const { return groups_ * group_floats(); }
  int64_t scratch_floats() const {
    return (is_transformed_ ? kTaps : points_) * chunk_channels_ * PanelWidth();
  }

  // Where a chunk of the panel starts that has these filters.
  int64_t OffsetOf(int64_t first_filter, int64_t filters, int64_t first_channel) const {
    return Matrices() * (first_filter * channels() + PackedFloats(first_channel, filters));
  }

  void Pack(const float* weight, float* scratch, float* packed) const {
    for (int64_t group = 0; group < groups_; ++group) {
      PackGroup(weight + group * weight_.shape[0] * weight_.strides[0], scratch,
                packed + group * group_floats());
    }
  }

 private:
  void PackGroup(const float* weight, float* scratch, float* packed) const {
    const Layout taps = ops::SpatialAxes(weight_);
    for (int64_t first = 0; first < weight_.shape[0]; first += PanelWidth()) {
      const int64_t filters = std::min(PanelWidth(), weight_.shape[0] - first);
      for (int64_t channel = 0; channel < channels(); channel += chunk_channels_) {
        const int64_t depth = std::min(chunk_channels_, channels() - channel);
        const float* source = weight + first * weight_.strides[0] + channel * weight_.strides[1];
        float* chunk = packed + OffsetOf(first, filters, channel);
        for (int64_t tap = 0; tap < kTaps; ++tap) {
          PackRows(source + taps.OffsetOf(tap), kFloat32,
                   {{depth, filters}, {weight_.strides[1], weight_.strides[0]}}, tap * depth,
                   kTaps * depth, is_transformed_ ? scratch : chunk);
        }
        if (is_transformed_)
          method_.transform_weights(scratch, PackedFloats(depth, filters),
                                    PackedFloats(depth, filters), chunk);
      }
    }
  }

  static int64_t PanelWidth() { return Simd().gemm->panel_width; }
  int64_t channels() const { return weight_.shape[1]; }
  int64_t Matrices() const { return is_transformed_ ? points_ : kTaps; }

  const WinogradKernels& method_;
  Layout weight_;  // Of one group.
  int64_t groups_;
  int64_t points_;
  bool is_transformed_;
  int64_t chunk_channels_;
};

Support SupportsWinograd(const WinogradKernels* method, const Signature& signature) {
  if (!signature.may_rearrange_sums) return Support::Decline("rearranges the sums");
  const auto is_ones = [&](const char* name) {
    return std::ranges::all_of(signature.attributes.GetInts(name),
                               [](int64_t n) { return n == 1; });
  };
  const std::optional<ops::Dims>& output = signature.outputs[0].shape;
  const Sizes weight =
      ToSizes(signature.inputs[kWeight].value().shape.value_or(ops::Dims{})).value_or(Sizes{});
  if (signature.outputs[0].dtype != rt::DataType::kFloat32 || !output || weight.size() != 4 ||
      weight[2] != 3 || weight[3] != 3 || !is_ones("strides") || !is_ones("dilations")) {
    return Support::Decline("needs a plain 3x3 window in float32");
  }
  const int64_t groups = signature.attributes.GetInt("groups");
  if (std::min(weight[0] / groups, weight[1]) < kMinChannels ||
      BestTileSize(*output) != method->size) {
    return Support::Decline("is not the fastest for these sizes");
  }
  const auto pack = [method, groups](const ops::Tensor& tensor) {
    const WinogradWeights weights(*method, Layout::Of(tensor), groups);
    rt::Buffer packed(FloatBytes(weights.floats()));
    weights.Pack(static_cast<const float*>(tensor.data()),
                 AsFloats(rt::Buffer(FloatBytes(weights.scratch_floats()))), AsFloats(packed));
    return packed;
  };
  return {
      .inputs = {Access::kChannelsLast, Access::kAnyStrides, Access::kDense, Access::kChannelsLast},
      .outputs = {Access::kChannelsLast},
      .packings = {
          {kWeight, PanelFormat(Format("winograd_{}.{}_groups", method->size, groups)), pack}}};
}

class WinogradConv {
 public:
  WinogradConv(const WinogradKernels& method, const Problem& problem)
      : method_(method),
        gemm_(*Simd().gemm),
        window_(problem, {3, 3}),
        input_(problem.input(kInput).layout),
        output_(problem.output().layout),
        residual_(problem.has_input(kResidual) ? problem.input(kResidual).layout : output_),
        groups_(problem.attributes.GetInt("groups")),
        weights_(method, problem.input(kWeight).layout, groups_),
        is_packed_(problem.input(kWeight).packed),
        activation_(problem.attributes),
        threads_(problem.threads),
        channels_(input_.shape[1] / groups_),
        filters_(output_.shape[1] / groups_),
        points_(PointCount(method.size)),
        panels_(CeilDivide(filters_, gemm_.panel_width)),
        tile_rows_(CeilDivide(output_.shape[2], method.size)),
        tile_columns_(CeilDivide(output_.shape[3], method.size)),
        tiles_(output_.shape[0] * tile_rows_ * tile_columns_),
        // An odd number of cache lines, so that the tiles of a strip fall into different sets.
        input_pitch_(RoundUp(points_ * channels_, 2 * kFloatsPerLine) + kFloatsPerLine),
        sums_pitch_(RoundUp(points_ * gemm_.panel_width, 2 * kFloatsPerLine) + kFloatsPerLine),
        zeros_(channels_) {
    // Each task reads all the weights of its panels, so with few tiles it is those that are split.
    splits_panels_ =
        groups_ == 1 && tiles_ <= kMaxBlockTiles && panels_ >= threads_ && filters_ > tiles_;
    const int64_t most_tiles =
        weights_.group_floats() <= kNearWeightFloats && weights_.is_transformed() ? 18 : 54;
    blocks_ = splits_panels_ ? 1
                             : std::min(RoundUp<int64_t>(CeilDivide(tiles_, most_tiles),
                                                         CeilDivide<int64_t>(threads_, groups_)),
                                        tiles_);
    block_tiles_ = CeilDivide(tiles_, blocks_);
  }

  size_t workspace_bytes() const {
    return FloatBytes(TileFloats() +
                      (is_packed_ ? 0 : weights_.floats() + weights_.scratch_floats()));
  }

  void operator()(const Arguments& arguments) const {
    auto* const sums = static_cast<float*>(arguments.workspace);
    float* const inputs = sums + threads_ * WorkerFloats();
    const auto* weights = arguments.input<float>(kWeight);
    if (!is_packed_) {
      float* packed = sums + TileFloats();
      weights_.Pack(weights, packed + weights_.floats(), packed);
      weights = packed;
    }
    const auto own_sums = [&](int worker) { return sums + worker * WorkerFloats(); };
    if (splits_panels_) {
      ops::ParallelRanges(
          threads_, tiles_, points_ * channels_, [&](int64_t first, int64_t end, int) {
            TransformInputs(arguments, {0, first, end - first, inputs + first * input_pitch_});
          });
      ops::ParallelFor(threads_, panels_, [&](int64_t panel, int worker) {
        RunPanel(arguments, {0, 0, tiles_, inputs}, weights, panel, own_sums(worker));
      });
      return;
    }
    ops::ParallelFor(threads_, blocks_ * groups_, [&](int64_t task, int worker) {
      const int64_t index = task / groups_;
      const int64_t first = tiles_ * index / blocks_;
      const Block block{task % groups_, first, tiles_ * (index + 1) / blocks_ - first,
                        inputs + worker * block_tiles_ * input_pitch_};
      TransformInputs(arguments, block);
      for (int64_t panel = 0; panel < panels_; ++panel) {
        RunPanel(arguments, block, weights, panel, own_sums(worker));
      }
    });
  }

 private:
  // Consecutive tiles of one group, and where their transformed inputs are.
  struct Block {
    int64_t group;
    int64_t first;
    int64_t count;
    float* inputs;
  };

  // A tile's first output pixel.
  struct Corner {
    int64_t image;
    int64_t row;
    int64_t column;

    int64_t OffsetIn(const Layout& layout) const {
      return image * layout.strides[0] + row * layout.strides[2] + column * layout.strides[3];
    }
  };

  // The sums of a block, and then a chunk of transformed weights.
  int64_t WorkerFloats() const {
    return block_tiles_ * sums_pitch_ +
           (weights_.is_transformed()
                ? 0
                : RoundUp(weights_.scratch_floats(), kFloatsPerLine) + points_ * kFloatsPerLine);
  }

  int64_t TileFloats() const {
    return threads_ * WorkerFloats() +
           block_tiles_ * (splits_panels_ ? 1 : threads_) * input_pitch_;
  }

  Corner CornerOf(int64_t tile) const {
    return {tile / tile_columns_ / tile_rows_, tile / tile_columns_ % tile_rows_ * method_.size,
            tile % tile_columns_ * method_.size};
  }

  void TransformInputs(const Arguments& arguments, const Block& block) const {
    const float* input = arguments.input<float>(kInput) + block.group * channels_;
    std::array<const float*, kMaxPoints> pixels;
    for (int64_t tile = 0; tile < block.count; ++tile) {
      const Corner corner = CornerOf(block.first + tile);
      const int64_t top = window_.axes()[0].Origin(corner.row);
      const int64_t left = window_.axes()[1].Origin(corner.column);
      const float** next = pixels.data();
      for (int64_t row = top; row < top + method_.size + 2; ++row) {
        for (int64_t column = left; column < left + method_.size + 2; ++column) {
          const bool is_inside =
              row >= 0 && row < input_.shape[2] && column >= 0 && column < input_.shape[3];
          *next++ = is_inside ? input + Corner{corner.image, row, column}.OffsetIn(input_)
                              : zeros_.data();
        }
      }
      method_.transform_input(pixels.data(), channels_, block.inputs + tile * input_pitch_);
    }
  }

  // Some channels of one panel's weights, at all points.
  struct Chunk {
    Segment channels;
    const float* weights;
    int64_t point_pitch;
    const float* next;  // What to fetch meanwhile, `next_floats` for each point.
    int64_t next_floats;
  };

  void MultiplyChunk(const Block& block, const Chunk& chunk, int64_t filters, float* sums) const {
    std::array<const float*, kMaxBlockTiles> rows;
    for (int64_t tile = 0; tile < block.count; ++tile) {
      rows[tile] = block.inputs + tile * input_pitch_;
    }
    const TileDeal deal(block.count, filters);
    Segment segment = chunk.channels;
    GemmStrip strip{};
    strip.segments = &segment;
    strip.segment_count = 1;
    strip.columns = filters;
    strip.output_pitch = sums_pitch_;
    strip.accumulate = segment.offset > 0;
    strip.epilogue.alpha = 1;
    strip.prefetch_step = deal.PrefetchStep(chunk.next_floats, segment.depth);
    for (int64_t point = 0; point < points_; ++point, segment.offset += channels_) {
      strip.panel = chunk.weights + point * chunk.point_pitch;
      strip.prefetch = reinterpret_cast<const char*>(chunk.next + point * chunk.next_floats);
      for (const TileDeal::Strip& part : deal.strips()) {
        strip.rows = rows.data() + part.first_row;
        strip.row_count = part.rows;
        strip.output = sums + part.first_row * sums_pitch_ + point * gemm_.panel_width;
        part.compute(strip);
        strip.prefetch += strip.prefetch_step * segment.depth * part.tiles;
      }
    }
  }

  void MultiplyPoints(const Block& block, const float* weights, int64_t first, int64_t filters,
                      float* sums) const {
    for (int64_t channel = 0; channel < channels_; channel += weights_.chunk_channels()) {
      const int64_t depth = std::min(weights_.chunk_channels(), channels_ - channel);
      const int64_t floats = PackedFloats(depth, filters);
      const float* stored = weights + weights_.OffsetOf(first, filters, channel);
      if (weights_.is_transformed()) {
        MultiplyChunk(block, {{channel, depth}, stored, floats, stored + floats, floats}, filters,
                      sums);
        continue;
      }
      // A line more keeps the points out of each other's cache sets.
      const int64_t pitch = floats + kFloatsPerLine;
      float* transformed = sums + block_tiles_ * sums_pitch_;
      method_.transform_weights(stored, floats, pitch, transformed);
      MultiplyChunk(block,
                    {{channel, depth},
                     transformed,
                     pitch,
                     stored + (kTaps + kFetchedTaps) * floats,
                     floats * (kTaps - kFetchedTaps) / points_},
                    filters, sums);
    }
  }

  void RunPanel(const Arguments& arguments, const Block& block, const float* weights, int64_t panel,
                float* sums) const {
    const int64_t first_in_group = panel * gemm_.panel_width;
    const int64_t first = block.group * filters_ + first_in_group;
    const int64_t filters = std::min(gemm_.panel_width, filters_ - first_in_group);
    MultiplyPoints(block, weights + block.group * weights_.group_floats(), first_in_group, filters,
                   sums);

    const auto input_at = [&](Input input, int64_t offset) {
      const auto* data = arguments.input<float>(input);
      return data != nullptr ? data + first + offset : nullptr;
    };
    for (int64_t tile = 0; tile < block.count; ++tile) {
      const Corner corner = CornerOf(block.first + tile);
      const WinogradOutput result{
          .points = sums + tile * sums_pitch_,
          .point_pitch = gemm_.panel_width,
          .channels = filters,
          .rows = std::min(method_.size, output_.shape[2] - corner.row),
          .columns = std::min(method_.size, output_.shape[3] - corner.column),
          .bias = input_at(kBias, 0),
          .residual = input_at(kResidual, corner.OffsetIn(residual_)),
          .residual_row_pitch = residual_.strides[2],
          .residual_pitch = residual_.strides[3],
          .bounds = activation_.bounds(),
          .output = arguments.output<float>() + first + corner.OffsetIn(output_),
          .output_row_pitch = output_.strides[2],
          .output_pitch = output_.strides[3],
      };
      method_.transform_output(result);
      for (int64_t row = 0; row < result.rows; ++row) {
        activation_.ApplyRest(result.output + row * result.output_row_pitch, result.output_pitch,
                              result.columns, filters);
      }
    }
  }

  const WinogradKernels& method_;
  const GemmKernels& gemm_;
  ops::Window window_;
  Layout input_;
  Layout output_;
  Layout residual_;
  int64_t groups_;
  WinogradWeights weights_;
  bool is_packed_;
  Activation activation_;
  int threads_;
  int64_t channels_;  // Of one group, as are the filters and panels.
  int64_t filters_;
  int64_t points_;
  int64_t panels_;
  int64_t tile_rows_;
  int64_t tile_columns_;
  int64_t tiles_;
  int64_t input_pitch_;  // From one tile's points to the next's, as is the following.
  int64_t sums_pitch_;
  std::vector<float> zeros_;  // A pixel of the padding.
  bool splits_panels_;
  int64_t blocks_;
  int64_t block_tiles_;
};

}  // namespace

void AddWinogradConv(KernelList& list) {
  for (const WinogradKernels* method : {Simd().winograd_2, Simd().winograd_4}) {
    list.Add("conv", Format("winograd{}", method->size), std::bind_front(SupportsWinograd, method),
             [method](const Problem& problem) {
               const WinogradConv conv(*method, problem);
               return PreparedKernel{conv, conv.workspace_bytes()};
             });
  }
}

}  // namespace infini::cpu
