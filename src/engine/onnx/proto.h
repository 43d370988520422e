// The parts of ONNX's protobuf messages that the importer reads. Views point into the parsed bytes.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "infini/engine/model.h"

namespace infini::engine::onnx {

class ModelBytes;

struct TensorProto {
  std::string_view name;
  int32_t data_type = 0;
  std::vector<int64_t> dims;
  std::optional<std::string_view> raw_data;  // Only ModelBytes::Copy can read it.
  std::string float_bytes;        // float_data or double_data, as they would be in raw_data.
  std::vector<int64_t> integers;  // int32_data, int64_data or uint64_data.
  std::vector<std::string_view> strings;
  bool is_external = false;
  std::map<std::string_view, std::string_view> external_data;
};

struct SparseTensorProto {
  TensorProto values;
  TensorProto indices;
  std::vector<int64_t> dims;
};

struct TypeProto {
  // What it is instead, if not a tensor, a sequence of tensors, an optional one of these, or a map.
  std::string_view unsupported = "a value without a type";
  bool is_sequence = false;
  bool is_optional = false;
  std::optional<int32_t> key_type;  // Of a map.
  int32_t data_type = 0;
  std::optional<std::vector<TensorSpec::Axis>> shape;
};

struct GraphProto;

struct AttributeProto {
  // ONNX's AttributeType numbers.
  enum Type {
    kUndefined = 0,
    kFloat = 1,
    kInt = 2,
    kString = 3,
    kTensor = 4,
    kGraph = 5,
    kFloats = 6,
    kInts = 7,
    kStrings = 8,
    kSparseTensor = 11,
    kTypeProto = 13,
  };

  std::string_view name;
  // In a function, the name of the function's attribute that supplies the value.
  std::string_view reference;
  int32_t type = kUndefined;
  float number = 0;
  int64_t integer = 0;
  std::string_view text;
  std::vector<float> numbers;
  std::vector<int64_t> integers;
  std::vector<std::string_view> texts;
  std::shared_ptr<const TensorProto> tensor;
  std::optional<ops::Array> array;  // In place of `tensor`, for a node that comes without a file.
  std::shared_ptr<const SparseTensorProto> sparse_tensor;
  std::shared_ptr<const GraphProto> graph;
  std::shared_ptr<const TypeProto> type_proto;
};

struct NodeProto {
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
};

struct ValueInfoProto {
  std::string_view name;
  TypeProto type;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  std::vector<SparseTensorProto> sparse_initializers;
  std::string_view name;
  std::string_view description;
};

struct FunctionProto {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  std::optional<int64_t> opset;  // Of the standard domain.
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> defaults;
  std::vector<NodeProto> nodes;
};

struct ModelProto {
  int64_t ir_version = 0;
  std::optional<int64_t> opset;  // Of the standard domain.
  GraphProto graph;
  std::vector<FunctionProto> functions;
  Metadata metadata;  // Without what the graph holds.
};

// How deep bodies and function calls may lie inside each other.
inline constexpr int kMaxNesting = 64;

inline bool IsStandardDomain(std::string_view domain) {
  return domain.empty() || domain == "ai.onnx";
}

// Throws Error that says what the bytes are instead, and what to do about it.
ModelProto ParseModel(ModelBytes& bytes);

}  // namespace infini::engine::onnx
