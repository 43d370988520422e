#include "kernels/cpu/simd/bytes.h"
#include "kernels/cpu/simd/cache_tiles.h"
#include "kernels/cpu/simd/halves.h"
#include "kernels/cpu/simd/math.h"

namespace infini::cpu::INFINI_ISA {
namespace serving {
namespace {

// Stores the sum of each vector, in order, and up to a vector of other numbers after them.
template <int kCount, int kLeft = kLanes>
INFINI_INLINE void StoreSums(const Vector (&vectors)[kCount], float* sums) {
  if constexpr (kLeft == 1) {
    INFINI_UNROLL
    for (int i = 0; i < kCount; ++i)
      Store(vectors[i], sums + i * kLanes);
  } else {
#if HWY_TARGET != HWY_SCALAR
    Vector folded[(kCount + 1) / 2];
    INFINI_UNROLL
    for (int i = 0; i < kCount; i += 2) {
      const Vector next = vectors[i + 1 < kCount ? i + 1 : i];
      folded[i / 2] =
          hn::Add(hn::ConcatEven(kTag, next, vectors[i]), hn::ConcatOdd(kTag, next, vectors[i]));
    }
    StoreSums<(kCount + 1) / 2, kLeft / 2>(folded, sums);
#endif
  }
}

template <int kCount, int kKeys, typename T>
INFINI_INLINE void ScoreRows(Tile<T>& tile, int64_t index) {
  const FewQueries& few = tile.queries;
  const int64_t size = tile.rows.size;
  Vector sums[kCount * kKeys];
  INFINI_UNROLL
  for (Vector& sum : sums)
    sum = Zeros();
  const T* rows[kKeys];
  INFINI_UNROLL
  for (int k = 0; k < kKeys; ++k) {
    rows[k] = tile.rows[index + k];
    tile.prefetcher.Step();
  }
  ForEachVector(size, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    Vector query[kCount];
    INFINI_UNROLL
    for (int q = 0; q < kCount; ++q)
      query[q] = Load(few.vectors + q * size + i, part);
    INFINI_UNROLL
    for (int k = 0; k < kKeys; ++k) {
      const Vector x = Load(rows[k] + i, part);
      INFINI_UNROLL
      for (int q = 0; q < kCount; ++q)
        sums[q * kKeys + k] = hn::MulAdd(x, query[q], sums[q * kKeys + k]);
    }
  });
  float totals[kCount * kKeys + kLanes];
  StoreSums(sums, totals);
  INFINI_UNROLL
  for (int q = 0; q < kCount; ++q) {
    __builtin_memcpy(few.scores + q * few.score_pitch + index, totals + q * kKeys,
                     kKeys * sizeof(float));
  }
}

template <typename T>
void ScoreKeys(const CacheRows& keys, const FewQueries& few) {
  ForEachTile<T>(keys, few, 1, []<int kCount>(Tile<T>& tile) INFINI_INLINE_LAMBDA {
    int64_t index = 0;
    for (; index + kPanelVectors <= tile.count; index += kPanelVectors) {
      ScoreRows<kCount, kPanelVectors>(tile, index);
    }
    for (; index < tile.count; ++index)
      ScoreRows<kCount, 1>(tile, index);
  });
}

INFINI_INLINE Vector Capped(Vector score, float softcap) {
  return softcap == 0 ? score : hn::Mul(Tanh(hn::Div(score, Splat(softcap))), Splat(softcap));
}

void WeighRow(ScoreRow& row) {
  const Vector lowest = Splat(-__builtin_inff());
  Vector largest = lowest;
  ForEachVector(row.count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    Vector score = Capped(Load(row.scores + i, part), row.softcap);
    if (row.distances != nullptr)
      score = hn::NegMulAdd(Splat(row.slope), Load(row.distances + i, part), score);
    Store(score, row.scores + i, part);
    largest = hn::Max(largest, FillRest(score, lowest, part));
  });
  largest = hn::MaxOfLanes(kTag, largest);
  Vector total = Zeros();
  ForEachVector(row.count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    const Vector weight = ExpOfNegative(hn::Sub(Load(row.scores + i, part), largest));
    Store(weight, row.scores + i, part);
    total = hn::Add(total, FillRest(weight, Zeros(), part));
  });
  row.largest = hn::GetLane(largest);
  row.total = SumLanes(total);
}

