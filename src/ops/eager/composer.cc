#include "ops/eager/composer.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "ops/host/elements.h"

namespace infini::ops {
namespace {

Operand DenseOperand(const TensorInfo& info) {
  return {info.dtype, Layout::Dense(ToSizes(info.shape.value()).value())};
}

template <typename Wide>
rt::Buffer Encoded(DataType dtype, const Wide* values, int64_t count) {
  rt::Buffer bytes(ByteSize(count, dtype));
  Store(dtype, bytes.data(), 0, 1, count, values);
  return bytes;
}

}  // namespace

Expression Composer::Add(Part part) {
  TensorInfo info = TensorInfo::Of(part.operand.dtype, part.shape());
  return {*this, &values_.emplace_back(Value{std::move(part), std::move(info)})};
}

Expression Composer::AddKnown(std::string name, TensorInfo info) {
  Part part{std::move(name), DenseOperand(info)};
  part.operand.values = ToSizes(info.values.value()).value();
  return {*this, &values_.emplace_back(Value{std::move(part), std::move(info), false})};
}

Expression Composer::Input(std::string_view name) {
  const std::optional<Part> part = call_.OptionalTensor(name);
  return part ? Add(*part) : Expression();
}

Expressions Composer::Inputs(std::string_view name) {
  Expressions inputs;
  for (const Part& part : call_.Tensors(name)) {
    inputs.push_back(Add(part));
  }
  return inputs;
}

Expression Composer::Real(std::string_view name) {
  const Expression input = Input(name);
  if (!input) return input;
  if (!IsFloat(input.dtype())) {
    Fail(Error::Kind::kType, "{} must have a float type, but is {}", name, NameOf(input.dtype()));
  }
  if (!real_type_) real_type_ = input.dtype();
  return input.Widened();
}

Expression AsIndices(const Expression& x, std::string_view name) {
  if (!x) return x;
  if (!IsInteger(x.dtype()))
    Fail(Error::Kind::kType, "{} must have an integer type, but is {}", name, NameOf(x.dtype()));
  // What int64 cannot hold stays out of range, and does not become a negative "none".
  const bool may_wrap = x.dtype() == DataType::kUInt64;
  return (may_wrap ? x.With("minimum", {x.Like(0x1p62)}) : x).Cast(DataType::kInt64);
}

Expression Composer::Indices(std::string_view name) { return AsIndices(Input(name), name); }

// A short form lacks some settings, which another form then has.
const std::string& Composer::DefaultOf(std::string_view name) const {
  for (const Form& form : call_.function().forms) {
    const auto found = std::ranges::find(form.formals, name, &Formal::name);
    if (found != form.formals.end() && !found->default_text.empty() &&
        found->default_text != "None")
      return found->default_text;
  }
  Fail(Error::Kind::kArgument, "{} is missing", name);
}

int64_t Composer::Int(std::string_view name) const {
  if (const std::optional<int64_t> given = call_.Int(name)) return *given;
  const std::string& text = DefaultOf(name);
  return text == "True" || text == "False" ? int64_t{text == "True"} : std::stoll(text);
}

int64_t Composer::IntAtLeast(std::string_view name, int64_t lowest) const {
  const int64_t value = Int(name);
  if (value < lowest) {
    Fail(Error::Kind::kArgument, "{} is {}, but must be at least {}", name, value, lowest);
  }
  return value;
}

// Defaults are whole numbers, which no locale reads differently.
double Composer::Float(std::string_view name) const {
  const std::optional<double> given = call_.Float(name);
  return given ? *given : static_cast<double>(std::stoll(DefaultOf(name)));
}

std::string Composer::String(std::string_view name) const {
  if (const std::optional<Attribute> given = call_.AsAttribute(name)) {
    return std::get<std::string>(given->value);
  }
  const std::string& quoted = DefaultOf(name);
  return quoted.substr(1, quoted.size() - 2);
}

Sizes Composer::List(std::string_view name) const {
  const std::optional<Attribute> given = call_.AsAttribute(name);
  return given ? Sizes(std::get<Ints>(given->value)) : Sizes();
}

const Operand& Composer::Output(std::string_view name) const {
  const std::optional<Part> part = call_.OptionalTensor(name);
  if (!part) Fail(Error::Kind::kArgument, "{} is missing", name);
  return call_.tensors()[part->slot].operand;
}

Expression Composer::Constant(DataType dtype, const Floats& values) {
  const int64_t count = std::ssize(values);
  return Add(call_.AddOwn("a constant", {dtype, Layout::Dense({count})},
                          Encoded(dtype, values.data(), count)));
}

Expression Composer::FreshUniforms(int64_t count) { return Add(call_.AddUniforms(count)); }

Expression Composer::Reinterpreted(const Expression& value, DataType dtype) {
  Part part = ValueOf(value).part;
  part.operand.dtype = dtype;
  return Add(std::move(part));
}

Expression Composer::Scalar(DataType dtype, double value) {
  return Add(call_.AddOwn("a constant", {dtype, {}}, Encoded(dtype, &value, 1)));
}

Expression Composer::Integers(const Sizes& values) {
  return AddKnown("a size", {DataType::kInt64, Dims{std::ssize(values)}, ToDims(values)});
}

std::vector<std::optional<Part>> Composer::PartsOf(const Definition& op,
                                                   const Expressions& inputs) {
  std::vector<std::optional<Part>> parts(op.InputCount(inputs.size()));
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!inputs[index]) continue;
    Value& value = ValueOf(inputs[index]);
    if (!value.has_memory && op.ParameterAt(index).role == Role::kData) {
      const Operand known = value.part.operand;
      value.part = call_.AddOwn(value.part.name, known,
                                Encoded(known.dtype, known.values.data(), known.layout.count()));
      value.has_memory = true;
    }
    parts[index] = value.part;
  }
  return parts;
}

