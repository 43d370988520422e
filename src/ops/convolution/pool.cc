#include <limits>

#include "ops/builtin.h"
#include "ops/convolution/window.h"
#include "ops/host/elements.h"
#include "ops/host/parallel.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

void PoolShape(Inference& inference) {
  const Dims& input = inference.shape(0);
  const Dims sizes = WindowOutputSizes(
      inference.attributes, input, ToDims(inference.attributes.GetInts("window")),
      inference.attributes.GetBool("round_up") ? Overhang::kLastWindow : Overhang::kOnlyWindow);
  Dims& shape = inference.output().shape.emplace(input.begin(), input.begin() + 2);
  shape.insert(shape.end(), sizes.begin(), sizes.end());
}

enum class Pooling { kMax, kAverage, kSum };

PreparedKernel PreparePool(Pooling pooling, const Problem& problem) {
  const bool is_max = pooling == Pooling::kMax;
  const bool is_average = pooling == Pooling::kAverage;
  const bool count_padding = is_average && problem.attributes.GetBool("count_padding");
  return {[=, window = Window(problem, problem.attributes.GetInts("window")),
           planes = problem.input(0).layout.Axes(0, 2), output = problem.output(),
           threads = problem.threads](const Arguments& arguments) {
    const auto compute = [&](int64_t index) {
      const int64_t pixel = index % window.pixel_count();
      const int64_t plane = planes.OffsetOf(index / window.pixel_count());
      double result = is_max ? -std::numeric_limits<double>::infinity() : 0;
      int64_t count = 0;
      window.ForEachTap(pixel, [&](int64_t /*tap*/, int64_t offset) {
        const auto x = LoadOne<double>(output.dtype, arguments.inputs[0], plane + offset);
        result = is_max ? Maximum(result, x) : result + x;
        ++count;
      });
      if (count_padding) count = window.PaddedTapCount(pixel);
      if (is_average) result /= static_cast<double>(count);
      StoreOne(output.dtype, arguments.outputs[0], output.layout.OffsetOf(index), result);
    };
    ParallelRanges(threads, output.layout.count(), window.tap_count(),
                   [&](int64_t begin, int64_t end, int) {
                     for (int64_t index = begin; index < end; ++index) {
                       compute(index);
                     }
                   });
  }};
}

// The same windows, over the numbers that the input's elements have when it is flattened.
Window NumberingWindow(Problem problem) {
  Layout& input = problem.inputs[0].value().layout;
  AxisOrder order = Layout::Dense(Sizes(input.rank(), 1)).Order();
  if (problem.attributes.GetBool("column_major")) std::reverse(order.begin() + 2, order.end());
  input = Layout::Dense(input.shape, order);
  return {problem, problem.attributes.GetInts("window")};
}

PreparedKernel PreparePoolIndices(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  return {[window = Window(problem, problem.attributes.GetInts("window")),
           numbering = NumberingWindow(problem), planes = input.Axes(0, 2),
           plane_size = SpatialAxes(input).count(), dtype = problem.input(0).dtype,
           output = problem.output().layout](const Arguments& arguments) {
    for (int64_t index = 0, count = output.count(); index < count; ++index) {
      const int64_t pixel = index % window.pixel_count();
      const int64_t plane = index / window.pixel_count();
      double best = 0;
      int64_t best_tap = -1;
      window.ForEachTap(pixel, [&](int64_t tap, int64_t offset) {
        const auto x = LoadOne<double>(dtype, arguments.inputs[0], planes.OffsetOf(plane) + offset);
        if (best_tap >= 0 && (x <= best || std::isnan(best))) return;
        best = x;
        best_tap = tap;
      });
      int64_t& result = arguments.output<int64_t>()[output.OffsetOf(index)] = -1;
      numbering.ForEachTap(pixel, [&](int64_t tap, int64_t number) {
        if (tap == best_tap) result = plane * plane_size + number;
      });
    }
  }};
}

void MaxPoolType(Inference& inference) {
  const DataType dtype = inference.dtype(0);
  const bool is_byte = dtype == DataType::kInt8 || dtype == DataType::kUInt8;
  UniformType(is_byte ? TypeClass::kAny : TypeClass::kFloat)(inference);
}

}  // namespace

void DefinePools(Definitions& definitions) {
  definitions.push_back({
      .name = "max_pool",
      .summary = "The largest element of each window of [batch, channels, ...]. Padding never "
                 "wins. window is required, and strides are 1 by default.",
      .inputs = {{"input"}},
      .attributes = WithWindow({{"window", Ints{}}, {"round_up", false}}),
      .type_rule = MaxPoolType,
      .shape_rule = PoolShape,
      .reference = std::bind_front(PreparePool, Pooling::kMax),
  });
  definitions.push_back({
      .name = "average_pool",
      .summary = "The mean of each window of [batch, channels, ...]. Padding counts only with "
                 "count_padding. window is required, and strides are 1 by default.",
      .inputs = {{"input"}},
      .attributes = WithWindow({{"window", Ints{}}, {"round_up", false}, {"count_padding", false}}),
      .type_rule = UniformType(TypeClass::kFloat),
      .shape_rule = PoolShape,
      .reference = std::bind_front(PreparePool, Pooling::kAverage),
  });
  definitions.push_back({
      .name = "sum_pool",
      .summary = "The sum of each window of [batch, channels, ...].",
      .inputs = {{"input"}},
      .attributes = WithWindow({{"window", Ints{}}, {"round_up", false}}),
      .type_rule = UniformType(TypeClass::kFloat),
      .shape_rule = PoolShape,
      .reference = std::bind_front(PreparePool, Pooling::kSum),
      .is_internal = true,
  });
  definitions.push_back({
      .name = "max_pool_indices",
      .summary = "Where max_pool finds each result first, in the flattened input. With "
                 "column_major, the spatial axes count in reverse.",
      .inputs = {{"input"}},
      .attributes = WithWindow({{"window", Ints{}}, {"round_up", false}, {"column_major", false}}),
      .type_rule = [](Inference& inference) { inference.output().dtype = DataType::kInt64; },
      .shape_rule = PoolShape,
      .reference = PreparePoolIndices,
      .is_internal = true,
  });
}

}  // namespace infini::ops
