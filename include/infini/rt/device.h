#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "infini/export.h"

namespace infini::rt {

class INFINI_API Device {
 public:
  // Numbers are only ever appended.
  enum class Type {
    kCpu = 0,
    kNvidia = 1,
    kCambricon = 2,
    kAscend = 3,
    kMetax = 4,
    kMoore = 5,
    kIluvatar = 6,
    kHygon = 7,
    kThead = 8,
    kMars = 9,
    kKunlun = 10,
    kCount
  };

  Device() = default;
  Device(Type type, int index = 0) : type_(type), index_(index) {}

  // Reads "cpu", "cuda" or "kunlun:1". Throws Error for anything else.
  static Device Parse(const std::string& text);
  static Type TypeFromString(const std::string& name);
  static std::string_view StringFromType(Type type);
  // What PyTorch calls it. Several types share "cuda".
  static std::string_view TorchNameOfType(Type type);

  Type type() const { return type_; }
  int index() const { return index_; }
  bool is_cpu() const { return type_ == Type::kCpu; }
  std::string ToString() const;

  bool operator==(const Device& other) const {
    return type_ == other.type_ && index_ == other.index_;
  }
  bool operator!=(const Device& other) const { return !(*this == other); }

 private:
  Type type_ = Type::kCpu;
  int index_ = 0;
};

}  // namespace infini::rt

template <>
struct std::hash<infini::rt::Device> {
  std::size_t operator()(const infini::rt::Device& device) const noexcept {
    return (static_cast<std::size_t>(device.index()) << 8) |
           static_cast<std::size_t>(device.type());
  }
};