std::optional<Part> Composer::ViewOf(const Definition& op, const Attributes& resolved,
                                     const Expressions& inputs, const Operand& result) {
  const std::vector<std::optional<Part>> parts = PartsOf(op, inputs);
  Part source = parts[0].value();
  std::optional<View> view = View{result.strides()};
  if (result.layout.count() > 0) {
    Problem problem{resolved, {}, {result}};
    for (const std::optional<Part>& part : parts) {
      problem.inputs.push_back(part ? std::optional(part->operand) : std::nullopt);
    }
    view = op.view(problem);
  }
  if (!view) return std::nullopt;
  source.operand = {result.dtype, {result.shape(), view->strides}};
  source.offset += view->offset;
  return source;
}

Expressions Composer::Apply(std::string_view name, const Expressions& inputs,
                            const Attributes& attributes) {
  const Definition& op = FindOperator(name);
  const Attributes resolved = op.Resolve(attributes);
  std::vector<const TensorInfo*> infos(op.InputCount(inputs.size()));
  std::vector<std::string> names(infos.size());
  for (size_t index = 0; index < infos.size(); ++index) {
    const bool is_given = index < inputs.size() && inputs[index];
    infos[index] = is_given ? &InfoOf(inputs[index]) : nullptr;
    names[index] = is_given ? ValueOf(inputs[index]).part.name : op.ParameterAt(index).name;
  }
  std::vector<TensorInfo> results = op.Infer(resolved, infos, names);
  // Errors call a result by the argument that it stems from.
  const std::string& stem = names[0];

  if (results.size() == 1 && results[0].values && ToSizes(*results[0].values)) {
    return {AddKnown(stem, std::move(results[0]))};
  }
  if (op.view) {
    const Operand result = DenseOperand(results[0]);
    if (const std::optional<Part> view = ViewOf(op, resolved, inputs, result)) return {Add(*view)};
    Expressions dense = inputs;
    dense[0] = inputs[0].Apply("copy");
    return {Add(ViewOf(op, resolved, dense, result).value())};
  }
  std::vector<Part> parts;
  Expressions outputs;
  for (const TensorInfo& result : results) {
    outputs.push_back(Add(parts.emplace_back(call_.AddOwn(stem, DenseOperand(result)))));
  }
  call_.AddStep(name, attributes, PartsOf(op, inputs), std::move(parts));
  return outputs;
}

