#include "engine/onnx/tensor_reader.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "base/format.h"
#include "engine/graph/text.h"

namespace infini::engine::onnx {
namespace {

using rt::DataType;

struct OnnxType {
  std::string_view name;
  std::optional<DataType> dtype = {};
};

// In the order of TensorProto.DataType.
constexpr auto kOnnxTypes = std::to_array<OnnxType>({
    {"undefined"},
    {"float", DataType::kFloat32},
    {"uint8", DataType::kUInt8},
    {"int8", DataType::kInt8},
    {"uint16", DataType::kUInt16},
    {"int16", DataType::kInt16},
    {"int32", DataType::kInt32},
    {"int64", DataType::kInt64},
    {"string", DataType::kString},
    {"bool", DataType::kBool},
    {"float16", DataType::kFloat16},
    {"double", DataType::kFloat64},
    {"uint32", DataType::kUInt32},
    {"uint64", DataType::kUInt64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DataType::kBFloat16},
    {"float8e4m3fn", DataType::kFloat8E4M3FN},
    {"float8e4m3fnuz", DataType::kFloat8E4M3FNUZ},
    {"float8e5m2", DataType::kFloat8E5M2},
    {"float8e5m2fnuz", DataType::kFloat8E5M2FNUZ},
    {"uint4", DataType::kUInt4},
    {"int4", DataType::kInt4},
    {"float4e2m1", DataType::kFloat4E2M1FN},
    {"float8e8m0", DataType::kFloat8E8M0FNU},
    {"uint2", DataType::kUInt2},
    {"int2", DataType::kInt2},
    {"float6e2m3", DataType::kFloat6E2M3FN},
    {"float6e3m2", DataType::kFloat6E3M2FN},
});

// In a file, elements of less than a byte are one stream of bits, from the low ones up.
size_t StoredBytes(DataType dtype, int64_t count) {
  const int bits = BitsOf(dtype);
  return bits < 8 ? count / 8 * bits + (count % 8 * bits + 7) / 8 : ops::ByteSize(count, dtype);
}

// In memory, each element has a byte.
ConstantTensor::Reader Unpacking(ConstantTensor::Reader read, size_t bits) {
  return [read = std::move(read), bits](size_t first_element, std::span<char> elements) {
    const size_t skipped_bits = first_element * bits % 8;
    std::string bytes((skipped_bits + elements.size() * bits + 7) / 8, '\0');
    read(first_element * bits / 8, bytes);
    for (size_t index = 0; index < elements.size(); ++index) {
      const size_t first = (skipped_bits + index * bits) / 8;
      const size_t shift = (skipped_bits + index * bits) % 8;
      unsigned word = static_cast<unsigned char>(bytes[first]);
      if (shift + bits > 8) word |= static_cast<unsigned char>(bytes[first + 1]) << 8;
      elements[index] = static_cast<char>((word >> shift) & ((1U << bits) - 1));
    }
  };
}

// In int32_data, the other narrow types are packed as in raw_data, but a float6 has its own entry.
std::string PackFloat6(const std::vector<int64_t>& codes, DataType dtype) {
  std::string bytes(StoredBytes(dtype, std::ssize(codes)), '\0');
  for (size_t index = 0; index < codes.size(); ++index) {
    const size_t first = index * 6 / 8;
    const int64_t word = (codes[index] & 0x3f) << (index * 6 % 8);
    bytes[first] = static_cast<char>(bytes[first] | word);
    if (word >> 8 != 0) bytes[first + 1] = static_cast<char>(word >> 8);
  }
  return bytes;
}

// Integers, bools and the bit patterns of half floats all travel as varints.
std::string LowBytes(const std::vector<int64_t>& integers, size_t element_size) {
  std::string bytes;
  bytes.reserve(integers.size() * element_size);
  for (const int64_t& integer : integers) {
    bytes.append(reinterpret_cast<const char*>(&integer), element_size);
  }
  return bytes;
}

// 0 if it is not given.
size_t ExternalNumber(const TensorProto& tensor, std::string_view key) {
  const auto entry = tensor.external_data.find(key);
  if (entry == tensor.external_data.end()) return 0;
  const std::string_view text = entry->second;
  size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) {
    Fail("its {} \"{}\" is not a number of bytes", key, text);
  }
  return number;
}

// Equal only for tensors that are equal.
std::string PlaceOf(const TensorProto& tensor) {
  if (!tensor.is_external) return Format("{}", static_cast<const void*>(&tensor));
  std::string place = Format("{} {}", tensor.data_type, ListText(tensor.dims));
  for (const auto& [key, value] : tensor.external_data) {
    place += Format(" {}:{} {}:{}", key.size(), key, value.size(), value);
  }
  return place;
}

ops::Layout LayoutOf(const std::vector<int64_t>& dims) {
  if (dims.size() > ops::kMaxRank) {
    Fail(Error::Kind::kNotSupported, "its rank is {}; the limit is {}", dims.size(), ops::kMaxRank);
  }
  if (std::ranges::any_of(dims, [](int64_t size) { return size < 0; })) {
    Fail("its shape {} is negative", ListText(dims));
  }
  return ops::Layout::Dense(dims);
}

// The indices are coordinates, or a list of positions in row-major order.
Term Scattered(Term values, Term indices, const ops::Layout& layout) {
  Graph& graph = values.graph();
  const bool is_flat = indices.Rank() == 1;
  ops::Array zero = ops::Array::Empty(values.dtype(), {});
  std::memset(zero.storage.data(), 0, zero.storage.size());
  const Term zeros =
      graph.Apply("expand", {graph.Constant(std::move(zero)),
                             graph.Integers(is_flat ? Sizes{layout.count()} : layout.shape)});
  if (!is_flat) return zeros.With("scatter_nd", {indices, values});
  return zeros.With("scatter_nd", {indices.Unsqueeze({1}), values})
      .With("reshape", {graph.Integers(layout.shape)}, {{"allow_zero", true}});
}

}  // namespace

