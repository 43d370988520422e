// Conversions between float32 and the integers of quantised models.
#include "kernels/cpu/simd/bytes.h"

namespace infini::cpu::INFINI_ISA {
namespace {

void Quantize(const float* input, QuantizationParameters quantization, uint8_t* output,
              int64_t count) {
  const Encoder encode(quantization);
  ForEachVector(count, [&](int64_t at, auto part) INFINI_INLINE_LAMBDA {
    StoreBytes(encode(hn::Div(Load(input + at, part), Splat(quantization.scale))), output + at,
               part);
  });
}

void Dequantize(const uint8_t* input, QuantizationParameters quantization, float* output,
                int64_t count) {
  const Centerer center(quantization.zero, quantization.is_signed);
  ForEachVector(count, [&](int64_t at, auto part) INFINI_INLINE_LAMBDA {
    Store(hn::Mul(center(LoadBytes(input + at, part)), Splat(quantization.scale)), output + at,
          part);
  });
}

void AddCoded(const uint8_t* a, const uint8_t* b, const QuantizationParameters* parameters,
              uint8_t* output, int64_t count) {
  const Centerer center_a(parameters[0].zero, parameters[0].is_signed);
  const Centerer center_b(parameters[1].zero, parameters[1].is_signed);
  const float a_scale = parameters[0].scale;
  const float b_scale = parameters[1].scale;
  const Encoder encode(parameters[2]);
  const auto sum = [&](int64_t at, auto part) INFINI_INLINE_LAMBDA {
    return hn::MulAdd(center_a(LoadBytes(a + at, part)), Splat(a_scale),
                      hn::Mul(center_b(LoadBytes(b + at, part)), Splat(b_scale)));
  };
  int64_t done = 0;
#ifdef INFINI_HAS_QUAD_ENCODER
  const QuadEncoder encode_four(parameters[2], encode);
  const bool fits_int32 = __builtin_fabsf(a_scale) + __builtin_fabsf(b_scale) < 1e6F;
  for (; fits_int32 && done + 4 * kLanes <= count; done += 4 * kLanes) {
    hn::StoreU(encode_four([&](int index) INFINI_INLINE_LAMBDA {
                 return sum(done + index * kLanes, Whole{});
               }),
               QuadEncoder::Tag(), output + done);
  }
#endif
  ForEachVector(count - done, [&](int64_t at, auto part) INFINI_INLINE_LAMBDA {
    StoreBytes(encode(sum(done + at, part)), output + done + at, part);
  });
}

template <typename Value>
void Recode(const uint8_t* input, uint8_t flip, Value* output, int64_t count) {
  INFINI_VECTORIZE
  for (int64_t index = 0; index < count; ++index) {
    output[index] = static_cast<Value>(input[index] ^ flip);
  }
}

template <typename Value>
int32_t SumWords(const float* words, int64_t count) {
  const auto* values = reinterpret_cast<const Value*>(words);
  const int64_t length = count * static_cast<int64_t>(sizeof(float) / sizeof(Value));
  uint32_t sum = 0;
  _Pragma("omp simd reduction(+ : sum)") for (int64_t index = 0; index < length; ++index) {
    sum += static_cast<uint32_t>(values[index]);
  }
  return static_cast<int32_t>(sum);
}

}  // namespace

constinit const IntegerKernels kIntegerKernels{Quantize,         Dequantize,       AddCoded,
                                               Recode<uint8_t>,  Recode<uint16_t>, SumWords<int8_t>,
                                               SumWords<int16_t>};

}  // namespace infini::cpu::INFINI_ISA
