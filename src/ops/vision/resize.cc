// Resizing along one axis. Every mode is separable, so several axes take several passes.
#include <array>

#include "infini/ops/schemas/vision.h"
#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/host/strided_loop.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

// Computes `count` results that share their taps. T is a word for the nearest filter.
template <typename T>
void ApplyTaps(rt::ListView<ResizeTap> taps, const T* source, int64_t source_step, T* target,
               int64_t target_step, int64_t count) {
  for (int64_t i = 0; i < count; ++i, source += source_step) {
    if constexpr (std::is_floating_point_v<T>) {
      double sum = 0;
      for (const ResizeTap& tap : taps) {
        sum += tap.weight * source[tap.offset];
      }
      target[i * target_step] = static_cast<T>(sum);
    } else {
      target[i * target_step] = source[taps[0].offset];
    }
  }
}

template <typename T>
PreparedKernel PrepareResizeOf(const Problem& problem) {
  const Layout& output = problem.output().layout;
  const size_t axis = ResolveAxis(problem.attributes.GetInt("axis"), output.rank());
  Layout source{output.shape, problem.input(schema::ResizeAxis::kInput).strides()};
  Layout positions{output.shape, Sizes(output.rank(), 0)};
  source.strides[axis] = 0;
  positions.strides[axis] = 1;
  const AxisSampler sampler(problem, axis,
                            problem.input(schema::ResizeAxis::kInput).strides()[axis]);
  const int64_t region_step = problem.has_input(schema::ResizeAxis::kRegion)
                                  ? problem.input(schema::ResizeAxis::kRegion).strides()[0]
                                  : 0;
  T outside{};
  StoreOne(problem.output().dtype, &outside, 0, problem.attributes.GetFloat("outside"));

  const auto run = [=, loop = StridedLoop({output, source, positions}),
                    threads = problem.threads](const Arguments& arguments) {
    const ResizeTaps table =
        sampler.Fill(arguments.workspace, arguments.input<double>(schema::ResizeAxis::kScale),
                     arguments.input<double>(schema::ResizeAxis::kRegion), region_step);
    const StridedLoop::Offsets& steps = loop.steps();
    loop.ParallelRuns(threads, [&](const StridedLoop::Offsets& at, int64_t length) {
      const int64_t sharing = steps[2] == 0 ? length : 1;
      for (int64_t i = 0; i < length; i += sharing) {
        const rt::ListView<ResizeTap> taps = table.at(at[2] + i);
        T* target = arguments.output<T>() + at[0] + i * steps[0];
        if (taps.empty()) {
          constexpr ResizeTap kWhole{0, 1};
          ApplyTaps<T>({&kWhole, 1}, &outside, 0, target, steps[0], sharing);
        } else {
          ApplyTaps(taps, arguments.input<T>(schema::ResizeAxis::kInput) + at[1], steps[1], target,
                    steps[0], sharing);
        }
      }
    });
  };
  return {run, sampler.table_bytes()};
}

PreparedKernel PrepareResize(const Problem& problem) {
  const auto prepare = [&]<typename T>(T) { return PrepareResizeOf<T>(problem); };
  const DataType dtype = problem.output().dtype;
  return ResizeSettings(problem.attributes).filter == ResizeSettings::Filter::kNearest
             ? WithWordType(SizeOf(dtype), prepare)
             : WithRealType(dtype, prepare);
}

void ResizeType(Inference& inference) {
  if (ResizeSettings(inference.attributes).filter != ResizeSettings::Filter::kNearest) {
    RequireType(inference, schema::ResizeAxis::kInput, TypeClass::kReal);
  }
  for (const size_t input : {schema::ResizeAxis::kScale, schema::ResizeAxis::kRegion}) {
    if (inference.has_input(input) && inference.dtype(input) != DataType::kFloat64) {
      Fail("{} must be float64", inference.name(input));
    }
  }
  inference.output().dtype = inference.dtype(schema::ResizeAxis::kInput);
}

void ResizeShape(Inference& inference) {
  RequireShapeBeside(inference, schema::ResizeAxis::kScale, {1});
  RequireShapeBeside(inference, schema::ResizeAxis::kRegion, {2});
  Dims& shape = inference.output().shape.emplace(inference.shape(schema::ResizeAxis::kInput));
  Dim& size = shape[ResolveAxis(inference.attributes.GetInt("axis"), shape.size())];
  const Dim new_size = SizeOperand(inference, schema::ResizeAxis::kSize);
  if (size == 0 && new_size.Differs(0)) Fail("an axis with no elements cannot grow");
  size = new_size;
}

}  // namespace

void DefineResize(Definitions& definitions) {
  definitions.push_back({
      .name = schema::ResizeAxis::kName,
      .summary = "Resamples one axis to a size. The scale defaults to the ratio of the sizes, and "
                 "the region, from 0 to 1, is for cropping.",
      .inputs = schema::ResizeAxis::Inputs(),
      .attributes = {{"axis", -1},
                     {"mode", "nearest"},
                     {"coordinates", "half_pixel"},
                     {"rounding", "round_prefer_floor"},
                     {"cubic_coefficient", -0.75},
                     {"antialias", false},
                     {"exclude_outside", false},
                     {"outside", 0.0}},
      .type_rule = ResizeType,
      .shape_rule = ResizeShape,
      .reference = PrepareResize,
      .is_internal = true,
  });
}

}  // namespace infini::ops
