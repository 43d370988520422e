// Copies between two-dimensional layouts: rows, fills, transposes and any other strides.
#include "kernels/cpu/simd/vector.h"

namespace infini::cpu::INFINI_ISA {
namespace {

// The bytes that one instruction moves.
constexpr int64_t kMoveBytes = kLanes < 4 ? 16 : kLanes * sizeof(float);

// For `bytes` from kPiece to twice that.
template <int64_t kPiece>
INFINI_INLINE void CopyBothEnds(const char* source, char* target, int64_t bytes) {
  __builtin_memcpy(target, source, kPiece);
  __builtin_memcpy(target + bytes - kPiece, source + bytes - kPiece, kPiece);
}

INFINI_INLINE void MoveOnce(const char* source, char* target) {
#if HWY_TARGET == HWY_SCALAR
  __builtin_memcpy(target, source, kMoveBytes);
#else
  const hn::ScalableTag<uint8_t> bytes;
  hn::StoreU(hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(source)), bytes,
             reinterpret_cast<uint8_t*>(target));
#endif
}

// Pitches count bytes. A short row takes two overlapping pieces.
template <int64_t kPiece = kMoveBytes>
void CopyByteRows(const char* source, int64_t source_pitch, char* target, int64_t target_pitch,
                  int64_t rows, int64_t bytes, bool is_far) {
  if constexpr (kPiece > 1) {
    if (bytes < kPiece)
      return CopyByteRows<kPiece / 2>(source, source_pitch, target, target_pitch, rows, bytes,
                                      false);
  }
  for (int64_t row = 0; row < rows; ++row) {
    const char* from = source + row * source_pitch;
    char* to = target + row * target_pitch;
    if constexpr (kPiece < kMoveBytes) {
      CopyBothEnds<kPiece>(from, to, bytes);
    } else {
      MoveOnce(from, to);
      // From here on, stores are aligned.
      int64_t done = kPiece - static_cast<int64_t>(reinterpret_cast<uintptr_t>(to) % kPiece);
      for (; done + 2 * kPiece <= bytes; done += 2 * kPiece) {
        PrefetchAhead(is_far, from + done, to + done);
        MoveOnce(from + done, to + done);
        MoveOnce(from + done + kPiece, to + done + kPiece);
      }
      if (done + kPiece < bytes) MoveOnce(from + done, to + done);
      MoveOnce(from + bytes - kPiece, to + bytes - kPiece);
    }
  }
}

template <typename Word>
struct Sides {
  const Word* source;
  int64_t source_pitch;
  int64_t source_step;
  Word* target;
  int64_t target_pitch;
  int64_t target_step;
  int64_t rows;
  int64_t columns;

  INFINI_INLINE Sides Swapped() const {
    return {source, source_step, source_pitch, target, target_step, target_pitch, columns, rows};
  }

