// What the C operators are made of. The build writes them from the table in operators.cmake.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/format.h"
#include "capi/ops/descriptors.h"

namespace infini::capi {

struct TensorParameter {
  enum class Use : uint8_t {
    kRequired,
    kOptional,     // Its descriptor may be null.
    kUndescribed,  // A dense output that only the run passes.
    kList,         // Of `length` int32, which only the run passes. It may be null.
  };

  const char* name;
  infiniopTensorDescriptor_t descriptor;
  Use use;
  size_t length = 0;
};

// It owns its value.
class Setting {
 public:
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  Setting(const char* name, Number number) : name_(name), value_(ops::Argument(number)) {}
  Setting(const char* name, const char* text) : name_(name), value_(ops::Argument()) {
    if (text != nullptr) value_ = text;
  }
  Setting(const char* name, ops::Sizes list) : name_(name), value_(std::move(list)) {}

  // It borrows from this. An empty list counts as absent.
  ops::Argument argument() const;

 private:
  const char* name_;
  std::variant<ops::Argument, std::string, ops::Sizes> value_;
};

using Settings = std::vector<Setting>;

// The caller's array, or nothing if it is null.
template <typename Item>
ops::Sizes List(const void* items, size_t count) {
  if (items == nullptr) return {};
  if (count > 2 * ops::kMaxRank)
    Fail(Error::Kind::kArgument, "a list has {} items, which is too many", count);
  return {static_cast<const Item*>(items), static_cast<const Item*>(items) + count};
}

// What the value of an enum stands for.
template <typename Choice>
Choice Pick(const char* name, int number, std::initializer_list<Choice> choices) {
  if (number < 0 || number >= std::ssize(choices)) {
    Fail(Error::Kind::kArgument, "{} is {}, but must be from 0 to {}", name, number,
         choices.size() - 1);
  }
  return choices.begin()[number];
}

inline const char* Reduction(int number) {
  return Pick("reduction", number, {"none", "mean", "sum"});
}

// The number of axes after the batch and the channels.
inline size_t SpatialAxes(infiniopTensorDescriptor_t descriptor) {
  return std::max<size_t>(Require(descriptor, "input")->tensor.ndim(), 2) - 2;
}

struct Workspace {
  void* memory;
  size_t bytes;
};

// All descriptors have one C type, so the compiler cannot see a mix-up.
const InfiniopDescriptor& Checked(const char* op, const InfiniopDescriptor* descriptor);
// `op` is the operator's name in C. The settings are made inside the call, since that may fail.
infiniStatus_t Create(const char* op, const char* function, infiniopHandle_t handle,
                      InfiniopDescriptor** descriptor,
                      std::initializer_list<TensorParameter> tensors,
                      const std::function<Settings()>& settings);
infiniStatus_t GetWorkspaceSize(const char* op, const InfiniopDescriptor* descriptor, size_t* size);
// Without a workspace, the library uses its own. `settings` may be empty, and join or replace those
// of the descriptor.
infiniStatus_t Run(const char* op, const InfiniopDescriptor* descriptor, const Workspace* workspace,
                   std::initializer_list<const void*> pointers,
                   const std::function<Settings()>& settings, void* stream);
infiniStatus_t Destroy(const char* op, InfiniopDescriptor* descriptor);

}  // namespace infini::capi

// A function of the operator library, with all its arguments but the tensors' pointers.
struct InfiniopDescriptor {
  struct Operand {
    const char* name;
    std::optional<infini::ops::Tensor> tensor;
    infini::capi::TensorParameter::Use use;
  };

  std::string_view op;
  const infini::ops::Function& function;
  InfiniopHandle handle;
  std::vector<Operand> operands;
  infini::capi::Settings settings;
  // Empty if only the run can tell the outputs' shapes.
  std::optional<infini::ops::PreparedCall> call = {};
  size_t workspace_bytes = 0;
};
