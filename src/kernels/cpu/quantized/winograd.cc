// 3x3 convolution on bytes by Winograd's method, for CPUs whose int8 tiles are no faster than those
// for int16. It needs 16 products for 36, and its sums are those of the direct form.
#include <algorithm>
#include <array>
#include <numeric>

#include "base/arithmetic.h"
#include "infini/ops/schemas/quantization.h"
#include "infini/ops/scratch.h"
#include "kernels/cpu/convolution/winograd_window.h"
#include "kernels/cpu/gemm/packed_matrix.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/quantized/results.h"
#include "ops/convolution/window.h"
#include "ops/host/elements.h"
#include "ops/host/parallel.h"

namespace infini::cpu::integer_winograd {
namespace {

using enum schema::QuantizedConv::Input;

// With fewer, the transforms cost more than the products save.
constexpr int64_t kMinChannels = 32;
constexpr int64_t kMinSide = 6;
// With more, four times a sum could overflow int32.
constexpr int64_t kMaxChannels = (int64_t{1} << 31) / (int64_t{4} * 9 * 255 * 128);
constexpr int64_t kBlockTiles = 56;

// Panels whose depth runs over the points and, within each, over the channels.
size_t PackedWeightBytes(const Layout& weight) {
  return FloatBytes(PackedFloats(kIntegerPoints * weight.shape[1] / 2, weight.shape[0]));
}

void TransformWeights(const int8_t* weight, const Layout& layout, void* packed) {
  constexpr std::array<std::array<int, 3>, 4> kLine = {
      {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}}};
  const int64_t panel_width = Simd().gemm->panel_width;
  const int64_t channels = layout.shape[1];
  const Sizes& strides = layout.strides;
  std::fill_n(static_cast<std::byte*>(packed), PackedWeightBytes(layout), std::byte{0});
  for (int64_t filter = 0; filter < layout.shape[0]; ++filter) {
    const int64_t lane = filter % panel_width;
    const int64_t width = PanelWidth(filter / panel_width, layout.shape[0]);
    auto* column =
        static_cast<int16_t*>(packed) + (filter - lane) * kIntegerPoints * channels + 2 * lane;
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int8_t* taps = weight + filter * strides[0] + channel * strides[1];
      for (int64_t row = 0; row < 4; ++row) {
        std::array<int, 3> down{};
        for (int64_t tap = 0; tap < 9; ++tap) {
          down[tap % 3] += kLine[row][tap / 3] * taps[tap / 3 * strides[2] + tap % 3 * strides[3]];
        }
        for (int64_t across = 0; across < 4; ++across) {
          const int64_t depth = (4 * row + across) * channels + channel;
          column[depth / 2 * 2 * width + depth % 2] = static_cast<int16_t>(
              std::inner_product(down.begin(), down.end(), kLine[across].begin(), 0));
        }
      }
    }
  }
}

Support SupportsBytes(const GemmTile* tile, const Signature& signature) {
  const std::optional<ops::Dims>& output = signature.outputs[0].shape;
  const Sizes weight =
      ToSizes(signature.inputs[kWeight].value().shape.value_or(ops::Dims{})).value_or(Sizes{});
  if (!output || !IsWinogradWindow(weight, signature) ||
      signature.attributes.GetInt("groups") != 1 || signature.inputs[kWeightZero] ||
      weight[1] % 2 != 0 || weight[1] > kMaxChannels) {
    return Support::Decline("needs a plain 3x3 window");
  }
  const auto is_small = [](const ops::Dim& side) {
    return side.is_number() && side.number() < kMinSide;
  };
  if (std::min(weight[0], weight[1]) < kMinChannels || is_small((*output)[2]) ||
      is_small((*output)[3]))
    return Support::Decline("is not the fastest for these sizes");
  if (!CanFinishIntegers(signature)) return Support::Decline("cannot apply that activation");
  if (!IsSound(*tile)) return DeclineTile();
  const auto pack = [](const ops::Tensor& tensor) {
    rt::Buffer packed(PackedWeightBytes(Layout::Of(tensor)));
    TransformWeights(static_cast<const int8_t*>(tensor.data()), Layout::Of(tensor), packed.data());
    return packed;
  };
  return {.inputs = {Access::kChannelsLast, Access::kAnyStrides, Access::kDense,
                     Access::kChannelsLast, Access::kAnyStrides, Access::kDense},
          .outputs = {Access::kChannelsLast},
          .packings = {{kWeight, PanelFormat("int8_winograd"), pack}}};
}

