#include "python/errors.h"

#include <new>

#include "infini/error.h"

namespace infini::python {
namespace {

namespace nb = nanobind;

PyObject* error_type = nullptr;

void Raise(const Error& error) {
  PyObject* instance = PyObject_CallOneArg(error_type, Printable(error.what()).ptr());
  if (instance == nullptr) return;
  const nb::object raised = nb::steal(instance);
  if (error.vendor_code() != 0) raised.attr("vendor_code") = error.vendor_code();
  PyErr_SetObject(error_type, instance);
}

}  // namespace

nb::str Text(std::string_view text, const char* errors) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size goes along.
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), errors));
}

void DefineError(nb::module_& module) {
  error_type = PyErr_NewExceptionWithDoc(
      "infini.Error", "Any failure of Infini. The message gives the cause and the remedy.",
      PyExc_RuntimeError, nullptr);
  nb::handle(error_type).attr("vendor_code") = 0;
  module.attr("Error") = nb::borrow(error_type);
  nb::register_exception_translator([](const std::exception_ptr& failure, void*) {
    try {
      std::rethrow_exception(failure);
    } catch (const Error& error) {
      Raise(error);
    }
  });
}

void RaiseInPython() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    Raise(error);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    Raise(Error(error.what()));
  }
}

}  // namespace infini::python
