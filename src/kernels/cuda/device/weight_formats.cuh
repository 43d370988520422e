// Reads a row of a StoredWeight in chunks. A chunk is 16 bytes of codes, so the loads of a warp's
// threads coalesce. Each format's Read calls visit(first, values) for the groups of one chunk, in
// which the lanes past the row's end mean nothing.
#pragma once

#include "kernels/cuda/device/aligned.cuh"
#include "kernels/cuda/device/encoded_weights.h"

namespace infini::cuda {

// Every block size is a multiple of it.
inline constexpr int kGroupSize = 8;
// The chunks of so many values in a row are neighbours.
inline constexpr int kLargestBlock = 256;

using Group = Pack<float, kGroupSize>;

INFINI_DEVICE int CountFrom(int64_t first, int64_t depth) {
  return static_cast<int>(Smaller<int64_t>(kGroupSize, depth - first));
}

INFINI_DEVICE const std::uint8_t* BytesAt(Source source, int64_t offset) {
  return static_cast<const std::uint8_t*>(source.data) + offset;
}

// The bytes past `count` are 0.
INFINI_DEVICE Words LoadBytes(const std::uint8_t* bytes, int64_t count = kPackBytes) {
  if (count >= kPackBytes && IsAlignedFor<Words>(bytes))
    return *reinterpret_cast<const Words*>(bytes);
  Words words{};
#pragma unroll
  for (int byte = 0; byte < kPackBytes; ++byte) {
    if (byte < count) words.lanes[byte / 4] |= std::uint32_t{bytes[byte]} << (byte % 4 * 8);
  }
  return words;
}

INFINI_DEVICE int BitsAt(const Words& words, int first, int count) {
  return static_cast<int>(words.lanes[first / 32] >> (first % 32) & ((1U << count) - 1));
}

template <typename T>
struct FloatFormat {
  static constexpr int kChunkValues = kGroupSize;

  template <typename Visit>
  static INFINI_DEVICE void Read(const StoredWeight& weight, int64_t row, int64_t chunk,
                                 Visit visit) {
    const int64_t first = chunk * kChunkValues;
    const int64_t offset = row * weight.pitch + first;
    const int count = CountFrom(first, weight.depth);
    if constexpr (kLanesOf<T> == kGroupSize) {
      const std::uint8_t* bytes = BytesAt(weight.values, offset * int64_t{sizeof(T)});
      visit(first, ToFloats<T>(LoadBytes(bytes, count * int64_t{sizeof(T)})));
    } else {
      visit(first, LoadPack<T, kGroupSize>(weight.values, offset, 1, count));
    }
  }
};

template <int kBits>
struct IntegerFormat {
  static constexpr int kChunkValues = kPackBytes * 8 / kBits;

  template <typename Visit>
  static INFINI_DEVICE void Read(const StoredWeight& weight, int64_t row, int64_t chunk,
                                 Visit visit) {
    const Words codes = LoadBytes(BytesAt(weight.values, row * weight.pitch + chunk * kPackBytes),
                                  weight.pitch - chunk * kPackBytes);
#pragma unroll
    for (int done = 0; done < kChunkValues; done += kGroupSize) {
      const int64_t first = chunk * kChunkValues + done;
      if (first >= weight.depth) continue;
      int64_t block = first;
      TakeRemainder(block, weight.block_size);
      block += row * weight.blocks;
      const float scale = LoadFloats<1>(weight.scales, block, 1, 1).lanes[0];
      const float zero = weight.zeros.data != nullptr
                             ? LoadFloats<1>(weight.zeros, block, 1, 1).lanes[0]
                             : static_cast<float>(1 << (kBits - 1));
      Group values;
#pragma unroll
      for (int lane = 0; lane < kGroupSize; ++lane) {
        const int code = BitsAt(codes, (done + lane) * kBits, kBits);
        values.lanes[lane] = (static_cast<float>(code) - zero) * scale;
      }
      visit(first, values);
    }
  }
};

// The fields of these blocks are described in src/ops/quantization/encodings.cc.
struct GgufBlock {
  INFINI_DEVICE GgufBlock(const StoredWeight& weight, int64_t row, int64_t block)
      : codes(BytesAt(weight.values, (row * weight.blocks + block) * weight.pitch)),
        header(BytesAt(weight.scales, (row * weight.blocks + block) * weight.header_pitch)) {}

  INFINI_DEVICE float HalfAt(int offset) const {
    Half number;
    memcpy(static_cast<void*>(&number), header + offset, sizeof(number));
    return Widen(number);
  }

  const std::uint8_t* codes;
  const std::uint8_t* header;
};

// Visits scale * code_at(i) - minimum, for the 16 values from `first` on.
template <typename Visit, typename CodeAt>
INFINI_DEVICE void VisitRun(Visit visit, int64_t first, float scale, float minimum,
                            CodeAt code_at) {
#pragma unroll
  for (int done = 0; done < kPackBytes; done += kGroupSize) {
    Group values;
#pragma unroll
    for (int lane = 0; lane < kGroupSize; ++lane) {
      values.lanes[lane] = scale * static_cast<float>(code_at(done + lane)) - minimum;
    }
    visit(first + done, values);
  }
}

// Q4_0, Q4_1, Q5_0 and Q5_1.
template <int kBits, bool kHasOffset>
struct NibbleFormat {
  static constexpr int kChunkValues = 32;

