// The parts of ONNX's protobuf messages that the importer reads. Views point into the parsed bytes.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "infini/engine/model.h"

namespace infini::engine::onnx {

struct TensorProto {
  std::string_view name;
  int32_t data_type = 0;
  std::vector<int64_t> dims;
  std::optional<std::string_view> raw_data;
  std::string float_bytes;        // float_data or double_data, as they would be in raw_data.
  std::vector<int64_t> integers;  // int32_data, int64_data or uint64_data.
  bool is_external = false;
  std::map<std::string_view, std::string_view> external_data;
};

struct AttributeProto {
  // ONNX's AttributeType numbers.
  enum Type {
    kUndefined = 0,
    kFloat = 1,
    kInt = 2,
    kString = 3,
    kTensor = 4,
    kFloats = 6,
    kInts = 7
  };

  std::string_view name;
  int32_t type = kUndefined;
  float number = 0;
  int64_t integer = 0;
  std::string_view text;
  std::optional<TensorProto> tensor;
  std::vector<float> numbers;
  std::vector<int64_t> integers;
};

struct NodeProto {
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
};

struct ValueInfoProto {
  std::string_view name;
  bool is_tensor = false;
  int32_t data_type = 0;
  std::optional<std::vector<TensorSpec::Axis>> shape;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  bool has_sparse_initializers = false;
};

struct ModelProto {
  int64_t ir_version = 0;
  std::optional<int64_t> opset;  // Of the standard domain.
  GraphProto graph;
};

inline bool IsStandardDomain(std::string_view domain) {
  return domain.empty() || domain == "ai.onnx";
}

// Throws Error that says what the bytes are instead, and what to do about it.
ModelProto ParseModel(std::string_view bytes);

}  // namespace infini::engine::onnx