class Convolution {
 public:
  Convolution(const GemmTile* tile, const Problem& problem)
      : tile_(tile),
        window_(problem, {3, 3}),
        input_(problem.input(kInput)),
        weight_(problem.input(kWeight)),
        output_(problem.output()),
        residual_(problem.has_input(kResidual) ? problem.input(kResidual).layout : output_.layout),
        terms_(problem),
        activation_(problem.attributes),
        threads_(problem.threads),
        channels_(input_.shape()[1]),
        panel_width_(Simd().gemm->panel_width),
        panels_(CeilDivide(output_.shape()[1], panel_width_)),
        tile_pitch_(RoundUp(kIntegerPoints * channels_ / 2, 2 * kFloatsPerLine) + kFloatsPerLine) {
    const int64_t down = CeilDivide<int64_t>(output_.shape()[2], 2);
    const int64_t across = CeilDivide<int64_t>(output_.shape()[3], 2);
    block_columns_ = CeilDivide(across, CeilDivide(across, kBlockTiles));
    block_rows_ = CeilDivide(down, CeilDivide(down, kBlockTiles / block_columns_));
    blocks_down_ = CeilDivide(down, block_rows_);
    blocks_across_ = CeilDivide(across, block_columns_);
    blocks_ = output_.shape()[0] * blocks_down_ * blocks_across_;
    // Each group of panels transforms the input again.
    panel_groups_ =
        blocks_ >= threads_ * ops::kTasksPerThread ? 1 : std::min<int64_t>(panels_, threads_);

    const int64_t tiles = block_rows_ * block_columns_;
    ops::Scratch own;
    own.Reserve(FloatBytes(tiles * tile_pitch_));
    products_at_ = own.Reserve(FloatBytes(tiles * kIntegerPoints * panel_width_));
    sums_at_ = own.Reserve(FloatBytes(tiles * 4 * panel_width_));
    padding_at_ = own.Reserve(channels_);
    worker_bytes_ = RoundUp<size_t>(own.bytes(), FloatBytes(kFloatsPerLine));
  }

  size_t workspace_bytes() const {
    return threads_ * worker_bytes_ + (weight_.packed ? 0 : PackedWeightBytes(weight_.layout));
  }

  void operator()(const Arguments& arguments) const {
    auto* const workspace = static_cast<std::byte*>(arguments.workspace);
    const void* weights = arguments.inputs[kWeight];
    if (!weight_.packed) {
      std::byte* packed = workspace + threads_ * worker_bytes_;
      TransformWeights(arguments.input<int8_t>(kWeight), weight_.layout, packed);
      weights = packed;
    }
    ops::ParallelFor(threads_, blocks_ * panel_groups_, [&](int64_t task, int worker) {
      const Block block = BlockAt(task / panel_groups_, workspace + worker * worker_bytes_);
      const int64_t group = task % panel_groups_;
      TransformInputs(arguments, block);
      for (int64_t panel = panels_ * group / panel_groups_;
           panel < panels_ * (group + 1) / panel_groups_; ++panel) {
        Multiply(block, static_cast<const float*>(weights), panel);
        Finish(arguments, block, panel * panel_width_);
      }
    });
  }

 private:
  // A rectangle of output pixels, and the scratch that its tiles use.
  struct Block {
    int64_t image;
    int64_t top;
    int64_t left;
    int64_t height;
    int64_t width;
    std::byte* scratch;

    int64_t tiles_across() const { return (width + 1) / 2; }
    int64_t tiles() const { return (height + 1) / 2 * tiles_across(); }
    int64_t OffsetIn(const Layout& layout, int64_t row, int64_t column) const {
      return image * layout.strides[0] + row * layout.strides[2] + column * layout.strides[3];
    }
    template <typename T>
    T* At(size_t offset) const {
      return reinterpret_cast<T*>(scratch + offset);
    }
  };

  Block BlockAt(int64_t index, std::byte* scratch) const {
    const int64_t top = index / blocks_across_ % blocks_down_ * 2 * block_rows_;
    const int64_t left = index % blocks_across_ * 2 * block_columns_;
    return {index / blocks_across_ / blocks_down_,
            top,
            left,
            std::min(2 * block_rows_, output_.shape()[2] - top),
            std::min(2 * block_columns_, output_.shape()[3] - left),
            scratch};
  }

  void TransformInputs(const Arguments& arguments, const Block& block) const {
    const uint8_t zero = InputZeroOf(arguments);
    const uint8_t flip = input_.dtype == rt::DataType::kInt8 ? 128 : 0;
    auto* const padding = block.At<uint8_t>(padding_at_);
    std::fill_n(padding, channels_, zero);
    std::array<const uint8_t*, kIntegerPoints> pixels;
    for (int64_t tile = 0; tile < block.tiles(); ++tile) {
      const int64_t top = window_.axes()[0].Origin(block.top + tile / block.tiles_across() * 2);
      const int64_t left = window_.axes()[1].Origin(block.left + tile % block.tiles_across() * 2);
      for (int64_t pixel = 0; pixel < kIntegerPoints; ++pixel) {
        const int64_t row = top + pixel / 4;
        const int64_t column = left + pixel % 4;
        const bool is_inside =
            row >= 0 && row < input_.shape()[2] && column >= 0 && column < input_.shape()[3];
        pixels[pixel] = is_inside ? arguments.input<uint8_t>(kInput) +
                                        block.OffsetIn(input_.layout, row, column)
                                  : padding;
      }
      Simd().integer_winograd->transform_input(pixels.data(), channels_, flip, zero ^ flip,
                                               block.At<int16_t>(0) + 2 * tile * tile_pitch_,
                                               channels_);
    }
  }

