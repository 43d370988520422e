#include "kernels/cpu/kernels.h"
#include "ops/defs/rules.h"
#include "ops/host/strided_loop.h"

namespace infini::cpu {
namespace {

// The work on one element, relative to a plain elementwise operation.
constexpr int64_t kElementCost = 2;

// Rows with other strides go through the workspace.
PreparedKernel PrepareSoftmax(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const Layout& output = problem.output().layout;
  const size_t axis = ops::ResolveAxis(problem.attributes.GetInt("axis"), input.rank());
  const int64_t length = input.shape[axis];
  const int64_t input_step = input.strides[axis];
  const int64_t output_step = output.strides[axis];
  const bool is_contiguous = input_step == 1 && output_step == 1;

  const auto run = [=, rows = ops::StridedLoop({output.WithoutAxis(axis), input.WithoutAxis(axis)}),
                    softmax = Simd().rows->softmax,
                    threads = problem.threads](const Arguments& arguments) {
    const auto compute = [&](int64_t begin, int64_t end, int worker) {
      rows.ForEachElement(begin, end, [&](const ops::StridedLoop::Offsets& offsets) {
        const float* from = arguments.input<float>(0) + offsets[1];
        float* to = arguments.output<float>() + offsets[0];
        if (is_contiguous) return softmax(from, to, length);
        float* row = static_cast<float*>(arguments.workspace) + worker * length;
        for (int64_t i = 0; i < length; ++i) {
          row[i] = from[i * input_step];
        }
        softmax(row, row, length);
        for (int64_t i = 0; i < length; ++i) {
          to[i * output_step] = row[i];
        }
      });
    };
    ops::ParallelRanges(threads, rows.count(), length * kElementCost, compute);
  };
  return {run, is_contiguous ? 0 : FloatBytes(length * problem.threads)};
}

Support SupportsLayerNorm(const Signature& /*signature*/) {
  return {.inputs = {Access::kDense, Access::kDense, Access::kDense}, .outputs = {Access::kDense}};
}

PreparedKernel PrepareLayerNorm(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const size_t axis = ops::ResolveAxis(problem.attributes.GetInt("axis"), input.rank());
  return {[rows = input.Axes(0, axis).count(), length = input.Axes(axis, input.rank()).count(),
           epsilon = static_cast<float>(problem.attributes.GetFloat("epsilon")),
           layer_norm = Simd().rows->layer_norm,
           threads = problem.threads](const Arguments& arguments) {
    ops::ParallelRanges(threads, rows, length * kElementCost, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        layer_norm(arguments.input<float>(0) + row * length, arguments.input<float>(1),
                   arguments.input<float>(2), epsilon, arguments.output<float>() + row * length,
                   length);
      }
    });
  }};
}

}  // namespace

void AddNormalizations(KernelList& list) {
  list.Add("softmax", "vector", AnyStrides, PrepareSoftmax);
  list.Add("layer_norm", "vector", SupportsLayerNorm, PrepareLayerNorm);
}

}  // namespace infini::cpu
