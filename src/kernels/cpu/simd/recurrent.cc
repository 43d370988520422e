// The cells of recurrent layers.
#include "kernels/cpu/simd/math.h"

namespace infini::cpu::INFINI_ISA {
namespace {

template <typename Lanes>
INFINI_INLINE Vector GateSum(const CellStep& step, int gate, int64_t i, Lanes part) {
  const int64_t at = gate * step.size + i;
  return hn::Add(Load(step.projected + at, part), Load(step.recalled + at, part));
}

enum GruGate { kUpdateGate, kResetGate, kNewGate };

template <bool kIsReset>
INFINI_INLINE void UpdateGru(const CellStep step) {
  ForEachVector(step.size, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    Vector recalled = Load(step.recalled + kNewGate * step.size + i, part);
    if constexpr (!kIsReset)
      recalled = hn::Mul(recalled, Sigmoid(GateSum(step, kResetGate, i, part)));
    const Vector candidate =
        Tanh(hn::Add(recalled, Load(step.projected + kNewGate * step.size + i, part)));
    const Vector update = Sigmoid(GateSum(step, kUpdateGate, i, part));
    const Vector kept = hn::Mul(update, Load(step.hidden + i, part));
    Store(hn::MulAdd(hn::Sub(Splat(1.0F), update), candidate, kept), step.hidden + i, part);
  });
}

void TanhCell(const CellStep& step) {
  ForEachVector(step.size, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    Store(Tanh(GateSum(step, 0, i, part)), step.hidden + i, part);
  });
}

void ReluCell(const CellStep& step) {
  ForEachVector(step.size, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    Store(Maximum(GateSum(step, 0, i, part), Zeros()), step.hidden + i, part);
  });
}

// In two loops, whose shorter chains of dependent steps overlap better.
void LstmCell(const CellStep& shared) {
  enum { kInputGate, kOutputGate, kForgetGate, kCandidate };
  const CellStep step = shared;
  ForEachVector(step.size, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    const auto gate = [&](int index) INFINI_INLINE_LAMBDA { return GateSum(step, index, i, part); };
    const Vector added = hn::Mul(Sigmoid(gate(kInputGate)), Tanh(gate(kCandidate)));
    const Vector memory = Load(step.memory + i, part);
    Store(hn::MulAdd(Sigmoid(gate(kForgetGate)), memory, added), step.memory + i, part);
  });
  ForEachVector(step.size, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    const Vector output = Sigmoid(GateSum(step, kOutputGate, i, part));
    Store(hn::Mul(output, Tanh(Load(step.memory + i, part))), step.hidden + i, part);
  });
}

void GruCell(const CellStep& step) { UpdateGru<false>(step); }

void GruReset(const CellStep& step) {
  ForEachVector(step.size, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    const Vector reset = Sigmoid(GateSum(step, kResetGate, i, part));
    Store(hn::Mul(reset, Load(step.hidden + i, part)), step.memory + i, part);
  });
}

void GruCellAfterReset(const CellStep& step) { UpdateGru<true>(step); }

}  // namespace

constinit const CellKernels kCellKernels{TanhCell, ReluCell, LstmCell,
                                         GruCell,  GruReset, GruCellAfterReset};

}  // namespace infini::cpu::INFINI_ISA
