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
  const Decoder decode(quantization);
  ForEachVector(count, [&](int64_t at, auto part) INFINI_INLINE_LAMBDA {
    Store(decode(LoadBytes(input + at, part)), output + at, part);
  });
}

void AddCoded(const uint8_t* a, const uint8_t* b, const QuantizationParameters* parameters,
              uint8_t* output, int64_t count) {
  const Decoder decode_a(parameters[0]);
  const Decoder decode_b(parameters[1]);
  const Encoder encode(parameters[2]);
  ForEachVector(count, [&](int64_t at, auto part) INFINI_INLINE_LAMBDA {
    const Vector sum =
        hn::Add(decode_a(LoadBytes(a + at, part)), decode_b(LoadBytes(b + at, part)));
    StoreBytes(encode(sum), output + at, part);
  });
}

}  // namespace

constinit const IntegerKernels kIntegerKernels{Quantize, Dequantize, AddCoded};

}  // namespace infini::cpu::INFINI_ISA
