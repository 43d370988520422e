// What a decomposition is written in: `x * x.Apply("sigmoid")` adds two nodes to somebody's graph.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "infini/export.h"
#include "infini/ops/attributes.h"
#include "infini/ops/tensor_info.h"

namespace infini::ops {

class Expression;
using Expressions = std::vector<Expression>;

// The owner of the graph. The engine implements it.
class INFINI_API ExpressionBuilder {
 public:
  virtual ~ExpressionBuilder() = default;

  // Gives the operator's outputs. Throws Error if its rules refuse the inputs.
  virtual Expressions Apply(std::string_view op, const Expressions& inputs,
                            const Attributes& attributes) = 0;
  virtual Expression Scalar(DataType dtype, double value) = 0;
  // A list of int64.
  virtual Expression Integers(const Sizes& values) = 0;
  virtual const TensorInfo& InfoOf(const Expression& tensor) const = 0;
};

// A tensor in that graph, or an omitted input. Sizes are lists of one int64, and a negative axis
// counts from the end.
class INFINI_API Expression {
 public:
  static constexpr std::int64_t kEnd = std::numeric_limits<std::int64_t>::max();

  Expression() = default;
  // `handle` means something only to the builder.
  Expression(ExpressionBuilder& builder, void* handle) : builder_(&builder), handle_(handle) {}

  explicit operator bool() const { return handle_ != nullptr; }
  void* handle() const { return handle_; }

  const TensorInfo& info() const { return builder_->InfoOf(*this); }
  DataType dtype() const { return info().dtype; }
  // These are empty unless known before the run.
  std::optional<std::int64_t> rank() const;
  std::optional<std::int64_t> KnownSize(std::int64_t axis) const;

  // The first output of an operator, with this tensor as its first input.
  Expression Apply(std::string_view op, const Attributes& attributes = {}) const {
    return With(op, {}, attributes);
  }
  Expression With(std::string_view op, Expressions others, const Attributes& attributes = {}) const;

  // Constants in the same graph: a scalar of this tensor's type or another, and a list of int64.
  Expression Like(double number) const { return Scalar(dtype(), number); }
  Expression Scalar(DataType type, double number) const { return builder_->Scalar(type, number); }
  Expression Integers(const Sizes& values) const { return builder_->Integers(values); }

  Expression Cast(DataType to) const;
  // float16 and bfloat16 as float32, so that a chain of operators rounds once.
  Expression Widened() const { return IsHalf(dtype()) ? Cast(DataType::kFloat32) : *this; }

  Expression Shape(std::int64_t begin = 0, std::int64_t end = kEnd) const;
  Expression Size(std::int64_t axis) const { return Shape(axis, axis == -1 ? kEnd : axis + 1); }
  // 0, 1, ... up to this size.
  Expression Iota() const;

  // The lists in `shape` are joined into one. A 0 means 0.
  Expression Reshape(const Expressions& shape) const;
  Expression Expand(const Expressions& shape) const;
  Expression Unsqueeze(std::int64_t axis) const { return With("unsqueeze", {Integers({axis})}); }
  // It keeps the axes, with size 1.
  Expression Reduce(std::string_view op, const Sizes& axes) const {
    return With(op, {Integers(axes)});
  }

  Expression operator+(const Expression& other) const { return With("add", {other}); }
  Expression operator-(const Expression& other) const { return With("sub", {other}); }
  Expression operator*(const Expression& other) const { return With("mul", {other}); }
  Expression operator/(const Expression& other) const { return With("div", {other}); }
  Expression operator<(const Expression& other) const { return With("less", {other}); }
  Expression operator+(double number) const { return *this + Like(number); }
  Expression operator*(double number) const { return *this * Like(number); }

 private:
  ExpressionBuilder* builder_ = nullptr;
  void* handle_ = nullptr;
};

}  // namespace infini::ops
