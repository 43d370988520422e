#include "kernels/cpu/simd/halves.h"
#include "kernels/cpu/simd/math.h"

namespace infini::cpu::INFINI_ISA {
namespace serving {
namespace {

constexpr int kQueriesAtOnce = 4;
// Their rows stay in the first-level cache while each group of queries or columns reads them.
constexpr int64_t kRowsAtOnce = 16;

template <typename T>
INFINI_INLINE const T* RowAt(const CacheRows& cache, int64_t index) {
  return static_cast<const T*>(cache.rows[index]);
}

template <typename T>
INFINI_INLINE void PrefetchLaterRow(const CacheRows& cache, int64_t index, int64_t begin,
                                    int64_t end) {
  const T* later = RowAt<T>(cache, index + CacheRows::kRowsAhead);
  for (int64_t element = begin; element < end; element += 64 / sizeof(T)) {
    __builtin_prefetch(later + element);
  }
}

// Calls visit.operator()<queries>(first query, first row, end row).
template <typename Visit>
INFINI_INLINE void ForEachPiece(const CacheRows& cache, int64_t queries, const Visit& visit) {
  for (int64_t begin = 0; begin < cache.count; begin += kRowsAtOnce) {
    const int64_t end = begin + kRowsAtOnce < cache.count ? begin + kRowsAtOnce : cache.count;
    for (int64_t first = 0; first < queries; first += kQueriesAtOnce) {
      switch (queries - first) {
        case 1: visit.template operator()<1>(first, begin, end); break;
        case 2: visit.template operator()<2>(first, begin, end); break;
        case 3: visit.template operator()<3>(first, begin, end); break;
        default: visit.template operator()<kQueriesAtOnce>(first, begin, end);
      }
    }
  }
}

template <typename T>
void ScoreKeys(const CacheRows& keys, const FewQueries& few) {
  const int64_t size = keys.size;
  ForEachPiece(keys, few.count, [&]<int kCount>(int64_t first, int64_t begin, int64_t end) {
    const float* queries = few.vectors + first * size;
    for (int64_t index = begin; index < end; ++index) {
      if (first == 0) PrefetchLaterRow<T>(keys, index, 0, size);
      const T* key = RowAt<T>(keys, index);
      Vector sums[kCount];
      INFINI_UNROLL
      for (int q = 0; q < kCount; ++q)
        sums[q] = Zeros();
      ForEachVector(size, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
        const Vector x = Load(key + i, part);
        INFINI_UNROLL
        for (int q = 0; q < kCount; ++q)
          sums[q] = hn::MulAdd(x, Load(queries + q * size + i, part), sums[q]);
      });
      INFINI_UNROLL
      for (int q = 0; q < kCount; ++q)
        few.scores[(first + q) * few.score_pitch + index] = SumLanes(sums[q]);
    }
  });
}

// Adds some rows to kVectors vectors of each sum, from `column` on.
template <typename T, int kCount, int kVectors>
INFINI_INLINE void AddValues(const CacheRows& values, const FewQueries& few, int64_t first,
                             int64_t begin, int64_t end, int64_t column, auto part) {
  Vector sums[kCount][kVectors];
  INFINI_UNROLL
  for (int i = 0; i < kCount * kVectors; ++i)
    sums[i / kVectors][i % kVectors] = Zeros();
  for (int64_t index = begin; index < end; ++index) {
    if (first == 0) PrefetchLaterRow<T>(values, index, column, column + kVectors * kLanes);
    INFINI_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Vector x = Load(RowAt<T>(values, index) + column + v * kLanes, part);
      INFINI_UNROLL
      for (int q = 0; q < kCount; ++q) {
        sums[q][v] =
            hn::MulAdd(x, Splat(few.scores[(first + q) * few.score_pitch + index]), sums[q][v]);
      }
    }
  }
  INFINI_UNROLL
  for (int i = 0; i < kCount * kVectors; ++i) {
    float* total =
        few.vectors + (first + i / kVectors) * values.size + column + i % kVectors * kLanes;
    Store(hn::Add(Load(total, part), sums[i / kVectors][i % kVectors]), total, part);
  }
}

template <typename T>
void SumValues(const CacheRows& values, const FewQueries& few) {
  ForEachPiece(values, few.count, [&]<int kCount>(int64_t first, int64_t begin, int64_t end) {
    int64_t done = 0;
    for (; done + kPanelWidth <= values.size; done += kPanelWidth) {
      AddValues<T, kCount, kPanelVectors>(values, few, first, begin, end, done, Whole{});
    }
    ForEachVector(values.size - done, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
      AddValues<T, kCount, 1>(values, few, first, begin, end, done + i, part);
    });
  });
}

