// Elementwise arithmetic on contiguous runs.
#include "kernels/cpu/simd/math.h"

namespace infini::cpu::INFINI_ISA {
namespace {

// kFunction takes the vector and the operator's first kParameters attributes.
template <auto kFunction, int kParameters = 0>
void MapBlock(const UnaryBlock& block) {
  const float first = kParameters > 0 ? block.parameters[0] : 0.0F;
  const float second = kParameters > 1 ? block.parameters[1] : 0.0F;
  for (int64_t row = 0; row < block.rows; ++row) {
    const float* input = block.input + row * block.input_pitch;
    float* output = block.output + row * block.output_pitch;
    ForEachVector(block.columns, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
      const Vector x = Load(input + i, part);
      if constexpr (kParameters == 0) {
        Store(kFunction(x), output + i, part);
      } else if constexpr (kParameters == 1) {
        Store(kFunction(x, first), output + i, part);
      } else {
        Store(kFunction(x, first, second), output + i, part);
      }
    });
  }
}

INFINI_INLINE Vector Abs(Vector x) { return hn::Abs(x); }
INFINI_INLINE Vector Neg(Vector x) { return hn::Neg(x); }
INFINI_INLINE Vector Sqrt(Vector x) { return hn::Sqrt(x); }
INFINI_INLINE Vector Reciprocal(Vector x) { return hn::Div(Splat(1.0F), x); }
INFINI_INLINE Vector Relu(Vector x) { return AtLeast(x, Zeros()); }
INFINI_INLINE Vector Silu(Vector x) { return hn::Mul(x, Sigmoid(x)); }

INFINI_INLINE Vector HardSigmoid(Vector x, float alpha, float beta) {
  return Clamp(hn::MulAdd(x, Splat(alpha), Splat(beta)), 0.0F, 1.0F);
}

INFINI_INLINE Vector HardSwish(Vector x) { return hn::Mul(x, HardSigmoid(x, 1.0F / 6, 0.5F)); }

INFINI_INLINE Vector LeakyRelu(Vector x, float alpha) {
  return hn::IfThenElse(hn::Lt(x, Zeros()), hn::Mul(x, Splat(alpha)), x);
}

INFINI_INLINE Vector ReplaceNan(Vector x, float value) {
  return hn::IfThenElse(hn::Eq(x, x), x, Splat(value));
}

constexpr Named<UnaryKernel> kUnary[] = {
    {"abs", MapBlock<Abs>},
    {"clamp", MapBlock<Clamp, 2>},
    {"erf", MapBlock<Erf>},
    {"exp", MapBlock<Exp>},
    {"gelu", MapBlock<Gelu>},
    {"gelu_tanh", MapBlock<GeluTanh>},
    {"hard_sigmoid", MapBlock<HardSigmoid, 2>},
    {"hard_swish", MapBlock<HardSwish>},
    {"leaky_relu", MapBlock<LeakyRelu, 1>},
    {"neg", MapBlock<Neg>},
    {"reciprocal", MapBlock<Reciprocal>},
    {"relu", MapBlock<Relu>},
    {"replace_nan", MapBlock<ReplaceNan, 1>},
    {"sigmoid", MapBlock<Sigmoid>},
    {"silu", MapBlock<Silu>},
    {"sqrt", MapBlock<Sqrt>},
    {"tanh", MapBlock<Tanh>},
    {nullptr, nullptr},
};

// Calls body(read), where read(index, part) gives a vector of the stream. This keeps the choice
// between loading and repeating out of the loop.
template <typename Body>
INFINI_INLINE void WithReader(Stream stream, const Body& body) {
  if (stream.step == 0) {
    const Vector repeated = Splat(*stream.data);
    body([&](int64_t, auto) INFINI_INLINE_LAMBDA { return repeated; });
  } else {
    body([&](int64_t i, auto part) INFINI_INLINE_LAMBDA { return Load(stream.data + i, part); });
  }
}

template <auto kFunction>
void Zip(Stream a, Stream b, float* output, int64_t count) {
  WithReader(a, [&](const auto& read_a) INFINI_INLINE_LAMBDA {
    WithReader(b, [&](const auto& read_b) INFINI_INLINE_LAMBDA {
      ForEachVector(count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
        Store(kFunction(read_a(i, part), read_b(i, part)), output + i, part);
      });
    });
  });
}

INFINI_INLINE Vector Add(Vector a, Vector b) { return hn::Add(a, b); }
INFINI_INLINE Vector Sub(Vector a, Vector b) { return hn::Sub(a, b); }
INFINI_INLINE Vector Mul(Vector a, Vector b) { return hn::Mul(a, b); }
INFINI_INLINE Vector Div(Vector a, Vector b) { return hn::Div(a, b); }

constexpr Named<BinaryKernel> kBinary[] = {
    {"add", Zip<Add>},         {"sub", Zip<Sub>},         {"mul", Zip<Mul>},  {"div", Zip<Div>},
    {"maximum", Zip<Maximum>}, {"minimum", Zip<Minimum>}, {nullptr, nullptr},
};

void MultiplyAdd(Stream x, Stream scale, Stream shift, const Bounds* bounds, float* output,
                 int64_t count) {
  const Bounds limits = bounds != nullptr ? *bounds : Bounds{-__builtin_inff(), __builtin_inff()};
  WithReader(x, [&](const auto& read_x) INFINI_INLINE_LAMBDA {
    WithReader(scale, [&](const auto& read_scale) INFINI_INLINE_LAMBDA {
      WithReader(shift, [&](const auto& read_shift) INFINI_INLINE_LAMBDA {
        ForEachVector(count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
          const Vector product = hn::Mul(read_x(i, part), read_scale(i, part));
          const Vector sum = hn::Add(product, read_shift(i, part));
          Store(Clamp(sum, limits.low, limits.high), output + i, part);
        });
      });
    });
  });
}

}  // namespace

constinit const ElementwiseKernels kElementwiseKernels{kUnary, kBinary, MultiplyAdd};

}  // namespace infini::cpu::INFINI_ISA
