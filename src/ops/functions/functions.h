// The functions that do not simply list their definition's inputs, attributes and outputs. Their
// names and argument orders are those of InfiniOps. One replaces the derived function of its name.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "ops/eager/binder.h"

namespace infini::ops {

using Functions = std::vector<Function>;

// The function of all the definition's inputs, attributes and outputs. Any optional one may be
// removed from its form.
Function FunctionOf(const Definition& op);

void DeclareElementwiseFunctions(Functions& functions);
void DeclareMatrixFunctions(Functions& functions);
void DeclareTransformerFunctions(Functions& functions);
// For the C API.
void DeclareBatchedGemm(Functions& functions);

inline Formal In(std::string name) { return {std::move(name), Formal::Kind::kInput}; }
inline Formal OptionalIn(std::string name) {
  return {std::move(name), Formal::Kind::kInput, "None"};
}
inline Formal Out(std::string name) { return {std::move(name), Formal::Kind::kOutput}; }
inline Formal InOut(std::string name) { return {std::move(name), Formal::Kind::kUpdated}; }

}  // namespace infini::ops
