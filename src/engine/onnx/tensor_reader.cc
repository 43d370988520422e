#include "engine/onnx/tensor_reader.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "base/format.h"
#include "engine/onnx/file_kind.h"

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
    {"string"},
    {"bool", DataType::kBool},
    {"float16", DataType::kFloat16},
    {"double", DataType::kFloat64},
    {"uint32", DataType::kUInt32},
    {"uint64", DataType::kUInt64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DataType::kBFloat16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
});

// Checks the size before allocating, since the shape may be absurd.
ops::Array FromBytes(DataType dtype, const ops::Layout& layout, std::string_view bytes) {
  const size_t needed = ops::ByteSize(layout.count(), dtype);
  if (bytes.size() != needed) {
    Fail("{}{} takes {} bytes, but {} are stored; the model is damaged", NameOf(dtype),
         ListText(layout.shape), needed, bytes.size());
  }
  ops::Array array = ops::Array::Empty(dtype, layout);
  if (needed > 0) std::memcpy(array.storage.data(), bytes.data(), needed);
  return array;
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

size_t ExternalNumber(const TensorProto& tensor, std::string_view key, size_t otherwise) {
  const auto entry = tensor.external_data.find(key);
  if (entry == tensor.external_data.end()) return otherwise;
  const std::string_view text = entry->second;
  size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) {
    Fail("its {} \"{}\" is not a number of bytes", key, text);
  }
  return number;
}

}  // namespace

DataType ToDataType(int64_t onnx_type) {
  if (onnx_type < 0 || onnx_type >= std::ssize(kOnnxTypes)) {
    Fail("element type number {} is not known", onnx_type);
  }
  const OnnxType& type = kOnnxTypes[onnx_type];
  if (!type.dtype) Fail("element type {} is not supported", type.name);
  return *type.dtype;
}

ops::Array TensorReader::Read(const TensorProto& tensor) {
  return WithContext([&] { return Format("tensor \"{}\"", tensor.name); },
                     [&] { return ReadData(tensor); });
}

ops::Array TensorReader::ReadData(const TensorProto& tensor) {
  const DataType dtype = ToDataType(tensor.data_type);
  if (tensor.dims.size() > ops::kMaxRank) {
    Fail("its rank is {}; the limit is {}", tensor.dims.size(), ops::kMaxRank);
  }
  if (std::ranges::any_of(tensor.dims, [](int64_t size) { return size < 0; })) {
    Fail("its shape {} is negative", ListText(tensor.dims));
  }
  const ops::Layout layout = ops::Layout::Dense(tensor.dims);
  if (tensor.is_external) return ReadExternal(tensor, dtype, layout);
  if (tensor.raw_data) {
    ops::Array array = FromBytes(dtype, layout, *tensor.raw_data);
    if (model_ != nullptr) model_->Release(*tensor.raw_data);
    return array;
  }
  if (dtype == DataType::kFloat32 || dtype == DataType::kFloat64) {
    return FromBytes(dtype, layout, tensor.float_bytes);
  }
  return FromBytes(dtype, layout, LowBytes(tensor.integers, SizeOf(dtype)));
}

ops::Array TensorReader::ReadExternal(const TensorProto& tensor, DataType dtype,
                                      const ops::Layout& layout) {
  const auto entry = tensor.external_data.find("location");
  if (entry == tensor.external_data.end()) Fail("its data is external, but no file is named");
  const std::filesystem::path location(entry->second);
  if (model_ == nullptr) {
    Fail("its data is in the external file \"{}\"; load the model by its path, not from bytes",
         location.string());
  }
  if (location.is_absolute() || std::count(location.begin(), location.end(), "..") > 0 ||
      entry->second.find('\0') != std::string_view::npos) {
    Fail("its external data \"{}\" must lie inside the model's folder", location.string());
  }

  const std::filesystem::path path = folder_ / location;
  const auto describe = [&] { return Format("external data file \"{}\"", path.string()); };
  return WithContext(describe, [&] {
    if (std::error_code error; !external_files_.contains(path) && !exists(path, error) && !error) {
      Fail("it is missing; it must be copied along with the model");
    }
    const MappedFile& file = external_files_.try_emplace(path, path).first->second;
    if (IsGitLfsPointer(file.bytes())) Fail("{}", kGitLfsAdvice);
    const size_t size = file.bytes().size();
    const size_t offset = ExternalNumber(tensor, "offset", 0);
    const size_t length = ExternalNumber(tensor, "length", ops::ByteSize(layout.count(), dtype));
    if (offset > size || length > size - offset) {
      Fail("it has {} bytes, but {} are needed at offset {}; download or export it again", size,
           length, offset);
    }
    const std::string_view bytes = file.bytes().substr(offset, length);
    ops::Array array = FromBytes(dtype, layout, bytes);
    file.Release(bytes);
    return array;
  });
}

}  // namespace infini::engine::onnx
