// Field numbers are those of onnx.proto. A field with an unexpected wire type is skipped.
#include "engine/onnx/proto.h"

#include <bit>
#include <cstring>

#include "base/format.h"
#include "engine/onnx/field_reader.h"
#include "engine/onnx/file_kind.h"

namespace infini::engine::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX stores tensors little-endian");

using Reader = FieldReader;
using Wire = protozero::pbf_wire_type;

constexpr uint32_t Bytes(uint32_t field) { return tag_and_type(field, Wire::length_delimited); }
constexpr uint32_t Varint(uint32_t field) { return tag_and_type(field, Wire::varint); }
constexpr uint32_t Fixed32(uint32_t field) { return tag_and_type(field, Wire::fixed32); }
constexpr uint32_t Fixed64(uint32_t field) { return tag_and_type(field, Wire::fixed64); }

// A repeated field may come packed or one element at a time.
void AppendIntegers(Reader& reader, std::vector<int64_t>& integers) {
  if (reader.wire_type() == Wire::varint) {
    integers.push_back(reader.get_int64());
    return;
  }
  for (const int64_t integer : reader.get_packed_int64()) {
    integers.push_back(integer);
  }
}

template <typename Word>
void AppendBytes(Word word, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&word), sizeof(word));
}

std::pair<std::string_view, std::string_view> ParseKeyValue(Reader reader) {
  std::pair<std::string_view, std::string_view> entry;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case Bytes(1): entry.first = reader.get_text(); break;
      case Bytes(2): entry.second = reader.get_text(); break;
      default: reader.skip();
    }
  }
  return entry;
}

TensorProto ParseTensor(Reader reader) {
  TensorProto tensor;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case Bytes(1):
      case Varint(1): AppendIntegers(reader, tensor.dims); break;
      case Varint(2): tensor.data_type = reader.get_int32(); break;
      case Bytes(4):
      case Bytes(10): reader.append_bytes_to(tensor.float_bytes); break;
      case Fixed32(4): AppendBytes(reader.get_fixed32(), tensor.float_bytes); break;
      case Fixed64(10): AppendBytes(reader.get_fixed64(), tensor.float_bytes); break;
      case Bytes(5):
      case Varint(5):
      case Bytes(7):
      case Varint(7):
      case Bytes(11):
      case Varint(11): AppendIntegers(reader, tensor.integers); break;
      case Bytes(6): tensor.strings.push_back(reader.get_text()); break;
      case Bytes(8): tensor.name = reader.get_text(); break;
      case Bytes(9): tensor.raw_data = reader.get_unfetched(); break;
      case Bytes(13): tensor.external_data.insert(ParseKeyValue(reader.get_message())); break;
      case Varint(14): tensor.is_external = reader.get_int32() == 1; break;
      default: reader.skip();
    }
  }
  return tensor;
}

void AppendPackedFloats(std::string_view bytes, std::vector<float>& numbers) {
  if (bytes.size() % sizeof(float) != 0) throw protozero::invalid_length_exception{};
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(float)) {
    std::memcpy(&numbers.emplace_back(), bytes.data() + offset, sizeof(float));
  }
}

TensorSpec::Axis ParseAxis(Reader reader) {
  TensorSpec::Axis axis;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case Varint(1): axis.size = reader.get_int64(); break;
      case Bytes(2): axis.name = reader.get_text(); break;
      default: reader.skip();
    }
  }
  if (axis.size && *axis.size < 0) axis.size.reset();  // Some exporters' spelling of "dynamic".
  return axis;
}

void ParseTensorType(Reader reader, TypeProto& type) {
  type.unsupported = {};
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case Varint(1): type.data_type = reader.get_int32(); break;
      case Bytes(2): {
        std::vector<TensorSpec::Axis>& axes = type.shape.emplace();
        for (Reader shape = reader.get_message(); shape.next(1, Wire::length_delimited);) {
          axes.push_back(ParseAxis(shape.get_message()));
        }
        break;
      }
      default: reader.skip();
    }
  }
}

void ParseType(Reader reader, TypeProto& type);

