// The AMX tile's own logic, on a plain model of the instructions. So it runs on any CPU.
#include <array>
#include <bit>
#include <cstring>

#include "support/arrays.h"

#define INFINI_ISA modelled
#include "kernels/cpu/simd/amx.h"

namespace infini::test {
namespace {

using Bytes = std::array<uint8_t, 4>;

int32_t DotOfBytes(float unsigned_word, float signed_word) {
  int32_t sum = 0;
  for (size_t index = 0; index < 4; ++index) {
    sum += std::bit_cast<Bytes>(unsigned_word)[index] *
           static_cast<int8_t>(std::bit_cast<Bytes>(signed_word)[index]);
  }
  return sum;
}

// tileloadd, tilestored and tdpbusd, on registers of 16 rows of 16 words.
struct ModelledUnit {
  using Register = std::array<std::array<float, 16>, 16>;
  static inline std::array<Register, 8> registers;

  template <int kRegister>
  static void Load(const float* source, int64_t pitch) {
    for (auto& row : registers[kRegister]) {
      std::memcpy(row.data(), source + (&row - registers[kRegister].data()) * pitch, sizeof(row));
    }
  }

  template <int kRegister>
  static void Store(float* target, int64_t pitch) {
    for (auto& row : registers[kRegister]) {
      std::memcpy(target + (&row - registers[kRegister].data()) * pitch, row.data(), sizeof(row));
    }
  }

  template <int kSum, int kA, int kB>
  static void Multiply() {
    static_assert(kSum != kA && kSum != kB && kA != kB);
    for (size_t row = 0; row < 16; ++row) {
      for (size_t column = 0; column < 16; ++column) {
        auto sum = std::bit_cast<int32_t>(registers[kSum][row][column]);
        for (size_t k = 0; k < 16; ++k) {
          sum += DotOfBytes(registers[kA][row][k], registers[kB][k][column]);
        }
        registers[kSum][row][column] = std::bit_cast<float>(sum);
      }
    }
  }
};

std::vector<float> RandomWords(int64_t count) {
  std::vector<float> words(count);
  for (float& word : words) {
    word = std::bit_cast<float>(static_cast<int32_t>(RandomInt(-1'000'000'000, 1'000'000'000)));
  }
  return words;
}

void CheckAmxTile(int64_t row_count, const std::vector<cpu::Segment>& segments, bool is_even) {
  using Tile = cpu::modelled::AmxTile<ModelledUnit>;
  constexpr int64_t kPitch = 200;
  cpu::GemmStrip strip{};
  strip.segments = segments.data();
  strip.segment_count = std::ssize(segments);
  strip.columns = RandomInt(1, 64);
  const int64_t width = (strip.columns + 15) / 16 * 16;
  std::vector<int64_t> offsets;
  for (const cpu::Segment& segment : segments) {
    for (int64_t k = 0; k < segment.depth; ++k) {
      offsets.push_back(segment.offset + k);
    }
  }
  const std::vector<float> a = RandomWords(row_count * kPitch);
  const std::vector<float> panel = RandomWords(std::ssize(offsets) * width);
  const std::vector<float> starts = RandomWords(width);
  strip.panel = panel.data();
  std::vector<const float*> rows(row_count);
  for (int64_t row = 0; row < row_count; ++row) {
    rows[row] = &a[(is_even ? row : RandomInt(0, row_count - 1)) * kPitch];
  }

  std::vector<float> sums(Tile::kSide * Tile::kSumsPitch);
  strip.rows = rows.data();
  Tile::Sum(strip, 0, row_count, nullptr, starts.data(), sums.data());
  for (int64_t row = 0; row < row_count; ++row) {
    for (int64_t column = 0; column < strip.columns; ++column) {
      auto expected = std::bit_cast<int32_t>(starts[column]);
      for (int64_t k = 0; k < std::ssize(offsets); ++k) {
        expected += DotOfBytes(rows[row][offsets[k]], panel[k * width + column]);
      }
      ASSERT_EQ(std::bit_cast<int32_t>(sums[row * Tile::kSumsPitch + column]), expected);
    }
  }
}

TEST(Amx, SumsAnyRowsAndSegments) {
  const std::vector<std::vector<cpu::Segment>> forms = {
      {}, {{0, 1}}, {{3, 32}}, {{0, 35}}, {{0, 7}, {20, 7}, {40, 7}}, {{0, 24}, {100, 40}}};
  for (const std::vector<cpu::Segment>& segments : forms) {
    CheckAmxTile(16, segments, true);
    CheckAmxTile(16, segments, false);
    CheckAmxTile(RandomInt(1, 15), segments, true);
  }
}

}  // namespace
}  // namespace infini::test
