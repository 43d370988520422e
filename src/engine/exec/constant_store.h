#pragma once

#include <string>
#include <unordered_map>

#include "engine/exec/program.h"

namespace infini::engine {

struct ConstantForm {
  Device device = {};
  ops::Access access = ops::Access::kAnyStrides;
  const ops::Packing* packing = nullptr;
};

// Makes each (constant, format, device) once. Constants are told apart by address and layout, so
// all of them must exist before the first is added.
class ConstantStore {
 public:
  ConstantStore(const InfiniOpsRuntime& runtime, std::vector<std::optional<Resident>>& values)
      : runtime_(runtime), values_(values) {}

  ValueId Add(const Array& constant, const ops::TensorInfo& info, const ConstantForm& form);

 private:
  Resident Make(Array constant, const ops::TensorInfo& info, const ConstantForm& form) const;

  const InfiniOpsRuntime& runtime_;
  std::vector<std::optional<Resident>>& values_;
  std::unordered_map<std::string, ValueId> made_;
};

}  // namespace infini::engine
