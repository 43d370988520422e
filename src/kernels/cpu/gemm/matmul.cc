#include "infini/ops/schemas/matmul.h"

#include "kernels/cpu/gemm/matrix_product.h"
#include "kernels/cpu/kernels.h"

namespace infini::cpu {
namespace {

using enum schema::MatMul::Input;

rt::Buffer PackMatrix(const ops::Tensor& matrix) {
  const Layout layout = Layout::Of(matrix);
  rt::Buffer packed(FloatBytes(PackedFloats(layout.shape[0], layout.shape[1])));
  PackRows(matrix.data(), kFloat32, layout, 0, layout.shape[0], AsFloats(packed));
  return packed;
}

Support SupportsMatMul(const Signature& signature) {
  Support support{.inputs = {Access::kUnitLastStride, Access::kAnyStrides, Access::kDense,
                             Access::kUnitLastStride},
                  .outputs = {Access::kDense}};
  const std::optional<ops::Dims>& b = signature.inputs[kB].value().shape;
  if (b && b->size() == 2) support.packings = {{kB, PanelFormat("matmul"), PackMatrix}};
  return support;
}

PreparedKernel PrepareMatMul(const Problem& problem) {
  GemmShape shape = GemmShapeOf(ops::MatMulLayouts(problem));
  shape.alpha = static_cast<float>(problem.attributes.GetFloat("alpha"));
  shape.beta = static_cast<float>(problem.attributes.GetFloat("beta"));
  shape.b_is_packed = problem.input(kB).packed;
  shape.b_type = FloatTypeOf(problem.input(kB).dtype);
  const MatrixProduct gemm(shape, Activation(problem.attributes), problem.threads);
  return {[gemm](const Arguments& arguments) {
            gemm.Run({arguments.input<float>(kA), arguments.inputs[kB],
                      arguments.input<float>(kBias), arguments.input<float>(kResidual),
                      arguments.output<float>(), static_cast<float*>(arguments.workspace)});
          },
          FloatBytes(gemm.workspace_floats())};
}

}  // namespace

void AddMatMul(KernelList& list) {
  list.AddWidening(schema::MatMul::kName, "gemm", SupportsMatMul, PrepareMatMul, {kB});
}

}  // namespace infini::cpu
