#include "kernels/cpu/simd/tile_results.h"

#include <type_traits>

#include "kernels/cpu/simd/bytes.h"

namespace infini::cpu::INFINI_ISA {
namespace {

// What each column of a strip starts from, is multiplied by, and then gets added.
struct ColumnTerms {
  INFINI_INLINE ColumnTerms(const GemmStrip& strip, float factor) {
    const SumTerms& terms = strip.terms;
    ForEachVector(strip.columns, [&](int64_t column, auto part) INFINI_INLINE_LAMBDA {
      IntVector start = hn::Zero(IntTag());
      if (terms.column_sums != nullptr) {
        start =
            hn::Mul(LoadIntegers(terms.column_sums + column, part), hn::Set(IntTag(), -terms.zero));
      }
      if (terms.whole_bias != nullptr)
        start = hn::Add(start, LoadIntegers(terms.whole_bias + column, part));
      Store(hn::BitCast(kTag, start), starts + column);

      Vector scale = Splat(strip.epilogue.alpha);
      if (terms.column_scales != nullptr)
        scale = hn::Mul(scale, Load(terms.column_scales + column, part));
      Store(hn::Mul(scale, Splat(factor)), scales + column);
      const float* bias = strip.epilogue.bias;
      Store(bias != nullptr ? hn::Mul(Load(bias + column, part), Splat(factor)) : Zeros(),
            biases + column);
    });
  }

  // Whether every result fits int32, whatever the sums are.
  INFINI_INLINE bool AreModerate() const {
    bool are_moderate = true;
    for (int64_t column = 0; column < kPanelWidth; column += kLanes) {
      const Vector bound = hn::MulAdd(hn::Abs(Load(scales + column)), Splat(0x1p31F),
                                      hn::Abs(Load(biases + column)));
      are_moderate = are_moderate && hn::AllTrue(kTag, hn::Lt(bound, Splat(2e9F)));
    }
    return are_moderate;
  }

  // Of a row's sums, if they are those of floats rounded to int16. Each has an error of about
  // 15,000, whatever the values, so this keeps the row's relative error under 1.5e-3.
  INFINI_INLINE Vector LeastTotal() const {
    constexpr float kLeastSum = 1e7F;
    Vector total = Zeros();
    for (int64_t column = 0; column < kPanelWidth; column += kLanes) {
      total = hn::Add(total, hn::Abs(Load(scales + column)));
    }
    return hn::Mul(hn::SumOfLanes(kTag, total), Splat(kLeastSum));
  }

  // Columns beyond the strip's have a scale of 0.
  INFINI_INLINE bool Reaches(Vector least_total, const float* sums) const {
    Vector total = Zeros();
    INFINI_UNROLL
    for (int64_t column = 0; column < kPanelWidth; column += kLanes) {
      const Vector sum = hn::ConvertTo(kTag, hn::BitCast(IntTag(), Load(sums + column)));
      total = hn::Add(total, hn::Abs(hn::Mul(sum, Load(scales + column))));
    }
    return !hn::AllTrue(kTag, hn::Lt(total, least_total)) ||
           hn::AllFalse(kTag, hn::Lt(hn::SumOfLanes(kTag, total), least_total));
  }

  alignas(64) float starts[kPanelWidth] = {};
  alignas(64) float scales[kPanelWidth] = {};
  alignas(64) float biases[kPanelWidth] = {};
};

// The terms that an epilogue may have beside those by column.
enum Extras : uint8_t { kNoExtras, kRowScales, kAllExtras };

template <bool kSumsAreFloats, GemmResult kResult, Extras kExtras>
class Finisher {
 public:
  using Output = std::conditional_t<kResult == GemmResult::kBytes, uint8_t, float>;

  INFINI_INLINE explicit Finisher(const GemmStrip& strip)
      // Bytes count steps of their scale.
      : factor_(kResult == GemmResult::kBytes ? 1 / strip.terms.quantization.scale : 1),
        bounds_(strip.epilogue.bounds != nullptr ? *strip.epilogue.bounds : kUnbounded),
        encode_(strip.terms.quantization, {bounds_.low * factor_, bounds_.high * factor_}),
        output_(static_cast<Output*>(strip.output)),
        output_pitch_(strip.output_pitch),
        residual_(strip.epilogue.residual),
        residual_pitch_(strip.residual_pitch),
        beta_(strip.epilogue.beta * factor_),
        column_zeros_(strip.terms.column_zeros),
        row_sums_(strip.terms.row_sums),
        row_scales_(strip.terms.row_scales),
        accumulates_(strip.accumulate) {}

