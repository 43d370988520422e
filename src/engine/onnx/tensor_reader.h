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
  explicit TensorReader(LoadBudget& budget) : budget_(budget) {}
  TensorReader(LoadBudget& budget, const MappedFile& model, const std::filesystem::path& path)
      : budget_(budget), model_(&model), folder_(path.parent_path()) {}

  // Errors name the tensor. One in a function is read once, however often that is called.
  ops::Array Read(const TensorProto& tensor);
  // Gives the dense tensor, which is a constant if the budget allows.
  Value* Read(const SparseTensorProto& tensor, Graph& graph);
  // A large float32 matrix in a half type, if that holds it exactly. It is never in memory whole.
  std::optional<ops::Array> ReadAsHalves(const TensorProto& tensor);

 private:
  // A tensor's raw data. The file is null for a model given as bytes.
  struct Stored {
    std::string_view bytes;
    const MappedFile* file = nullptr;

    void Release(std::string_view part) const {
      if (file != nullptr) file->Release(part);
    }
  };

  static ops::Array Copy(const Stored& stored, rt::DataType dtype, const ops::Layout& layout);
  // Empty if the elements are listed one by one.
  std::optional<Stored> Locate(const TensorProto& tensor, size_t needed_bytes);
  Stored LocateExternal(const TensorProto& tensor, size_t needed_bytes);
  ops::Array ReadData(const TensorProto& tensor);

  LoadBudget& budget_;
  std::map<const TensorProto*, ops::Array> read_;
  std::map<const TensorProto*, std::optional<ops::Array>> read_as_halves_;
  const MappedFile* model_ = nullptr;
  std::filesystem::path folder_;
  std::map<std::filesystem::path, MappedFile> external_files_;
};

}  // namespace infini::engine::onnx
