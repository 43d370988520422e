// Reading an image at any coordinates.
#include <algorithm>
#include <array>
#include <cmath>

#include "infini/ops/schemas/vision.h"
#include "ops/builtin.h"
#include "ops/convolution/window.h"
#include "ops/host/elements.h"
#include "ops/host/strided_loop.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

constexpr size_t kMaxGridAxes = 8;

template <typename Real>
double WeightedSum(const Real* data, const AxisSamples* axis, const AxisSamples* end) {
  double sum = 0;
  for (int k = 0; k < axis->count; ++k) {
    const Real* next = data + axis->offsets[k];
    sum += axis->weights[k] * (axis + 1 == end ? *next : WeightedSum(next, axis + 1, end));
  }
  return sum;
}

template <typename Real>
PreparedKernel PrepareGridSample(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const Layout& grid = problem.input(schema::GridSample::kGrid).layout;
  const Layout& output = problem.output().layout;
  const Layout pixels = output.WithoutAxis(1);
  Layout images{pixels.shape, Sizes(pixels.rank(), 0)};
  images.strides[0] = input.strides[0];

  return {[=, settings = GridSettings(problem.attributes), image = SpatialAxes(input),
           loop = StridedLoop({pixels, grid.Axes(0, grid.rank() - 1), images}),
           threads = problem.threads](const Arguments& arguments) {
    const size_t rank = image.rank();
    loop.ParallelElements(threads, 32 + 4 * input.shape[1], [&](const StridedLoop::Offsets& at) {
      std::array<AxisSamples, kMaxGridAxes> samples;
      const Real* coordinate = arguments.input<Real>(schema::GridSample::kGrid) + at[1];
      for (size_t axis = rank; axis-- > 0; coordinate += grid.strides.back()) {
        samples[axis] = settings.SamplesAt(*coordinate, image.shape[axis], image.strides[axis]);
      }
      for (int64_t channel = 0; channel < input.shape[1]; ++channel) {
        const Real* plane = arguments.input<Real>(0) + at[2] + channel * input.strides[1];
        arguments.output<Real>()[at[0] + channel * output.strides[1]] =
            static_cast<Real>(WeightedSum(plane, samples.data(), samples.data() + rank));
      }
    });
  }};
}

void GridSampleShape(Inference& inference) {
  const Dims& input = inference.shape(0);
  const Dims& grid = inference.shape(schema::GridSample::kGrid);
  const int64_t axes = std::ssize(input) - 2;
  if (axes < 1 || input.size() > kMaxGridAxes + 2 || grid.size() != input.size() ||
      grid[0].Differs(input[0]) || grid.back().Differs(axes) ||
      Product(input, 2, input.size()) == 0) {
    Fail(
        "input is {} and grid is {}; they must be [batch, channels, r sizes above 0] and [batch, r "
        "sizes, r], with r from 1 to {}",
        ToString(input), ToString(grid), kMaxGridAxes);
  }
  Dims& shape = inference.output().shape.emplace(input.begin(), input.begin() + 2);
  shape.insert(shape.end(), grid.begin() + 1, grid.end() - 1);
}

}  // namespace

GridSettings::GridSettings(const Attributes& attributes)
    : filter(static_cast<GridFilter>(ChoiceOf(attributes, "mode", {"nearest", "linear", "cubic"}))),
      beyond(
          static_cast<Beyond>(ChoiceOf(attributes, "padding", {"zeros", "border", "reflection"}))),
      units(static_cast<GridUnits>(ChoiceOf(attributes, "units", {"edges", "centres", "pixels"}))) {
}

void DefineGridSample(Definitions& definitions) {
  definitions.push_back({
      .name = schema::GridSample::kName,
      .summary =
          "Interpolates the input at the grid's coordinates, which list the last axis first.",
      .inputs = schema::GridSample::Inputs(),
      .attributes = {{"mode", "linear"}, {"padding", "zeros"}, {"units", "edges"}},
      .type_rule =
          [](Inference& inference) {
            UniformType(TypeClass::kReal)(inference);
            [[maybe_unused]] const GridSettings checked(inference.attributes);
          },
      .shape_rule = GridSampleShape,
      .reference =
          [](const Problem& problem) {
            return WithRealType(problem.output().dtype, [&]<typename Real>(Real) {
              return PrepareGridSample<Real>(problem);
            });
          },
      .is_internal = true,
  });
}

}  // namespace infini::ops
