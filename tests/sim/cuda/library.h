// What the simulated cuBLASLt and cuDNN share.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <bit>
#include <cstdio>

#include "kernels/cuda/nvidia/abi.h"
#include "sdk/machine.h"

namespace sim {

namespace abi = infini::cuda::abi;

enum class Element { kFloat32, kFloat16, kBFloat16 };

inline size_t SizeOf(Element type) { return type == Element::kFloat32 ? 4 : 2; }

// With `is_tf32`, it drops the bits that TensorFloat-32 lacks.
inline float Load(Element type, const void* data, int64_t index, bool is_tf32 = false) {
  if (type == Element::kFloat16) return __half2float(static_cast<const __half*>(data)[index]);
  if (type == Element::kBFloat16) {
    return __bfloat162float(static_cast<const __nv_bfloat16*>(data)[index]);
  }
  const uint32_t bits = static_cast<const uint32_t*>(data)[index];
  return std::bit_cast<float>(is_tf32 ? bits & ~uint32_t{0x1fff} : bits);
}

inline void Store(Element type, void* data, int64_t index, double value) {
  if (type == Element::kFloat32) static_cast<float*>(data)[index] = static_cast<float>(value);
  if (type == Element::kFloat16) static_cast<__half*>(data)[index] = __double2half(value);
  if (type == Element::kBFloat16)
    static_cast<__nv_bfloat16*>(data)[index] = __double2bfloat16(value);
}

inline bool IsAligned(const void* pointer, size_t bytes) {
  return reinterpret_cast<uintptr_t>(pointer) % bytes == 0;
}

// Says which rule a call broke, since its status cannot.
#define SIM_RULE(holds)                                             \
  if (!(holds)) {                                                   \
    std::fprintf(stderr, "%s demands that %s\n", __FILE__, #holds); \
    throw Refusal::kInvalid;                                        \
  }

struct Handle {
  int device = CurrentDevice();
  void* stream = nullptr;
};

// A library's workspace holds nothing of use afterwards.
inline void Scribble(void* workspace, size_t bytes) {
  if (bytes > 0) std::memset(workspace, 0xff, bytes);
}

template <typename T>
int Create(void** object, const T& value = {}) {
  *object = new T(value);
  return 0;
}

// It allocates, and needs a context.
inline void CreateHandle(void** handle) {
  NoteUnsafeCall();
  Create<Handle>(handle);
}

template <typename T>
int Destroy(void* object) {
  delete static_cast<T*>(object);
  return 0;
}

// Fails the build if a simulated function's type is not the one that the module calls it with.
#define SIM_CHECK_TYPE(name, type) static_assert(std::is_same_v<decltype(name), type>);

}  // namespace sim
