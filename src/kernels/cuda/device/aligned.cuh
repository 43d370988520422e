// Packs whose alignment the host has checked. They are loaded as plain words, since the compiler
// would otherwise take each pack of a 16-bit float apart before it starts the next load.
#pragma once

#include <cstring>

#include "kernels/cuda/device/elements.cuh"

namespace infini::cuda {

using Words = Pack<std::uint32_t, kPackBytes / sizeof(std::uint32_t)>;

template <typename T>
using FloatsOf = Pack<float, kLanesOf<T>>;

template <typename T>
INFINI_DEVICE const Words* WordsAt(Source source, int64_t offset) {
  return reinterpret_cast<const Words*>(static_cast<const T*>(source.data) + offset);
}

template <typename T>
INFINI_DEVICE Words* WordsAt(Target target, int64_t offset) {
  return reinterpret_cast<Words*>(static_cast<T*>(target.data) + offset);
}

template <typename T>
INFINI_DEVICE FloatsOf<T> ToFloats(const Words& words) {
  Pack<T, kLanesOf<T>> pack;
  memcpy(static_cast<void*>(&pack), &words, kPackBytes);
  return WidenPack(pack);
}

template <typename T>
INFINI_DEVICE Words ToWords(const FloatsOf<T>& values) {
  const Pack<T, kLanesOf<T>> pack = NarrowPack<T>(values);
  Words words;
  memcpy(&words, &pack, kPackBytes);
  return words;
}

}  // namespace infini::cuda
