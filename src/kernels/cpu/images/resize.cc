// Resizing along one axis.
#include "base/arithmetic.h"
#include "infini/ops/schemas/vision.h"
#include "infini/ops/scratch.h"
#include "kernels/cpu/images/axis_filter.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/movement/copy.h"
#include "ops/host/parallel.h"

namespace infini::cpu {
namespace {

// Both sides have one order of axes in memory.
class AxisResizer {
 public:
  AxisResizer(const Problem& problem, size_t axis)
      : dtype_(problem.output().dtype),
        threads_(problem.threads),
        positions_(problem.output().shape()[axis]),
        position_pitch_(problem.output().strides()[axis]),
        sampler_(problem, axis, 1),
        others_(MergedAxes({problem.input(0).layout.WithoutAxis(axis),
                            problem.output().layout.WithoutAxis(axis)})),
        inner_(TakeInner(others_)),
        filter_(KernelFor(problem), dtype_,
                {problem.input(0).shape()[axis],
                 positions_,
                 inner_,
                 {others_[0].strides[0], problem.input(0).strides()[axis]},
                 {others_[0].strides[1], position_pitch_}}),
        band_(filter_.needs_whole_lines()
                  ? positions_
                  : EvenPiece(positions_, CeilDivide(ops::kMinTaskCost, inner_))),
        lines_(others_, 2, 1,
               RoundUp(CeilDivide(ops::kMinTaskCost, band_ * inner_), filter_.batch())) {
    scratch_.Reserve(filter_.scratch_bytes() * threads_);
    table_place_ = scratch_.Reserve(sampler_.table_bytes());
    taps_place_ = scratch_.Reserve(sampler_.table_bytes());
    ranges_place_ = scratch_.Reserve(positions_ * sizeof(TapRange));
  }

  size_t workspace_bytes() const { return scratch_.bytes(); }

  void operator()(const Arguments& arguments) const {
    auto* workspace = static_cast<std::byte*>(arguments.workspace);
    const ops::ResizeTaps table = sampler_.Fill(
        workspace + table_place_, arguments.input<double>(schema::ResizeAxis::kScale), nullptr, 0);
    auto* taps = reinterpret_cast<Tap*>(workspace + taps_place_);
    auto* ranges = reinterpret_cast<TapRange*>(workspace + ranges_place_);
    for (int64_t position = 0, count = 0; position < positions_; ++position) {
      ranges[position] = {count, table.counts[position]};
      for (const ops::ResizeTap& tap : table.at(position)) {
        taps[count++] = {tap.offset, tap.weight};
      }
    }

    const int64_t bands = CeilDivide(positions_, band_);
    const auto compute = [&](int64_t begin, int64_t end, int worker) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t first = task % bands * band_;
        lines_.ForEach(task / bands, task / bands + 1, [&](const BlockWalk::Block& block) {
          filter_.Run({ops::Advance(arguments.inputs[0], dtype_, block.offsets[0]),
                       ops::Advance(arguments.outputs[0], dtype_,
                                    block.offsets[1] + first * position_pitch_),
                       block.columns, taps, ranges + first, std::min(band_, positions_ - first)},
                      workspace + worker * filter_.scratch_bytes());
        });
      }
    };
    const int64_t cost = std::min(lines_.block_elements(), others_[0].size) * band_ * inner_;
    ops::ParallelRanges(threads_, lines_.count() * bands, cost, compute);
  }

 private:
  static TapKernel KernelFor(const Problem& problem) {
    const rt::DataType dtype = problem.output().dtype;
    return ops::ResizeSettings(problem.attributes).filter == ops::ResizeSettings::Filter::kNearest
               ? Simd().taps->first[SizeIndex(dtype)]
               : Simd().taps->weighted_sum[static_cast<int>(dtype)];
  }

  // Removes the first axis if it is contiguous on both sides, and gives its size, or else 1.
  static int64_t TakeInner(std::vector<WalkAxis>& axes) {
    if (axes[0].strides[0] != 1 || axes[0].strides[1] != 1) return 1;
    const int64_t size = axes[0].size;
    axes.erase(axes.begin());
    axes.push_back({1, {}});
    return size;
  }

  rt::DataType dtype_;
  int threads_;
  int64_t positions_;
  int64_t position_pitch_;
  ops::AxisSampler sampler_;
  std::vector<WalkAxis> others_;
  int64_t inner_;
  AxisFilter filter_;
  int64_t band_;  // The positions of one task.
  BlockWalk lines_;
  ops::Scratch scratch_;
  size_t table_place_;
  size_t taps_place_;
  size_t ranges_place_;
};

PreparedKernel PrepareResize(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const Layout& output = problem.output().layout;
  const size_t axis = ops::ResolveAxis(problem.attributes.GetInt("axis"), output.rank());
  // A lone signal would leave all lanes but one empty.
  if (output.count() == output.shape[axis])
    return PrepareOnReference(schema::ResizeAxis::kName, problem);
  // The smaller side is the one to copy.
  const ops::AxisOrder order = (output.count() > input.count() ? output : input).Order();
  const auto in_order = [&](const Layout& layout) {
    const Layout sorted = layout.Permuted(order);
    return sorted.Order() == Layout::Dense(sorted.shape).Order()
               ? layout
               : Layout::Dense(layout.shape, order);
  };
  return PrepareInLayouts(problem, in_order(input), in_order(output), [&](const Problem& laid_out) {
    const AxisResizer resizer(laid_out, axis);
    return PreparedKernel{resizer, resizer.workspace_bytes()};
  });
}

Support SupportsResize(const Signature& signature) {
  if (ops::ResizeSettings(signature.attributes).mapping == ops::ResizeSettings::Mapping::kCrop)
    return Support::Decline("does not crop");
  return {};
}

}  // namespace

void AddResize(KernelList& list) {
  list.AddForAnyType(schema::ResizeAxis::kName, "vector", SupportsResize, PrepareResize);
}

}  // namespace infini::cpu
