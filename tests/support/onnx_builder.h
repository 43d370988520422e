// Writes small ONNX models, so that the engine can be tested without Python.
#pragma once

#include <string>
#include <vector>

#include "infini/engine.h"
#include "support/arrays.h"

namespace infini::test {

inline constexpr int64_t kDynamic = -1;

class OnnxBuilder {
 public:
  // The names that it makes start with the prefix, so those of a body can differ.
  explicit OnnxBuilder(std::string prefix = "") : prefix_(std::move(prefix)) {}

  // Each gives the name of the new value.
  std::string Input(const std::string& name, const Sizes& shape,
                    DataType dtype = DataType::kFloat32);
  // A dense float32 or int64 tensor.
  std::string Constant(const Array& array);
  // A float32 tensor that fills a file of its own.
  std::string External(const Sizes& shape, const std::string& location);
  std::string Integers(const std::vector<double>& values);
  // Further outputs add "_1", "_2" to the name. A string attribute holds a Graph. The type may
  // start with a domain, as in "com.microsoft.Gelu".
  std::string Node(const std::string& op_type, const std::vector<std::string>& inputs,
                   const ops::Attributes& attributes = {}, int outputs = 1);

  std::string Graph(const std::vector<std::string>& outputs) const;
  std::string Serialize(const std::vector<std::string>& outputs) const;
  Model Load(const std::vector<std::string>& outputs, const LoadOptions& options = {}) const {
    return Model::FromBytes(Serialize(outputs), options);
  }

 private:
  std::string prefix_;
  std::string graph_;
  int next_name_ = 0;
};

// A small network with convolutions, a concatenation, views, shape arithmetic and a matrix
// product. Its input "x" is [batch, 3, height, width].
std::string MixedNetwork();

// On the same input: a loop that holds a branch and fills a sequence, an LSTM, and operators that
// resample and index.
std::string ControlNetwork();

}  // namespace infini::test
