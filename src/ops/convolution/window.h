// The attributes and the shape rule of a sliding window, shared by convolution and pooling.
#pragma once

#include "base/arithmetic.h"
#include "infini/ops/schemas/convolution.h"

namespace infini::ops {

// Adds "strides", "dilations", "pads" (all beginnings, then all ends) and "auto_pad" ("",
// "same_upper" or "same_lower") to `attributes`. An empty list means the default on every axis.
Attributes WithWindow(Attributes attributes);

// Which windows count although they overhang the padding, by less than a stride.
enum class Overhang { kNone, kOnlyWindow, kLastWindow };

// The output's spatial sizes. Unless `overhang` is kNone, they may be 0.
Dims WindowOutputSizes(const Attributes& attributes, const Dims& input, const Dims& kernel,
                       Overhang overhang);

}  // namespace infini::ops
