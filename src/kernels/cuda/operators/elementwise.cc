// Operators of one to three elements.
#include "kernels/cuda/operators/elementwise.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "infini/ops/bad_data.h"
#include "infini/ops/schemas/elementwise.h"

namespace infini::cuda {
namespace {

PreparedKernel PrepareMap(MapKind kind, const Problem& problem, Activation activation = {},
                          double alpha = 1) {
  std::vector<Operand> inputs;
  inputs.reserve(problem.inputs.size());
  for (size_t index = 0; index < problem.inputs.size(); ++index) {
    inputs.push_back(problem.input(index));
  }
  return {[map = Map(kind, problem.output(), inputs, activation, alpha),
           count = inputs.size()](const Arguments& arguments) {
    std::array<const void*, 3> pointers{};
    std::copy_n(arguments.inputs, count, pointers.begin());
    map.Run(arguments.outputs[0], pointers, arguments.stream, arguments.finding);
  }};
}

// A bound beyond an integer type's range saturates. The kernel sees to that for 64 bits.
double WithinRange(double bound, DataType dtype) {
  const int bits = BitsOf(dtype);
  if (bits == 64) return bound;
  const double lowest = IsSignedInteger(dtype) ? -std::ldexp(1, bits - 1) : 0;
  return std::clamp(bound, lowest, lowest + std::ldexp(1, bits) - 1);
}

PreparedKernel PrepareUnary(const char* name, const Problem& problem) {
  Activation function = ActivationNamed(name, ops::UnaryParameters(problem.attributes));
  if (const DataType dtype = problem.output().dtype; IsInteger(dtype)) {
    function.p = WithinRange(function.p, dtype);
    function.q = WithinRange(function.q, dtype);
  }
  return PrepareMap(MapKind::kActivation, problem, function);
}

PreparedKernel PrepareDivision(MapKind kind, const Problem& problem) {
  PreparedKernel kernel = PrepareMap(kind, problem);
  if (IsInteger(problem.output().dtype)) {
    kernel.report = [](const ops::Finding&) { ops::RefuseZeroDivisor(); };
  }
  return kernel;
}

PreparedKernel PrepareRequireRange(const Problem& problem) {
  PreparedKernel kernel = PrepareMap(MapKind::kRequireRange, problem);
  kernel.report = [name = problem.attributes.GetString("name")](const ops::Finding& error_flag) {
    ops::RefuseOutOfRange(name, error_flag.value, error_flag.limit);
  };
  return kernel;
}

// Compares the one input with itself, or else with 0.
PreparedKernel PrepareTest(MapKind comparison, bool is_with_itself, const Problem& problem) {
  const Map map(comparison, problem.output(), {problem.input(0), problem.input(0)});
  return {[=](const Arguments& arguments) {
    const void* input = arguments.inputs[0];
    map.Run(arguments.outputs[0], {input, is_with_itself ? input : nullptr}, arguments.stream);
  }};
}

struct NamedKind {
  const char* op;
  MapKind kind;
};

// On bool, a sum is "or" and a product is "and".
constexpr NamedKind kPlainMaps[] = {
    {"add", MapKind::kAdd},
    {"bitwise_and", MapKind::kBitwiseAnd},
    {"bitwise_or", MapKind::kBitwiseOr},
    {"bitwise_xor", MapKind::kBitwiseXor},
    {"cast", MapKind::kCast},
    {"clamp_between", MapKind::kClampBetween},
    {"equal", MapKind::kEqual},
    {"less", MapKind::kLess},
    {"less_equal", MapKind::kLessEqual},
    {"logical_and", MapKind::kMultiply},
    {"logical_or", MapKind::kAdd},
    {"logical_xor", MapKind::kNotEqual},
    {"maximum", MapKind::kMaximum},
    {"minimum", MapKind::kMinimum},
    {"mul", MapKind::kMultiply},
    {"shift_left", MapKind::kShiftLeft},
    {"shift_right", MapKind::kShiftRight},
    {"sub", MapKind::kSubtract},
    {"swiglu", MapKind::kSwiglu},
};

// An integer to a negative power divides too.
constexpr NamedKind kDivisions[] = {
    {"div", MapKind::kDivide},
    {"fmod", MapKind::kTruncatedRemainder},
    {"pow", MapKind::kPow},
    {"remainder", MapKind::kFlooredRemainder},
};

Support SupportsMap(const char* op, const Signature& signature) {
  const auto suits = [](const auto& input) { return input && SuitsProgram(input->dtype); };
  return {.is_fusible = FunctionOf(op, signature.attributes) &&
                        SuitsProgram(signature.outputs[0].dtype) &&
                        std::ranges::all_of(signature.inputs, suits)};
}

}  // namespace

std::optional<MapFunction> FunctionOf(std::string_view op, const ops::Attributes& attributes) {
  using enum MapKind;
  if (FindUnary(op))
    return MapFunction{kActivation, ActivationNamed(op, ops::UnaryParameters(attributes))};
  if (op == "add_scaled") return MapFunction{kAddScaled, {}, attributes.GetFloat("alpha")};
  if (op == "multiply_add") return MapFunction{kMultiplyAdd, ActivationOf(attributes)};
  if (op == "is_nan") return MapFunction{kNotEqual};
  if (op == "logical_not") return MapFunction{kEqual};
  if (op == "where") return MapFunction{kWhere};
  for (const auto list : {std::span<const NamedKind>(kPlainMaps), {kDivisions}}) {
    const auto found = std::ranges::find(list, op, &NamedKind::op);
    if (found != list.end() && (found->kind < kBitwiseAnd || found->kind >= kEqual))
      return MapFunction{found->kind};
  }
  return std::nullopt;
}

void AddElementwise(const KernelList& list) {
  const auto add = [&](const char* op, ops::PrepareFunction prepare,
                       Types types = Types::kComputed) {
    list.Add(op, "elementwise", types, std::move(prepare), std::bind_front(SupportsMap, op));
  };
#define INFINI_ADD(name, expression) add(#name, std::bind_front(PrepareUnary, #name));
  INFINI_COMMON_UNARY(INFINI_ADD)
  INFINI_RARE_UNARY(INFINI_ADD)
#undef INFINI_ADD
  for (const NamedKind& map : kPlainMaps) {
    add(map.op, [map](const Problem& problem) { return PrepareMap(map.kind, problem); });
  }
  for (const NamedKind& division : kDivisions) {
    add(division.op, std::bind_front(PrepareDivision, division.kind));
  }
  add("add_scaled", [](const Problem& problem) {
    return PrepareMap(MapKind::kAddScaled, problem, {}, problem.attributes.GetFloat("alpha"));
  });
  add("multiply_add", [](const Problem& problem) {
    return PrepareMap(MapKind::kMultiplyAdd, problem, ActivationOf(problem));
  });
  add("is_nan", std::bind_front(PrepareTest, MapKind::kNotEqual, true));
  add("logical_not", std::bind_front(PrepareTest, MapKind::kEqual, false));
  add("require_range", PrepareRequireRange);
  add(
      "where", [](const Problem& problem) { return PrepareMap(MapKind::kWhere, problem); },
      Types::kAll);
}

}  // namespace infini::cuda
