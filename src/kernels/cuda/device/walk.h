// How a kernel finds its operands. Like every .h file here, this is plain C++ that the host fills
// in.
#pragma once

#include <cstdint>

#include "infini/rt/data_type.h"

namespace infini::cuda {

using rt::DataType;
using std::int64_t;

inline constexpr int kMaxAxes = 12;
inline constexpr int kMaxOperands = 4;
// The widest access to memory.
inline constexpr int kPackBytes = 16;

inline bool IsPackAligned(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer) % kPackBytes == 0;
}

// Divides by a multiplication and a shift, while both numbers are below 2^31.
struct Divisor {
  Divisor() = default;
  explicit Divisor(int64_t divisor) : value(divisor > 0 ? divisor : 1) {
    if (value >> 31 != 0) return;
    while (int64_t{1} << shift < value) {
      ++shift;
    }
    multiplier = static_cast<std::uint32_t>((((int64_t{1} << shift) - value) << 32) / value + 1);
  }

  int64_t value = 1;
  std::uint32_t multiplier = 1;
  std::uint32_t shift = 0;
};

// Several layouts of one shape, as `count` places. A place is a pack of neighbours along the
// innermost axis, or what is left at that axis's end.
struct Walk {
  struct Axis {
    Divisor size;
    int64_t strides[kMaxOperands];
  };

  int64_t count;
  int lanes;                    // The elements of a whole pack.
  int64_t run_length;           // Those of the innermost axis.
  int64_t steps[kMaxOperands];  // Between the elements of a pack.
  int rank;
  Axis axes[kMaxAxes];  // The innermost comes first, and counts packs.
};

// The rows of several layouts along one axis.
struct Rows {
  Walk starts;
  int64_t length;
  int64_t steps[kMaxOperands];  // Along a row.
};

struct Source {
  const void* data;
  DataType type;
};

struct Target {
  void* data;
  DataType type;
};

// The types that have kernels of their own, and are computed in float32. The others share slower
// ones, which compute in 64 bits.
constexpr bool IsTuned(DataType type) { return type == DataType::kFloat32 || rt::IsHalf(type); }

constexpr int LanesOf(DataType type) { return kPackBytes / static_cast<int>(rt::SizeOf(type)); }

}  // namespace infini::cuda
