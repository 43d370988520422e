// Reductions of rows and of columns, and searches.
#include "kernels/cpu/simd/fold.h"
#include "kernels/cpu/simd/maps.h"

namespace infini::cpu::INFINI_ISA {
namespace {

template <FoldKind kKind>
constexpr bool kSeeksLargest = kKind == kLargest || kKind == kLargestWithPosition;

// Whether x takes the place of an extreme that was found before it.
template <FoldKind kKind, typename T>
INFINI_INLINE bool Beats(T x, T best) {
  return !(kSeeksLargest<kKind> ? x <= best : x >= best) & IsNumber(best);
}

// Sums and products of integers are unsigned, so they wrap.
template <FoldKind kKind, typename T>
INFINI_INLINE T Combined(T total, T x) {
  if constexpr (kKind == kSum) {
    return total + x;
  } else if constexpr (kKind == kProduct) {
    return total * x;
  } else {
    return Beats<kKind>(x, total) ? x : total;
  }
}

template <FoldKind kKind>
INFINI_INLINE float ExtremeOfFloats(const float* input, int64_t count) {
  constexpr bool kUp = kSeeksLargest<kKind>;
  // All bits stay set only while there is no NaN.
  Vector are_numbers = hn::VecFromMask(kTag, hn::Eq(Zeros(), Zeros()));
  const Vector best = Fold(
      count, Splat(kUp ? -__builtin_inff() : __builtin_inff()),
      [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
        const Vector x = Load(input + i, part);
        are_numbers = hn::And(are_numbers, hn::VecFromMask(kTag, hn::Eq(x, x)));
        return x;
      },
      [](Vector a, Vector b) INFINI_INLINE_LAMBDA { return kUp ? hn::Max(a, b) : hn::Min(a, b); });
  if (!hn::AllTrue(kTag, hn::MaskFromVec(are_numbers))) return __builtin_nanf("");
  return hn::GetLane(kUp ? hn::MaxOfLanes(kTag, best) : hn::MinOfLanes(kTag, best));
}

// In several chains, which the compiler keeps in vectors.
template <FoldKind kKind, typename T>
INFINI_INLINE T FoldOfRow(const T* input, int64_t count) {
  constexpr int64_t kChains = 16;
  T total = input[0];
  int64_t done = 1;
  if (count >= 2 * kChains) {
    T chains[kChains];
    __builtin_memcpy(chains, input + done, sizeof(chains));
    for (done += kChains; done + kChains <= count; done += kChains) {
      INFINI_VECTORIZE
      for (int64_t chain = 0; chain < kChains; ++chain) {
        chains[chain] = Combined<kKind>(chains[chain], input[done + chain]);
      }
    }
    for (const T chain : chains) {
      total = Combined<kKind>(total, chain);
    }
  }
  for (; done < count; ++done) {
    total = Combined<kKind>(total, input[done]);
  }
  return total;
}

// The first position of a value that is in the row, where NaN equals itself.
template <typename T>
INFINI_INLINE int64_t PositionOf(T value, const T* input, int64_t count) {
  int64_t position = 0;
  if constexpr (std::is_same_v<T, float>) {
    for (; IsNumber(value) && position + kLanes < count; position += kLanes) {
      if (!hn::AllFalse(kTag, hn::Eq(Load(input + position), Splat(value)))) break;
    }
  }
  while (input[position] != value && IsNumber(input[position])) {
    ++position;
  }
  return position;
}

template <FoldKind kKind, typename T>
void FoldEachRow(const FoldBlock& block) {
  auto* totals = static_cast<T*>(block.totals);
  for (int64_t row = 0; row < block.rows; ++row) {
    const T* input = static_cast<const T*>(block.input) + row * block.pitch;
    T own;
    if constexpr (std::is_same_v<T, float>) {
      own = ExtremeOfFloats<kKind>(input, block.columns);
    } else {
      own = FoldOfRow<kKind>(input, block.columns);
    }
    if (kKind >= kLargestWithPosition && Beats<kKind>(own, totals[row]))
      block.positions[row] = block.first_position + PositionOf(own, input, block.columns);
    totals[row] = Combined<kKind>(totals[row], own);
  }
}

template <FoldKind kKind, typename T>
void FoldEachColumn(const FoldBlock& block) {
  auto* totals = static_cast<T*>(block.totals);
  int64_t* positions = block.positions;
  const int64_t columns = block.columns;
  for (int64_t row = 0; row < block.rows; ++row) {
    const T* input = static_cast<const T*>(block.input) + row * block.pitch;
    const int64_t position = block.first_position + row;
    INFINI_VECTORIZE
    for (int64_t i = 0; i < columns; ++i) {
      if constexpr (kKind >= kLargestWithPosition) {
        // As arithmetic, or the compiler makes a masked store of it.
        const int64_t mask = -static_cast<int64_t>(Beats<kKind>(input[i], totals[i]));
        positions[i] ^= (positions[i] ^ position) & mask;
      }
      totals[i] = Combined<kKind>(totals[i], input[i]);
    }
  }
}

void SumEachFloatRow(const FoldBlock& block) {
  for (int64_t row = 0; row < block.rows; ++row) {
    static_cast<double*>(block.totals)[row] +=
        SumOfRow(static_cast<const float*>(block.input) + row * block.pitch, block.columns);
  }
}

// Adds `rows` rows to the sums, four at a time, so that the memory is read in order.
void AddFloatRows(const float* input, int64_t pitch, int64_t rows, int64_t columns, float* sums) {
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4) {
    ForEachVector(columns, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
      const auto at = [&](int offset) { return Load(input + (row + offset) * pitch + i, part); };
      const Vector four = hn::Add(hn::Add(at(0), at(1)), hn::Add(at(2), at(3)));
      Store(hn::Add(Load(sums + i), four), sums + i);
    });
  }
  for (; row < rows; ++row) {
    ForEachVector(columns, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
      Store(hn::Add(Load(sums + i), Load(input + row * pitch + i, part)), sums + i);
    });
  }
}

