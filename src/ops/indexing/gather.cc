// Selecting by index. One out of range is an error.
#include "infini/ops/schemas/indexing.h"
#include "ops/builtin.h"
#include "ops/host/copy.h"
#include "ops/indexing/indexed_blocks.h"

namespace infini::ops {
namespace {

PreparedKernel PrepareGatherOf(const Problem& problem, const IndexedBlocks& blocks) {
  const Operand& output = problem.output();
  const StridedLoop positions =
      BlockPositions(blocks, output.layout, StridedLoop::Walk::kMemoryOrderOfFirst);
  const StridedCopy copy(output.dtype, blocks.block, blocks.BlockOf(output.layout),
                         positions.count() == 1 ? problem.threads : 1);
  // The same walk, less the axes that only repeat an index.
  Layout distinct{output.layout.Axes(0, blocks.index_strides.size()).shape, blocks.index_strides};
  for (size_t axis = 0; axis < distinct.rank(); ++axis) {
    if (distinct.strides[axis] == 0) distinct.shape[axis] = 1;
  }

  return {[=, indices = StridedLoop({distinct}), element_size = SizeOf(output.dtype),
           block_size = blocks.block.count(),
           index_type = problem.input(schema::Gather::kIndices).dtype,
           threads = problem.threads](const Arguments& arguments) {
    const auto block_offset = [&](int64_t index_offset) {
      return BlockOffset(blocks, index_type, arguments.inputs[schema::Gather::kIndices],
                         index_offset);
    };
    // A bad index is found before anything is written.
    indices.ParallelElements(threads, 4, [&](const auto& offsets) { block_offset(offsets[0]); });
    WithWordType(element_size, [&]<typename Word>(Word) {
      positions.ParallelElements(threads, block_size + 4, [&](const auto& offsets) {
        const Word* source = arguments.input<Word>(0) + offsets[1] + block_offset(offsets[2]);
        Word* target = arguments.output<Word>() + offsets[0];
        if (block_size == 1) {
          *target = *source;
        } else {
          copy.Run(source, target);
        }
      });
    });
  }};
}

void GatherShape(Inference& inference) {
  const Dims& input = inference.shape(0);
  const Dims& indices = inference.shape(schema::Gather::kIndices);
  const auto axis =
      static_cast<ptrdiff_t>(ResolveAxis(inference.attributes.GetInt("axis"), input.size()));
  Dims& shape = inference.output().shape.emplace(input.begin(), input.begin() + axis);
  shape.insert(shape.end(), indices.begin(), indices.end());
  shape.insert(shape.end(), input.begin() + axis + 1, input.end());

  const std::optional<Dims>& values = inference.values(0);
  const std::optional<Sizes> numbers = inference.numbers(schema::Gather::kIndices);
  if (input.size() != 1 || !values || !numbers) return;
  const int64_t size = std::ssize(*values);
  Dims selected;
  for (const int64_t index : *numbers) {
    if (index < -size || index >= size) return;  // For the kernel to report.
    selected.push_back((*values)[index < 0 ? index + size : index]);
  }
  inference.output().values = std::move(selected);
}

template <auto kBlocksOf>
PreparedKernel PrepareGatherAlongAxis(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const size_t axis = ResolveAxis(problem.attributes.GetInt("axis"), input.rank());
  return PrepareGatherOf(problem,
                         kBlocksOf(input, problem.input(schema::Gather::kIndices).layout, axis));
}

void GatherElementsShape(Inference& inference) {
  inference.output().shape = IndexedElementsShape(inference);
}

void GatherNdShape(Inference& inference) {
  inference.output().shape =
      IndexedCoordinatesShape(inference, inference.attributes.GetInt("batch_axes"));
}

PreparedKernel PrepareGatherNd(const Problem& problem) {
  return PrepareGatherOf(problem,
                         IndexedBlocks::Coordinates(problem.input(0).layout,
                                                    problem.input(schema::Gather::kIndices).layout,
                                                    problem.attributes.GetInt("batch_axes")));
}

}  // namespace

void DefineGathers(Definitions& definitions) {
  const auto define = [&](const char* name, const char* summary, const char* attribute,
                          Definition::Rule shape_rule, PrepareFunction reference) {
    definitions.push_back({
        .name = name,
        .summary = Format("{} A negative index counts from the end.", summary),
        .inputs = schema::Gather::Inputs(),
        .attributes = {{attribute, 0}},
        .type_rule = IndexedType,
        .shape_rule = std::move(shape_rule),
        .reference = std::move(reference),
        .selects_elements = true,
    });
  };
  define("gather", "The slices along an axis at the indices, as numpy.take.", "axis", GatherShape,
         PrepareGatherAlongAxis<IndexedBlocks::Slices>);
  define("gather_elements", "One element along an axis per index, as torch.gather.", "axis",
         GatherElementsShape, PrepareGatherAlongAxis<IndexedBlocks::Elements>);
  define("gather_nd", "The blocks whose coordinates lie along the last axis of indices.",
         "batch_axes", GatherNdShape, PrepareGatherNd);
}

}  // namespace infini::ops
