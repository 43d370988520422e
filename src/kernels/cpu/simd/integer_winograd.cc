#include "kernels/cpu/simd/tile_results.h"

namespace infini::cpu::INFINI_ISA {
namespace {

using PointTag = hn::ScalableTag<int16_t>;
using PointVector = hn::Vec<PointTag>;

INFINI_INLINE void TransformLine(PointVector& a, PointVector& b, PointVector& c, PointVector& d) {
  const PointVector sum = hn::Add(b, c);
  a = hn::Sub(a, c);
  d = hn::Sub(b, d);
  c = hn::Sub(c, b);
  b = sum;
}

INFINI_INLINE uint32_t OutputSum(int output, const auto& at) {
  return output == 0 ? at(0) + at(1) + at(2) : at(1) - at(2) - at(3);
}

void TransformBytes(const uint8_t* const* pixels, int64_t channels, uint8_t flip, int zero,
                    int16_t* points, int64_t point_pitch) {
  constexpr PointTag kPoints;
  constexpr int64_t kCount = hn::MaxLanes(kPoints);
  for (int64_t next = 0; next < channels; next += kCount) {
    const int64_t first = HWY_MIN(next, channels - kCount);  // The last vector steps back.
    PointVector x[kIntegerPoints];
    INFINI_UNROLL
    for (int pixel = 0; pixel < kIntegerPoints; ++pixel) {
      const auto bytes = hn::LoadU(hn::Rebind<uint8_t, PointTag>(), pixels[pixel] + first);
      x[pixel] = hn::Xor(hn::PromoteTo(kPoints, bytes), hn::Set(kPoints, flip));
    }
    INFINI_UNROLL
    for (int column = 0; column < 4; ++column) {
      TransformLine(x[column], x[4 + column], x[8 + column], x[12 + column]);
    }
    INFINI_UNROLL
    for (int row = 0; row < kIntegerPoints; row += 4) {
      TransformLine(x[row], x[row + 1], x[row + 2], x[row + 3]);
    }
    // The zero point cancels in every point but this one, which sums four pixels.
    x[5] = hn::Sub(x[5], hn::Set(kPoints, static_cast<int16_t>(4 * zero)));
    INFINI_UNROLL
    for (int point = 0; point < kIntegerPoints; ++point) {
      hn::StoreU(x[point], kPoints, points + point * point_pitch + first);
    }
  }
}

// The points may have wrapped around, which cancels.
void TransformProducts(const int32_t* points, int32_t* sums, int64_t row_pitch) {
  INFINI_VECTORIZE
  for (int64_t filter = 0; filter < kPanelWidth; ++filter) {
    const auto sum_at = [&](int row, int column) INFINI_INLINE_LAMBDA {
      const uint32_t fourfold = OutputSum(column, [&](int x) INFINI_INLINE_LAMBDA {
        return OutputSum(row, [&](int y) INFINI_INLINE_LAMBDA {
          return static_cast<uint32_t>(points[(4 * y + x) * kPanelWidth + filter]);
        });
      });
      return static_cast<int32_t>(fourfold) >> 2;
    };
    const int32_t top_left = sum_at(0, 0);
    const int32_t top_right = sum_at(0, 1);
    const int32_t bottom_left = sum_at(1, 0);
    const int32_t bottom_right = sum_at(1, 1);
    sums[filter] = top_left;
    sums[kPanelWidth + filter] = top_right;
    sums[row_pitch + filter] = bottom_left;
    sums[row_pitch + kPanelWidth + filter] = bottom_right;
  }
}

const char* CopySums(const GemmStrip& strip, int64_t first_row, int64_t row_count,
                     const char* prefetch, const float* starts, float* sums) {
  const float* given = strip.panel + first_row * kPanelWidth;
  for (int64_t at = 0; at < row_count * kPanelWidth; at += kLanes) {
    const IntVector sum = hn::Add(hn::BitCast(IntTag(), Load(given + at)),
                                  hn::BitCast(IntTag(), Load(starts + at % kPanelWidth)));
    Store(hn::BitCast(kTag, sum), sums + at);
  }
  return prefetch;
}

void FinishSums(GemmStrip strip, const int32_t* sums) {
  strip.panel = reinterpret_cast<const float*>(sums);
  ComputeFromIntegers(strip, {CopySums, TileSummer::kMaxRows});
}

}  // namespace

constinit const IntegerWinogradKernels kIntegerWinogradKernels{TransformBytes, TransformProducts,
                                                               FinishSums};

}  // namespace infini::cpu::INFINI_ISA
