// 3x3 convolution by Winograd's method. A tile of the input and each filter become a square of
// points; one matrix product per point sums over the channels; and the sums become a tile of
// output. A tile that this would spoil is computed in the direct form.
#include <algorithm>
#include <array>

#include "infini/ops/schemas/convolution.h"
#include "kernels/cpu/convolution/winograd_guard.h"
#include "kernels/cpu/convolution/winograd_weights.h"
#include "kernels/cpu/convolution/winograd_window.h"
#include "kernels/cpu/kernels.h"
#include "ops/convolution/window.h"

namespace infini::cpu {
namespace {

using enum schema::Conv::Input;

constexpr int64_t kMaxPoints = 36;
// With fewer, the transforms cost more than the products save.
constexpr int64_t kMinChannels = 16;
// With fewer, the time goes on reading the weights, which the transform makes larger.
constexpr int64_t kMinTiles = 12;
// Weights of up to this many floats stay in the second-level cache, beside a small block of tiles.
constexpr int64_t kNearWeightFloats = int64_t{160} * 1024;
// With fewer, the tiles of a small image are mostly empty.
constexpr int64_t kMinSmallImagePixels = 33;

// The fastest method, or none for the direct form. An unknown image counts as large.
std::optional<WinogradMethod> BestMethod(const ops::Dims& output) {
  const WinogradMethod by_two{Simd().winograd_2, false};
  const WinogradMethod by_four{Simd().winograd_4, false};
  if (!output[2].is_number() || !output[3].is_number()) return by_four;
  const auto tiles = [&](int64_t size) {
    const auto along = [&](size_t axis) { return CeilDivide(output[axis].number(), size); };
    return static_cast<double>(along(2)) * static_cast<double>(along(3));
  };
  if (by_four.kernels->multiply_taps != nullptr && tiles(4) == kSmallImageTiles &&
      tiles(1) >= kMinSmallImagePixels) {
    return WinogradMethod{by_four.kernels, true};
  }
  const double batch = output[0].is_number() ? static_cast<double>(output[0].number()) : 1;
  std::optional<WinogradMethod> best;
  double lowest_cost = tiles(1) * kTaps;
  for (const WinogradMethod method : {by_two, by_four}) {
    constexpr double kMargin = 1.25;
    const double cost = tiles(method.size()) * static_cast<double>(method.points());
    if (batch * tiles(method.size()) < kMinTiles || cost * kMargin > lowest_cost) continue;
    best = method;
    lowest_cost = cost;
  }
  return best;
}

Support SupportsWinograd(WinogradMethod method, const Signature& signature) {
  if (!signature.allows_winograd) return Support::Decline("rearranges the sums");
  const std::optional<ops::Dims>& output = signature.outputs[0].shape;
  const Sizes weight =
      ToSizes(signature.inputs[kWeight].value().shape.value_or(ops::Dims{})).value_or(Sizes{});
  if (signature.outputs[0].dtype != rt::DataType::kFloat32 || !output ||
      !IsWinogradWindow(weight, signature)) {
    return Support::Decline("needs a plain 3x3 window in float32");
  }
  const int64_t groups = signature.attributes.GetInt("groups");
  if (std::min(weight[0] / groups, weight[1]) < kMinChannels || BestMethod(*output) != method) {
    return Support::Decline("is not the fastest for these sizes");
  }
  const auto pack = [method, groups](const ops::Tensor& tensor) {
    const WinogradWeights weights(method, Layout::Of(tensor), groups);
    rt::Buffer packed(FloatBytes(weights.floats()));
    weights.Pack(static_cast<const float*>(tensor.data()), AsFloats(packed));
    return packed;
  };
  return {
      .inputs = {Access::kChannelsLast, Access::kAnyStrides, Access::kDense, Access::kChannelsLast},
      .outputs = {Access::kChannelsLast},
      .packings = {{kWeight, PanelFormat(Format("{}.{}_groups", method.name(), groups)), pack}}};
}

class WinogradConv {
 public:
  WinogradConv(WinogradMethod method, const Problem& problem)
      : method_(*method.kernels),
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
        points_(method.points()),
        panels_(CeilDivide(filters_, gemm_.panel_width)),
        tile_rows_(CeilDivide(output_.shape[2], method.size())),
        tile_columns_(CeilDivide(output_.shape[3], method.size())),
        tiles_(output_.shape[0] * tile_rows_ * tile_columns_),
        // An odd number of cache lines, so that the tiles of a strip fall into different sets.
        input_pitch_(RoundUp(points_ * channels_, 2 * kFloatsPerLine) + kFloatsPerLine),
        sums_pitch_(RoundUp(points_ * gemm_.panel_width, 2 * kFloatsPerLine) + kFloatsPerLine),
        zeros_(channels_) {
    // Each task reads all the weights of its panels, so with few tiles it is those that are split.
    splits_panels_ =
        groups_ == 1 && tiles_ <= kMaxBlockTiles && panels_ >= threads_ && filters_ > tiles_;
    const int64_t most_tiles =
        weights_.point_floats() <= kNearWeightFloats && weights_.is_transformed() ? 18 : 54;
    unit_ = method.is_for_small_images ? kSmallImageTiles : 1;
    const int64_t wanted_blocks =
        RoundUp<int64_t>(CeilDivide(tiles_, most_tiles), CeilDivide<int64_t>(threads_, groups_));
    blocks_ = splits_panels_ ? 1 : std::min(wanted_blocks, tiles_ / unit_);
    block_tiles_ = CeilDivide(tiles_ / unit_, blocks_) * unit_;
  }

