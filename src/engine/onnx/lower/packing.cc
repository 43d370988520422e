// Codes and quantised blocks that are packed into bytes.
#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

ops::Attributes DigitAttributes(OnnxNode& node) {
  const int64_t axis = node.Int("axis", -1);
  if (node.Has("bits") == (node.Has("radix") || node.Has("group_size"))) {
    Fail("it needs either bits, or radix and group_size");
  }
  if (!node.Has("bits")) {
    return {{"axis", axis}, {"radix", node.Int("radix")}, {"group_size", node.Int("group_size")}};
  }
  const int64_t bits = node.Int("bits");
  if (bits < 1 || bits > 8) Fail("bits must be from 1 to 8, but is {}", bits);
  return {{"axis", axis}, {"radix", int64_t{1} << bits}};
}

Term PackAlongAxis(OnnxNode& node) {
  ops::Attributes attributes = DigitAttributes(node);
  attributes.Set({"to", std::string(NameOf(node.Type("output_type", DataType::kUInt8)))});
  return node.Input(0).Apply("pack_digits", attributes);
}

Term UnpackAlongAxis(OnnxNode& node) {
  return node.Input(0).With("unpack_digits", {node.Input(1)}, DigitAttributes(node));
}

Term DequantizePacked(OnnxNode& node) {
  const DataType to = node.Type("output_dtype", DataType::kFloat32);
  return node.Input(0)
      .WithRank(1, "a list of bytes")
      .Apply("dequantize_packed", {{"format", std::string(node.String("format", ""))},
                                   {"shape", node.Ints("shape")},
                                   {"to", std::string(NameOf(to))}});
}

}  // namespace

void AddPackingLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"DequantizePacked", DequantizePacked},
      {"Pack", PackAlongAxis},
      {"Unpack", UnpackAlongAxis},
  });
}

}  // namespace infini::engine::onnx
