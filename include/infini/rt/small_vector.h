#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <utility>
#include <vector>

namespace infini::rt {

// A list of integers that needs no allocation up to eight entries: a shape, or strides.
template <typename T>
class SmallVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() = default;
  SmallVector(std::size_t count, T value) { Append(count, value); }
  SmallVector(std::initializer_list<T> values) { AppendAll(values); }

  // From any range of integers, such as a std::vector<int>.
  template <typename Range,
            typename = decltype(static_cast<T>(*std::begin(std::declval<const Range&>())))>
  SmallVector(const Range& values) {
    AppendAll(values);
  }

  std::size_t size() const { return spilled_.empty() ? inline_size_ : spilled_.size(); }
  bool empty() const { return size() == 0; }
  T* data() { return spilled_.empty() ? inline_.data() : spilled_.data(); }
  const T* data() const { return spilled_.empty() ? inline_.data() : spilled_.data(); }
  T* begin() { return data(); }
  T* end() { return data() + size(); }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size(); }
  T& operator[](std::size_t index) { return data()[index]; }
  const T& operator[](std::size_t index) const { return data()[index]; }
  T& back() { return data()[size() - 1]; }
  const T& back() const { return data()[size() - 1]; }

  void push_back(T value) {
    if (inline_size_ < inline_.size()) {
      inline_[inline_size_++] = value;
      return;
    }
    if (spilled_.empty()) spilled_.assign(inline_.begin(), inline_.end());
    spilled_.push_back(value);
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }
  friend bool operator!=(const SmallVector& a, const SmallVector& b) { return !(a == b); }

 private:
  void Append(std::size_t count, T value) {
    for (std::size_t i = 0; i < count; ++i) {
      push_back(value);
    }
  }

  template <typename Range>
  void AppendAll(const Range& values) {
    for (const auto& value : values) {
      push_back(static_cast<T>(value));
    }
  }

  std::array<T, 8> inline_{};
  std::size_t inline_size_ = 0;
  std::vector<T> spilled_;
};

}  // namespace infini::rt
