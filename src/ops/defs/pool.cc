#include <limits>

#include "ops/builtin.h"
#include "ops/defs/rules.h"
#include "ops/defs/window.h"
#include "ops/host/elements.h"
#include "ops/host/parallel.h"

namespace infini::ops {
namespace {

void PoolShape(Inference& inference) {
  const Dims& input = inference.shape(0);
  const Dims sizes =
      WindowOutputSizes(inference.attributes, input, ToDims(inference.attributes.GetInts("window")),
                        inference.attributes.GetBool("round_up"));
  Dims& shape = inference.output().shape.emplace(input.begin(), input.begin() + 2);
  shape.insert(shape.end(), sizes.begin(), sizes.end());
}

PreparedKernel PreparePool(const Problem& problem, bool is_average) {
  const bool count_padding = is_average && problem.attributes.GetBool("count_padding");
  return {[=, window = Window(problem, problem.attributes.GetInts("window")),
           planes = problem.input(0).layout.Axes(0, 2), output = problem.output(),
           threads = problem.threads](const Arguments& arguments) {
    const auto compute = [&](int64_t index) {
      const int64_t pixel = index % window.pixel_count();
      const int64_t plane = planes.OffsetOf(index / window.pixel_count());
      double result = is_average ? 0 : -std::numeric_limits<double>::infinity();
      int64_t count = 0;
      window.ForEachTap(pixel, [&](int64_t /*tap*/, int64_t offset) {
        const auto x = LoadOne<double>(output.dtype, arguments.inputs[0], plane + offset);
        result = is_average ? result + x : Maximum(result, x);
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
      .reference = [](const Problem& problem) { return PreparePool(problem, false); },
  });
  definitions.push_back({
      .name = "average_pool",
      .summary = "The mean of each window of [batch, channels, ...]. Padding counts only with "
                 "count_padding. window is required, and strides are 1 by default.",
      .inputs = {{"input"}},
      .attributes = WithWindow({{"window", Ints{}}, {"round_up", false}, {"count_padding", false}}),
      .type_rule = UniformType(TypeClass::kFloat),
      .shape_rule = PoolShape,
      .reference = [](const Problem& problem) { return PreparePool(problem, true); },
  });
}

}  // namespace infini::ops
