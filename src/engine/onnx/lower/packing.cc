// Integers and quantised blocks that are packed into bytes.
#include <algorithm>

#include "base/arithmetic.h"
#include "engine/graph/encoded_term.h"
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
  if (!IsFloat(to)) Fail("output_dtype must be a floating-point type, but is {}", NameOf(to));
  const ops::Encoding& encoding = ops::FindEncoding(node.String("format", ""));
  if (!encoding.name.starts_with("gguf:"))
    Fail(Error::Kind::kNotSupported, "the format \"{}\" is not supported", encoding.name);
  const ops::Ints given = node.Ints("shape");
  const Sizes shape(given.begin(), given.end());
  if (shape.empty() || std::ranges::min(shape) < 0 || shape.back() % encoding.group_values != 0) {
    Fail("shape is {}, but a row of {} must be whole blocks of {}", ListText(shape), encoding.name,
         encoding.group_values);
  }
  const int64_t rows = ops::Layout::Dense(Sizes(shape.begin(), shape.end() - 1)).count();
  const int64_t row_bytes =
      CheckedMultiply(shape.back() / encoding.group_values, encoding.group_elements);
  const int64_t needed = CheckedMultiply(rows, row_bytes);
  const Term bytes = node.Input(0).WithRank(1, "a list of bytes");
  const std::string name = Format("the bytes of {} in {}", ListText(shape), encoding.name);

  Graph& graph = bytes.graph();
  const Term values = bytes.WithShape({Term(graph.Integers({needed}))}, name.c_str())
                          .Reshape({Term(graph.Integers({rows, row_bytes}))});
  const Term matrix = EncodedTerm{encoding.name, shape.back(), values}.Rows();
  return (shape.size() == 2 ? matrix : matrix.Reshape({Term(graph.Integers(shape))})).Cast(to);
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