// Partial sums are float32, and meet in float64.
void SumEachFloatColumn(const FoldBlock& block) {
  constexpr int64_t kPartialRows = 256;
  constexpr int64_t kPartialColumns = 1024;
  float sums[kPartialColumns];
  for (int64_t left = 0; left < block.columns; left += kPartialColumns) {
    const int64_t columns = HWY_MIN(kPartialColumns, block.columns - left);
    double* totals = static_cast<double*>(block.totals) + left;
    for (int64_t top = 0; top < block.rows; top += kPartialRows) {
      ForEachVector(columns, [&](int64_t i, auto) { Store(Zeros(), sums + i); });
      AddFloatRows(static_cast<const float*>(block.input) + top * block.pitch + left, block.pitch,
                   HWY_MIN(kPartialRows, block.rows - top), columns, sums);
      INFINI_VECTORIZE
      for (int64_t i = 0; i < columns; ++i) {
        totals[i] += sums[i];
      }
    }
  }
}

Moments MomentsOfRow(const float* input, int64_t count) {
  const float centre = SumOfRow(input, count) / static_cast<float>(count);
  const auto deviation = [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    return hn::Sub(Load(input + i, part), Splat(centre));
  };
  const float squares = SumOf(count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    return hn::Mul(deviation(i, part), deviation(i, part));
  });
  return {centre, SumOf(count, deviation), squares};
}

void MomentsOfColumns(const float* input, int64_t pitch, int64_t rows, int64_t columns,
                      Moments* moments) {
  ForEachVector(columns, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    // The mean of a few rows will do.
    const auto at = [&](int64_t row) { return Load(input + row * pitch + i, part); };
    const Vector centre =
        hn::Mul(hn::Add(hn::Add(at(0), at(rows / 3)), hn::Add(at(2 * rows / 3), at(rows - 1))),
                Splat(0.25F));
    Vector sum = Zeros();
    Vector squares = Zeros();
    for (int64_t row = 0; row < rows; ++row) {
      const Vector deviation = hn::Sub(at(row), centre);
      sum = hn::Add(sum, deviation);
      squares = hn::MulAdd(deviation, deviation, squares);
    }
    float lanes[3][kLanes];
    Store(centre, lanes[0]);
    Store(sum, lanes[1]);
    Store(squares, lanes[2]);
    for (int64_t lane = 0; lane < kLanes && i + lane < columns; ++lane) {
      moments[i + lane] = {lanes[0][lane], lanes[1][lane], lanes[2][lane]};
    }
  });
}

