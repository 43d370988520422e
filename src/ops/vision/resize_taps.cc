#include "infini/ops/schemas/vision.h"

#include "base/arithmetic.h"
#include "ops/rules.h"

namespace infini::ops {

ResizeSettings::ResizeSettings(const Attributes& attributes)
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

void ResizedAxis::RefuseScale(double scale) const {
  Fail("a scale of {} does not turn {} elements into {}", scale, old_size_, new_size_);
}

AxisSampler::AxisSampler(const Problem& problem, size_t axis, int64_t stride)
    : axis_(ResizeSettings(problem.attributes),
            problem.input(schema::ResizeAxis::kInput).shape()[axis], problem.output().shape()[axis],
            stride) {}

size_t AxisSampler::table_bytes() const {
  return ByteSize(CheckedMultiply(axis_.positions(), 1 + 2 * axis_.most_taps()), DataType::kInt64);
}

ResizeTaps AxisSampler::Fill(void* memory, const double* scale, const double* region,
                             int64_t region_step) const {
  const ResizedAxis::Given given{scale, region, region_step};
  if (scale != nullptr && !axis_.Accepts(given)) axis_.RefuseScale(*scale);
  auto* counts = static_cast<int64_t*>(memory);
  const ResizeTaps table{counts, reinterpret_cast<ResizeTap*>(counts + axis_.positions()),
                         axis_.most_taps()};
  for (int64_t position = 0; position < axis_.positions(); ++position) {
    counts[position] = axis_.ListTaps(given, position, table.taps + position * table.pitch);
  }
  return table;
}

}  // namespace infini::ops
