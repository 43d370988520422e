// Whether strided tensors share memory. The answers are exact, so interleaved views of one buffer
// are told apart, except that a search which would take too long counts as an overlap.
#pragma once

#include "infini/ops/kernel.h"

namespace infini::ops {

// Sums of two spans must not overflow.
inline constexpr size_t kMaxSpanBytes = size_t{1} << 60;

bool OverlapsItself(const Layout& layout);

// `distance` is the address of b's first element less that of a's. Neither may be empty.
bool Overlap(const Operand& a, const Operand& b, int64_t distance);

// Whether the two have the same elements in the same order, if they start at one address.
bool Coincide(const Operand& a, const Operand& b);

}  // namespace infini::ops
