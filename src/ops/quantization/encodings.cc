// The table of weight encodings. Each function gives one value of a group.
#include "infini/ops/schemas/encodings.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/format.h"
#include "infini/rt/half.h"
#include "ops/host/storage_types.h"

namespace infini::ops {
namespace encodings {
namespace {

using Bytes = const uint8_t*;

template <typename T>
T FieldAt(Bytes bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

float HalfAt(Bytes bytes) { return FieldAt<rt::Float16>(bytes).ToFloat(); }
float SignedAt(Bytes bytes) { return FieldAt<int8_t>(bytes); }
float Real(int number) { return static_cast<float>(number); }

// Codes of `bits` fill the low bits of `width` bytes, then the next bits of the same bytes, and
// so on, before the next `width` bytes.
int Code(Bytes bytes, int bits, int width, int index) {
  const int per_run = width * 8 / bits;
  const int byte = bytes[index / per_run * width + index % width];
  return byte >> (index % per_run / width * bits) & ((1 << bits) - 1);
}

float PlainFloat32(Bytes b, int /*i*/) { return FieldAt<float>(b); }
float PlainFloat16(Bytes b, int /*i*/) { return HalfAt(b); }
float PlainBFloat16(Bytes b, int /*i*/) { return FieldAt<rt::BFloat16>(b).ToFloat(); }
float PlainInt8(Bytes b, int /*i*/) { return SignedAt(b); }

// Those of less than a byte share one, from its low bits up, as in ONNX.
template <int kBits>
float Unsigned(Bytes b, int i) {
  return Real(b[0] >> (i * kBits) & ((1 << kBits) - 1));
}

// GGUF's formats follow. Each comment lists a block's fields with their bytes, and a scale or an
// offset of 2 bytes is a float16.

// Fifth bits 4, low bits 16.
int FiveBits(Bytes bytes, int i) { return Code(bytes, 1, 1, i) << 4 | Code(bytes + 4, 4, 16, i); }

// Scale 2, maybe offset 2, codes.
float Q1Plain(Bytes b, int i) { return Code(b + 2, 1, 1, i) != 0 ? HalfAt(b) : -HalfAt(b); }
float Q2Plain(Bytes b, int i) { return HalfAt(b) * Real(Code(b + 2, 2, 1, i) - 1); }
int Q4Code(Bytes b, int i) { return Code(b + 2, 4, 16, i); }
int Q5Code(Bytes b, int i) { return FiveBits(b + 2, i); }
int Q8Code(Bytes b, int i) { return b[2 + i] ^ 128; }
float Q4Plain(Bytes b, int i) { return HalfAt(b) * Real(Q4Code(b, i) - 8); }
float Q5Plain(Bytes b, int i) { return HalfAt(b) * Real(Q5Code(b, i) - 16); }
float Q8Plain(Bytes b, int i) { return HalfAt(b) * Real(Q8Code(b, i) - 128); }
float Q4Offset(Bytes b, int i) { return HalfAt(b) * Real(Code(b + 4, 4, 16, i)) + HalfAt(b + 2); }
float Q5Offset(Bytes b, int i) { return HalfAt(b) * Real(FiveBits(b + 4, i)) + HalfAt(b + 2); }

// Scale 2, an unused sum 2, codes 32.
float Q8Summed(Bytes b, int i) { return HalfAt(b) * SignedAt(b + 4 + i); }

// A float32 scale 4, codes 256, unused sums 32.
float Q8K(Bytes b, int i) { return FieldAt<float>(b) * SignedAt(b + 4 + i); }

// A scale and a minimum for every 16 values 16, codes 64, scale of scales 2, scale of minima 2.
float Q2K(Bytes b, int i) {
  const int both = b[i / 16];
  return HalfAt(b + 80) * Real(both & 15) * Real(Code(b + 16, 2, 32, i)) -
         HalfAt(b + 82) * Real(both >> 4);
}

// Third bits 32, low bits 64, low bits of the scales 8, their high bits 4, scale of scales 2.
float Q3K(Bytes b, int i) {
  const int scale = Code(b + 104, 2, 4, i / 16) << 4 | Code(b + 96, 4, 8, i / 16);
  const int code = Code(b, 1, 32, i) << 2 | Code(b + 32, 2, 32, i);
  return HalfAt(b + 108) * Real(scale - 32) * Real(code - 4);
}

// Scale of scales 2, scale of minima 2, eight scales and eight minima of 6 bits 12. Four of each
// kind have a byte, whose top bits belong to the other four.
int SixBits(Bytes b, int part, int kind) {
  const int own = b[4 + 4 * kind + part % 4];
  return part < 4 ? own & 63 : own >> 6 << 4 | (b[8 + part] >> 4 * kind & 15);
}

float ScaledInEighths(Bytes b, int i, int code) {
  return HalfAt(b) * Real(SixBits(b, i / 32, 0)) * Real(code) -
         HalfAt(b + 2) * Real(SixBits(b, i / 32, 1));
}

// Those 16, maybe fifth bits 32, low bits 128.
int Q4KCode(Bytes b, int i) { return Code(b + 16, 4, 32, i); }
int Q5KCode(Bytes b, int i) { return Code(b + 16, 1, 32, i) << 4 | Code(b + 48, 4, 32, i); }
float Q4K(Bytes b, int i) { return ScaledInEighths(b, i, Q4KCode(b, i)); }
float Q5K(Bytes b, int i) { return ScaledInEighths(b, i, Q5KCode(b, i)); }

// Low bits 128, high bits 64, scales 16, scale of scales 2.
int Q6KCode(Bytes b, int i) { return Code(b + 128, 2, 32, i) << 4 | Code(b, 4, 64, i); }
float Q6K(Bytes b, int i) {
  return HalfAt(b + 208) * SignedAt(b + 192 + i / 16) * Real(Q6KCode(b, i) - 32);
}

using CodeAt = int (*)(Bytes, int);

// Flattened, so that the divisions in Code become shifts.
template <CodeAt kCode, int kCount>
[[gnu::flatten]] void SplitCodes(Bytes b, IntegerGroup& parts) {
  for (int i = 0; i < kCount; ++i) {
    parts.codes[i] = static_cast<uint8_t>(kCode(b, i));
  }
}

template <CodeAt kCode>
void SplitPlain(Bytes b, IntegerGroup& parts) {
  parts.scale = FieldAt<uint16_t>(b);
  SplitCodes<kCode, 32>(b, parts);
}

template <CodeAt kCode>
void SplitOffset(Bytes b, IntegerGroup& parts) {
  constexpr uint16_t kSign = 0x8000;
  parts.scale = FieldAt<uint16_t>(b);
  parts.minimum = FieldAt<uint16_t>(b + 2) ^ kSign;
  SplitCodes<kCode, 32>(b + 2, parts);
}

template <CodeAt kCode>
void SplitEighths(Bytes b, IntegerGroup& parts) {
  parts.scale = FieldAt<uint16_t>(b);
  parts.minimum = FieldAt<uint16_t>(b + 2);
  for (int part = 0; part < 8; ++part) {
    parts.scale_factors[part] = static_cast<int8_t>(SixBits(b, part, 0));
    parts.minimum_factors[part] = static_cast<int8_t>(SixBits(b, part, 1));
  }
  SplitCodes<kCode, 256>(b, parts);
}

void SplitQ6K(Bytes b, IntegerGroup& parts) {
  parts.scale = FieldAt<uint16_t>(b + 208);
  std::memcpy(parts.scale_factors, b + 192, sizeof(parts.scale_factors));
  SplitCodes<Q6KCode, 256>(b, parts);
}

constexpr std::array<float, 16> kUnevenLevels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                 1,    13,   25,  38,  53,  69,  89,  113};

// Scale 2, codes 16.
float Iq4Nl(Bytes b, int i) { return HalfAt(b) * kUnevenLevels[Code(b + 2, 4, 16, i)]; }

// Scale of scales 2, high bits of the scales 2, their low bits 4, codes 128.
float Iq4Xs(Bytes b, int i) {
  const int scale = Code(b + 2, 2, 1, i / 32) << 4 | Code(b + 4, 4, 1, i / 32);
  return HalfAt(b) * Real(scale - 32) * kUnevenLevels[Code(b + 8, 4, 16, i)];
}

// Runs of 32, 16 and 4 bytes, scale 2. A byte is a fraction of 256, and holds its digits in base 3.
float Tq1(Bytes b, int i) {
  const auto digit = [&](int start, int width, int index) {
    constexpr std::array kPowers = {1, 3, 9, 27, 81};
    return b[start + index % width] * kPowers[index / width] % 256 * 3 / 256;
  };
  if (i < 160) return HalfAt(b + 52) * Real(digit(0, 32, i) - 1);
  return HalfAt(b + 52) * Real((i < 240 ? digit(32, 16, i - 160) : digit(48, 4, i - 240)) - 1);
}

// Codes 64, scale 2.
float Tq2(Bytes b, int i) { return HalfAt(b + 64) * Real(Code(b, 2, 32, i) - 1); }

// These formats have only one zero.
float Float4(int code) {
  const double value = DecodeStorageFloat(DataType::kFloat4E2M1FN, static_cast<uint8_t>(code));
  return value != 0 ? static_cast<float>(value) : 0;
}

float PlainFloat4(Bytes b, int i) { return Float4(Code(b, 4, 1, i)); }

// A biased power of two 1, codes 16.
float Mxfp4(Bytes b, int i) { return std::ldexp(Float4(Code(b + 1, 4, 16, i)), b[0] - 127); }

// An unsigned float8 scale for every 16 values 4, codes 32. The code of NaN stands for 0.
float Nvfp4(Bytes b, int i) {
  const int exponent = b[i / 16] >> 3 & 15;
  const int steps = (b[i / 16] & 7) + (exponent > 0 ? 8 : 0);
  const float scale = b[i / 16] == 127 ? 0 : std::ldexp(Real(steps), std::max(exponent, 1) - 10);
  return scale * Float4(Code(b + 4, 4, 8, i));
}

constexpr DataType kBytes = DataType::kUInt8;
using enum Encoding::Scaling;

constexpr auto kTable = std::to_array<Encoding>({
    {"float32", DataType::kFloat32, 1, 1, PlainFloat32},
    {"float16", DataType::kFloat16, 1, 1, PlainFloat16},
    {"bfloat16", DataType::kBFloat16, 1, 1, PlainBFloat16},
    {"int8", DataType::kInt8, 1, 1, PlainInt8, kPerRow},
    {"uint8", kBytes, 1, 1, Unsigned<8>, kPerBlock, 128},
    {"uint4", kBytes, 2, 1, Unsigned<4>, kPerBlock, 8},
    {"uint2", kBytes, 4, 1, Unsigned<2>, kPerBlock, 2},
    {"mxfp4", kBytes, 2, 1, PlainFloat4, kPerBlock, 0, true},
    {"gguf:q1_0", kBytes, 128, 18, Q1Plain},
    {"gguf:q2_0", kBytes, 64, 18, Q2Plain},
    {"gguf:q4_0", kBytes, 32, 18, Q4Plain, kNone, 0, false, SplitPlain<Q4Code>},
    {"gguf:q4_1", kBytes, 32, 20, Q4Offset, kNone, 0, false, SplitOffset<Q4Code>},
    {"gguf:q5_0", kBytes, 32, 22, Q5Plain, kNone, 0, false, SplitPlain<Q5Code>},
    {"gguf:q5_1", kBytes, 32, 24, Q5Offset, kNone, 0, false, SplitOffset<Q5Code>},
    {"gguf:q8_0", kBytes, 32, 34, Q8Plain, kNone, 0, false, SplitPlain<Q8Code>},
    {"gguf:q8_1", kBytes, 32, 36, Q8Summed},
    {"gguf:q2_k", kBytes, 256, 84, Q2K},
    {"gguf:q3_k", kBytes, 256, 110, Q3K},
    {"gguf:q4_k", kBytes, 256, 144, Q4K, kNone, 0, false, SplitEighths<Q4KCode>},
    {"gguf:q5_k", kBytes, 256, 176, Q5K, kNone, 0, false, SplitEighths<Q5KCode>},
    {"gguf:q6_k", kBytes, 256, 210, Q6K, kNone, 0, false, SplitQ6K},
    {"gguf:q8_k", kBytes, 256, 292, Q8K},
    {"gguf:iq4_nl", kBytes, 32, 18, Iq4Nl},
    {"gguf:iq4_xs", kBytes, 256, 136, Iq4Xs},
    {"gguf:tq1_0", kBytes, 256, 54, Tq1},
    {"gguf:tq2_0", kBytes, 256, 66, Tq2},
    {"gguf:mxfp4", kBytes, 32, 17, Mxfp4},
    {"gguf:nvfp4", kBytes, 64, 36, Nvfp4},
});

static_assert(std::ranges::all_of(kTable, [](const Encoding& encoding) {
  return Encoding::kMaxGroupValues % encoding.group_values == 0 &&
         encoding.group_elements <= Encoding::kMaxGroupBytes;
}));

}  // namespace
}  // namespace encodings

const Encoding& FindEncoding(std::string_view name) {
  const auto* found = std::ranges::find(encodings::kTable, name, &Encoding::name);
  if (found != encodings::kTable.end()) return *found;
  Fail(Error::Kind::kNotSupported, "the encoding \"{}\" is not supported; quantise to one of {}",
       name, Join(encodings::kTable, [](const Encoding& encoding) { return encoding.name; }));
}

const Encoding* EncodingOf(const Attributes& attributes) {
  if (attributes.Find("encoding") == nullptr) return nullptr;
  const std::string& name = attributes.GetString("encoding");
  return name.empty() ? nullptr : &FindEncoding(name);
}

}  // namespace infini::ops
