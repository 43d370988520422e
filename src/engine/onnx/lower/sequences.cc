// Sequences and optionals.
#include "engine/graph/sequences.h"

#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

Outputs SequenceMap(OnnxNode& node) {
  const Terms inputs = node.Inputs();
  // With the longest, one that is shorter gives an error.
  Term length = Length(inputs[0]);
  for (const Term input : inputs) {
    if (input->is_sequence) length = Max(length, Length(input));
  }
  const BodyImport import = node.Body("body");
  const auto map = [&](Term position, const LoopState&) {
    Terms arguments;
    for (const Term input : inputs) {
      arguments.push_back(input->is_sequence ? ElementAt(input, position) : input);
    }
    return LoopState{nullptr, {}, import(position.graph(), arguments)};
  };
  return AddLoop(node.graph(), length, {}, map).collected;
}

Term Optional(OnnxNode& node) {
  if (node.RawInput(0) == nullptr) return NoValue(node.graph(), node.DeclaredType("type"));
  node.Ignore("type");
  return Wrap(node.Input(0));
}

Term OptionalHasElement(OnnxNode& node) {
  return node.RawInput(0) != nullptr ? HasValue(node.RawInput(0)) : node.Scalar(DataType::kBool, 0);
}

}  // namespace

void AddSequenceLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"Optional", Optional},
      {"OptionalHasElement", OptionalHasElement},
      {"SequenceMap", SequenceMap},
  });
  lowerings["OptionalGetElement"] = [](OnnxNode& node) { return node.Input(0); };
  lowerings["SequenceAt"] = [](OnnxNode& node) { return ElementAt(node.Input(0), node.Input(1)); };
  lowerings["SequenceConstruct"] = [](OnnxNode& node) {
    return MakeSequence(node.graph(), node.Inputs());
  };
  lowerings["SequenceEmpty"] = [](OnnxNode& node) {
    return EmptySequence(node.graph(), node.Type("dtype", DataType::kFloat32));
  };
  lowerings["SequenceErase"] = [](OnnxNode& node) {
    return Erase(node.Input(0), node.OptionalInput(1));
  };
  lowerings["SequenceInsert"] = [](OnnxNode& node) {
    return Insert(node.Input(0), node.Input(1), node.OptionalInput(2));
  };
  lowerings["SequenceLength"] = [](OnnxNode& node) { return Length(node.Input(0)); };
  lowerings["ConcatFromSequence"] = [](OnnxNode& node) {
    return JoinElements(node.Input(0), node.Int("axis"), node.Flag("new_axis"));
  };
  lowerings["SplitToSequence"] = [](OnnxNode& node) {
    return SplitToSequence(node.Input(0), node.OptionalInput(1), node.Int("axis", 0),
                           node.Flag("keepdims", true));
  };
}

}  // namespace infini::engine::onnx
