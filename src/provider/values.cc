#include "provider/values.h"

#include <algorithm>

#include "base/format.h"

namespace infini::provider {
namespace {

using rt::DataType;

// Strings are objects of ONNX Runtime's own, and it packs elements of less than a byte.
bool LiesAlike(DataType dtype) { return dtype != DataType::kString && BitsOf(dtype) >= 8; }

// Before release 1.24, a scalar looks like a tensor of unknown rank.
bool HasRank(const Ort::ConstTensorTypeAndShapeInfo& info) {
#if ORT_API_VERSION >= 24
  if (api_version >= 24) return info.HasShape();
#endif
  return info.GetDimensionsCount() > 0;
}

template <typename Value>
Value Read(Ort::ConstOpAttr attribute) {
  Value value{};
  if constexpr (std::is_arithmetic_v<Value> || std::is_same_v<Value, std::string>) {
    Ort::ThrowOnError(attribute.GetValue(value));
  } else {
    Ort::ThrowOnError(attribute.GetValueArray(value));
  }
  return value;
}

OnnxOperator::Attribute AttributeOf(Ort::ConstOpAttr attribute, std::deque<Ort::Value>& tensors) {
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT: return Read<int64_t>(attribute);
    case ORT_OP_ATTR_FLOAT: return Read<float>(attribute);
    case ORT_OP_ATTR_STRING: return Read<std::string>(attribute);
    case ORT_OP_ATTR_INTS: return Read<std::vector<int64_t>>(attribute);
    case ORT_OP_ATTR_FLOATS: return Read<std::vector<float>>(attribute);
    case ORT_OP_ATTR_STRINGS: return Read<std::vector<std::string>>(attribute);
    case ORT_OP_ATTR_TENSOR:
      Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensors.emplace_back()));
      return ViewOf(tensors.back().GetConst());
    default:
      Fail(Error::Kind::kNotSupported, "attribute \"{}\" is left to ONNX Runtime",
           attribute.GetName());
  }
}

}  // namespace

DataType TypeOf(Ort::ConstValueInfo value) {
  const Ort::ConstTypeInfo type = value.TypeInfo();
  if (type.GetONNXType() != ONNX_TYPE_TENSOR)
    Fail(Error::Kind::kNotSupported, "\"{}\" is no tensor", value.GetName());
  return DataTypeFromOnnx(type.GetTensorTypeAndShapeInfo().GetElementType());
}

bool CanBeShared(Ort::ConstValueInfo value) {
  try {
    return LiesAlike(TypeOf(value));
  } catch (const std::exception&) {  // Its type is unknown to one side or the other.
    return false;
  }
}

rt::TensorView ViewOf(Ort::ConstValue tensor) {
  const Ort::TensorTypeAndShapeInfo info = tensor.GetTensorTypeAndShapeInfo();
  const DataType dtype = DataTypeFromOnnx(info.GetElementType());
  if (!LiesAlike(dtype)) Fail(Error::Kind::kNotSupported, "{} cannot be shared", NameOf(dtype));
  return {const_cast<void*>(tensor.GetTensorRawData()), info.GetShape(), dtype};
}

GraphValue AddInput(GraphBuilder& builder, Ort::ConstValueInfo value, Origin origin) {
  const DataType dtype = TypeOf(value);
  if (!LiesAlike(dtype)) Fail(Error::Kind::kNotSupported, "{} cannot be shared", NameOf(dtype));
  const Ort::ConstTensorTypeAndShapeInfo info = value.TypeInfo().GetTensorTypeAndShapeInfo();
  const bool may_gain_an_axis = origin == Origin::kCarried && info.GetDimensionsCount() == 0;
  if (!HasRank(info) || may_gain_an_axis) return builder.InputOfAnyRank(value.GetName(), dtype);
  // The names of dynamic axes are dropped, since files give one name to sizes that differ.
  std::vector<GraphAxis> shape;
  for (const int64_t size : info.GetShape()) {
    shape.push_back(size >= 0 && origin == Origin::kCaller ? GraphAxis(size)
                                                           : GraphAxis(std::nullopt));
  }
  return builder.Input(value.GetName(), dtype, shape);
}

GraphValue AddConstant(GraphBuilder& builder, Ort::ConstValueInfo initializer) {
  Ort::ConstValue tensor;
  Ort::ThrowOnError(initializer.GetInitializer(tensor));
  const DataType dtype = TypeOf(initializer);
  const int bits = BitsOf(dtype);
  if (bits != 2 && bits != 4) return builder.Constant(ViewOf(tensor));

  const Ort::TensorTypeAndShapeInfo info = tensor.GetTensorTypeAndShapeInfo();
  const auto* packed = static_cast<const uint8_t*>(tensor.GetTensorRawData());
  std::vector<uint8_t> elements(info.GetElementCount());
  for (size_t index = 0; index < elements.size(); ++index) {
    elements[index] = packed[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
  }
  return builder.Constant({elements.data(), info.GetShape(), dtype});
}

OnnxOperator OperatorOf(Ort::ConstNode node, int64_t opset, std::deque<Ort::Value>& tensors) {
  OnnxOperator op{.type = node.GetOperatorType(),
                  .opset = opset,
                  .domain = node.GetDomain(),
                  .name = node.GetName(),
                  .wanted_outputs = {}};
  for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
    op.attributes.emplace(attribute.GetName(), AttributeOf(attribute, tensors));
  }
  for (const Ort::ConstValueInfo& output : node.GetOutputs()) {
    op.wanted_outputs.push_back(output != nullptr);
  }
  return op;
}

}  // namespace infini::provider
