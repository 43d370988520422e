// As much of the CUDA language and runtime as the kernels use, for the host's compiler.
#pragma once

#include <math.h>

#include <cassert>
#include <cstdint>
#include <cstring>

#include "cuda/blocks.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#define CUDART_VERSION (SIM_CUDA_MAJOR * 1000)

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(threads)
#define __shared__ static  // One block runs at a time.

#define threadIdx sim::position.thread
#define blockIdx sim::position.block
#define blockDim sim::position.block_size
#define gridDim sim::position.grid_size
#define __syncthreads() sim::Barrier(__LINE__)
#define __shfl_xor_sync sim::ShuffleXor
#define __assert_fail(message, file, line, function) sim::FailAssertion(message)

inline uint32_t __umulhi(uint32_t a, uint32_t b) { return uint64_t{a} * b >> 32; }

// One thread runs at a time.
inline void atomicExch(unsigned long long* place, unsigned long long value) { *place = value; }
inline void atomicMax(unsigned long long* place, unsigned long long value) {
  if (value > *place) *place = value;
}

template <typename Real>
Real UnfusedProduct(Real a, Real b) {
  const volatile Real product = a * b;
  return product;
}
inline float __fmul_rn(float a, float b) { return UnfusedProduct(a, b); }
inline double __dmul_rn(double a, double b) { return UnfusedProduct(a, b); }

inline long long __double_as_longlong(double value) {
  long long bits = 0;
  std::memcpy(&bits, &value, sizeof(bits));
  return bits;
}

enum cudaError_t : int { cudaSuccess = 0, cudaErrorMemoryAllocation = 2 };
enum cudaStreamCaptureStatus : int { cudaStreamCaptureStatusNone = 0 };
enum cudaStreamCaptureMode : int { cudaStreamCaptureModeRelaxed = 2 };
using cudaStream_t = struct CUstream_st*;

struct dim3 {
  explicit dim3(unsigned count) : x(count) {}
  unsigned x;
};

extern "C" {
cudaError_t cudaGetLastError();
const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetDevice(int* index);
cudaError_t cudaSetDevice(int index);
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status);
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode);
}

template <typename Argument>
int cudaLaunchKernel(void (*kernel)(Argument), dim3 blocks, dim3 threads, void** arguments,
                     size_t /*shared_bytes*/, cudaStream_t stream) {
  const Argument argument = *static_cast<const Argument*>(arguments[0]);
  return sim::LaunchKernel(
      {blocks.x, threads.x, INFINI_WARP_SIZE}, [=] { kernel(argument); }, &argument,
      sizeof(argument), stream);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
