// Elementwise operators on any strides.
#include <array>
#include <cmath>
#include <limits>

#include "kernels/cpu/activation.h"
#include "kernels/cpu/kernels.h"
#include "ops/defs/activation.h"
#include "ops/host/strided_loop.h"

namespace infini::cpu {
namespace {

using ops::StridedLoop;

// Short enough that a second pass over a piece finds it in the first-level cache.
constexpr int64_t kPiece = 2048;
constexpr size_t kMaxInputs = StridedLoop::kMaxOperands - 1;

// Computes `count` contiguous results.
using RunFunction = std::function<void(const Stream* inputs, void* output, int64_t count)>;

struct Runs {
  StridedLoop loop;
  size_t input_count;
  FloatType input_type;
  FloatType output_type;
  bool allows_repeats;  // A broadcast input is passed as one value.
  RunFunction compute;

  // A piece with other strides goes through buffers.
  void ComputePiece(const Arguments& arguments, const StridedLoop::Offsets& offsets,
                    int64_t count) const {
    const StridedLoop::Offsets& steps = loop.steps();
    std::array<std::array<float, kPiece>, kMaxInputs + 1> buffers;
    std::array<Stream, kMaxInputs> streams;
    for (size_t input = 0; input < input_count; ++input) {
      const int64_t step = steps[input + 1];
      streams[input] = {Advance(arguments.inputs[input], input_type, offsets[input + 1]), step};
      if (step == 1 || (step == 0 && allows_repeats)) continue;
      CopyRun(input_type, streams[input].data, step, buffers[input].data(), 1, count);
      streams[input] = {buffers[input].data(), 1};
    }
    void* output = Advance(arguments.outputs[0], output_type, offsets[0]);
    compute(streams.data(), steps[0] == 1 ? output : buffers.back().data(), count);
    if (steps[0] != 1) CopyRun(output_type, buffers.back().data(), 1, output, steps[0], count);
  }
};

PreparedKernel PrepareRuns(const Problem& problem, bool allows_repeats, RunFunction compute) {
  Runs runs{StridedLoop::Elementwise(problem),
            problem.inputs.size(),
            FloatTypeOf(problem.input(0).dtype),
            FloatTypeOf(problem.output().dtype),
            allows_repeats,
            std::move(compute)};
  return {[runs = std::move(runs), threads = problem.threads](const Arguments& arguments) {
    runs.loop.ParallelChunks(threads, kPiece, [&](const auto& offsets, int64_t count) {
      runs.ComputePiece(arguments, offsets, count);
    });
  }};
}

std::vector<float> ParametersOf(const Problem& problem) {
  const ops::Floats wide = ops::UnaryParameters(problem.attributes);
  return {wide.begin(), wide.end()};
}

// Vector comparisons would drop a bound that is NaN.
Support SupportsUnary(const Signature& signature) {
  for (const char* name : {"min", "max"}) {
    if (signature.attributes.Find(name) != nullptr &&
        std::isnan(signature.attributes.GetFloat(name))) {
      return Support::Decline("takes no NaN as a bound");
    }
  }
  return {};
}

PreparedKernel PrepareUnary(const Named<UnaryKernel>* entry, const Problem& problem) {
  return PrepareRuns(
      problem, false,
      [kernel = entry->kernels[FloatTypeOf(problem.output().dtype)],
       parameters = ParametersOf(problem)](const Stream* inputs, void* output, int64_t count) {
        kernel({inputs[0].data, 0, output, 0, 1, count, parameters.data()});
      });
}

PreparedKernel PrepareZip(const Named<ZipKernel>* entry, const Problem& problem) {
  return PrepareRuns(
      problem, true,
      [kernel = entry->kernels[FloatTypeOf(problem.output().dtype)],
       parameters = ParametersOf(problem)](const Stream* inputs, void* output, int64_t count) {
        kernel(inputs, parameters.data(), output, count);
      });
}

Support SupportsMultiplyAdd(const Signature& signature) {
  if (!IsHalf(signature.outputs[0].dtype)) return {};
  return Support::Decline("does not round the product to a half type");
}

PreparedKernel PrepareMultiplyAdd(const Problem& problem) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Activation activation(problem.attributes);
  const Bounds bounds = activation.bounds() ? *activation.bounds() : Bounds{-kInfinity, kInfinity};
  const auto compute = [activation, limits = std::array{bounds.low, bounds.high},
                        kernel = Simd().elementwise->multiply_add](const Stream* inputs,
                                                                   void* output, int64_t count) {
    kernel(inputs, limits.data(), output, count);
    activation.ApplyRest(static_cast<float*>(output), 0, 1, count);
  };
  return PrepareRuns(problem, true, compute);
}

Support SupportsCast(const Signature& signature) {
  const rt::DataType dtype = signature.inputs[0].value().dtype;
  return IsFloatType(dtype) ? Support{} : DeclineType(dtype);
}

PreparedKernel PrepareCast(const Problem& problem) {
  const ConvertKernel convert = Simd().elementwise->convert[FloatTypeOf(problem.output().dtype)]
                                                           [FloatTypeOf(problem.input(0).dtype)];
  return PrepareRuns(problem, false, [convert](const Stream* inputs, void* output, int64_t count) {
    convert(inputs[0].data, output, count);
  });
}

}  // namespace

PreparedKernel PrepareConversion(const ops::Operand& source, const ops::Operand& target,
                                 int threads) {
  return PrepareCast({ops::Attributes(), {source}, {target}, {}, threads});
}

void AddElementwise(KernelList& list) {
  const ElementwiseKernels& table = *Simd().elementwise;
  for (const auto* entry = table.unary; entry->op != nullptr; ++entry) {
    list.Add(entry->op, "vector", SupportsUnary, std::bind_front(PrepareUnary, entry));
  }
  for (const auto* entry = table.zip; entry->op != nullptr; ++entry) {
    list.Add(entry->op, "vector", AnyStrides, std::bind_front(PrepareZip, entry));
  }
  list.Add("multiply_add", "vector", SupportsMultiplyAdd, PrepareMultiplyAdd);
  list.Add("cast", "vector", SupportsCast, PrepareCast);
}

}  // namespace infini::cpu
