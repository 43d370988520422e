#include <cstring>

#include "kernels/cpu/kernels.h"
#include "ops/host/strided_loop.h"
#include "ops/rules.h"

namespace infini::cpu {
namespace {

// The work on one element, relative to a plain elementwise operation.
constexpr int64_t kSoftmaxCost = 2;

// A causal row ends where the square at the bottom right has its diagonal, and goes on with zeros.
// Rows with other strides go through the workspace.
PreparedKernel PrepareSoftmax(bool is_causal, const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const Layout& output = problem.output().layout;
  const FloatType type = FloatTypeOf(problem.output().dtype);
  const size_t axis =
      ops::ResolveAxis(is_causal ? -1 : problem.attributes.GetInt("axis"), input.rank());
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

  const auto run = [=, softmax = Simd().norms->softmax[type],
                    threads = problem.threads](const Arguments& arguments) {
    const auto compute = [&](int64_t begin, int64_t end, int worker) {
      float* scratch = static_cast<float*>(arguments.workspace) + worker * scratch_floats;
      rows.ForEachElement(begin, end, [&](const ops::StridedLoop::Offsets& offsets) {
        const void* from = Advance(arguments.inputs[0], type, offsets[1]);
        void* to = Advance(arguments.outputs[0], type, offsets[0]);
        const int64_t count = shortest + offsets[2];
        void* row = is_contiguous ? to : scratch + length;
        if (!is_contiguous) CopyRun(type, from, input_step, row, 1, count);
        softmax(is_contiguous ? from : row, row, scratch, count);
        if (count < length)
          std::memset(Advance(row, type, count), 0, BytesOf(type, length - count));
        if (!is_contiguous) CopyRun(type, row, 1, to, output_step, length);
      });
    };
    ops::ParallelRanges(threads, rows.count(), length * kSoftmaxCost, compute);
  };
  return {run, FloatBytes(scratch_floats * problem.threads)};
}

}  // namespace

void AddSoftmaxes(KernelList& list) {
  list.Add("softmax", "vector", AnyStrides, std::bind_front(PrepareSoftmax, false));
  list.Add("causal_softmax", "vector", AnyStrides, std::bind_front(PrepareSoftmax, true));
}

}  // namespace infini::cpu
