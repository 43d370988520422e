#include "engine/graph/constant_tensor.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "engine/graph/byte_key.h"

namespace infini::engine {
namespace {

// Exporters repeat small constants, so those count by their contents.
constexpr size_t kMaxBytesKeyedByContents = 64;
// Passes read a weight a few times. A source that is read more often is kept in memory, so that the
// time spent on reading stays in proportion to the file.
constexpr size_t kMaxPassesOverSource = 8;

uint64_t NewSourceId() {
  static std::atomic<uint64_t> next{0};
  return next++;
}

}  // namespace

struct ConstantTensor::Source {
  size_t size;  // In bytes.
  Reader read;  // Empty once the elements are in memory.
  rt::Buffer storage = {};
  std::byte* start = nullptr;
  size_t bytes_read = 0;
  uint64_t id = NewSourceId();
  bool is_dequantized = false;
  int64_t unsplit_count = 0;  // If it is a selection.

  void Fill(size_t offset, std::span<char> target) const {
    if (read) return read(offset, target);
    std::memcpy(target.data(), start + offset, target.size());
  }

  rt::Buffer ReadBytes(size_t offset, size_t count) {
    rt::Buffer bytes(count);
    read(offset, {reinterpret_cast<char*>(bytes.data()), count});
    bytes_read += count;
    return bytes;
  }

  void Load() {
    if (!read) return;
    storage = ReadBytes(0, size);
    start = storage.data();
    read = nullptr;
  }
};

ConstantTensor::ConstantTensor(std::shared_ptr<Source> source, rt::DataType dtype,
                               ops::Layout layout, int64_t offset)
    : source_(std::move(source)), dtype_(dtype), layout_(std::move(layout)), offset_(offset) {}

ConstantTensor::ConstantTensor(ops::Array array)
    : dtype_(array.view.dtype()), layout_(ops::Layout::Of(array.view)) {
  source_ = std::make_shared<Source>(Source{array.storage.size(), nullptr, array.storage,
                                            static_cast<std::byte*>(array.view.data())});
}

ConstantTensor::ConstantTensor(rt::DataType dtype, const ops::Sizes& shape, Reader read)
    : dtype_(dtype), layout_(ops::Layout::Dense(shape)) {
  source_ = std::make_shared<Source>(Source{ops::ByteSize(count(), dtype), std::move(read)});
}

int64_t ConstantTensor::unsplit_count() const { return std::max(count(), source_->unsplit_count); }

bool ConstantTensor::is_in_memory() const { return !source_->read; }

bool ConstantTensor::is_dequantized() const { return source_->is_dequantized; }

void ConstantTensor::MarkDequantized() { source_->is_dequantized = true; }

uint64_t ConstantTensor::source_id() const { return source_->id; }

std::string ConstantTensor::Key() const {
  ByteKey key;
  key.Add(dtype_);
  key.Add(shape());
  const size_t bytes = ops::ByteSize(count(), dtype_);
  const bool by_contents =
      bytes > 0 && bytes <= kMaxBytesKeyedByContents && layout_.Satisfies(ops::Access::kDense);
  key.Add(by_contents);
  if (by_contents) {
    const ops::Array elements = Read();
    key.Add(std::span(static_cast<const char*>(elements.view.data()), bytes));
  } else {
    key.Add(layout_.strides);
    key.Add(source_->id);
    key.Add(offset_);
  }
  return std::move(key).Take();
}

ConstantTensor ConstantTensor::Viewed(ops::Layout layout, int64_t offset) const {
  return {source_, dtype_, std::move(layout), offset_ + offset};
}

ConstantTensor ConstantTensor::Rows(int64_t begin, int64_t count) const {
  ops::Layout part = layout_;
  part.shape[0] = std::min(count, layout_.shape[0] - begin);
  return Viewed(std::move(part), begin * layout_.strides[0]);
}

ConstantTensor ConstantTensor::Selected(size_t axis, const ops::Ints& indices) const {
  if (!layout_.Satisfies(ops::Access::kDense)) {
    if (layout_.rank() == 2 && Transposed().layout_.Satisfies(ops::Access::kDense))
      return Transposed().Selected(1 - axis, indices).Transposed();
    ConstantTensor dense(ops::Array::CopyOf(Read().view));
    dense.source_->is_dequantized = is_dequantized();
    return dense.Selected(axis, indices);
  }
  const auto element = static_cast<int64_t>(SizeOf(dtype_));
  const int64_t slice = layout_.Axes(axis + 1, layout_.rank()).count() * element;
  // For each index, how many from it on are neighbours.
  ops::Ints runs(indices.size(), 1);
  for (size_t place = indices.size() - 1; place > 0; --place) {
    if (indices[place] == indices[place - 1] + 1) runs[place - 1] += runs[place];
  }
  const auto read = [=, source = source_, start = offset_ * element, whole = shape()[axis]](
                        size_t offset, std::span<char> target) {
    while (!target.empty()) {
      const auto [slices, within] = std::div(static_cast<int64_t>(offset), slice);
      const auto [outer, place] = std::div(slices, static_cast<int64_t>(indices.size()));
      const size_t bytes = std::min<size_t>(runs[place] * slice - within, target.size());
      source->Fill(start + (outer * whole + indices[place]) * slice + within, target.first(bytes));
      offset += bytes;
      target = target.subspan(bytes);
    }
  };
  ops::Sizes part = shape();
  part[axis] = std::ssize(indices);
  ConstantTensor selected(dtype_, part, read);
  selected.source_->is_dequantized = is_dequantized();
  selected.source_->unsplit_count = unsplit_count();
  return selected;
}

ops::Array ConstantTensor::Read() const {
  if (count() == 0) return ops::Array::Empty(dtype_, ops::Layout::Dense(shape()));
  const auto view_at = [&](std::byte* first) {
    return ops::Tensor(first, layout_.shape, dtype_, {}, layout_.strides);
  };
  const int64_t first_byte = offset_ * static_cast<int64_t>(SizeOf(dtype_));
  if (source_->bytes_read > kMaxPassesOverSource * source_->size) source_->Load();
  if (is_in_memory()) return {source_->storage, view_at(source_->start + first_byte)};
  const ops::Span span({dtype_, layout_});
  const rt::Buffer bytes = source_->ReadBytes(first_byte + span.begin, span.bytes);
  return {bytes, view_at(bytes.data() - span.begin)};
}

ops::Array ConstantTensor::Keep() const {
  if (ops::ByteSize(count(), dtype_) < source_->size / 2) return ops::Array::CopyOf(Read().view);
  source_->Load();
  return Read();
}

ConstantTensor::Weak::Weak(const ConstantTensor& tensor)
    : source_(tensor.source_),
      dtype_(tensor.dtype_),
      layout_(tensor.layout_),
      offset_(tensor.offset_) {}

std::optional<ConstantTensor> ConstantTensor::Weak::Lock() const {
  std::shared_ptr<Source> source = source_.lock();
  if (!source) return std::nullopt;
  return ConstantTensor(std::move(source), dtype_, layout_, offset_);
}

}  // namespace infini::engine
