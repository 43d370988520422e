// Lowering turns one ONNX node, with the meaning that its opset gives it, into core operators.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "engine/graph/graph.h"
#include "engine/onnx/proto.h"
#include "engine/onnx/tensor_reader.h"

namespace infini::engine::onnx {

// A node as its lowering sees it. The importer refuses an attribute or input that the lowering
// never asks for, so a meaning that was added to ONNX later cannot be dropped in silence.
class OnnxNode {
 public:
  OnnxNode(const NodeProto& proto, int64_t opset, std::vector<Value*> inputs, Graph& graph,
           TensorReader& reader);

  int64_t opset() const { return opset_; }
  Graph& graph() const { return graph_; }
  Value* Apply(std::string_view op, std::vector<Value*> inputs,
               const ops::Attributes& attributes = {}) const {
    return graph_.Apply(op, std::move(inputs), attributes);
  }
  Value* Cast(Value* value, DataType dtype) const;

  // All of them, with null where omitted.
  const std::vector<Value*>& inputs();
  Value* Input(size_t index);
  Value* OptionalInput(size_t index);
  // A list of integers that was an attribute before `opset`, and is an input since. Null if absent.
  Value* IntegersSince(int64_t opset, size_t input, std::string_view attribute);

  size_t output_count() const { return proto_.outputs.size(); }
  bool WantsOutput(size_t index) const;

  bool Has(std::string_view name) const;
  int64_t Int(std::string_view name, std::optional<int64_t> otherwise = {});
  double Float(std::string_view name, float otherwise);
  std::string_view String(std::string_view name, std::string_view otherwise);
  // Empty if absent.
  ops::Ints Ints(std::string_view name);
  std::vector<float> Floats(std::string_view name);
  // Null if absent.
  Value* Tensor(std::string_view name);
  // For an attribute that has no bearing on the result.
  void Ignore(std::string_view name);

  void CheckAllWasRead() const;

 private:
  const AttributeProto* Take(std::string_view name, AttributeProto::Type type);

  const NodeProto& proto_;
  int64_t opset_;
  std::vector<Value*> inputs_;
  Graph& graph_;
  TensorReader& reader_;
  std::vector<bool> is_read_;  // By attribute.
  size_t inputs_read_ = 0;
};

// The values of a node's outputs, from the first on.
struct Outputs : std::vector<Value*> {
  using vector::vector;
  Outputs(Value* only) : vector{only} {}
};

using Lowering = std::function<Outputs(OnnxNode&)>;
// By operator type, in the standard domain.
using Lowerings = std::map<std::string, Lowering, std::less<>>;

const Lowerings& AllLowerings();

// For an ONNX operator that is a core operator under another name.
Lowering As(std::string op);

void AddElementwiseLowerings(Lowerings& lowerings);
void AddGeneratorLowerings(Lowerings& lowerings);
void AddLayerLowerings(Lowerings& lowerings);
void AddMovementLowerings(Lowerings& lowerings);
void AddStatisticsLowerings(Lowerings& lowerings);

// The integers from `first` up to the rank of `value` plus `past_rank`. A constant where the rank
// is known, and computed in the run where it is not.
Value* AxesUpToRank(OnnxNode& node, Value* value, int64_t first, int64_t past_rank = 0);

}  // namespace infini::engine::onnx
