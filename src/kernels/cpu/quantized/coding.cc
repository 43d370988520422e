// Elementwise operators on quantised values with one scale and one zero point.
#include <array>

#include "infini/ops/registry.h"
#include "kernels/cpu/kernels.h"
#include "ops/host/strided_loop.h"
#include "ops/quantization/coding.h"

namespace infini::cpu {
namespace {

using RunOffsets = ops::StridedLoop::Offsets;

bool IsSigned(const ops::Operand& bytes) { return bytes.dtype == rt::DataType::kInt8; }

Support SupportsOneCoding(const Signature& signature) {
  for (const size_t input : {1, 2}) {
    const std::optional<ops::Dims>& shape = signature.inputs[input].value().shape;
    if (!shape || !std::ranges::all_of(*shape, [](const ops::Dim& size) { return size == 1; })) {
      return Support::Decline("needs one scale and one zero point");
    }
  }
  return {};
}

// `convert` takes the input, the coding, the output and the count.
template <typename From, typename To>
PreparedKernel PrepareRecoding(const char* op, const Problem& problem, bool is_signed,
                               void (*convert)(const From*, Coding, To*, int64_t)) {
  const ops::StridedLoop loop = ops::StridedLoop::Elementwise(problem);
  PreparedKernel plain = ops::FindOperator(op).reference(problem);
  if (loop.steps()[0] != 1 || loop.steps()[1] != 1) return plain;
  return {[=, threads = problem.threads](const Arguments& arguments) {
    const Coding coding{*arguments.input<float>(1), *arguments.input<float>(2), is_signed};
    if (!ops::IsZeroPoint(coding.zero)) return plain.run(arguments);
    loop.ParallelRuns(threads, [&](const RunOffsets& at, int64_t count) {
      convert(arguments.input<From>(0) + at[1], coding, arguments.output<To>() + at[0], count);
    });
  }};
}

PreparedKernel PrepareQuantizedAdd(const Problem& problem) {
  const ops::StridedLoop loop = ops::StridedLoop::Elementwise(problem);
  if (loop.steps()[0] != 1 || loop.steps()[1] != 1 || loop.steps()[2] != 1) {
    return ops::FindOperator("quantized_add").reference(problem);
  }
  const auto get = [&](const char* name) {
    return static_cast<float>(problem.attributes.GetFloat(name));
  };
  const std::array codings = {Coding{get("a_scale"), get("a_zero"), IsSigned(problem.input(0))},
                              Coding{get("b_scale"), get("b_zero"), IsSigned(problem.input(1))},
                              Coding{1, get("zero"), IsSigned(problem.output())}};
  return {[=, add = Simd().integers->add, threads = problem.threads](const Arguments& arguments) {
    loop.ParallelRuns(threads, [&](const RunOffsets& at, int64_t count) {
      add(arguments.input<uint8_t>(0) + at[1], arguments.input<uint8_t>(1) + at[2], codings.data(),
          arguments.output<uint8_t>() + at[0], count);
    });
  }};
}

}  // namespace

void AddCoding(KernelList& list) {
  list.AddForAnyType("quantize", "integers", SupportsOneCoding, [](const Problem& problem) {
    return PrepareRecoding("quantize", problem, IsSigned(problem.output()),
                           Simd().integers->quantize);
  });
  list.AddForAnyType("dequantize", "integers", SupportsOneCoding, [](const Problem& problem) {
    return PrepareRecoding("dequantize", problem, IsSigned(problem.input(0)),
                           Simd().integers->dequantize);
  });
  list.AddForAnyType("quantized_add", "integers", AnyStrides, PrepareQuantizedAdd);
}

}  // namespace infini::cpu
