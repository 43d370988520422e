// The copy, and the operators that are made of copies.
#include "kernels/cpu/movement/copy.h"

#include "infini/arithmetic.h"
#include "infini/ops/registry.h"
#include "infini/ops/scratch.h"
#include "kernels/cpu/kernels.h"
#include "ops/host/copy.h"

namespace infini::cpu {
namespace {

PreparedKernel PrepareCopyOperator(const Problem& problem) {
  const Copy copy(problem.output().dtype, problem.input(0).layout, problem.output().layout,
                  problem.threads);
  return {
      [copy](const Arguments& arguments) { copy.Run(arguments.inputs[0], arguments.outputs[0]); }};
}

}  // namespace

bool LiesAlike(const Layout& a, const Layout& b) {
  for (size_t axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

Copy::Copy(rt::DataType dtype, const Layout& source, const Layout& target, int threads)
    : kernel_(CopyKernelFor(dtype)),
      element_size_(static_cast<int64_t>(SizeOf(dtype))),
      threads_(threads),
      is_far_(ops::IsFar(target.count() * element_size_, threads)),
      walk_(BlockWalk::InOrderOfFirst({target, source})) {}

void Copy::Run(const void* source, void* target) const {
  // The same elements, which a kernel's input and output may be.
  if (source == target && walk_.step(0) == walk_.step(1) && walk_.pitch(0) == walk_.pitch(1))
    return;
  const auto copy_block = [&](const BlockWalk::Block& block) {
    kernel_({static_cast<const std::byte*>(source) + block.offsets[1] * element_size_,
             walk_.pitch(1), walk_.step(1),
             static_cast<std::byte*>(target) + block.offsets[0] * element_size_, walk_.pitch(0),
             walk_.step(0), block.rows, block.columns, is_far_});
  };
  ops::ParallelRanges(
      threads_, walk_.count(), CeilDivide<int64_t>(walk_.block_elements(), 2),
      [&](int64_t begin, int64_t end, int) { walk_.ForEach(begin, end, copy_block); });
}

PreparedKernel PrepareInLayouts(const Problem& problem, const Layout& input, const Layout& output,
                                const ops::PrepareFunction& prepare) {
  Problem inner = problem;
  ops::Operand& inner_input = inner.inputs[0].value();
  inner_input.layout = input;
  inner.outputs[0].layout = output;
  PreparedKernel kernel = prepare(inner);
  std::optional<Copy> copy_in;
  std::optional<Copy> copy_out;
  if (!LiesAlike(input, problem.input(0).layout))
    copy_in.emplace(inner_input.dtype, problem.input(0).layout, input, problem.threads);
  if (!LiesAlike(output, problem.output().layout))
    copy_out.emplace(problem.output().dtype, output, problem.output().layout, problem.threads);
  if (!copy_in && !copy_out) return kernel;

  ops::Scratch scratch;
  scratch.Reserve(kernel.workspace_bytes);
  const size_t input_place = scratch.Reserve(copy_in ? ops::Span(inner_input).bytes : 0);
  const size_t output_place = scratch.Reserve(copy_out ? ops::Span(inner.output()).bytes : 0);
  const auto run = [=, input_count = problem.inputs.size()](const Arguments& arguments) {
    auto* workspace = static_cast<std::byte*>(arguments.workspace);
    rt::SmallVector<const void*> inputs(arguments.inputs, arguments.inputs + input_count);
    if (copy_in) {
      copy_in->Run(inputs[0], workspace + input_place);
      inputs[0] = workspace + input_place;
    }
    void* result = copy_out ? workspace + output_place : arguments.outputs[0];
    kernel.run({inputs.data(), &result, workspace, nullptr});
    if (copy_out) copy_out->Run(result, arguments.outputs[0]);
  };
  return {run, scratch.bytes()};
}

void AddCopies(KernelList& list) {
  const auto add = [&](const char* op, auto prepare) {
    list.AddForAnyType(op, "copy", AnyStrides, std::bind_front(prepare, ops::MakeCopy<Copy>));
  };
  add("concat", ops::PrepareConcat);
  add("extend_cache", ops::PrepareExtendCache);
  add("pad", ops::PreparePad);
  add("tile", ops::PrepareTile);
  add("write_cache", ops::PrepareWriteCache);
  for (const char* op :
       {"expand", "flatten", "reshape", "slice", "squeeze", "transpose", "unsqueeze"}) {
    add(op, [op](ops::CopyMaker make_copy, const Problem& problem) {
      return ops::PrepareCopyOfView(make_copy, ops::FindOperator(op), problem);
    });
  }
  for (const char* op : {"bit_cast", "copy"}) {
    list.AddForAnyType(op, "copy", AnyStrides, PrepareCopyOperator);
  }
}

}  // namespace infini::cpu
