// Lowering turns one ONNX node, with the meaning that its opset gives it, into core operators.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/format.h"
#include "engine/graph/control_flow.h"
#include "engine/onnx/proto.h"
#include "engine/onnx/tensor_reader.h"

namespace infini::engine::onnx {

class Scope;

// An attribute, once a reference to one of a function has been followed.
struct BoundAttribute {
  std::string_view name;
  const AttributeProto* proto;
  Scope* home;  // Where a graph in it finds its outer names.
};

// What a node with these counts for in the load's budget. Each call of a function copies the lists
// of its nodes, and also takes time for those that add nothing to the graph.
size_t ImportedBytes(const std::vector<BoundAttribute>& attributes);

// Imports a body into a graph, with these inputs, and gives its outputs.
using BodyImport = std::function<Terms(Graph&, const Terms& inputs)>;

// A node as its lowering sees it. The importer refuses an attribute or input that the lowering
// never asks for, so a meaning that was added to ONNX later cannot be dropped in silence.
class OnnxNode {
 public:
  OnnxNode(const NodeProto& proto, int64_t opset, Terms inputs,
           std::vector<BoundAttribute> attributes, Graph& graph, TensorReader& reader);

  int64_t opset() const { return opset_; }
  Graph& graph() const { return graph_; }
  Term List(const Pieces& pieces) const { return engine::List(graph_, pieces); }
  Term Scalar(DataType dtype, double value) const { return graph_.Scalar(dtype, value); }

  size_t input_count() const { return inputs_.size(); }
  // These take the value out of an input of optional type.
  Term Input(size_t index);
  Term OptionalInput(size_t index);
  // From `first` on. None may be omitted.
  Terms Inputs(size_t first = 0);
  // As it comes, or null.
  Term RawInput(size_t index);
  // So that another lowering can go on with these. The present ones must all have been read.
  void ReplaceInputs(Terms inputs);
  // A list of integers that was an attribute before `opset`, and is an input since. Null if absent.
  Term IntegersSince(int64_t opset, size_t input, std::string_view attribute);

  size_t output_count() const { return proto_.outputs.size(); }
  bool WantsOutput(size_t index) const;

  bool Has(std::string_view name) const;
  int64_t Int(std::string_view name, std::optional<int64_t> otherwise = {});
  // Refuses 0 and less.
  int64_t PositiveInt(std::string_view name, std::optional<int64_t> otherwise = {});
  bool Flag(std::string_view name, bool otherwise = false) { return Int(name, otherwise) != 0; }
  double Float(std::string_view name, float otherwise);
  // The attribute "seed", which is a float for some operators and an integer for others.
  double Seed();
  std::string_view String(std::string_view name, std::string_view otherwise);
  // A string that must be one of `choices`. The first is the default.
  std::string_view Choice(std::string_view name, std::initializer_list<std::string_view> choices);
  // An element type. 0 counts as absent.
  DataType Type(std::string_view name, DataType otherwise);
  // Empty if absent.
  ops::Ints Ints(std::string_view name);
  std::vector<float> Floats(std::string_view name);
  std::vector<std::string_view> Strings(std::string_view name);
  // It must have `length` entries of at least `lowest`, which is also their default.
  ops::Ints PerAxis(std::string_view name, int64_t length, int64_t lowest);
  // Null if absent.
  Term Tensor(std::string_view name);
  Term SparseTensor(std::string_view name);
  // These must be there.
  ValueType DeclaredType(std::string_view name);
  BodyImport Body(std::string_view name);
  const GraphProto& DeclaredBody(std::string_view name);
  // For an attribute that has no bearing on the result.
  void Ignore(std::string_view name);
  // For an integer attribute that is supported only at its default.
  void RequireDefault(std::string_view name, int64_t usual);

  void CheckAllWasRead() const;

 private:
  std::string VersionText() const;
  void CheckInputsWereRead() const;
  const BoundAttribute* TakeBound(std::string_view name, AttributeProto::Type type);
  const AttributeProto* Take(std::string_view name, AttributeProto::Type type);

  const NodeProto& proto_;
  int64_t opset_;
  Terms inputs_;
  std::vector<BoundAttribute> attributes_;
  Graph& graph_;
  TensorReader& reader_;
  std::vector<bool> is_read_;  // By attribute.
  size_t inputs_read_ = 0;
};

// The values of a node's outputs, from the first on. One that is not supported is null.
struct Outputs : Terms {
  using vector::vector;
  Outputs(Term only) : vector{only} {}
  Outputs(Terms all) : vector(std::move(all)) {}
};

using Lowering = std::function<Outputs(OnnxNode&)>;
// By operator type. Outside the standard domain, that follows the domain and a dot.
using Lowerings = std::map<std::string, Lowering, std::less<>>;

const Lowerings& AllLowerings();
// For the operator of a module that has this onnx_type, or null.
const Lowering* FindCustomLowering(std::string_view type);

// For an ONNX operator that is a core operator under another name.
Lowering As(std::string op);

void AddActivationLowerings(Lowerings& lowerings);
void AddAttentionLowerings(Lowerings& lowerings);
void AddCastLowerings(Lowerings& lowerings);
void AddCollectiveLowerings(Lowerings& lowerings);
void AddControlLowerings(Lowerings& lowerings);
void AddEinsumLowerings(Lowerings& lowerings);
void AddElementwiseLowerings(Lowerings& lowerings);
void AddExpertLowerings(Lowerings& lowerings);
void AddGeneratorLowerings(Lowerings& lowerings);
void AddImageLowerings(Lowerings& lowerings);
void AddIndexingLowerings(Lowerings& lowerings);
void AddLayerLowerings(Lowerings& lowerings);
void AddLinearAttentionLowerings(Lowerings& lowerings);
void AddLossLowerings(Lowerings& lowerings);
void AddMachineLearningLowerings(Lowerings& lowerings);
void AddMicrosoftAttentionLowerings(Lowerings& lowerings);
void AddMicrosoftDecoderLowerings(Lowerings& lowerings);
void AddMicrosoftGateLowerings(Lowerings& lowerings);
void AddMicrosoftLowerings(Lowerings& lowerings);
void AddMicrosoftQuantizedLowerings(Lowerings& lowerings);
void AddMovementLowerings(Lowerings& lowerings);
void AddNormalizationLowerings(Lowerings& lowerings);
void AddPackingLowerings(Lowerings& lowerings);
void AddQuantizationLowerings(Lowerings& lowerings);
void AddRandomLowerings(Lowerings& lowerings);
void AddRecurrentLowerings(Lowerings& lowerings);
void AddReductionLowerings(Lowerings& lowerings);
void AddResizeLowerings(Lowerings& lowerings);
void AddSequenceLowerings(Lowerings& lowerings);
void AddSignalLowerings(Lowerings& lowerings);
void AddTextLowerings(Lowerings& lowerings);

}  // namespace infini::engine::onnx