// Adds a tile's rows to kVectors vectors of each sum, from `column` on.
template <int kCount, int kVectors, typename T>
INFINI_INLINE void AddValues(Tile<T>& tile, int64_t column, auto part) {
  const FewQueries& few = tile.queries;
  Vector sums[kCount][kVectors];
  INFINI_UNROLL
  for (int i = 0; i < kCount * kVectors; ++i)
    sums[i / kVectors][i % kVectors] = Zeros();
  for (int64_t index = 0; index < tile.count; ++index) {
    tile.prefetcher.Step();
    INFINI_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Vector x = Load(tile.rows[index] + column + v * kLanes, part);
      INFINI_UNROLL
      for (int q = 0; q < kCount; ++q) {
        sums[q][v] = hn::MulAdd(x, Splat(few.scores[q * few.score_pitch + index]), sums[q][v]);
      }
    }
  }
  INFINI_UNROLL
  for (int i = 0; i < kCount * kVectors; ++i) {
    float* total = few.vectors + i / kVectors * tile.rows.size + column + i % kVectors * kLanes;
    Store(hn::Add(Load(total, part), sums[i / kVectors][i % kVectors]), total, part);
  }
}

template <typename T>
void SumValues(const CacheRows& values, const FewQueries& few) {
  const int64_t size = values.size;
  const int64_t passes = size / kPanelWidth + (size % kPanelWidth + kLanes - 1) / kLanes;
  ForEachTile<T>(values, few, passes, [size]<int kCount>(Tile<T>& tile) INFINI_INLINE_LAMBDA {
    int64_t done = 0;
    for (; done + kPanelWidth <= size; done += kPanelWidth) {
      AddValues<kCount, kPanelVectors>(tile, done, Whole{});
    }
    ForEachVector(size - done, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
      AddValues<kCount, 1>(tile, done + i, part);
    });
  });
}

template <typename T>
void WidenRows(const CacheRows& cache, float* dense) {
  const HeadRows<T> rows{cache.rows, 0, cache.size};
  TilePrefetcher<T> prefetcher({cache.rows + CacheRows::kRowsAtOnce, 0, cache.size}, 1);
  for (int64_t index = 0; index < cache.count; ++index, dense += cache.size) {
    prefetcher.Step();
    const T* row = rows[index];
    ForEachVector(cache.size, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
      Store(Load(row + i, part), dense + i, part);
    });
  }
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
  const Vector position = Load(panel.positions + column);
  const Vector first_seen = Load(panel.first_seen + column);
  const Vector last_seen = Load(panel.last_seen + column);
  const Vector before = Load(panel.largest + column);
  const float softcap = panel.softcap;
  float* scores = panel.scores + column;
  Vector largest = before;
  Vector at = Zeros();
  for (int64_t key = 0; key < panel.count; ++key, at = hn::Add(at, Splat(1))) {
    Vector score = Capped(Load(scores + key * kPanelWidth), softcap);
    if (panel.slopes != nullptr)
      score = hn::NegMulAdd(Load(panel.slopes + column), hn::Abs(hn::Sub(at, position)), score);
    const auto is_hidden = hn::Or(hn::Lt(at, first_seen), hn::Gt(at, last_seen));
    score = hn::IfThenElse(is_hidden, Splat(-__builtin_inff()), score);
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

float ProductOf(const float* a, const float* b, int64_t count) {
  Vector sum = Zeros();
  ForEachVector(count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    sum = hn::MulAdd(Load(a + i, part), Load(b + i, part), sum);
  });
  return SumLanes(sum);
}

float SquareSum(const float* input, int64_t count) { return ProductOf(input, input, count); }

// The output is linear in the update, so one pass over the old rows gives both of their products.
template <int kRows>
INFINI_INLINE void UpdateRows(const DeltaStep& step, int64_t first, float key_by_query) {
  const int64_t size = step.size;
  float* state = step.state + first * size;
  Vector sums[2 * kRows];
  INFINI_UNROLL
  for (Vector& sum : sums)
    sum = Zeros();
  ForEachVector(size, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    const Vector key = Load(step.key + i, part);
    const Vector query = Load(step.query + i, part);
    INFINI_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vector x = Load(state + row * size + i, part);
      sums[row] = hn::MulAdd(x, key, sums[row]);
      sums[kRows + row] = hn::MulAdd(x, query, sums[kRows + row]);
    }
  });
  float totals[2 * kRows + kLanes];
  StoreSums(sums, totals);
  Vector deltas[kRows];
  INFINI_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const float delta = step.beta * (step.value[first + row] - step.decay * totals[row]);
    step.output[first + row] = step.decay * totals[kRows + row] + delta * key_by_query;
    deltas[row] = Splat(delta);
  }
  const Vector decay = Splat(step.decay);
  ForEachVector(size, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    const Vector key = Load(step.key + i, part);
    INFINI_UNROLL
    for (int row = 0; row < kRows; ++row) {
      float* own = state + row * size + i;
      Store(hn::MulAdd(deltas[row], key, hn::Mul(Load(own, part), decay)), own, part);
    }
  });
}

