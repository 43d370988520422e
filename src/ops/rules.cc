#include "ops/rules.h"

#include <algorithm>
#include <cmath>

namespace infini::ops {
namespace {

// What the type should have been, or null if it belongs to the class.
const char* Mismatch(DataType dtype, TypeClass allowed) {
  switch (allowed) {
    case TypeClass::kAny: return nullptr;
    case TypeClass::kNumber:
      if (IsFloat(dtype) || IsInteger(dtype)) return nullptr;
      return dtype == DataType::kBool ? "a numeric type" : "a type to compute in";
    case TypeClass::kReal:
      return IsFloat(dtype) && !IsHalf(dtype) ? nullptr : "type float32 or float64";
    case TypeClass::kFloat: return IsFloat(dtype) ? nullptr : "a floating-point type";
    case TypeClass::kInteger: return IsInteger(dtype) ? nullptr : "an integer type";
    case TypeClass::kBool: return dtype == DataType::kBool ? nullptr : "type bool";
  }
  return nullptr;
}

std::optional<Dim> BroadcastDim(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.Differs(b)) return std::nullopt;
  if (a.is_number()) return a;
  if (b.is_number()) return b;
  return Dim::Unknown();  // Either of the two may turn out to be 1.
}

}  // namespace

void RequireType(const Inference& inference, size_t input, TypeClass allowed) {
  if (const char* needed = Mismatch(inference.dtype(input), allowed)) {
    Fail("{} must have {}, but is {}", inference.name(input), needed,
         NameOf(inference.dtype(input)));
  }
}

void RequireExactType(const Inference& inference, size_t input, DataType needed) {
  if (!inference.has_input(input) || inference.dtype(input) == needed) return;
  Fail("{} must be {}, but is {}", inference.name(input), NameOf(needed),
       NameOf(inference.dtype(input)));
}

void RequireSameType(const Inference& inference, size_t first, size_t second) {
  if (inference.dtype(first) == inference.dtype(second)) return;
  Fail("{} is {} and {} is {}; the types must be equal", inference.name(first),
       NameOf(inference.dtype(first)), inference.name(second), NameOf(inference.dtype(second)));
}

Definition::Rule UniformType(TypeClass allowed, size_t first) {
  return [=](Inference& inference) {
    RequireType(inference, first, allowed);
    for (size_t input = first + 1; input < inference.inputs.size(); ++input) {
      if (!inference.has_input(input) || inference.op.ParameterAt(input).role != Role::kData) {
        continue;
      }
      RequireSameType(inference, first, input);
    }
    inference.output().dtype = inference.dtype(first);
  };
}

Definition::Rule PredicateType(TypeClass allowed) {
  return [check = UniformType(allowed)](Inference& inference) {
    check(inference);
    inference.output().dtype = DataType::kBool;
  };
}

void RequireFactor(const Inference& inference, const char* attribute) {
  const double factor = inference.attributes.GetFloat(attribute);
  const DataType dtype = inference.outputs[0].dtype;
  if (IsFloat(dtype) || (factor == std::trunc(factor) && std::abs(factor) < 0x1p63)) return;
  Fail(Error::Kind::kArgument, "{} must be a whole number for {}, but is {}", attribute,
       NameOf(dtype), factor);
}

std::optional<Dims> TryBroadcast(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const std::optional<Dim> dim = BroadcastDim(a[a.size() - back], b[b.size() - back]);
    if (!dim) return std::nullopt;
    result[result.size() - back] = *dim;
  }
  return result;
}

bool MayBroadcastTo(const Dims& shape, const Dims& target) {
  const auto fits = [](const Dim& own, const Dim& size) { return own == 1 || !own.Differs(size); };
  return shape.size() <= target.size() &&
         std::equal(shape.rbegin(), shape.rend(), target.rbegin(), fits);
}