  size_t workspace_bytes() const {
    return FloatBytes(TileFloats() + (is_packed_ ? 0 : weights_.floats()));
  }

  void operator()(const Arguments& arguments) const {
    auto* const sums = static_cast<float*>(arguments.workspace);
    float* const inputs = sums + threads_ * WorkerFloats();
    const auto* weights = arguments.input<float>(kWeight);
    if (!is_packed_) {
      float* packed = sums + TileFloats();
      weights_.Pack(weights, packed);
      weights = packed;
    }
    const auto own_sums = [&](int worker) { return sums + worker * WorkerFloats(); };
    if (splits_panels_) {
      ops::ParallelRanges(
          threads_, tiles_, points_ * channels_, [&](int64_t first, int64_t end, int) {
            TransformInputs(arguments, {0, first, end - first, inputs + first * input_pitch_},
                            weights);
          });
      ops::ParallelFor(threads_, panels_, [&](int64_t panel, int worker) {
        RunPanel(arguments, {0, 0, tiles_, inputs}, weights, panel, own_sums(worker));
      });
      return;
    }
    ops::ParallelFor(threads_, blocks_ * groups_, [&](int64_t task, int worker) {
      const int64_t index = task / groups_;
      const Block block{task % groups_, FirstTile(index), FirstTile(index + 1) - FirstTile(index),
                        inputs + worker * block_tiles_ * input_pitch_};
      TransformInputs(arguments, block, weights);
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

  int64_t FirstTile(int64_t block) const { return tiles_ / unit_ * block / blocks_ * unit_; }

  // In the spare line behind a tile's points: 1 if it holds its pixels instead, for the direct
  // form.
  float& DirectFlag(const Block& block, int64_t tile) const {
    return block.inputs[tile * input_pitch_ + points_ * channels_];
  }

  bool IsAllDirect(const Block& block) const {
    for (int64_t tile = 0; tile < block.count; ++tile) {
      if (DirectFlag(block, tile) == 0) return false;
    }
    return true;
  }

  int64_t RowsFrom(const Corner& corner) const {
    return std::min(method_.size, output_.shape[2] - corner.row);
  }
  int64_t ColumnsFrom(const Corner& corner) const {
    return std::min(method_.size, output_.shape[3] - corner.column);
  }

  int64_t SumsFloats() const { return block_tiles_ * sums_pitch_; }
  int64_t WorkerFloats() const { return SumsFloats() + weights_.product_scratch_floats(); }

  int64_t TileFloats() const {
    return threads_ * WorkerFloats() +
           block_tiles_ * (splits_panels_ ? 1 : threads_) * input_pitch_;
  }

  Corner CornerOf(int64_t tile) const {
    return {tile / tile_columns_ / tile_rows_, tile / tile_columns_ % tile_rows_ * method_.size,
            tile % tile_columns_ * method_.size};
  }

  void TransformInputs(const Arguments& arguments, const Block& block, const float* weights) const {
    const float* input = arguments.input<float>(kInput) + block.group * channels_;
    const ChannelGains gains = weights_.GainsOf(weights + block.group * weights_.group_floats());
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
      float* points = block.inputs + tile * input_pitch_;
      const InputTile inputs{pixels.data(), method_.size + 2, channels_, RowsFrom(corner),
                             ColumnsFrom(corner)};
      const TileMagnitudes magnitudes =
          method_.transform_input(pixels.data(), channels_, gains, points);
      const bool is_direct = !IsEvenEnough(method_, inputs, gains, magnitudes);
      DirectFlag(block, tile) = is_direct ? 1 : 0;
      for (int64_t pixel = 0; is_direct && pixel < points_; ++pixel) {
        std::copy_n(pixels[pixel], channels_, points + pixel * channels_);
      }
    }
  }

  // `tile.points` are the sums of the outputs themselves.
  void FinishDirectly(const WinogradOutput& tile) const {
    for (int64_t row = 0; row < tile.rows; ++row) {
      for (int64_t column = 0; column < tile.columns; ++column) {
        const float* residual = tile.residual;
        if (residual != nullptr)
          residual += row * tile.residual_row_pitch + column * tile.residual_pitch;
        Simd().gemv->finish_row(
            tile.points + (row * method_.size + column) * tile.point_pitch,
            {1, 1, tile.bias, residual, tile.bounds},
            tile.output + row * tile.output_row_pitch + column * tile.output_pitch, tile.channels);
      }
    }
  }

  void RunPanel(const Arguments& arguments, const Block& block, const float* weights, int64_t panel,
                float* sums) const {
    const int64_t first_in_group = panel * gemm_.panel_width;
    const int64_t first = block.group * filters_ + first_in_group;
    const int64_t filters = std::min(gemm_.panel_width, filters_ - first_in_group);
    weights += block.group * weights_.group_floats();
    if (!IsAllDirect(block)) {
      weights_.Multiply({block.count, block.inputs, input_pitch_, sums, sums_pitch_}, weights,
                        first_in_group, filters, sums + SumsFloats());
    }

    const auto input_at = [&](size_t input, int64_t offset) {
      const auto* data = arguments.input<float>(input);
      return data != nullptr ? data + first + offset : nullptr;
    };
    for (int64_t tile = 0; tile < block.count; ++tile) {
      const Corner corner = CornerOf(block.first + tile);
      const float* residual = input_at(kResidual, corner.OffsetIn(residual_));
      const WinogradOutput result{
          .points = sums + tile * sums_pitch_,
          .point_pitch = gemm_.panel_width,
          .channels = filters,
          .rows = RowsFrom(corner),
          .columns = ColumnsFrom(corner),
          .bias = input_at(kBias, 0),
          .residual = activation_.Added(residual),
          .residual_row_pitch = residual_.strides[2],
          .residual_pitch = residual_.strides[3],
          .bounds = activation_.bounds(),
          .output = arguments.output<float>() + first + corner.OffsetIn(output_),
          .output_row_pitch = output_.strides[2],
          .output_pitch = output_.strides[3],
      };
      if (DirectFlag(block, tile) != 0) {
        weights_.MultiplyDirectly(block.inputs + tile * input_pitch_, weights, first_in_group,
                                  filters, sums + tile * sums_pitch_);
        FinishDirectly(result);
      } else {
        method_.transform_output(result);
      }
      for (int64_t row = 0; row < result.rows; ++row) {
        activation_.ApplyRest(
            {result.output + row * result.output_row_pitch, result.output_pitch, result.columns,
             filters, first,
             residual != nullptr ? residual + row * result.residual_row_pitch : nullptr,
             result.residual_pitch});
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
  int64_t unit_;  // A block has a multiple of so many tiles.
  int64_t blocks_;
  int64_t block_tiles_;
};

}  // namespace

void AddWinogradConv(KernelList& list) {
  for (const WinogradMethod method : {WinogradMethod{Simd().winograd_2, false},
                                      {Simd().winograd_4, false},
                                      {Simd().winograd_4, true}}) {
    list.Add(schema::Conv::kName, method.name(), std::bind_front(SupportsWinograd, method),
             [method](const Problem& problem) {
               const WinogradConv conv(method, problem);
               return PreparedKernel{conv, conv.workspace_bytes()};
             });
  }
}

}  // namespace infini::cpu
