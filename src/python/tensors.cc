#include "python/tensors.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "base/format.h"
#include "python/dlpack.h"
#include "python/errors.h"
#include "python/gil.h"
#include "python/torch_class.h"

namespace infini::python {
namespace {

namespace nb = nanobind;
using rt::DataType;
using rt::TensorView;
using Views = std::vector<TensorView>;

// What a NumPy array's __array_struct__ holds.
struct ArrayInterface {
  static constexpr int kNativeOrder = 0x200;
  static constexpr int kWriteable = 0x400;

  int two;
  int rank;
  char kind;
  int item_size;
  int flags;
  const Py_intptr_t* shape;
  const Py_intptr_t* strides;  // In bytes.
  void* data;
};

// What a class offers for exporting its tensors.
struct TensorClass {
  nb::handle type;
  const dlpack::ExchangeApi* api = nullptr;
  std::optional<TorchClass> torch;
};

bool IsNumpyArray(nb::handle object) {
  static PyObject* type = nullptr;  // Guarded by the GIL, which an import may release.
  if (type == nullptr)
    type = nb::object(nb::module_::import_("numpy").attr("ndarray")).release().ptr();
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type)) != 0;
}

[[noreturn]] void RefuseType(nb::handle object) {
  Fail(Error::Kind::kType, "has type {}, which is not supported",
       nb::str(nb::getattr(object, "dtype", nb::str("unknown"))).c_str());
}

// `kind` is NumPy's letter for it.
std::optional<DataType> TypeOf(char kind, unsigned bytes) {
  if (!std::has_single_bit(bytes) || bytes > 8) return std::nullopt;
  const auto widened = [&](DataType narrowest) {
    return static_cast<DataType>(static_cast<int>(narrowest) + std::countr_zero(bytes));
  };
  if (kind == 'i') return widened(DataType::kInt8);
  if (kind == 'u') return widened(DataType::kUInt8);
  if (kind == 'b' && bytes == 1) return DataType::kBool;
  if (kind != 'f' || bytes == 1) return std::nullopt;
  if (bytes == 2) return DataType::kFloat16;
  return bytes == 4 ? DataType::kFloat32 : DataType::kFloat64;
}

std::optional<DataType> TypeOf(nb::dlpack::dtype dtype) {
  using Code = nb::dlpack::dtype_code;
  if (dtype.lanes != 1 || dtype.bits % 8 != 0) return std::nullopt;
  switch (static_cast<Code>(dtype.code)) {
    case Code::Int: return TypeOf('i', dtype.bits / 8);
    case Code::UInt: return TypeOf('u', dtype.bits / 8);
    case Code::Float: return TypeOf('f', dtype.bits / 8);
    case Code::Bool: return TypeOf('b', dtype.bits / 8);
    case Code::Bfloat: return dtype.bits == 16 ? std::optional(DataType::kBFloat16) : std::nullopt;
    default: return std::nullopt;
  }
}

Loan FromNumpy(nb::handle array, Views& views) {
  static PyObject* const name = PyUnicode_InternFromString("__array_struct__");
  const nb::object capsule = nb::getattr(array, name);
  const auto& described = *static_cast<ArrayInterface*>(nb::cast<nb::capsule>(capsule).data());
  std::optional<DataType> dtype = TypeOf(described.kind, described.item_size);
  if (!dtype &&
      nb::getattr(array.attr("dtype").attr("type"), "__name__").equal(nb::str("bfloat16"))) {
    dtype = DataType::kBFloat16;
  }
  if (!dtype) RefuseType(array);
  if ((described.flags & ArrayInterface::kNativeOrder) == 0) {
    Fail(Error::Kind::kType, "has swapped bytes; convert it with astype");
  }
  TensorView::Strides strides;
  for (int axis = 0; axis < described.rank; ++axis) {
    const Py_intptr_t bytes = described.strides[axis];
    if (described.shape[axis] > 1 && (bytes & (described.item_size - 1)) != 0) {
      Fail(Error::Kind::kStrides,
           "has a stride of {} bytes, which is no whole number of elements; copy it", bytes);
    }
    strides.push_back(bytes >> std::countr_zero(static_cast<unsigned>(described.item_size)));
  }
  views.emplace_back(described.data, rt::ListView(described.shape, described.rank), *dtype,
                     rt::Device(), strides);
  return {(described.flags & ArrayInterface::kWriteable) == 0};
}

// Gives false for a device that DLPack has no number of its own for.
bool FromDlpack(const dlpack::Tensor& tensor, nb::handle object, Views& views) {
  rt::Device device;
  const int32_t place = tensor.device.device_type;
  if (place == dlpack::kCuda || place == dlpack::kCudaManaged) {
    device = {rt::Device::Type::kNvidia, tensor.device.device_id};
  } else if (place != dlpack::kCpu && place != dlpack::kCudaHost) {
    return false;
  }
  const std::optional<DataType> dtype = TypeOf(tensor.dtype);
  if (!dtype) RefuseType(object);
  void* data =
      tensor.data == nullptr ? nullptr : static_cast<char*>(tensor.data) + tensor.byte_offset;
  const rt::ListView<int64_t> shape(tensor.shape, tensor.ndim);
  if (tensor.strides == nullptr) {
    views.emplace_back(data, shape, *dtype, device);
  } else {
    views.emplace_back(data, shape, *dtype, device,
                       rt::ListView<int64_t>(tensor.strides, tensor.ndim));
  }
  return true;
}

