// Launching a kernel, and what the threads of a warp or a block do together.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cassert>

#include "infini/ops/finding.h"
#include "kernels/cuda/device/runtime.h"
#include "kernels/cuda/device/walk.h"

#define INFINI_DEVICE __device__ __forceinline__

namespace infini::cuda {

inline constexpr int kWarpSize = INFINI_WARP_SIZE;
inline constexpr int kBlockSize = 256;
inline constexpr int kMaxBlockSize = 1024;
static_assert(kWarpSize >= 32 && kWarpSize <= 128 && (kWarpSize & (kWarpSize - 1)) == 0);

__host__ __device__ constexpr int64_t BlocksFor(int64_t count, int64_t per_block = kBlockSize) {
  return (count + per_block - 1) / per_block;
}

// The least that reaches `count`, up to `most`.
inline int PowerOfTwoFor(int64_t count, int most) {
  int power = 1;
  while (power < count && power < most) {
    power *= 2;
  }
  return power;
}

// It may start fewer blocks than asked for, so a kernel loops with FirstBlock or FirstThread.
template <typename Call>
void Launch(const char* name, void (*kernel)(Call), int64_t blocks, int threads, Call call,
            void* stream) {
  if (blocks == 0) return;
  void* arguments[] = {&call};
  const auto started = static_cast<unsigned>(std::min<int64_t>(blocks, INFINI_MAX_BLOCKS));
  CheckCall(name, cudaLaunchKernel(kernel, dim3(started), dim3(threads), arguments, 0,
                                   static_cast<cudaStream_t>(stream)));
}

INFINI_DEVICE int64_t FirstBlock() { return blockIdx.x; }
INFINI_DEVICE int64_t BlockCount() { return gridDim.x; }
INFINI_DEVICE int ThreadInBlock() { return static_cast<int>(threadIdx.x); }
INFINI_DEVICE int64_t FirstThread() { return FirstBlock() * blockDim.x + threadIdx.x; }
INFINI_DEVICE int64_t ThreadCount() { return BlockCount() * blockDim.x; }

template <typename T>
INFINI_DEVICE T Smaller(T a, T b) {
  return a < b ? a : b;
}

// Leaves the quotient in `number`, which is not negative, and gives the remainder.
INFINI_DEVICE int64_t TakeRemainder(int64_t& number, const Divisor& divisor) {
  const int64_t whole = number;
  if ((whole | divisor.value) >> 31 == 0) {
    const auto narrow = static_cast<std::uint32_t>(whole);
    const std::uint32_t quotient = (__umulhi(narrow, divisor.multiplier) + narrow) >> divisor.shift;
    number = quotient;
    return narrow - quotient * static_cast<std::uint32_t>(divisor.value);
  }
  number = whole / divisor.value;
  return whole - number * divisor.value;
}

template <int kOperands>
struct Place {
  int64_t offsets[kOperands];
  int count;  // Of the pack's elements.
};

template <int kOperands>
INFINI_DEVICE Place<kOperands> Locate(const Walk& walk, int64_t index) {
  Place<kOperands> place;
  const int64_t pack = walk.rank > 1 ? TakeRemainder(index, walk.axes[0].size) : index;
  place.count = static_cast<int>(Smaller<int64_t>(walk.lanes, walk.run_length - pack * walk.lanes));
#pragma unroll
  for (int operand = 0; operand < kOperands; ++operand) {
    place.offsets[operand] = pack * walk.axes[0].strides[operand];
  }
#pragma unroll 1
  for (int axis = 1; axis < walk.rank; ++axis) {
    const int64_t position =
        axis + 1 < walk.rank ? TakeRemainder(index, walk.axes[axis].size) : index;
#pragma unroll
    for (int operand = 0; operand < kOperands; ++operand) {
      place.offsets[operand] += position * walk.axes[axis].strides[operand];
    }
  }
  return place;
}

// One store of 16 bytes, so that the numbers of two threads do not mix. In a graph of the caller's
// own there is no Finding, since nobody would look at it, and the kernel fails instead.
INFINI_DEVICE void Report(ops::Finding* error_flag, int64_t value, int64_t limit) {
  if (error_flag != nullptr) {
    *error_flag = ops::Finding{value, limit};
    return;
  }
  __assert_fail(
      "a captured operator of Infini met an index or count out of range, or an integer divisor "
      "of 0; run it outside a graph for the details",
      __FILE__, __LINE__, "Report");
}

// All threads of the warp must call it. Each run of `width` threads, a power of two, gets its own
// result.
template <typename Combine>
INFINI_DEVICE float AcrossWarp(float value, Combine combine, int width = kWarpSize) {
  constexpr auto kAllLanes = ~std::conditional_t<kWarpSize == 32, unsigned, unsigned long long>{0};
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    if (distance >= width) continue;
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance, kWarpSize));
  }
  return value;
}

// Likewise, for a block of whole warps.
template <typename Combine>
INFINI_DEVICE float AcrossBlock(float value, Combine combine) {
  __shared__ float of_warps[kMaxBlockSize / kWarpSize];
  value = AcrossWarp(value, combine);
  if (threadIdx.x % kWarpSize == 0) of_warps[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  value = of_warps[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarpSize; ++warp) {
    value = combine(value, of_warps[warp]);
  }
  __syncthreads();
  return value;
}

struct Sum {
  template <typename T>
  INFINI_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

// It passes over NaN.
struct Largest {
  INFINI_DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
};

template <typename T>
struct Scan {
  T before;  // Of the threads with a lower index.
  T total;
};

// For a block of kBlockSize, all of whose threads must call it.
template <typename T, typename Combine>
INFINI_DEVICE Scan<T> ScanBlock(T value, T identity, Combine combine) {
  __shared__ T totals[kBlockSize];
  const int thread = ThreadInBlock();
  totals[thread] = value;
  __syncthreads();
  for (int distance = 1; distance < kBlockSize; distance *= 2) {
    if (thread >= distance) value = combine(totals[thread - distance], value);
    __syncthreads();
    totals[thread] = value;
    __syncthreads();
  }
  const Scan<T> scan{thread > 0 ? totals[thread - 1] : identity, totals[kBlockSize - 1]};
  __syncthreads();
  return scan;
}

}  // namespace infini::cuda
