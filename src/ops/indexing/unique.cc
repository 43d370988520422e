// Groups equal rows. The outputs have room for as many groups as rows, and a count says how many
// there are, so the kernel allocates nothing.
#include <algorithm>
#include <numeric>
#include <span>

#include "base/arithmetic.h"
#include "infini/ops/schemas/indexing.h"
#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

using enum schema::UniqueRows::Output;

// NaN is the largest, and equal to itself.
template <typename Wide>
bool SortsBefore(Wide a, Wide b) {
  return a < b || (!std::isnan(a) && std::isnan(b));
}

template <typename Wide>
PreparedKernel PrepareUniqueRows(const Problem& problem) {
  const Operand& input = problem.input(0);
  const int64_t rows = input.shape()[0];
  const int64_t width = input.shape()[1];
  const auto run = [=, outputs = problem.outputs](const Arguments& arguments) {
    const std::span order(static_cast<int64_t*>(arguments.workspace), rows);
    Wide* values = static_cast<Wide*>(arguments.workspace) + rows;
    const auto at = [&](schema::UniqueRows::Output output, int64_t index) -> int64_t& {
      return arguments.output<int64_t>(output)[index * outputs[output].strides()[0]];
    };
    for (int64_t row = 0; row < rows; ++row) {
      Load(input.dtype, arguments.inputs[0], row * input.strides()[0], input.strides()[1], width,
           values + row * width);
      order[row] = row;
      at(kFirstRows, row) = at(kGroupSizes, row) = 0;
    }
    const auto is_less = [&](int64_t a, int64_t b) {
      return std::lexicographical_compare(values + a * width, values + (a + 1) * width,
                                          values + b * width, values + (b + 1) * width,
                                          SortsBefore<Wide>);
    };
    std::sort(order.begin(), order.end(),
              [&](int64_t a, int64_t b) { return a < b ? !is_less(b, a) : is_less(a, b); });
    int64_t groups = 0;
    for (int64_t i = 0; i < rows; ++i) {
      if (i == 0 || is_less(order[i - 1], order[i])) at(kFirstRows, groups++) = order[i];
      at(kGroupOfRow, order[i]) = groups - 1;
      ++at(kGroupSizes, groups - 1);
    }
    at(kGroupCount, 0) = groups;
  };
  return {run, ByteSize(CheckedAdd(input.layout.count(), rows), DataType::kInt64)};
}

}  // namespace

void DefineUnique(Definitions& definitions) {
  definitions.push_back({
      .name = schema::UniqueRows::kName,
      .summary = "Groups the equal rows of a matrix, in rising order.",
      .inputs = schema::UniqueRows::Inputs(),
      .outputs = schema::UniqueRows::Outputs(),
      .type_rule =
          [](Inference& inference) {
            for (TensorInfo& output : inference.outputs) {
              output.dtype = DataType::kInt64;
            }
          },
      .shape_rule =
          [](Inference& inference) {
            RequireRank(inference, 0, 2, "a matrix");
            for (TensorInfo& output : inference.outputs) {
              output.shape = Dims{inference.shape(0)[0]};
            }
            inference.outputs[kGroupCount].shape = Dims{1};
          },
      .reference =
          [](const Problem& problem) {
            return WithWideType(problem.input(0).dtype, [&]<typename Wide>(Wide) {
              return PrepareUniqueRows<Wide>(problem);
            });
          },
      .is_internal = true,
  });
}

}  // namespace infini::ops
