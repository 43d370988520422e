// matmul and conv in float64 and in integers. Each task packs one panel of B, and the epilogue is a
// pass of its own.
#include <cstring>

#include "base/arithmetic.h"
#include "infini/ops/scratch.h"
#include "kernels/cpu/convolution/padded_input.h"
#include "kernels/cpu/gemm/matrix_product.h"
#include "kernels/cpu/kernels.h"
#include "ops/elementwise/program.h"
#include "ops/host/parallel.h"

namespace infini::cpu {
namespace {

// Null if there is none.
auto TypedKernelFor(rt::DataType dtype) -> void (*)(const TypedStrip&) {
  const TypedGemmKernels& kernels = *Simd().typed_gemm;
  if (dtype == rt::DataType::kFloat64) return kernels.of_float64;
  if (!IsInteger(dtype) || SizeOf(dtype) < 4) return nullptr;
  return SizeOf(dtype) == 4 ? kernels.of_32_bits : kernels.of_64_bits;
}

class TypedGemm {
 public:
  // B's depth runs over the places of `b_taps`, and from each on with the shape's depth step.
  TypedGemm(GemmShape shape, Layout b_taps, rt::DataType dtype, int threads)
      : shape_(std::move(shape)),
        b_taps_(std::move(b_taps)),
        dtype_(dtype),
        threads_(threads),
        row_starts_({shape_.rows}, ops::StridedLoop::Walk::kRowMajor),
        width_(Simd().typed_gemm->panel_bytes / static_cast<int64_t>(SizeOf(dtype))) {
    for (const Segment& segment : shape_.segments) {
      depth_ += segment.depth;
    }
  }

  size_t workspace_bytes() const { return panel_bytes() * threads_; }

  void Run(const void* a, const void* b, void* output, void* workspace) const {
    const int64_t panels = CeilDivide(shape_.columns, width_);
    const int64_t per_product = CeilDivide(row_starts_.count(), kBlockRows) * panels;
    const int64_t cost = 1 + std::min(row_starts_.count(), kBlockRows) * depth_;
    const auto compute = [&](int64_t begin, int64_t end, int worker) {
      void* panel = static_cast<std::byte*>(workspace) + worker * panel_bytes();
      for (int64_t task = begin; task < end; ++task) {
        const int64_t product = task / per_product;
        const int64_t column = task % panels * width_;
        const int64_t columns = std::min(width_, shape_.columns - column);
        const GemmShape::Batch& batch = shape_.batch;
        Pack(ops::Advance(b, dtype_, batch.b.OffsetOf(product) + column * shape_.b_column_step),
             columns, panel);
        Multiply(ops::Advance(a, dtype_, batch.a.OffsetOf(product)),
                 task % per_product / panels * kBlockRows, panel, columns,
                 ops::Advance(output, dtype_, batch.output.OffsetOf(product) + column));
      }
    };
    ops::ParallelRanges(threads_, shape_.batch.output.count() * per_product, cost, compute);
  }

 private:
  static constexpr int64_t kBlockRows = 144;

  size_t panel_bytes() const { return ops::ByteSize(CheckedMultiply(depth_, width_), dtype_); }

  void Pack(const void* b, int64_t columns, void* panel) const {
    if (depth_ == 0) return;
    if (columns < width_) std::memset(panel, 0, panel_bytes());
    const int64_t rows = depth_ / b_taps_.count();
    for (int64_t tap = 0; tap < b_taps_.count(); ++tap) {
      CopyKernelFor(dtype_)({ops::Advance(b, dtype_, b_taps_.OffsetOf(tap)), shape_.b_depth_step,
                             shape_.b_column_step, ops::Advance(panel, dtype_, tap * rows * width_),
                             width_, 1, rows, columns});
    }
  }

  void Multiply(const void* a, int64_t first_row, const void* panel, int64_t columns,
                void* output) const {
    std::array<const void*, kBlockRows> rows;
    int64_t count = 0;
    row_starts_.ForEachElement(
        first_row, std::min(first_row + kBlockRows, row_starts_.count()),
        [&](const auto& at) { rows[count++] = ops::Advance(a, dtype_, at[0]); });
    TypedKernelFor(dtype_)(
        {rows.data(), count, shape_.segments.data(), std::ssize(shape_.segments), panel, columns,
         ops::Advance(output, dtype_, first_row * shape_.output_pitch), shape_.output_pitch});
  }

