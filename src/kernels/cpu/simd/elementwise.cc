// Elementwise arithmetic on contiguous runs.
#include "kernels/cpu/simd/halves.h"
#include "kernels/cpu/simd/math.h"

namespace infini::cpu::INFINI_ISA {
namespace {

// kFunction takes the vector and the operator's first kParameters attributes.
template <typename T, auto kFunction, int kParameters = 0>
void MapBlock(const UnaryBlock& block) {
  const float first = kParameters > 0 ? block.parameters[0] : 0.0F;
  const float second = kParameters > 1 ? block.parameters[1] : 0.0F;
  const bool is_far = block.is_far;
  for (int64_t row = 0; row < block.rows; ++row) {
    const T* input = static_cast<const T*>(block.input) + row * block.input_pitch;
    T* output = static_cast<T*>(block.output) + row * block.output_pitch;
    ForEachVector(block.columns, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
      PrefetchAhead(is_far, input + i, output + i);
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
INFINI_INLINE Vector Round(Vector x) { return hn::Round(x); }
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

// Either 16-bit float has its sign in the top bit, so abs need not widen it.
void ClearHalfSigns(const UnaryBlock& block) {
  const hn::ScalableTag<uint16_t> tag;
  constexpr int64_t kWords = hn::MaxLanes(hn::ScalableTag<uint16_t>());
  constexpr uint16_t kMagnitude = 0x7fff;
  const bool is_far = block.is_far;
  const int64_t columns = block.columns;
  for (int64_t row = 0; row < block.rows; ++row) {
    const auto* input = static_cast<const uint16_t*>(block.input) + row * block.input_pitch;
    auto* output = static_cast<uint16_t*>(block.output) + row * block.output_pitch;
    int64_t i = 0;
    for (; i + kWords <= columns; i += kWords) {
      PrefetchAhead(is_far, input + i, output + i);
      hn::StoreU(hn::And(hn::LoadU(tag, input + i), hn::Set(tag, kMagnitude)), tag, output + i);
    }
    for (; i < columns; ++i) {
      output[i] = input[i] & kMagnitude;
    }
  }
}

constexpr Named<UnaryKernel> kUnary[] = {
    {"abs", {MapBlock<float, Abs>, ClearHalfSigns, ClearHalfSigns}},
    {"clamp", INFINI_BY_TYPE(MapBlock, Clamp, 2)},
    {"cos", INFINI_BY_TYPE(MapBlock, Sine<true>)},
    {"erf", INFINI_BY_TYPE(MapBlock, Erf)},
    {"exp", INFINI_BY_TYPE(MapBlock, Exp)},
    {"expm1", INFINI_BY_TYPE(MapBlock, Expm1)},
    {"gelu", INFINI_BY_TYPE(MapBlock, Gelu)},
    {"gelu_tanh", INFINI_BY_TYPE(MapBlock, GeluTanh)},
    {"hard_sigmoid", INFINI_BY_TYPE(MapBlock, HardSigmoid, 2)},
    {"hard_swish", INFINI_BY_TYPE(MapBlock, HardSwish)},
    {"leaky_relu", INFINI_BY_TYPE(MapBlock, LeakyRelu, 1)},
    {"log1p", INFINI_BY_TYPE(MapBlock, Log1p)},
    {"neg", INFINI_BY_TYPE(MapBlock, Neg)},
    {"reciprocal", INFINI_BY_TYPE(MapBlock, Reciprocal)},
    {"relu", INFINI_BY_TYPE(MapBlock, Relu)},
    {"replace_nan", INFINI_BY_TYPE(MapBlock, ReplaceNan, 1)},
    {"round", INFINI_BY_TYPE(MapBlock, Round)},
    {"sigmoid", INFINI_BY_TYPE(MapBlock, Sigmoid)},
    {"silu", INFINI_BY_TYPE(MapBlock, Silu)},
    {"sin", INFINI_BY_TYPE(MapBlock, Sine<false>)},
    {"sqrt", INFINI_BY_TYPE(MapBlock, Sqrt)},
    {"tanh", INFINI_BY_TYPE(MapBlock, Tanh)},
    {nullptr, {}},
};

// Reads a stream without a branch: a repeated value is one vector, which every index leads to.
template <typename T>
class Reader {
 public:
  INFINI_INLINE explicit Reader(Stream stream, T* repeated)
      : data_(static_cast<const T*>(stream.data)), index_mask_(-stream.step) {
    if (stream.step != 0) return;
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      repeated[lane] = *data_;
    }
    data_ = repeated;
  }

  INFINI_INLINE const T* At(int64_t index) const { return data_ + (index & index_mask_); }

 private:
  const T* data_;
  int64_t index_mask_;
};

// kFunction takes a vector of each input, then the parameters.
template <typename T, auto kFunction, int kInputs = 2, int kParameters = 0>
void Zip(const Stream* inputs, const float* parameters, void* target, int64_t count, bool is_far) {
  T repeated[3][kLanes];
  const Reader<T> a(inputs[0], repeated[0]);
  const Reader<T> b(inputs[1], repeated[1]);
  const Reader<T> c = kInputs > 2 ? Reader<T>(inputs[2], repeated[2]) : b;
  const float first = kParameters > 0 ? parameters[0] : 0.0F;
  const float second = kParameters > 1 ? parameters[1] : 0.0F;
  auto* output = static_cast<T*>(target);
  ForEachVector(count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    PrefetchAhead(is_far, a.At(i), b.At(i), output + i);
    const auto apply = [&](auto... rest) INFINI_INLINE_LAMBDA {
      Store(kFunction(Load(a.At(i), part), Load(b.At(i), part), rest...), output + i, part);
    };
    if constexpr (kInputs == 2 && kParameters == 0) {
      apply();
    } else if constexpr (kInputs == 2) {
      apply(first);
    } else if constexpr (kParameters == 0) {
      apply(Load(c.At(i), part));
    } else {
      apply(Load(c.At(i), part), first, second);
    }
  });
}

INFINI_INLINE Vector Add(Vector a, Vector b) { return hn::Add(a, b); }
INFINI_INLINE Vector Sub(Vector a, Vector b) { return hn::Sub(a, b); }
INFINI_INLINE Vector Mul(Vector a, Vector b) { return hn::Mul(a, b); }
INFINI_INLINE Vector Div(Vector a, Vector b) { return hn::Div(a, b); }
INFINI_INLINE Vector Swiglu(Vector x, Vector gate) { return hn::Mul(x, Silu(gate)); }

INFINI_INLINE Vector AddScaled(Vector a, Vector b, float alpha) {
  return hn::MulAdd(b, Splat(alpha), a);
}

INFINI_INLINE Vector ClampBetween(Vector x, Vector low, Vector high) {
  return Minimum(Maximum(x, low), high);
}

INFINI_INLINE Vector MultiplyAdd(Vector x, Vector scale, Vector shift, float low, float high) {
  return Clamp(hn::Add(hn::Mul(x, scale), shift), low, high);
}

constexpr Named<ZipKernel> kZip[] = {
    {"add", INFINI_BY_TYPE(Zip, Add)},
    {"add_scaled", INFINI_BY_TYPE(Zip, AddScaled, 2, 1)},
    {"clamp_between", INFINI_BY_TYPE(Zip, ClampBetween, 3)},
    {"div", INFINI_BY_TYPE(Zip, Div)},
    {"maximum", INFINI_BY_TYPE(Zip, Maximum)},
    {"minimum", INFINI_BY_TYPE(Zip, Minimum)},
    {"mul", INFINI_BY_TYPE(Zip, Mul)},
    {"sub", INFINI_BY_TYPE(Zip, Sub)},
    {"swiglu", INFINI_BY_TYPE(Zip, Swiglu)},
    {nullptr, {}},
};

template <typename From, typename To>
void Convert(const void* source, void* target, int64_t count, bool is_far) {
  const auto* input = static_cast<const From*>(source);
  auto* output = static_cast<To*>(target);
  ForEachVector(count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    PrefetchAhead(is_far, input + i, output + i);
    Store(Load(input + i, part), output + i, part);
  });
}

}  // namespace

constinit const ElementwiseKernels kElementwiseKernels{
    kUnary,
    kZip,
    Zip<float, MultiplyAdd, 3, 2>,
    {INFINI_BY_TYPE(Convert, float), INFINI_BY_TYPE(Convert, F16), INFINI_BY_TYPE(Convert, BF16)}};

}  // namespace infini::cpu::INFINI_ISA
