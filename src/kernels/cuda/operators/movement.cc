// Operators that move elements unchanged, or make them up.
#include <algorithm>

#include "infini/ops/random_bits.h"
#include "infini/ops/registry.h"
#include "infini/ops/schemas/attention.h"
#include "infini/ops/schemas/shape.h"
#include "kernels/cuda/operators/maps.h"
#include "kernels/cuda/operators/walks.h"

namespace infini::cuda {
namespace {

using ops::Advance;

PreparedKernel PrepareCopyOf(DataType dtype, const Layout& source, const Layout& target,
                             int64_t offset = 0) {
  return {[=, copy = Copy(dtype, source, target)](const Arguments& arguments) {
    copy.Run(Advance(arguments.inputs[0], dtype, offset), arguments.outputs[0], arguments.stream);
  }};
}

PreparedKernel PreparePlainCopy(const Problem& problem) {
  return PrepareCopyOf(problem.output().dtype, problem.input(0).layout, problem.output().layout);
}

PreparedKernel PrepareTile(const Problem& problem) {
  const ops::TileLayouts layouts(problem);
  return PrepareCopyOf(problem.output().dtype, layouts.source, layouts.target);
}

// Each axis becomes two.
Support SupportsTile(const Signature& signature) {
  const std::optional<ops::Dims>& shape = signature.outputs[0].shape;
  if (!shape || shape->size() <= kMaxAxes / 2) return {};
  return Support::Decline(StrCat("takes at most ", kMaxAxes / 2, " axes"));
}

PreparedKernel PrepareView(const ops::Definition* op, const Problem& problem) {
  const Operand& output = problem.output();
  if (const std::optional<ops::View> view = op->view(problem)) {
    return PrepareCopyOf(output.dtype, {output.shape(), view->strides}, output.layout,
                         view->offset);
  }
  // Every view rule accepts a dense input.
  const Layout& input = problem.input(0).layout;
  Problem of_dense = problem;
  of_dense.inputs[0].value().layout = Layout::Dense(input.shape);
  return {[densify = Copy(output.dtype, input, of_dense.input(0).layout),
           copy = PrepareView(op, of_dense)](const Arguments& arguments) {
            densify.Run(arguments.inputs[0], arguments.workspace, arguments.stream);
            copy.run({&arguments.workspace, arguments.outputs, nullptr, arguments.stream});
          },
          ops::ByteSize(input.count(), output.dtype)};
}

PreparedKernel PrepareConcat(const Problem& problem) {
  const Operand& output = problem.output();
  const size_t axis = ops::ResolveAxis(problem.attributes.GetInt("axis"), output.layout.rank());
  std::vector<std::pair<Copy, int64_t>> parts;  // Each with its offset in the output.
  int64_t position = 0;
  for (size_t index = 0; index < problem.inputs.size(); ++index) {
    const Layout& input = problem.input(index).layout;
    parts.emplace_back(Copy(output.dtype, input, {input.shape, output.strides()}),
                       position * output.strides()[axis]);
    position += input.shape[axis];
  }
  return {[parts, dtype = output.dtype](const Arguments& arguments) {
    for (size_t index = 0; index < parts.size(); ++index) {
      const auto& [copy, offset] = parts[index];
      void* place = Advance(arguments.outputs[0], dtype, offset);
      if (place != arguments.inputs[index])
        copy.Run(arguments.inputs[index], place, arguments.stream);
    }
  }};
}

PreparedKernel PrepareCacheExtension(const Problem& problem) {
  using schema::ExtendCache;
  constexpr size_t kAxis = ExtendCache::kAxis;
  const Operand& output = problem.output();
  const Layout& past = problem.input(ExtendCache::kPast).layout;
  const Layout& added = problem.input(ExtendCache::kNew).layout;
  const Operand& starts = problem.input(ExtendCache::kStarts);
  const Layout entry = output.layout.WithoutAxis(kAxis);
  const CacheCall prepared{
      .first_entry =
          WalkOf({entry, added.WithoutAxis(kAxis), {entry.shape, {starts.strides()[0], 0, 0}}}),
      .output_step = output.strides()[kAxis],
      .added_step = added.strides[kAxis],
      .added_count = added.shape[kAxis],
      .length = output.shape()[kAxis],
      .last_start = ExtendCache::LastStart(problem),
      .output = {nullptr, output.dtype},
      .added = {nullptr, output.dtype},
      .starts = {nullptr, starts.dtype},
      .error_flag = nullptr};
  const auto run = [prepared, copy = Copy(output.dtype, past, {past.shape, output.strides()})](
                       const Arguments& arguments) {
    const void* held = arguments.inputs[ExtendCache::kPast];
    if (held != arguments.outputs[0]) copy.Run(held, arguments.outputs[0], arguments.stream);
    CacheCall call = prepared;
    call.output.data = arguments.outputs[0];
    call.added.data = arguments.inputs[ExtendCache::kNew];
    call.starts.data = arguments.inputs[ExtendCache::kStarts];
    call.error_flag = arguments.finding;
    LaunchCacheExtension(call, arguments.stream);
  };
  return {run, 0,
          [](const ops::Finding& found) { ExtendCache::RefuseStart(found.value, found.limit); }};
}

PadMode ModeOf(const ops::PadGeometry& geometry) {
  using enum ops::PadGeometry::Mode;
  if (geometry.mode == kConstant) return PadMode::kConstant;
  if (geometry.mode == kEdge) return PadMode::kEdge;
  return geometry.mode == kReflect ? PadMode::kReflect : PadMode::kWrap;
}

PreparedKernel PreparePad(const Problem& problem) {
  const ops::PadGeometry geometry(problem);
  const Operand& output = problem.output();
  return {[prepared = PadCallOf(output.dtype, ModeOf(geometry), geometry.kept, geometry.before,
                                output.layout),
           first_kept = geometry.first_kept](const Arguments& arguments) {
    PadCall call = prepared;
    call.output.data = arguments.outputs[0];
    call.input.data = Advance(arguments.inputs[0], call.input.type, first_kept);
    call.value = arguments.inputs[schema::Pad::kValue];
    LaunchPad(call, arguments.stream);
  }};
}

PreparedKernel PrepareRange(const Problem& problem) {
  const Operand& output = problem.output();
  const RangeCall prepared{output.shape()[0],
                           problem.input(schema::Range::kStart).values[0],
                           problem.input(schema::Range::kStep).values[0],
                           output.strides()[0],
                           {nullptr, output.dtype}};
  return {[prepared](const Arguments& arguments) {
    RangeCall call = prepared;
    call.output.data = arguments.outputs[0];
    LaunchRange(call, arguments.stream);
  }};
}

PreparedKernel PrepareRandom(const Problem& problem) {
  return {[count = problem.output().layout.count(), dtype = problem.output().dtype,
           is_normal = problem.attributes.GetBool("normal")](const Arguments& arguments) {
    LaunchRandom({count,
                  is_normal,
                  ops::DigitsOf(dtype),
                  arguments.input<uint64_t>(0),
                  {arguments.outputs[0], dtype}},
                 arguments.stream);
  }};
}

}  // namespace

void AddMovement(const KernelList& list) {
  list.Add("copy", "copy", Types::kAll, PreparePlainCopy);
  list.Add("bit_cast", "copy", Types::kAll, PreparePlainCopy);
  list.Add("concat", "copy", Types::kAll, PrepareConcat);
  list.Add("extend_cache", "cache", Types::kAll, PrepareCacheExtension);
  list.Add("tile", "copy", Types::kAll, PrepareTile, SupportsTile);
  for (const ops::Definition* op : ops::ListOperators()) {
    if (op->view) list.Add(op->name, "copy", Types::kAll, std::bind_front(PrepareView, op));
  }
  list.Add("pad", "pad", Types::kAll, PreparePad);
  list.Add("range", "range", Types::kComputed, PrepareRange);
  list.Add("random", "random", Types::kComputed, PrepareRandom,
           [](const Signature&) { return Support{.outputs = {Access::kDense}}; });
}

}  // namespace infini::cuda
