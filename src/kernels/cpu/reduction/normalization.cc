// Layer norm and the RMS norms. Weights of a 16-bit float are widened once, in the workspace.
#include "infini/ops/schemas/normalization.h"
#include "kernels/cpu/kernels.h"
#include "ops/host/strided_loop.h"
#include "ops/rules.h"

namespace infini::cpu {
namespace {

// The work on one element, relative to a plain elementwise operation.
constexpr int64_t kNormCost = 2;

Support SupportsLayerNorm(const Signature& /*signature*/) {
  return {.inputs = {Access::kDense, Access::kDense, Access::kDense}, .outputs = {Access::kDense}};
}

PreparedKernel PrepareLayerNorm(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const FloatType type = FloatTypeOf(problem.output().dtype);
  const size_t axis = ops::ResolveAxis(problem.attributes.GetInt("axis"), input.rank());
  const int64_t length = input.Axes(axis, input.rank()).count();
  const int64_t widened = type == kFloat32 ? 0 : length;
  const auto run = [=, rows = input.Axes(0, axis).count(),
                    epsilon = static_cast<float>(problem.attributes.GetFloat("eps")),
                    layer_norm = Simd().norms->layer_norm[type],
                    threads = problem.threads](const Arguments& arguments) {
    auto* scratch = static_cast<float*>(arguments.workspace);
    const float* weight =
        Widen(arguments.inputs[schema::LayerNorm::kWeight], type, length, scratch);
    const float* bias =
        Widen(arguments.inputs[schema::LayerNorm::kBias], type, length, scratch + widened);
    ops::ParallelRanges(threads, rows, length * kNormCost, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        layer_norm({Advance(arguments.inputs[0], type, row * length), nullptr, nullptr, weight,
                    bias, epsilon, Advance(arguments.outputs[0], type, row * length), length});
      }
    });
  };
  return {run, FloatBytes(2 * widened)};
}

Support SupportsRmsNorm(const Signature& signature) {
  return {.inputs = std::vector(signature.inputs.size(), Access::kUnitLastStride),
          .outputs = std::vector(signature.outputs.size(), Access::kUnitLastStride)};
}

// With a residual, that is input 1 and the sum is output 1. The weight is the last input.
PreparedKernel PrepareRmsNorm(const Problem& problem) {
  const size_t weight_index = problem.inputs.size() - 1;
  const bool has_residual = problem.outputs.size() > 1;
  const FloatType type = FloatTypeOf(problem.output().dtype);
  const FloatType weight_type =
      problem.has_input(weight_index) ? FloatTypeOf(problem.input(weight_index).dtype) : kFloat32;
  const int64_t length = problem.output().shape().back();
  std::vector<Layout> starts;
  for (size_t index = 0; index < problem.outputs.size(); ++index) {
    for (const Layout* layout : {&problem.output(index).layout, &problem.input(index).layout}) {
      starts.push_back(layout->WithoutAxis(layout->rank() - 1));
    }
  }
  const auto run = [=, rows = ops::StridedLoop(starts), rms_norm = Simd().norms->rms_norm[type],
                    epsilon = static_cast<float>(problem.attributes.GetFloat("eps")),
                    threads = problem.threads](const Arguments& arguments) {
    const float* weight = Widen(arguments.inputs[weight_index], weight_type, length,
                                static_cast<float*>(arguments.workspace));
    rows.ParallelElements(threads, length * kNormCost, [&](const auto& at) {
      rms_norm({.input = Advance(arguments.inputs[0], type, at[1]),
                .residual = has_residual ? Advance(arguments.inputs[schema::AddRmsNorm::kResidual],
                                                   type, at[3])
                                         : nullptr,
                .sum = has_residual ? Advance(arguments.outputs[1], type, at[2]) : nullptr,
                .weight = weight,
                .bias = nullptr,
                .epsilon = epsilon,
                .output = Advance(arguments.outputs[0], type, at[0]),
                .count = length});
    });
  };
  return {run, weight_type == kFloat32 ? 0 : FloatBytes(length)};
}

}  // namespace

void AddNormalizations(KernelList& list) {
  list.Add("layer_norm", "vector", SupportsLayerNorm, PrepareLayerNorm);
  list.Add("rms_norm", "vector", SupportsRmsNorm, PrepareRmsNorm);
  list.Add("add_rms_norm", "vector", SupportsRmsNorm, PrepareRmsNorm);
}

}  // namespace infini::cpu
