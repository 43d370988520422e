#include "kernels/cuda/operators/batched_product.h"

#include <algorithm>
#include <utility>

#include "infini/ops/strides.h"
#include "infini/ops/substitute.h"

namespace infini::cuda {
namespace {

// The order of an Axis's strides.
enum ProductOperand : size_t { kOfOutput, kOfA, kOfB, kOfAddend };

struct Extent {
  int64_t size;
  int64_t stride;
};

// Whether the lines along `inner` are contiguous and do not overlap.
bool HasLines(Extent outer, Extent inner) {
  return (inner.size == 1 || inner.stride == 1) && (outer.size == 1 || outer.stride >= inner.size);
}

Extent RowsOf(const Layout& layout) {
  return {layout.shape[layout.rank() - 2], layout.strides[layout.rank() - 2]};
}
Extent ColumnsOf(const Layout& layout) { return {layout.shape.back(), layout.strides.back()}; }

bool GoesForward(const Layout& layout) {
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    if (layout.shape[axis] > 1 && layout.strides[axis] < 0) return false;
  }
  return true;
}

bool SuitsAsResult(const Layout& layout) {
  return GoesForward(layout) && HasLines(RowsOf(layout), ColumnsOf(layout));
}

bool SuitsAsFactor(const Layout& layout) {
  return SuitsAsResult(layout) ||
         (GoesForward(layout) && HasLines(ColumnsOf(layout), RowsOf(layout)));
}

// Whether the axis can be the rows of the matrices.
bool SuitsAsRows(const ops::LoopAxis& axis, const BatchedProduct::Form& form) {
  const auto rows = [&](ProductOperand operand) {
    return Extent{axis.size, axis.strides[operand]};
  };
  const Extent depth = ColumnsOf(form.a);
  return axis.strides[kOfB] == 0 && HasLines(rows(kOfOutput), ColumnsOf(form.output)) &&
         (HasLines(rows(kOfA), depth) || HasLines(depth, rows(kOfA))) &&
         (!form.addend || HasLines(rows(kOfAddend), ColumnsOf(*form.addend)));
}

// Removes the longest axis that suits, or gives one of size 1.
template <typename Suits>
ops::LoopAxis TakeLongest(Axes& axes, const Suits& suits) {
  const auto longest = std::ranges::max_element(
      axes, {}, [&](const auto& axis) { return suits(axis) ? axis.size : 0; });
  if (longest == axes.end() || !suits(*longest)) return {1, {}};
  const ops::LoopAxis taken = *longest;
  axes.erase(longest);
  return taken;
}

// Where the matrices of each call start, by ProductOperand.
std::vector<Layout> CallsAlong(const Axes& axes) {
  std::vector<Layout> layouts(ops::LoopAxis::kMaxOperands);
  for (const ops::LoopAxis& axis : axes) {
    for (size_t operand = 0; operand < layouts.size(); ++operand) {
      layouts[operand].shape.push_back(axis.size);
      layouts[operand].strides.push_back(axis.strides[operand]);
    }
  }
  return layouts;
}

}  // namespace

BatchedProduct BatchedProduct::MostFused(const Form& form, bool allows_tf32) {
  if (LibraryHasActivation(form.activation, form.input_type)) {
    BatchedProduct whole(form, allows_tf32, Fused::kActivation);
    if (whole.library_) return whole;
  }
  BatchedProduct usual(form, allows_tf32, Fused::kAddends);
  // Not every release of a library adds a bias where the types differ.
  if (usual.library_ || !form.has_bias || form.input_type == form.output_type) return usual;
  return {form, allows_tf32, Fused::kNothing};
}

BatchedProduct::BatchedProduct(Form form, bool allows_tf32, Fused fused) {
  if (fused != Fused::kActivation) SplitOffEpilogue(form, fused);
  a_ = StageFactor(form.a, form.input_type);
  b_ = StageFactor(form.b, form.input_type);
  StageResult(form);
  calls_ = CallsAlong(Arrange(form));

  // A library leaves out a term whose factor is 0, and with it any NaN.
  suits_library_ =
      product_.depth > 0 && product_.alpha != 0 && (!product_.has_addend || product_.beta != 0);
  if (suits_library_) library_ = PrepareLibraryProduct(product_, allows_tf32);
  if (library_) library_offset_ = scratch_.Reserve(library_->workspace_bytes);
}

void BatchedProduct::SplitOffEpilogue(Form& form, Fused fused) {
  const Activation activation = std::exchange(form.activation, {});
  const Operand output{form.output_type, form.output};
  // In float16, the sums could overflow where their activation does not.
  const bool needs_range = output.dtype == DataType::kFloat16 && !CommutesWithRounding(activation);
  if (fused == Fused::kAddends && !needs_range) {
    if (activation.function != Unary::kNone)
      epilogue_.emplace(MapKind::kActivation, output, std::vector{output}, activation);
    return;
  }
  const Operand sums{DataType::kFloat32, Layout::Dense(output.shape())};
  const Operand bias{output.dtype, Layout::Dense({output.shape().back()})};
  const Operand addend{output.dtype, form.addend.value_or(Layout{})};
  epilogue_.emplace(MapKind::kEpilogue, output, std::vector{sums, bias, addend}, activation,
                    form.addend ? form.beta : 1);
  sums_offset_ = scratch_.Reserve(ops::ByteSize(sums.layout.count(), sums.dtype));
  form.output_type = sums.dtype;
  form.output = sums.layout;
  form.addend.reset();
  form.has_bias = false;
}

