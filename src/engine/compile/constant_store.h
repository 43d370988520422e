#pragma once

#include <string>
#include <unordered_map>

#include "engine/compile/program.h"
#include "engine/compile/weight_slabs.h"

namespace infini::engine {

struct ConstantForm {
  Device device = {};
  ops::Access access = ops::Access::kAnyStrides;
  const ops::Packing* packing = nullptr;
  int64_t groups = 1;  // Parts of the first axis that are packed apart.
};

// Makes each (constant, format, device) once, for a model and all its bodies. One that is still in
// its file is read only for that.
class ConstantStore {
 public:
  ConstantStore(const InfiniOpsRuntime& runtime, LoadBudget& budget)
      : runtime_(runtime), budget_(budget) {}

  // It does without a packing that the budget may not cover.
  const Resident& Add(const ConstantTensor& constant, const ops::TensorInfo& info,
                      ConstantForm form);
  // After the last constant.
  void Finish() const { slabs_.ReleaseOriginals(); }

 private:
  Resident Make(const ConstantTensor& constant, const ops::TensorInfo& info,
                const ConstantForm& form);

  const InfiniOpsRuntime& runtime_;
  LoadBudget& budget_;
  std::unordered_map<std::string, Resident> made_;
  WeightSlabs slabs_;
};

}  // namespace infini::engine