  template <typename Visit>
  static INFINI_DEVICE void Read(const StoredWeight& weight, int64_t row, int64_t chunk,
                                 Visit visit) {
    constexpr int kMiddle = kHasOffset ? 0 : 1 << (kBits - 1);
    const GgufBlock block(weight, row, chunk);
    const Words codes = LoadBytes(block.codes);
    const Words fifths = LoadBytes(block.header + (kHasOffset ? 4 : 2), kBits == 5 ? 4 : 0);
    const float scale = block.HalfAt(0);
    const float minimum = kHasOffset ? -block.HalfAt(2) : 0;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      VisitRun(visit, chunk * kChunkValues + half * 16, scale, minimum, [&](int i) {
        return (BitsAt(fifths, half * 16 + i, 1) << 4 | BitsAt(codes, i * 8 + half * 4, 4)) -
               kMiddle;
      });
    }
  }
};

struct Q8Format {
  static constexpr int kChunkValues = 16;

  template <typename Visit>
  static INFINI_DEVICE void Read(const StoredWeight& weight, int64_t row, int64_t chunk,
                                 Visit visit) {
    const GgufBlock block(weight, row, chunk / 2);
    const Words codes = LoadBytes(block.codes + chunk % 2 * kPackBytes);
    VisitRun(visit, chunk * kChunkValues, block.HalfAt(0), 0,
             [&](int i) { return (BitsAt(codes, i * 8, 8) ^ 128) - 128; });
  }
};

// Q4_K and Q5_K.
template <int kBits>
struct EighthsFormat {
  static constexpr int kChunkValues = 32;

  static INFINI_DEVICE float SixBits(const GgufBlock& block, int part, int kind) {
    const int own = block.header[4 + 4 * kind + part % 4];
    return static_cast<float>(part < 4 ? own & 63
                                       : own >> 6 << 4 | (block.header[8 + part] >> 4 * kind & 15));
  }

  template <typename Visit>
  static INFINI_DEVICE void Read(const StoredWeight& weight, int64_t row, int64_t chunk,
                                 Visit visit) {
    const GgufBlock block(weight, row, chunk / 8);
    const auto own = static_cast<int>(chunk % 8);
    const Words codes = LoadBytes(block.codes + (kBits == 5 ? 32 : 0) + own * kPackBytes);
    const Words fifths = LoadBytes(block.codes + own % 2 * kPackBytes, kBits == 5 ? kPackBytes : 0);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int part = own / 2 * 2 + half;
      VisitRun(visit, chunk / 8 * kLargestBlock + part * 32 + own % 2 * 16,
               block.HalfAt(0) * SixBits(block, part, 0), block.HalfAt(2) * SixBits(block, part, 1),
               [&](int i) {
                 return (BitsAt(fifths, i * 8, 8) >> part & 1) << 4 |
                        BitsAt(codes, i * 8 + half * 4, 4);
               });
    }
  }
};

struct Q6Format {
  static constexpr int kChunkValues = 32;

  template <typename Visit>
  static INFINI_DEVICE void Read(const StoredWeight& weight, int64_t row, int64_t chunk,
                                 Visit visit) {
    const GgufBlock block(weight, row, chunk / 8);
    const auto own = static_cast<int>(chunk % 8);
    const Words lows = LoadBytes(block.codes + own * kPackBytes);
    const Words highs = LoadBytes(block.codes + 128 + own / 4 * 32 + own % 2 * kPackBytes);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int first = own / 4 * 128 + half * 64 + own % 4 * 16;
      const auto factor = static_cast<float>(static_cast<std::int8_t>(block.header[first / 16]));
      VisitRun(visit, chunk / 8 * kLargestBlock + first, block.HalfAt(16) * factor, 0, [&](int i) {
        const int high = BitsAt(highs, i * 8, 8) >> (first % 128 / 32 * 2) & 3;
        return (high << 4 | BitsAt(lows, i * 8 + half * 4, 4)) - 32;
      });
    }
  }
};

// Chooses a kernel on the host. It calls visit(Format{}).
template <typename Visit>
void WithFormat(const StoredWeight& weight, Visit visit) {
  switch (weight.format) {
    case WeightFormat::kUint2: return visit(IntegerFormat<2>{});
    case WeightFormat::kUint4: return visit(IntegerFormat<4>{});
    case WeightFormat::kUint8: return visit(IntegerFormat<8>{});
    case WeightFormat::kQ4Plain: return visit(NibbleFormat<4, false>{});
    case WeightFormat::kQ4Offset: return visit(NibbleFormat<4, true>{});
    case WeightFormat::kQ5Plain: return visit(NibbleFormat<5, false>{});
    case WeightFormat::kQ5Offset: return visit(NibbleFormat<5, true>{});
    case WeightFormat::kQ8Plain: return visit(Q8Format{});
    case WeightFormat::kQ4K: return visit(EighthsFormat<4>{});
    case WeightFormat::kQ5K: return visit(EighthsFormat<5>{});
    case WeightFormat::kQ6K: return visit(Q6Format{});
    case WeightFormat::kFloats:
      return WithTunedType(weight.values.type,
                           [&](auto type) { visit(FloatFormat<decltype(type)>{}); });
  }
}

// Adds the products of the first `count` lanes.
INFINI_DEVICE void AddProducts(const Group& a, const Group& b, int count, float& sum) {
#pragma unroll
  for (int lane = 0; lane < kGroupSize; ++lane) {
    if (lane < count) sum += a.lanes[lane] * b.lanes[lane];
  }
}

}  // namespace infini::cuda
