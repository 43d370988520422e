// One run of an operator, with its operands as ATen tensors on the caller's memory.
#pragma once

#include <ATen/ATen.h>

#include <optional>

#include "infini/ops/kernel.h"

namespace infini::aten {

using at::Tensor;

// Empty for a type that ATen does not compute with.
std::optional<at::ScalarType> ScalarTypeOf(ops::DataType dtype);

// Of an integer type that ATen computes with.
struct IntegerRange {
  explicit IntegerRange(ops::DataType dtype)
      : highest(static_cast<int64_t>(~uint64_t{0} >>
                                     (64 - BitsOf(dtype) + (IsSignedInteger(dtype) ? 1 : 0)))),
        lowest(IsSignedInteger(dtype) ? -highest - 1 : 0) {}

  int64_t Saturated(double number) const {
    if (number >= static_cast<double>(highest)) return highest;
    return number <= static_cast<double>(lowest) ? lowest : static_cast<int64_t>(number);
  }

  int64_t highest;
  int64_t lowest;
};

class Call {
 public:
  Call(const ops::Problem& problem, const ops::Arguments& arguments, at::Device device)
      : problem_(problem), arguments_(arguments), device_(device) {}

  const ops::Problem& problem() const { return problem_; }
  const ops::Attributes& attributes() const { return problem_.attributes; }
  bool has(size_t input) const { return problem_.has_input(input); }

  Tensor operator[](size_t input) const { return View(input, problem_.input(input).layout); }
  // The input's memory in another layout, from an offset in elements.
  Tensor View(size_t input, const ops::Layout& layout, int64_t offset = 0) const;
  // The input, with a 16-bit float as float32.
  Tensor Wide(size_t input) const;

  // Of the first output.
  at::IntArrayRef shape() const {
    return {problem_.output().shape().data(), problem_.output().layout.rank()};
  }
  at::TensorOptions options() const { return OptionsFor(problem_.output().dtype); }

  // Memory for the first output: its own, if ATen can describe that.
  Tensor out() const;
  // Converts the result to the output's type and layout, unless it is there already.
  void Deliver(const Tensor& result, size_t output = 0) const;

 private:
  at::TensorOptions OptionsFor(ops::DataType dtype) const;
  // ATen has no negative strides, so those axes are the wrong way round.
  Tensor Borrow(const void* data, ops::DataType dtype, const ops::Layout& layout) const;

  const ops::Problem& problem_;
  const ops::Arguments& arguments_;
  at::Device device_;
};

}  // namespace infini::aten
