#include <cmath>

#include "infini/ops/schemas/normalization.h"
#include "ops/builtin.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/program.h"
#include "ops/host/elements.h"
#include "ops/host/strided_loop.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

void GroupNormShape(Inference& inference) {
  const Dims& input = inference.shape(0);
  const int64_t groups = inference.attributes.GetInt("groups");
  if (input.size() < 2) Fail("input must be [batch, channels, ...], but is {}", ToString(input));
  if (groups < 0 || (groups > 0 && input[1].is_number() && input[1].number() % groups != 0))
    Fail("input is {}, whose channels do not make {} groups", ToString(input), groups);
  RequireShapeBeside(inference, schema::GroupNorm::kWeight, {input[1]});
  RequireShapeBeside(inference, schema::GroupNorm::kBias, {input[1]});
  inference.output().shape = input;
}

PreparedKernel PrepareGroupNorm(const Problem& problem) {
  using enum schema::GroupNorm::Input;
  const Sizes& shape = problem.output().shape();
  const int64_t given = problem.attributes.GetInt("groups");
  const int64_t groups = given > 0 ? given : shape[1];
  const auto per_channel = [&](size_t input) {
    Layout list{shape, Sizes(shape.size(), 0)};
    list.strides[1] = problem.input(input).strides()[0];
    return list;
  };
  const StridedLoop loop({problem.output().layout, problem.input(kInput).layout,
                          per_channel(kWeight), per_channel(kBias)},
                         StridedLoop::Walk::kRowMajor);
  return {[=, rows = shape[0] * groups, dtype = problem.output().dtype,
           epsilon = problem.attributes.GetFloat("eps"), activate = ReferenceActivation(problem),
           threads = problem.threads](const Arguments& arguments) {
    const int64_t length = loop.count() / rows;
    const auto read = [&](size_t input, const StridedLoop::Offsets& at) {
      return LoadOne<double>(dtype, arguments.inputs[input], at[input + 1]);
    };
    ParallelFor(threads, rows, [&](int64_t row, int) {
      const auto mean_of = [&](const auto& term) {
        double sum = 0;
        loop.ForEachElement(row * length, (row + 1) * length,
                            [&](const auto& at) { sum += term(read(kInput, at)); });
        return sum / static_cast<double>(length);
      };
      const double mean = mean_of(std::identity{});
      const double variance = mean_of([&](double x) { return (x - mean) * (x - mean); });
      loop.ForEachElement(row * length, (row + 1) * length, [&](const auto& at) {
        const double normal = (read(kInput, at) - mean) / std::sqrt(variance + epsilon);
        StoreOne(dtype, arguments.outputs[0], at[0],
                 activate(normal * read(kWeight, at) + read(kBias, at)));
      });
    });
  }};
}

Expressions DecomposeGroupNorm(const Expressions& inputs, const Attributes& attributes) {
  using enum schema::GroupNorm::Input;
  const Expression x = inputs[kInput].Widened();
  const int64_t given = attributes.GetInt("groups");
  const Expression groups = given > 0 ? x.Integers({given}) : x.Size(1);
  Expression pixels = x.Shape(2).With("reduce_prod", {});
  if (const std::optional<int64_t> rank = x.rank()) {  // Then the sizes keep their symbols.
    pixels = x.Integers({1});
    for (int64_t axis = 2; axis < *rank; ++axis) {
      pixels = pixels * x.Size(axis);
    }
  }
  const Expression length = given > 0 ? x.Size(1) / groups * pixels : pixels;
  const Expression normal = x.Reshape({x.Size(0), groups, length})
                                .Apply(schema::LayerNorm::kName, {*attributes.Find("eps")})
                                .Reshape({x.Shape(0, 2), pixels});
  const Expression y = normal.With("multiply_add", {inputs[kWeight].Widened().Unsqueeze(1),
                                                    inputs[kBias].Widened().Unsqueeze(1)});
  return {ApplyActivation(y.Reshape({x.Shape()}).Cast(inputs[kInput].dtype()), attributes)};
}

}  // namespace

void DefineGroupNorm(Definitions& definitions) {
  Definition definition{
      .name = schema::GroupNorm::kName,
      .summary =
          "activation(layer norm of each group of channels * weight + bias), for input "
          "[batch, channels, ...]. 0 groups means one per channel.",
      .inputs = schema::GroupNorm::Inputs(),
      .attributes = WithActivation({{"groups", 0}, {"eps", 1e-5}}),
      .type_rule =
          [](Inference& inference) {
            UniformType(TypeClass::kFloat)(inference);
            CheckActivation(inference);
          },
      .shape_rule = GroupNormShape,
      .reference = PrepareGroupNorm,
      .decomposition = DecomposeGroupNorm,
      .is_internal = true,
  };
  definitions.push_back(WithEpilogue(std::move(definition), {1}));
}

}  // namespace infini::ops
