#pragma once

#include <filesystem>
#include <map>

#include "engine/graph/graph.h"
#include "engine/onnx/mapped_file.h"
#include "engine/onnx/proto.h"
#include "infini/ops.h"

namespace infini::engine::onnx {

// Throws Error for a type that the stack does not have.
rt::DataType ToDataType(int64_t onnx_type);

// Likewise. A dynamic axis gets its own symbol whatever its name: exporters reuse names for axes
// that differ, and a wrong equality would make a rewrite wrong.
ValueType ToValueType(const TypeProto& type);

// Copies tensors out of the model's file and its external data files.
class TensorReader {
 public:
  // For a model given as bytes.
  TensorReader() = default;
  TensorReader(const MappedFile& model, const std::filesystem::path& path)
      : model_(&model), folder_(path.parent_path()) {}

  // Errors name the tensor.
  ops::Array Read(const TensorProto& tensor);
  // Gives the dense tensor.
  ops::Array Read(const SparseTensorProto& tensor);

 private:
  ops::Array ReadData(const TensorProto& tensor);
  ops::Array ReadExternal(const TensorProto& tensor, rt::DataType dtype, const ops::Layout& layout);

  const MappedFile* model_ = nullptr;
  std::filesystem::path folder_;
  std::map<std::filesystem::path, MappedFile> external_files_;
};

}  // namespace infini::engine::onnx