  INFINI_INLINE Sides FromRow(int64_t row) const {
    Sides rest = *this;
    rest.source += row * source_pitch;
    rest.target += row * target_pitch;
    rest.rows -= row;
    return rest;
  }
};

template <typename Word>
void CopyOneByOne(Sides<Word> sides) {
  if (sides.columns < 8 && sides.rows > sides.columns) sides = sides.Swapped();
  for (int64_t row = 0; row < sides.rows; ++row) {
    const Word* from = sides.source + row * sides.source_pitch;
    Word* to = sides.target + row * sides.target_pitch;
#pragma GCC unroll 4
    for (int64_t i = 0; i < sides.columns; ++i) {
      to[i * sides.target_step] = from[i * sides.source_step];
    }
  }
}

// The functions from here on are for a target whose rows are contiguous.

template <typename Word>
void FillRows(const Sides<Word> sides) {
  const hn::ScalableTag<Word> tag;
  constexpr int64_t kWords = hn::MaxLanes(tag);
  const auto value_of = [&](int64_t row) INFINI_INLINE_LAMBDA {
    return hn::Set(tag, sides.source[row * sides.source_pitch]);
  };
  if (sides.columns < kWords) {
    // Without gaps, a store may run on into the rows that are written next.
    int64_t row = 0;
    if (sides.target_pitch == sides.columns) {
      for (; (sides.rows - row) * sides.columns >= kWords; ++row) {
        hn::StoreU(value_of(row), tag, sides.target + row * sides.columns);
      }
    }
    if (row < sides.rows) CopyOneByOne(sides.FromRow(row));
    return;
  }
  for (int64_t row = 0; row < sides.rows; ++row) {
    const auto value = value_of(row);
    Word* to = sides.target + row * sides.target_pitch;
#pragma GCC unroll 2
    for (int64_t done = 0; done + kWords < sides.columns; done += kWords) {
      hn::StoreU(value, tag, to + done);
    }
    hn::StoreU(value, tag, to + sides.columns - kWords);
  }
}

template <int64_t kStep, typename Word>
void CopyWithStep(const Sides<Word> sides) {
  for (int64_t row = 0; row < sides.rows; ++row) {
    const Word* from = sides.source + row * sides.source_pitch;
    Word* to = sides.target + row * sides.target_pitch;
    INFINI_VECTORIZE
    for (int64_t i = 0; i < sides.columns; ++i) {
      to[i] = from[i * kStep];
    }
  }
}

// A few planes become pixels.
template <int kPlanes, typename Word>
void Interleave(const Sides<Word> sides) {
  INFINI_VECTORIZE
  for (int64_t pixel = 0; pixel < sides.rows; ++pixel) {
    INFINI_UNROLL
    for (int plane = 0; plane < kPlanes; ++plane) {
      sides.target[pixel * kPlanes + plane] = sides.source[plane * sides.source_step + pixel];
    }
  }
}

template <int kPlanes, typename Word>
void Deinterleave(const Sides<Word> sides) {
  INFINI_VECTORIZE
  for (int64_t pixel = 0; pixel < sides.columns; ++pixel) {
    INFINI_UNROLL
    for (int plane = 0; plane < kPlanes; ++plane) {
      sides.target[plane * sides.target_pitch + pixel] = sides.source[pixel * kPlanes + plane];
    }
  }
}

#if HWY_TARGET != HWY_SCALAR

// Transposes squares of 16 bytes by 16 bytes, kSquares of them side by side in the target.
template <typename Word, int kSquares>
struct Squares {
  static constexpr int64_t kRows = 16 / sizeof(Word);
  static constexpr int64_t kColumns = kSquares * kRows;

