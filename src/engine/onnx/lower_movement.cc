// Operators that rearrange or select elements.
#include "base/format.h"
#include "engine/onnx/lowering.h"

namespace infini::engine::onnx {
namespace {

Lowering WithAxis(const char* op, std::optional<int64_t> otherwise) {
  return [=](OnnxNode& node) {
    return node.Apply(op, node.inputs(), {{"axis", node.Int("axis", otherwise)}});
  };
}

Lowering WithAxesOperand(const char* op) {
  return [op](OnnxNode& node) {
    return node.Apply(op, {node.Input(0), node.IntegersSince(13, 1, "axes")});
  };
}

Value* Slice(OnnxNode& node) {
  return node.Apply("slice", {node.Input(0), node.IntegersSince(10, 1, "starts"),
                              node.IntegersSince(10, 2, "ends"), node.IntegersSince(10, 3, "axes"),
                              node.OptionalInput(4)});
}

Outputs Split(OnnxNode& node) {
  const auto parts = static_cast<int64_t>(node.output_count());
  if (node.Int("num_outputs", parts) != parts) {
    Fail("num_outputs is {}, but it has {} outputs", node.Int("num_outputs"), parts);
  }
  Value* sizes = node.IntegersSince(13, 1, "split");
  Outputs outputs;
  for (int64_t part = 0; part < parts; ++part) {
    outputs.push_back(
        node.Apply("split_part", {node.Input(0), sizes},
                   {{"axis", node.Int("axis", 0)}, {"part", part}, {"parts", parts}}));
  }
  return outputs;
}

}  // namespace

void AddMovementLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"Concat", WithAxis("concat", std::nullopt)},
      {"Expand", As("expand")},
      {"Flatten", WithAxis("flatten", 1)},
      {"Gather", WithAxis("gather", 0)},
      {"GatherElements", WithAxis("gather_elements", 0)},
      {"Slice", Slice},
      {"Split", Split},
      {"Squeeze", WithAxesOperand("squeeze")},
      {"Unsqueeze", WithAxesOperand("unsqueeze")},
  });
  lowerings["GatherND"] = [](OnnxNode& node) {
    return node.Apply("gather_nd", node.inputs(), {{"batch_axes", node.Int("batch_dims", 0)}});
  };
  lowerings["Reshape"] = [](OnnxNode& node) {
    return node.Apply("reshape", node.inputs(), {{"allow_zero", node.Int("allowzero", 0)}});
  };
  lowerings["Transpose"] = [](OnnxNode& node) {
    return node.Apply("transpose", node.inputs(), {{"permutation", node.Ints("perm")}});
  };
}

}  // namespace infini::engine::onnx
