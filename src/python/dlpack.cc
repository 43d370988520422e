#include "python/dlpack.h"

#include <memory>
#include <tuple>

#include "python/errors.h"

namespace infini::python::dlpack {
namespace {

namespace nb = nanobind;

void DeleteVersioned(VersionedTensor* versioned) {
  auto* managed = static_cast<ManagedTensor*>(versioned->owner);
  managed->deleter(managed);
  delete versioned;
}

// A consumer renames the capsule, and then calls the deleter itself.
void DeleteIfUnused(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kVersionedCapsule) == 0) return;
  DeleteVersioned(static_cast<VersionedTensor*>(PyCapsule_GetPointer(capsule, kVersionedCapsule)));
}

}  // namespace

nb::object AddVersion(const nb::capsule& capsule, bool is_copy) {
  auto* managed = static_cast<ManagedTensor*>(capsule.data(kCapsule));
  const uint64_t flags = is_copy ? uint64_t{kIsCopy} : 0;
  auto versioned = std::make_unique<VersionedTensor>(
      VersionedTensor{{kMajorVersion, 0}, managed, DeleteVersioned, flags, managed->tensor});
  nb::object result = Checked(PyCapsule_New(versioned.get(), kVersionedCapsule, DeleteIfUnused));
  std::ignore = versioned.release();
  PyCapsule_SetName(capsule.ptr(), "used_dltensor");
  return result;
}

}  // namespace infini::python::dlpack
