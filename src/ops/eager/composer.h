// Lets a function be written as an Expression of its arguments. Views and arithmetic on sizes cost
// nothing at run time, and every other operator becomes a step of the call.
#pragma once

#include <deque>

#include "infini/ops/expression.h"
#include "ops/eager/binder.h"

namespace infini::ops {

// As int64. Throws Error if x is no integer.
Expression AsIndices(const Expression& x, std::string_view name);

class Composer final : public ExpressionBuilder {
 public:
  explicit Composer(Binder& call) : call_(call) {}

  // These three give an empty Expression for a tensor that is absent.
  Expression Input(std::string_view name);
  // It must have a float type. 16 bits are widened, so that the result is rounded once.
  Expression Real(std::string_view name);
  // It must have an integer type, and becomes int64.
  Expression Indices(std::string_view name);

  Expressions Inputs(std::string_view name);  // Of a list.

  // A setting, or its default. Throws Error if it has neither.
  int64_t Int(std::string_view name) const;
  int64_t IntAtLeast(std::string_view name, int64_t lowest) const;
  double Float(std::string_view name) const;
  bool Flag(std::string_view name) const { return Int(name) != 0; }
  std::string String(std::string_view name) const;
  Sizes List(std::string_view name) const;  // Empty if it is absent.
  bool Has(std::string_view name) const { return call_.PositionOf(name).has_value(); }

  // For a function that takes a size or a type from its output. Throws Error if that is left out.
  const Operand& Output(std::string_view name) const;

  // A list of any type.
  Expression Constant(DataType dtype, const Floats& values);
  // A list of float64 from 0 to below 1, which every run draws anew.
  Expression FreshUniforms(int64_t count);
  // The same memory, as another type of that size.
  Expression Reinterpreted(const Expression& value, DataType dtype);

  // The outputs are written last, so a failed check leaves them as they were.
  void Write(std::string_view name, const Expression& value);
  void Write(std::string_view name, const Expression& value, DataType dtype);
  // In the type of the first Real tensor.
  void WriteReal(std::string_view name, const Expression& value);
  // In the output's own float type. One that is left out has the value's.
  void WriteAsAnyFloat(std::string_view name, const Expression& value);
  // In the output's own integer type, which must hold `highest`. One that is left out is int32.
  void WriteIndices(std::string_view name, const Expression& value, int64_t highest);
  // Runs an operator in place, on a view of a tensor that the function updates.
  void Update(const Expression& target, std::string_view op, Expressions others);
  // The same for an operator whose output 1 is that view. Gives output 0.
  Expression ApplyAndUpdate(std::string_view op, const Expressions& inputs,
                            const Attributes& attributes, const Expression& target);
  void Finish();

  Expressions Apply(std::string_view op, const Expressions& inputs,
                    const Attributes& attributes) override;
  Expression Scalar(DataType dtype, double value) override;
  Expression Integers(const Sizes& values) override;
  const TensorInfo& InfoOf(const Expression& tensor) const override { return ValueOf(tensor).info; }

 private:
  struct Value {
    Part part;
    TensorInfo info;
    bool has_memory = true;  // Known integers get theirs only once a kernel reads them.
  };

  struct PendingWrite {
    Part output;
    Expression value;
    DataType dtype;
  };

  static Value& ValueOf(const Expression& tensor) { return *static_cast<Value*>(tensor.handle()); }

  Expression Add(Part part);
  Expression AddKnown(std::string name, TensorInfo info);
  const std::string& DefaultOf(std::string_view name) const;
  std::vector<std::optional<Part>> PartsOf(const Definition& op, const Expressions& inputs);
  std::optional<Part> ViewOf(const Definition& op, const Attributes& resolved,
                             const Expressions& inputs, const Operand& result);
  bool WritesStraight();

  Binder& call_;
  std::deque<Value> values_;
  std::optional<DataType> real_type_;
  std::vector<PendingWrite> writes_;
};

}  // namespace infini::ops
