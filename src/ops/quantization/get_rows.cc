// The rows of an encoded weight: an embedding look-up, or the whole matrix.
#include <array>

#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/host/parallel.h"
#include "ops/quantization/encoded_weight.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

using schema::GetRows;

void GetRowsType(Inference& inference) {
  CheckWeightTypes(inference, GetRows::kWeightInputs);
  if (inference.has_input(GetRows::kIndices))
    RequireType(inference, GetRows::kIndices, TypeClass::kInteger);
  inference.output().dtype = DataType::kFloat32;
}

void GetRowsShape(Inference& inference) {
  const Dims weight = WeightShape(inference, GetRows::kWeightInputs);
  Dims shape =
      inference.has_input(GetRows::kIndices) ? inference.shape(GetRows::kIndices) : Dims{weight[0]};
  shape.push_back(weight[1]);
  inference.output().shape = std::move(shape);
}

PreparedKernel PrepareGetRows(const Problem& problem) {
  return {[reader = WeightReader(problem, GetRows::kWeightInputs),
           indices = problem.inputs[GetRows::kIndices], output = problem.output().layout,
           threads = problem.threads](const Arguments& arguments) {
    const int64_t k = reader.weight().k;
    const auto row_at = [&](int64_t position) {
      if (!indices) return position;
      return ResolveIndex(LoadOne<int64_t>(indices->dtype, arguments.inputs[GetRows::kIndices],
                                           indices->layout.OffsetOf(position)),
                          reader.weight().rows);
    };
    ParallelRanges(threads, output.count() / k, k, [&](int64_t position, int64_t end, int) {
      std::array<double, WeightReader::kMaxCount> values;
      for (; position < end; ++position) {
        const int64_t row = row_at(position);
        for (int64_t first = 0; first < k; first += WeightReader::kMaxCount) {
          const int64_t count = reader.Read(arguments, row, first, values.data());
          Store(DataType::kFloat32, arguments.outputs[0], output.OffsetOf(position * k + first),
                output.strides.back(), count, values.data());
        }
      }
    });
  }};
}

// The rows of a constant weight are then decoded once, at load.
Expressions DecomposeGetRows(const Expressions& inputs, const Attributes& attributes) {
  if (!inputs[GetRows::kIndices]) return {};
  const Expression rows = inputs[GetRows::kWeight].With(
      GetRows::kName, {inputs[GetRows::kScales], inputs[GetRows::kZeros]}, attributes);
  return {rows.With("gather", {inputs[GetRows::kIndices]}, {{"axis", 0}})};
}

}  // namespace

void DefineGetRows(Definitions& definitions) {
  definitions.push_back({
      .name = GetRows::kName,
      .summary = "The rows of an encoded weight at the indices, or all of them, as float32. A "
                 "negative index counts from the end.",
      .inputs = GetRows::Inputs(),
      .attributes = WithEncoding({}),
      .type_rule = GetRowsType,
      .shape_rule = GetRowsShape,
      .reference = PrepareGetRows,
      .decomposition = DecomposeGetRows,
      .is_internal = true,
  });
}

}  // namespace infini::ops
