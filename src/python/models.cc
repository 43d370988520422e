#include "python/models.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "base/format.h"
#include "infini/engine.h"
#include "python/conversions.h"
#include "python/device_memory.h"
#include "python/errors.h"
#include "python/gil.h"
#include "python/signal_check.h"
#include "python/streams.h"
#include "python/strings.h"
#include "python/tensors.h"

namespace infini::python {
namespace {

namespace nb = nanobind;

// The name of a type, and words.
using TypedArray = std::tuple<std::string, InputArray>;
template <typename Value>
using Named = std::vector<std::tuple<nb::bytes, Value>>;
// Arrays, sequences, and tensors that are on the model's device.
using NamedInputs =
    std::tuple<Named<TypedArray>, Named<std::vector<TypedArray>>, Named<nb::object>>;

// The outputs to compute, or none for all, and the tensors to write them to.
using WantedOutputs = std::tuple<std::vector<nb::bytes>, Named<nb::object>>;

Loan BorrowBuffer(const std::string& name, nb::handle tensor, std::vector<rt::TensorView>& views) {
  const std::string subject = Format("the buffer for output \"{}\"", name);
  std::optional<Loan> loan;
  try {
    loan = BorrowTensor(tensor, views);
  } catch (const Error& error) {
    Fail(error.kind(), "{} {}", subject, error.what());
  }
  if (!loan) Fail("{} must be an array or a tensor", subject);
  if (loan->is_read_only) Fail("{} is read-only", subject);
  NoteWrite(tensor);
  return std::move(*loan);
}

struct Request {
  Model::Inputs tensors;
  Model::Sequences sequences;
  RunOptions options{SignalCheck()};
  std::vector<Loan> loans;

