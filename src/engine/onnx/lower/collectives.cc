// InfiniTensor's collective nodes, which lie in the standard domain.
#include "engine/onnx/lowering.h"

namespace infini::engine::onnx {
namespace {

Lowering AllReduceBy(const char* reduction) {
  return
      [=](OnnxNode& node) { return node.Input(0).Apply("all_reduce", {{"reduction", reduction}}); };
}

// It has an output for each rank, and may list further inputs.
Outputs LowerAllGather(OnnxNode& node) {
  const auto ranks = static_cast<int64_t>(node.output_count());
  const Term all = node.Inputs().at(0).Apply("all_gather", {{"ranks", ranks}});
  Outputs outputs;
  for (int64_t rank = 0; rank < ranks; ++rank) {
    outputs.push_back(all.At(0, rank));
  }
  return outputs;
}

ops::Attributes PairOf(OnnxNode& node) {
  return {{"source", node.Int("source", 0)}, {"destination", node.Int("destination", 0)}};
}

Outputs LowerReceive(OnnxNode& node) {
  const Term zero = node.Scalar(node.Type("dataType", DataType::kFloat32), 0);
  return zero.Expand({Term(node.graph().Integers(Sizes(node.Ints("shape"))))})
      .Apply("receive", PairOf(node));
}

}  // namespace

void AddCollectiveLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"AllGather", LowerAllGather},
      {"AllReduceAvg", AllReduceBy("mean")},
      {"AllReduceMax", AllReduceBy("max")},
      {"AllReduceMin", AllReduceBy("min")},
      {"AllReduceProd", AllReduceBy("product")},
      {"AllReduceSum", AllReduceBy("sum")},
      {"Broadcast",
       [](OnnxNode& node) {
         return node.Input(0).Apply("broadcast", {{"root", node.Int("root", 0)}});
       }},
      {"Recv", LowerReceive},
      {"Send", [](OnnxNode& node) { return node.Input(0).Apply("send", PairOf(node)); }},
  });
}

}  // namespace infini::engine::onnx
