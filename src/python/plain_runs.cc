// The short way through a run, for NumPy arrays that need no conversion. For a tiny model, that is
// most of its time.
#include "python/plain_runs.h"

#include <nanobind/stl/vector.h>

#include <list>

#include "infini/engine.h"
#include "python/conversions.h"
#include "python/gil.h"
#include "python/signal_check.h"

namespace infini::python {
namespace {

namespace nb = nanobind;

// What an output's array keeps alive.
struct OutputMemory {
  rt::Buffer storage;

  static int Export(PyObject* self, Py_buffer* view, int flags) {
    const rt::Buffer& storage = nb::inst_ptr<OutputMemory>(self)->storage;
    return PyBuffer_FillInfo(view, self, storage.data(), static_cast<Py_ssize_t>(storage.size()), 0,
                             flags);
  }
};

class LentBuffer {
 public:
  explicit LentBuffer(nb::handle array) {
    if (PyObject_GetBuffer(array.ptr(), &view_, PyBUF_STRIDES) != 0) throw nb::python_error();
  }
  LentBuffer(const LentBuffer&) = delete;
  LentBuffer& operator=(const LentBuffer&) = delete;
  ~LentBuffer() { PyBuffer_Release(&view_); }

  // Empty unless every element is aligned.
  std::optional<rt::TensorView> As(rt::DataType dtype) const {
    rt::TensorView::Shape shape;
    rt::TensorView::Strides strides;
    auto offsets = reinterpret_cast<uintptr_t>(view_.buf);
    for (int axis = 0; axis < view_.ndim; ++axis) {
      shape.push_back(view_.shape[axis]);
      strides.push_back(view_.strides[axis] / view_.itemsize);
      offsets |= view_.strides[axis];
    }
    if (offsets % view_.itemsize != 0) return std::nullopt;
    return rt::TensorView(view_.buf, shape, dtype, {}, strides);
  }

 private:
  Py_buffer view_{};
};

// For a model whose inputs and outputs are all plain tensors.
class PlainRunner {
 public:
  // Both lists have a name and a NumPy type for each. The inputs are in the model's order, and so
  // are the outputs unless `selected` names them.
  PlainRunner(const Model& model, const nb::list& inputs, const nb::list& outputs,
              const std::vector<nb::bytes>& selected)
      : model_(model), array_type_(nb::module_::import_("numpy").attr("ndarray")) {
    for (const nb::handle entry : inputs) {
      inputs_.push_back({entry[0], entry[1]});
    }
    for (const nb::handle entry : outputs) {
      outputs_.push_back({entry[0], entry[1]});
    }
    for (const nb::bytes& name : selected) {
      selected_.push_back(ToString(name));
    }
  }

  // None, with nothing done, unless `given` is a dict of just the required inputs in their types.
  nb::object Run(nb::handle given) const {
    if (!PyDict_CheckExact(given.ptr()) || nb::len(given) != inputs_.size()) return nb::none();
    std::list<LentBuffer> loans;
    Model::Inputs tensors;
    for (size_t index = 0; index < inputs_.size(); ++index) {
      const nb::handle array = PyDict_GetItem(given.ptr(), inputs_[index].name.ptr());
      if (!array || !array.type().is(array_type_) || !HasType(array, inputs_[index].dtype))
        return nb::none();
      const TensorSpec& spec = model_.inputs()[index];
      std::optional<rt::TensorView> view = loans.emplace_back(array).As(spec.dtype);
      if (!view) return nb::none();
      tensors.emplace(spec.name, std::move(*view));
    }
    const RunOptions options{.check_interrupt = SignalCheck(), .outputs = selected_};
    std::vector<Output> results = WithoutGil([&] { return model_.Run(tensors, {}, options); });
    nb::dict arrays;
    for (size_t index = 0; index < results.size(); ++index) {
      arrays[outputs_[index].name] = ArrayOf(results[index], outputs_[index].dtype);
    }
    return arrays;
  }

 private:
  struct Port {
    nb::object name;
    nb::object dtype;
  };

  // An unpickled array has a type object of its own.
  bool HasType(nb::handle array, nb::handle dtype) const {
    return nb::getattr(array, dtype_name_).equal(dtype);
  }

  nb::object ArrayOf(Output& output, nb::handle dtype) const {
    const auto shape = nb::steal(PyTuple_New(static_cast<Py_ssize_t>(output.tensor.ndim())));
    if (!shape) throw nb::python_error();
    for (size_t axis = 0; axis < output.tensor.ndim(); ++axis) {
      PyTuple_SetItem(shape.ptr(), static_cast<Py_ssize_t>(axis),
                      nb::int_(output.tensor.shape()[axis]).release().ptr());
    }
    return array_type_(shape, dtype, OutputMemory{std::move(output.storage)});
  }

  Model model_;
  nb::object array_type_;
  nb::object dtype_name_ = nb::steal(PyUnicode_InternFromString("dtype"));
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<std::string> selected_;
};

}  // namespace

void DefinePlainRuns(nb::module_& module) {
  static PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(OutputMemory::Export)},
                                {0, nullptr}};
  [[maybe_unused]] const nb::class_<OutputMemory> memory(module, "OutputMemory",
                                                         nb::type_slots(slots));
  nb::class_<PlainRunner>(module, "PlainRunner")
      .def(
          nb::init<const Model&, const nb::list&, const nb::list&, const std::vector<nb::bytes>&>())
      .def("run", &PlainRunner::Run, nb::arg().none());
}

}  // namespace infini::python
