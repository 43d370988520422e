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
  using size_type = std::size_t;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() = default;
  explicit SmallVector(std::size_t count) { resize(count); }
  SmallVector(std::size_t count, T value) { resize(count, value); }
  SmallVector(std::initializer_list<T> values) : SmallVector(values.begin(), values.end()) {}

  template <typename Iterator, typename = decltype(static_cast<T>(*std::declval<Iterator>()))>
  SmallVector(Iterator first, Iterator last) {
    for (; first != last; ++first) {
      push_back(static_cast<T>(*first));
    }
  }

  // From any range of integers, such as a std::vector<int>.
  template <typename Range,
            typename = decltype(static_cast<T>(*std::begin(std::declval<const Range&>())))>
  SmallVector(const Range& values) : SmallVector(std::begin(values), std::end(values)) {}

  operator std::vector<T>() const { return std::vector<T>(begin(), end()); }

  std::size_t size() const { return spilled_.empty() ? inline_size_ : spilled_.size(); }
  bool empty() const { return size() == 0; }
  T* data() { return spilled_.empty() ? inline_.data() : spilled_.data(); }
  const T* data() const { return spilled_.empty() ? inline_.data() : spilled_.data(); }
  T* begin() { return data(); }
  T* end() { return data() + size(); }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size(); }
  auto rbegin() const { return std::make_reverse_iterator(end()); }
  auto rend() const { return std::make_reverse_iterator(begin()); }
  T& operator[](std::size_t index) { return data()[index]; }
  const T& operator[](std::size_t index) const { return data()[index]; }
  T& front() { return data()[0]; }
  const T& front() const { return data()[0]; }
  T& back() { return data()[size() - 1]; }
  const T& back() const { return data()[size() - 1]; }

  void push_back(T value) {
    if (inline_size_ < inline_.size()) {
      inline_[inline_size_++] = value;
    } else {
      Spill(value);
    }
  }

  void pop_back() { resize(size() - 1); }
  void clear() { resize(0); }
  void reserve(std::size_t /*count*/) {}

  void resize(std::size_t count, T value = T()) {
    if (count < size()) {
      *this = SmallVector(begin(), begin() + count);
    }
    while (size() < count) {
      push_back(value);
    }
  }

  T* insert(const T* position, T value) {
    const std::ptrdiff_t index = position - begin();
    push_back(value);
    std::rotate(begin() + index, end() - 1, end());
    return begin() + index;
  }

  T* erase(const T* position) {
    const std::ptrdiff_t index = position - begin();
    std::rotate(begin() + index, begin() + index + 1, end());
    pop_back();
    return begin() + index;
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }
  friend bool operator!=(const SmallVector& a, const SmallVector& b) { return !(a == b); }

 private:
  __attribute__((noinline)) void Spill(T value) {
    if (spilled_.empty()) spilled_.assign(inline_.begin(), inline_.end());
    spilled_.push_back(value);
  }

  std::array<T, 8> inline_{};
  std::size_t inline_size_ = 0;
  std::vector<T> spilled_;
};

// A borrowed list.
template <typename T>
class ListView {
 public:
  using value_type = T;
  using const_iterator = const T*;

  ListView() = default;
  ListView(const T* data, std::size_t size) : data_(data), size_(size) {}
  ListView(const SmallVector<T>& values) : ListView(values.data(), values.size()) {}
  ListView(const std::vector<T>& values) : ListView(values.data(), values.size()) {}

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T* data() const { return data_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  const T& operator[](std::size_t index) const { return data_[index]; }
  const T& front() const { return data_[0]; }
  const T& back() const { return data_[size_ - 1]; }

  template <typename Range>
  bool operator==(const Range& other) const {
    return std::equal(begin(), end(), std::begin(other), std::end(other));
  }
  template <typename Range>
  bool operator!=(const Range& other) const {
    return !(*this == other);
  }

 private:
  const T* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace infini::rt
