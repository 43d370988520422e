// Highway, set up for the instruction set that the build names in INFINI_ISA.
#pragma once

#include <hwy/highway.h>

#include <type_traits>

#include "kernels/cpu/simd/microkernels.h"

// Highway silently settles for a lower target when one compiler flag is missing.
static_assert((HWY_TARGET & (INFINI_HWY_TARGET)) != 0, "the flags do not select the wanted target");

#define INFINI_INLINE inline __attribute__((always_inline))
#define INFINI_INLINE_LAMBDA __attribute__((always_inline))
// Loops over registers must vanish, or their arrays end up on the stack.
#define INFINI_UNROLL _Pragma("GCC unroll 32")
// For a plain loop whose turns do not depend on each other. The compiler vectorises it.
#define INFINI_VECTORIZE _Pragma("omp simd")

#if HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR
// Goes before an instruction of one of these extensions.
#define INFINI_ARM_EXTENSIONS ".arch armv8.2-a+crypto+dotprod+i8mm+bf16\n"
#endif

namespace infini::cpu::INFINI_ISA {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
using IntTag = hn::RebindToSigned<Tag>;
using IntVector = hn::Vec<IntTag>;

inline constexpr Tag kTag;
inline constexpr int64_t kLanes = hn::MaxLanes(kTag);

// The GEMM's tile keeps rows x vectors sums, one row of the panel and one value of A in registers.
inline constexpr bool kHas32Registers = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64;
inline constexpr int kPanelVectors = kHas32Registers ? 4 : 2;
inline constexpr int64_t kPanelWidth = kPanelVectors * kLanes;

extern const GemmKernels kGemmKernels;
extern const PackKernels kPackKernels;
extern const GemvKernels kGemvKernels;
extern const NormKernels kNormKernels;
extern const ServingKernels kServingKernels;
extern const TypedGemmKernels kTypedGemmKernels;
extern const MapTable kFloat32Maps;
extern const MapTable kHighwayMaps;
extern const MapTable kArithmeticMaps;
extern const MapTable kCastMaps;
extern const CopyKernels kCopyKernels;
extern const ReductionKernels kReductionKernels;
extern const TapKernels kTapKernels;
extern const CellKernels kCellKernels;
extern const FourierKernels kFourierKernels;
extern const WinogradKernels kWinograd2Kernels;
extern const WinogradKernels kWinograd4Kernels;
extern const IntegerKernels kIntegerKernels;
extern const IntegerWinogradKernels kIntegerWinogradKernels;
extern const TileList kNarrowTiles;
extern const GemmTile kChosenRowsTile;
extern const RoundingKernels kInt16Rounding;
extern const RoundingKernels kBFloat16Rounding;
extern const PanelKernels kPanelKernels[kWordFormatCount];
extern const BlockKernels kBlockKernels[kBlockFormatCount];
extern const Microkernels kMicrokernels;
void ComputeDepthwise(const DepthwiseBlock& block);
void ComputeDepthwiseBytes(const DepthwiseBlock& block, const DepthwiseBytes& bytes);

INFINI_INLINE Vector Splat(float value) { return hn::Set(kTag, value); }
INFINI_INLINE Vector Zeros() { return hn::Zero(kTag); }
INFINI_INLINE float SumLanes(Vector x) { return hn::GetLane(hn::SumOfLanes(kTag, x)); }

// For arrays of any rank. `= {}` would not do: on Arm, Highway's constructor leaves the lanes
// unset.
template <typename T, size_t kCount>
INFINI_INLINE void SetToZero(T (&vectors)[kCount]) {
  INFINI_UNROLL
  for (T& each : vectors) {
    if constexpr (std::is_array_v<T>) {
      SetToZero(each);
    } else {
      each = hn::Zero(hn::DFromV<T>());
    }
  }
}

// sum += a * b. With 16 registers, GCC's own choice and order of instructions move sums to the
// stack.
INFINI_INLINE void Accumulate(Vector& sum, Vector a, Vector b) {
#if HWY_TARGET == HWY_AVX2
  asm("vfmadd231ps %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#elif HWY_TARGET == HWY_SSE4
  Vector product;
  asm volatile("movaps %2, %1\n mulps %3, %1\n addps %1, %0"
               : "+x"(sum.raw), "=&x"(product.raw)
               : "x"(a.raw), "x"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

// Loads and stores take one of these two, so that one body serves a loop and its remainder.
struct Whole {};
struct Part {
  int64_t lanes;
};

INFINI_INLINE Vector Load(const float* source, Whole = {}) { return hn::LoadU(kTag, source); }
INFINI_INLINE void Store(Vector x, float* target, Whole = {}) { hn::StoreU(x, kTag, target); }
INFINI_INLINE Vector FillRest(Vector x, Vector /*fill*/, Whole) { return x; }

INFINI_INLINE Vector FillRest(Vector x, Vector fill, Part part) {
  return hn::IfThenElse(hn::FirstN(kTag, part.lanes), x, fill);
}

// In pieces of fixed size, because a call to memcpy would spill every vector register.
template <typename T>
INFINI_INLINE void CopyLanes(const T* source, T* target, Part part) {
  INFINI_UNROLL
  for (int64_t piece = kLanes; piece > 0; piece /= 2) {
    if ((part.lanes & piece) == 0) continue;
    const int64_t done = part.lanes & (kLanes - 1) & ~(2 * piece - 1);
    __builtin_memcpy(target + done, source + done, piece * sizeof(T));
  }
}

// Touches no memory past the part. The other lanes are 0.
INFINI_INLINE Vector Load(const float* source, Part part) {
#if HWY_TARGET <= HWY_AVX3
  return hn::MaskedLoad(hn::FirstN(kTag, part.lanes), kTag, source);
#elif HWY_TARGET == HWY_AVX2
  return Vector{_mm256_maskload_ps(source, hn::FirstN(IntTag{}, part.lanes).raw)};
#else
  float lanes[kLanes] = {};
  CopyLanes(source, lanes, part);
  return Load(lanes);
#endif
}

INFINI_INLINE void Store(Vector x, float* target, Part part) {
#if HWY_TARGET <= HWY_AVX3
  hn::BlendedStore(x, hn::FirstN(kTag, part.lanes), kTag, target);
#elif HWY_TARGET == HWY_AVX2
  _mm256_maskstore_ps(target, hn::FirstN(IntTag{}, part.lanes).raw, x.raw);
#else
  float lanes[kLanes];
  Store(x, lanes);
  CopyLanes(lanes, target, part);
#endif
}

// Calls body(index, Whole or Part) for each vector of `count` floats.
template <typename Body>
INFINI_INLINE void ForEachVector(int64_t count, const Body& body) {
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) {
    body(index, Whole{});
  }
  if (index < count) body(index, Part{count - index});
}

// The hardware's own prefetching stops at each page, which costs a stream from memory a third of
// its speed. Asking for what is in the cache already is not free either, hence the flag.
template <typename... T>
INFINI_INLINE void PrefetchAhead(bool is_far, const T*... streams) {
  constexpr int kAheadBytes = 2048;
  if (is_far) (__builtin_prefetch(reinterpret_cast<const char*>(streams) + kAheadBytes), ...);
}

// These two keep a NaN in x. On x86 that is what max and min do with their second operand.
INFINI_INLINE Vector AtLeast(Vector x, Vector low) {
#if HWY_TARGET <= HWY_SSSE3
  return hn::Max(low, x);
#else
  return hn::IfThenElse(hn::Lt(x, low), low, x);
#endif
}

INFINI_INLINE Vector AtMost(Vector x, Vector high) {
#if HWY_TARGET <= HWY_SSSE3
  return hn::Min(high, x);
#else
  return hn::IfThenElse(hn::Gt(x, high), high, x);
#endif
}

INFINI_INLINE Vector Clamp(Vector x, float low, float high) {
  return AtMost(AtLeast(x, Splat(low)), Splat(high));
}

// NaN on either side gives NaN, and two zeros give the second.
INFINI_INLINE Vector Maximum(Vector a, Vector b) {
  return hn::IfThenElse(hn::Eq(a, a), AtLeast(b, a), a);
}

INFINI_INLINE Vector Minimum(Vector a, Vector b) {
  return hn::IfThenElse(hn::Eq(a, a), AtMost(b, a), a);
}

}  // namespace infini::cpu::INFINI_ISA
