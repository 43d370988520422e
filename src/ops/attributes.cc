#include "infini/ops/attributes.h"

#include <algorithm>

#include "base/format.h"

namespace infini::ops {
namespace {

template <typename T>
const T& Get(const Attributes& attributes, std::string_view name) {
  const Attribute* attribute = attributes.Find(name);
  if (attribute == nullptr) Fail("there is no attribute \"{}\"", name);
  const T* value = std::get_if<T>(&attribute->value);
  if (value == nullptr) Fail("attribute \"{}\" has another type", name);
  return *value;
}

}  // namespace

void Attributes::Set(Attribute attribute) {
  const auto existing = std::ranges::find(entries_, attribute.name, &Attribute::name);
  if (existing == entries_.end()) {
    entries_.push_back(std::move(attribute));
  } else {
    *existing = std::move(attribute);
  }
}

const Attribute* Attributes::Find(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Attribute::name);
  return found == entries_.end() ? nullptr : &*found;
}

int64_t Attributes::GetInt(std::string_view name) const { return Get<int64_t>(*this, name); }

double Attributes::GetFloat(std::string_view name) const { return Get<double>(*this, name); }

const std::string& Attributes::GetString(std::string_view name) const {
  return Get<std::string>(*this, name);
}

const Ints& Attributes::GetInts(std::string_view name) const { return Get<Ints>(*this, name); }

const Floats& Attributes::GetFloats(std::string_view name) const {
  return Get<Floats>(*this, name);
}

const SharedProgram& Attributes::GetProgram() const { return Get<SharedProgram>(*this, "program"); }

}  // namespace infini::ops
