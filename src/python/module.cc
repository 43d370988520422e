// infini._core: the engine and the operators, for the package in python/infini to wrap.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "infini/engine.h"
#include "python/devices.h"
#include "python/errors.h"
#include "python/operators.h"

namespace infini::python {
namespace {

namespace nb = nanobind;

// Arrays cross as unsigned words beside their type's name, since bfloat16 has no buffer format.
// Names cross as bytes, since a file's names need not be valid UTF-8.
using InputArray = nb::ndarray<nb::ro, nb::device::cpu>;
using NamedInputs = std::vector<std::tuple<nb::bytes, std::string, InputArray>>;

Model::Inputs ToInputs(const NamedInputs& arrays) {
  Model::Inputs inputs;
  for (const auto& [name, dtype, array] : arrays) {
    rt::TensorView::Shape shape;
    rt::TensorView::Strides strides;
    for (size_t axis = 0; axis < array.ndim(); ++axis) {
      shape.push_back(array.shape(axis));
      strides.push_back(array.stride(axis));
    }
    inputs.emplace(std::string(name.c_str(), name.size()),
                   rt::TensorView(const_cast<void*>(array.data()), shape,
                                  rt::DataTypeFromName(dtype), {}, strides));
  }
  return inputs;
}

nb::object ToNumpy(const Output& output) {
  const nb::capsule owner(new rt::Buffer(output.storage),
                          [](void* buffer) noexcept { delete static_cast<rt::Buffer*>(buffer); });
  const nb::dlpack::dtype word{static_cast<uint8_t>(nb::dlpack::dtype_code::UInt),
                               static_cast<uint8_t>(output.tensor.element_size() * 8), 1};
  return nb::ndarray<nb::numpy>(output.storage.data(), output.tensor.ndim(),
                                output.tensor.shape().data(), owner, nullptr, word)
      .cast();
}

template <typename Work>
auto WithoutGil(const Work& work) {
  const nb::gil_scoped_release release;
  return work();
}

nb::list Run(const Model& model, const NamedInputs& arrays) {
  const Model::Inputs inputs = ToInputs(arrays);
  nb::list results;
  for (const Output& output : WithoutGil([&] { return model.Run(inputs); })) {
    results.append(ToNumpy(output));
  }
  return results;
}

nb::list Specs(const std::vector<TensorSpec>& specs) {
  nb::list entries;
  for (const TensorSpec& spec : specs) {
    nb::list axes;
    for (const TensorSpec::Axis& axis : spec.shape.value_or(std::vector<TensorSpec::Axis>{})) {
      if (axis.size || axis.name.empty()) {
        axes.append(axis.size);
      } else {
        axes.append(Text(axis.name));
      }
    }
    entries.append(nb::make_tuple(Text(spec.name), NameOf(spec.dtype),
                                  spec.shape ? nb::object(nb::tuple(axes)) : nb::none()));
  }
  return entries;
}

nb::list Steps(const Model& model, const std::optional<NamedInputs>& arrays) {
  const Model::Inputs inputs = arrays ? ToInputs(*arrays) : Model::Inputs{};
  nb::list entries;
  for (const StepInfo& step :
       WithoutGil([&] { return arrays ? model.Steps(inputs) : model.Steps(); })) {
    nb::list nodes;
    for (const std::string& node : step.nodes) {
      nodes.append(Printable(node));
    }
    entries.append(nb::make_tuple(step.op, step.kernel, step.device, nb::tuple(nodes),
                                  step.fallback, step.result, step.milliseconds));
  }
  return entries;
}

nb::str Explain(const Model& model, const std::optional<NamedInputs>& arrays) {
  const Model::Inputs inputs = arrays ? ToInputs(*arrays) : Model::Inputs{};
  return Printable(WithoutGil([&] { return arrays ? model.Explain(inputs) : model.Explain(); }));
}

// Gives the model and its warning, which may be empty.
template <typename Load>
nb::tuple LoadModel(LoadOptions options, const Load& load) {
  std::string warning;
  options.warn = [&](const std::string& text) { warning = text; };
  Model model = WithoutGil([&] { return load(options); });
  return nb::make_tuple(std::move(model), warning);
}

void DefineModule(nb::module_& module) {
  DefineError(module);
  DefineDevices(module);
  DefineOperators(module);
  module.attr("version") = INFINI_VERSION;

  nb::class_<LoadOptions>(module, "LoadOptions")
      .def(nb::init<std::string, std::optional<int>, bool, bool>(), nb::arg("device"),
           nb::arg("threads").none(), nb::arg("optimize"), nb::arg("fallback"));

  module.def("load_file", [](const std::filesystem::path& path, const LoadOptions& options) {
    return LoadModel(options, [&](const LoadOptions& chosen) { return Model(path, chosen); });
  });
  module.def("load_bytes", [](const nb::bytes& bytes, const LoadOptions& options) {
    const std::string_view view(bytes.c_str(), bytes.size());
    return LoadModel(options,
                     [&](const LoadOptions& chosen) { return Model::FromBytes(view, chosen); });
  });

  nb::class_<Model>(module, "Model")
      .def("inputs", [](const Model& model) { return Specs(model.inputs()); })
      .def("optional_inputs", [](const Model& model) { return Specs(model.optional_inputs()); })
      .def("outputs", [](const Model& model) { return Specs(model.outputs()); })
      .def("threads", &Model::threads)
      .def("run", Run)
      .def("steps", Steps, nb::arg("inputs").none())
      .def("explain", Explain, nb::arg("inputs").none());
}

}  // namespace
}  // namespace infini::python

NB_MODULE(_core, module) {
  // A model that is still alive when the interpreter exits is no fault.
  nanobind::set_leak_warnings(false);
  infini::python::DefineModule(module);
}
