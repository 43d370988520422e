#include "infini/ops/definition.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"

namespace infini::ops {
namespace {

// In the order of Attribute::Value.
constexpr std::array kAttributeTypeNames = {"an integer",         "a float",          "a string",
                                            "a list of integers", "a list of floats", "a program"};

// It holds for views too, since a kernel would take hours to read one that large.
constexpr size_t kMaxTensorBytes = size_t{1} << 40;

void CheckShapeOperand(const std::string& name, const TensorInfo& info) {
  if (info.dtype != DataType::kInt64 && info.dtype != DataType::kInt32) {
    Fail("{} must be int64 or int32, but is {}", name, NameOf(info.dtype));
  }
  if (!info.shape || info.shape->empty()) return;
  const Dim& length = info.shape->front();
  if (info.shape->size() > 1 || (length.is_number() && length.number() > TensorInfo::kMaxValues)) {
    Fail("{} must be a list of at most {} integers, but has shape {}", name, TensorInfo::kMaxValues,
         ToString(*info.shape));
  }
}

void CheckResult(TensorInfo& info) {
  if (!info.shape) return;
  if (info.shape->size() > kMaxRank) {
    Fail("the result would have rank {}; the limit is {}", info.shape->size(), kMaxRank);
  }
  const std::optional<Sizes> sizes = ToSizes(*info.shape);
  if (sizes) {
    if (std::ranges::any_of(*sizes, [](int64_t size) { return size < 0; })) {
      Fail("the result would have the negative shape {}", ListText(*sizes));
    }
    const int64_t count = Layout::Dense(*sizes).count();
    if (ByteSize(count, info.dtype) > kMaxTensorBytes) {
      Fail(Error::Kind::kOutOfMemory, "out of memory: the result would be {}{}; the limit is 1 TiB",
           NameOf(info.dtype), ListText(*sizes));
    }
    if (TensorInfo::CanHoldValues(info.dtype, count)) return;
  }
  info.values.reset();
}

// An element of that type is an address, so no operator may compute one.
void CheckStrings(const Inference& inference) {
  const Definition& op = inference.op;
  bool has_strings = false;
  for (size_t index = 0; index < inference.inputs.size(); ++index) {
    if (!inference.has_input(index) || inference.dtype(index) != DataType::kString) continue;
    has_strings = true;
    if (op.moves_elements || op.view || op.joins_inputs || op.selects_elements) continue;
    if (op.ParameterAt(index).role != Role::kShapeOnly)
      Fail("{} must hold numbers, but holds strings", inference.name(index));
  }
  for (const TensorInfo& output : inference.outputs) {
    if (output.dtype == DataType::kString && !has_strings) Fail("its result cannot be strings");
  }
}

}  // namespace

const std::string& Inference::name(size_t index) const {
  return index < names.size() ? names[index] : op.ParameterAt(index).name;
}

std::optional<Sizes> Inference::numbers(size_t index) const {
  const std::optional<Dims>& known = values(index);
  return known ? ToSizes(*known) : std::nullopt;
}

const Parameter& Definition::ParameterAt(size_t index) const {
  return inputs[std::min(index, inputs.size() - 1)];
}

size_t Definition::InputCount(size_t given) const {
  if (given <= inputs.size()) return inputs.size();
  if (inputs.back().presence != Presence::kOneOrMore) {
    Fail("it takes at most {} inputs, but got {}", inputs.size(), given);
  }
  return given;
}

Attributes Definition::Resolve(const Attributes& given) const {
  Attributes resolved = attributes;
  for (const Attribute& attribute : given) {
    // The engine's own attribute is not declared, so that no signature shows it.
    if (std::holds_alternative<SharedProgram>(attribute.value)) {
      resolved.Set(attribute);
      continue;
    }
    const Attribute* declared = attributes.Find(attribute.name);
    if (declared == nullptr) Fail("it has no attribute \"{}\"", attribute.name);
    if (declared->value.index() != attribute.value.index()) {
      Fail("attribute \"{}\" must be {}, but is {}", attribute.name,
           kAttributeTypeNames[declared->value.index()],
           kAttributeTypeNames[attribute.value.index()]);
    }
    resolved.Set(attribute);
  }
  return resolved;
}

std::vector<TensorInfo> Definition::Infer(const Attributes& resolved,
                                          const std::vector<const TensorInfo*>& input_infos,
                                          const std::vector<std::string>& names) const {
  bool ranks_known = true;
  for (size_t index = 0; index < input_infos.size(); ++index) {
    const Parameter& parameter = ParameterAt(index);
    const TensorInfo* info = input_infos[index];
    if (info == nullptr) {
      if (parameter.presence != Presence::kOptional)
        Fail("the operand \"{}\" is missing", parameter.name);
      continue;
    }
    if (parameter.role == Role::kShapeOperand) CheckShapeOperand(parameter.name, *info);
    ranks_known = ranks_known && info->shape.has_value();
  }

  Inference inference{*this, resolved, input_infos, std::vector<TensorInfo>(outputs.size()), names};
  WithKind(Error::Kind::kType, [&] {
    type_rule(inference);
    CheckStrings(inference);
  });
  WithKind(Error::Kind::kShape, [&] {
    if (ranks_known) shape_rule(inference);
    if (!ranks_known && open_rank_rule) open_rank_rule(inference);
    std::ranges::for_each(inference.outputs, CheckResult);
  });
  return std::move(inference.outputs);
}

}  // namespace infini::ops
