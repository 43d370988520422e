// Elementwise operators on any strides.
#include <array>
#include <cmath>

#include "kernels/cpu/activation.h"
#include "kernels/cpu/kernels.h"
#include "ops/elementwise/activation.h"
#include "ops/host/strided_loop.h"

namespace infini::cpu {
namespace {

using ops::StridedLoop;

// Short enough that a second pass over a piece finds it in the first-level cache.
constexpr int64_t kPiece = 4096;
constexpr size_t kMaxInputs = StridedLoop::kMaxOperands - 1;

// Computes `count` contiguous results.
using RunFunction =
    std::function<void(const Stream* inputs, void* output, int64_t count, bool is_far)>;

class Runs {
 public:
  // With `allows_repeats`, a broadcast input is passed as one value.
  Runs(const Problem& problem, bool allows_repeats, RunFunction compute)
      : loop_(StridedLoop::Elementwise(problem)),
        input_count_(problem.inputs.size()),
        input_type_(FloatTypeOf(problem.input(0).dtype)),
        output_type_(FloatTypeOf(problem.output().dtype)),
        threads_(problem.threads),
        is_far_(ops::IsFar(BytesOf(output_type_, loop_.count()), threads_)),
        compute_(std::move(compute)) {
    for (size_t operand = 0; operand <= input_count_; ++operand) {
      const int64_t step = loop_.steps()[operand];
      is_buffered_[operand] = step != 1 && !(step == 0 && allows_repeats && operand > 0);
      has_buffers_ = has_buffers_ || is_buffered_[operand];
    }
    is_one_piece_ = !has_buffers_ && loop_.count() == loop_.run_length() && loop_.count() <= kPiece;
  }

  void operator()(const Arguments& arguments) const {
    if (is_one_piece_) return ComputePiece(arguments, {}, loop_.count());
    loop_.ParallelChunks(threads_, kPiece, [&](const auto& offsets, int64_t count) {
      has_buffers_ ? ComputeThroughBuffers(arguments, offsets, count)
                   : ComputePiece(arguments, offsets, count);
    });
  }

 private:
  Stream StreamOf(const Arguments& arguments, const StridedLoop::Offsets& offsets,
                  size_t input) const {
    return {Advance(arguments.inputs[input], input_type_, offsets[input + 1]),
            loop_.steps()[input + 1]};
  }

  [[gnu::always_inline]] void ComputePiece(const Arguments& arguments,
                                           const StridedLoop::Offsets& offsets,
                                           int64_t count) const {
    std::array<Stream, kMaxInputs> streams;
    for (size_t input = 0; input < input_count_; ++input) {
      streams[input] = StreamOf(arguments, offsets, input);
    }
    compute_(streams.data(), Advance(arguments.outputs[0], output_type_, offsets[0]), count,
             is_far_);
  }

  void ComputeThroughBuffers(const Arguments& arguments, const StridedLoop::Offsets& offsets,
                             int64_t count) const {
    std::array<std::array<float, kPiece>, kMaxInputs + 1> buffers;
    std::array<Stream, kMaxInputs> streams;
    for (size_t input = 0; input < input_count_; ++input) {
      Stream& stream = streams[input] = StreamOf(arguments, offsets, input);
      if (!is_buffered_[input + 1]) continue;
      CopyRun(input_type_, stream.data, stream.step, buffers[input + 1].data(), 1, count);
      stream = {buffers[input + 1].data(), 1};
    }
    void* output = Advance(arguments.outputs[0], output_type_, offsets[0]);
    compute_(streams.data(), is_buffered_[0] ? buffers[0].data() : output, count, false);
    if (is_buffered_[0])
      CopyRun(output_type_, buffers[0].data(), 1, output, loop_.steps()[0], count);
  }

  StridedLoop loop_;
  size_t input_count_;
  FloatType input_type_;
  FloatType output_type_;
  int threads_;
  bool is_far_;
  RunFunction compute_;
  // The output, then the inputs. Those with other strides than the kernels take go through buffers.
  std::array<bool, StridedLoop::kMaxOperands> is_buffered_ = {};
  bool has_buffers_ = false;
  bool is_one_piece_ = false;
};

PreparedKernel PrepareRuns(const Problem& problem, bool allows_repeats, RunFunction compute) {
  return {Runs(problem, allows_repeats, std::move(compute))};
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
  return PrepareRuns(problem, false,
                     [kernel = entry->kernels[FloatTypeOf(problem.output().dtype)],
                      parameters = ParametersOf(problem)](const Stream* inputs, void* output,
                                                          int64_t count, bool is_far) {
                       kernel({inputs[0].data, 0, output, 0, 1, count, parameters.data(), is_far});
                     });
}

PreparedKernel PrepareZip(const Named<ZipKernel>* entry, const Problem& problem) {
  return PrepareRuns(problem, true,
                     [kernel = entry->kernels[FloatTypeOf(problem.output().dtype)],
                      parameters = ParametersOf(problem)](const Stream* inputs, void* output,
                                                          int64_t count, bool is_far) {
                       kernel(inputs, parameters.data(), output, count, is_far);
                     });
}

Support SupportsMultiplyAdd(const Signature& signature) {
  if (!IsHalf(signature.outputs[0].dtype)) return {};
  return Support::Decline("does not round the product to a 16-bit float");
}

PreparedKernel PrepareMultiplyAdd(const Problem& problem) {
  const Activation activation(problem.attributes);
  const Bounds bounds = activation.bounds() ? *activation.bounds() : kUnbounded;
  const auto compute = [activation, limits = std::array{bounds.low, bounds.high},
                        kernel = Simd().elementwise->multiply_add](
                           const Stream* inputs, void* output, int64_t count, bool is_far) {
    kernel(inputs, limits.data(), output, count, is_far);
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
  return PrepareRuns(problem, false,
                     [convert](const Stream* inputs, void* output, int64_t count, bool is_far) {
                       convert(inputs[0].data, output, count, is_far);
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
