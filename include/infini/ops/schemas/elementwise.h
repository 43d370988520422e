// Functions of one to three elements, with NumPy's broadcasting.
#pragma once

#include "infini/ops/schemas/schema.h"

namespace infini::schema {

// relu, exp, cast and the like.
struct Unary {
  enum Input : std::size_t { kInput };
  static Parameters Inputs() { return {{"input"}}; }
};

// add, div, less and the like.
struct Binary {
  enum Input : std::size_t { kInput, kOther };
  static Parameters Inputs() { return {{"input"}, {"other"}}; }
};

struct Pow {
  static constexpr const char* kName = "pow";
  enum Input : std::size_t { kInput, kExponent };
  static Parameters Inputs() { return {{"input"}, {"exponent"}}; }
};

struct Swiglu {
  static constexpr const char* kName = "swiglu";
  enum Input : std::size_t { kInput, kGate };
  static Parameters Inputs() { return {{"input"}, {"gate"}}; }
};

struct Where {
  static constexpr const char* kName = "where";
  enum Input : std::size_t { kCondition, kInput, kOther };
  static Parameters Inputs() { return {{"condition"}, {"input"}, {"other"}}; }
};

struct ClampBetween {
  static constexpr const char* kName = "clamp_between";
  enum Input : std::size_t { kInput, kMin, kMax };
  static Parameters Inputs() { return {{"input"}, {"min"}, {"max"}}; }
};

struct MultiplyAdd {
  static constexpr const char* kName = "multiply_add";
  enum Input : std::size_t { kInput, kScale, kShift };
  static Parameters Inputs() { return {{"input"}, {"scale"}, {"shift"}}; }
};

// A program of such functions; see program.h.
struct FusedElementwise {
  static constexpr const char* kName = "fused_elementwise";
  static Parameters Inputs() { return {{"inputs", ops::Role::kData, ops::Presence::kOneOrMore}}; }
};

}  // namespace infini::schema

namespace infini::ops {

// The values of a unary operator's attributes, in order. Fused as an activation, the operator gets
// them from the attribute "activation_parameters".
INFINI_API Floats UnaryParameters(const Attributes& attributes);

}  // namespace infini::ops
