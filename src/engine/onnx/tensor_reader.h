#pragma once

#include <map>
#include <string>

#include "engine/graph/graph.h"
#include "engine/onnx/external_files.h"
#include "engine/onnx/model_bytes.h"
#include "engine/onnx/proto.h"
#include "infini/ops.h"

namespace infini::engine::onnx {

// Throws Error for a type that the stack does not have.
rt::DataType ToDataType(int64_t onnx_type);

// Likewise. A dynamic axis gets its own symbol whatever its name: exporters reuse names for axes
// that differ, and a wrong equality would make a rewrite wrong.
ValueType ToValueType(const TypeProto& type);

// Makes constants of the tensors in the model's file and its external data files. A large one
// stays there until it is needed.
class TensorReader {
 public:
  // `external_files` is null for a model given as bytes.
  TensorReader(const ModelBytes& model, ExternalFiles* external_files, Graph& graph)
      : model_(model), external_files_(external_files), graph_(graph) {}

  // Errors name the tensor. One in a function is read once, however often that is called.
  ConstantTensor Read(const TensorProto& tensor);
  // Gives the dense tensor, which is a constant if the budget allows.
  Value* Read(const SparseTensorProto& tensor, Graph& graph);

 private:
  // A tensor's raw data.
  struct Stored {
    size_t size;
    ConstantTensor::Reader read;

    static Stored InMemory(std::string_view bytes);
  };

  static ConstantTensor InPlace(Stored stored, rt::DataType dtype, const ops::Layout& layout);
  // Empty if the elements are listed one by one.
  std::optional<Stored> Locate(const TensorProto& tensor, size_t needed_bytes);
  Stored LocateExternal(const TensorProto& tensor, size_t needed_bytes);
  ConstantTensor ReadStrings(const TensorProto& tensor, const ops::Layout& layout);
  ConstantTensor ReadData(const TensorProto& tensor);

  const ModelBytes& model_;
  ExternalFiles* external_files_;
  Graph& graph_;  // The main one.
  // By where the data lies.
  std::map<std::string, ConstantTensor> read_;
};

}  // namespace infini::engine::onnx
