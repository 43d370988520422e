#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>

namespace infini::rt {

// A list of integers or pointers that needs no allocation up to eight entries: a shape, or strides.
template <typename T>
class SmallVector {
 public:
  using value_type = T;
  using size_type = std::size_t;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() {}  // Not "= default", under which SmallVector() would clear the whole storage.
  explicit SmallVector(std::size_t count) { resize(count); }
  SmallVector(std::size_t count, T value) { resize(count, value); }
  SmallVector(std::initializer_list<T> values) : SmallVector(values.begin(), values.end()) {}

  // So that {rows, columns} is a shape whatever the integers' type.
  template <typename Integer, typename = std::enable_if_t<std::is_integral_v<Integer>>>
  SmallVector(std::initializer_list<Integer> values) : SmallVector(values.begin(), values.end()) {}

  template <typename Iterator, typename = decltype(static_cast<T>(*std::declval<Iterator>()))>
  SmallVector(Iterator first, Iterator last) {
    T* target = resize_for_overwrite(static_cast<std::size_t>(std::distance(first, last)));
    for (; first != last; ++first) {
      *target++ = static_cast<T>(*first);
    }
  }

  // From any range of integers, such as a std::vector<int>.
  template <typename Range,
            typename = decltype(static_cast<T>(*std::begin(std::declval<const Range&>())))>
  SmallVector(const Range& values) : SmallVector(std::begin(values), std::end(values)) {}

  SmallVector(const SmallVector& other) { Assign(other); }
  SmallVector(SmallVector&& other) noexcept { Take(other); }
  ~SmallVector() { Release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) Assign(other);
    return *this;
  }

  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) Take(other);
    return *this;
  }

  operator std::vector<T>() const { return std::vector<T>(begin(), end()); }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data(); }
  T* end() { return data() + size(); }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size(); }
  const T* cbegin() const { return begin(); }
  const T* cend() const { return end(); }
  auto rbegin() const { return std::make_reverse_iterator(end()); }
  auto rend() const { return std::make_reverse_iterator(begin()); }
  T& operator[](std::size_t index) { return data()[index]; }
  const T& operator[](std::size_t index) const { return data()[index]; }
  T& at(std::size_t index) { return data_[Checked(index)]; }
  const T& at(std::size_t index) const { return data_[Checked(index)]; }
  T& front() { return data()[0]; }
  const T& front() const { return data()[0]; }
  T& back() { return data()[size() - 1]; }
  const T& back() const { return data()[size() - 1]; }

  void push_back(T value) {
    reserve(size_ + 1);
    data_[size_++] = value;
  }

  T& emplace_back(T value) {
    push_back(value);
    return back();
  }

  template <typename First, typename Second>
  void assign(First first, Second second) {
    *this = SmallVector(first, second);
  }

  void pop_back() { --size_; }
  void clear() { size_ = 0; }

  void reserve(std::size_t count) {
    if (count > capacity_) Grow(count);
  }

  void resize(std::size_t count, T value = T()) {
    reserve(count);
    if (count > size_) std::fill(end(), begin() + count, value);
    size_ = count;
  }

  // New entries are left for the caller to set.
  T* resize_for_overwrite(std::size_t count) {
    reserve(count);
    size_ = count;
    return data_;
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
  static constexpr std::size_t kInlineCount = 8;

  std::size_t Checked(std::size_t index) const {
    if (index >= size_) throw std::out_of_range("SmallVector::at");
    return index;
  }

  __attribute__((noinline)) void Grow(std::size_t count) {
    const std::size_t capacity = std::max(count, 2 * capacity_);
    T* larger = new T[capacity];
    std::copy(begin(), end(), larger);
    Release();
    data_ = larger;
    capacity_ = capacity;
  }

  void Release() {
    if (capacity_ > kInlineCount) delete[] data_;
  }

  void Assign(const SmallVector& other) {
    reserve(other.size_);
    for (std::size_t index = 0; index < other.size_; ++index) {
      data_[index] = other.data_[index];
    }
    size_ = other.size_;
  }

  void Take(SmallVector& other) noexcept {
    if (other.capacity_ == kInlineCount) return Assign(other);
    Release();
    data_ = std::exchange(other.data_, other.inline_);
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, kInlineCount);
  }

  T* data_ = inline_;
  std::size_t size_ = 0;
  std::size_t capacity_ = kInlineCount;
  T inline_[kInlineCount];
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