  static INFINI_INLINE void Transpose(const Word* source, int64_t source_step, Word* target,
                                      int64_t target_pitch) {
    const hn::FixedTag<Word, kColumns> tag;
    const hn::FixedTag<Word, kRows> square;
    hn::Vec<decltype(tag)> lines[kRows];
    INFINI_UNROLL
    for (int64_t i = 0; i < kRows; ++i) {
      const auto low = hn::LoadU(square, source + i * source_step);
      if constexpr (kSquares == 1) {
        lines[i] = low;
      } else {
        lines[i] = hn::Combine(tag, hn::LoadU(square, source + (kRows + i) * source_step), low);
      }
    }
    INFINI_UNROLL
    for (int64_t round = 1; round < kRows; round *= 2) {
      hn::Vec<decltype(tag)> mixed[kRows];
      INFINI_UNROLL
      for (int64_t i = 0; i < kRows / 2; ++i) {
        mixed[2 * i] = hn::InterleaveLower(tag, lines[i], lines[i + kRows / 2]);
        mixed[2 * i + 1] = hn::InterleaveUpper(tag, lines[i], lines[i + kRows / 2]);
      }
      INFINI_UNROLL
      for (int64_t i = 0; i < kRows; ++i) {
        lines[i] = mixed[i];
      }
    }
    INFINI_UNROLL
    for (int64_t i = 0; i < kRows; ++i) {
      hn::StoreU(lines[i], tag, target + i * target_pitch);
    }
  }
};

// In patches that use whole cache lines on both sides. The last tiles step back to end with the
// block.
template <typename Tile, typename Word>
void TransposeTiles(const Sides<Word> sides) {
  constexpr int64_t kPatchRows = 64 / sizeof(Word);
  constexpr int64_t kPatchColumns = 256;
  const int64_t last_row = sides.rows - Tile::kRows;
  const int64_t last_column = sides.columns - Tile::kColumns;
  for (int64_t left = 0; left < sides.columns; left += kPatchColumns) {
    const int64_t right = HWY_MIN(left + kPatchColumns, sides.columns);
    for (int64_t top = 0; top < sides.rows; top += kPatchRows) {
      const int64_t bottom = HWY_MIN(top + kPatchRows, sides.rows);
      for (int64_t x = left; x < right; x += Tile::kColumns) {
        const int64_t column = HWY_MIN(x, last_column);
        for (int64_t y = top; y < bottom; y += Tile::kRows) {
          const int64_t row = HWY_MIN(y, last_row);
          Tile::Transpose(sides.source + column * sides.source_step + row, sides.source_step,
                          sides.target + row * sides.target_pitch + column, sides.target_pitch);
        }
      }
    }
  }
}

#endif

// For a source whose columns are contiguous.
template <typename Word>
void TransposeWords(const Sides<Word>& sides) {
  if (sides.target_pitch == sides.columns) {
    if (sides.columns == 2) return Interleave<2>(sides);
    if (sides.columns == 3) return Interleave<3>(sides);
    if (sizeof(Word) < 4 && sides.columns == 4) return Interleave<4>(sides);
  }
  if (sides.source_step == sides.rows) {
    if (sides.rows == 2) return Deinterleave<2>(sides);
    if (sides.rows == 3) return Deinterleave<3>(sides);
    if (sizeof(Word) < 4 && sides.rows == 4) return Deinterleave<4>(sides);
  }
#if HWY_TARGET != HWY_SCALAR
  using Narrow = Squares<Word, 1>;
  using Wide = Squares<Word, (kLanes > 4 && sizeof(Word) > 1 ? 2 : 1)>;
  if (sides.rows >= Narrow::kRows) {
    if (sides.columns >= Wide::kColumns) return TransposeTiles<Wide>(sides);
    if (sides.columns >= Narrow::kColumns) return TransposeTiles<Narrow>(sides);
  }
#endif
  CopyOneByOne(sides);
}

template <typename Word>
void CopyWords(const CopyBlock& block) {
  Sides<Word> sides{static_cast<const Word*>(block.source),
                    block.source_pitch,
                    block.source_step,
                    static_cast<Word*>(block.target),
                    block.target_pitch,
                    block.target_step,
                    block.rows,
                    block.columns};
  if (sides.rows == 0 || sides.columns == 0) return;
  if (sides.columns == 1 || (sides.target_step != 1 && sides.target_pitch == 1 && sides.rows > 1))
    sides = sides.Swapped();
  if (sides.target_step != 1) return CopyOneByOne(sides);
  if (sides.target_pitch == sides.columns &&
      sides.source_pitch == sides.columns * sides.source_step) {
    sides.columns *= sides.rows;
    sides.rows = 1;
  }

  constexpr int64_t kSize = sizeof(Word);
  if (sides.source_step == 1) {
    return CopyByteRows(reinterpret_cast<const char*>(sides.source), sides.source_pitch * kSize,
                        reinterpret_cast<char*>(sides.target), sides.target_pitch * kSize,
                        sides.rows, sides.columns * kSize, block.is_far);
  }
  if (sides.source_step == 0) return FillRows(sides);
  if (sides.source_pitch == 1 && sides.rows > 1) return TransposeWords(sides);
  if (sides.source_step == 2) return CopyWithStep<2>(sides);
  if (sides.source_step == -1) return CopyWithStep<-1>(sides);
  CopyOneByOne(sides);
}

}  // namespace

constinit const CopyKernels kCopyKernels{
    {CopyWords<uint8_t>, CopyWords<uint16_t>, CopyWords<uint32_t>, CopyWords<uint64_t>}};

}  // namespace infini::cpu::INFINI_ISA
