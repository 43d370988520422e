// Where the bins of roi_pool lie in their images, and what they pool to.
#pragma once

#include "infini/export.h"
#include "infini/ops/geometry/interpolation.h"

namespace infini::ops {

struct Problem;

// "cells" takes the largest of whole pixels. The others interpolate.
enum class RoiMode { kAverage, kMax, kCells };

INFINI_API RoiMode RoiModeOf(const Attributes& attributes);

// One bin of a region, along one axis of the image.
struct BinAxis {
  double begin;
  double length;
  std::int64_t size;
  std::int64_t stride;
  std::int64_t samples;

  struct Neighbours {
    std::int64_t offsets[2];
    double weights[2];
  };

  // More than a pixel outside the image, the weights are 0.
  INFINI_HOST_DEVICE Neighbours Around(std::int64_t sample) const {
    const double x =
        begin + (static_cast<double>(sample) + 0.5) * length / static_cast<double>(samples);
    if (!(x >= -1 && x <= static_cast<double>(size))) return {};
    const double inside = Clamped(x, 0, static_cast<double>(size - 1));
    const auto low = static_cast<std::int64_t>(inside);
    const double share = inside - static_cast<double>(low);
    return {{low * stride, (low + 1 < size ? low + 1 : low) * stride}, {1 - share, share}};
  }

  INFINI_HOST_DEVICE std::int64_t FirstCell() const { return Cell(begin); }

  INFINI_HOST_DEVICE std::int64_t EndCell() const {
    constexpr double kRoundingError = 1e-9;
    return Cell(std::ceil(begin + length - kRoundingError));
  }

  INFINI_HOST_DEVICE std::int64_t Cell(double x) const {
    return static_cast<std::int64_t>(Clamped(x, 0, static_cast<double>(size)));
  }
};

class RoiBins {
 public:
  enum class Fault { kNone, kImage, kNotFinite, kSamples };

  // With a fault, only `culprit` means anything.
  struct Bin {
    Fault fault;
    std::int64_t culprit;  // The image for Fault::kImage, and otherwise the region.
    std::int64_t offset;   // Of its image.
    BinAxis rows;
    BinAxis columns;
  };

  // Bounds the work for one bin, whatever a region claims.
  static constexpr std::int64_t kMaxSamplesPerAxis = 1 << 14;

  INFINI_API explicit RoiBins(const Problem& problem);

  INFINI_HOST_DEVICE RoiMode mode() const { return mode_; }

  // A region is x1, y1, x2, y2.
  template <typename Real>
  INFINI_HOST_DEVICE Bin At(const Real* regions, const std::int64_t* images, std::int64_t index,
                            std::int64_t row, std::int64_t column) const {
    const std::int64_t image = images[index * image_step_];
    if (image < 0 || image >= batch_) return {Fault::kImage, image, 0, {}, {}};
    const Real* region = regions + index * region_step_;
    Bin bin{Fault::kNone, index, image * batch_step_, {}, {}};
    bin.rows = Along(rows_, region[corner_step_], region[3 * corner_step_], row, bin.fault);
    bin.columns = Along(columns_, region[0], region[2 * corner_step_], column, bin.fault);
    return bin;
  }

  [[noreturn]] INFINI_API void Refuse(Fault fault, std::int64_t culprit) const;

  // Of one channel of the bin's image.
  template <typename Real>
  INFINI_HOST_DEVICE double Pool(const Bin& bin, const Real* plane) const {
    return mode_ == RoiMode::kCells ? LargestCell(plane, bin.rows, bin.columns)
                                    : Interpolated(plane, bin.rows, bin.columns);
  }

 private:
  struct Axis {
    std::int64_t size;
    std::int64_t stride;
    double bins;
  };

  INFINI_HOST_DEVICE static double LargerOrNan(double a, double b) {
    return std::isnan(a) || a > b ? a : b;
  }

  INFINI_HOST_DEVICE BinAxis Along(const Axis& axis, double begin, double end, std::int64_t bin,
                                   Fault& fault) const {
    begin *= scale_;
    end *= scale_;
    if (!(std::fabs(end - begin) < HUGE_VAL)) fault = Fault::kNotFinite;
    if (mode_ == RoiMode::kCells) {
      begin = std::round(begin);
      end = std::round(end) + 1;
    }
    const double extent = is_half_pixel_ ? end - begin : std::fmax(end - begin, 1.0);
    const double length = extent / axis.bins;
    double samples = samples_ > 0 ? static_cast<double>(samples_) : std::ceil(length);
    if (mode_ == RoiMode::kCells || samples < 0) samples = 0;
    if (fault == Fault::kNone && samples > kMaxSamplesPerAxis) fault = Fault::kSamples;
    if (fault != Fault::kNone) return {};
    // Multiplying first keeps a whole number whole.
    const double start = extent * static_cast<double>(bin) / axis.bins;
    return {begin - (is_half_pixel_ ? 0.5 : 0) + start, length, axis.size, axis.stride,
            static_cast<std::int64_t>(samples)};
  }

  template <typename Real>
  INFINI_HOST_DEVICE double Interpolated(const Real* plane, const BinAxis& rows,
                                         const BinAxis& columns) const {
    if (rows.samples * columns.samples == 0) return 0;
    double sum = 0;
    double largest = -HUGE_VAL;
    for (std::int64_t i = 0; i < rows.samples; ++i) {
      const BinAxis::Neighbours y = rows.Around(i);
      for (std::int64_t j = 0; j < columns.samples; ++j) {
        const BinAxis::Neighbours x = columns.Around(j);
        for (int corner = 0; corner < 4; ++corner) {
          const double term = y.weights[corner / 2] * x.weights[corner % 2] *
                              plane[y.offsets[corner / 2] + x.offsets[corner % 2]];
          sum += term;
          largest = LargerOrNan(largest, term);  // ONNX takes it among the weighted corners.
        }
      }
    }
    if (mode_ == RoiMode::kMax) return largest;
    return sum / static_cast<double>(rows.samples * columns.samples);
  }

  template <typename Real>
  INFINI_HOST_DEVICE static double LargestCell(const Real* plane, const BinAxis& rows,
                                               const BinAxis& columns) {
    const std::int64_t bottom = rows.EndCell();
    const std::int64_t right = columns.EndCell();
    if (rows.FirstCell() >= bottom || columns.FirstCell() >= right) return 0;
    double largest = -HUGE_VAL;
    for (std::int64_t y = rows.FirstCell(); y < bottom; ++y) {
      for (std::int64_t x = columns.FirstCell(); x < right; ++x) {
        largest = LargerOrNan(largest, plane[y * rows.stride + x * columns.stride]);
      }
    }
    return largest;
  }

  std::int64_t batch_;
  std::int64_t batch_step_;
  Axis rows_;
  Axis columns_;
  std::int64_t region_step_;
  std::int64_t corner_step_;
  std::int64_t image_step_;
  RoiMode mode_;
  double scale_;
  std::int64_t samples_;
  bool is_half_pixel_;
};

}  // namespace infini::ops