void ParseMapType(Reader reader, TypeProto& type) {
  type.key_type = 0;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case Varint(1): type.key_type = reader.get_int32(); break;
      case Bytes(2): ParseType(reader.get_message(), type); break;
      default: reader.skip();
    }
  }
  if (type.is_sequence || type.is_optional) type.unsupported = "a map of sequences or optionals";
}

void ParseType(Reader reader, TypeProto& type) {
  // A sequence's or an optional's type holds that of its element.
  const auto parse_element = [&](Reader holder) {
    if (holder.next(1, Wire::length_delimited)) ParseType(holder.get_message(), type);
  };
  while (reader.next()) {
    const uint32_t tag = reader.tag_and_type();
    if (tag == Bytes(1)) {
      ParseTensorType(reader.get_message(), type);
    } else if (tag == Bytes(4) && !type.is_sequence) {
      type.is_sequence = true;
      parse_element(reader.get_message());
    } else if (tag == Bytes(9) && !type.is_sequence && !type.is_optional) {
      type.is_optional = true;
      parse_element(reader.get_message());
    } else if (tag == Bytes(5) && !type.is_sequence && !type.is_optional && !type.key_type) {
      ParseMapType(reader.get_message(), type);
    } else {
      if (tag == Bytes(4) || tag == Bytes(9)) type.unsupported = "a nested sequence or optional";
      if (tag == Bytes(5)) type.unsupported = "a map inside another value";
      if (tag == Bytes(8)) type.unsupported = "a sparse tensor";
      reader.skip();
    }
  }
}

TypeProto ParseType(Reader reader) {
  TypeProto type;
  ParseType(reader, type);
  return type;
}

SparseTensorProto ParseSparseTensor(Reader reader) {
  SparseTensorProto tensor;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case Bytes(1): tensor.values = ParseTensor(reader.get_message()); break;
      case Bytes(2): tensor.indices = ParseTensor(reader.get_message()); break;
      case Bytes(3):
      case Varint(3): AppendIntegers(reader, tensor.dims); break;
      default: reader.skip();
    }
  }
  return tensor;
}

ValueInfoProto ParseValueInfo(Reader reader) {
  ValueInfoProto info;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case Bytes(1): info.name = reader.get_text(); break;
      case Bytes(2): info.type = ParseType(reader.get_message()); break;
      default: reader.skip();
    }
  }
  return info;
}

template <typename Message>
std::shared_ptr<const Message> Shared(Message message) {
  return std::make_shared<const Message>(std::move(message));
}

GraphProto ParseGraph(Reader reader, int depth, GraphProto graph = {});

AttributeProto ParseAttribute(Reader reader, int depth) {
  AttributeProto attribute;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case Bytes(1): attribute.name = reader.get_text(); break;
      case Fixed32(2): attribute.number = reader.get_float(); break;
      case Varint(3): attribute.integer = reader.get_int64(); break;
      case Bytes(4): attribute.text = reader.get_text(); break;
      case Bytes(5): attribute.tensor = Shared(ParseTensor(reader.get_message())); break;
      case Bytes(6): attribute.graph = Shared(ParseGraph(reader.get_message(), depth + 1)); break;
      case Fixed32(7): attribute.numbers.push_back(reader.get_float()); break;
      case Bytes(7): AppendPackedFloats(reader.get_text(), attribute.numbers); break;
      case Bytes(8):
      case Varint(8): AppendIntegers(reader, attribute.integers); break;
      case Bytes(9): attribute.texts.push_back(reader.get_text()); break;
      case Bytes(14): attribute.type_proto = Shared(ParseType(reader.get_message())); break;
      case Varint(20): attribute.type = reader.get_int32(); break;
      case Bytes(21): attribute.reference = reader.get_text(); break;
      case Bytes(22):
        attribute.sparse_tensor = Shared(ParseSparseTensor(reader.get_message()));
        break;
      default: reader.skip();
    }
  }
  return attribute;
}

