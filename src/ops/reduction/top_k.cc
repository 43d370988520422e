#include <algorithm>
#include <cmath>

#include "infini/ops/schemas/reduction.h"
#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/host/strided_loop.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

void TopKShape(Inference& inference) {
  Dims shape = inference.shape(0);
  Dim& size = shape[ResolveAxis(inference.attributes.GetInt("axis"), shape.size())];
  RequireOneNumber(inference, schema::TopK::kK);
  const std::optional<Sizes> k = inference.numbers(schema::TopK::kK);
  if (k && size.is_number() && (*k)[0] > size.number()) {
    Fail("k is {}, but the axis has only {} elements", (*k)[0], size.number());
  }
  size = k ? Dim((*k)[0]) : Dim::Unknown();
  inference.outputs[0].shape = inference.outputs[1].shape = shape;
}

template <typename Wide>
struct Entry {
  Wide value;
  int64_t index;
};

template <typename Wide>
bool ComesFirst(bool largest, const Entry<Wide>& a, const Entry<Wide>& b) {
  const auto exceeds = [](Wide x, Wide y) { return x > y || (std::isnan(x) && !std::isnan(y)); };
  if (exceeds(a.value, b.value)) return largest;
  if (exceeds(b.value, a.value)) return !largest;
  return a.index < b.index;
}

template <typename Wide>
PreparedKernel PrepareTopK(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const Layout& values = problem.output(0).layout;
  const Layout& indices = problem.output(1).layout;
  const size_t axis = ResolveAxis(problem.attributes.GetInt("axis"), input.rank());
  const StridedLoop rows(
      {input.WithoutAxis(axis), values.WithoutAxis(axis), indices.WithoutAxis(axis)});
  const int64_t length = input.shape[axis];
  const auto order = std::bind_front(ComesFirst<Wide>, problem.attributes.GetBool("largest"));

  const auto run = [=, dtype = problem.input(0).dtype,
                    threads = problem.threads](const Arguments& arguments) {
    ParallelRanges(threads, rows.count(), length, [&](int64_t begin, int64_t end, int worker) {
      Entry<Wide>* row = static_cast<Entry<Wide>*>(arguments.workspace) + worker * length;
      rows.ForEachElement(begin, end, [&](const StridedLoop::Offsets& at) {
        for (int64_t i = 0; i < length; ++i) {
          row[i] = {LoadOne<Wide>(dtype, arguments.inputs[0], at[0] + i * input.strides[axis]), i};
        }
        std::partial_sort(row, row + values.shape[axis], row + length, order);
        for (int64_t i = 0; i < values.shape[axis]; ++i) {
          StoreOne(dtype, arguments.outputs[0], at[1] + i * values.strides[axis], row[i].value);
          arguments.output<int64_t>(1)[at[2] + i * indices.strides[axis]] = row[i].index;
        }
      });
    });
  };
  return {run, sizeof(Entry<Wide>) * length * problem.threads};
}

}  // namespace

void DefineTopK(Definitions& definitions) {
  definitions.push_back({
      .name = schema::TopK::kName,
      .summary = "The k largest or smallest elements along an axis, in order, and their indices. "
                 "Among equal elements the lower index comes first, and NaN counts as the largest.",
      .inputs = schema::TopK::Inputs(),
      .outputs = schema::TopK::Outputs(),
      .attributes = {{"axis", -1}, {"largest", true}},
      .type_rule =
          [](Inference& inference) {
            UniformType(TypeClass::kNumber)(inference);
            inference.outputs[1].dtype = DataType::kInt64;
          },
      .shape_rule = TopKShape,
      .reference =
          [](const Problem& problem) {
            return WithWideType(problem.input(0).dtype,
                                [&]<typename Wide>(Wide) { return PrepareTopK<Wide>(problem); });
          },
  });
}

}  // namespace infini::ops
