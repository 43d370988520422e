// Building blocks of type rules and shape rules.
#pragma once

#include <functional>
#include <optional>

#include "base/format.h"
#include "infini/ops/definition.h"

namespace infini::ops {

enum class TypeClass { kAny, kNumber, kFloat, kInteger, kBool };

void RequireType(const Inference& inference, size_t input, TypeClass allowed);

// All data inputs from `first` on have one type, of the allowed class, and so has the output.
Definition::Rule UniformType(TypeClass allowed, size_t first = 0);

// The same check, for an operator whose result is bool.
Definition::Rule PredicateType(TypeClass allowed);

// NumPy's rule. Empty if the shapes cannot be broadcast.
std::optional<Dims> TryBroadcast(const Dims& a, const Dims& b);

// The output's shape is that of all inputs, broadcast.
void BroadcastShape(Inference& inference);

// Follows the values of a short integer list through an elementwise operator. `combine` gets one
// element of each input, and gives nothing if it cannot tell the result.
void FollowValues(Inference& inference,
                  const std::function<std::optional<Dim>(const Dims&)>& combine);

// A negative axis counts from the end.
size_t ResolveAxis(int64_t axis, size_t rank);

// One flag per axis of the tensor. Refuses repeats.
std::vector<bool> AxisFlags(const Sizes& axes, size_t rank);

// The number of elements of a shape operand, where known.
std::optional<size_t> OperandLength(const Inference& inference, size_t input);

void RequireOneNumber(const Inference& inference, size_t input);

Dims UnknownDims(size_t rank);
Dim Product(const Dims& dims, size_t begin, size_t end);

inline Parameter Optional(std::string name, Role role = Role::kData) {
  return {std::move(name), role, Presence::kOptional};
}

inline Parameter ShapeOperand(std::string name) { return {std::move(name), Role::kShapeOperand}; }

}  // namespace infini::ops
