// Elementwise operators on any strides.
#include <array>

#include "kernels/cpu/activation.h"
#include "kernels/cpu/kernels.h"
#include "ops/defs/activation.h"
#include "ops/host/strided_loop.h"

namespace infini::cpu {
namespace {

using ops::StridedLoop;

// Short enough that a second pass over a piece finds it in the first-level cache.
constexpr int64_t kPiece = 2048;

// Calls compute(streams, output, count) on contiguous pieces. A run with other strides goes
// through buffers. With `allow_repeats`, a broadcast input is passed as one value.
template <size_t kInputs, typename Compute>
PreparedKernel PrepareRuns(const Problem& problem, bool allow_repeats, Compute compute) {
  return {[=, loop = StridedLoop::Elementwise(problem),
           threads = problem.threads](const Arguments& arguments) {
    const StridedLoop::Offsets steps = loop.steps();
    loop.ParallelChunks(threads, kPiece, [&](const StridedLoop::Offsets& offsets, int64_t count) {
      std::array<std::array<float, kPiece>, kInputs + 1> buffers;
      std::array<Stream, kInputs> streams;
      for (size_t input = 0; input < kInputs; ++input) {
        const float* data = arguments.input<float>(input) + offsets[input + 1];
        const int64_t step = steps[input + 1];
        streams[input] = {data, step};
        if (step == 1 || (step == 0 && allow_repeats)) continue;
        for (int64_t i = 0; i < count; ++i) {
          buffers[input][i] = data[i * step];
        }
        streams[input] = {buffers[input].data(), 1};
      }
      float* output = arguments.output<float>() + offsets[0];
      compute(streams, steps[0] == 1 ? output : buffers[kInputs].data(), count);
      if (steps[0] == 1) return;
      for (int64_t i = 0; i < count; ++i) {
        output[i * steps[0]] = buffers[kInputs][i];
      }
    });
  }};
}

PreparedKernel PrepareUnary(UnaryKernel kernel, const Problem& problem) {
  const ops::Floats wide = ops::UnaryParameters(problem.attributes);
  const std::vector<float> parameters(wide.begin(), wide.end());
  return PrepareRuns<1>(problem, false, [=](const auto& streams, float* output, int64_t count) {
    kernel({streams[0].data, 0, output, 0, 1, count, parameters.data()});
  });
}

PreparedKernel PrepareBinary(BinaryKernel kernel, const Problem& problem) {
  return PrepareRuns<2>(problem, true, [=](const auto& streams, float* output, int64_t count) {
    kernel(streams[0], streams[1], output, count);
  });
}

PreparedKernel PrepareMultiplyAdd(const Problem& problem) {
  const auto compute = [activation = Activation(problem.attributes),
                        kernel = Simd().elementwise->multiply_add](const auto& streams,
                                                                   float* output, int64_t count) {
    kernel(streams[0], streams[1], streams[2], activation.bounds(), output, count);
    activation.ApplyRest(output, 0, 1, count);
  };
  return PrepareRuns<3>(problem, true, compute);
}

}  // namespace

void AddElementwise(KernelList& list) {
  const ElementwiseKernels& table = *Simd().elementwise;
  for (const auto* entry = table.unary; entry->op != nullptr; ++entry) {
    list.Add(entry->op, "vector", AnyStrides, std::bind_front(PrepareUnary, entry->kernel));
  }
  for (const auto* entry = table.binary; entry->op != nullptr; ++entry) {
    list.Add(entry->op, "vector", AnyStrides, std::bind_front(PrepareBinary, entry->kernel));
  }
  list.Add("multiply_add", "vector", AnyStrides, PrepareMultiplyAdd);
}

}  // namespace infini::cpu
