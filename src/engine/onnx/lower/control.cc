// If, Loop and Scan.
#include <algorithm>

#include "engine/graph/sequences.h"
#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

Outputs If(OnnxNode& node) {
  const auto branch = [&](const char* name) {
    return [import = node.Body(name)](Graph& graph) { return import(graph, {}); };
  };
  return AddIf(node.graph(), node.Input(0), branch("then_branch"), branch("else_branch"));
}

// A body's outputs from `first` on: the carried values, and then those that are collected.
LoopState SplitResults(const Terms& outputs, size_t first, size_t carried_count) {
  if (outputs.size() < first + carried_count) {
    Fail("its body must give at least {} outputs, but gives {}", first + carried_count,
         outputs.size());
  }
  const auto carried = outputs.begin() + static_cast<ptrdiff_t>(first);
  const auto collected = carried + static_cast<ptrdiff_t>(carried_count);
  return {nullptr, {carried, collected}, {collected, outputs.end()}};
}

// With 0 for a size that is left open.
ops::Ints DeclaredSizes(const TypeProto& type) {
  ops::Ints sizes;
  if (!type.shape || type.shape->size() >= ops::kMaxRank) return sizes;
  for (const TensorSpec::Axis& axis : *type.shape) {
    sizes.push_back(std::max<int64_t>(axis.size.value_or(0), 0));
  }
  return sizes;
}

// The last of the `declared` outputs are those that are collected.
Terms CarriedAndStacked(const LoopState& results, std::span<const ValueInfoProto> declared = {}) {
  Terms outputs = results.carried;
  const size_t count = results.collected.size();
  for (size_t index = 0; index < count; ++index) {
    const ops::Ints sizes =
        declared.empty() ? ops::Ints{} : DeclaredSizes(declared.last(count)[index].type);
    outputs.push_back(Stack(results.collected[index], sizes));
  }
  return outputs;
}

// Older converters declare a loop's counter and condition as [1], and the body relies on that.
Term AsDeclared(Term scalar, const GraphProto& body, size_t input) {
  if (input >= body.inputs.size()) return scalar;
  const auto& shape = body.inputs[input].type.shape;
  return shape && !shape->empty() ? scalar.Reshape({1}) : scalar;
}

Outputs Loop(OnnxNode& node) {
  const Term trips = node.OptionalInput(0);
  LoopState initial{node.OptionalInput(1), {}};
  for (size_t index = 2; index < node.input_count(); ++index) {
    initial.carried.push_back(node.RawInput(index) != nullptr ? node.RawInput(index)
                                                              : node.Input(index));
  }
  // With only a trip count, ONNX ignores the body's condition.
  const bool heeds_condition = initial.condition != nullptr || trips == nullptr;
  const BodyImport import = node.Body("body");
  const GraphProto& body = node.DeclaredBody("body");
  const auto step = [&](Term iteration, const LoopState& state) {
    Terms inputs = {AsDeclared(iteration, body, 0), AsDeclared(state.condition, body, 1)};
    inputs.insert(inputs.end(), state.carried.begin(), state.carried.end());
    const Terms outputs = import(iteration.graph(), inputs);
    LoopState results = SplitResults(outputs, 1, state.carried.size());
    if (heeds_condition) results.condition = outputs[0];
    return results;
  };
  return CarriedAndStacked(AddLoop(node.graph(), trips, initial, step), body.outputs);
}

// An attribute with one entry per scanned input or output, 0 by default.
ops::Ints PerScan(OnnxNode& node, const char* name, size_t count) {
  ops::Ints values = node.Ints(name);
  if (values.empty()) values.resize(count);
  if (values.size() != count) Fail("{} needs {} entries, but is {}", name, count, ListText(values));
  return values;
}

// The inputs are the states, and then one for each of the axes. Results are stacked on axis 0.
Terms ScanAlong(OnnxNode& node, Graph& graph, const Terms& inputs, const ops::Ints& axes,
                const ops::Ints& directions) {
  const auto first_scanned = inputs.end() - std::ssize(axes);
  Terms scanned(first_scanned, inputs.end());
  // With the longest, one that is shorter gives an error.
  Term length = scanned[0].Size(axes[0]);
  for (size_t index = 0; index < axes.size(); ++index) {
    length = Max(length, scanned[index].Size(axes[index]));
    if (directions[index] != 0) scanned[index] = scanned[index].Reversed(axes[index]);
  }
  const BodyImport import = node.Body("body");
  const auto step = [&](Term iteration, const LoopState& state) {
    Terms arguments = state.carried;
    for (size_t index = 0; index < axes.size(); ++index) {
      arguments.push_back(scanned[index].Gather(axes[index], iteration));
    }
    return SplitResults(import(iteration.graph(), arguments), 0, state.carried.size());
  };
  return CarriedAndStacked(AddLoop(graph, length, {nullptr, {inputs.begin(), first_scanned}}, step),
                           node.DeclaredBody("body").outputs);
}

size_t ScannedCount(OnnxNode& node, const Terms& inputs) {
  const auto count = static_cast<size_t>(node.PositiveInt("num_scan_inputs"));
  if (count > inputs.size())
    Fail("num_scan_inputs is {}, but it has {} inputs", count, inputs.size());
  return count;
}

// In opset 8 everything has a batch axis, and each entry may have its own length.
Outputs ScanBatch(OnnxNode& node) {
  const Term lengths = node.OptionalInput(0);
  const Terms inputs = node.Inputs(1);
  const size_t scanned = ScannedCount(node, inputs);
  const size_t states = inputs.size() - scanned;
  const ops::Ints directions = PerScan(node, "directions", scanned);
  const auto one_entry = [&](Term entry, const LoopState&) {
    Terms own;
    for (const Term input : inputs) {
      const Term part = input.Gather(0, entry);
      own.push_back(lengths != nullptr && own.size() >= states
                        ? part.Slice(0, 0, lengths.Gather(0, entry))
                        : part);
    }
    Terms results = ScanAlong(node, entry.graph(), own, ops::Ints(scanned, 0), directions);
    for (size_t index = states; lengths != nullptr && index < results.size(); ++index) {
      results[index] = results[index].Pad({0}, {0, inputs.back().Size(1) - results[index].Size(0)});
    }
    return LoopState{nullptr, {}, results};
  };
  return CarriedAndStacked(AddLoop(node.graph(), inputs.back().Size(0), {}, one_entry));
}

Outputs Scan(OnnxNode& node) {
  if (node.opset() < 9) return ScanBatch(node);
  const Terms inputs = node.Inputs();
  const size_t scanned = ScannedCount(node, inputs);
  const size_t states = inputs.size() - scanned;
  Terms outputs = ScanAlong(node, node.graph(), inputs, PerScan(node, "scan_input_axes", scanned),
                            PerScan(node, "scan_input_directions", scanned));
  const ops::Ints axes = PerScan(node, "scan_output_axes", outputs.size() - states);
  const ops::Ints directions = PerScan(node, "scan_output_directions", axes.size());
  for (size_t index = 0; index < axes.size(); ++index) {
    Term& output = outputs[states + index];
    output = (directions[index] != 0 ? output.Reversed(0) : output).MoveAxis(0, axes[index]);
  }
  return outputs;
}

}  // namespace

void AddControlLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"If", If},
      {"Loop", Loop},
      {"Scan", Scan},
  });
}

}  // namespace infini::engine::onnx
