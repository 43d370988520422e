// Writing by index into a copy of the input. Updates apply in row-major order, so the last of
// several for one place wins.
#include <array>

#include "infini/ops/schemas/indexing.h"
#include "ops/builtin.h"
#include "ops/host/copy.h"
#include "ops/indexing/indexed_blocks.h"

namespace infini::schema {

Scatter::Merge Scatter::MergeOf(const ops::Attributes& attributes) {
  return static_cast<Merge>(
      ops::ChoiceOf(attributes, "reduction", {"none", "add", "mul", "max", "min"}));
}

}  // namespace infini::schema

namespace infini::ops {
namespace {

using Merge = schema::Scatter::Merge;

template <typename Wide>
Wide Merged(Merge merge, Wide old, Wide update) {
  switch (merge) {
    case Merge::kAdd: return Add(old, update);
    case Merge::kMultiply: return Multiply(old, update);
    case Merge::kMax: return Maximum(old, update);
    default: return Minimum(old, update);
  }
}

using BlockWriter = std::function<void(const void* updates, void* target)>;

BlockWriter WriterFor(Merge merge, DataType dtype, const Layout& updates, const Layout& target) {
  if (merge == Merge::kReplace) {
    return std::bind_front(&StridedCopy::Run, StridedCopy(dtype, updates, target, 1));
  }
  return WithWideType(dtype, [&]<typename Wide>(Wide) -> BlockWriter {
    return [=, loop = StridedLoop({target, updates})](const void* source, void* data) {
      loop.ParallelChunks(1, kChunk, [&](const StridedLoop::Offsets& at, int64_t count) {
        std::array<Wide, kChunk> values;
        std::array<Wide, kChunk> news;
        Load(dtype, data, at[0], loop.steps()[0], count, values.data());
        Load(dtype, source, at[1], loop.steps()[1], count, news.data());
        for (int64_t i = 0; i < count; ++i) {
          values[i] = Merged(merge, values[i], news[i]);
        }
        Store(dtype, data, at[0], loop.steps()[0], count, values.data());
      });
    };
  });
}

PreparedKernel PrepareScatterOf(const Problem& problem, const IndexedBlocks& blocks) {
  const Operand& output = problem.output();
  const Layout& updates = problem.input(schema::Scatter::kUpdates).layout;
  return {[=, dtype = output.dtype, index_type = problem.input(schema::Scatter::kIndices).dtype,
           copy =
               StridedCopy(output.dtype, problem.input(0).layout, output.layout, problem.threads),
           positions = BlockPositions(blocks, updates, StridedLoop::Walk::kRowMajor),
           write = WriterFor(schema::Scatter::MergeOf(problem.attributes), output.dtype,
                             blocks.BlockOf(updates), blocks.block)](const Arguments& arguments) {
    copy.Run(arguments.inputs[0], arguments.outputs[0]);
    positions.ForEachElement(0, positions.count(), [&](const StridedLoop::Offsets& at) {
      const int64_t block = at[1] + BlockOffset(blocks, index_type,
                                                arguments.inputs[schema::Scatter::kIndices], at[2]);
      write(Advance(arguments.inputs[schema::Scatter::kUpdates], dtype, at[0]),
            Advance(arguments.outputs[0], dtype, block));
    });
  }};
}

void ScatterType(Inference& inference) {
  IndexedType(inference);
  RequireSameType(inference, 0, 2);
  if (schema::Scatter::MergeOf(inference.attributes) != Merge::kReplace &&
      inference.dtype(0) == DataType::kString)
    Fail("strings can only be replaced, with no reduction");
}

void ScatterShape(Inference& inference, const std::optional<Dims>& updates) {
  if (updates) RequireShapeBeside(inference, schema::Scatter::kUpdates, *updates);
  inference.output().shape = inference.shape(0);
}

}  // namespace

void DefineScatters(Definitions& definitions) {
  definitions.push_back({
      .name = "scatter_elements",
      .summary = "input with updates merged in where gather_elements would read.",
      .inputs = schema::Scatter::Inputs(),
      .attributes = {{"axis", 0}, {"reduction", "none"}},
      .type_rule = ScatterType,
      .shape_rule =
          [](Inference& inference) { ScatterShape(inference, IndexedElementsShape(inference)); },
      .reference =
          [](const Problem& problem) {
            const Layout& output = problem.output().layout;
            const size_t axis = ResolveAxis(problem.attributes.GetInt("axis"), output.rank());
            return PrepareScatterOf(
                problem, IndexedBlocks::Elements(
                             output, problem.input(schema::Scatter::kIndices).layout, axis));
          },
      .is_internal = true,
      .moves_elements = true,
  });
  definitions.push_back({
      .name = "scatter_nd",
      .summary = "input with updates merged in where gather_nd would read.",
      .inputs = schema::Scatter::Inputs(),
      .attributes = {{"reduction", "none"}},
      .type_rule = ScatterType,
      .shape_rule =
          [](Inference& inference) {
            ScatterShape(inference, IndexedCoordinatesShape(inference, 0));
          },
      .reference =
          [](const Problem& problem) {
            return PrepareScatterOf(
                problem,
                IndexedBlocks::Coordinates(problem.output().layout,
                                           problem.input(schema::Scatter::kIndices).layout, 0));
          },
      .is_internal = true,
      .moves_elements = true,
  });
}

}  // namespace infini::ops