void BroadcastShape(Inference& inference) {
  std::optional<Dims> shape = inference.shape(0);
  for (size_t input = 1; shape && input < inference.inputs.size(); ++input) {
    shape = TryBroadcast(*shape, inference.shape(input));
  }
  if (!shape) {
    std::vector<std::string> facts;
    facts.reserve(inference.inputs.size());
    for (size_t input = 0; input < inference.inputs.size(); ++input) {
      facts.push_back(Format("{} is {}", inference.name(input), ToString(inference.shape(input))));
    }
    Fail("{}; the shapes do not broadcast", Join(facts, std::identity{}, " and "));
  }
  inference.output().shape = std::move(shape);
}

void RequireShapeBeside(const Inference& inference, size_t input, const Dims& needed) {
  const auto may_match = [](const Dim& a, const Dim& b) { return !a.Differs(b); };
  if (!inference.has_input(input) || std::ranges::equal(inference.shape(input), needed, may_match))
    return;
  Fail("{} is {}, so {} must be {}, but is {}", inference.name(0), ToString(inference.shape(0)),
       inference.name(input), ToString(needed), ToString(inference.shape(input)));
}

void FollowValues(Inference& inference,
                  const std::function<std::optional<Dim>(const Dims&)>& combine) {
  const Dims& shape = inference.output().shape.value();
  const auto is_known = [](const TensorInfo* input) { return input->values.has_value(); };
  if (shape.size() > 1 || !std::ranges::all_of(inference.inputs, is_known)) return;

  Dims results;
  for (int64_t index = 0; index < (shape.empty() ? 1 : shape[0].number()); ++index) {
    Dims elements;
    for (const TensorInfo* input : inference.inputs) {
      const Dims& values = input->values.value();
      elements.push_back(values[values.size() == 1 ? 0 : index]);
    }
    try {
      const std::optional<Dim> result = combine(elements);
      if (!result) return;
      results.push_back(*result);
    } catch (const Error&) {
      return;  // Overflow, which wraps around when the kernel computes it.
    }
  }
  inference.output().values = std::move(results);
}

std::vector<bool> AxisFlags(const Sizes& axes, size_t rank, bool allows_repeats) {
  std::vector<bool> flags(rank);
  for (const int64_t axis : axes) {
    const size_t index = ResolveAxis(axis, rank);
    if (flags[index] && !allows_repeats)
      Fail("the axes {} name axis {} twice", ListText(axes), index);
    flags[index] = true;
  }
  return flags;
}

std::optional<size_t> OperandLength(const Inference& inference, size_t input) {
  const Dims& shape = inference.shape(input);
  if (shape.empty()) return 1;
  if (!shape[0].is_number()) return std::nullopt;
  return shape[0].number();
}

void RequireOneNumber(const Inference& inference, size_t input) {
  if (OperandLength(inference, input).value_or(1) != 1) {
    Fail("{} must be one number, but is {}", inference.name(input),
         ToString(inference.shape(input)));
  }
}

Dim SizeOperand(const Inference& inference, size_t input, int64_t lowest) {
  RequireOneNumber(inference, input);
  const std::optional<Dims>& values = inference.values(input);
  if (!values) return Dim::Unknown();
  const Dim& size = values->front();
  if (IsKnownToExceed(lowest, size)) {
    Fail("{} must be at least {}, but is {}", inference.name(input), lowest, size.number());
  }
  return size;
}

void RequireRank(const Inference& inference, size_t input, size_t rank, const char* form) {
  if (inference.shape(input).size() == rank) return;
  Fail("{} must be {}, but is {}", inference.name(input), form, ToString(inference.shape(input)));
}

size_t ChoiceOf(const Attributes& attributes, const char* name,
                std::initializer_list<std::string_view> choices) {
  const std::string& given = attributes.GetString(name);
  const auto* found = std::ranges::find(choices, given);
  if (found == choices.end()) {
    Fail(Error::Kind::kArgument, "{} must be one of {}, but is \"{}\"", name, Join(choices), given);
  }
  return found - choices.begin();
}

Dims UnknownDims(size_t rank) {
  Dims dims(rank);
  std::ranges::generate(dims, Dim::Unknown);
  return dims;
}

Dim Product(const Dims& dims, size_t begin, size_t end) {
  Dim product = 1;
  for (size_t axis = begin; axis < end; ++axis) {
    product = product * dims[axis];
  }
  return product;
}

}  // namespace infini::ops
