#include "python/graph_builder.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "infini/engine.h"
#include "infini/ops/registry.h"
#include "python/conversions.h"
#include "python/signal_check.h"

namespace infini::python {
namespace {

namespace nb = nanobind;

// Any call may fold large constants, so all release the GIL.
class PythonGraph {
 public:
  explicit PythonGraph(LoadOptions options) : builder_(WithHooks(std::move(options))) {}

  // An axis is its size, or its name, which is empty for none.
  GraphValue Input(const nb::bytes& name, const std::string& dtype, const nb::list& shape) {
    std::vector<GraphAxis> axes;
    for (const nb::handle axis : shape) {
      axes.push_back(nb::isinstance<nb::bytes>(axis) ? GraphAxis(ToString(nb::bytes(axis)))
                                                     : GraphAxis(nb::cast<int64_t>(axis)));
    }
    return builder_.Input(ToString(name), rt::DataTypeFromName(dtype), axes);
  }

  GraphValue Constant(const std::string& dtype, const InputArray& words) {
    const rt::TensorView tensor = ViewOf(words, dtype);
    return WithoutGil([&] { return builder_.Constant(tensor); });
  }

  GraphValue ConstantInFile(const nb::bytes& path, uint64_t offset, const std::string& dtype,
                            const std::vector<int64_t>& shape) {
    const std::string name = ToString(path);
    return WithoutGil(
        [&] { return builder_.ConstantInFile(name, offset, rt::DataTypeFromName(dtype), shape); });
  }

  GraphValue List(const nb::list& parts) {
    const std::vector<GraphOperand> operands = OperandsOf(parts);
    return WithoutGil([&] { return builder_.List(operands); });
  }

  std::vector<GraphValue> Apply(
      const std::string& op, const nb::list& inputs,
      const std::vector<std::tuple<std::string, std::variant<int64_t, double, std::string,
                                                             ops::Ints, ops::Floats>>>& given) {
    const std::vector<GraphOperand> operands = OperandsOf(inputs);
    ops::Attributes attributes;
    for (const auto& entry : given) {
      std::visit([&](const auto& value) { attributes.Set({std::get<0>(entry), value}); },
                 std::get<1>(entry));
    }
    return WithoutGil([&] { return builder_.ApplyForAll(op, operands, attributes); });
  }

  // Gives the model and its warning, which may be empty.
  nb::tuple Build(const std::vector<std::tuple<nb::bytes, GraphValue>>& given) {
    GraphBuilder::Outputs outputs;
    for (const auto& [name, value] : given) {
      outputs.emplace_back(ToString(name), value);
    }
    Model model = WithoutGil([&] { return builder_.Build(outputs); });
    return nb::make_tuple(std::move(model), *warning_);
  }

 private:
  LoadOptions WithHooks(LoadOptions options) const {
    options.check_interrupt = SignalCheck();
    options.warn = [warning = warning_](const std::string& text) { *warning = text; };
    return options;
  }

  static std::vector<GraphOperand> OperandsOf(const nb::list& items) {
    std::vector<GraphOperand> operands;
    for (const nb::handle item : items) {
      if (item.is_none()) {
        operands.emplace_back(std::nullopt);
      } else if (nb::isinstance<nb::int_>(item)) {
        operands.emplace_back(nb::cast<int64_t>(item));
      } else if (nb::isinstance<nb::float_>(item)) {
        operands.emplace_back(nb::cast<double>(item));
      } else {
        operands.emplace_back(nb::cast<const GraphValue&>(item));
      }
    }
    return operands;
  }

  std::shared_ptr<std::string> warning_ = std::make_shared<std::string>();
  GraphBuilder builder_;
};

const char* PresenceName(ops::Presence presence) {
  if (presence == ops::Presence::kRequired) return "required";
  return presence == ops::Presence::kOptional ? "optional" : "repeated";
}

// The name, summary, inputs and default attributes of each core operator.
nb::list DescribeOperators() {
  nb::list operators;
  for (const ops::Definition* op : ops::ListOperators()) {
    nb::list inputs;
    for (const ops::Parameter& input : op->inputs) {
      inputs.append(nb::make_tuple(input.name, PresenceName(input.presence)));
    }
    nb::dict defaults;
    for (const ops::Attribute& attribute : op->attributes) {
      const nb::object value = nb::cast(attribute.value);
      defaults[attribute.name.c_str()] = attribute.is_flag ? nb::bool_(value) : value;
    }
    operators.append(nb::make_tuple(op->name, op->summary, inputs, defaults));
  }
  return operators;
}

}  // namespace

void DefineGraphBuilder(nb::module_& module) {
  nb::class_<GraphValue>(module, "GraphValue")
      .def("dtype", [](const GraphValue& value) { return NameOf(value.spec().dtype); })
      .def("shape", [](const GraphValue& value) { return ShapeOf(value.spec().shape); })
      .def("size", [](const GraphValue& value,
                      int64_t axis) { return WithoutGil([&] { return value.Size(axis); }); })
      .def("cast", [](const GraphValue& value, const std::string& to) {
        return WithoutGil([&] { return value.Cast(rt::DataTypeFromName(to)); });
      });

  nb::class_<PythonGraph>(module, "GraphBuilder")
      .def(nb::init<LoadOptions>())
      .def("input", &PythonGraph::Input)
      .def("constant", &PythonGraph::Constant)
      .def("constant_in_file", &PythonGraph::ConstantInFile)
      .def("join", &PythonGraph::List)
      .def("apply", &PythonGraph::Apply)
      .def("build", &PythonGraph::Build);

  module.def("describe_operators", DescribeOperators);
}

}  // namespace infini::python
