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

// The result is one packed matrix, whose depth runs over points and, within each, input channels.
class WeightTransform {
 public:
  WeightTransform(const WinogradKernels& method, const Layout& weight)
      : method_(method), weight_(weight) {}

  int64_t floats() const {
    return PackedFloats(PointCount(method_.size) * weight_.shape[1], weight_.shape[0]);
  }
  int64_t scratch_floats() const { return kTaps * weight_.shape[1] * Simd().gemm->panel_width; }

  void Run(const float* weight, float* scratch, float* packed) const {
    const int64_t channels = weight_.shape[1];
    const Layout taps = ops::SpatialAxes(weight_);
    for (int64_t first = 0; first < weight_.shape[0]; first += Simd().gemm->panel_width) {
      const int64_t filters = std::min(Simd().gemm->panel_width, weight_.shape[0] - first);
      const Layout one_tap{{channels, filters}, {weight_.strides[1], weight_.strides[0]}};
      for (int64_t tap = 0; tap < kTaps; ++tap) {
        PackRows(weight + first * weight_.strides[0] + taps.OffsetOf(tap), kFloat32, one_tap,
                 tap * channels, kTaps * channels, scratch);
      }
      method_.transform_weights(scratch, PackedFloats(channels, filters),
                                packed + first * PointCount(method_.size) * channels);
    }
  }

