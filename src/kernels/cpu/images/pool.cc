// Pooling, one axis after the other, on pieces of the image that stay in the cache.
#include <bit>

#include "base/arithmetic.h"
#include "infini/ops/schemas/convolution.h"
#include "infini/ops/scratch.h"
#include "kernels/cpu/images/axis_filter.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/movement/copy.h"
#include "ops/host/parallel.h"

namespace infini::cpu {
namespace {

enum class PoolKind { kMax, kAverage, kSum };

// The taps list each position of the input once, by its remainder of the dilation. So every window
// is a range of them.
struct PoolPass {
  AxisFilter filter;
  int64_t outputs;
  std::vector<Tap> taps = {};
  std::vector<TapRange> ranges = {};

  void ListWindows(const ops::WindowAxis& axis, PoolKind kind, bool counts_padding) {
    // Halving is exact, and costs less as a weight than as a divisor.
    const bool halves = kind == PoolKind::kAverage && std::has_single_bit<uint64_t>(axis.kernel);
    const double weight = halves ? 1 / static_cast<double>(axis.kernel) : 1;
    std::vector<int64_t> places(axis.input);
    for (int64_t start = 0; start < std::min(axis.dilation, axis.input); ++start) {
      for (int64_t index = start; index < axis.input; index += axis.dilation) {
        places[index] = std::ssize(taps);
        taps.push_back({index, weight});
      }
    }
    for (int64_t position = 0; position < axis.output; ++position) {
      const auto [begin, end] = axis.TapsInside(position);
      const auto padded = axis.TapsWithin(position, -axis.pad_begin, axis.input + axis.pad_end);
      const int64_t divisor = counts_padding ? padded.end - padded.begin : end - begin;
      ranges.push_back({begin < end ? places[axis.Origin(position) + begin * axis.dilation] : 0,
                        end - begin,
                        kind == PoolKind::kAverage ? static_cast<double>(divisor) * weight : 1});
    }
  }
};

// Those whose windows lie inside the input, one place apart.
PositionRange SlidingPositions(const ops::WindowAxis& axis) {
  if (axis.stride != 1 || axis.pad_begin < 0) return {};
  const int64_t reach = (axis.kernel - 1) * axis.dilation;
  return {axis.pad_begin, std::min(axis.output, axis.pad_begin + axis.input - reach)};
}

bool IsChannelsLast(const Layout& image) { return image.shape[1] > 1 && image.strides[1] == 1; }

// A plane is an image with its channels last, or else one channel. The input is dense within each,
// and so is the output, but for the pitch of its pixels.
class Pool {
 public:
  Pool(PoolKind kind, bool is_channels_last, const Problem& problem)
      : dtype_(problem.output().dtype), threads_(problem.threads) {
    const Layout& input = problem.input(0).layout;
    const Layout& output = problem.output().layout;
    const int64_t channels = is_channels_last ? input.shape[1] : 1;
    const size_t plane_axis = is_channels_last || input.shape[1] == 1 ? 0 : 1;
    planes_ = input.shape[0] * input.shape[1] / channels;
    input_plane_ = input.strides[plane_axis];
    output_plane_ = output.strides[plane_axis];
    const int64_t pixel_pitch = is_channels_last ? output.PixelPitch() : 1;

    std::vector<ops::WindowAxis> axes =
        ops::Window(problem, problem.attributes.GetInts("window")).axes();
    while (axes.size() > 1 && IsTrivial(axes.back())) {
      axes.pop_back();
    }
    while (axes.size() > 1 && IsTrivial(axes.front())) {
      axes.erase(axes.begin());
    }
    const int type = static_cast<int>(dtype_);
    const TapKernel kernel =
        kind == PoolKind::kMax ? Simd().taps->largest[type] : Simd().taps->weighted_sum[type];
    int64_t row_elements = 0;  // The most that a pass leaves, per position of the first axis.
    int64_t done = 1;
    for (size_t index = 0; index < axes.size(); ++index) {
      int64_t inner = channels;
      for (size_t later = index + 1; later < axes.size(); ++later) {
        inner *= axes[later].input;
      }
      const ops::WindowAxis& axis = axes[index];
      const int64_t target_pitch = index + 1 == axes.size() ? pixel_pitch : inner;
      const int64_t target_line = axes.size() == 1 ? output_plane_ : axis.output * target_pitch;
      passes_.push_back({AxisFilter(kernel, dtype_,
                                    {axis.input,
                                     axis.output,
                                     inner,
                                     {index == 0 ? input_plane_ : axis.input * inner, inner},
                                     {target_line, target_pitch},
                                     SlidingPositions(axis)}),
                         axis.output});
      passes_.back().ListWindows(
          axis, kind, kind == PoolKind::kAverage && problem.attributes.GetBool("count_padding"));
      if (index > 0) done *= axis.output;
      row_elements = std::max(row_elements, CheckedMultiply(done, inner));
    }
    output_row_ = done * pixel_pitch;
    ChoosePieces(row_elements);
  }

