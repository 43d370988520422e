#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

namespace infini::python {

// `errors` is Python's handler for bytes that are not UTF-8.
nanobind::str Text(std::string_view text, const char* errors = "surrogateescape");
inline nanobind::str Printable(std::string_view text) { return Text(text, "backslashreplace"); }

// Takes over the result of a function of Python's C API, or throws the error that it set.
inline nanobind::object Checked(PyObject* result) {
  if (result == nullptr) throw nanobind::python_error();
  return nanobind::steal(result);
}

// Adds infini.Error, and the subclass that each category of Error then becomes.
void DefineErrors(nanobind::module_& module);

// For a catch block in a function that Python calls without nanobind.
void RaiseInPython() noexcept;

}  // namespace infini::python
