// matmul and get_rows on encoded weights.
#include "infini/ops/bad_data.h"
#include "infini/ops/schemas/matmul.h"
#include "kernels/cuda/operators/batched_product.h"
#include "kernels/cuda/operators/stored_weights.h"

namespace infini::cuda {
namespace {

using schema::GetRows;
using schema::MatMul;

constexpr DataType kWide = DataType::kFloat32;

PreparedKernel PrepareFewRows(const Problem& problem, const ops::MatMulLayouts& layouts) {
  const WeightOperand weight(problem, MatMul::kWeightInputs);
  EncodedGemvCall prepared{};
  prepared.rows = static_cast<int>(layouts.output.count() / weight.form().rows);
  prepared.activation = ActivationOf(problem);
  const size_t last = layouts.output.rank() - 1;
  for (int row = 0; row < prepared.rows; ++row) {
    prepared.a_offsets[row] = layouts.a.WithoutAxis(last).OffsetOf(row);
    prepared.residual_offsets[row] = layouts.residual.WithoutAxis(last).OffsetOf(row);
  }
  const auto run = [prepared, weight](const Arguments& arguments) {
    EncodedGemvCall call = prepared;
    call.weight = weight.In(arguments);
    call.a = arguments.input<float>(MatMul::kA);
    call.bias = arguments.input<float>(MatMul::kBias);
    call.residual = arguments.input<float>(MatMul::kResidual);
    call.output = arguments.output<float>();
    LaunchEncodedGemv(call, arguments.stream);
  };
  return {.run = run, .name = "few_rows.cuda"};
}

// The library's product, with factors of one type. A weight that is stored in another is widened
// to it in the workspace.
class ManyRows {
 public:
  ManyRows(const Problem& problem, const ops::MatMulLayouts& layouts, DataType factor_type)
      : weight_(problem, MatMul::kWeightInputs),
        factor_type_(factor_type),
        product_(FormOf(problem, layouts), problem.allows_tf32) {
    const StoredWeight& stored = weight_.form();
    product_offset_ = scratch_.Reserve(product_.workspace_bytes());
    if (stored.values.type != factor_type)
      weight_offset_ = Reserve({stored.rows, stored.depth}, factor_type);
    if (factor_type == kWide) return;
    rows_ = RowsAlong(layouts.a.rank() - 1, {Layout::Dense(layouts.a.shape), layouts.a});
    rounded_offset_ = Reserve(layouts.a.shape, factor_type);
    if (scales_rows()) PrepareUnscaling(problem, layouts);
  }

  size_t workspace_bytes() const { return scratch_.bytes(); }
  std::string_view kernel_name() const {
    const bool is_rounded = factor_type_ != kWide && product_.has_library();
    return is_rounded ? "cublaslt_16bit.cuda" : product_.kernel_name();
  }

  void operator()(const Arguments& arguments) const {
    void* const workspace = arguments.workspace;
    ProductData data{.a = arguments.inputs[MatMul::kA],
                     .b = arguments.inputs[MatMul::kB],
                     .addend = arguments.inputs[MatMul::kResidual],
                     .bias = arguments.inputs[MatMul::kBias],
                     .output = arguments.outputs[0]};
    if (weight_offset_) {
      const Target wide{At(workspace, *weight_offset_), factor_type_};
      LaunchWidening({weight_.In(arguments), {}, weight_.form().rows, wide, nullptr},
                     arguments.stream);
      data.b = wide.data;
    }
    auto* factors = static_cast<float*>(At(workspace, factors_offset_));
    if (factor_type_ != kWide) {
      const Target rounded{At(workspace, rounded_offset_), factor_type_};
      LaunchRounding({rows_, arguments.input<float>(MatMul::kA), rounded, factors},
                     arguments.stream);
      data.a = rounded.data;
    }
    if (!unscaling_) return product_.Run(data, At(workspace, product_offset_), arguments.stream);

    void* sums = At(workspace, sums_offset_);
    product_.Run({data.a, data.b, nullptr, nullptr, sums}, At(workspace, product_offset_),
                 arguments.stream);
    unscaling_->Run(data.output, {sums, factors, data.addend != nullptr ? data.addend : data.bias},
                    arguments.stream);
    if (late_bias_) late_bias_->Run(data.output, {data.output, data.bias}, arguments.stream);
  }

 private:
  // The range of float16 is too small for float32's rows as they are.
  bool scales_rows() const { return factor_type_ == DataType::kFloat16; }

