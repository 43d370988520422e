// Field numbers are those of onnx.proto.
#include "support/onnx_builder.h"

#include <protozero/pbf_writer.hpp>

namespace infini::test {
namespace {

using protozero::pbf_writer;

int32_t OnnxType(DataType dtype) { return dtype == DataType::kFloat32 ? 1 : 7; }

void WriteAttribute(pbf_writer& node, const ops::Attribute& attribute) {
  pbf_writer writer(node, 5);
  writer.add_string(1, attribute.name);
  if (const auto* number = std::get_if<double>(&attribute.value)) {
    writer.add_float(2, static_cast<float>(*number));
    writer.add_int32(20, 1);
  } else if (const auto* integer = std::get_if<int64_t>(&attribute.value)) {
    writer.add_int64(3, *integer);
    writer.add_int32(20, 2);
  } else if (const auto* graph = std::get_if<std::string>(&attribute.value)) {
    writer.add_message(6, *graph);
    writer.add_int32(20, 5);
  } else {
    const auto& integers = std::get<ops::Ints>(attribute.value);
    writer.add_packed_int64(8, integers.begin(), integers.end());
    writer.add_int32(20, 7);
  }
}

}  // namespace

std::string OnnxBuilder::Input(const std::string& name, const Sizes& shape, DataType dtype) {
  pbf_writer graph(graph_);
  pbf_writer info(graph, 11);
  info.add_string(1, name);
  pbf_writer type(info, 2);
  pbf_writer tensor(type, 1);
  tensor.add_int32(1, OnnxType(dtype));
  pbf_writer axes(tensor, 2);
  for (const int64_t size : shape) {
    pbf_writer(axes, 1).add_int64(1, size);
  }
  return name;
}

std::string OnnxBuilder::Constant(const Array& array) {
  std::string name = prefix_ + "c" + std::to_string(next_name_++);
  pbf_writer graph(graph_);
  pbf_writer tensor(graph, 5);
  tensor.add_packed_int64(1, array.view.shape().begin(), array.view.shape().end());
  tensor.add_int32(2, OnnxType(array.view.dtype()));
  tensor.add_string(8, name);
  tensor.add_bytes(9, static_cast<const char*>(array.view.data()), array.storage.size());
  return name;
}

std::string OnnxBuilder::External(const Sizes& shape, const std::string& location) {
  std::string name = prefix_ + "c" + std::to_string(next_name_++);
  pbf_writer graph(graph_);
  pbf_writer tensor(graph, 5);
  tensor.add_packed_int64(1, shape.begin(), shape.end());
  tensor.add_int32(2, OnnxType(DataType::kFloat32));
  tensor.add_string(8, name);
  tensor.add_int32(14, 1);
  pbf_writer entry(tensor, 13);
  entry.add_string(1, "location");
  entry.add_string(2, location);
  return name;
}

std::string OnnxBuilder::Integers(const std::vector<double>& values) {
  return Constant(FromValues(DataType::kInt64, {std::ssize(values)}, values));
}

std::string OnnxBuilder::Node(const std::string& op_type, const std::vector<std::string>& inputs,
                              const ops::Attributes& attributes, int outputs) {
  std::string name = prefix_ + "v" + std::to_string(next_name_++);
  pbf_writer graph(graph_);
  pbf_writer node(graph, 1);
  for (const std::string& input : inputs) {
    node.add_string(1, input);
  }
  node.add_string(2, name);
  for (int index = 1; index < outputs; ++index) {
    node.add_string(2, name + "_" + std::to_string(index));
  }
  const size_t dot = op_type.rfind('.');
  node.add_string(4, dot == std::string::npos ? op_type : op_type.substr(dot + 1));
  if (dot != std::string::npos) node.add_string(7, op_type.substr(0, dot));
  for (const ops::Attribute& attribute : attributes) {
    WriteAttribute(node, attribute);
  }
  return name;
}

std::string OnnxBuilder::Graph(const std::vector<std::string>& outputs) const {
  std::string graph = graph_;
  pbf_writer graph_writer(graph);
  for (const std::string& output : outputs) {
    pbf_writer(graph_writer, 12).add_string(1, output);
  }
  return graph;
}

std::string OnnxBuilder::Serialize(const std::vector<std::string>& outputs) const {
  std::string bytes;
  pbf_writer model(bytes);
  model.add_int64(1, 9);
  model.add_message(7, Graph(outputs));
  pbf_writer(model, 8).add_int64(2, 20);
  return bytes;
}

std::string MixedNetwork() {
  OnnxBuilder net;
  const auto weights = [&](const Sizes& shape) { return net.Constant(RandomFloats(shape, 0.5)); };
  const ops::Attribute same{"pads", ops::Ints{1, 1, 1, 1}};
  const std::string x = net.Input("x", {kDynamic, 3, kDynamic, kDynamic});
  const std::string stem =
      net.Node("Relu", {net.Node("Conv", {x, weights({4, 3, 3, 3}), weights({4})}, {same})});
  const std::string depthwise =
      net.Node("Conv", {stem, weights({4, 1, 3, 3})}, {same, {"group", 4}});
  const std::string joined =
      net.Node("Concat", {stem, net.Node("Add", {depthwise, stem})}, {{"axis", 1}});
  const std::string pooled =
      net.Node("MaxPool", {joined}, {same, {"kernel_shape", ops::Ints{3, 3}}});
  const std::string batch = net.Node("Gather", {net.Node("Shape", {x}), net.Integers({0})});
  const std::string target = net.Node("Concat", {batch, net.Integers({8, -1})}, {{"axis", 0}});
  const std::string tokens = net.Node("Transpose", {net.Node("Reshape", {pooled, target})},
                                      {{"perm", ops::Ints{0, 2, 1}}});
  const std::string normed = net.Node("LayerNormalization", {tokens, weights({8}), weights({8})});
  const std::string logits =
      net.Node("Add", {net.Node("MatMul", {normed, weights({8, 5})}), weights({5})});
  return net.Serialize({net.Node("Softmax", {logits}), net.Node("Flatten", {pooled})});
}

std::string ControlNetwork() {
  OnnxBuilder net;
  const auto weights = [&](const Sizes& shape) { return net.Constant(RandomFloats(shape, 0.5)); };
  const std::string x = net.Input("x", {kDynamic, 3, kDynamic, kDynamic});
  const std::string padded = net.Node("Pad", {x, net.Integers({0, 0, 1, 2, 0, 0, 2, 0})});
  const std::string grown = net.Node("ConvTranspose", {padded, weights({3, 2, 2, 2})});
  const std::string sizes = net.Node(
      "Concat", {net.Node("Shape", {grown}, {{"end", 3}}), net.Integers({4})}, {{"axis", 0}});
  const std::string rows =
      net.Node("Reshape", {net.Node("Resize", {grown, "", "", sizes}), net.Integers({-1, 2, 4})});
  const std::string states = net.Node("LSTM", {rows, weights({1, 16, 4}), weights({1, 16, 4})});

  OnnxBuilder body("body_");
  const std::string step = body.Node("Unsqueeze", {body.Input("step", {}), body.Integers({0})});
  const std::string goes_on = body.Input("goes_on", {});
  const std::string total = body.Input("total", {});
  const std::string list = body.Input("list", {});
  const std::string row =
      body.Node("Slice", {states, step, body.Node("Add", {step, body.Integers({1})})});
  OnnxBuilder early("early_");
  OnnxBuilder late("late_");
  const std::string next =
      body.Node("If", {body.Node("Less", {step, body.Integers({2})})},
                {{"then_branch", early.Graph({early.Node("MatMul", {total, weights({4, 4})})})},
                 {"else_branch", late.Graph({total})}});
  const std::string sum = body.Node("Add", {next, row});
  const std::string graph =
      body.Graph({goes_on, sum, body.Node("SequenceInsert", {list, total}), row});

  const std::string last = net.Node("Loop",
                                    {net.Node("Shape", {rows}, {{"end", 1}}), "",
                                     weights({1, 1, 2, 4}), net.Node("SequenceEmpty", {})},
                                    {{"body", graph}}, 3);
  const std::string joined = net.Node("ConcatFromSequence", {last + "_1"}, {{"axis", 0}});
  return net.Serialize({net.Node("CumSum", {joined, net.Integers({0})}), last, last + "_2"});
}

}  // namespace infini::test