  GemmShape shape_;
  Layout b_taps_;
  rt::DataType dtype_;
  int threads_;
  ops::StridedLoop row_starts_;
  int64_t width_;
  int64_t depth_ = 0;
};

// activation(alpha * product + bias + beta * residual), where the inputs lie as those of matmul.
// Empty if that is the product.
std::optional<FinishingPass> TypedEpilogue(const Problem& problem, const Layout& bias_layout,
                                           double alpha, double beta) {
  using enum schema::MatMul::Input;
  const rt::DataType dtype = problem.output().dtype;
  if (alpha == 1 && !problem.has_input(kBias) && !problem.has_input(kResidual) &&
      problem.attributes.GetString("activation").empty()) {
    return std::nullopt;
  }
  // The product stands in for what is omitted.
  const std::vector<ops::Operand> operands = {
      problem.output(),
      problem.has_input(kBias) ? ops::Operand{dtype, bias_layout} : problem.output(),
      problem.inputs[kResidual].value_or(problem.output())};
  return FinishingPass(problem, {}, operands, [&](const ops::Expressions& terms) {
    const auto scaled = [&](const ops::Expression& x, double factor) {
      const rt::DataType type = IsFloat(dtype) ? dtype : rt::DataType::kInt64;
      return factor == 1 ? x : x * x.Scalar(type, factor).Cast(dtype);
    };
    ops::Expression sum = scaled(terms[0], alpha);
    if (problem.has_input(kBias)) sum = sum + terms[1];
    return problem.has_input(kResidual) ? sum + scaled(terms[2], beta) : sum;
  });
}

// The product goes to the workspace if there is an epilogue, since the residual may be the output.
PreparedKernel PrepareTypedProduct(const Problem& problem, const TypedGemm& gemm,
                                   const std::optional<PaddedInput>& padded,
                                   const std::optional<FinishingPass>& epilogue) {
  using enum schema::MatMul::Input;
  const rt::DataType dtype = problem.output().dtype;
  ops::Scratch scratch;
  scratch.Reserve(gemm.workspace_bytes());
  const size_t input_place =
      scratch.Reserve(padded ? ops::Span({dtype, padded->layout()}).bytes : 0);
  const size_t product_place = scratch.Reserve(epilogue ? ops::Span(problem.output()).bytes : 0);
  const auto run = [=, begin = ops::Span(problem.output()).begin](const Arguments& arguments) {
    auto* workspace = static_cast<std::byte*>(arguments.workspace);
    if (padded) padded->Fill(arguments.inputs[kA], workspace + input_place);
    void* product = epilogue ? workspace + product_place - begin : arguments.outputs[0];
    gemm.Run(padded ? workspace + input_place : arguments.inputs[kA], arguments.inputs[kB], product,
             workspace);
    const auto term = [&](size_t input) {
      return arguments.inputs[input] != nullptr ? arguments.inputs[input] : product;
    };
    if (epilogue) epilogue->Run({product, term(kBias), term(kResidual)}, arguments);
  };
  return {run, scratch.bytes()};
}

PreparedKernel PrepareTypedMatMul(const Problem& problem) {
  const TypedGemm gemm(GemmShapeOf(ops::MatMulLayouts(problem)), {}, problem.output().dtype,
                       problem.threads);
  const Layout bias = problem.inputs[schema::MatMul::kBias].value_or(ops::Operand{}).layout;
  return PrepareTypedProduct(problem, gemm, std::nullopt,
                             TypedEpilogue(problem, bias, problem.attributes.GetFloat("alpha"),
                                           problem.attributes.GetFloat("beta")));
}

PreparedKernel PrepareTypedConv(const Problem& problem) {
  const ops::Operand& input = problem.input(schema::Conv::kInput);
  const Layout& weight = problem.input(schema::Conv::kWeight).layout;
  const int64_t groups = problem.attributes.GetInt("groups");
  const int64_t group_outputs = weight.shape[0] / groups;
  const ops::Window window(problem, ops::SpatialAxes(weight).shape);
  std::optional<PaddedInput> padded;
  if (!CanReadInPlace(input.layout, window)) padded.emplace(input, window, problem.threads);
  const Layout& source = padded ? padded->layout() : input.layout;
  const auto per_group = [&](int64_t step) { return Layout{{groups}, {step}}; };
  const TypedGemm gemm({.rows = WindowStarts(source, window),
                        .segments = WindowSegments(source, window, weight.shape[1]),
                        .columns = group_outputs,
                        .output_pitch = problem.output().layout.PixelPitch(),
                        .residual_pitch = 0,
                        .batch = {.a = per_group(weight.shape[1]),
                                  .b = per_group(group_outputs * weight.strides[0]),
                                  .output = per_group(group_outputs),
                                  .residual = {}},
                        .b_depth_step = weight.strides[1],
                        .b_column_step = weight.strides[0]},
                       ops::SpatialAxes(weight), input.dtype, problem.threads);
  const Layout bias = ops::ChannelListLayout(problem.output().shape(), 1);
  return PrepareTypedProduct(problem, gemm, padded, TypedEpilogue(problem, bias, 1, 1));
}

Support SupportsTyped(Access input, Access output, const Signature& signature) {
  if (TypedKernelFor(signature.outputs[0].dtype) == nullptr)
    return Support::Decline("needs float64, or integers of 32 or 64 bits");
  return {.inputs = {input, Access::kAnyStrides, Access::kDense, input}, .outputs = {output}};
}

}  // namespace

void AddTypedProducts(KernelList& list) {
  list.AddForAnyType(schema::MatMul::kName, "typed_gemm",
                     std::bind_front(SupportsTyped, Access::kUnitLastStride, Access::kDense),
                     PrepareTypedMatMul);
  list.AddForAnyType(schema::Conv::kName, "typed_gemm",
                     std::bind_front(SupportsTyped, Access::kAnyStrides, Access::kChannelsLast),
                     PrepareTypedConv);
}

}  // namespace infini::cpu
