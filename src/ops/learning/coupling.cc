// Class probabilities from those of each pair of classes, by the second method of Wu, Lin and Weng
// (2004). It stops as early as LIBSVM does, so that the results are those of the trained model.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "base/arithmetic.h"
#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

// Minimises p' Q p over probabilities p, one of them at a time. `gradient` is scratch for Q p.
void MinimiseOverProbabilities(const double* q, std::span<double> p, std::span<double> gradient) {
  const size_t classes = p.size();
  const double tolerance = 0.005 / static_cast<double>(classes);
  std::ranges::fill(p, 1 / static_cast<double>(classes));
  for (size_t sweep = 0; sweep < std::max<size_t>(100, classes); ++sweep) {
    for (size_t i = 0; i < classes; ++i) {
      gradient[i] = std::inner_product(p.begin(), p.end(), q + i * classes, 0.0);
    }
    const auto objective = [&] {
      return std::inner_product(p.begin(), p.end(), gradient.begin(), 0.0);
    };
    const auto is_level = [&, level = objective()](double slope) {
      return std::abs(slope - level) < tolerance;
    };
    if (std::ranges::all_of(gradient, is_level)) return;
    for (size_t i = 0; i < classes; ++i) {
      const double step = (objective() - gradient[i]) / q[i * classes + i];
      p[i] += step;
      for (size_t j = 0; j < classes; ++j) {
        p[j] /= 1 + step;
        gradient[j] = (gradient[j] + step * q[i * classes + j]) / (1 + step);
      }
    }
  }
}

PreparedKernel PrepareCoupling(const Problem& problem) {
  const Layout& output = problem.output().layout;
  const int64_t classes = output.shape[1];
  const auto run = [=, input = problem.input(0)](const Arguments& arguments) {
    auto* const q = static_cast<double*>(arguments.workspace);
    const std::span p(q + classes * classes, classes);
    for (int64_t row = 0; row < output.shape[0]; ++row) {
      std::fill_n(q, classes * classes, 0.0);
      int64_t at = row * input.strides()[0];
      for (int64_t i = 0; i < classes; ++i) {
        for (int64_t j = i + 1; j < classes; ++j, at += input.strides()[1]) {
          const auto wins = LoadOne<double>(input.dtype, arguments.inputs[0], at);
          q[i * classes + i] += (1 - wins) * (1 - wins);
          q[j * classes + j] += wins * wins;
          q[i * classes + j] = q[j * classes + i] = -wins * (1 - wins);
        }
      }
      MinimiseOverProbabilities(q, p, {p.data() + classes, p.size()});
      Store(input.dtype, arguments.outputs[0], row * output.strides[0], output.strides[1], classes,
            p.data());
    }
  };
  return {run, ByteSize(CheckedMultiply(classes, classes + 2), DataType::kFloat64)};
}

void CouplingShape(Inference& inference) {
  RequireRank(inference, 0, 2, "[rows, pairs]");
  const int64_t classes = inference.attributes.GetInt("classes");
  if (classes < 2) Fail("classes must be 2 or more, but is {}", classes);
  const Dim& rows = inference.shape(0)[0];
  RequireShapeBeside(inference, 0, {rows, CheckedMultiply(classes, classes - 1) / 2});
  inference.output().shape = Dims{rows, classes};
}

}  // namespace

void DefineCoupling(Definitions& definitions) {
  definitions.push_back({
      .name = "couple_pairs",
      .summary = "The probability of each class, from those that the first of a pair beats the "
                 "second. The pairs are (0, 1), (0, 2), ..., (1, 2), ...",
      .inputs = {{"input"}},
      .attributes = {{"classes", 2}},
      .type_rule = UniformType(TypeClass::kReal),
      .shape_rule = CouplingShape,
      .reference = PrepareCoupling,
      .is_internal = true,
  });
}

}  // namespace infini::ops