NodeProto ParseNode(Reader reader, int depth) {
  NodeProto node;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case Bytes(1): node.inputs.push_back(reader.get_text()); break;
      case Bytes(2): node.outputs.push_back(reader.get_text()); break;
      case Bytes(3): node.name = reader.get_text(); break;
      case Bytes(4): node.op_type = reader.get_text(); break;
      case Bytes(5): node.attributes.push_back(ParseAttribute(reader.get_message(), depth)); break;
      case Bytes(7): node.domain = reader.get_text(); break;
      case Bytes(8): node.overload = reader.get_text(); break;
      default: reader.skip();
    }
  }
  return node;
}

// A message that comes in several parts adds to `graph`.
GraphProto ParseGraph(Reader reader, int depth, GraphProto graph) {
  if (depth > kMaxNesting)
    Fail(Error::Kind::kNotSupported, "its graphs are nested more than {} deep", kMaxNesting);
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case Bytes(1): graph.nodes.push_back(ParseNode(reader.get_message(), depth)); break;
      case Bytes(2): graph.name = reader.get_text(); break;
      case Bytes(10): graph.description = reader.get_text(); break;
      case Bytes(5): graph.initializers.push_back(ParseTensor(reader.get_message())); break;
      case Bytes(11): graph.inputs.push_back(ParseValueInfo(reader.get_message())); break;
      case Bytes(12): graph.outputs.push_back(ParseValueInfo(reader.get_message())); break;
      case Bytes(15):
        graph.sparse_initializers.push_back(ParseSparseTensor(reader.get_message()));
        break;
      default: reader.skip();
    }
  }
  return graph;
}

void ParseOpset(Reader reader, std::optional<int64_t>& standard) {
  std::string_view domain;
  int64_t version = 0;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case Bytes(1): domain = reader.get_text(); break;
      case Varint(2): version = reader.get_int64(); break;
      default: reader.skip();
    }
  }
  if (IsStandardDomain(domain)) standard = version;
}

FunctionProto ParseFunction(Reader reader) {
  FunctionProto function;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case Bytes(1): function.name = reader.get_text(); break;
      case Bytes(4): function.inputs.push_back(reader.get_text()); break;
      case Bytes(5): function.outputs.push_back(reader.get_text()); break;
      case Bytes(7): function.nodes.push_back(ParseNode(reader.get_message(), 1)); break;
      case Bytes(9): ParseOpset(reader.get_message(), function.opset); break;
      case Bytes(10): function.domain = reader.get_text(); break;
      case Bytes(11): function.defaults.push_back(ParseAttribute(reader.get_message(), 1)); break;
      case Bytes(13): function.overload = reader.get_text(); break;
      default: reader.skip();
    }
  }
  return function;
}

}  // namespace

ModelProto ParseModel(ModelBytes& bytes) {
  const std::string_view head = bytes.Head();
  const auto refuse = [&] { Fail("{}", WhyNotAModel(head, bytes.all().size())); };
  ModelProto model;
  bool has_graph = false;
  bool has_opsets = false;
  try {
    for (Reader reader(bytes, bytes.all()); reader.next();) {
      switch (reader.tag_and_type()) {
        case Varint(1): model.ir_version = reader.get_int64(); break;
        case Bytes(2): model.metadata.producer_name = reader.get_text(); break;
        case Bytes(4): model.metadata.domain = reader.get_text(); break;
        case Varint(5): model.metadata.version = reader.get_int64(); break;
        case Bytes(6): model.metadata.description = reader.get_text(); break;
        case Bytes(7):
          model.graph = ParseGraph(reader.get_message(), 0, std::move(model.graph));
          has_graph = true;
          break;
        case Bytes(8):
          ParseOpset(reader.get_message(), model.opset);
          has_opsets = true;
          break;
        case Bytes(14):
          model.metadata.properties.emplace(ParseKeyValue(reader.get_message()));
          break;
        case Bytes(25): model.functions.push_back(ParseFunction(reader.get_message())); break;
        default: reader.skip();
      }
    }
  } catch (const protozero::exception&) {
    refuse();
  }
  if (!has_graph || (!has_opsets && model.ir_version >= 3)) refuse();
  if (!has_opsets) model.opset = 1;
  return model;
}

}  // namespace infini::engine::onnx
