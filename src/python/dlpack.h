// The parts of the DLPack 1.x binary interface that nanobind does not declare.
#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>

namespace infini::python::dlpack {

using Tensor = nanobind::dlpack::dltensor;

inline constexpr uint32_t kMajorVersion = 1;

enum DeviceType : int32_t { kCpu = 1, kCuda = 2, kCudaHost = 3, kCudaManaged = 13 };
enum Flag : uint64_t { kReadOnly = 1, kIsCopy = 2 };

struct Version {
  uint32_t major;
  uint32_t minor;
};

inline constexpr const char* kCapsule = "dltensor";
struct ManagedTensor {
  Tensor tensor;
  void* owner;
  void (*deleter)(ManagedTensor*);
};

inline constexpr const char* kVersionedCapsule = "dltensor_versioned";
struct VersionedTensor {
  Version version;
  void* owner;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  Tensor tensor;
};

// In a capsule named "dlpack_exchange_api", which is an attribute of the tensor's class.
struct ExchangeApi {
  Version version;
  const ExchangeApi* earlier_version;
  void* allocate;
  void* export_owned;
  void* import_owned;
  // May be null. On failure it sets a Python error and returns -1.
  int (*borrow)(void* object, Tensor* tensor);
  int (*current_stream)(int32_t device_type, int32_t device_index, void** stream);
};

// Consumes a capsule of DLPack 0.x, and gives one of 1.0 for the same memory.
nanobind::object AddVersion(const nanobind::capsule& capsule, bool is_copy);

}  // namespace infini::python::dlpack