void Composer::Update(const Expression& target, std::string_view op, Expressions others) {
  others.insert(others.begin(), target);
  call_.AddStep(op, {}, PartsOf(FindOperator(op), others), {ValueOf(target).part});
}

Expression Composer::ApplyAndUpdate(std::string_view op, const Expressions& inputs,
                                    const Attributes& attributes, const Expression& target) {
  const Expression result = Apply(op, inputs, attributes)[0];
  call_.last_step()->outputs[1] = ValueOf(target).part;
  return result;
}

void Composer::Write(std::string_view name, const Expression& value) {
  Write(name, value, value.dtype());
}

void Composer::Write(std::string_view name, const Expression& value, DataType dtype) {
  const Part output = call_.TensorNamed(name);
  // Callers describe a single number as [] or as [1].
  const bool is_one_number = !output.is_left_out && output.operand.layout.count() == 1 &&
                             ValueOf(value).part.operand.layout.count() == 1;
  writes_.push_back(
      {output, is_one_number ? value.Reshape({Integers(output.shape())}) : value, dtype});
}

void Composer::WriteReal(std::string_view name, const Expression& value) {
  Write(name, value, real_type_.value());
}

void Composer::WriteAsAnyFloat(std::string_view name, const Expression& value) {
  Write(name, value, Has(name) && IsFloat(Output(name).dtype) ? Output(name).dtype : value.dtype());
}

void Composer::WriteIndices(std::string_view name, const Expression& value, int64_t highest) {
  const DataType dtype = Has(name) ? Output(name).dtype : DataType::kInt32;
  if (!IsInteger(dtype) || SizeOf(dtype) < 4 ||
      RoundTo<int64_t>(dtype, static_cast<double>(highest)) != highest) {
    Fail(Error::Kind::kType, "{} must be an integer of 32 or 64 bits that holds {}, but is {}",
         name, highest, NameOf(dtype));
  }
  Write(name, value, dtype);
}

// The last step can, if each value is one of its outputs.
bool Composer::WritesStraight() {
  Step* last = call_.last_step();
  if (last == nullptr) return false;
  std::vector<Part> outputs = last->outputs;
  for (const PendingWrite& write : writes_) {
    const Value& value = ValueOf(write.value);
    const auto made = std::ranges::find_if(outputs, [&](const Part& part) {
      return call_.IsOwn(part) && part.slot == value.part.slot &&
             part.operand == value.part.operand;
    });
    if (!value.has_memory || made == outputs.end() || write.dtype != made->operand.dtype)
      return false;
    *made = write.output;
  }
  last->outputs = std::move(outputs);
  return true;
}

void Composer::Finish() {
  if (WritesStraight()) return;
  // One output may be the source of another, as in a swap.
  for (PendingWrite& write : writes_) {
    const Value& value = ValueOf(write.value);
    if (writes_.size() > 1 && value.has_memory && !call_.IsOwn(value.part)) {
      write.value = write.value.Apply("copy");
    }
  }
  for (const PendingWrite& write : writes_) {
    const bool converts = write.dtype != write.value.dtype();
    const Definition& op = FindOperator(converts ? "cast" : "copy");
    const Attributes type = {{"to", std::string(NameOf(write.dtype))}};
    call_.AddStep(op.name, converts ? type : Attributes(), PartsOf(op, {write.value}),
                  {write.output});
  }
}

}  // namespace infini::ops
