// Softmax along any axis. Contiguous rows go in the lanes, unless they are short; otherwise the
// lanes hold neighbouring rows.
#include <cstring>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/movement/copy.h"
#include "ops/host/strided_loop.h"

namespace infini::cpu {
namespace {

enum class SoftmaxKind { kPlain, kLogarithm, kCausal };

// The work on one element, relative to a plain elementwise operation.
constexpr int64_t kSoftmaxCost = 2;

// A causal row ends where the square at the bottom right has its diagonal, and goes on with zeros.
// Rows with other strides go through the workspace.
PreparedKernel PrepareSoftmaxRows(SoftmaxKind kind, const Problem& problem, size_t axis) {
  const Layout& input = problem.input(0).layout;
  const Layout& output = problem.output().layout;
  const FloatType type = FloatTypeOf(problem.output().dtype);
  const bool is_causal = kind == SoftmaxKind::kCausal;
  const int64_t length = input.shape[axis];
  const int64_t input_step = input.strides[axis];
  const int64_t output_step = output.strides[axis];
  const bool is_contiguous = input_step == 1 && output_step == 1;
  const int64_t shortest = is_causal ? length - input.shape[axis - 1] + 1 : length;
  Layout growth{input.shape, Sizes(input.rank(), 0)};
  if (is_causal) growth.strides[axis - 1] = 1;
  const ops::StridedLoop rows(
      {output.WithoutAxis(axis), input.WithoutAxis(axis), growth.WithoutAxis(axis)});
  const int64_t scratch_floats = is_contiguous && type == kFloat32 ? 0 : 2 * length;
  const NormKernels& kernels = *Simd().norms;

  const auto run =
      [=, copy = CopyKernelFor(problem.output().dtype),
       softmax = (kind == SoftmaxKind::kLogarithm ? kernels.log_softmax : kernels.softmax)[type],
       threads = problem.threads](const Arguments& arguments) {
        const auto compute = [&](int64_t begin, int64_t end, int worker) {
          float* scratch = static_cast<float*>(arguments.workspace) + worker * scratch_floats;
          rows.ForEachElement(begin, end, [&](const ops::StridedLoop::Offsets& offsets) {
            const void* from = Advance(arguments.inputs[0], type, offsets[1]);
            void* to = Advance(arguments.outputs[0], type, offsets[0]);
            const int64_t count = shortest + offsets[2];
            void* row = is_contiguous ? to : scratch + length;
            if (!is_contiguous) copy({from, 0, input_step, row, 0, 1, 1, count});
            softmax(is_contiguous ? from : row, row, scratch, count);
            if (count < length)
              std::memset(Advance(row, type, count), 0, BytesOf(type, length - count));
            if (!is_contiguous) copy({row, 0, 1, to, 0, output_step, 1, length});
          });
        };
        ops::ParallelRanges(threads, rows.count(), length * kSoftmaxCost, compute);
      };
  return {run, FloatBytes(scratch_floats * problem.threads)};
}

// A side on which neighbouring rows are not neighbours in memory goes through the workspace.
PreparedKernel PrepareSoftmaxColumns(bool is_logarithm, const Problem& problem, size_t axis,
                                     std::vector<WalkAxis> others) {
  const int64_t length = problem.output().shape()[axis];
  const int64_t width = std::clamp<int64_t>(4096 / length / 16 * 16, 16, 256);
  const auto run = [=, walk = BlockWalk(std::move(others), 2, 1, width),
                    input_pitch = problem.input(0).strides()[axis],
                    output_pitch = problem.output().strides()[axis],
                    copy = CopyKernelFor(rt::DataType::kFloat32),
                    threads = problem.threads](const Arguments& arguments) {
    const auto compute = [&](int64_t begin, int64_t end, int worker) {
      float* scratch = static_cast<float*>(arguments.workspace) + worker * length * width;
      walk.ForEach(begin, end, [&](const BlockWalk::Block& block) {
        const float* input = arguments.input<float>(0) + block.offsets[0];
        float* output = arguments.output<float>() + block.offsets[1];
        const int64_t count = block.columns;
        const bool stages_input = walk.step(0) != 1;
        if (stages_input)
          copy({input, input_pitch, walk.step(0), scratch, count, 1, length, count});
        Simd().norms->softmax_of_columns({stages_input ? scratch : input,
                                          stages_input ? count : input_pitch, scratch, count,
                                          length, count, is_logarithm});
        copy({scratch, count, 1, output, output_pitch, walk.step(1), length, count});
      });
    };
    ops::ParallelRanges(threads, walk.count(), length * width * kSoftmaxCost, compute);
  };
  return {run, FloatBytes(length * width * problem.threads)};
}

PreparedKernel PrepareSoftmax(SoftmaxKind kind, const Problem& problem) {
  constexpr int64_t kShortRow = 32;
  constexpr int64_t kLongestColumn = 1024;
  const Layout& input = problem.input(0).layout;
  const Layout& output = problem.output().layout;
  const bool is_causal = kind == SoftmaxKind::kCausal;
  const size_t axis =
      ops::ResolveAxis(is_causal ? -1 : problem.attributes.GetInt("axis"), input.rank());
  const bool is_contiguous = input.strides[axis] == 1 && output.strides[axis] == 1;
  std::vector<WalkAxis> others = MergedAxes({input.WithoutAxis(axis), output.WithoutAxis(axis)});
  if (is_causal || problem.output().dtype != rt::DataType::kFloat32 || others[0].size < 4 ||
      input.shape[axis] >= (is_contiguous ? kShortRow : kLongestColumn)) {
    return PrepareSoftmaxRows(kind, problem, axis);
  }
  return PrepareSoftmaxColumns(kind == SoftmaxKind::kLogarithm, problem, axis, std::move(others));
}

}  // namespace

void AddSoftmaxes(KernelList& list) {
  for (const auto& [op, kind] : {std::pair{"softmax", SoftmaxKind::kPlain},
                                 {"log_softmax", SoftmaxKind::kLogarithm},
                                 {"causal_softmax", SoftmaxKind::kCausal}}) {
    list.Add(op, "vector", AnyStrides, std::bind_front(PrepareSoftmax, kind));
  }
}

}  // namespace infini::cpu
