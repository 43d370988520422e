// What the operators that take an ElementwiseProgram share.
#pragma once

#include "infini/ops/definition.h"
#include "infini/ops/program.h"

namespace infini::ops {

// Completes the definition of an operator with an activation: that may then be a program, which its
// reference runs afterwards.
Definition WithEpilogue(Definition definition, Definition::Epilogue epilogue);

// A list of one number per channel, repeated to fill `shape`.
Layout ChannelListLayout(const Sizes& shape, int64_t channel_axis);

// The shape of a problem's inputs from `first` on, broadcast together.
Sizes CommonShape(const Problem& problem, size_t first);

}  // namespace infini::ops
