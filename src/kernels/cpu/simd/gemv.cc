// Products of a few rows with a matrix that is read in place, once. They run at the speed of
// memory.
#include "kernels/cpu/simd/halves.h"

namespace infini::cpu::INFINI_ISA {
namespace {

// Rows or columns of B that are read side by side. One stream cannot keep memory busy.
constexpr int kStreams = 8;

// Short rows or columns, such as those of a key/value cache, are one stream. It is read in order,
// as the hardware's prefetching needs, and for several rows of A at once.
constexpr int64_t kShortBytes = 512;
constexpr int64_t kBytesAhead = 1024;
constexpr int64_t kStretch = 32;  // Of them stay in the first-level cache for further passes.
constexpr int kRowsAtOnce = 4;
constexpr int kSumRegisters = kHas32Registers ? 24 : 12;

template <typename T>
INFINI_INLINE bool IsShort(int64_t pitch) {
  return pitch > 0 && pitch * static_cast<int64_t>(sizeof(T)) <= kShortBytes;
}

template <typename T, typename Extent>
INFINI_INLINE Vector LoadAndPrefetch(const T* data, Extent part) {
  __builtin_prefetch(reinterpret_cast<const char*>(data) + kBytesAhead);
  return Load(data, part);
}

// Calls visit.operator()<rows>(first_row, begin, end) for each stretch of B's `count` short rows or
// columns, and each group of A's rows.
template <typename Visit>
INFINI_INLINE void ForEachStretch(const GemvBlock& block, int64_t count, const Visit& visit) {
  for (int64_t begin = 0; begin < count; begin += kStretch) {
    const int64_t end = begin + kStretch < count ? begin + kStretch : count;
    for (int64_t first = 0; first < block.rows; first += kRowsAtOnce) {
      switch (block.rows - first) {
        case 1: visit.template operator()<1>(first, begin, end); break;
        case 2: visit.template operator()<2>(first, begin, end); break;
        case 3: visit.template operator()<3>(first, begin, end); break;
        default: visit.template operator()<kRowsAtOnce>(first, begin, end);
      }
    }
  }
}

// How many sums each of a few rows can keep in registers.
constexpr int SumsPerRow(int rows, int most) {
  return rows * most <= kSumRegisters ? most : SumsPerRow(rows, most / 2);
}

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

// Adds B's rows from `begin` up to `end`, for kVectors vectors from `column` on.
template <typename T, int kRows, int kVectors, typename Extent>
INFINI_INLINE void AddShortRows(const GemvBlock& block, int64_t first_row, int64_t begin,
                                int64_t end, int64_t column, Extent part) {
  Vector sums[kRows * kVectors];
  INFINI_UNROLL
  for (Vector& sum : sums) {
    sum = Zeros();
  }
  for (int64_t k = begin; k < end; ++k) {
    const T* b = static_cast<const T*>(block.b) + k * block.b_pitch + column;
    INFINI_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      const Vector x = LoadAndPrefetch(b + vector * kLanes, part);
      INFINI_UNROLL
      for (int row = 0; row < kRows; ++row) {
        Accumulate(sums[row * kVectors + vector], Splat(block.a[first_row + row][k]), x);
      }
    }
  }
  INFINI_UNROLL
  for (int index = 0; index < kRows * kVectors; ++index) {
    float* total = block.sums + (first_row + index / kVectors) * block.sums_pitch + column +
                   index % kVectors * kLanes;
    Store(hn::Add(Load(total), sums[index]), total);
  }
}

template <typename T>
void MultiplyByShortRows(const GemvBlock& block) {
  const auto visit = [&]<int kRows>(int64_t row, int64_t begin, int64_t end) INFINI_INLINE_LAMBDA {
    constexpr int kVectors = SumsPerRow(kRows, 4);
    int64_t column = 0;
    for (; column + kVectors * kLanes <= block.columns; column += kVectors * kLanes) {
      AddShortRows<T, kRows, kVectors>(block, row, begin, end, column, Whole{});
    }
    ForEachVector(block.columns - column, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
      AddShortRows<T, kRows, 1>(block, row, begin, end, column + i, part);
    });
  };
  ForEachStretch(block, block.depth, visit);
}

template <typename T>
void MultiplyByRows(const GemvBlock& block) {
  const auto* b = static_cast<const T*>(block.b);
  for (int64_t i = 0; i < block.rows * block.sums_pitch; i += kLanes) {
    Store(Zeros(), block.sums + i);
  }
  if (IsShort<T>(block.b_pitch)) return MultiplyByShortRows<T>(block);
  for (int64_t k = 0; k < block.depth;) {
    const bool is_full = k + kStreams <= block.depth;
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

// For kCount columns from `first` on.
template <typename T, int kRows, int kCount>
INFINI_INLINE void ShortInnerProducts(const GemvBlock& block, int64_t first_row, int64_t first) {
  Vector sums[kRows][kCount];
  INFINI_UNROLL
  for (int column = 0; column < kCount; ++column) {
    const T* b = static_cast<const T*>(block.b) + (first + column) * block.b_pitch;
    INFINI_UNROLL
    for (int row = 0; row < kRows; ++row) {
      sums[row][column] = Zeros();
    }
    ForEachVector(block.depth, [&](int64_t k, auto part) INFINI_INLINE_LAMBDA {
      const Vector x = LoadAndPrefetch(b + k, part);
      INFINI_UNROLL
      for (int row = 0; row < kRows; ++row) {
        Accumulate(sums[row][column], Load(block.a[first_row + row] + k, part), x);
      }
    });
  }
  INFINI_UNROLL
  for (int row = 0; row < kRows; ++row) {
    StoreSumsOfLanes(sums[row], block.sums + (first_row + row) * block.sums_pitch + first);
  }
}

template <typename T>
void MultiplyByShortColumns(const GemvBlock& block) {
  const auto visit = [&]<int kRows>(int64_t row, int64_t begin, int64_t end) INFINI_INLINE_LAMBDA {
    constexpr int kCount = SumsPerRow(kRows, 8);
    int64_t column = begin;
    for (; column + kCount <= end; column += kCount) {
      ShortInnerProducts<T, kRows, kCount>(block, row, column);
    }
    for (; column < end; ++column) {
      ShortInnerProducts<T, kRows, 1>(block, row, column);
    }
  };
  ForEachStretch(block, block.columns, visit);
}

template <typename T>
void MultiplyByColumns(const GemvBlock& block) {
  if (IsShort<T>(block.b_pitch)) return MultiplyByShortColumns<T>(block);
  for (int64_t column = 0; column < block.columns;) {
    const T* b = static_cast<const T*>(block.b) + column * block.b_pitch;
    const bool is_full = column + kStreams <= block.columns;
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
