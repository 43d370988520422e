// Building blocks of type rules and shape rules.
#pragma once

#include <functional>
#include <optional>

#include "base/format.h"
#include "infini/ops/bad_data.h"
#include "infini/ops/definition.h"
#include "infini/ops/schemas/schema.h"
#include "infini/ops/strides.h"

namespace infini::ops {

// Only kAny has the storage types. kReal is float32 and float64.
enum class TypeClass { kAny, kNumber, kFloat, kReal, kInteger, kBool };

void RequireType(const Inference& inference, size_t input, TypeClass allowed);

// The input, unless it is omitted, must have this type.
void RequireExactType(const Inference& inference, size_t input, DataType needed);

void RequireSameType(const Inference& inference, size_t first, size_t second);

// All data inputs from `first` on have one type, of the allowed class, and so has the output.
Definition::Rule UniformType(TypeClass allowed, size_t first = 0);

// The same check, for an operator whose result is bool.
Definition::Rule PredicateType(TypeClass allowed);

// The attribute scales the output, whose type is set. For an integer type it must be whole.
void RequireFactor(const Inference& inference, const char* attribute);

// NumPy's rule. Empty if the shapes cannot be broadcast.
std::optional<Dims> TryBroadcast(const Dims& a, const Dims& b);

// Whether `shape` can be repeated to fill `target`, as far as their sizes are known.
bool MayBroadcastTo(const Dims& shape, const Dims& target);

// The output's shape is that of all inputs, broadcast.
void BroadcastShape(Inference& inference);

// The input, unless it is omitted, must have the shape that input 0 calls for.
void RequireShapeBeside(const Inference& inference, size_t input, const Dims& needed);

inline bool IsKnownToExceed(const Dim& a, const Dim& b) {
  return a.is_number() && b.is_number() && a.number() > b.number();
}

// Follows the values of a short integer list through an elementwise operator. `combine` gets one
// element of each input, and gives nothing if it cannot tell the result.
void FollowValues(Inference& inference,
                  const std::function<std::optional<Dim>(const Dims&)>& combine);

// One flag per axis of the tensor.
std::vector<bool> AxisFlags(const Sizes& axes, size_t rank, bool allows_repeats = false);

// The number of elements of a shape operand, where known.
std::optional<size_t> OperandLength(const Inference& inference, size_t input);

void RequireOneNumber(const Inference& inference, size_t input);

// The one number of a shape operand, or a symbol while it is not known. Refuses less than `lowest`.
Dim SizeOperand(const Inference& inference, size_t input, int64_t lowest = 0);

// The input must have this rank; `form` names its axes.
void RequireRank(const Inference& inference, size_t input, size_t rank, const char* form);

// The position of a string attribute's value among `choices`.
size_t ChoiceOf(const Attributes& attributes, const char* name,
                std::initializer_list<std::string_view> choices);

// An index into an axis, where a negative one counts from the end.
inline int64_t ResolveIndex(int64_t index, int64_t size) {
  if (index < -size || index >= size) RefuseIndex(index, size);
  return index < 0 ? index + size : index;
}

Dims UnknownDims(size_t rank);
Dim Product(const Dims& dims, size_t begin, size_t end);

using schema::Optional;
using schema::ShapeOperand;

}  // namespace infini::ops