  size_t workspace_bytes() const { return scratch_bytes_ * threads_; }

  void operator()(const Arguments& arguments) const {
    const int64_t bands = CeilDivide(passes_[0].outputs, piece_rows_);
    const auto compute = [&](int64_t begin, int64_t end, int worker) {
      for (int64_t task = begin; task < end; ++task) {
        RunPiece(arguments, task / bands * piece_planes_, task % bands * piece_rows_,
                 static_cast<std::byte*>(arguments.workspace) + worker * scratch_bytes_);
      }
    };
    ops::ParallelRanges(threads_, CeilDivide(planes_, piece_planes_) * bands, piece_cost_, compute);
  }

 private:
  static bool IsTrivial(const ops::WindowAxis& axis) {
    return axis.input == 1 && axis.output == 1 && axis.kernel == 1 && axis.pad_begin == 0;
  }

  // A piece is whole planes, or a band of rows of one.
  void ChoosePieces(int64_t row_elements) {
    constexpr int64_t kPieceElements = 4096;
    const int64_t rows = passes_[0].outputs;
    row_elements = std::max<int64_t>(row_elements, 1);
    const int64_t wanted_rows =
        std::max(kPieceElements / row_elements, passes_.back().filter.batch());
    const bool has_bands = !passes_[0].filter.needs_whole_lines() && rows > 2 * wanted_rows;
    piece_rows_ = has_bands ? EvenPiece(rows, wanted_rows, passes_.back().filter.batch()) : rows;
    piece_planes_ =
        has_bands
            ? 1
            : std::min(planes_, RoundUp(CeilDivide(wanted_rows, rows), passes_[0].filter.batch()));
    piece_cost_ = CheckedMultiply(piece_planes_ * piece_rows_, row_elements);
    ops::Scratch scratch;
    size_t filter_bytes = 0;
    for (const PoolPass& pass : passes_) {
      filter_bytes = std::max(filter_bytes, pass.filter.scratch_bytes());
    }
    scratch.Reserve(filter_bytes);
    for (size_t index = 0; index < std::min(passes_.size() - 1, between_.size()); ++index) {
      between_[index] = scratch.Reserve(ops::ByteSize(piece_cost_, dtype_));
    }
    scratch_bytes_ = scratch.bytes();
  }

  void RunPiece(const Arguments& arguments, int64_t plane, int64_t row, std::byte* scratch) const {
    const void* source = ops::Advance(arguments.inputs[0], dtype_, plane * input_plane_);
    void* output =
        ops::Advance(arguments.outputs[0], dtype_, plane * output_plane_ + row * output_row_);
    int64_t lines = std::min(piece_planes_, planes_ - plane);
    for (size_t index = 0; index < passes_.size(); ++index) {
      const PoolPass& pass = passes_[index];
      const int64_t first = index == 0 ? row : 0;
      const int64_t positions =
          index == 0 ? std::min(piece_rows_, pass.outputs - row) : pass.outputs;
      void* target = index + 1 == passes_.size() ? output : scratch + between_[index % 2];
      pass.filter.Run({source, target, lines, pass.taps.data(), &pass.ranges[first], positions},
                      scratch);
      source = target;
      lines *= positions;
    }
  }

  rt::DataType dtype_;
  int threads_;
  int64_t planes_;
  int64_t input_plane_;
  int64_t output_plane_;
  int64_t output_row_;
  std::vector<PoolPass> passes_;
  int64_t piece_planes_ = 1;
  int64_t piece_rows_ = 1;
  int64_t piece_cost_ = 1;
  std::array<size_t, 2> between_{};
  size_t scratch_bytes_ = 0;
};

PreparedKernel PreparePool(PoolKind kind, const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const Layout& output = problem.output().layout;
  const bool is_channels_last = IsChannelsLast(input);
  const Access order = is_channels_last ? Access::kChannelsLast : Access::kDense;
  // Planes may lie apart, as those of a band of rows do.
  Layout source = Layout::Dense(input.shape, order);
  if (is_channels_last || input.shape[1] == 1) source.strides[0] = input.strides[0];
  if (!is_channels_last && input.shape[0] == 1) source.strides[1] = input.strides[1];
  if (!LiesAlike(source, input)) source = Layout::Dense(input.shape, order);
  const Layout target = output.Satisfies(order) ? output : Layout::Dense(output.shape, order);
  return PrepareInLayouts(problem, source, target, [&](const Problem& laid_out) {
    const Pool pool(kind, is_channels_last, laid_out);
    return PreparedKernel{pool, pool.workspace_bytes()};
  });
}

}  // namespace

void AddPools(KernelList& list) {
  for (const auto& [op, kind] : {std::pair{"max_pool", PoolKind::kMax},
                                 {"average_pool", PoolKind::kAverage},
                                 {"sum_pool", PoolKind::kSum}}) {
    list.AddForAnyType(op, "vector", AnyStrides,
                       WideningHalves(std::bind_front(PreparePool, kind)));
  }
}

}  // namespace infini::cpu
