// Tensors and their descriptions, between the C structs and the engine.
#pragma once

#include <deque>
#include <span>

#include "infini/engine.h"
#include "infinitensor.h"

namespace infini::capi {

class SpecList {
 public:
  // The spec must outlive the list.
  void Add(const TensorSpec& spec, bool is_optional);
  std::span<const infiniTensorSpec_t> specs() const { return specs_; }

 private:
  std::vector<infiniTensorSpec_t> specs_;
  std::deque<std::vector<int64_t>> shapes_;
  std::deque<std::vector<const char*>> axis_names_;
};

// Throws Error for a name that comes twice, and for what no tensor can be.
class CallerInputs {
 public:
  CallerInputs(const infiniTensor_t* tensors, size_t count);
  const Model::Inputs& views() const { return views_; }

 private:
  Model::Inputs views_;
  std::vector<StringTensor> strings_;
};

RunOptions OptionsForOutputs(const infiniTensor_t* outputs, size_t count);

class Results : public infiniResults_t {
 public:
  // Throws Error for an output that the structs cannot describe.
  explicit Results(std::vector<Output> outputs);
  Results(const Results&) = delete;
  Results& operator=(const Results&) = delete;

 private:
  infiniTensor_t Describe(Output& output);

  std::vector<Output> outputs_;
  std::vector<infiniTensor_t> tensors_;
  std::deque<std::vector<int64_t>> shapes_;
  std::deque<std::vector<const char*>> strings_;
};

}  // namespace infini::capi
