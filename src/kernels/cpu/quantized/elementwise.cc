// Elementwise operators on quantised values with one scale and one zero point.
#include <array>

#include "infini/ops/registry.h"
#include "infini/ops/schemas/quantization.h"
#include "kernels/cpu/elementwise/map.h"
#include "kernels/cpu/kernels.h"
#include "ops/host/strided_loop.h"
#include "ops/quantization/int8.h"

namespace infini::cpu {
namespace {

using RunOffsets = ops::StridedLoop::Offsets;

bool IsSigned(const ops::Operand& bytes) { return bytes.dtype == rt::DataType::kInt8; }

Support SupportsPerTensor(const Signature& signature) {
  using enum schema::Quantization::Input;
  const rt::DataType dtype = signature.inputs[kInput].value().dtype;
  if (dtype != rt::DataType::kFloat32 && !ops::Is8BitInteger(dtype))
    return Support::Decline("needs int8 or uint8");
  for (const size_t input : {kScale, kZero}) {
    const std::optional<ops::Dims>& shape = signature.inputs[input].value().shape;
    if (!shape || !std::ranges::all_of(*shape, [](const ops::Dim& size) { return size == 1; })) {
      return Support::Decline("needs one scale and one zero point");
    }
  }
  return {};
}

// `convert` takes the input, the quantization, the output and the count.
template <typename From, typename To>
PreparedKernel PrepareConversionOfIntegers(const char* op, const Problem& problem, bool is_signed,
                                           void (*convert)(const From*, QuantizationParameters, To*,
                                                           int64_t)) {
  const ops::StridedLoop loop = ops::StridedLoop::Elementwise(problem);
  PreparedKernel plain = PrepareMap(op, problem);
  if (loop.steps()[0] != 1 || loop.steps()[1] != 1) return plain;
  return {[=, threads = problem.threads](const Arguments& arguments) {
    const QuantizationParameters quantization{*arguments.input<float>(1),
                                              *arguments.input<float>(2), is_signed};
    if (!ops::IsZeroPoint(quantization.zero)) return plain.run(arguments);
    loop.ParallelRuns(threads, [&](const RunOffsets& at, int64_t count) {
      convert(arguments.input<From>(0) + at[1], quantization, arguments.output<To>() + at[0],
              count);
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
  const std::array parameters = {
      QuantizationParameters{get("a_scale"), get("a_zero"), IsSigned(problem.input(0))},
      QuantizationParameters{get("b_scale"), get("b_zero"), IsSigned(problem.input(1))},
      QuantizationParameters{1, get("zero"), IsSigned(problem.output())}};
  return {[=, add = Simd().integers->add, threads = problem.threads](const Arguments& arguments) {
    loop.ParallelRuns(threads, [&](const RunOffsets& at, int64_t count) {
      add(arguments.input<uint8_t>(0) + at[1], arguments.input<uint8_t>(1) + at[2],
          parameters.data(), arguments.output<uint8_t>() + at[0], count);
    });
  }};
}

}  // namespace

void AddQuantizedElementwise(KernelList& list) {
  list.AddForAnyType("quantize", "integers", SupportsPerTensor, [](const Problem& problem) {
    return PrepareConversionOfIntegers("quantize", problem, IsSigned(problem.output()),
                                       Simd().integers->quantize);
  });
  list.AddForAnyType("dequantize", "integers", SupportsPerTensor, [](const Problem& problem) {
    return PrepareConversionOfIntegers("dequantize", problem, IsSigned(problem.input(0)),
                                       Simd().integers->dequantize);
  });
  list.AddForAnyType("quantized_add", "integers", AnyStrides, PrepareQuantizedAdd);
}

}  // namespace infini::cpu