template <typename T>
void WidenRows(const CacheRows& cache, float* dense) {
  for (int64_t index = 0; index < cache.count; ++index, dense += cache.size) {
    PrefetchLaterRow<T>(cache, index, 0, cache.size);
    const T* row = RowAt<T>(cache, index);
    ForEachVector(cache.size, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
      Store(Load(row + i, part), dense + i, part);
    });
  }
}

template <typename T>
bool StoreScaled(const float* input, float factor, void* output, int64_t count) {
  Vector zeros = Zeros();  // Or NaN.
  ForEachVector(count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    const Vector x = hn::Mul(Load(input + i, part), Splat(factor));
    zeros = hn::MulAdd(x, Zeros(), zeros);
    Store(x, static_cast<T*>(output) + i, part);
  });
  return hn::AllTrue(kTag, hn::Eq(zeros, Zeros()));
}

// c = c * factors + a @ b, where b and c have the panel's width. Without factors, c is not read.
struct PanelProduct {
  const float* a;
  int64_t row_step;
  int64_t depth_step;
  int64_t depth;
  const float* b;
  const float* factors;
  float* c;
};

template <int kRows>
INFINI_INLINE void MultiplyRows(const PanelProduct& product, int64_t first) {
  Vector sums[kRows][kPanelVectors];
  INFINI_UNROLL
  for (int i = 0; i < kRows * kPanelVectors; ++i)
    sums[i / kPanelVectors][i % kPanelVectors] = Zeros();
  const float* a = product.a + first * product.row_step;
  const float* b = product.b;
  const int64_t row_step = product.row_step;
  for (int64_t left = product.depth; left > 0; --left, a += product.depth_step, b += kPanelWidth) {
    Vector line[kPanelVectors];
    INFINI_UNROLL
    for (int v = 0; v < kPanelVectors; ++v)
      line[v] = Load(b + v * kLanes);
    INFINI_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vector factor = Splat(a[row * row_step]);
      INFINI_UNROLL
      for (int v = 0; v < kPanelVectors; ++v)
        Accumulate(sums[row][v], factor, line[v]);
    }
  }
  float* c = product.c + first * kPanelWidth;
  const float* factors = product.factors;
  INFINI_UNROLL
  for (int i = 0; i < kRows * kPanelVectors; ++i) {
    Vector sum = sums[i / kPanelVectors][i % kPanelVectors];
    if (factors != nullptr)
      sum = hn::MulAdd(Load(c + i * kLanes), Load(factors + i % kPanelVectors * kLanes), sum);
    Store(sum, c + i * kLanes);
  }
}

[[gnu::noinline]] void MultiplyPanel(const PanelProduct& product, int64_t rows) {
  int64_t row = 0;
  for (; row + 6 <= rows; row += 6)
    MultiplyRows<6>(product, row);
  for (; row + 2 <= rows; row += 2)
    MultiplyRows<2>(product, row);
  if (row < rows) MultiplyRows<1>(product, row);
}

