#include "python/operators.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>

#include "infini/ops/cpu.h"
#include "infini/ops/module.h"
#include "infini/ops/registry.h"
#include "python/call.h"
#include "python/errors.h"

namespace infini::python {
namespace {

namespace nb = nanobind;

// In the order of Formal::Kind and of Form::Style.
constexpr std::array kKindNames = {"input", "inputs", "output", "updated", "bool",
                                   "int",   "float",  "string", "ints",    "floats"};
constexpr std::array kStyleNames = {"plain", "in_order"};

nb::list DescribeFunctions() {
  nb::list functions;
  for (const ops::Function& function : ops::ListFunctions()) {
    nb::list forms;
    for (const ops::Form& form : function.forms) {
      nb::list formals;
      for (const ops::Formal& formal : form.formals) {
        formals.append(nb::make_tuple(formal.name, kKindNames.at(static_cast<size_t>(formal.kind)),
                                      formal.default_text));
      }
      forms.append(nb::make_tuple(kStyleNames.at(static_cast<size_t>(form.style)), formals));
    }
    functions.append(nb::make_tuple(function.name, function.summary, forms));
  }
  return functions;
}

// An operator is a plain C function, since nanobind's would first build a tuple and a dict. Its
// `self` is a module of its own, which says which operator it is and lets it pickle by name.
const ops::Function*& FunctionOf(PyObject* self) {
  return *static_cast<const ops::Function**>(PyModule_GetState(self));
}

PyObject* CallFunction(PyObject* self, PyObject* const* values, Py_ssize_t positional,
                       PyObject* keywords) noexcept {
  try {
    return Call(*FunctionOf(self), values, positional, keywords).Run(nullptr).release().ptr();
  } catch (...) {
    RaiseInPython();
    return nullptr;
  }
}

nb::object MakeFunction(std::string_view name, const std::string& docstring) {
  static PyModuleDef self_definition{PyModuleDef_HEAD_INIT,
                                     "infini.ops",
                                     nullptr,
                                     sizeof(void*),
                                     nullptr,
                                     nullptr,
                                     nullptr,
                                     nullptr,
                                     nullptr};
  const ops::Function& function = ops::FindFunction(name);
  const nb::object self = Checked(PyModule_Create(&self_definition));
  FunctionOf(self.ptr()) = &function;
  // Python wants both of these to live for ever.
  const char* text = (new std::string(docstring))->c_str();
  auto* method =
      new PyMethodDef{function.name.c_str(),
                      reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(CallFunction)),
                      METH_FASTCALL | METH_KEYWORDS, text};
  return Checked(PyCFunction_NewEx(method, self.ptr(), nb::str("infini.ops").ptr()));
}

// `values` ends with those that go with `keywords`.
Call ToCall(const ops::Function& function, const nb::tuple& values, const nb::tuple& keywords) {
  rt::SmallVector<PyObject*> items;
  for (const nb::handle value : values) {
    items.push_back(value.ptr());
  }
  return {function, items.data(), values.size() - keywords.size(), keywords.ptr()};
}

class Prepared {
 public:
  Prepared(std::string_view name, const nb::tuple& values, const nb::tuple& keywords)
      : Prepared(ops::FindFunction(name), ToCall(ops::FindFunction(name), values, keywords)) {}

  nb::object Run(const nb::tuple& values, const nb::tuple& keywords) const {
    Call call = ToCall(function_, values, keywords);
    if (expects_fallback_) call.ExpectFallback();
    return call.Run(&call_);
  }

  size_t workspace_bytes() const { return call_.workspace_size_in_bytes(); }

 private:
  Prepared(const ops::Function& function, Call&& call)
      : function_(function), call_(call.Prepare()), expects_fallback_(call.expects_fallback()) {}

  const ops::Function& function_;
  ops::PreparedCall call_;
  bool expects_fallback_;
};

std::vector<std::string> OperatorNames() {
  std::vector<std::string> names;
  for (const ops::Definition* op : ops::ListOperators()) {
    names.push_back(op->name);
  }
  return names;
}

// By its own name, or by that of a function.
const ops::Definition& OperatorOf(std::string_view name) {
  const bool is_operator = std::ranges::count(OperatorNames(), name) > 0;
  return is_operator ? ops::FindOperator(name) : *ops::FindFunction(name).op;
}

std::vector<size_t> ListImplementations(std::string_view name, const std::string& device) {
  return ops::ListImplementations(OperatorOf(name), rt::Device::Parse(device).type());
}

}  // namespace

void DefineOperators(nb::module_& module) {
  module.def("describe_functions", DescribeFunctions);
  module.def("load_cpu_modules", [] { ops::LoadModulesFor(rt::Device::Type::kCpu); });
  module.def("operator_names", OperatorNames);
  module.def("has_decomposition", [](std::string_view name) {
    return ops::FindOperator(name).decomposition != nullptr;
  });
  module.def("make_function", MakeFunction);
  module.def("list_implementations", ListImplementations);
  module.def("clear_cache",
             [](std::string_view name) { ops::ClearCache(ops::FindFunction(name)); });
  module.def("last_kernel", ops::LastKernel);
  module.def("thread_count", ops::ThreadCount);
  module.def("set_thread_count", ops::SetThreadCount);
  nb::class_<Prepared>(module, "Prepared")
      .def(nb::init<std::string_view, const nb::tuple&, const nb::tuple&>())
      .def("run", &Prepared::Run)
      .def("workspace_bytes", &Prepared::workspace_bytes);
}

}  // namespace infini::python
