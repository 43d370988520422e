#include "engine/graph_operands.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "engine/bridge/host_values.h"

namespace infini::engine {
namespace {

bool IsOmitted(const GraphOperand& operand) {
  return std::holds_alternative<std::nullopt_t>(operand.content());
}

std::string DescribeOperand(const GraphOperand& operand) {
  if (const GraphValue* value = operand.value()) return value->spec().TypeText();
  if (const auto* integer = std::get_if<int64_t>(&operand.content())) return Format("{}", *integer);
  if (const auto* real = std::get_if<double>(&operand.content())) return Format("{}", *real);
  return "none";
}

// A float type may round the number. Any other must hold it exactly.
template <typename Number>
Array ScalarArray(Number number, DataType dtype) {
  constexpr DataType kOwnType = std::is_integral_v<Number> ? DataType::kInt64 : DataType::kFloat64;
  Array scalar = ConvertArray(ops::Tensor(&number, {}, kOwnType), dtype);
  const auto given = static_cast<double>(number);
  const double held =
      *static_cast<double*>(ConvertArray(scalar.view, DataType::kFloat64).view.data());
  const bool fits = IsFloat(dtype) ? std::isfinite(held) == std::isfinite(given) : held == given;
  if (!fits) Fail(Error::Kind::kType, "{} cannot hold the number {}", NameOf(dtype), number);
  return scalar;
}

Term NumberAs(Graph& graph, const GraphOperand& number, DataType dtype) {
  const auto* integer = std::get_if<int64_t>(&number.content());
  return graph.Constant(integer != nullptr
                            ? ScalarArray(*integer, dtype)
                            : ScalarArray(std::get<double>(number.content()), dtype));
}

DataType TypeOfNumbers(const ops::Definition& op, const std::vector<Term>& terms) {
  for (size_t index = terms.size(); index-- > 0;) {
    if (terms[index] != nullptr && op.ParameterAt(index).role == ops::Role::kData) {
      return terms[index].dtype();
    }
  }
  Fail(Error::Kind::kType,
       "a number needs a value beside it to take its type from; pass a constant");
}

ops::Attribute Promoted(const ops::Attribute& given, const ops::Attribute::Value& declared) {
  ops::Attribute promoted = given;
  const auto* integer = std::get_if<int64_t>(&given.value);
  const auto* integers = std::get_if<ops::Ints>(&given.value);
  if (integer != nullptr && std::holds_alternative<double>(declared)) {
    promoted = {given.name, static_cast<double>(*integer)};
  } else if (integer != nullptr && std::holds_alternative<ops::Ints>(declared)) {
    promoted = {given.name, ops::Ints{*integer}};
  } else if (integers != nullptr && std::holds_alternative<ops::Floats>(declared)) {
    promoted = {given.name, ops::Floats(integers->begin(), integers->end())};
  }
  return promoted;
}

// They serve the eager gemm. The passes take a matmul node for an unscaled product.
void RefuseGemmFactors(const ops::Attributes& resolved) {
  for (const char* name : {"alpha", "beta"}) {
    if (resolved.Find(name) == nullptr || resolved.GetFloat(name) == 1) continue;
    Fail(Error::Kind::kNotSupported, "{} is not supported in a graph; multiply by it instead",
         name);
  }
}

}  // namespace

std::vector<Value*> InputsFor(Graph& graph, const ops::Definition& op,
                              const std::vector<GraphOperand>& operands,
                              const std::vector<Term>& terms) {
  std::vector<Value*> inputs(op.InputCount(operands.size()));
  for (size_t index = 0; index < inputs.size(); ++index) {
    const ops::Parameter& parameter = op.ParameterAt(index);
    if (index >= operands.size() || IsOmitted(operands[index])) {
      if (parameter.presence == ops::Presence::kOptional) continue;
      Fail(Error::Kind::kArgument, "the input \"{}\" is missing", parameter.name);
    }
    if (terms[index] != nullptr) {
      inputs[index] = terms[index];
    } else if (parameter.role == ops::Role::kShapeOperand) {
      inputs[index] = ListOf(graph, {operands[index]}, {Term()});
    } else {
      inputs[index] = NumberAs(graph, operands[index], TypeOfNumbers(op, terms));
    }
  }
  return inputs;
}

Term ListOf(Graph& graph, const std::vector<GraphOperand>& operands,
            const std::vector<Term>& terms) {
  Pieces pieces;
  for (size_t index = 0; index < operands.size(); ++index) {
    const auto* integer = std::get_if<int64_t>(&operands[index].content());
    if (integer != nullptr) {
      pieces.emplace_back(Term(graph.Integers({*integer})));
    } else if (terms[index] != nullptr && IsInteger(terms[index].dtype())) {
      pieces.emplace_back(terms[index]);
    } else {
      Fail(Error::Kind::kType, "sizes and axes must be integers, but one is {}",
           DescribeOperand(operands[index]));
    }
  }
  return List(graph, pieces);
}

ops::Attributes AttributesFor(const ops::Definition& op, const ops::Attributes& given) {
  ops::Attributes promoted;
  for (const ops::Attribute& attribute : given) {
    const ops::Attribute* declared = op.attributes.Find(attribute.name);
    if (declared == nullptr) {
      const std::string names = Join(op.attributes, std::mem_fn(&ops::Attribute::name));
      Fail(Error::Kind::kArgument, "it has no attribute \"{}\"; it has {}", attribute.name,
           names.empty() ? "none" : names);
    }
    promoted.Set(Promoted(attribute, declared->value));
  }
  ops::Attributes resolved = op.Resolve(promoted);
  if (op.name == "matmul") RefuseGemmFactors(resolved);
  return resolved;
}

Array CopyForConstant(const rt::TensorView& tensor) {
  if (!tensor.device().is_cpu()) {
    Fail(Error::Kind::kArgument, "it is on {}; pass it in host memory", tensor.device().ToString());
  }
  if (tensor.dtype() == DataType::kString) Fail("it must hold numbers, but holds strings");
  if (tensor.ndim() > ops::kMaxRank) {
    Fail(Error::Kind::kNotSupported, "its rank is above the limit of {}", ops::kMaxRank);
  }
  if (tensor.numel() > 0 && tensor.data() == nullptr) {
    Fail(Error::Kind::kNullPointer, "it is a null pointer");
  }
  if (tensor.numel() > 0 &&
      reinterpret_cast<uintptr_t>(tensor.data()) % tensor.element_size() != 0) {
    Fail(Error::Kind::kArgument, "it must be aligned to {} bytes", tensor.element_size());
  }
  return Array::CopyOf(tensor);
}

std::string DescribeOperands(const std::vector<GraphOperand>& operands) {
  return Join(operands, DescribeOperand);
}

}  // namespace infini::engine