  float factor() const { return factor_; }
  const Encoder& encoder() const { return encode_; }

  // A tile's rows are too far apart for the hardware to foresee them.
  INFINI_INLINE void Prefetch(int64_t row, int64_t columns) const {
    for (int64_t column = 0; column < columns; column += 64 / sizeof(Output)) {
      __builtin_prefetch(output_ + row * output_pitch_ + column);
      if (kExtras == kAllExtras && residual_ != nullptr)
        __builtin_prefetch(residual_ + row * residual_pitch_ + column);
    }
  }

  INFINI_INLINE void Finish(Vector sum, Vector scale, Vector bias, int64_t row, int64_t place,
                            int64_t column, auto part) const {
    Output* const output = output_ + place * output_pitch_ + column;
    if (kExtras == kAllExtras && row_sums_ != nullptr) {
      const IntVector excess =
          hn::Mul(LoadIntegers(column_zeros_ + column, part), hn::Set(IntTag(), row_sums_[row]));
      sum = hn::BitCast(kTag, hn::Sub(hn::BitCast(IntTag(), sum), excess));
    }
    if constexpr (kResult == GemmResult::kSums) return Store(sum, output, part);

    Vector y = kSumsAreFloats ? sum : hn::ConvertTo(kTag, hn::BitCast(IntTag(), sum));
    if (kExtras == kRowScales || (kExtras == kAllExtras && row_scales_ != nullptr))
      y = hn::Mul(y, Splat(row_scales_[row]));
    y = hn::MulAdd(y, scale, bias);
    if (kExtras == kAllExtras && residual_ != nullptr)
      y = hn::MulAdd(Load(residual_ + place * residual_pitch_ + column, part), Splat(beta_), y);
    if constexpr (kResult == GemmResult::kBytes) {
      StoreBytes(encode_(y), output, part);
    } else {
      if (kExtras == kAllExtras && accumulates_) y = hn::Add(y, Load(output, part));
      Store(Clamp(y, bounds_.low, bounds_.high), output, part);
    }
  }