template <int kRows>
INFINI_INLINE void AddRowsToRunningSums(const RunningSums& block, int64_t first_row) {
  const float* input = block.input + first_row * block.input_pitch;
  float* output = block.output + first_row * block.output_pitch;
  INFINI_VECTORIZE
  for (int64_t i = 0; i < block.columns; ++i) {
    double total = block.totals[i];
    INFINI_UNROLL
    for (int row = 0; row < kRows; ++row) {
      total += input[row * block.input_pitch + i];
      output[row * block.output_pitch + i] = static_cast<float>(total);
    }
    block.totals[i] = total;
  }
}

void AddToRunningSums(const RunningSums block) {
  int64_t row = 0;
  for (; row + 2 <= block.rows; row += 2) {
    AddRowsToRunningSums<2>(block, row);
  }
  if (row < block.rows) AddRowsToRunningSums<1>(block, row);
}

int64_t FindAbove(const float* input, int64_t count, float sign, float bound) {
  int64_t position = 0;
  for (; position + kLanes <= count; position += kLanes) {
    const auto is_within = hn::Le(hn::Mul(Load(input + position), Splat(sign)), Splat(bound));
    if (!hn::AllTrue(kTag, is_within))
      return position + hn::FindFirstTrue(kTag, hn::Not(is_within));
  }
  while (position < count && input[position] * sign <= bound) {
    ++position;
  }
  return position;
}

// The arithmetic is the reference's, step for step, so that an overlap at the threshold is too.
bool OverlapsAny(const float* box, const float* others, int64_t pitch, int64_t count,
                 float threshold) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto other = [&](BoxField field) { return Load(others + field * pitch + i); };
    const auto extent = [&](BoxField low, BoxField high) INFINI_INLINE_LAMBDA {
      return AtLeast(
          hn::Sub(AtMost(other(high), Splat(box[high])), AtLeast(other(low), Splat(box[low]))),
          Zeros());
    };
    const Vector common = hn::Mul(extent(kLowY, kHighY), extent(kLowX, kHighX));
    const Vector whole = hn::Sub(hn::Add(other(kArea), Splat(box[kArea])), common);
    const auto overlaps =
        hn::And(hn::Gt(common, Zeros()), hn::Gt(hn::Div(common, whole), Splat(threshold)));
    if (!hn::AllFalse(kTag, hn::And(overlaps, hn::FirstN(kTag, HWY_MIN(count - i, kLanes)))))
      return true;
  }
  return false;
}

template <typename T, typename As, FoldKind... kKind>
constexpr void EnterFolds(ReductionKernels& kernels) {
  FoldKernels* folds = kernels.folds[static_cast<int>(TypeOf<T>())];
  ((folds[kKind] = {FoldEachRow<kKind, As>, FoldEachColumn<kKind, As>}), ...);
}

template <typename... T>
constexpr ReductionKernels MakeReductionKernels() {
  ReductionKernels kernels{{},        MomentsOfRow, MomentsOfColumns, AddToRunningSums,
                           FindAbove, OverlapsAny};
  (EnterFolds<T, T, kLargest, kSmallest, kLargestWithPosition, kSmallestWithPosition>(kernels),
   ...);
  EnterFolds<double, double, kSum, kProduct>(kernels);
  EnterFolds<int64_t, uint64_t, kSum, kProduct>(kernels);
  EnterFolds<uint64_t, uint64_t, kSum, kProduct>(kernels);
  kernels.folds[static_cast<int>(ElementType::kFloat32)][kSum] = {SumEachFloatRow,
                                                                  SumEachFloatColumn};
  return kernels;
}

}  // namespace

constinit const ReductionKernels kReductionKernels =
    MakeReductionKernels<float, double, int32_t, int64_t, uint64_t>();

}  // namespace infini::cpu::INFINI_ISA
