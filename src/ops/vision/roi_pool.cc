// Pooling regions of interest to one size.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "infini/ops/schemas/vision.h"
#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/host/parallel.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

// "cells" takes the largest of whole pixels. The others interpolate.
enum class RoiMode { kAverage, kMax, kCells };

RoiMode RoiModeOf(const Attributes& attributes) {
  return static_cast<RoiMode>(ChoiceOf(attributes, "mode", {"avg", "max", "cells"}));
}

// Bounds the work for one bin, whatever a region claims.
constexpr double kMaxSamplesPerAxis = 1 << 14;

// One bin of a region, along one axis of the image.
struct BinAxis {
  double begin;
  double length;
  int64_t size;
  int64_t stride;

  struct Neighbours {
    std::array<int64_t, 2> offsets;
    std::array<double, 2> weights;
  };

  // More than a pixel outside the image, the weights are 0.
  Neighbours Around(int64_t sample, int64_t samples) const {
    const double x =
        begin + (static_cast<double>(sample) + 0.5) * length / static_cast<double>(samples);
    if (!(x >= -1 && x <= static_cast<double>(size))) return {};
    const double inside = std::clamp(x, 0.0, static_cast<double>(size - 1));
    const auto low = static_cast<int64_t>(inside);
    const double share = inside - static_cast<double>(low);
    return {{low * stride, std::min(low + 1, size - 1) * stride}, {1 - share, share}};
  }

  int64_t Cell(double x) const {
    return static_cast<int64_t>(std::clamp(x, 0.0, static_cast<double>(size)));
  }
};

template <typename Real>
class RoiPooler {
 public:
  explicit RoiPooler(const Problem& problem)
      : input_(problem.input(0).layout),
        regions_(problem.input(schema::RoiPool::kRegions).layout),
        image_step_(problem.input(schema::RoiPool::kImages).strides()[0]),
        output_(problem.output().layout),
        mode_(RoiModeOf(problem.attributes)),
        scale_(problem.attributes.GetFloat("scale")),
        samples_(problem.attributes.GetInt("samples")),
        is_half_pixel_(problem.attributes.GetBool("half_pixel")),
        threads_(problem.threads) {}

  void operator()(const Arguments& arguments) const {
    const int64_t width = output_.shape[3];
    const int64_t bins = output_.shape[2] * width;
    const auto pool = [&](int64_t begin, int64_t end, int) {
      for (int64_t index = begin; index < end; ++index) {
        PoolBin(arguments, index / bins, index % bins / width, index % width);
      }
    };
    ParallelRanges(threads_, output_.shape[0] * bins, 16 * output_.shape[1], pool);
  }

 private:
  // `axis` is 2 for rows and 3 for columns. A region is x1, y1, x2, y2.
  BinAxis BinOf(const Real* region, size_t axis, int64_t bin) const {
    const int64_t first = axis == 2 ? 1 : 0;
    double begin = region[first * regions_.strides[1]] * scale_;
    double end = region[(first + 2) * regions_.strides[1]] * scale_;
    if (!std::isfinite(end - begin)) Fail("a region must be finite, but has {} to {}", begin, end);
    if (mode_ == RoiMode::kCells) {
      begin = std::round(begin);
      end = std::round(end) + 1;
    }
    const double extent = is_half_pixel_ ? end - begin : std::max(end - begin, 1.0);
    const double length = extent / static_cast<double>(output_.shape[axis]);
    // Multiplying first keeps a whole number whole.
    const double start =
        extent * static_cast<double>(bin) / static_cast<double>(output_.shape[axis]);
    return {begin - (is_half_pixel_ ? 0.5 : 0) + start, length, input_.shape[axis],
            input_.strides[axis]};
  }

  int64_t SampleCount(const BinAxis& bin) const {
    const double count = samples_ > 0 ? static_cast<double>(samples_) : std::ceil(bin.length);
    if (count > kMaxSamplesPerAxis) {
      Fail("a bin needs {} samples along an axis; the limit is {}", count, kMaxSamplesPerAxis);
    }
    return static_cast<int64_t>(std::max(count, 0.0));
  }