DataType ToDataType(int64_t onnx_type) {
  if (onnx_type < 0 || onnx_type >= std::ssize(kOnnxTypes)) {
    Fail(Error::Kind::kNotSupported, "element type number {} is not known", onnx_type);
  }
  const OnnxType& type = kOnnxTypes[onnx_type];
  if (!type.dtype) Fail(Error::Kind::kNotSupported, "element type {} is not supported", type.name);
  return *type.dtype;
}

ValueType ToValueType(const TypeProto& type) {
  if (!type.unsupported.empty())
    Fail(Error::Kind::kNotSupported, "{} is not supported", type.unsupported);
  if (type.key_type) Fail(Error::Kind::kNotSupported, "a map is supported only as a plain input");
  ValueType result{{ToDataType(type.data_type)}, type.is_sequence, type.is_optional};
  if (!type.shape) return result;
  if (type.shape->size() > ops::kMaxRank)
    Fail(Error::Kind::kNotSupported, "its rank is above the limit of {}", ops::kMaxRank);
  Dims& dims = result.info.shape.emplace();
  for (const TensorSpec::Axis& axis : *type.shape) {
    dims.push_back(axis.size ? Dim(*axis.size) : Dim::Unknown());
  }
  return result;
}

Value* TensorReader::Read(const SparseTensorProto& tensor, Graph& graph) {
  return WithContext([&] { return Format("sparse tensor \"{}\"", tensor.values.name); },
                     [&] {
                       return Scattered(graph.Constant(Read(tensor.values)),
                                        graph.Constant(Read(tensor.indices)),
                                        LayoutOf(tensor.dims));
                     });
}

ConstantTensor TensorReader::Read(const TensorProto& tensor) {
  const std::string place = PlaceOf(tensor);
  if (const auto found = read_.find(place); found != read_.end()) return found->second;
  ConstantTensor constant = WithContext([&] { return Format("tensor \"{}\"", tensor.name); },
                                        [&] { return ReadData(tensor); });
  graph_.budget().EarnForElements(constant.count());
  return read_.emplace(place, std::move(constant)).first->second;
}

TensorReader::Stored TensorReader::Stored::InMemory(std::string_view bytes) {
  return {bytes.size(), [bytes](size_t offset, std::span<char> target) {
            bytes.copy(target.data(), target.size(), offset);
          }};
}

ConstantTensor TensorReader::InPlace(Stored stored, DataType dtype, const ops::Layout& layout) {
  const size_t needed = StoredBytes(dtype, layout.count());
  if (stored.size != needed) {
    Fail("{}{} takes {} bytes, but {} are stored; the model is damaged", NameOf(dtype),
         ListText(layout.shape), needed, stored.size);
  }
  if (BitsOf(dtype) < 8) stored.read = Unpacking(std::move(stored.read), BitsOf(dtype));
  return {dtype, layout.shape, std::move(stored.read)};
}

ConstantTensor TensorReader::ReadStrings(const TensorProto& tensor, const ops::Layout& layout) {
  if (std::ssize(tensor.strings) != layout.count()) {
    Fail("its shape is {}, but {} strings are stored; the model is damaged", ListText(layout.shape),
         tensor.strings.size());
  }
  return InternedArray(graph_, tensor.strings, layout.shape);
}

ConstantTensor TensorReader::ReadData(const TensorProto& tensor) {
  const DataType dtype = ToDataType(tensor.data_type);
  const ops::Layout layout = LayoutOf(tensor.dims);
  if (dtype == DataType::kString) return ReadStrings(tensor, layout);
  if (std::optional<Stored> stored = Locate(tensor, StoredBytes(dtype, layout.count()))) {
    // Rewrites look at the small ones again and again.
    constexpr size_t kMinBytesLeftInFile = size_t{64} << 10;
    const bool is_large = stored->size >= kMinBytesLeftInFile;
    const ConstantTensor in_file = InPlace(std::move(*stored), dtype, layout);
    return is_large ? in_file : in_file.Read();
  }
  const auto copy_of = [&](std::string_view bytes) {
    return InPlace(Stored::InMemory(bytes), dtype, layout).Read();
  };
  if (dtype == DataType::kFloat32 || dtype == DataType::kFloat64)
    return copy_of(tensor.float_bytes);
  if (IsFloat6(dtype)) return copy_of(PackFloat6(tensor.integers, dtype));
  return copy_of(LowBytes(tensor.integers, SizeOf(dtype)));
}

std::optional<TensorReader::Stored> TensorReader::Locate(const TensorProto& tensor,
                                                         size_t needed_bytes) {
  if (tensor.is_external) return LocateExternal(tensor, needed_bytes);
  if (!tensor.raw_data) return std::nullopt;
  return Stored{tensor.raw_data->size(), model_.ReaderOf(*tensor.raw_data)};
}

TensorReader::Stored TensorReader::LocateExternal(const TensorProto& tensor, size_t needed_bytes) {
  const auto entry = tensor.external_data.find("location");
  if (entry == tensor.external_data.end()) Fail("its data is external, but no file is named");
  const std::string_view location = entry->second;
  if (external_files_ == nullptr) {
    Fail("its data is in the external file \"{}\"; load the model by its path, not from bytes",
         location);
  }
  const size_t begin = ExternalNumber(tensor, "offset");
  const size_t given_length = ExternalNumber(tensor, "length");
  const size_t length = given_length != 0 ? given_length : needed_bytes;
  return {length, external_files_->Locate(location, begin, length)};
}

}  // namespace infini::engine::onnx
