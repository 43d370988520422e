// Operators that combine or rank the elements along some axes.
#include <algorithm>
#include <cstdlib>

#include "infini/ops/bad_data.h"
#include "infini/ops/schemas/reduction.h"
#include "infini/ops/strides.h"
#include "kernels/cuda/device/ranking.h"
#include "kernels/cuda/operators/walks.h"

namespace infini::cuda {
namespace {

// The kernel counts in float32, which is exact up to twice this.
constexpr int64_t kMaxCountedPerPart = int64_t{1} << 23;

// With few results, each is split into parts, so that there are blocks enough for the device.
int64_t PartsOf(const ReduceCall& call) {
  constexpr int64_t kWantedBlocks = 1024;
  const int64_t results_per_block = call.is_across_results ? 32 : 1;
  const int64_t least_elements = 8192 / results_per_block;
  const int64_t blocks = CeilDivide(call.results.count, results_per_block);
  int64_t parts = std::min(call.elements.count / least_elements, kWantedBlocks / blocks);
  if (call.reduction == Reduction::kCountNonzero) {
    parts = std::max(parts, CeilDivide(call.elements.count, kMaxCountedPerPart));
  }
  return std::max<int64_t>(parts, 1);
}

// Neighbouring threads read neighbouring elements, whichever axis those lie along.
ReduceCall ReduceCallOf(Reduction reduction, const Operand& output, const Operand& kept,
                        const Layout& reduced) {
  ReduceCall call{};
  call.reduction = reduction;
  const ops::AxisOrder order = kept.layout.Order();
  call.results = RowMajorWalkOf({output.layout.Permuted(order), kept.layout.Permuted(order)});
  call.elements = WalkOf({reduced});
  call.is_across_results =
      call.results.count > 1 && std::abs(call.results.steps[1]) < std::abs(call.elements.steps[0]);
  call.parts = 1;
  call.divisor = -1;
  call.output.type = output.dtype;
  call.input.type = kept.dtype;
  return call;
}

void RunReduce(ReduceCall call, void* output, const void* input, void* stream) {
  call.output.data = output;
  call.input.data = input;
  LaunchReduce(call, stream);
}

// The type that the kernel computes a result of this type in.
DataType TypeOfParts(DataType dtype) {
  if (IsFloat(dtype)) return IsTuned(dtype) ? DataType::kFloat32 : dtype;
  return dtype == DataType::kUInt64 ? dtype : DataType::kInt64;
}

PreparedKernel PrepareReductionOf(Reduction reduction, bool is_mean, const Operand& output,
                                  const Operand& kept, const Layout& reduced) {
  ReduceCall whole = ReduceCallOf(reduction, output, kept, reduced);
  const int64_t divisor = is_mean ? whole.elements.count : -1;
  const int64_t parts = PartsOf(whole);
  if (parts == 1) {
    whole.divisor = divisor;
    return {[whole](const Arguments& arguments) {
      RunReduce(whole, arguments.outputs[0], arguments.inputs[0], arguments.stream);
    }};
  }

  const int64_t results = whole.results.count;
  const Operand part{TypeOfParts(output.dtype), Layout::Dense(kept.shape(), kept.layout.Order())};
  ReduceCall first = ReduceCallOf(reduction, part, kept, reduced);
  first.parts = parts;
  first.part_step = results;
  ReduceCall second =
      ReduceCallOf(reduction == Reduction::kCountNonzero ? Reduction::kSum : reduction, output,
                   part, {{parts}, {results}});
  second.divisor = divisor;
  return {[first, second](const Arguments& arguments) {
            RunReduce(first, arguments.workspace, arguments.inputs[0], arguments.stream);
            RunReduce(second, arguments.outputs[0], arguments.workspace, arguments.stream);
          },
          ops::ByteSize(parts * results, part.dtype)};
}

PreparedKernel PrepareReduce(Reduction reduction, bool is_mean, const Problem& problem) {
  const ops::ReductionAxes axes(problem);
  const DataType dtype = problem.output().dtype;
  return PrepareReductionOf(reduction, is_mean, {dtype, axes.output}, {dtype, axes.kept},
                            axes.reduced);
}

PreparedKernel PrepareCountNonzero(const Problem& problem) {
  const Operand& input = problem.input(0);
  return PrepareReductionOf(Reduction::kCountNonzero, false, problem.output(), {input.dtype},
                            input.layout);
}

PreparedKernel PrepareNonzero(const Problem& problem) {
  const Operand& input = problem.input(0);
  const Layout& output = problem.output().layout;
  if (input.layout.rank() > kMaxAxes) {
    throw Error(StrCat("input has ", input.layout.rank(), " axes, but the limit is ", kMaxAxes),
                Error::Kind::kNotSupported);
  }
  NonzeroCall prepared{};
  prepared.elements = RowMajorWalkOf({input.layout});
  for (const int64_t size : input.shape()) {
    prepared.sizes[prepared.rank++] = Divisor(size);
  }
  prepared.expected = output.shape[1];
  prepared.axis_step = output.strides[0];
  prepared.column_step = output.strides[1];
  const auto run = [prepared, dtype = input.dtype](const Arguments& arguments) {
    NonzeroCall call = prepared;
    call.output = arguments.output<int64_t>();
    call.input = {arguments.inputs[0], dtype};
    call.workspace = static_cast<int64_t*>(arguments.workspace);
    call.error_flag = arguments.finding;
    LaunchNonzero(call, arguments.stream);
  };
  return {run, kMaxNonzeroParts * sizeof(int64_t),
          [](const ops::Finding& found) { ops::RefuseNonzeroCount(found.value, found.limit); }};
}

Rows RowsOfOperands(const Problem& problem, int64_t axis) {
  std::vector<Layout> layouts;
  layouts.reserve(problem.outputs.size() + 1);
  for (const Operand& output : problem.outputs) {
    layouts.push_back(output.layout);
  }
  layouts.push_back(problem.input(0).layout);
  return RowsAlong(ops::ResolveAxis(axis, layouts[0].rank()), layouts);
}

PreparedKernel PrepareRunningTotal(const Problem& problem) {
  return {[rows = RowsOfOperands(problem, problem.input(schema::RunningTotal::kAxis).values[0]),
           dtype = problem.output().dtype, is_product = problem.attributes.GetBool("product"),
           is_exclusive = problem.attributes.GetBool("exclusive"),
           is_reversed = problem.attributes.GetBool("reverse")](const Arguments& arguments) {
    LaunchRunningTotal({rows,
                        is_product,
                        is_exclusive,
                        is_reversed,
                        {arguments.outputs[0], dtype},
                        {arguments.inputs[0], dtype}},
                       arguments.stream);
  }};
}

PreparedKernel PrepareArgExtreme(const Problem& problem) {
  return {[rows = RowsOfOperands(problem, problem.attributes.GetInt("axis")),
           dtype = problem.input(0).dtype, is_largest = problem.attributes.GetBool("largest"),
           is_last = problem.attributes.GetBool("last")](const Arguments& arguments) {
    LaunchArgExtreme(
        {rows, is_largest, is_last, arguments.output<int64_t>(), {arguments.inputs[0], dtype}},
        arguments.stream);
  }};
}

PreparedKernel PrepareTopK(const Problem& problem) {
  const Rows rows = RowsOfOperands(problem, problem.attributes.GetInt("axis"));
  const auto run =
      [rows, k = problem.input(schema::TopK::kK).values[0], dtype = problem.input(0).dtype,
       is_largest = problem.attributes.GetBool("largest")](const Arguments& arguments) {
        LaunchTopK({rows,
                    k,
                    is_largest,
                    {arguments.outputs[0], dtype},
                    arguments.output<int64_t>(1),
                    {arguments.inputs[0], dtype},
                    arguments.workspace},
                   arguments.stream);
      };
  return {run, TopKWorkspaceBytes(rows)};
}

}  // namespace

void AddReductions(const KernelList& list) {
  const auto add = [&](const char* op, Reduction reduction, bool is_mean = false) {
    list.Add(op, "reduce", Types::kComputed, std::bind_front(PrepareReduce, reduction, is_mean));
  };
  add("reduce_sum", Reduction::kSum);
  add("reduce_mean", Reduction::kSum, true);
  add("reduce_prod", Reduction::kProduct);
  add("reduce_max", Reduction::kMax);
  add("reduce_min", Reduction::kMin);
  list.Add("count_nonzero", "reduce", Types::kComputed, PrepareCountNonzero);
  list.Add("nonzero", "scan", Types::kComputed, PrepareNonzero);
  list.Add("running_total", "scan", Types::kComputed, PrepareRunningTotal);
  list.Add("arg_extreme", "rank", Types::kComputed, PrepareArgExtreme);
  list.Add("top_k", "rank", Types::kComputed, PrepareTopK);
}

}  // namespace infini::cuda
