// Selecting by index. One out of range is an error.
#include <cstring>

#include "ops/builtin.h"
#include "ops/defs/rules.h"
#include "ops/host/copy.h"
#include "ops/host/elements.h"

namespace infini::ops {
namespace {

// All gathers do this: for each position along the output's leading axes, read one index per
// indexed axis of the input, and copy the block of trailing axes that they select.
struct GatherForm {
  // Strides along the output's leading axes.
  Sizes input_strides;
  Sizes index_strides;
  Layout indexed_axes;
  int64_t index_step = 0;  // Between the indices of one position.
  Layout block = {};
};

PreparedKernel PrepareGatherForm(const Problem& problem, const GatherForm& form) {
  const Operand& output = problem.output();
  const Layout leading = output.layout.Axes(0, form.input_strides.size());
  const StridedLoop positions(
      {leading, {leading.shape, form.input_strides}, {leading.shape, form.index_strides}});
  const StridedCopy copy(output.dtype, form.block,
                         output.layout.Axes(leading.rank(), output.layout.rank()),
                         positions.count() == 1 ? problem.threads : 1);
  // The same walk, less the axes that only repeat an index.
  Layout distinct{leading.shape, form.index_strides};
  for (size_t axis = 0; axis < distinct.rank(); ++axis) {
    if (distinct.strides[axis] == 0) distinct.shape[axis] = 1;
  }

  return {[=, indices = StridedLoop({distinct}), dtype = output.dtype,
           index_type = problem.input(1).dtype,
           threads = problem.threads](const Arguments& arguments) {
    const auto block_offset = [&](int64_t index_offset) {
      int64_t offset = 0;
      for (size_t axis = 0; axis < form.indexed_axes.rank(); ++axis) {
        const int64_t size = form.indexed_axes.shape[axis];
        const auto index = LoadOne<int64_t>(index_type, arguments.inputs[1], index_offset);
        if (index < -size || index >= size) {
          Fail("index {} in indices is out of range for an axis of size {}", index, size);
        }
        offset += (index < 0 ? index + size : index) * form.indexed_axes.strides[axis];
        index_offset += form.index_step;
      }
      return offset;
    };
    // A bad index is found before anything is written.
    indices.ParallelElements(threads, 4, [&](const auto& offsets) { block_offset(offsets[0]); });
    positions.ParallelElements(threads, form.block.count() + 16, [&](const auto& offsets) {
      copy.Run(Advance(arguments.inputs[0], dtype, offsets[1] + block_offset(offsets[2])),
               Advance(arguments.outputs[0], dtype, offsets[0]));
    });
  }};
}

void GatherType(Inference& inference) {
  const DataType index_type = inference.dtype(1);
  if (!IsSignedInteger(index_type)) {
    Fail("indices must be signed integers, but are {}", NameOf(index_type));
  }
  inference.output().dtype = inference.dtype(0);
}

void GatherShape(Inference& inference) {
  const Dims& input = inference.shape(0);
  const Dims& indices = inference.shape(1);
  const auto axis =
      static_cast<ptrdiff_t>(ResolveAxis(inference.attributes.GetInt("axis"), input.size()));
  Dims& shape = inference.output().shape.emplace(input.begin(), input.begin() + axis);
  shape.insert(shape.end(), indices.begin(), indices.end());
  shape.insert(shape.end(), input.begin() + axis + 1, input.end());

  const std::optional<Dims>& values = inference.values(0);
  const std::optional<Sizes> numbers = inference.numbers(1);
  if (input.size() != 1 || !values || !numbers) return;
  const int64_t size = std::ssize(*values);
  Dims selected;
  for (const int64_t index : *numbers) {
    if (index < -size || index >= size) return;  // For the kernel to report.
    selected.push_back((*values)[index < 0 ? index + size : index]);
  }
  inference.output().values = std::move(selected);
}

PreparedKernel PrepareGather(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const size_t axis = ResolveAxis(problem.attributes.GetInt("axis"), input.rank());
  GatherForm form{.input_strides = input.Axes(0, axis).strides,
                  .index_strides = Sizes(axis, 0),
                  .indexed_axes = input.Axes(axis, axis + 1),
                  .block = input.Axes(axis + 1, input.rank())};
  for (const int64_t stride : problem.input(1).strides()) {
    form.input_strides.push_back(0);
    form.index_strides.push_back(stride);
  }
  return PrepareGatherForm(problem, form);
}

void GatherElementsShape(Inference& inference) {
  const Dims& input = inference.shape(0);
  const Dims& indices = inference.shape(1);
  const size_t indexed = ResolveAxis(inference.attributes.GetInt("axis"), input.size());
  bool fits = input.size() == indices.size();
  for (size_t axis = 0; fits && axis < input.size(); ++axis) {
    fits = axis == indexed || !IsKnownToExceed(indices[axis], input[axis]);
  }
  if (!fits) {
    Fail(
        "input is {} and indices is {}; indices needs the same rank, and may be larger only on "
        "axis {}",
        ToString(input), ToString(indices), indexed);
  }
  inference.output().shape = indices;
}

PreparedKernel PrepareGatherElements(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const size_t axis = ResolveAxis(problem.attributes.GetInt("axis"), input.rank());
  GatherForm form{input.strides, problem.input(1).strides(), input.Axes(axis, axis + 1)};
  form.input_strides[axis] = 0;
  return PrepareGatherForm(problem, form);
}

void GatherNdShape(Inference& inference) {
  const Dims& input = inference.shape(0);
  const Dims& indices = inference.shape(1);
  const int64_t batch_axes = inference.attributes.GetInt("batch_axes");
  const auto refuse = [&](const char* reason) {
    Fail("input is {} and indices is {}, with {} batch axes; {}", ToString(input),
         ToString(indices), batch_axes, reason);
  };
  if (batch_axes < 0 || batch_axes >= std::min(std::ssize(input), std::ssize(indices))) {
    refuse("both ranks must be higher than that");
  }
  for (int64_t axis = 0; axis < batch_axes; ++axis) {
    if (input[axis].Differs(indices[axis])) refuse("the batch sizes differ");
  }
  if (!indices.back().is_number()) return;
  const int64_t depth = indices.back().number();
  if (depth > std::ssize(input) - batch_axes) refuse("an index has too many entries");
  Dims& shape = inference.output().shape.emplace(indices.begin(), indices.end() - 1);
  shape.insert(shape.end(), input.begin() + batch_axes + depth, input.end());
}

PreparedKernel PrepareGatherNd(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const Layout& indices = problem.input(1).layout;
  const auto batch_axes = static_cast<size_t>(problem.attributes.GetInt("batch_axes"));
  const size_t block_axis = batch_axes + indices.shape.back();
  GatherForm form{.input_strides = input.Axes(0, batch_axes).strides,
                  .index_strides = indices.Axes(0, indices.rank() - 1).strides,
                  .indexed_axes = input.Axes(batch_axes, block_axis),
                  .index_step = indices.strides.back(),
                  .block = input.Axes(block_axis, input.rank())};
  while (form.input_strides.size() < form.index_strides.size()) {
    form.input_strides.push_back(0);
  }
  return PrepareGatherForm(problem, form);
}

}  // namespace

void DefineGathers(Definitions& definitions) {
  const auto define = [&](const char* name, const char* summary, const char* attribute,
                          Definition::Rule shape_rule, PrepareFunction reference) {
    definitions.push_back({
        .name = name,
        .summary = Format("{} A negative index counts from the end.", summary),
        .inputs = {{"input"}, {"indices"}},
        .attributes = {{attribute, 0}},
        .type_rule = GatherType,
        .shape_rule = std::move(shape_rule),
        .reference = std::move(reference),
    });
  };
  define("gather", "The slices along an axis at the indices, as numpy.take.", "axis", GatherShape,
         PrepareGather);
  define("gather_elements", "One element along an axis per index, as torch.gather.", "axis",
         GatherElementsShape, PrepareGatherElements);
  define("gather_nd", "The blocks whose coordinates lie along the last axis of indices.",
         "batch_axes", GatherNdShape, PrepareGatherNd);
}

}  // namespace infini::ops
