// A schema is what a kernel, a pass or a decomposition needs to address an operator: its name, and
// its inputs by name. Each family of operators has a header in this folder:
//
//   ops::RegisterKernel({schema::Conv::kName, device, "mine", Supports, Prepare});
//   const Operand& weight = problem.input(schema::Conv::kWeight);
//
// The operator's Definition takes both from the schema, and adds attributes, rules and traits. A
// schema without kName serves several operators. An operator of one input needs none.
//
// Beside the schemas stand the structs that resolve a Problem's attributes and layouts, such as
// ops::Window, so that all devices read them in one way. These headers compile as C++17.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "infini/ops/definition.h"

namespace infini::schema {

// In the order of the schema's enum Input.
using Parameters = std::vector<ops::Parameter>;

inline ops::Parameter Optional(std::string name) {
  return {std::move(name), ops::Role::kData, ops::Presence::kOptional};
}

inline ops::Parameter ShapeOperand(std::string name) {
  return {std::move(name), ops::Role::kShapeOperand};
}

inline ops::Parameter OptionalShapeOperand(std::string name) {
  return {std::move(name), ops::Role::kShapeOperand, ops::Presence::kOptional};
}

}  // namespace infini::schema
