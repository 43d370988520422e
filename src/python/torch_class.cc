#include "python/torch_class.h"

#include <utility>

#include "base/format.h"
#include "base/os/os.h"
#include "python/errors.h"

namespace infini::python {
namespace {

namespace nb = nanobind;

nb::object TorchHelper(const char* name) {
  return nb::module_::import_("infini._torch").attr(name);
}

// From the first element to the end of the last. PyTorch has no negative strides.
size_t SpannedElements(const rt::TensorView& view) {
  size_t last = 0;
  for (size_t axis = 0; axis < view.ndim(); ++axis) {
    last += (view.shape()[axis] - 1) * static_cast<size_t>(view.strides()[axis]);
  }
  return last + 1;
}

// What decides whether a tensor's memory holds its values.
struct Memory {
  bool is_negated = false;
  int64_t offset = 0;  // In elements.
  int64_t storage_bytes = 0;
};

Memory AskMethods(nb::handle tensor) {
  return {nb::cast<bool>(tensor.attr("is_neg")()),
          nb::cast<int64_t>(tensor.attr("storage_offset")()),
          nb::cast<int64_t>(tensor.attr("untyped_storage")().attr("nbytes")())};
}

template <typename Function>
bool Find(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(os::FindSymbol(library, name));
  return function != nullptr;
}

}  // namespace

// The functions of PyTorch's stable C interface, which has them all from release 2.16. A tensor's
// methods take longer than a whole small operator. Each function gives 0 for success.
struct TorchClass::StableApi {
  int32_t (*open)(void* object, void** tensor);
  int32_t (*close)(void* tensor);
  int32_t (*is_neg)(void* tensor, bool* result);
  int32_t (*storage_offset)(void* tensor, int64_t* result);
  int32_t (*storage_size)(void* tensor, int64_t* result);

  static const StableApi* Load() {
    const nb::object path = TorchHelper("library_path")();
    void* library = os::FindLoadedLibrary(nb::bytes(path).c_str());
    StableApi api{};
    const bool is_whole = library != nullptr &&
                          Find(library, "torch_tensor_from_pyobject", api.open) &&
                          Find(library, "aoti_torch_delete_tensor_object", api.close) &&
                          Find(library, "torch_is_neg", api.is_neg) &&
                          Find(library, "aoti_torch_get_storage_offset", api.storage_offset) &&
                          Find(library, "aoti_torch_get_storage_size", api.storage_size);
    return is_whole ? new StableApi(api) : nullptr;
  }

  Memory Ask(nb::handle object) const {
    void* tensor = nullptr;
    Memory memory;
    const bool has_failed = open(object.ptr(), &tensor) != 0 ||
                            is_neg(tensor, &memory.is_negated) != 0 ||
                            storage_offset(tensor, &memory.offset) != 0 ||
                            storage_size(tensor, &memory.storage_bytes) != 0;
    if (tensor != nullptr) close(tensor);
    if (has_failed) Fail(Error::Kind::kArgument, "has no storage that can be used in place");
    return memory;
  }
};

std::optional<TorchClass> TorchClass::Of(nb::handle type) {
  if (!nb::cast<bool>(TorchHelper("is_torch_class")(type))) return std::nullopt;
  return TorchClass();
}

TorchClass::TorchClass()
    : api_(StableApi::Load()),
      increment_versions_(TorchHelper("version_incrementer")().release()) {}

void TorchClass::CheckMemory(nb::handle tensor, const rt::TensorView& view) const {
  if (view.numel() == 0) return;
  const Memory memory = api_ != nullptr ? api_->Ask(tensor) : AskMethods(tensor);
  if (memory.is_negated) {
    Fail(Error::Kind::kArgument, "is a lazily negated view; call resolve_neg() on it");
  }
  const size_t needed = (memory.offset + SpannedElements(view)) * view.element_size();
  if (std::cmp_less(memory.storage_bytes, needed)) {
    Fail(Error::Kind::kArgument,
         "needs {} bytes of its storage, which was freed or shrunk and has {}", needed,
         memory.storage_bytes);
  }
}

void TorchClass::NoteWrite(nb::handle tensor) const {
  static PyObject* const requires_grad = PyUnicode_InternFromString("requires_grad");
  if (nb::getattr(tensor, requires_grad).is(Py_True)) TorchHelper("end_history")(tensor);
  increment_versions_(nb::make_tuple(tensor));
}

}  // namespace infini::python