// Turns one vector of columns into weights, and gives the factor for what was summed before.
INFINI_INLINE Vector Weigh(const QueryPanel& panel, int64_t column) {
  const Vector last_seen = Load(panel.last_seen + column);
  const Vector before = Load(panel.largest + column);
  float* scores = panel.scores + column;
  Vector largest = before;
  Vector distance = hn::Neg(last_seen);
  for (int64_t key = 0; key < panel.count; ++key, distance = hn::Add(distance, Splat(1))) {
    Vector score = Load(scores + key * kPanelWidth);
    if (panel.slopes != nullptr) score = hn::MulAdd(Load(panel.slopes + column), distance, score);
    score = hn::IfThenElse(hn::Gt(distance, Zeros()), Splat(-__builtin_inff()), score);
    Store(score, scores + key * kPanelWidth);
    largest = hn::Max(largest, score);
  }
  Vector total = Zeros();
  for (int64_t key = 0; key < panel.count; ++key) {
    const Vector weight = ExpOfNegative(hn::Sub(Load(scores + key * kPanelWidth), largest));
    Store(weight, scores + key * kPanelWidth);
    total = hn::Add(total, weight);
  }
  const Vector factor = ExpOfNegative(hn::Sub(before, largest));
  Store(largest, panel.largest + column);
  Store(hn::MulAdd(Load(panel.totals + column), factor, total), panel.totals + column);
  return factor;
}

void Attend(const QueryPanel& panel) {
  MultiplyPanel(
      {panel.keys, panel.key_size, 1, panel.key_size, panel.queries, nullptr, panel.scores},
      panel.count);
  float factors[kPanelWidth];
  for (int64_t column = 0; column < kPanelWidth; column += kLanes) {
    Store(Weigh(panel, column), factors + column);
  }
  MultiplyPanel({panel.values, 1, panel.value_size, panel.count, panel.scores, factors, panel.sums},
                panel.value_size);
}

template <typename Visit>
INFINI_INLINE void ForEachBlock(int64_t count, const Visit& visit) {
  constexpr int64_t kBlock = ServingKernels::kLogitsPerBlock;
  for (int64_t first = 0; first < count; first += kBlock) {
    visit(first, count - first < kBlock ? count - first : kBlock);
  }
}

bool BlockMaxima(const float* logits, int64_t count, float* maxima) {
  const Vector lowest = Splat(-__builtin_inff());
  auto are_numbers = hn::Eq(Zeros(), Zeros());
  ForEachBlock(count, [&](int64_t first, int64_t length) INFINI_INLINE_LAMBDA {
    Vector largest = lowest;
    ForEachVector(length, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
      const Vector x = FillRest(Load(logits + first + i, part), lowest, part);
      are_numbers = hn::And(are_numbers, hn::Eq(x, x));
      largest = hn::Max(largest, x);
    });
    *maxima++ = hn::GetLane(hn::MaxOfLanes(kTag, largest));
  });
  return hn::AllTrue(kTag, are_numbers);
}

double SumOfWeights(const float* logits, int64_t count, float largest, float factor) {
  double total = 0;
  ForEachBlock(count, [&](int64_t first, int64_t length) INFINI_INLINE_LAMBDA {
    Vector sum = Zeros();
    ForEachVector(length, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
      const Vector x =
          hn::Mul(hn::Sub(Load(logits + first + i, part), Splat(largest)), Splat(factor));
      sum = hn::Add(sum, FillRest(ExpOfNegative(x), Zeros(), part));
    });
    total += SumLanes(sum);
  });
  return total;
}

}  // namespace
}  // namespace serving

constinit const ServingKernels kServingKernels{INFINI_BY_TYPE(serving::ScoreKeys),
                                               INFINI_BY_TYPE(serving::SumValues),
                                               INFINI_BY_TYPE(serving::WidenRows),
                                               INFINI_BY_TYPE(serving::StoreScaled),
                                               kPanelWidth,
                                               serving::Attend,
                                               serving::BlockMaxima,
                                               serving::SumOfWeights};

}  // namespace infini::cpu::INFINI_ISA
