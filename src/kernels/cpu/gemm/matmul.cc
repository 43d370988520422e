#include "infini/ops/schemas/matmul.h"

#include "kernels/cpu/gemm/matrix_product.h"
#include "kernels/cpu/kernels.h"

namespace infini::cpu {
namespace {

using enum schema::MatMul::Input;

rt::Buffer PackMatrix(const GemmTile* rounding, const ops::Tensor& matrix) {
  const Layout layout = Layout::Of(matrix);
  const int64_t depth = layout.shape[0];
  rt::Buffer packed(FloatBytes(PackedFloats(depth, layout.shape[1], rounding)));
  PackRows(matrix.data(), kFloat32, layout, 0, depth, AsFloats(packed));
  if (rounding != nullptr) RoundedPanels(depth, layout.shape[1]).Fill(*rounding, AsFloats(packed));
  return packed;
}

Support SupportsMatMul(const GemmTile* rounding, const Signature& signature) {
  Support support{.inputs = {Access::kUnitLastStride, Access::kAnyStrides, Access::kDense,
                             Access::kUnitLastStride},
                  .outputs = {Access::kDense}};
  const std::optional<ops::Dims>& b = signature.inputs[kB].value().shape;
  if (!b || b->size() != 2) return support;
  const std::optional<Sizes> sizes = ToSizes(*b);
  if (rounding != nullptr && sizes && !IsWorthRounding(*rounding, (*sizes)[0], (*sizes)[1]))
    return Support::Decline("is faster in float32 at these sizes");
  support.packings = {{kB, PanelFormat("matmul", rounding), std::bind_front(PackMatrix, rounding)}};
  return support;
}

bool MatMulGainsFromRounding(const GemmTile& tile, const Problem& problem) {
  const GemmShape shape = GemmShapeOf(ops::MatMulLayouts(problem));
  return IsWorthRounding(tile, shape.segments[0].depth, shape.columns) &&
         (problem.input(kB).packed || shape.rows.count() >= kRowsWorthRounding);
}

PreparedKernel PrepareMatMul(const GemmTile* rounding, const Problem& problem) {
  GemmShape shape = GemmShapeOf(ops::MatMulLayouts(problem));
  shape.rounding = rounding;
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
  KernelList::ForEachPrecision("gemm", {SupportsMatMul, PrepareMatMul, MatMulGainsFromRounding},
                               [&](auto family, const auto& supports, const auto& prepare) {
                                 list.AddWidening(schema::MatMul::kName, family, supports, prepare,
                                                  {kB});
                               });
}

}  // namespace infini::cpu
