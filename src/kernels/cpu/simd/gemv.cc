// Products of a few rows with a matrix that is read in place, once. They run at the speed of
// memory.
#include "kernels/cpu/simd/halves.h"

namespace infini::cpu::INFINI_ISA {
namespace {

// Rows or columns of B that are read side by side. One stream cannot keep memory busy.
constexpr int kStreams = 8;

template <int kCount, typename T>
INFINI_INLINE void AddScaledRows(const float* factors, const T* b, int64_t pitch, int64_t columns,
                                 float* sums) {
  Vector scales[kCount];
  INFINI_UNROLL
  for (int row = 0; row < kCount; ++row) {
    scales[row] = Splat(factors[row]);
  }
  ForEachVector(columns, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    Vector sum = hn::Mul(scales[0], Load(b + i, part));
    INFINI_UNROLL
    for (int row = 1; row < kCount; ++row) {
      sum = hn::MulAdd(scales[row], Load(b + row * pitch + i, part), sum);
    }
    Store(hn::Add(Load(sums + i), sum), sums + i);
  });
}

// Rows or columns that follow each other closely are one stream, which starts too slowly by itself.
template <typename T>
INFINI_INLINE void PrefetchIfShort(const T* first, int64_t pitch) {
  constexpr int64_t kLineBytes = 64;
  constexpr int64_t kShortBytes = 512;
  const int64_t bytes = pitch * static_cast<int64_t>(sizeof(T));
  if (bytes <= 0 || bytes > kShortBytes) return;
  const char* ahead = reinterpret_cast<const char*>(first + 2 * kStreams * pitch);
  for (int64_t offset = 0; offset < kStreams * bytes; offset += kLineBytes) {
    __builtin_prefetch(ahead + offset);
  }
}

template <typename T>
void MultiplyByRows(const GemvBlock& block) {
  const auto* b = static_cast<const T*>(block.b);
  for (int64_t i = 0; i < block.rows * block.sums_pitch; i += kLanes) {
    Store(Zeros(), block.sums + i);
  }
  for (int64_t k = 0; k < block.depth;) {
    const bool is_full = k + kStreams <= block.depth;
    if (is_full) PrefetchIfShort(b + k * block.b_pitch, block.b_pitch);
    for (int64_t row = 0; row < block.rows; ++row) {
      float* sums = block.sums + row * block.sums_pitch;
      if (is_full) {
        AddScaledRows<kStreams>(block.a[row] + k, b + k * block.b_pitch, block.b_pitch,
                                block.columns, sums);
      } else {
        AddScaledRows<1>(block.a[row] + k, b + k * block.b_pitch, 0, block.columns, sums);
      }
    }
    k += is_full ? kStreams : 1;
  }
}

// The sum of each vector's lanes. Adding neighbouring lanes of two vectors at once leaves one.
template <int kCount>
INFINI_INLINE void StoreSumsOfLanes(Vector (&vectors)[kCount], float* results) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kCount > 1) {
    int count = kCount;
    INFINI_UNROLL
    for (int lanes = kLanes; lanes > 1; lanes /= 2) {
      const int step = count > 1 ? 1 : 0;
      count = count > 1 ? count / 2 : 1;
      INFINI_UNROLL
      for (int index = 0; index < count; ++index) {
        const Vector low = vectors[2 * index];
        const Vector high = vectors[2 * index + step];
        vectors[index] = hn::Add(hn::ConcatEven(kTag, high, low), hn::ConcatOdd(kTag, high, low));
      }
    }
    if constexpr (kCount < kLanes) return Store(vectors[0], results, Part{kCount});
    INFINI_UNROLL
    for (int index = 0; index < kCount / kLanes; ++index) {
      Store(vectors[index], results + index * kLanes);
    }
    return;
  }
#endif
  INFINI_UNROLL
  for (int index = 0; index < kCount; ++index) {
    results[index] = SumLanes(vectors[index]);
  }
}

template <int kCount, typename T>
INFINI_INLINE void InnerProducts(const float* a, const T* b, int64_t pitch, int64_t depth,
                                 float* results) {
  Vector sums[kCount];
  INFINI_UNROLL
  for (Vector& sum : sums) {
    sum = Zeros();
  }
  ForEachVector(depth, [&](int64_t k, auto part) INFINI_INLINE_LAMBDA {
    const Vector x = Load(a + k, part);
    INFINI_UNROLL
    for (int column = 0; column < kCount; ++column) {
      sums[column] = hn::MulAdd(x, Load(b + column * pitch + k, part), sums[column]);
    }
  });
  StoreSumsOfLanes(sums, results);
}

template <typename T>
void MultiplyByColumns(const GemvBlock& block) {
  for (int64_t column = 0; column < block.columns;) {
    const T* b = static_cast<const T*>(block.b) + column * block.b_pitch;
    const bool is_full = column + kStreams <= block.columns;
    if (is_full) PrefetchIfShort(b, block.b_pitch);
    for (int64_t row = 0; row < block.rows; ++row) {
      float* results = block.sums + row * block.sums_pitch + column;
      if (is_full) {
        InnerProducts<kStreams>(block.a[row], b, block.b_pitch, block.depth, results);
      } else {
        InnerProducts<1>(block.a[row], b, 0, block.depth, results);
      }
    }
    column += is_full ? kStreams : 1;
  }
}

void FinishRow(const float* sums, const Epilogue& epilogue, float* output, int64_t count) {
  ForEachVector(count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    Vector result = hn::Mul(Load(sums + i, part), Splat(epilogue.alpha));
    if (epilogue.bias != nullptr) result = hn::Add(result, Load(epilogue.bias + i, part));
    if (epilogue.residual != nullptr) {
      result = hn::MulAdd(Load(epilogue.residual + i, part), Splat(epilogue.beta), result);
    }
    if (const Bounds* bounds = epilogue.bounds) result = Clamp(result, bounds->low, bounds->high);
    Store(result, output + i, part);
  });
}

}  // namespace

constinit const GemvKernels kGemvKernels{INFINI_BY_TYPE(MultiplyByRows),
                                         INFINI_BY_TYPE(MultiplyByColumns), FinishRow};

}  // namespace infini::cpu::INFINI_ISA
