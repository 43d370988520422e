#include "infini/ops/schemas/matmul.h"

#include "kernels/cuda/operators/batched_product.h"

namespace infini::cuda {
namespace {

Support SupportsMatMul(const Signature& /*signature*/) {
  return {{Access::kAnyStrides, Access::kAnyStrides, Access::kDense}, {Access::kUnitLastStride}};
}

PreparedKernel PrepareMatMul(const Problem& problem) {
  const ops::MatMulLayouts layouts(problem);
  const DataType dtype = problem.output().dtype;
  return PrepareProduct(
      {.input_type = dtype,
       .output_type = dtype,
       .a = layouts.a,
       .b = layouts.b,
       .output = layouts.output,
       .addend = problem.has_input(schema::MatMul::kResidual) ? std::optional(layouts.residual)
                                                              : std::nullopt,
       .has_bias = problem.has_input(schema::MatMul::kBias),
       .alpha = problem.attributes.GetFloat("alpha"),
       .beta = problem.attributes.GetFloat("beta"),
       .activation = ActivationOf(problem)},
      problem.allows_tf32);
}

}  // namespace

void AddMatMul(const KernelList& list) {
  list.Add(schema::MatMul::kName, "product", Types::kTuned, PrepareMatMul, SupportsMatMul);
}

}  // namespace infini::cuda
