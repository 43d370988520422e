#include "engine/model_builder.h"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "engine/loaded.h"
#include "engine/parallel/agreement.h"
#include "engine/passes/pipeline.h"
#include "engine/report.h"

namespace infini::engine {
namespace {

InfiniOpsRuntime MakeRuntime(const LoadOptions& options) {
  const int sharers = options.group != nullptr ? options.group->local_size() : 1;
  const int threads =
      options.threads ? *options.threads : std::max(ops::DefaultThreadCount() / sharers, 1);
  if (threads < 1 || threads > ops::kMaxThreads) {
    Fail("threads must be from 1 to {}, but is {}", ops::kMaxThreads, threads);
  }
  ops::CpuInstructionSet();  // Reports a bad INFINI_CPU_ISA before any node can be blamed for it.
  return {rt::Device::Parse(options.device),
          {threads, options.fallback, options.reference_kernels, options.tf32,
           options.capture_graphs, options.preferred_implementation, options.precision}};
}

void Warn(const LoadOptions& options, const std::string& warning) {
  if (warning.empty()) return;
  if (options.warn) return options.warn(warning);
  std::fprintf(stderr, "infini: warning: %s\n", warning.c_str());
}

void ListKeys(Term keys, TensorSpec& spec) {
  if (!keys->constant) Fail(Error::Kind::kNotSupported, "a map cannot be an output");
  if (keys.dtype() != DataType::kString) {
    std::ranges::copy(ElementsOf<int64_t>(keys), std::back_inserter(spec.map_keys));
    return;
  }
  const Array strings = keys->constant->Read();
  for (const ops::String key :
       std::span(static_cast<const ops::String*>(strings.view.data()), strings.view.numel())) {
    spec.map_keys.emplace_back(std::string(ops::TextOf(key)));
  }
}

}  // namespace

TensorSpec SpecOf(std::string name, const ValueType& type, const AxisNames& axis_names) {
  TensorSpec spec{std::move(name), type.dtype(), std::nullopt, type.is_sequence, type.is_optional};
  if (!type.info.shape || type.is_vacant) return spec;
  const Dims& sizes = *type.info.shape;
  std::vector<TensorSpec::Axis>& axes = spec.shape.emplace(sizes.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (sizes[axis].is_number()) {
      axes[axis].size = sizes[axis].number();
    } else if (axis_names.size() == axes.size()) {
      axes[axis].name = axis_names[axis];
    }
  }
  return spec;
}

ModelBuilder::ModelBuilder(LoadOptions options)
    : options_(std::move(options)),
      runtime_(MakeRuntime(options_)),
      graph_(runtime_.threads(), options_.check_interrupt) {
  graph_.set_on_progress(options_.on_progress);
  graph_.set_keeps_float32(runtime_.device().is_cpu());
  if (!options_.reference_kernels && !options_.preferred_implementation)
    graph_.set_device(runtime_.device().type());
}

Term ModelBuilder::AddInput(std::string name, const ValueType& type, const AxisNames& axis_names) {
  const Term input = graph_.AddInput(type);
  interface_.inputs.push_back(SpecOf(std::move(name), type, axis_names));
  return input;
}

Term ModelBuilder::AddMapInput(std::string name, DataType key_type, DataType value_type) {
  graph_.InsertBefore(graph_.nodes().end(), {{"Map", name}});
  Value* lists = graph_.AddInput({.info = {value_type}, .is_sequence = true});
  interface_.inputs.push_back(
      {.name = std::move(name), .dtype = value_type, .shape = {}, .key_type = key_type});
  const Dims shape = {Dim::Unknown()};
  const auto list = [&](int position, DataType dtype) {
    return graph_.AddControlFlow(ControlFlow::kElementAt,
                                 {lists, graph_.Scalar(DataType::kInt64, position)},
                                 {{{dtype, shape}}})[0];
  };
  const Term values = list(1, value_type);
  values->map_keys = list(0, key_type);
  return values;
}

Term ModelBuilder::AddOptionalInput(std::string name, const ValueType& type,
                                    const AxisNames& axis_names, Datum default_value) {
  const Term input = graph_.AddInput(type);
  interface_.optional_inputs.push_back(SpecOf(std::move(name), type, axis_names));
  interface_.defaults.push_back(std::move(default_value));
  return input;
}

void ModelBuilder::AddOutput(std::string name, Term value, const AxisNames& axis_names) {
  graph_.AddOutput(value);
  interface_.outputs.push_back(SpecOf(std::move(name), *value, axis_names));
  if (value->map_keys != nullptr) ListKeys(value->map_keys, interface_.outputs.back());
}

std::vector<size_t> ModelBuilder::DeclareLastPositions() {
  std::vector<size_t> outputs;
  for (const std::string& name : options_.last_position) {
    const size_t index = outputs.emplace_back(interface_.FindOutput(name));
    const Value* value = graph_.outputs()[index];
    if (!value->is_tensor() || value->rank() < 2)
      Fail("the last position of output \"{}\": it must be a tensor of at least two axes", name);
    std::vector<TensorSpec::Axis>& axes = interface_.outputs[index].shape.value();
    TensorSpec::Axis& positions = axes[axes.size() - 2];
    if (positions.size != 0) positions = {1, ""};
  }
  return outputs;
}

Model ModelBuilder::Finish() {
  graph_.Compact();
  graph_.set_keeps_float32(false);
  interface_.has_collectives = HasCollectives(graph_);
  rt::Group* group = options_.group;
  if (group == nullptr) return Compiled();

  uint64_t digest = 0;
  group->RequireSuccess([&] { digest = DigestOf(graph_); });
  if (interface_.has_collectives) {
    group->RequireEqual("a model with collectives of its own");
  } else {
    group->RequireEqual(DescribeLoad(digest, options_, runtime_.device()));
    interface_.split_digest = digest;
  }
  group->Connect(runtime_.device());
  std::optional<Model> model;
  group->RequireSuccess([&] { model = Compiled(); });
  group->RequireEqual(exchanges_);
  return model.value();
}

Model ModelBuilder::Compiled() {
  const std::vector<size_t> last_positions = DeclareLastPositions();
  Program program = BlamingTheModel([&] {
    graph_.TellProgress("optimising", 0, 0);
    RunPasses(graph_, runtime_, options_, last_positions);
    if (interface_.split_digest) exchanges_ = DescribeExchanges(graph_);
    const bool allows_tiling =
        options_.optimize && runtime_.device().is_cpu() && !options_.show_values;
    return Compile(graph_, runtime_, {options_.show_values, allows_tiling});
  });
  interface_.strings = graph_.string_pool();
  Warn(options_, DescribeFallback(program, runtime_.device()));
  return Model(
      std::make_shared<const Model::Loaded>(std::move(interface_), std::move(program), runtime_));
}

}  // namespace infini::engine