  Request(const Model& model, const NamedInputs& given, std::optional<uintptr_t> stream = {},
          const WantedOutputs& wanted = {}) {
    for (const auto& [name, typed] : std::get<0>(given)) {
      const auto& [dtype, array] = typed;
      tensors.emplace(ToString(name), ViewOf(array, dtype));
    }
    for (const auto& [name, arrays] : std::get<1>(given)) {
      std::vector<rt::TensorView>& elements = sequences[ToString(name)];
      for (const auto& [dtype, array] : arrays) {
        elements.push_back(ViewOf(array, dtype));
      }
    }
    StreamOrder streams;
    if (stream) streams.Give(ToPointer(*stream));
    std::vector<rt::TensorView> views;
    for (const auto& [name, tensor] : std::get<2>(given)) {
      loans.push_back(BorrowTensor(tensor, views).value());
      tensors.emplace(ToString(name), views.back());
    }
    std::ranges::transform(std::get<0>(wanted), std::back_inserter(options.outputs), ToString);
    for (const auto& [name, tensor] : std::get<1>(wanted)) {
      loans.push_back(BorrowBuffer(ToString(name), tensor, views));
      options.output_buffers.emplace(ToString(name), views.back());
    }
    for (size_t index = 0; index < loans.size(); ++index) {
      const std::optional<void*> own = loans[index].stream;
      if (own && views[index].device() == model.device()) streams.Note(*own);
    }
    streams.Join(model.device());
    options.stream = streams.stream();
  }
};

nb::object ToNumpy(const Output& output) {
  if (output.kind == Output::Kind::kNoValue) return nb::none();
  if (output.kind == Output::Kind::kSequence) {
    nb::list elements;
    for (const Output& element : output.elements) {
      elements.append(ToNumpy(element));
    }
    return elements;
  }
  if (output.tensor.dtype() == rt::DataType::kString) return StringArrayOf(output);
  const nb::capsule owner(new rt::Buffer(output.storage),
                          [](void* buffer) noexcept { delete static_cast<rt::Buffer*>(buffer); });
  const nb::dlpack::dtype word{static_cast<uint8_t>(nb::dlpack::dtype_code::UInt),
                               static_cast<uint8_t>(output.tensor.element_size() * 8), 1};
  return nb::ndarray<nb::numpy>(output.storage.data(), output.tensor.ndim(),
                                output.tensor.shape().data(), owner, nullptr, word)
      .cast();
}

// The memory and the shape.
nb::object ToDeviceMemory(const Output& output, void* stream) {
  nb::list shape;
  for (const size_t size : output.tensor.shape()) {
    shape.append(size);
  }
  auto* memory = new DeviceMemory(output.storage, output.tensor.device(), stream);
  return nb::make_tuple(nb::cast(memory, nb::rv_policy::take_ownership), nb::tuple(shape));
}

// None for one that is in its buffer.
nb::list ToPython(const std::vector<Output>& outputs, const RunOptions& options) {
  nb::list results;
  for (const Output& output : outputs) {
    if (options.output_buffers.contains(output.name)) {
      results.append(nb::none());
      continue;
    }
    results.append(output.tensor.device().is_cpu() ? ToNumpy(output)
                                                   : ToDeviceMemory(output, options.stream));
  }
  return results;
}

// `on_value` is None, or takes a value's name, type and words, and the nodes of its step.
nb::list Run(const Model& model, const NamedInputs& arrays, nb::handle on_value,
             bool keep_on_device, std::optional<uintptr_t> stream, const WantedOutputs& wanted) {
  Request request(model, arrays, stream, wanted);
  request.options.keep_on_device = keep_on_device;
  if (!on_value.is_none()) {
    request.options.on_value = [on_value](const Output& value, const std::string& nodes) {
      const nb::gil_scoped_acquire acquire;
      on_value(Text(value.name), NameOf(value.tensor.dtype()), ToNumpy(value), Printable(nodes));
    };
  }
  return ToPython(
      WithoutGil([&] { return model.Run(request.tensors, request.sequences, request.options); }),
      request.options);
}

nb::list Specs(const std::vector<TensorSpec>& specs) {
  nb::list entries;
  for (const TensorSpec& spec : specs) {
    entries.append(nb::make_tuple(Text(spec.name), NameOf(spec.dtype), ShapeOf(spec.shape),
                                  spec.is_sequence, spec.is_optional,
                                  nb::tuple(nb::cast(spec.map_keys)),
                                  spec.key_type ? NameOf(*spec.key_type) : ""));
  }
  return entries;
}

nb::tuple MetadataOf(const Model& model) {
  const Metadata& metadata = model.metadata();
  nb::dict properties;
  for (const auto& [key, value] : metadata.properties) {
    properties[Text(key)] = Text(value);
  }
  nb::list names;
  for (const std::string& name : metadata.input_names) {
    names.append(Text(name));
  }
  nb::list shapes;
  for (const auto& shape : metadata.output_shapes) {
    shapes.append(ShapeOf(shape));
  }
  return nb::make_tuple(Text(metadata.producer_name), Text(metadata.domain), metadata.version,
                        Text(metadata.description), Text(metadata.graph_name),
                        Text(metadata.graph_description), properties, nb::tuple(names),
                        nb::tuple(shapes));
}

nb::list FilesOf(const Model& model) {
  nb::list files;
  for (const FileStamp& file : model.files()) {
    const std::string& path = file.path.native();
    files.append(nb::make_tuple(nb::bytes(path.data(), path.size()), file.size, file.inode,
                                file.modified_ns, file.changed_ns));
  }
  return files;
}

std::vector<std::optional<Model::Shape>> OutputShapes(
    const Model& model, const std::vector<std::tuple<nb::bytes, Model::Shape>>& given) {
  std::map<std::string, Model::Shape> shapes;
  for (const auto& [name, shape] : given) {
    shapes[ToString(name)] = shape;
  }
  return model.OutputShapes(shapes);
}

nb::list ToPython(const std::vector<StepInfo>& steps) {
  nb::list entries;
  for (const StepInfo& step : steps) {
    nb::list nodes;
    for (const std::string& node : step.nodes) {
      nodes.append(Printable(node));
    }
    entries.append(nb::make_tuple(step.op, step.kernel, step.device, nb::tuple(nodes),
                                  step.fallback, step.result, step.milliseconds,
                                  step.start_milliseconds, step.operations));
  }
  return entries;
}

nb::list Steps(const Model& model, const std::optional<NamedInputs>& arrays,
               const WantedOutputs& wanted) {
  const Request request(model, arrays.value_or(NamedInputs{}), {}, wanted);
  return ToPython(WithoutGil([&] {
    return arrays ? model.Steps(request.tensors, request.sequences, request.options)
                  : model.Steps();
  }));
}

nb::str Explain(const Model& model, const std::optional<NamedInputs>& arrays) {
  const Request request(model, arrays.value_or(NamedInputs{}));
  return Printable(WithoutGil([&] {
    return arrays ? model.Explain(request.tensors, request.sequences, request.options)
                  : model.Explain();
  }));
}

// Gives the model and its warning, which may be empty. `progress` is None, or is called now and
// then.
template <typename Load>
nb::tuple LoadModel(LoadOptions options, nb::handle progress, const Load& load) {
  std::string warning;
  std::tuple<std::string_view, size_t, size_t> latest = {"importing", 0, 0};
  options.on_progress = [&](auto... state) { latest = {state...}; };
  const std::function<void()> tell = [&] { std::apply(progress, latest); };
  options.check_interrupt = SignalCheck(progress.is_none() ? nullptr : &tell);
  options.warn = [&](const std::string& text) { warning = text; };
  Model model = WithoutGil([&] { return load(options); });
  return nb::make_tuple(std::move(model), warning);
}

struct ModelState {
  Model model;
  State state;
};

void DefineStates(nb::module_& module) {
  nb::class_<ModelState>(module, "State")
      .def("__init__",
           [](ModelState* self, const Model& model,
              const std::vector<std::tuple<nb::bytes, nb::bytes>>& pairs) {
             State::Ties ties;
             for (const auto& [output, input] : pairs) {
               ties[ToString(output)] = ToString(input);
             }
             new (self) ModelState{model, State(model, ties)};
           })
      .def(
          "run",
          [](ModelState& self, const NamedInputs& arrays, bool keep_on_device,
             std::optional<uintptr_t> stream) {
            Request request(self.model, arrays, stream);
            request.options.keep_on_device = keep_on_device;
            return ToPython(
                WithoutGil([&] { return self.state.Run(request.tensors, request.options); }),
                request.options);
          },
          nb::arg("inputs"), nb::arg("keep_on_device"), nb::arg("stream").none())
      .def("steps",
           [](ModelState& self, const NamedInputs& arrays) {
             const Request request(self.model, arrays);
             return ToPython(
                 WithoutGil([&] { return self.state.Steps(request.tensors, request.options); }));
           })
      .def("allocate",
           [](ModelState& self, const nb::bytes& name, const std::vector<int64_t>& shape,
              bool zeroed) { self.state.Allocate(ToString(name), shape, zeroed); })
      .def("read", [](const ModelState& self,
                      const nb::bytes& name) { return ToNumpy(self.state.Read(ToString(name))); })
      .def("reset", [](ModelState& self) { self.state.Reset(); });
}

}  // namespace

void DefineModels(nb::module_& module) {
  nb::enum_<Weights>(module, "Weights")
      .value("exact", Weights::kExact)
      .value("int8", Weights::kInt8)
      .value("int4", Weights::kInt4);

  nb::enum_<Precision>(module, "Precision")
      .value("highest", Precision::kHighest)
      .value("high", Precision::kHigh)
      .value("medium", Precision::kMedium);

  nb::class_<LoadOptions>(module, "LoadOptions")
      .def(nb::init<std::string, std::optional<int>, bool, bool>(), nb::arg("device"),
           nb::arg("threads").none(), nb::arg("optimize"), nb::arg("fallback"))
      .def_rw("reference_kernels", &LoadOptions::reference_kernels)
      .def_rw("preferred_implementation", &LoadOptions::preferred_implementation)
      .def_rw("tf32", &LoadOptions::tf32)
      .def_rw("capture_graphs", &LoadOptions::capture_graphs)
      .def_rw("show_values", &LoadOptions::show_values)
      .def_rw("precision", &LoadOptions::precision)
      .def_rw("weights", &LoadOptions::weights)
      .def("join_group", [](LoadOptions& options) { options.group = rt::Group::Current(); })
      .def("add_last_position", [](LoadOptions& options, const nb::bytes& name) {
        options.last_position.push_back(ToString(name));
      });

  module.def(
      "load_file",
      [](const std::filesystem::path& path, const LoadOptions& options, nb::handle progress) {
        return LoadModel(options, progress,
                         [&](const LoadOptions& chosen) { return Model(path, chosen); });
      },
      nb::arg(), nb::arg(), nb::arg().none());
  module.def(
      "load_bytes",
      [](const nb::bytes& bytes, const LoadOptions& options, nb::handle progress) {
        const std::string_view view(bytes.c_str(), bytes.size());
        return LoadModel(options, progress,
                         [&](const LoadOptions& chosen) { return Model::FromBytes(view, chosen); });
      },
      nb::arg(), nb::arg(), nb::arg().none());

  nb::class_<Model>(module, "Model")
      .def("inputs", [](const Model& model) { return Specs(model.inputs()); })
      .def("optional_inputs", [](const Model& model) { return Specs(model.optional_inputs()); })
      .def("outputs", [](const Model& model) { return Specs(model.outputs()); })
      .def("device", [](const Model& model) { return model.device().ToString(); })
      .def("threads", &Model::threads)
      .def("is_split", &Model::is_split)
      .def("metadata", MetadataOf)
      .def("files", FilesOf)
      .def("output_shapes", OutputShapes)
      .def("check_inputs",
           [](const Model& model, const NamedInputs& arrays) {
             const Request request(model, arrays);
             model.CheckInputs(request.tensors, request.sequences);
           })
      .def("release_working_memory", &Model::ReleaseWorkingMemory)
      .def("graph_counts",
           [](const Model& model) {
             const GraphCounts counts = model.graph_counts();
             return nb::make_tuple(counts.captured, counts.held);
           })
      .def("run", Run, nb::arg("inputs"), nb::arg("on_value").none(), nb::arg("keep_on_device"),
           nb::arg("stream").none(), nb::arg("outputs"))
      .def("steps", Steps, nb::arg("inputs").none(), nb::arg("outputs"))
      .def("explain", Explain, nb::arg("inputs").none());
  DefineStates(module);
  DefineStrings(module);
}

}  // namespace infini::python