  void Multiply(const Block& block, const float* weights, int64_t panel) const {
    std::array<const float*, kBlockTiles> rows;
    for (int64_t tile = 0; tile < block.tiles(); ++tile) {
      rows[tile] = block.At<float>(0) + tile * tile_pitch_;
    }
    Segment segment{0, channels_ / 2};
    GemmStrip strip{};
    strip.segments = &segment;
    strip.segment_count = 1;
    strip.panel = weights + panel * panel_width_ * kIntegerPoints * segment.depth;
    strip.columns = PanelWidth(panel, output_.shape()[1]);
    strip.output_pitch = kIntegerPoints * panel_width_;
    strip.terms.result = GemmResult::kSums;
    const TileDeal deal(block.tiles(), strip.columns, *tile_);
    const int64_t point_words = segment.depth * strip.columns;
    strip.prefetch_step = deal.PrefetchStep(point_words, segment.depth);
    for (int64_t point = 0; point < kIntegerPoints; ++point) {
      strip.prefetch = reinterpret_cast<const char*>(strip.panel + point_words);
      for (const TileDeal::Strip& part : deal.strips()) {
        strip.rows = &rows[part.first_row];
        strip.output = block.At<int32_t>(products_at_) + part.first_row * strip.output_pitch +
                       point * panel_width_;
        part.Run(segment.depth, strip);
      }
      strip.panel += point_words;
      segment.offset += segment.depth;
    }
  }

  void Finish(const Arguments& arguments, const Block& block, int64_t first_filter) const {
    const IntegerWinogradKernels& kernels = *Simd().integer_winograd;
    auto* const sums = block.At<int32_t>(sums_at_);
    const int64_t row_pitch = 2 * block.tiles_across() * panel_width_;
    for (int64_t tile = 0; tile < block.tiles(); ++tile) {
      const auto [row, column] = std::div(tile, block.tiles_across());
      kernels.transform_output(
          block.At<int32_t>(products_at_) + tile * kIntegerPoints * panel_width_,
          sums + 2 * (row * row_pitch + column * panel_width_), row_pitch);
    }
    GemmStrip strip{};
    ApplyFilterTerms(terms_(arguments, first_filter), strip);
    strip.row_count = block.width;
    strip.columns = std::min(panel_width_, output_.shape()[1] - first_filter);
    strip.output_pitch = output_.strides()[3];
    strip.residual_pitch = residual_.strides[3];
    strip.epilogue.beta = 1;
    strip.epilogue.bounds = activation_.bounds();
    for (int64_t row = 0; row < block.height; ++row) {
      const auto offset_in = [&](const Layout& layout) {
        return block.OffsetIn(layout, block.top + row, block.left) + first_filter;
      };
      strip.output = ops::Advance(arguments.outputs[0], output_.dtype, offset_in(output_.layout));
      if (const auto* residual = arguments.input<float>(kResidual))
        strip.epilogue.residual = residual + offset_in(residual_);
      kernels.finish(strip, sums + row * row_pitch);
      activation_.ApplyRest(
          {static_cast<float*>(strip.output), strip.output_pitch, block.width, strip.columns});
    }
  }

  const GemmTile* tile_;
  ops::Window window_;
  ops::Operand input_;
  ops::Operand weight_;
  ops::Operand output_;
  Layout residual_;
  FilterTermsBinder terms_;
  Activation activation_;
  int threads_;
  int64_t channels_;
  int64_t panel_width_;
  int64_t panels_;
  int64_t tile_pitch_;  // In words, from one tile's points to the next's.
  int64_t block_rows_;  // These two count tiles.
  int64_t block_columns_;
  int64_t blocks_down_;
  int64_t blocks_across_;
  int64_t blocks_;
  int64_t panel_groups_;
  // A thread's scratch starts with the points of the input.
  size_t products_at_;
  size_t sums_at_;
  size_t padding_at_;
  size_t worker_bytes_;
};

}  // namespace
}  // namespace infini::cpu::integer_winograd

void infini::cpu::AddInt8Winograd(KernelList& list) {
  const std::vector<const GemmTile*> tiles = NarrowTiles();
  const auto has_extension = [](const GemmTile* tile) {
    return tile->extension != Extension::kNone;
  };
  if (std::ranges::any_of(tiles, has_extension)) return;
  list.AddForAnyType(schema::QuantizedConv::kName, "int8_winograd",
                     std::bind_front(integer_winograd::SupportsBytes, tiles[0]),
                     [tile = tiles[0]](const Problem& problem) {
                       const integer_winograd::Convolution convolution(tile, problem);
                       return PreparedKernel{convolution, convolution.workspace_bytes()};
                     });
}
