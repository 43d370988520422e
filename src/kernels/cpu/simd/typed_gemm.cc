// The register tile for products in float64 and in integers.
#include <type_traits>

#include "kernels/cpu/simd/vector.h"

namespace infini::cpu::INFINI_ISA {
namespace {

constexpr int64_t kTypedVectorBytes = kLanes < 4 ? 16 : kLanes * sizeof(float);

// The compiler's own vectors multiply in every type, which Highway's do only in later releases.
template <typename T>
void MultiplyTyped(const TypedStrip& strip) {
  typedef T Lanes __attribute__((vector_size(kTypedVectorBytes)));  // NOLINT(modernize-use-using)
  constexpr int kRows = std::is_floating_point_v<T> ? 6 : 4;
  const auto add_product = [](Lanes sum, T a, Lanes b) INFINI_INLINE_LAMBDA {
#if HWY_TARGET != HWY_SCALAR
    if constexpr (std::is_floating_point_v<T>) {
      const hn::ScalableTag<T> tag;
      using Native = hn::Vec<decltype(tag)>;
      const Native fused = hn::MulAdd(hn::Set(tag, a), __builtin_bit_cast(Native, b),
                                      __builtin_bit_cast(Native, sum));
      return __builtin_bit_cast(Lanes, fused);
    }
#endif
    return Lanes{sum + a * b};
  };

  for (int64_t top = 0; top < strip.row_count; top += kRows) {
    const T* rows[kRows];
    Lanes sums[kRows][2];
    INFINI_UNROLL
    for (int row = 0; row < kRows; ++row) {
      // Rows past the end repeat the last.
      rows[row] = static_cast<const T*>(strip.rows[HWY_MIN(top + row, strip.row_count - 1)]);
      sums[row][0] = sums[row][1] = Lanes{};
    }
    const auto* panel = static_cast<const Lanes*>(strip.panel);
    for (int64_t index = 0; index < strip.segment_count; ++index) {
      const Segment segment = strip.segments[index];
      for (int64_t k = segment.offset; k < segment.offset + segment.depth; ++k, panel += 2) {
        INFINI_UNROLL
        for (int row = 0; row < kRows; ++row) {
          sums[row][0] = add_product(sums[row][0], rows[row][k], panel[0]);
          sums[row][1] = add_product(sums[row][1], rows[row][k], panel[1]);
        }
      }
    }
    Lanes results[kRows][2];
    INFINI_UNROLL
    for (int row = 0; row < kRows; ++row) {
      results[row][0] = sums[row][0];
      results[row][1] = sums[row][1];
    }
    for (int64_t row = 0; row < kRows && top + row < strip.row_count; ++row) {
      __builtin_memcpy(static_cast<T*>(strip.output) + (top + row) * strip.output_pitch,
                       results[row], strip.columns * sizeof(T));
    }
  }
}

}  // namespace

constinit const TypedGemmKernels kTypedGemmKernels{
    2 * kTypedVectorBytes, MultiplyTyped<double>, MultiplyTyped<uint32_t>, MultiplyTyped<uint64_t>};

}  // namespace infini::cpu::INFINI_ISA
