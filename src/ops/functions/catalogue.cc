// The list of functions, most of them derived from definitions.
#include <algorithm>
#include <cmath>
#include <map>

#include "base/format.h"
#include "base/leaf_lock.h"
#include "infini/ops/module.h"
#include "ops/compositions/composition.h"
#include "ops/functions/functions.h"

namespace infini::ops {
namespace {

Formal FormalOf(const Parameter& parameter) {
  if (parameter.presence == Presence::kOneOrMore) return {parameter.name, Formal::Kind::kInputs};
  return {parameter.name,
          parameter.role == Role::kShapeOperand ? Formal::Kind::kInts : Formal::Kind::kInput,
          parameter.presence == Presence::kOptional ? "None" : ""};
}

Formal FormalOf(const Attribute& attribute) {
  const std::string& name = attribute.name;
  if (const auto* integer = std::get_if<int64_t>(&attribute.value)) {
    if (attribute.is_flag) return {name, Formal::Kind::kBool, *integer != 0 ? "True" : "False"};
    return {name, Formal::Kind::kInt, Format("{}", *integer)};
  }
  if (const auto* real = std::get_if<double>(&attribute.value)) {
    return {name, Formal::Kind::kFloat, std::isfinite(*real) ? Format("{}", *real) : "None"};
  }
  if (const auto* text = std::get_if<std::string>(&attribute.value)) {
    return {name, Formal::Kind::kString, Format("\"{}\"", *text)};
  }
  const bool is_integral = std::holds_alternative<Ints>(attribute.value);
  return {name, is_integral ? Formal::Kind::kInts : Formal::Kind::kFloats, "None"};
}

std::optional<Part> ShapeOperandOf(const Binder& call, const std::string& name) {
  const std::optional<Attribute> given = call.AsAttribute(name);
  if (!given) return std::nullopt;
  const Ints& values = std::get<Ints>(given->value);
  return Part{name, {DataType::kInt64, Layout::Dense({std::ssize(values)}), false, values}};
}

void BindDefinition(Binder& call) {
  const Definition& op = *call.function().op;
  std::vector<std::optional<Part>> inputs;
  for (const Parameter& parameter : op.inputs) {
    if (parameter.presence == Presence::kOneOrMore) {
      std::ranges::move(call.Tensors(parameter.name), std::back_inserter(inputs));
    } else if (parameter.role == Role::kShapeOperand) {
      inputs.push_back(ShapeOperandOf(call, parameter.name));
    } else {
      inputs.push_back(call.OptionalTensor(parameter.name));
    }
  }
  Attributes attributes;
  for (const Attribute& attribute : op.attributes) {
    if (std::optional<Attribute> given = call.AsAttribute(attribute.name)) {
      attributes.Set(std::move(*given));
    }
  }
  std::vector<Part> outputs;
  outputs.reserve(op.outputs.size());
  for (const std::string& name : op.outputs) {
    outputs.push_back(call.TensorNamed(name));
  }
  call.AddStep(op.name, std::move(attributes), std::move(inputs), std::move(outputs));
}

// Every operator that is not internal has one, unless a declared function has its name.
bool LacksFunction(const Definition& op, const auto& functions) {
  return !op.is_internal && std::ranges::count(functions, op.name, &Function::name) == 0;
}

Functions DeclareAll() {
  Functions functions;
  DeclareElementwiseFunctions(functions);
  DeclareMatrixFunctions(functions);
  DeclareTransformerFunctions(functions);
  using namespace compositions;
  for (const auto declare :
       {DeclareAttentionForms, DeclareCaches, DeclareConvolutions, DeclareExperts, DeclareQuantized,
        DeclareRouting, DeclareSampling, DeclareStatefulLayers, DeclareTokens, DeclareWithNumbers,
        DeclareInfiniLmNames}) {
    declare(functions);
  }
  for (const Definition* op : ListOperators()) {
    if (LacksFunction(*op, functions)) functions.push_back(FunctionOf(*op));
  }
  std::ranges::sort(functions, {}, &Function::name);
  return functions;
}

// RegisterOperator looks at these before it adds anything, so they hold nothing of a module.
const Functions& BuiltInFunctions() {
  static const Functions& functions = *new Functions(DeclareAll());
  return functions;
}

// They are no part of the list, so a module's operator may have the name of one.
Functions DeclareForC() {
  using namespace compositions;
  Functions functions;
  for (const auto declare :
       {DeclareAlgebra, DeclareBatchedGemm, DeclareBlas, DeclareAttentionFormsForC,
        DeclareCachesForC, DeclareExpertsForC, DeclareRoutingForC, DeclareImages, DeclareLosses,
        DeclarePointwise, DeclareQuantizedForC, DeclareRearrangements, DeclareStatistics,
        DeclareTokensForC}) {
    declare(functions);
  }
  return functions;
}

// Each is made when it is first asked for, and stays where it is.
std::vector<const Function*> FunctionsOfModules() {
  static auto& made = *new std::map<const Definition*, Function>;
  std::vector<const Function*> functions;
  for (const Definition* op : ListOperators()) {
    if (!LacksFunction(*op, BuiltInFunctions())) continue;
    Function function = FunctionOf(*op);
    const auto lock = LeafLock();
    functions.push_back(&made.try_emplace(op, std::move(function)).first->second);
  }
  return functions;
}

}  // namespace

Function FunctionOf(const Definition& op) {
  Form form{{}, BindDefinition};
  for (const Parameter& parameter : op.inputs) {
    form.formals.push_back(FormalOf(parameter));
  }
  for (const Attribute& attribute : op.attributes) {
    form.formals.push_back(FormalOf(attribute));
  }
  std::ranges::transform(op.outputs, std::back_inserter(form.formals), Out);
  return {op.name, op.summary, &op, {form}};
}

std::vector<Function> ListFunctions() {
  Functions functions = BuiltInFunctions();
  for (const Function* function : FunctionsOfModules()) {
    functions.push_back(*function);
  }
  return functions;
}

const Function& FindFunctionForC(std::string_view name) {
  static const Functions& functions = *new Functions(DeclareForC());
  const auto found = std::ranges::find(functions, name, &Function::name);
  return found != functions.end() ? *found : FindFunction(name);
}

const Function& FindFunction(std::string_view name) {
  const Functions& built_in = BuiltInFunctions();
  const auto found = std::ranges::find(built_in, name, &Function::name);
  if (found != built_in.end()) return *found;
  LoadModulesFor(Device::Type::kCpu);
  for (const Function* function : FunctionsOfModules()) {
    if (function->name == name) return *function;
  }
  Fail(Error::Kind::kArgument, "unknown function \"{}\"", name);
}

}  // namespace infini::ops
