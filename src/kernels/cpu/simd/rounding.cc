// Rows of A and panels of B, rounded to scaled int16 or to bfloat16.
#include "kernels/cpu/simd/vector.h"

namespace infini::cpu::INFINI_ISA {
namespace {

using HalfTag = hn::Rebind<int16_t, Tag>;

// Sums of squares between these keep every scale, product and sum far from float32's limits.
constexpr float kLeastSquares = 1e-28F;
constexpr float kMostSquares = 1e28F;
constexpr float kSpoilt = __builtin_nanf("");

// What decides the scale of a row, or of the column in each lane.
struct Magnitudes {
  Vector squares = Zeros();
  Vector largest = Zeros();

  INFINI_INLINE void Add(Vector x) {
    squares = hn::MulAdd(x, x, squares);
    largest = hn::Max(largest, hn::Abs(x));
  }

  INFINI_INLINE Magnitudes With(const Magnitudes& other) const {
    return {hn::Add(squares, other.squares), hn::Max(largest, other.largest)};
  }

  INFINI_INLINE Magnitudes OfAllLanes() const {
    return {hn::SumOfLanes(kTag, squares), hn::MaxOfLanes(kTag, largest)};
  }

  INFINI_INLINE auto AreZero() const {
    return hn::And(hn::Eq(largest, Zeros()), hn::Eq(squares, Zeros()));
  }

  INFINI_INLINE auto AreModerate() const {
    return hn::And(hn::Gt(squares, Splat(kLeastSquares)), hn::Lt(squares, Splat(kMostSquares)));
  }
};

// A rounder gives each value's 16 bits, sign-extended, and afterwards the scale.
class ToInt16 {
 public:
  // By Cauchy and Schwarz, two vectors of this norm have a product that fits int32, even after
  // rounding has added to both.
  static constexpr float kNorm = 46000;
  // A value of fewer steps keeps fewer than 6 bits.
  static constexpr float kFewSteps = 64;

  INFINI_INLINE explicit ToInt16(const Magnitudes& magnitudes) : magnitudes_(magnitudes) {
    scale_ = hn::Max(hn::Mul(hn::Sqrt(magnitudes.squares), Splat(1 / kNorm)),
                     hn::Mul(magnitudes.largest, Splat(1.0F / 32766)));
    factor_ = hn::IfThenElseZero(magnitudes.AreModerate(), hn::Div(Splat(1), scale_));
  }

  INFINI_INLINE IntVector operator()(Vector x) {
    const Vector steps = hn::Mul(x, factor_);
    const Vector vote =
        hn::IfThenElse(hn::Lt(hn::Abs(steps), Splat(kFewSteps)), Splat(-1), Splat(1));
    votes_ = hn::Add(votes_, hn::IfThenZeroElse(hn::Eq(x, Zeros()), vote));
    // Adding this rounds to an integer, which is left in the low bits.
    const Vector rounder = Splat(0x1.8p23F);
    return hn::Sub(hn::BitCast(IntTag(), hn::Add(steps, rounder)), hn::BitCast(IntTag(), rounder));
  }

  INFINI_INLINE void JoinLanes() { votes_ = hn::SumOfLanes(kTag, votes_); }

  // Most of the values that are not 0 must have kept enough bits.
  INFINI_INLINE Vector Scale() const {
    const auto is_sound = hn::And(magnitudes_.AreModerate(), hn::Gt(votes_, Zeros()));
    return hn::IfThenZeroElse(magnitudes_.AreZero(),
                              hn::IfThenElse(is_sound, scale_, Splat(kSpoilt)));
  }

 private:
  Magnitudes magnitudes_;
  Vector scale_;
  Vector factor_;
  Vector votes_ = Zeros();
};

class ToBFloat16 {
 public:
  INFINI_INLINE explicit ToBFloat16(const Magnitudes& magnitudes) : magnitudes_(magnitudes) {}

  // To nearest even. What it makes of a NaN is never used.
  INFINI_INLINE IntVector operator()(Vector x) const {
    const IntVector bits = hn::BitCast(IntTag(), x);
    const IntVector odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(IntTag(), 1));
    return hn::ShiftRight<16>(hn::Add(hn::Add(bits, odd), hn::Set(IntTag(), 0x7fff)));
  }

  INFINI_INLINE void JoinLanes() const {}

  INFINI_INLINE Vector Scale() const {
    return hn::IfThenElse(hn::Or(magnitudes_.AreZero(), magnitudes_.AreModerate()), Splat(1),
                          Splat(kSpoilt));
  }