TensorClass LookUp(nb::handle type) {
  TensorClass found{type.inc_ref(), nullptr, TorchClass::Of(type)};
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return found;
  const auto* api =
      static_cast<const dlpack::ExchangeApi*>(nb::borrow<nb::capsule>(capsule).data());
  while (api != nullptr && api->version.major != dlpack::kMajorVersion) {
    api = api->earlier_version;
  }
  if (api != nullptr && api->borrow != nullptr) found.api = api;
  return found;
}

// Each class is looked up once, and then kept alive. The GIL guards the list.
TensorClass ClassOf(nb::handle object) {
  static auto& known = *new std::vector<TensorClass>;
  const auto found = std::ranges::find_if(
      known, [&](const TensorClass& entry) { return entry.type.is(object.type()); });
  if (found != known.end()) return *found;
  const TensorClass entry = LookUp(object.type());
  known.push_back(entry);
  return entry;
}

std::optional<Loan> FromExchangeApi(nb::handle object, const dlpack::ExchangeApi* api,
                                    Views& views) {
  if (api == nullptr) return std::nullopt;
  dlpack::Tensor tensor;
  if (api->borrow(object.ptr(), &tensor) != 0) throw nb::python_error();
  if (!FromDlpack(tensor, object, views)) return std::nullopt;
  if (views.back().device().is_cpu()) return Loan{};
  void* stream = nullptr;
  if (api->current_stream(dlpack::kCuda, tensor.device.device_id, &stream) != 0)
    throw nb::python_error();
  return Loan{.stream = stream};
}

std::optional<Loan> FromDataPointer(nb::handle object, Views& views) {
  if (!nb::hasattr(object, "data_ptr")) return std::nullopt;
  using Fields = std::tuple<uintptr_t, std::vector<int64_t>, std::vector<int64_t>, std::string,
                            std::string, std::optional<uintptr_t>>;
  const auto [address, shape, strides, dtype, device, stream] =
      nb::cast<Fields>(ForeignHelper("describe_tensor")(object));
  WithContext([] { return "cannot be used"; },
              [&] {
                views.emplace_back(ToPointer(address), shape, rt::DataTypeFromName(dtype),
                                   rt::Device::Parse(device), strides);
              });
  return stream ? Loan{.stream = ToPointer(*stream)} : Loan{};
}

// The capsule is not consumed, so it lets go of the memory when it dies.
std::optional<Loan> FromCapsule(nb::handle object, Views& views) {
  if (!nb::hasattr(object, "__dlpack__")) return std::nullopt;
  nb::object capsule = ForeignHelper("export_dlpack")(object);
  const dlpack::Tensor* tensor = nullptr;
  uint64_t flags = 0;
  if (PyCapsule_IsValid(capsule.ptr(), dlpack::kCapsule) != 0) {
    tensor = static_cast<const dlpack::Tensor*>(nb::borrow<nb::capsule>(capsule).data());
  } else if (PyCapsule_IsValid(capsule.ptr(), dlpack::kVersionedCapsule) != 0) {
    const auto* versioned =
        static_cast<const dlpack::VersionedTensor*>(nb::borrow<nb::capsule>(capsule).data());
    if (versioned->version.major == dlpack::kMajorVersion) {
      tensor = &versioned->tensor;
      flags = versioned->flags;
    }
  }
  if (tensor == nullptr) Fail(Error::Kind::kArgument, "gave no DLPack capsule of version 0 or 1");
  if (!FromDlpack(*tensor, object, views)) {
    Fail(Error::Kind::kNotSupported, "is on DLPack device type {}, which is not supported",
         tensor->device.device_type);
  }
  // What is written to a copy would be lost. It was asked to be ready on the default stream.
  return Loan{(flags & (dlpack::kReadOnly | dlpack::kIsCopy)) != 0, std::move(capsule), nullptr};
}

std::optional<Loan> FromOtherLibrary(nb::handle object, Views& views) {
  const TensorClass tensor_class = ClassOf(object);
  std::optional<Loan> loan = FromExchangeApi(object, tensor_class.api, views);
  if (!loan) loan = FromDataPointer(object, views);
  if (!loan) return FromCapsule(object, views);
  if (tensor_class.torch) tensor_class.torch->CheckMemory(object, views.back());
  return loan;
}

}  // namespace

std::optional<Loan> BorrowTensor(nb::handle object, Views& views) {
  if (IsNumpyArray(object)) return FromNumpy(object, views);
  if (PyType_Check(object.ptr())) return std::nullopt;
  const CallScope scope;
  try {
    return FromOtherLibrary(object, views);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    const std::string reason = nb::str(error.value()).c_str();
    Fail(Error::Kind::kArgument, "cannot be used in place: {}",
         reason.substr(0, reason.find('\n')));
  }
}

void NoteWrite(nb::handle object) {
  if (IsNumpyArray(object)) return;
  if (const std::optional<TorchClass> torch = ClassOf(object).torch) torch->NoteWrite(object);
}

nb::object ForeignHelper(const char* name) {
  return nb::module_::import_("infini._foreign").attr(name);
}

}  // namespace infini::python
