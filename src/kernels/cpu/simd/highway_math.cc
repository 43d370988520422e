// The transcendental functions that Highway has: the rarer ones in float32, and those of float64.
// Each holds in a range, and lanes outside it go to the C library.
#include "kernels/cpu/simd/maps.h"
// This one needs Highway's main header first.
#include <hwy/contrib/math/math-inl.h>

namespace infini::cpu::INFINI_ISA {
namespace {

template <typename T>
constexpr int64_t kLanesOf = hn::MaxLanes(hn::ScalableTag<T>());

// Calls compute(input, output) on whole vectors. The rest of a row goes through copies.
template <typename T, auto kCompute>
void MapPadded(const MapBlock& block) {
  constexpr int64_t kCount = kLanesOf<T>;
  for (int64_t row = 0; row < block.rows; ++row) {
    const T* input = InputRow<T>(block, 0, row);
    T* output = OutputRow<T>(block, row);
    int64_t done = 0;
    for (; done + kCount <= block.columns; done += kCount) {
      kCompute(input + done, output + done);
    }
    if (done == block.columns) continue;
    T rest[2][kCount];
    for (int64_t lane = 0; lane < kCount; ++lane) {
      rest[0][lane] = input[done + lane < block.columns ? done + lane : done];
    }
    kCompute(rest[0], rest[1]);
    __builtin_memcpy(output + done, rest[1], (block.columns - done) * sizeof(T));
  }
}

template <typename T, typename Function>
void ComputeInRange(const T* input, T* output) {
  const hn::ScalableTag<T> tag;
  const auto x = hn::LoadU(tag, input);
  const auto is_inside = hn::And(hn::Ge(x, hn::Set(tag, static_cast<T>(Function::kLow))),
                                 hn::Le(x, hn::Set(tag, static_cast<T>(Function::kHigh))));
  auto y = Function::Fast(tag, hn::IfThenElse(is_inside, x, hn::Set(tag, T{Function::kInside})));
  if constexpr (Function::kKeepsZero) y = hn::IfThenElse(hn::Eq(x, hn::Zero(tag)), x, y);
  if (hn::AllTrue(tag, is_inside)) return hn::StoreU(y, tag, output);
  T lanes[kLanesOf<T>];
  for (int64_t lane = 0; lane < kLanesOf<T>; ++lane) {
    lanes[lane] = static_cast<T>(Function::Exact(input[lane]));
  }
  hn::StoreU(hn::IfThenElse(is_inside, y, hn::LoadU(tag, lanes)), tag, output);
}

#define INFINI_HIGHWAY_FUNCTION(Name, name, low, high, keeps_zero) \
  struct Highway##Name {                                           \
    static constexpr const char* kOp = #name;                      \
    static constexpr double kLow = (low);                          \
    static constexpr double kHigh = (high);                        \
    static constexpr float kInside = kHigh < 2 ? 0.5F : 2.0F;      \
    static constexpr bool kKeepsZero = (keeps_zero);               \
    template <typename D, typename V>                              \
    static INFINI_INLINE V Fast(D tag, V x) {                      \
      return hn::Name(tag, x);                                     \
    }                                                              \
    static double Exact(double x) { return __builtin_##name(x); }  \
  }

INFINI_HIGHWAY_FUNCTION(Acosh, acosh, 1, 1e18, false);
INFINI_HIGHWAY_FUNCTION(Asin, asin, -1, 1, true);
INFINI_HIGHWAY_FUNCTION(Asinh, asinh, -1e18, 1e18, true);
INFINI_HIGHWAY_FUNCTION(Atan, atan, -1e18, 1e18, true);
INFINI_HIGHWAY_FUNCTION(Atanh, atanh, -0.999999, 0.999999, true);
INFINI_HIGHWAY_FUNCTION(Exp, exp, -700, 700, false);
INFINI_HIGHWAY_FUNCTION(Expm1, expm1, -700, 700, true);
INFINI_HIGHWAY_FUNCTION(Log, log, 1e-300, 1e300, false);
INFINI_HIGHWAY_FUNCTION(Tanh, tanh, -300, 300, true);

#undef INFINI_HIGHWAY_FUNCTION

template <typename T, typename... Function>
constexpr void EnterInRange(MapTable& table) {
  (Enter<T>(table, Function::kOp, MapPadded<T, ComputeInRange<T, Function>>), ...);
}

constexpr MapTable HighwayMaps() {
  MapTable table{};
  EnterInRange<float, HighwayAcosh, HighwayAsin, HighwayAsinh, HighwayAtan, HighwayAtanh>(table);
  EnterInRange<double, HighwayExp, HighwayExpm1, HighwayLog, HighwayTanh>(table);
  return table;
}

}  // namespace

constinit const MapTable kHighwayMaps = HighwayMaps();

}  // namespace infini::cpu::INFINI_ISA