 private:
  Magnitudes magnitudes_;
};

template <typename Rounder>
INFINI_INLINE float RoundRow(const float* row, int64_t depth, int16_t* halves) {
  Magnitudes even;
  Magnitudes odd;
  int64_t done = 0;
  for (; done + 2 * kLanes <= depth; done += 2 * kLanes) {
    even.Add(Load(row + done));
    odd.Add(Load(row + done + kLanes));
  }
  ForEachVector(depth - done, [&](int64_t k, auto part)
                                  INFINI_INLINE_LAMBDA { even.Add(Load(row + done + k, part)); });
  Rounder round(even.With(odd).OfAllLanes());
  halves[depth] = 0;
  ForEachVector(depth, [&](int64_t k, auto part) INFINI_INLINE_LAMBDA {
    hn::StoreU(hn::DemoteTo(HalfTag(), round(Load(row + k, part))), HalfTag(), halves + k);
  });
  round.JoinLanes();
  return hn::GetLane(round.Scale());
}

#if HWY_TARGET <= HWY_AVX3
// Every CPU that has a tile for bfloat16 has this instruction too. There is no scale to wait for,
// so one pass does.
template <>
INFINI_INLINE float RoundRow<ToBFloat16>(const float* row, int64_t depth, int16_t* halves) {
  Magnitudes even;
  Magnitudes odd;
  const auto round = [&](int64_t k, Vector low, Vector high) INFINI_INLINE_LAMBDA {
    even.Add(low);
    odd.Add(high);
    Vector words;
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(words.raw) : "v"(low.raw), "v"(high.raw));
    Store(words, reinterpret_cast<float*>(halves + k));
  };
  int64_t k = 0;
  for (; k + 2 * kLanes <= depth; k += 2 * kLanes) {
    round(k, Load(row + k), Load(row + k + kLanes));
  }
  if (const int64_t left = depth - k; left > 0) {
    round(k, Load(row + k, Part{HWY_MIN(left, kLanes)}),
          Load(row + k + kLanes, Part{HWY_MAX(left - kLanes, 0)}));
  }
  return hn::GetLane(ToBFloat16(even.With(odd).OfAllLanes()).Scale());
}
#endif

template <typename Rounder>
void RoundRows(const RowsToRound& block) {
  alignas(64) float gathered[kMaxBlockDepth + kLanes];
  for (int64_t row = 0; row < block.row_count; ++row) {
    const float* values = block.rows[row] + block.segments[0].offset;
    if (block.segment_count > 1) {
      float* next = gathered;
      for (int64_t index = 0; index < block.segment_count; ++index) {
        const Segment segment = block.segments[index];
        ForEachVector(segment.depth, [&](int64_t k, auto part) INFINI_INLINE_LAMBDA {
          Store(Load(block.rows[row] + segment.offset + k, part), next + k);
        });
        next += segment.depth;
      }
      values = gathered;
    }
    block.scales[row] = RoundRow<Rounder>(
        values, block.depth, reinterpret_cast<int16_t*>(block.words + row * block.pitch));
  }
}

template <typename Rounder>
void RoundPanel(const float* panel, int64_t depth, int64_t width, float* rounded) {
  for (int64_t column = 0; column < width; column += kLanes) {
    Magnitudes even;
    Magnitudes odd;
    for (int64_t k = 0; k < depth; k += 2) {
      even.Add(Load(panel + k * width + column));
      if (k + 1 < depth) odd.Add(Load(panel + (k + 1) * width + column));
    }
    Rounder round(even.With(odd));
    for (int64_t k = 0; k < depth; k += 2) {
      const IntVector low = round(Load(panel + k * width + column));
      const IntVector high =
          round(k + 1 < depth ? Load(panel + (k + 1) * width + column) : Zeros());
      const IntVector word =
          hn::Or(hn::And(low, hn::Set(IntTag(), 0xffff)), hn::ShiftLeft<16>(high));
      Store(hn::BitCast(kTag, word), rounded + (1 + k / 2) * width + column);
    }
    const Vector scales = round.Scale();
    Store(scales, rounded + column);
    if (!hn::AllTrue(kTag, hn::Eq(scales, scales))) {
      rounded[0] = kSpoilt;
      return;
    }
  }
}

}  // namespace

constinit const RoundingKernels kInt16Rounding{RoundRows<ToInt16>, RoundPanel<ToInt16>};
constinit const RoundingKernels kBFloat16Rounding{RoundRows<ToBFloat16>, RoundPanel<ToBFloat16>};

}  // namespace infini::cpu::INFINI_ISA
