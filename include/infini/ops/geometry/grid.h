// Which pixels make the value of an image at any coordinates, and with what weights.
#pragma once

#include "infini/export.h"
#include "infini/ops/geometry/interpolation.h"

namespace infini::ops {

enum class GridFilter { kNearest, kLinear, kCubic };
enum class Beyond { kZeros, kBorder, kReflection };
// What -1 and 1 stand for, unless the grid counts in pixels.
enum class GridUnits { kEdges, kCentres, kPixels };

// The samples along one axis that make one coordinate.
struct AxisSamples {
  int count = 0;
  std::int64_t offsets[4];
  double weights[4];
};

struct GridSettings {
  GridFilter filter;
  Beyond beyond;
  GridUnits units;

  INFINI_API explicit GridSettings(const Attributes& attributes);

  INFINI_HOST_DEVICE double InPixels(double x, double size) const {
    if (units == GridUnits::kPixels) return x;
    return units == GridUnits::kCentres ? (x + 1) / 2 * (size - 1) : ((x + 1) * size - 1) / 2;
  }

  INFINI_HOST_DEVICE double BroughtInside(double x, double size) const {
    if (beyond == Beyond::kZeros) return x;
    if (beyond == Beyond::kReflection && size > 1) {
      const double margin = units == GridUnits::kEdges ? 0.5 : 0;
      const double span = size - 1 + 2 * margin;
      x = std::fabs(std::remainder(x + margin, 2 * span)) - margin;
    }
    return Clamped(x, 0, size - 1);
  }

  INFINI_HOST_DEVICE AxisSamples SamplesAt(double coordinate, std::int64_t length,
                                           std::int64_t stride) const {
    const auto size = static_cast<double>(length);
    double x = InPixels(coordinate, size);
    if (filter != GridFilter::kCubic) x = BroughtInside(x, size);
    AxisSamples samples;
    const auto add = [&](double index, double weight) {
      index = BroughtInside(index, size);
      if (!(index >= 0 && index < size)) return;
      samples.offsets[samples.count] = static_cast<std::int64_t>(index) * stride;
      samples.weights[samples.count++] = weight;
    };
    if (std::isnan(x)) {
      add(0, x);
    } else if (filter == GridFilter::kNearest) {
      add(std::nearbyint(x), 1);
    } else {
      const int reach = filter == GridFilter::kCubic ? 2 : 1;
      for (int k = 1 - reach; k <= reach; ++k) {
        const double index = std::floor(x) + k;
        add(index, reach == 2 ? CubicWeight(index - x, -0.75) : LinearWeight(index - x));
      }
    }
    return samples;
  }
};

}  // namespace infini::ops
