#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "infini/export.h"

namespace infini::ops {

using Ints = std::vector<std::int64_t>;
using Floats = std::vector<double>;

struct ElementwiseProgram;
using SharedProgram = std::shared_ptr<const ElementwiseProgram>;

struct Attribute {
  using Value = std::variant<std::int64_t, double, std::string, Ints, Floats, SharedProgram>;

  Attribute(std::string name, bool value)
      : name(std::move(name)), value(std::int64_t{value}), is_flag(true) {}
  Attribute(std::string name, int value) : Attribute(std::move(name), std::int64_t{value}) {}
  Attribute(std::string name, std::int64_t value) : name(std::move(name)), value(value) {}
  Attribute(std::string name, double value) : name(std::move(name)), value(value) {}
  Attribute(std::string name, const char* value)
      : name(std::move(name)), value(std::string(value)) {}
  Attribute(std::string name, std::string value) : name(std::move(name)), value(std::move(value)) {}
  Attribute(std::string name, Ints value) : name(std::move(name)), value(std::move(value)) {}
  Attribute(std::string name, Floats value) : name(std::move(name)), value(std::move(value)) {}
  // Only the engine makes one, and names it "program".
  Attribute(std::string name, SharedProgram value)
      : name(std::move(name)), value(std::move(value)) {}

  std::string name;
  Value value;
  bool is_flag = false;  // An integer that was given as a bool.
};

// The settings of one use of an operator. Getters throw Error for a missing name or another type.
class INFINI_API Attributes {
 public:
  Attributes() = default;
  Attributes(std::initializer_list<Attribute> entries) : entries_(entries) {}

  // Adds the attribute, or replaces the one of that name.
  void Set(Attribute attribute);
  const Attribute* Find(std::string_view name) const;

  bool GetBool(std::string_view name) const { return GetInt(name) != 0; }
  std::int64_t GetInt(std::string_view name) const;
  double GetFloat(std::string_view name) const;
  const std::string& GetString(std::string_view name) const;
  const Ints& GetInts(std::string_view name) const;
  const Floats& GetFloats(std::string_view name) const;
  const SharedProgram& GetProgram() const;

  std::vector<Attribute>::const_iterator begin() const { return entries_.begin(); }
  std::vector<Attribute>::const_iterator end() const { return entries_.end(); }

 private:
  std::vector<Attribute> entries_;
};

}  // namespace infini::ops