 private:
  float factor_;
  Bounds bounds_;
  Encoder encode_;
  Output* output_;
  int64_t output_pitch_;
  const float* residual_;
  int64_t residual_pitch_;
  float beta_;
  const int32_t* column_zeros_;
  const int32_t* row_sums_;
  const float* row_scales_;
  bool accumulates_;
};

#ifdef INFINI_HAS_QUAD_ENCODER
// The usual end of a layer in a quantised network. Four vectors are encoded at a time: kSpan of
// each row, from as many rows as that takes.
template <int kSpan>
void SumAndEncode(const GemmStrip& strip, TileSummer summer, const ColumnTerms& terms,
                  const Encoder& encoder) {
  constexpr int kQuadRows = 4 / kSpan;
  const QuadEncoder encode(strip.terms.quantization, encoder);
  const int64_t pitch = strip.output_pitch;
  const int64_t row_count = strip.row_count;
  [[maybe_unused]] const uint64_t columns = ~uint64_t{0} >> (64 - strip.columns);
  alignas(64) float sums[TileSummer::kMaxRows * kPanelWidth];
  const char* prefetch = strip.prefetch;
  for (int64_t first = 0; first < row_count; first += summer.rows) {
    const int64_t rows = HWY_MIN(summer.rows, row_count - first);
    uint8_t* output = static_cast<uint8_t*>(strip.output) + first * pitch;
    prefetch = summer.sum(strip, first, rows, prefetch, terms.starts, sums);
    for (int64_t row = 0; row < rows; row += kQuadRows) {
      const auto bytes = encode([&](int index) INFINI_INLINE_LAMBDA {
        const int64_t column = index % kSpan * kLanes;
        const Vector sum = Load(sums + (row + index / kSpan) * kPanelWidth + column);
        return hn::MulAdd(hn::ConvertTo(kTag, hn::BitCast(IntTag(), sum)),
                          Load(terms.scales + column), Load(terms.biases + column));
      });
      INFINI_UNROLL
      for (int index = 0; index < kQuadRows; ++index, output += pitch) {
        if (row + index >= rows) break;
#if HWY_TARGET <= HWY_AVX3
        const int64_t skipped = kLanes * index * kSpan;
        _mm512_mask_storeu_epi8(output - skipped, columns << skipped, bytes.raw);
#else
        const hn::Half<QuadEncoder::Tag> half;
        hn::StoreU(index == 0 ? hn::LowerHalf(half, bytes) : hn::UpperHalf(half, bytes), half,
                   output);
#endif
      }
    }
  }
}
#endif

// Gives whether it has done the work.
bool TryInQuads([[maybe_unused]] const GemmStrip& strip, [[maybe_unused]] TileSummer summer,
                [[maybe_unused]] const ColumnTerms& terms,
                [[maybe_unused]] const Encoder& encoder) {
#if HWY_TARGET <= HWY_AVX3
  if (!terms.AreModerate()) return false;
  const auto encode = strip.columns > kLanes ? SumAndEncode<2> : SumAndEncode<1>;
  (strip.columns > 2 * kLanes ? SumAndEncode<4> : encode)(strip, summer, terms, encoder);
  return true;
#elif defined(INFINI_HAS_QUAD_ENCODER)
  if (!terms.AreModerate() || strip.columns != kPanelWidth) return false;
  SumAndEncode<kPanelVectors>(strip, summer, terms, encoder);
  return true;
#else
  return false;
#endif
}

template <bool kSumsAreFloats, GemmResult kResult, Extras kExtras>
void SumAndFinish(const GemmStrip& strip, TileSummer summer) {
  const Finisher<kSumsAreFloats, kResult, kExtras> finisher(strip);
  const ColumnTerms terms(strip, finisher.factor());
  if (kResult == GemmResult::kBytes && kExtras == kNoExtras &&
      TryInQuads(strip, summer, terms, finisher.encoder()))
    return;
  const int64_t columns = strip.columns;
  const RowChoice choice = strip.choice;
  const auto place_of = [&](int64_t row) INFINI_INLINE_LAMBDA {
    return kExtras != kNoExtras && choice.places != nullptr ? choice.places[row] : row;
  };
  const bool is_checked = kExtras != kNoExtras && choice.refused != nullptr;
  const Vector least_total = is_checked ? terms.LeastTotal() : Zeros();
  alignas(64) float sums[TileSummer::kMaxRows * kPanelWidth];
  const char* prefetch = strip.prefetch;
  for (int64_t first = 0; first < strip.row_count; first += summer.rows) {
    const int64_t rows = HWY_MIN(summer.rows, strip.row_count - first);
    for (int64_t row = first; row < first + rows; ++row) {
      finisher.Prefetch(place_of(row), columns);
    }
    prefetch = summer.sum(strip, first, rows, prefetch, terms.starts, sums);
    const float* own = sums;
    for (int64_t row = first; row < first + rows; ++row, own += kPanelWidth) {
      const int64_t place = place_of(row);
      if (is_checked && !terms.Reaches(least_total, own) && strip.terms.row_scales[row] != 0) {
        *(*choice.refused)++ = static_cast<int32_t>(place);
        continue;
      }
      const auto finish = [&](int64_t column, auto part) INFINI_INLINE_LAMBDA {
        finisher.Finish(Load(own + column), Load(terms.scales + column),
                        Load(terms.biases + column), row, place, column, part);
      };
      if (columns < kPanelWidth) {
        ForEachVector(columns, finish);
        continue;
      }
      INFINI_UNROLL
      for (int64_t column = 0; column < kPanelWidth; column += kLanes) {
        finish(column, Whole{});
      }
    }
  }
}

template <bool kSumsAreFloats, GemmResult kResult>
void ComputeAs(const GemmStrip& strip, TileSummer summer) {
  if (strip.terms.row_sums != nullptr || strip.epilogue.residual != nullptr || strip.accumulate)
    return SumAndFinish<kSumsAreFloats, kResult, kAllExtras>(strip, summer);
  // Only floats that were rounded to int16 have scales other than 1.
  if constexpr (!kSumsAreFloats && kResult == GemmResult::kFloats) {
    if (strip.terms.row_scales != nullptr)
      return SumAndFinish<kSumsAreFloats, kResult, kRowScales>(strip, summer);
  }
  if (strip.choice.places != nullptr)
    return SumAndFinish<kSumsAreFloats, kResult, kAllExtras>(strip, summer);
  SumAndFinish<kSumsAreFloats, kResult, kNoExtras>(strip, summer);
}

}  // namespace

void ComputeFromIntegers(const GemmStrip& strip, TileSummer summer) {
  switch (strip.terms.result) {
    case GemmResult::kFloats: return ComputeAs<false, GemmResult::kFloats>(strip, summer);
    case GemmResult::kBytes: return ComputeAs<false, GemmResult::kBytes>(strip, summer);
    case GemmResult::kSums: return ComputeAs<false, GemmResult::kSums>(strip, summer);
  }
}

void ComputeFromFloats(const GemmStrip& strip, TileSummer summer) {
  ComputeAs<true, GemmResult::kFloats>(strip, summer);
}

}  // namespace infini::cpu::INFINI_ISA
