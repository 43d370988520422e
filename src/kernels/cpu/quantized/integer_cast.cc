// Casts between float32 and the integers of quantised models.
#include "infini/ops/registry.h"
#include "kernels/cpu/kernels.h"
#include "ops/host/elements.h"
#include "ops/host/strided_loop.h"

namespace infini::cpu {
namespace {

// Null if there is none.
decltype(IntegerConversion::to_float) ConversionBetween(rt::DataType from, rt::DataType to) {
  const bool is_to_float = to == rt::DataType::kFloat32;
  if (!is_to_float && from != rt::DataType::kFloat32) return nullptr;
  const auto pick = [&](const IntegerConversion& both) {
    return is_to_float ? both.to_float : both.from_float;
  };
  switch (is_to_float ? from : to) {
    case rt::DataType::kInt8: return pick(Simd().integers->int8);
    case rt::DataType::kUInt8: return pick(Simd().integers->uint8);
    case rt::DataType::kInt32: return pick(Simd().integers->int32);
    default: return nullptr;
  }
}

Support SupportsIntegerCast(const Signature& signature) {
  if (ConversionBetween(signature.inputs[0].value().dtype, signature.outputs[0].dtype) != nullptr)
    return {};
  return Support::Decline("needs float32 and one of int8, uint8 and int32");
}

PreparedKernel PrepareIntegerCast(const Problem& problem) {
  const ops::StridedLoop loop = ops::StridedLoop::Elementwise(problem);
  if (loop.steps()[0] != 1 || loop.steps()[1] != 1)
    return ops::FindOperator("cast").reference(problem);
  const rt::DataType from = problem.input(0).dtype;
  const rt::DataType to = problem.output().dtype;
  return {[=, convert = ConversionBetween(from, to),
           threads = problem.threads](const Arguments& arguments) {
    loop.ParallelRuns(threads, [&](const ops::StridedLoop::Offsets& at, int64_t count) {
      convert(ops::Advance(arguments.inputs[0], from, at[1]),
              ops::Advance(arguments.outputs[0], to, at[0]), count);
    });
  }};
}

}  // namespace

void AddIntegerCasts(KernelList& list) {
  list.AddForAnyType("cast", "integers", SupportsIntegerCast, PrepareIntegerCast);
}

}  // namespace infini::cpu
