#include "python/errors.h"

#include <array>
#include <new>
#include <string>

#include "infini/error.h"

namespace infini::python {
namespace {

namespace nb = nanobind;

// By Error::Category. They live as long as the process.
std::array<PyObject*, 5> error_types = {};

PyObject*& TypeOf(Error::Category category) {
  return error_types.at(static_cast<size_t>(category));
}

PyObject* DefineType(nb::module_& module, const std::string& name, const char* docstring,
                     nb::handle bases) {
  nb::object type = Checked(
      PyErr_NewExceptionWithDoc(("infini." + name).c_str(), docstring, bases.ptr(), nullptr));
  module.attr(name.c_str()) = type;
  return type.release().ptr();
}

void Raise(const Error& error) {
  PyObject* type = TypeOf(error.category());
  PyObject* instance = PyObject_CallFunctionObjArgs(type, Printable(error.what()).ptr(), nullptr);
  if (instance == nullptr) return;
  const nb::object raised = nb::steal(instance);
  if (error.vendor_code() != 0) raised.attr("vendor_code") = error.vendor_code();
  PyErr_SetObject(type, instance);
}

void RaiseOutOfMemory() { Raise(Error("out of memory", Error::Kind::kOutOfMemory)); }

}  // namespace

nb::str Text(std::string_view text, const char* errors) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size goes along.
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), errors));
}

void DefineErrors(nb::module_& module) {
  const nb::handle base = DefineType(
      module, "Error", "Any failure of Infini. The message gives the cause and the remedy.",
      PyExc_RuntimeError);
  base.attr("vendor_code") = 0;
  TypeOf(Error::Category::kModel) =
      DefineType(module, "ModelError", "A model's file is missing, damaged or invalid.", base);
  TypeOf(Error::Category::kUnsupported) =
      DefineType(module, "UnsupportedError",
                 "The request may be valid, but this build or device cannot serve it.", base);
  TypeOf(Error::Category::kInput) =
      DefineType(module, "InputError", "An argument, a tensor or an option is wrong.", base);
  TypeOf(Error::Category::kDevice) =
      DefineType(module, "DeviceError", "A device is absent, or has failed.", base);
  TypeOf(Error::Category::kOutOfMemory) =
      DefineType(module, "OutOfMemoryError", "The host or a device has too little memory.",
                 nb::make_tuple(base, nb::handle(PyExc_MemoryError)));

  nb::register_exception_translator([](const std::exception_ptr& failure, void*) {
    try {
      std::rethrow_exception(failure);
    } catch (const Error& error) {
      Raise(error);
    } catch (const std::bad_alloc&) {
      RaiseOutOfMemory();
    }
  });
}

void RaiseInPython() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    Raise(error);
  } catch (nb::python_error& error) {
    if (error.matches(PyExc_MemoryError)) return RaiseOutOfMemory();
    error.restore();
  } catch (const std::bad_alloc&) {
    RaiseOutOfMemory();
  } catch (const std::exception& error) {
    Raise(Error(error.what(), Error::Kind::kDeviceFailure));
  }
}

}  // namespace infini::python