std::optional<BatchedProduct::Staged> BatchedProduct::StageFactor(Layout& layout, DataType dtype) {
  if (layout.count() == 0 || SuitsAsFactor(layout)) return std::nullopt;
  Layout distinct = layout;  // A matrix that is repeated is copied once.
  for (size_t axis = 0; axis + 2 < layout.rank(); ++axis) {
    if (layout.strides[axis] == 0) distinct.shape[axis] = 1;
  }
  const Layout dense = Layout::Dense(distinct.shape);
  layout = dense.BroadcastTo(layout.shape);
  return Staged{Copy(dtype, distinct, dense),
                scratch_.Reserve(ops::ByteSize(dense.count(), dtype))};
}

void BatchedProduct::StageResult(Form& form) {
  if (!SuitsAsResult(form.output)) {
    const Layout dense = Layout::Dense(form.output.shape);
    output_ = {Copy(form.output_type, dense, form.output),
               scratch_.Reserve(ops::ByteSize(dense.count(), form.output_type))};
    form.output = dense;
  }
  if (form.addend && !SuitsAsResult(*form.addend)) {
    addend_to_output_.emplace(form.output_type, *form.addend, form.output);
    form.addend = form.output;
  }
}

Axes BatchedProduct::Arrange(const Form& form) {
  // The rows count as one more batch axis, along which b repeats, so that they merge with others.
  const size_t last = form.output.rank() - 1;
  const Layout addend = form.addend.value_or(Nowhere(form.output.shape));
  const Layout b_starts = Joined(form.b.Axes(0, last - 1), Nowhere({RowsOf(form.output).size}));
  Axes axes = ops::CollapseAxes(
      {form.output.Axes(0, last), form.a.Axes(0, last), b_starts, addend.Axes(0, last)});
  const auto rows = TakeLongest(axes, [&](const auto& axis) { return SuitsAsRows(axis, form); });
  const auto batch = TakeLongest(axes, [](const auto&) { return true; });
  const auto steps = [&](ProductOperand operand, const Layout& layout) {
    return MatrixSteps{batch.strides[operand], rows.strides[operand], layout.strides[last]};
  };
  product_ = {.input_type = form.input_type,
              .output_type = form.output_type,
              .batch = batch.size,
              .rows = rows.size,
              .columns = form.output.shape[last],
              .depth = form.a.shape[last],
              .a = steps(kOfA, form.a),
              .b = {batch.strides[kOfB], form.b.strides[last - 1], form.b.strides[last]},
              .addend = steps(kOfAddend, addend),
              .output = steps(kOfOutput, form.output),
              .alpha = static_cast<float>(form.alpha),
              .beta = static_cast<float>(form.beta),
              .has_addend = form.addend.has_value(),
              .has_bias = form.has_bias,
              .activation = form.activation};
  return axes;
}

void BatchedProduct::Run(ProductData data, void* workspace, void* stream) const {
  if (sums_offset_) {
    void* sums = At(workspace, *sums_offset_);
    Multiply({data.a, data.b, nullptr, nullptr, sums}, workspace, stream);
    return epilogue_.value().Run(data.output, {sums, data.bias, data.addend}, stream);
  }
  Multiply(data, workspace, stream);
  if (epilogue_) epilogue_->Run(data.output, {data.output}, stream);
}

void BatchedProduct::Multiply(ProductData data, void* workspace, void* stream) const {
  const auto staged = [&](const std::optional<Staged>& factor, const void* given) -> const void* {
    if (!factor) return given;
    factor->copy.Run(given, At(workspace, factor->offset), stream);
    return At(workspace, factor->offset);
  };
  void* const result = data.output;
  data.a = staged(a_, data.a);
  data.b = staged(b_, data.b);
  if (output_) data.output = At(workspace, output_->offset);
  if (addend_to_output_) {
    addend_to_output_->Run(data.addend, data.output, stream);
    data.addend = data.output;
  }

  for (int64_t call = 0; call < calls_[kOfOutput].count(); ++call) {
    const auto at = [&](ProductOperand operand) { return calls_[operand].OffsetOf(call); };
    const ProductData part{ops::Advance(data.a, product_.input_type, at(kOfA)),
                           ops::Advance(data.b, product_.input_type, at(kOfB)),
                           ops::Advance(data.addend, product_.output_type, at(kOfAddend)),
                           data.bias,
                           ops::Advance(data.output, product_.output_type, at(kOfOutput))};
    if (library_ && library_->run(part, At(workspace, library_offset_), stream)) continue;
    if (suits_library_) ops::NoteSubstitute(kTiledName);
    LaunchTiledProduct(product_, part, stream);
  }

  if (output_) output_->copy.Run(data.output, result, stream);
}

PreparedKernel PrepareProduct(const BatchedProduct::Form& form, bool allows_tf32) {
  const BatchedProduct product(form, allows_tf32);
  const auto run = [product](const Arguments& arguments) {
    const void* const* inputs = arguments.inputs;
    product.Run({.a = inputs[0],
                 .b = inputs[1],
                 .addend = inputs[3],
                 .bias = inputs[2],
                 .output = arguments.outputs[0]},
                arguments.workspace, arguments.stream);
  };
  return {.run = run, .workspace_bytes = product.workspace_bytes(), .name = product.kernel_name()};
}

}  // namespace infini::cuda
