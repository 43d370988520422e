#pragma once

#include "infini/ops/layout.h"

namespace infini::ops {

// The axes of `outer`, then those of `inner`.
inline Layout Joined(Layout outer, const Layout& inner) {
  for (size_t axis = 0; axis < inner.rank(); ++axis) {
    outer.shape.push_back(inner.shape[axis]);
    outer.strides.push_back(inner.strides[axis]);
  }
  return outer;
}

}  // namespace infini::ops
