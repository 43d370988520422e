// A tensor that is known at load. Its elements may still be in a file, from which they are read
// when they are needed, so a large model's weights are never all in memory in their stored form.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "infini/ops.h"

namespace infini::engine {

// A handle: copies and views share one source.
class ConstantTensor {
 public:
  // Fills `target` with the dense elements' bytes from `offset` on.
  using Reader = std::function<void(size_t offset, std::span<char> target)>;
  class Weak;

  ConstantTensor(ops::Array array);
  ConstantTensor(rt::DataType dtype, const ops::Sizes& shape, Reader read);

  rt::DataType dtype() const { return dtype_; }
  const ops::Layout& layout() const { return layout_; }
  const ops::Sizes& shape() const { return layout_.shape; }
  int64_t count() const { return layout_.count(); }

  // The count before any Selected, so that a part is treated as its whole would be.
  int64_t unsplit_count() const;

  bool is_in_memory() const;
  // Whether it was computed from a quantised tensor, so that it must not be quantised again. That
  // holds for its whole source.
  bool is_dequantized() const;
  void MarkDequantized();
  // No two sources ever have the same.
  uint64_t source_id() const;
  // Equal only for equal tensors: the same view of one source, or a few equal bytes.
  std::string Key() const;

  // Views read nothing. The offset counts elements from this tensor's first.
  ConstantTensor Viewed(ops::Layout layout, int64_t offset = 0) const;
  ConstantTensor Transposed() const { return Viewed(layout_.Permuted({1, 0})); }
  // The indices of the first axis from `begin` on, and at most `count` of them.
  ConstantTensor Rows(int64_t begin, int64_t count) const;

  // These rising indices of an axis. The result reads only them, and only when it is read itself.
  ConstantTensor Selected(size_t axis, const ops::Ints& indices) const;

  // The elements, with this layout's strides. What is read from a file is freed with the result.
  ops::Array Read() const;
  // The same, for a result that will be held. Views that make up most of a source share its memory,
  // and a smaller one is a dense copy.
  ops::Array Keep() const;

 private:
  struct Source;

  ConstantTensor(std::shared_ptr<Source> source, rt::DataType dtype, ops::Layout layout,
                 int64_t offset);

  std::shared_ptr<Source> source_;
  rt::DataType dtype_;
  ops::Layout layout_;
  int64_t offset_ = 0;  // In elements, from the source's start.
};

// Refers to a constant without keeping it alive.
class ConstantTensor::Weak {
 public:
  explicit Weak(const ConstantTensor& tensor);
  std::optional<ConstantTensor> Lock() const;

 private:
  std::weak_ptr<Source> source_;
  rt::DataType dtype_;
  ops::Layout layout_;
  int64_t offset_;
};

}  // namespace infini::engine
