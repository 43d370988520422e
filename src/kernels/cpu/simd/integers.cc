// Conversions between float32 and the integers of quantised models.
#include "kernels/cpu/simd/bytes.h"

namespace infini::cpu::INFINI_ISA {
namespace {

// The remainder goes through a copy that is a whole vector.
template <typename From, typename To, void (*kConvert)(const From*, To*)>
void ConvertAll(const void* source, void* target, int64_t count) {
  const auto* input = static_cast<const From*>(source);
  auto* output = static_cast<To*>(target);
  int64_t done = 0;
  for (; done + kLanes <= count; done += kLanes) {
    kConvert(input + done, output + done);
  }
  const auto left = static_cast<size_t>(count) % kLanes;
  if (left == 0) return;
  From rest[kLanes] = {};
  To results[kLanes];
  __builtin_memcpy(rest, input + done, left * sizeof(From));
  kConvert(rest, results);
  __builtin_memcpy(output + done, results, left * sizeof(To));
}

template <typename Integer>
INFINI_INLINE void IntegersToFloats(const Integer* input, float* output) {
  const auto integers = hn::LoadU(hn::Rebind<Integer, Tag>(), input);
  if constexpr (sizeof(Integer) == sizeof(float)) {
    Store(hn::ConvertTo(kTag, integers), output);
  } else {
    Store(hn::ConvertTo(kTag, hn::PromoteTo(IntTag(), integers)), output);
  }
}

// Highway's conversion truncates and saturates, but leaves NaN open.
template <typename Integer>
INFINI_INLINE void FloatsToIntegers(const float* input, Integer* output) {
  const hn::Rebind<Integer, Tag> tag;
  const Vector x = Load(input);
  const Vector numbers = hn::IfThenElseZero(hn::Eq(x, x), x);
  if constexpr (sizeof(Integer) == sizeof(float)) {
    hn::StoreU(hn::ConvertTo(tag, numbers), tag, output);
  } else {
    const Vector bounded = Clamp(numbers, hwy::LimitsMin<Integer>(), hwy::LimitsMax<Integer>());
    hn::StoreU(hn::DemoteTo(tag, hn::ConvertTo(IntTag(), bounded)), tag, output);
  }
}

template <typename Integer>
constexpr IntegerConversion ConversionOf() {
  return {ConvertAll<Integer, float, IntegersToFloats<Integer>>,
          ConvertAll<float, Integer, FloatsToIntegers<Integer>>};
}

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

constinit const IntegerKernels kIntegerKernels{ConversionOf<int8_t>(),
                                               ConversionOf<uint8_t>(),
                                               ConversionOf<int32_t>(),
                                               Quantize,
                                               Dequantize,
                                               AddCoded};

}  // namespace infini::cpu::INFINI_ISA