void UpdateState(const DeltaStep& step) {
  constexpr int kRows = 2 * kPanelVectors;
  const float key_by_query = ProductOf(step.key, step.query, step.size);
  int64_t row = 0;
  for (; row + kRows <= step.rows; row += kRows)
    UpdateRows<kRows>(step, row, key_by_query);
  for (; row < step.rows; ++row)
    UpdateRows<1>(step, row, key_by_query);
}

void AddProducts(const float* a, const float* b, float* sums, int64_t count) {
  ForEachVector(count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    Store(hn::MulAdd(Load(a + i, part), Load(b + i, part), Load(sums + i, part)), sums + i, part);
  });
}

// Of the lowest four bits.
INFINI_INLINE Vector Float4Values(IntVector codes) {
#if HWY_TARGET <= HWY_AVX3
  static constexpr float kValues[] = {0, 0.5,  1,  1.5,  2,  3,  4,  6,
                                      0, -0.5, -1, -1.5, -2, -3, -4, -6};
  return Vector{_mm512_permutexvar_ps(codes.raw, Load(kValues).raw)};
#else
  // As normal numbers, the codes of 0 and 0.5 would be 0.5 and 0.75.
  const Vector normal = hn::BitCast(
      kTag, hn::Add(hn::ShiftLeft<22>(hn::And(codes, Integers(7))), Integers(126 << 23)));
  const Vector size = hn::Min(normal, hn::MulSub(normal, Splat(2), Splat(1)));
  return hn::Or(size, hn::BitCast(kTag, hn::ShiftLeft<28>(hn::And(codes, Integers(8)))));
#endif
}

struct PowersOfTwo {
  float values[256] = {};

  constexpr PowersOfTwo() {
    values[0] = 0x1p-127F;
    for (int code = 1; code < 255; ++code)
      values[code] = 2 * values[code - 1];
    values[255] = __builtin_nanf("");
  }
};
constexpr PowersOfTwo kMxScales;

template <int kRows>
void MultiplyMxfp4Rows(const Mxfp4Product& product) {
  constexpr int64_t kBytes = 16;
  const uint8_t* values = product.values;
  const uint8_t* scales = product.scales;
  for (int64_t column = 0; column < product.columns; ++column) {
    Vector sums[kRows];
    INFINI_UNROLL
    for (Vector& sum : sums)
      sum = Zeros();
    for (int64_t block = 0; block < product.blocks; ++block, values += kBytes) {
      const Vector scale = Splat(kMxScales.values[*scales++]);
      for (int64_t lane = 0; lane < kBytes; lane += kLanes) {
        const IntVector codes = LoadBytes(values + lane, Whole{});
        const Vector even = Float4Values(codes);
        const Vector odd = Float4Values(hn::ShiftRight<4>(codes));
        INFINI_UNROLL
        for (int row = 0; row < kRows; ++row) {
          const float* a = product.a[row] + 2 * kBytes * block + lane;
          sums[row] = hn::MulAdd(hn::MulAdd(odd, Load(a + kBytes), hn::Mul(even, Load(a))), scale,
                                 sums[row]);
        }
      }
    }
    const float bias = product.bias != nullptr ? product.bias[column] : 0;
    INFINI_UNROLL
    for (int row = 0; row < kRows; ++row)
      product.outputs[row][column] = SumLanes(sums[row]) + bias;
  }
}

void MultiplyMxfp4(const Mxfp4Product& product) {
  switch (product.rows) {
    case 1: return MultiplyMxfp4Rows<1>(product);
    case 2: return MultiplyMxfp4Rows<2>(product);
    case 3: return MultiplyMxfp4Rows<3>(product);
    default: return MultiplyMxfp4Rows<Mxfp4Product::kMostRows>(product);
  }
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
                                               serving::WeighRow,
                                               kPanelWidth,
                                               serving::Attend,
                                               serving::SquareSum,
                                               serving::UpdateState,
                                               serving::AddProducts,
                                               serving::MultiplyMxfp4,
                                               serving::BlockMaxima,
                                               serving::SumOfWeights};

}  // namespace infini::cpu::INFINI_ISA
