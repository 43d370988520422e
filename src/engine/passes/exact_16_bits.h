// Most checkpoints are trained in bfloat16 or float16, and exported as float32.
#pragma once

#include "engine/graph/constant_tensor.h"

namespace infini::engine {

// A float32 tensor as bfloat16 or float16, if that changes no value. One that is in a file stays
// there, and its float32 form is never in memory. Any other tensor, or one with gaps, comes back as
// it is.
ConstantTensor In16BitsIfExact(const ConstantTensor& tensor);

}  // namespace infini::engine
