#include "ops/host/copy.h"

#include <cstring>

#include "ops/host/elements.h"

namespace infini::ops {
namespace {

constexpr int64_t kTransposeBlock = 64;

// memcpy cannot know that a short piece belongs to a long stream, which gains from prefetching.
void CopyBytes(void* destination, const void* source, size_t bytes, bool is_far) {
  constexpr size_t kLine = 64;
  constexpr size_t kAhead = 2048;
  auto* to = static_cast<char*>(destination);
  const auto* from = static_cast<const char*>(source);
  for (; is_far && bytes >= kLine; bytes -= kLine, to += kLine, from += kLine) {
    __builtin_prefetch(from + kAhead);
    __builtin_prefetch(to + kAhead);
    std::memcpy(to, from, kLine);
  }
  std::memcpy(to, from, bytes);
}

// The planes of a colour image become its pixels.
template <typename Word>
void InterleaveThree(const Word* __restrict planes, int64_t plane_step, Word* __restrict pixels,
                     int64_t count) {
  for (int64_t pixel = 0; pixel < count; ++pixel) {
    pixels[3 * pixel] = planes[pixel];
    pixels[3 * pixel + 1] = planes[plane_step + pixel];
    pixels[3 * pixel + 2] = planes[2 * plane_step + pixel];
  }
}

}  // namespace

StridedCopy::StridedCopy(DataType dtype, const Layout& source, const Layout& destination,
                         int threads)
    : element_size_(SizeOf(dtype)),
      threads_(threads),
      is_far_(IsFar(destination.count() * static_cast<int64_t>(element_size_), threads)),
      loop_({destination, source}) {
  const int64_t source_step = loop_.steps()[1];
  if (source_step == 0 || source_step == 1) return;
  for (size_t axis = 0; axis < source.rank(); ++axis) {
    if (source.strides[axis] == 1 && source.shape[axis] > 1) {
      cross_ = {source.shape[axis], destination.strides[axis]};
      loop_ = StridedLoop({destination.WithoutAxis(axis), source.WithoutAxis(axis)});
      return;
    }
  }
}

template <typename Word>
void StridedCopy::CopyWords(const Word* source, Word* destination) const {
  const int64_t to_step = loop_.steps()[0];
  const int64_t from_step = loop_.steps()[1];
  const auto copy_run = [&](const StridedLoop::Offsets& offsets, int64_t length) {
    Word* to = destination + offsets[0];
    const Word* from = source + offsets[1];
    if (cross_.size == 1 && to_step == 1 && from_step == 1) {
      if (to != from) CopyBytes(to, from, length * sizeof(Word), is_far_);
      return;
    }
    if (length == 3 && to_step == 1 && cross_.destination_stride == 3) {
      return InterleaveThree(from, from_step, to, cross_.size);
    }
    if (length < 8) {  // Too short for an inner loop.
      for (int64_t i = 0; i < length; ++i) {
        for (int64_t j = 0; j < cross_.size; ++j) {
          to[i * to_step + j * cross_.destination_stride] = from[i * from_step + j];
        }
      }
      return;
    }
    for (int64_t begin = 0; begin < length; begin += kTransposeBlock) {
      const int64_t end = std::min(length, begin + kTransposeBlock);
      for (int64_t j = 0; j < cross_.size; ++j) {
        for (int64_t i = begin; i < end; ++i) {
          to[i * to_step + j * cross_.destination_stride] = from[i * from_step + j];
        }
      }
    }
  };
  ParallelRanges(threads_, loop_.count(), cross_.size,
                 [&](int64_t begin, int64_t end, int) { loop_.ForEachRun(begin, end, copy_run); });
}

void StridedCopy::Run(const void* source, void* destination) const {
  WithWordType(element_size_, [&]<typename Word>(Word) {
    CopyWords(static_cast<const Word*>(source), static_cast<Word*>(destination));
  });
}

}  // namespace infini::ops
