#include "engine/interface.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/format.h"

namespace infini {

std::string TensorSpec::TypeText() const {
  const auto axis_text = [](const Axis& axis) {
    if (axis.size) return std::to_string(*axis.size);
    return axis.name.empty() ? std::string("?") : axis.name;
  };
  if (key_type) return Format("a map from {} to {}", NameOf(*key_type), NameOf(dtype));
  return Format("{}{}{}[{}]", is_optional ? "optional " : "", is_sequence ? "sequence of " : "",
                NameOf(dtype), shape ? Join(*shape, axis_text) : "...");
}

namespace engine {
namespace {

std::string Quoted(const std::string& name) { return Format("\"{}\"", name); }

bool Contains(const std::vector<TensorSpec>& specs, const std::string& name) {
  return std::ranges::find(specs, name, &TensorSpec::name) != specs.end();
}

[[noreturn]] void FailOnNames(const Interface& interface, const Model::Inputs& tensors,
                              const Model::Sequences& sequences) {
  std::set<std::string> given;
  for (const auto& [name, tensor] : tensors) {
    given.insert(name);
  }
  std::vector<std::string> faults;
  for (const auto& [name, elements] : sequences) {
    if (!given.insert(name).second)
      faults.push_back(Format("input {} is given twice", Quoted(name)));
  }
  for (const std::string& name : given) {
    if (!Contains(interface.inputs, name) && !Contains(interface.optional_inputs, name)) {
      faults.push_back(Format("the model has no input {}", Quoted(name)));
    }
  }
  for (const TensorSpec& spec : interface.inputs) {
    if (!given.contains(spec.name))
      faults.push_back(Format("input {} is missing", Quoted(spec.name)));
  }
  const auto describe = [](const TensorSpec& spec) {
    return Quoted(spec.name) + " as " + spec.TypeText();
  };
  Fail("{}; pass {}", Join(faults, std::identity{}, "; "),
       interface.inputs.empty() ? "no inputs" : Join(interface.inputs, describe));
}

void CheckShape(const TensorSpec& spec, const rt::TensorView& tensor) {
  const auto refuse = [&](const std::string& remedy) {
    Fail("input {} must be {}, but is {}{}; {}", Quoted(spec.name), spec.TypeText(),
         NameOf(tensor.dtype()), ListText(tensor.shape()), remedy);
  };
  if (tensor.dtype() != spec.dtype) refuse(Format("convert it to {}", NameOf(spec.dtype)));
  if (tensor.ndim() > ops::kMaxRank) refuse(Format("the rank may be at most {}", ops::kMaxRank));
  if (!spec.shape) return;
  if (tensor.ndim() != spec.shape->size()) {
    const bool lacks_one = tensor.ndim() + 1 == spec.shape->size();
    refuse(Format("give it {} axes{}", spec.shape->size(),
                  lacks_one ? " (is the batch axis missing?)" : ""));
  }
  for (size_t axis = 0; axis < tensor.ndim(); ++axis) {
    const std::optional<int64_t> size = (*spec.shape)[axis].size;
    if (size && static_cast<size_t>(*size) != tensor.shape()[axis]) {
      refuse(Format("give axis {} the size {}, or export the model with that axis dynamic", axis,
                    *size));
    }
  }
}

Binding Checked(const TensorSpec& spec, const rt::TensorView& tensor, rt::Device device) {
  CheckShape(spec, tensor);
  const auto refuse = [&](const std::string& fault) {
    Fail("input {} {}", Quoted(spec.name), fault);
  };
  const bool may_be_on_device = !device.is_cpu() && !spec.is_sequence && !spec.is_optional &&
                                spec.dtype != rt::DataType::kString;
  if (!tensor.device().is_cpu() && !(may_be_on_device && tensor.device() == device)) {
    refuse(Format("is on {}; pass it in host memory{}", tensor.device().ToString(),
                  may_be_on_device ? " or on " + device.ToString() : ""));
  }
  if (tensor.numel() > 0 && tensor.data() == nullptr) refuse("is a null pointer");
  if (tensor.numel() > 0 &&
      reinterpret_cast<uintptr_t>(tensor.data()) % tensor.element_size() != 0) {
    refuse(Format("must be aligned to {} bytes", tensor.element_size()));
  }
  return Binding::Of(tensor);
}

Datum MapFor(const TensorSpec& spec, const Model::Sequences& sequences) {
  const auto given = sequences.find(spec.name);
  if (given == sequences.end() || given->second.size() != 2) {
    Fail("input {} is {}; pass its keys and its values as a sequence of two lists",
         Quoted(spec.name), spec.TypeText());
  }
  const std::vector<rt::TensorView>& lists = given->second;
  const std::vector<TensorSpec::Axis> shape = {{static_cast<int64_t>(lists[0].numel()), ""}};
  const auto checked = [&](const rt::TensorView& list, rt::DataType dtype) {
    return ops::Array{{}, Checked({spec.name, dtype, shape}, list, {}).view()};
  };
  return Datum::Of({checked(lists[0], spec.key_type.value()), checked(lists[1], spec.dtype)});
}

Datum DatumFor(const TensorSpec& spec, const Model::Inputs& tensors,
               const Model::Sequences& sequences, rt::Device device) {
  if (spec.key_type) return MapFor(spec, sequences);
  if (sequences.contains(spec.name) != spec.is_sequence) {
    Fail("input {} must be {}, but is a {}", Quoted(spec.name), spec.TypeText(),
         spec.is_sequence ? "tensor" : "sequence");
  }
  if (!spec.is_sequence) return {Checked(spec, tensors.at(spec.name), device)};
  std::vector<ops::Array> elements;
  for (const rt::TensorView& element : sequences.at(spec.name)) {
    elements.push_back({{}, Checked(spec, element, device).view()});
  }
  return Datum::Of(std::move(elements));
}

size_t PositionOf(const std::string& name, const std::vector<TensorSpec>& specs, const char* kind) {
  const auto found = std::ranges::find(specs, name, &TensorSpec::name);
  if (found != specs.end()) return found - specs.begin();
  constexpr size_t kMaxListed = 8;
  const std::span listed = std::span(specs).first(std::min(specs.size(), kMaxListed));
  Fail("the model has no {} {}; its {}s are {}{}", kind, Quoted(name), kind,
       specs.empty() ? "none"
                     : Join(listed, [](const TensorSpec& spec) { return Quoted(spec.name); }),
       specs.size() > kMaxListed ? Format(" and {} more", specs.size() - kMaxListed) : "");
}

}  // namespace

size_t Interface::FindInput(const std::string& name) const {
  if (!Contains(optional_inputs, name)) return PositionOf(name, inputs, "input");
  return inputs.size() + PositionOf(name, optional_inputs, "input");
}

size_t Interface::FindOutput(const std::string& name) const {
  return PositionOf(name, outputs, "output");
}

std::vector<Datum> Interface::Bind(const Model::Inputs& tensors, const Model::Sequences& sequences,
                                   rt::Device device) const {
  const auto is_given = [&](const TensorSpec& spec) {
    return tensors.contains(spec.name) || sequences.contains(spec.name);
  };
  if (!std::ranges::all_of(inputs, is_given) ||
      tensors.size() + sequences.size() !=
          inputs.size() + std::ranges::count_if(optional_inputs, is_given)) {
    FailOnNames(*this, tensors, sequences);
  }
  std::vector<Datum> data;
  data.reserve(inputs.size() + optional_inputs.size());
  for (const TensorSpec& spec : inputs) {
    data.push_back(DatumFor(spec, tensors, sequences, device));
  }
  for (size_t index = 0; index < optional_inputs.size(); ++index) {
    const TensorSpec& spec = optional_inputs[index];
    data.push_back(is_given(spec) ? DatumFor(spec, tensors, sequences, device) : defaults[index]);
    if (data.back().tensor) CheckShape(spec, data.back().tensor.value().view());
  }
  if (enforces_axis_names) {
    const std::string difference = DescribeUnequalAxes(tensors);
    if (!difference.empty()) Fail(Error::Kind::kShape, "{}", difference);
  }
  return data;
}

std::vector<std::optional<Binding>> Interface::BindShapes(
    const std::map<std::string, Model::Shape>& shapes) const {
  static int64_t unread = 0;
  std::map<std::string, rt::DataType> types;
  Model::Sequences sequences;
  for (const std::vector<TensorSpec>* specs : {&inputs, &optional_inputs}) {
    for (const TensorSpec& spec : *specs) {
      types[spec.name] = spec.dtype;
      if (spec.is_sequence) sequences[spec.name] = {};
      if (spec.key_type)
        sequences[spec.name] = {{nullptr, {0}, *spec.key_type}, {nullptr, {0}, spec.dtype}};
    }
  }
  Model::Inputs tensors;
  for (const auto& [name, shape] : shapes) {
    if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
      Fail("input {} cannot have the shape {}", Quoted(name), ListText(shape));
    }
    tensors.emplace(name, rt::TensorView(&unread, shape, types[name], {}));
  }
  std::vector<std::optional<Binding>> bindings;
  for (const Datum& datum : Bind(tensors, sequences, {})) {
    bindings.push_back(datum.tensor);
  }
  return bindings;
}

std::string Interface::DescribeUnequalAxes(const Model::Inputs& given) const {
  struct Seen {
    const std::string* input;
    size_t size;
  };
  std::map<std::string, Seen> seen;
  for (const TensorSpec& spec : inputs) {
    for (size_t axis = 0; spec.shape && !spec.is_sequence && axis < spec.shape->size(); ++axis) {
      const std::string& name = (*spec.shape)[axis].name;
      const size_t size = given.at(spec.name).shape()[axis];
      const Seen& first = seen.try_emplace(name, Seen{&spec.name, size}).first->second;
      if (!name.empty() && first.size != size) {
        return Format("axis {} is {} in input {} but {} in input {}; make them equal", Quoted(name),
                      first.size, Quoted(*first.input), size, Quoted(spec.name));
      }
    }
  }
  return "";
}

}  // namespace engine
}  // namespace infini