 private:
  const WinogradKernels& method_;
  Layout weight_;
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
      weight[2] != 3 || weight[3] != 3 || !is_ones("strides") || !is_ones("dilations") ||
      signature.attributes.GetInt("groups") != 1) {
    return Support::Decline("needs a plain 3x3 window in float32");
  }
  if (std::min(weight[0], weight[1]) < kMinChannels || BestTileSize(*output) != method->size) {
    return Support::Decline("is not the fastest for these sizes");
  }
  const auto pack = [method](const ops::Tensor& tensor) {
    const WeightTransform transform(*method, Layout::Of(tensor));
    rt::Buffer packed(FloatBytes(transform.floats()));
    transform.Run(static_cast<const float*>(tensor.data()),
                  AsFloats(rt::Buffer(FloatBytes(transform.scratch_floats()))), AsFloats(packed));
    return packed;
  };
  return {
      .inputs = {Access::kChannelsLast, Access::kAnyStrides, Access::kDense, Access::kChannelsLast},
      .outputs = {Access::kChannelsLast},
      .packings = {{kWeight, PanelFormat(Format("winograd_{}", method->size)), pack}}};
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
        weights_(method, problem.input(kWeight).layout),
        is_packed_(problem.input(kWeight).packed),
        activation_(problem.attributes),
        threads_(problem.threads),
        channels_(input_.shape[1]),
        points_(PointCount(method.size)),
        panels_(CeilDivide(output_.shape[1], gemm_.panel_width)),
        tile_rows_(CeilDivide(output_.shape[2], method.size)),
        tile_columns_(CeilDivide(output_.shape[3], method.size)),
        tiles_(output_.shape[0] * tile_rows_ * tile_columns_),
        // An odd number of cache lines, so that the tiles of a strip fall into different sets.
        input_pitch_(RoundUp(points_ * channels_, 2 * kFloatsPerLine) + kFloatsPerLine),
        sums_pitch_(RoundUp(points_ * gemm_.panel_width, 2 * kFloatsPerLine) + kFloatsPerLine),
        zeros_(channels_) {
    // Each task reads all the weights of its panels, so with few tiles it is those that are split.
    splits_panels_ = tiles_ <= kMaxBlockTiles && panels_ >= threads_ && output_.shape[1] > tiles_;
    const int64_t most_tiles = weights_.floats() <= kNearWeightFloats ? 18 : 48;
    blocks_ = splits_panels_
                  ? 1
                  : std::min(RoundUp<int64_t>(CeilDivide(tiles_, most_tiles), threads_), tiles_);
    block_tiles_ = CeilDivide(tiles_, blocks_);
  }

  size_t workspace_bytes() const {
    return FloatBytes(TileFloats() +
                      (is_packed_ ? 0 : weights_.floats() + weights_.scratch_floats()));
  }

  void operator()(const Arguments& arguments) const {
    auto* const sums = static_cast<float*>(arguments.workspace);
    float* const inputs = sums + threads_ * block_tiles_ * sums_pitch_;
    const auto* weights = arguments.input<float>(kWeight);
    if (!is_packed_) {
      float* transformed = sums + TileFloats();
      weights_.Run(weights, transformed + weights_.floats(), transformed);
      weights = transformed;
    }
    const auto own_sums = [&](int worker) { return sums + worker * block_tiles_ * sums_pitch_; };
    if (splits_panels_) {
      ops::ParallelRanges(
          threads_, tiles_, points_ * channels_, [&](int64_t first, int64_t end, int) {
            TransformInputs(arguments, {first, end - first, inputs + first * input_pitch_});
          });
      ops::ParallelFor(threads_, panels_, [&](int64_t panel, int worker) {
        RunPanel(arguments, {0, tiles_, inputs}, weights, panel, own_sums(worker));
      });
      return;
    }
    ops::ParallelFor(threads_, blocks_, [&](int64_t index, int worker) {
      const int64_t first = tiles_ * index / blocks_;
      const Block block{first, tiles_ * (index + 1) / blocks_ - first,
                        inputs + worker * block_tiles_ * input_pitch_};
      TransformInputs(arguments, block);
      for (int64_t panel = 0; panel < panels_; ++panel) {
        RunPanel(arguments, block, weights, panel, own_sums(worker));
      }
    });
  }

 private:
  // Consecutive tiles, and where their transformed inputs are.
  struct Block {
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

  int64_t TileFloats() const {
    return block_tiles_ * (threads_ * sums_pitch_ + (splits_panels_ ? 1 : threads_) * input_pitch_);
  }

  Corner CornerOf(int64_t tile) const {
    return {tile / tile_columns_ / tile_rows_, tile / tile_columns_ % tile_rows_ * method_.size,
            tile % tile_columns_ * method_.size};
  }

  void TransformInputs(const Arguments& arguments, const Block& block) const {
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
          *next++ = is_inside ? arguments.input<float>(kInput) +
                                    Corner{corner.image, row, column}.OffsetIn(input_)
                              : zeros_.data();
        }
      }
      method_.transform_input(pixels.data(), channels_, block.inputs + tile * input_pitch_);
    }
  }

  // `panel` holds the weights of these filters for all points.
  void MultiplyPoints(const Block& block, const float* panel, int64_t filters, float* sums) const {
    std::array<const float*, kMaxBlockTiles> rows;
    for (int64_t tile = 0; tile < block.count; ++tile) {
      rows[tile] = block.inputs + tile * input_pitch_;
    }
    const int64_t point_floats = PackedFloats(channels_, filters);
    const TileDeal deal(block.count, filters);
    Segment segment{0, channels_};
    GemmStrip strip{};
    strip.segments = &segment;
    strip.segment_count = 1;
    strip.columns = filters;
    strip.output_pitch = sums_pitch_;
    strip.epilogue.alpha = 1;
    strip.prefetch_step = deal.PrefetchStep(point_floats, channels_);
    for (int64_t point = 0; point < points_;
         ++point, panel += point_floats, segment.offset += channels_) {
      strip.panel = panel;
      strip.prefetch = reinterpret_cast<const char*>(panel + point_floats);
      for (const TileDeal::Strip& part : deal.strips()) {
        strip.rows = rows.data() + part.first_row;
        strip.row_count = part.rows;
        strip.output = sums + part.first_row * sums_pitch_ + point * gemm_.panel_width;
        part.compute(strip);
        strip.prefetch += strip.prefetch_step * channels_ * part.tiles;
      }
    }
  }

  void RunPanel(const Arguments& arguments, const Block& block, const float* weights, int64_t panel,
                float* sums) const {
    const int64_t first = panel * gemm_.panel_width;
    const int64_t filters = std::min(gemm_.panel_width, output_.shape[1] - first);
    MultiplyPoints(block, weights + first * points_ * channels_, filters, sums);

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
  WeightTransform weights_;
  bool is_packed_;
  Activation activation_;
  int threads_;
  int64_t channels_;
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
