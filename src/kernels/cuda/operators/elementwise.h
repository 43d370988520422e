#pragma once

#include "kernels/cuda/operators/maps.h"

namespace infini::cuda {

// What an operator does to floats and bools, if a program can hold it. is_nan compares its one
// operand with itself, and logical_not with 0.
std::optional<MapFunction> FunctionOf(std::string_view op, const ops::Attributes& attributes);

inline bool SuitsProgram(DataType dtype) { return IsTuned(dtype) || dtype == DataType::kBool; }

}  // namespace infini::cuda
