// Resizing along one axis. Every mode is separable, so several axes take several passes.
#include <algorithm>
#include <cmath>
#include <span>

#include "base/arithmetic.h"
#include "ops/builtin.h"
#include "ops/defs/rules.h"
#include "ops/defs/vision/interpolation.h"
#include "ops/host/elements.h"
#include "ops/host/strided_loop.h"

namespace infini::ops {
namespace {

enum ResizeInput : size_t { kResized, kNewSize, kScale, kRegion };

enum class Filter { kNearest, kLinear, kCubic };
enum class Mapping { kHalfPixel, kSymmetric, kPyTorch, kCorners, kAsymmetric, kShifted, kCrop };
enum class Rounding { kHalfDown, kHalfUp, kDown, kUp };

struct ResizeSettings {
  Filter filter;
  Mapping mapping;
  Rounding rounding;
  double cubic_coefficient;
  bool antialias;
  bool exclude_outside;

  explicit ResizeSettings(const Attributes& attributes)
      : filter(static_cast<Filter>(ChoiceOf(attributes, "mode", {"nearest", "linear", "cubic"}))),
        mapping(static_cast<Mapping>(
            ChoiceOf(attributes, "coordinates",
                     {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                      "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}))),
        rounding(static_cast<Rounding>(ChoiceOf(
            attributes, "rounding", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}))),
        cubic_coefficient(attributes.GetFloat("cubic_coefficient")),
        antialias(attributes.GetBool("antialias")),
        exclude_outside(attributes.GetBool("exclude_outside")) {}

  double radius() const { return filter == Filter::kCubic ? 2 : 1; }
};

struct Tap {
  int64_t offset;
  double weight;
};

// The input positions that make each output position. One with no taps lies outside the input.
struct TapTable {
  int64_t* counts;
  Tap* taps;
  int64_t pitch;

  std::span<const Tap> at(int64_t position) const {
    return {taps + position * pitch, static_cast<size_t>(counts[position])};
  }
};

class AxisSampler {
 public:
  AxisSampler(const Problem& problem, size_t axis)
      : settings_(problem.attributes),
        old_size_(static_cast<double>(problem.input(kResized).shape()[axis])),
        new_size_(static_cast<double>(problem.output().shape()[axis])),
        stride_(problem.input(kResized).strides()[axis]),
        region_step_(problem.has_input(kRegion) ? problem.input(kRegion).strides()[0] : 0),
        // The new size is the scaled one, rounded, so this is below any scale that gives it.
        lowest_scale_(std::min(new_size_ / old_size_ / 2, 1.0)) {}

  size_t table_bytes() const {
    return ByteSize(CheckedMultiply(positions(), 1 + 2 * pitch()), DataType::kInt64);
  }

  TapTable Fill(const Arguments& arguments) const {
    auto* counts = static_cast<int64_t*>(arguments.workspace);
    const TapTable table{counts, reinterpret_cast<Tap*>(counts + positions()), pitch()};
    const Geometry geometry = GeometryOf(arguments);
    for (int64_t position = 0; position < positions(); ++position) {
      const double x = SourceOf(static_cast<double>(position), geometry);
      Tap* taps = table.taps + position * table.pitch;
      if (settings_.mapping == Mapping::kCrop && !(x >= 0 && x <= old_size_ - 1)) {
        counts[position] = 0;
      } else if (settings_.filter == Filter::kNearest) {
        *taps = {OffsetOf(Nearest(geometry.has_scale ? Snapped(x) : x)), 1};
        counts[position] = 1;
      } else {
        counts[position] = Weigh(x, geometry.scaled / geometry.unscaled, taps);
      }
    }
    return table;
  }

 private:
  // The scale is kept as a fraction, so that a ratio of sizes is exact.
  struct Geometry {
    double scaled;
    double unscaled;
    double region_begin = 0;
    double region_end = 1;
    bool has_scale = false;
  };

  int64_t positions() const { return static_cast<int64_t>(new_size_); }

  int64_t pitch() const {
    if (settings_.filter == Filter::kNearest) return 1;
    const double reach = settings_.radius() / (settings_.antialias ? lowest_scale_ : 1);
    return 2 * static_cast<int64_t>(std::ceil(reach));
  }

  Geometry GeometryOf(const Arguments& arguments) const {
    Geometry geometry{new_size_, old_size_};
    if (const auto* scale = arguments.input<double>(kScale)) {
      if (!(*scale >= lowest_scale_) || std::isinf(*scale)) {
        Fail("a scale of {} does not turn {} elements into {}", *scale, old_size_, new_size_);
      }
      geometry = {.scaled = *scale, .unscaled = 1, .has_scale = true};
    }
    if (const auto* region = arguments.input<double>(kRegion)) {
      geometry.region_begin = region[0];
      geometry.region_end = region[region_step_];
    }
    return geometry;
  }

  // A scale such as 1/3 comes rounded to float32, and must not move a position across a tie.
  static double Snapped(double x) {
    const double tie = std::round(2 * x) / 2;
    return std::abs(x - tie) <= (std::abs(x) + 1) * 0x1p-24 ? tie : x;
  }

  double SourceOf(double x, const Geometry& geometry) const {
    const double last = old_size_ - 1;
    const double centred = (x + 0.5) * geometry.unscaled / geometry.scaled - 0.5;
    switch (settings_.mapping) {
      case Mapping::kHalfPixel: break;
      case Mapping::kSymmetric:
        return centred + (old_size_ - new_size_ * geometry.unscaled / geometry.scaled) / 2;
      case Mapping::kPyTorch: return new_size_ > 1 ? centred : 0;
      case Mapping::kCorners: return new_size_ > 1 ? x * last / (new_size_ - 1) : 0;
      case Mapping::kAsymmetric: return x * geometry.unscaled / geometry.scaled;
      case Mapping::kShifted: return centred + 0.5;
      case Mapping::kCrop: {
        const double share = new_size_ > 1 ? x / (new_size_ - 1) : 0.5;
        return std::lerp(geometry.region_begin, geometry.region_end, share) * last;
      }
    }
    return centred;
  }

  double Nearest(double x) const {
    switch (settings_.rounding) {
      case Rounding::kHalfDown: return std::ceil(x - 0.5);
      case Rounding::kHalfUp: return std::floor(x + 0.5);
      case Rounding::kDown: return std::floor(x);
      default: return std::ceil(x);
    }
  }

  int64_t OffsetOf(double index) const {
    return static_cast<int64_t>(std::clamp(index, 0.0, old_size_ - 1)) * stride_;
  }

  // Leaves out taps of weight 0, which would turn an infinite neighbour into NaN.
  int64_t Weigh(double x, double scale, Tap* taps) const {
    const double squeeze = settings_.antialias ? std::min(scale, 1.0) : 1;
    const auto reach = static_cast<int64_t>(std::ceil(settings_.radius() / squeeze));
    int64_t count = 0;
    double sum = 0;
    for (int64_t k = 1 - reach; k <= reach; ++k) {
      const double index = std::floor(x) + static_cast<double>(k);
      const double distance = (index - x) * squeeze;
      const double weight = settings_.filter == Filter::kCubic
                                ? CubicWeight(distance, settings_.cubic_coefficient)
                                : LinearWeight(distance);
      if (weight == 0 || (settings_.exclude_outside && (index < 0 || index >= old_size_))) continue;
      taps[count++] = {OffsetOf(index), weight};
      sum += weight;
    }
    for (Tap& tap : std::span(taps, count)) {
      tap.weight /= sum;
    }
    return count;
  }

  ResizeSettings settings_;
  double old_size_;
  double new_size_;
  int64_t stride_;
  int64_t region_step_;
  double lowest_scale_;
};

// Computes `count` results that share their taps. T is a word for the nearest filter.
template <typename T>
void ApplyTaps(std::span<const Tap> taps, const T* source, int64_t source_step, T* target,
               int64_t target_step, int64_t count) {
  for (int64_t i = 0; i < count; ++i, source += source_step) {
    if constexpr (std::is_floating_point_v<T>) {
      double sum = 0;
      for (const Tap& tap : taps) {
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
  Layout source{output.shape, problem.input(kResized).strides()};
  Layout positions{output.shape, Sizes(output.rank(), 0)};
  source.strides[axis] = 0;
  positions.strides[axis] = 1;
  const AxisSampler sampler(problem, axis);
  T outside{};
  StoreOne(problem.output().dtype, &outside, 0, problem.attributes.GetFloat("outside"));

  const auto run = [=, loop = StridedLoop({output, source, positions}),
                    threads = problem.threads](const Arguments& arguments) {
    const TapTable table = sampler.Fill(arguments);
    const StridedLoop::Offsets& steps = loop.steps();
    loop.ParallelRuns(threads, [&](const StridedLoop::Offsets& at, int64_t length) {
      const int64_t sharing = steps[2] == 0 ? length : 1;
      for (int64_t i = 0; i < length; i += sharing) {
        const std::span<const Tap> taps = table.at(at[2] + i);
        T* target = arguments.output<T>() + at[0] + i * steps[0];
        if (taps.empty()) {
          ApplyTaps<T>(std::array{Tap{0, 1}}, &outside, 0, target, steps[0], sharing);
        } else {
          ApplyTaps(taps, arguments.input<T>(kResized) + at[1], steps[1], target, steps[0],
                    sharing);
        }
      }
    });
  };
  return {run, sampler.table_bytes()};
}

PreparedKernel PrepareResize(const Problem& problem) {
  const auto prepare = [&]<typename T>(T) { return PrepareResizeOf<T>(problem); };
  const DataType dtype = problem.output().dtype;
  return ResizeSettings(problem.attributes).filter == Filter::kNearest
             ? WithWordType(SizeOf(dtype), prepare)
             : WithRealType(dtype, prepare);
}

void ResizeType(Inference& inference) {
  if (ResizeSettings(inference.attributes).filter != Filter::kNearest) {
    RequireType(inference, kResized, TypeClass::kReal);
  }
  for (const ResizeInput input : {kScale, kRegion}) {
    if (inference.has_input(input) && inference.dtype(input) != DataType::kFloat64) {
      Fail("{} must be float64", inference.name(input));
    }
  }
  inference.output().dtype = inference.dtype(kResized);
}

void ResizeShape(Inference& inference) {
  RequireShapeBeside(inference, kScale, {1});
  RequireShapeBeside(inference, kRegion, {2});
  Dims& shape = inference.output().shape.emplace(inference.shape(kResized));
  Dim& size = shape[ResolveAxis(inference.attributes.GetInt("axis"), shape.size())];
  const Dim new_size = SizeOperand(inference, kNewSize);
  if (size == 0 && new_size.Differs(0)) Fail("an axis with no elements cannot grow");
  size = new_size;
}

}  // namespace

void DefineResize(Definitions& definitions) {
  definitions.push_back({
      .name = "resize_axis",
      .summary = "Resamples one axis to a size. The scale defaults to the ratio of the sizes, and "
                 "the region, from 0 to 1, is for cropping.",
      .inputs = {{"input"}, ShapeOperand("size"), Optional("scale"), Optional("region")},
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