  BatchedProduct::Form FormOf(const Problem& problem, const ops::MatMulLayouts& layouts) const {
    BatchedProduct::Form form{factor_type_, kWide, layouts.a, layouts.b, layouts.output};
    if (factor_type_ != kWide) form.a = Layout::Dense(form.a.shape);
    if (scales_rows()) return form;
    if (problem.has_input(MatMul::kResidual)) form.addend = layouts.residual;
    form.has_bias = problem.has_input(MatMul::kBias);
    form.activation = ActivationOf(problem);
    return form;
  }

  size_t Reserve(const Sizes& shape, DataType dtype) {
    return scratch_.Reserve(ops::ByteSize(Layout::Dense(shape).count(), dtype));
  }

  void PrepareUnscaling(const Problem& problem, const ops::MatMulLayouts& layouts) {
    const Operand output{kWide, layouts.output};
    Sizes per_row = output.shape();
    per_row.back() = 1;
    factors_offset_ = Reserve(per_row, kWide);
    sums_offset_ = Reserve(output.shape(), kWide);
    const Operand bias{kWide, Layout::Dense({output.shape().back()})};
    const bool has_residual = problem.has_input(MatMul::kResidual);
    const bool has_both = has_residual && problem.has_input(MatMul::kBias);
    unscaling_.emplace(MapKind::kMultiplyAdd, output,
                       std::vector<Operand>{output,
                                            {kWide, Layout::Dense(per_row)},
                                            has_residual ? Operand{kWide, layouts.residual} : bias},
                       has_both ? Activation{} : ActivationOf(problem));
    if (has_both)
      late_bias_.emplace(MapKind::kEpilogue, output, std::vector{output, bias},
                         ActivationOf(problem));
  }

  WeightOperand weight_;
  DataType factor_type_;
  BatchedProduct product_;
  Rows rows_{};
  std::optional<Map> unscaling_;
  std::optional<Map> late_bias_;
  Scratch scratch_;
  size_t product_offset_ = 0;
  std::optional<size_t> weight_offset_;
  size_t rounded_offset_ = 0;
  size_t factors_offset_ = 0;
  size_t sums_offset_ = 0;
};

PreparedKernel PrepareEncodedMatMul(bool may_round, const Problem& problem) {
  const ops::MatMulLayouts layouts(problem);
  if (layouts.output.count() / layouts.output.shape.back() <= kMaxGemvRows)
    return PrepareFewRows(problem, layouts);
  const DataType stored = problem.input(MatMul::kB).dtype;
  const DataType rounded = IsFloat(stored) ? stored : DataType::kBFloat16;
  const ManyRows product(problem, layouts, may_round ? rounded : kWide);
  return {
      .run = product, .workspace_bytes = product.workspace_bytes(), .name = product.kernel_name()};
}

PreparedKernel PrepareGetRows(const Problem& problem) {
  const WeightOperand weight(problem, GetRows::kWeightInputs);
  const std::optional<Operand>& indices = problem.inputs[GetRows::kIndices];
  const auto run = [weight, index_type = indices ? indices->dtype : DataType::kInt64,
                    count = indices ? indices->layout.count()
                                    : weight.form().rows](const Arguments& arguments) {
    LaunchWidening({weight.In(arguments),
                    {arguments.inputs[GetRows::kIndices], index_type},
                    count,
                    {arguments.outputs[0], kWide},
                    arguments.finding},
                   arguments.stream);
  };
  return {run, 0, [](const ops::Finding& found) { ops::RefuseIndex(found.value, found.limit); }};
}

Support SupportsGetRows(const Signature& signature) {
  return {std::vector(GetRows::kIndices + 1, Access::kDense),
          {Access::kDense},
          PackingsOf(signature, GetRows::kWeightInputs)};
}

Support SupportsEncodedMatMul(bool may_round, const Signature& signature) {
  if (signature.attributes.GetInt("k") == 0) return Support::Decline("needs a weight with values");
  if (may_round && signature.precision != ops::Precision::kMedium)
    return Support::Decline("needs the precision \"medium\"");
  Support support{std::vector(MatMul::kZeros + 1, Access::kDense),
                  {Access::kDense},
                  PackingsOf(signature, MatMul::kWeightInputs)};
  support.inputs[MatMul::kA] = support.inputs[MatMul::kResidual] = Access::kUnitLastStride;
  return support;
}

}  // namespace

void AddEncodedWeights(const KernelList& list) {
  list.Add(GetRows::kName, "widening", Types::kTuned, PrepareGetRows, SupportsGetRows,
           StoredEncodings());
  for (const bool may_round : {false, true}) {  // The later one is tried first.
    list.Add(MatMul::kName, may_round ? "encoded_16bit" : "encoded", Types::kTuned,
             std::bind_front(PrepareEncodedMatMul, may_round),
             std::bind_front(SupportsEncodedMatMul, may_round), StoredEncodings());
  }
}

}  // namespace infini::cuda