  double Interpolated(const Real* plane, const BinAxis& rows, const BinAxis& columns) const {
    const int64_t down = SampleCount(rows);
    const int64_t across = SampleCount(columns);
    if (down * across == 0) return 0;
    double sum = 0;
    double largest = -HUGE_VAL;
    for (int64_t i = 0; i < down; ++i) {
      const BinAxis::Neighbours y = rows.Around(i, down);
      for (int64_t j = 0; j < across; ++j) {
        const BinAxis::Neighbours x = columns.Around(j, across);
        for (const int corner : {0, 1, 2, 3}) {
          const double term = y.weights[corner / 2] * x.weights[corner % 2] *
                              plane[y.offsets[corner / 2] + x.offsets[corner % 2]];
          sum += term;
          largest = Maximum(largest, term);  // ONNX takes it among the weighted corners.
        }
      }
    }
    return mode_ == RoiMode::kMax ? largest : sum / static_cast<double>(down * across);
  }

  static double LargestCell(const Real* plane, const BinAxis& rows, const BinAxis& columns) {
    const auto end_of = [](const BinAxis& bin) {
      constexpr double kRoundingError = 1e-9;
      return bin.Cell(std::ceil(bin.begin + bin.length - kRoundingError));
    };
    std::optional<double> largest;
    for (int64_t y = rows.Cell(rows.begin); y < end_of(rows); ++y) {
      for (int64_t x = columns.Cell(columns.begin); x < end_of(columns); ++x) {
        largest = Maximum<double>(largest.value_or(-HUGE_VAL),
                                  plane[y * rows.stride + x * columns.stride]);
      }
    }
    return largest.value_or(0);
  }

  void PoolBin(const Arguments& arguments, int64_t index, int64_t row, int64_t column) const {
    const int64_t image = arguments.input<int64_t>(schema::RoiPool::kImages)[index * image_step_];
    if (image < 0 || image >= input_.shape[0]) {
      Fail("region {} is of image {}, but the batch has {}", index, image, input_.shape[0]);
    }
    const Real* region =
        arguments.input<Real>(schema::RoiPool::kRegions) + index * regions_.strides[0];
    const BinAxis rows = BinOf(region, 2, row);
    const BinAxis columns = BinOf(region, 3, column);
    Real* result = arguments.output<Real>() + index * output_.strides[0] +
                   row * output_.strides[2] + column * output_.strides[3];
    for (int64_t channel = 0; channel < output_.shape[1]; ++channel) {
      const Real* plane =
          arguments.input<Real>(0) + image * input_.strides[0] + channel * input_.strides[1];
      result[channel * output_.strides[1]] =
          static_cast<Real>(mode_ == RoiMode::kCells ? LargestCell(plane, rows, columns)
                                                     : Interpolated(plane, rows, columns));
    }
  }

  Layout input_;
  Layout regions_;
  int64_t image_step_;
  Layout output_;
  RoiMode mode_;
  double scale_;
  int64_t samples_;
  bool is_half_pixel_;
  int threads_;
};

void RoiType(Inference& inference) {
  RequireType(inference, 0, TypeClass::kReal);
  RequireSameType(inference, 0, 1);
  if (inference.dtype(schema::RoiPool::kImages) != DataType::kInt64) Fail("images must be int64");
  RoiModeOf(inference.attributes);
  inference.output().dtype = inference.dtype(0);
}

void RoiShape(Inference& inference) {
  RequireRank(inference, 0, 4, "[batch, channels, height, width]");
  RequireRank(inference, schema::RoiPool::kRegions, 2, "[regions, 4]");
  const Dims& input = inference.shape(0);
  const Dim& regions = inference.shape(schema::RoiPool::kRegions)[0];
  RequireShapeBeside(inference, schema::RoiPool::kRegions, {regions, 4});
  RequireShapeBeside(inference, schema::RoiPool::kImages, {regions});
  if (input[2] * input[3] == 0) Fail("input is {}, which has no pixels", ToString(input));
  const Ints& size = inference.attributes.GetInts("size");
  if (size.size() != 2) Fail("the pooled size must be [height, width], but is {}", ListText(size));
  inference.output().shape = Dims{regions, input[1], size[0], size[1]};
}

}  // namespace

void DefineRoiPool(Definitions& definitions) {
  definitions.push_back({
      .name = schema::RoiPool::kName,
      .summary = "Pools each region of its image to one size. samples is per bin and axis; 0 means "
                 "one per pixel.",
      .inputs = schema::RoiPool::Inputs(),
      .attributes = {{"size", Ints{}},
                     {"mode", "avg"},
                     {"scale", 1.0},
                     {"samples", 0},
                     {"half_pixel", false}},
      .type_rule = RoiType,
      .shape_rule = RoiShape,
      .reference =
          [](const Problem& problem) {
            return WithRealType(problem.output().dtype, [&]<typename Real>(Real) {
              return PreparedKernel{RoiPooler<Real>(problem)};
            });
          },
      .is_internal = true,
  });
}

}  // namespace infini::ops
