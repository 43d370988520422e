#include "ops/defs/matmul.h"

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/matrix_product.h"

namespace infini::cpu {
namespace {

enum Input : size_t { kA, kB, kBias, kResidual };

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

// The first of the output's leading axes from which on all can count as rows of one product.
// That needs one B for all of them, and one pitch for the residual.
size_t FirstRowAxis(const ops::MatMulLayouts& layouts) {
  const size_t column_axis = layouts.output.rank() - 1;
  size_t first = column_axis - 1;
  while (first > 0 && layouts.b.strides[first - 1] == 0) {
    const ops::StridedLoop residual_rows({layouts.residual.Axes(first - 1, column_axis)},
                                         ops::StridedLoop::Walk::kRowMajor);
    if (residual_rows.run_length() != residual_rows.count()) break;
    --first;
  }
  return first;
}

PreparedKernel PrepareMatMul(const Problem& problem) {
  const ops::MatMulLayouts layouts(problem);
  const size_t column_axis = layouts.output.rank() - 1;
  const size_t first_row_axis = FirstRowAxis(layouts);
  const ops::StridedLoop residual_rows({layouts.residual.Axes(first_row_axis, column_axis)},
                                       ops::StridedLoop::Walk::kRowMajor);
  const GemmShape shape{
      .rows = layouts.a.Axes(first_row_axis, column_axis),
      .segments = {{0, layouts.a.shape[column_axis]}},
      .columns = layouts.output.shape[column_axis],
      .output_pitch = layouts.output.shape[column_axis],
      .residual_pitch = residual_rows.steps()[0],
      .batch = {.a = layouts.a.Axes(0, first_row_axis),
                .b = layouts.b.Axes(0, first_row_axis),
                .output = layouts.output.Axes(0, first_row_axis),
                .residual = layouts.residual.Axes(0, first_row_axis)},
      .alpha = static_cast<float>(problem.attributes.GetFloat("alpha")),
      .beta = static_cast<float>(problem.attributes.GetFloat("beta")),
      .b_is_packed = problem.input(kB).packed,
      .b_type = FloatTypeOf(problem.input(kB).dtype),
      .b_depth_step = layouts.b.strides[column_axis - 1],
      .b_column_step = layouts.b.strides[column_axis],
  };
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
  list.AddWidening("matmul", "gemm", SupportsMatMul, PrepareMatMul, {kB});
}

}  // namespace infini::cpu
