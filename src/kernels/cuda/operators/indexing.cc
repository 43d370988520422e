// The gathers and the scatters.
#include "infini/ops/schemas/indexing.h"

#include <algorithm>

#include "infini/ops/bad_data.h"
#include "kernels/cuda/device/scatter.h"
#include "kernels/cuda/operators/maps.h"
#include "kernels/cuda/operators/walks.h"

namespace infini::cuda {
namespace {

using ops::IndexedBlocks;
using schema::Gather;
using schema::Scatter;
static_assert(+Gather::kIndices == +Scatter::kIndices);

// Without its pointers.
Indices IndicesOf(const Problem& problem, const IndexedBlocks& blocks) {
  const Layout& indexed = blocks.indexed_axes;
  if (indexed.rank() > kMaxAxes) {
    throw Error(StrCat("an index has ", indexed.rank(), " entries, but the limit is ", kMaxAxes),
                Error::Kind::kNotSupported);
  }
  Indices indices{};
  indices.source.type = problem.input(Gather::kIndices).dtype;
  indices.depth = static_cast<int>(indexed.rank());
  indices.step = blocks.index_step;
  std::ranges::copy(indexed.shape, indices.sizes);
  std::ranges::copy(indexed.strides, indices.strides);
  return indices;
}

void Bind(Indices& indices, const Arguments& arguments) {
  indices.source.data = arguments.inputs[Gather::kIndices];
  indices.error_flag = arguments.finding;
}

void ReportIndex(const ops::Finding& found) { ops::RefuseIndex(found.value, found.limit); }

PreparedKernel PrepareGather(const Problem& problem, const IndexedBlocks& blocks) {
  const Operand& output = problem.output();
  const Sizes leading = output.layout.Axes(0, blocks.data_strides.size()).shape;
  const Axes axes =
      ops::CollapseAxes({output.layout, Joined({leading, blocks.data_strides}, blocks.block),
                         Joined({leading, blocks.index_strides}, Nowhere(blocks.block.shape))});
  const GatherCall prepared{WalkAlong(axes, axes[0].strides[2] == 0 ? LanesOf(output.dtype) : 1),
                            {nullptr, output.dtype},
                            {nullptr, output.dtype},
                            IndicesOf(problem, blocks)};
  const auto run = [prepared](const Arguments& arguments) {
    GatherCall call = prepared;
    call.output.data = arguments.outputs[0];
    call.input.data = arguments.inputs[0];
    Bind(call.indices, arguments);
    LaunchGather(call, arguments.stream);
  };
  return {run, 0, ReportIndex};
}

Support SupportsScatter(const Signature& signature) {
  const DataType dtype = signature.outputs[0].dtype;
  if (Scatter::MergeOf(signature.attributes) != Scatter::Merge::kReplace &&
      (IsStorageFloat(dtype) || IsStorageInteger(dtype))) {
    return Support::Decline(StrCat("does not merge ", NameOf(dtype)));
  }
  return {{Access::kAnyStrides, Access::kAnyStrides, Access::kDense}, {Access::kDense}};
}

PreparedKernel PrepareScatter(const Problem& problem, const IndexedBlocks& blocks) {
  const Operand& output = problem.output();
  const Layout updates =
      problem.input(Scatter::kUpdates).layout.Axes(0, blocks.data_strides.size());
  const auto walk_of = [&](const Sizes& shape) {
    return RowMajorWalkOf(
        {{shape, blocks.data_strides}, {shape, updates.strides}, {shape, blocks.index_strides}});
  };
  Sizes lines = updates.shape;
  Sizes along_line = updates.shape;
  for (size_t axis = 0; axis < lines.size(); ++axis) {
    (blocks.data_strides[axis] == 0 ? lines : along_line)[axis] = 1;
  }
  const ScatterCall prepared{.merge = static_cast<Merge>(Scatter::MergeOf(problem.attributes)),
                             .positions = walk_of(updates.shape),
                             .lines = walk_of(lines),
                             .along_line = walk_of(along_line),
                             .block = Divisor(blocks.block.count()),
                             .output_blocks = output.layout.count() / blocks.block.count(),
                             .output = {nullptr, output.dtype},
                             .updates = {nullptr, output.dtype},
                             .indices = IndicesOf(problem, blocks),
                             .workspace = nullptr};
  const Copy copy(output.dtype, problem.input(Scatter::kInput).layout, output.layout);
  const auto run = [prepared, copy](const Arguments& arguments) {
    copy.Run(arguments.inputs[Scatter::kInput], arguments.outputs[0], arguments.stream);
    ScatterCall call = prepared;
    call.output.data = arguments.outputs[0];
    call.updates.data = arguments.inputs[Scatter::kUpdates];
    call.workspace = arguments.workspace;
    Bind(call.indices, arguments);
    LaunchScatter(call, arguments.stream);
  };
  return {run, ScatterWorkspaceBytes(prepared), ReportIndex};
}

const Layout& IndexLayout(const Problem& problem) { return problem.input(Gather::kIndices).layout; }

size_t IndexedAxis(const Problem& problem) {
  return ops::ResolveAxis(problem.attributes.GetInt("axis"), problem.input(0).layout.rank());
}

}  // namespace

void AddIndexing(const KernelList& list) {
  list.Add("gather", "gather", Types::kAll, [](const Problem& p) {
    return PrepareGather(p,
                         IndexedBlocks::Slices(p.input(0).layout, IndexLayout(p), IndexedAxis(p)));
  });
  list.Add("gather_elements", "gather", Types::kAll, [](const Problem& p) {
    return PrepareGather(
        p, IndexedBlocks::Elements(p.input(0).layout, IndexLayout(p), IndexedAxis(p)));
  });
  list.Add("gather_nd", "gather", Types::kAll, [](const Problem& p) {
    return PrepareGather(p, IndexedBlocks::Coordinates(p.input(0).layout, IndexLayout(p),
                                                       p.attributes.GetInt("batch_axes")));
  });
  const auto scatter_elements = [](const Problem& p) {
    return PrepareScatter(
        p, IndexedBlocks::Elements(p.output().layout, IndexLayout(p), IndexedAxis(p)));
  };
  const auto scatter_nd = [](const Problem& p) {
    return PrepareScatter(p, IndexedBlocks::Coordinates(p.output().layout, IndexLayout(p), 0));
  };
  list.Add("scatter_elements", "scatter", Types::kAll, scatter_elements, SupportsScatter);
  list.Add("scatter_nd", "scatter", Types::kAll, scatter_nd, SupportsScatter);
}

}  // namespace infini::cuda
