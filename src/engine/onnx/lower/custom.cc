// Nodes of a custom domain that stand for an operator of a module.
#include <algorithm>

#include "base/leaf_lock.h"
#include "engine/onnx/lowering.h"

namespace infini::engine::onnx {
namespace {

// As the type that the operator declares.
ops::Attribute ReadAttribute(OnnxNode& node, const ops::Attribute& declared) {
  const std::string& name = declared.name;
  if (std::holds_alternative<int64_t>(declared.value)) return {name, node.Int(name)};
  if (std::holds_alternative<double>(declared.value)) return {name, node.Float(name, 0)};
  if (std::holds_alternative<ops::Ints>(declared.value)) return {name, node.Ints(name)};
  if (std::holds_alternative<std::string>(declared.value))
    return {name, std::string(node.String(name, ""))};
  const std::vector<float> values = node.Floats(name);
  return {name, ops::Floats(values.begin(), values.end())};
}

Outputs LowerCustomNode(const ops::Definition* op, OnnxNode& node) {
  std::vector<Value*> inputs(node.input_count());
  for (size_t index = 0; index < inputs.size(); ++index) {
    inputs[index] = node.OptionalInput(index);
  }
  ops::Attributes attributes;
  for (const ops::Attribute& declared : op->attributes) {
    if (node.Has(declared.name)) attributes.Set(ReadAttribute(node, declared));
  }
  // As given, since nothing says that it takes float32 in place of a 16-bit type.
  const std::vector<Value*> outputs = node.graph().ApplyAsGiven(*op, inputs, attributes);
  return Terms(outputs.begin(), outputs.end());
}

}  // namespace

const Lowering* FindCustomLowering(std::string_view type) {
  static auto& made = *new std::map<const ops::Definition*, Lowering>;
  ops::LoadModulesFor(Device::Type::kCpu);
  const std::vector<const ops::Definition*> operators = ops::ListOperators();
  const auto op = std::ranges::find(operators, type, &ops::Definition::onnx_type);
  if (op == operators.end()) return nullptr;
  const auto lock = LeafLock();
  return &made.try_emplace(*op, std::bind_front(LowerCustomNode, *op)).first->second;
}

}  // namespace infini::engine::onnx
