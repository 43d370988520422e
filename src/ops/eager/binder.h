// A call's arguments by name, for its form to turn into steps.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "infini/ops/function.h"
#include "ops/eager/step.h"

namespace infini::ops {

// An intermediate result or a constant of a call. Their slots follow those of the arguments.
struct OwnTensor {
  size_t bytes;
  rt::Buffer constant;     // Its elements on the host, if it is one.
  bool is_random = false;  // It is a constant that each run fills with uniform float64 numbers.
};

class Binder {
 public:
  // Throws Error if no form takes the arguments, or a tensor is unusable whatever the operator.
  Binder(const Function& function, ArgumentList arguments);

  // Runs the form's `bind`.
  std::vector<Step> Bind();

  const Function& function() const { return function_; }
  const Form& form() const { return *form_; }
  const Formal& FormalAt(size_t position) const { return form_->formals[formal_of_[position]]; }
  Device device() const { return device_; }
  // The call's tensors, by slot.
  const std::vector<Part>& tensors() const { return tensors_; }
  // Its position in the call, unless it is absent or None.
  std::optional<size_t> PositionOf(std::string_view name) const;

  // These give nothing for an argument that is absent or None.
  std::optional<Part> OptionalTensor(std::string_view name) const;
  std::optional<int64_t> Int(std::string_view name) const;
  std::optional<double> Float(std::string_view name) const;
  std::optional<Attribute> AsAttribute(std::string_view name) const;

  // A required input, or an output, which may be left out.
  Part TensorNamed(std::string_view name) const;
  std::vector<Part> Tensors(std::string_view name) const;
  bool Flag(std::string_view name) const { return Int(name).value_or(0) != 0; }

  void AddStep(std::string_view op, Attributes attributes, std::vector<std::optional<Part>> inputs,
               std::vector<Part> outputs);
  Step* last_step() { return steps_.empty() ? nullptr : &steps_.back(); }

  // The operand must be dense.
  Part AddOwn(std::string name, Operand operand, rt::Buffer constant = {});
  Part AddUniforms(int64_t count);
  bool IsOwn(const Part& part) const { return !part.is_left_out && part.slot >= tensors_.size(); }
  const std::vector<OwnTensor>& own_tensors() const { return own_tensors_; }

 private:
  void AddTensor(const Formal& formal, const Argument& argument, size_t index);

  const Function& function_;
  ArgumentList arguments_;
  const Form* form_ = nullptr;
  std::vector<size_t> formal_of_;   // By argument.
  std::vector<size_t> first_slot_;  // By argument.
  std::vector<Part> tensors_;
  std::vector<OwnTensor> own_tensors_;
  Device device_;
  std::vector<Step> steps_;
};

}  // namespace infini::ops
