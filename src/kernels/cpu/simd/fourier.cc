// The butterflies of a Fourier transform, with independent columns in the lanes.
#include "kernels/cpu/simd/vector.h"

namespace infini::cpu::INFINI_ISA {
namespace {

struct Complex {
  Vector real;
  Vector imaginary;

  INFINI_INLINE Complex operator+(Complex other) const {
    return {hn::Add(real, other.real), hn::Add(imaginary, other.imaginary)};
  }

  INFINI_INLINE Complex operator-(Complex other) const {
    return {hn::Sub(real, other.real), hn::Sub(imaginary, other.imaginary)};
  }

  // By a pair of floats.
  INFINI_INLINE Complex operator*(const float* factor) const {
    return {hn::NegMulAdd(imaginary, Splat(factor[1]), hn::Mul(real, Splat(factor[0]))),
            hn::MulAdd(real, Splat(factor[1]), hn::Mul(imaginary, Splat(factor[0])))};
  }

  INFINI_INLINE Complex PlusScaled(Complex other, float factor) const {
    return {hn::MulAdd(other.real, Splat(factor), real),
            hn::MulAdd(other.imaginary, Splat(factor), imaginary)};
  }

  INFINI_INLINE Complex TimesI() const { return {hn::Neg(imaginary), real}; }
  INFINI_INLINE Complex Conjugate() const { return {real, hn::Neg(imaginary)}; }
};

// Inputs k and radix - k share their cosines and sines, and so do those two outputs.
template <typename Read, typename Write>
INFINI_INLINE void OddButterfly(int64_t radix, const float* roots, const Read& read,
                                const Write& write) {
  Complex sums[kMaxRadix / 2 + 1];
  Complex differences[kMaxRadix / 2 + 1];
  const Complex first = read(0);
  Complex total = first;
  for (int64_t k = 1; 2 * k < radix; ++k) {
    sums[k] = read(k) + read(radix - k);
    differences[k] = read(k) - read(radix - k);
    total = total + sums[k];
  }
  write(0, total);
  for (int64_t j = 1; 2 * j < radix; ++j) {
    Complex even = first;
    Complex odd{Zeros(), Zeros()};
    for (int64_t k = 1, turn = j; 2 * k < radix; ++k, turn += turn + j < radix ? j : j - radix) {
      even = even.PlusScaled(sums[k], roots[2 * turn]);
      odd = odd.PlusScaled(differences[k], roots[2 * turn + 1]);
    }
    write(j, even + odd.TimesI());
    write(radix - j, even - odd.TimesI());
  }
}

// A radix of 0 stands for any odd one.
template <int kRadix>
void RunButterflies(const FourierPass pass) {
  for (int64_t group = 0; group < pass.groups; ++group) {
    const float* twiddles = pass.twiddles + 2 * group * pass.radix;
    ForEachVector(pass.columns, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
      const auto read = [&](int64_t k) INFINI_INLINE_LAMBDA {
        const float* source = pass.input + (k * pass.groups + group) * pass.columns + i;
        return Complex{Load(source, part), Load(source + pass.plane, part)};
      };
      const auto write = [&](int64_t j, Complex x) INFINI_INLINE_LAMBDA {
        if (j > 0 && group > 0) x = x * (twiddles + 2 * j);
        float* target = pass.output + (group * pass.radix + j) * pass.columns + i;
        Store(x.real, target, part);
        Store(x.imaginary, target + pass.plane, part);
      };
      if constexpr (kRadix == 0) {
        OddButterfly(pass.radix, pass.roots, read, write);
      } else if constexpr (kRadix == 2) {
        const Complex a = read(0);
        const Complex b = read(1);
        write(0, a + b);
        write(1, a - b);
      } else {
        const Complex even_sum = read(0) + read(2);
        const Complex even_difference = read(0) - read(2);
        const Complex odd_sum = read(1) + read(3);
        const Complex odd_difference = (read(1) - read(3)).TimesI();
        write(0, even_sum + odd_sum);
        write(1, even_difference - odd_difference);
        write(2, even_sum - odd_sum);
        write(3, even_difference + odd_difference);
      }
    });
  }
}

void RunFourierPass(const FourierPass& pass) {
  if (pass.radix == 4) return RunButterflies<4>(pass);
  if (pass.radix == 2) return RunButterflies<2>(pass);
  RunButterflies<0>(pass);
}

void ComputeRealSpectrum(const RealSpectrum& shared) {
  const RealSpectrum spectrum = shared;
  for (int64_t bin = 0; bin <= spectrum.length; ++bin) {
    const int64_t own = bin == spectrum.length ? 0 : bin;
    const int64_t mirror = own == 0 ? 0 : spectrum.length - own;
    ForEachVector(spectrum.columns, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
      const auto half_of = [&](int64_t k) INFINI_INLINE_LAMBDA {
        const float* source = spectrum.input + k * spectrum.columns + i;
        return Complex{hn::Mul(Load(source, part), Splat(0.5F)),
                       hn::Mul(Load(source + spectrum.plane, part), Splat(0.5F))};
      };
      const Complex a = half_of(own);
      const Complex b = half_of(mirror).Conjugate();
      // The transforms of the even samples and of the odd ones.
      const Complex x = (a + b) + (b - a).TimesI() * (spectrum.twiddles + 2 * bin);
      float* target = spectrum.output + 2 * bin * spectrum.columns + i;
      Store(x.real, target, part);
      Store(x.imaginary, target + spectrum.columns, part);
    });
  }
}

}  // namespace

constinit const FourierKernels kFourierKernels{RunFourierPass, ComputeRealSpectrum};

}  // namespace infini::cpu::INFINI_ISA
