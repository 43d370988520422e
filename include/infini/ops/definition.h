// The one definition of an operator, shared by eager calls and the engine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "infini/export.h"
#include "infini/ops/expression.h"
#include "infini/ops/kernel.h"

namespace infini::ops {

enum class Role {
  kData,
  // Integers that decide the output's shape, such as the target of a reshape. They are read on the
  // host before `prepare`, which is how a size that depends on data reaches a kernel.
  kShapeOperand,
  // Only the tensor's shape is used.
  kShapeOnly,
};

enum class Presence { kRequired, kOptional, kOneOrMore };

struct Parameter {
  std::string name;
  Role role = Role::kData;
  Presence presence = Presence::kRequired;
};

struct Definition;

// What a type rule or a shape rule sees, and where it leaves its result.
struct INFINI_API Inference {
  const Definition& op;
  const Attributes& attributes;
  const std::vector<const TensorInfo*>& inputs;  // Null where omitted.
  std::vector<TensorInfo> outputs;
  const std::vector<std::string>& names;  // What the caller calls the inputs, if not as `op` does.

  bool has_input(std::size_t index) const { return inputs[index] != nullptr; }
  const std::string& name(std::size_t index) const;
  DataType dtype(std::size_t index) const { return inputs[index]->dtype; }
  const Dims& shape(std::size_t index) const { return inputs[index]->shape.value(); }
  const std::optional<Dims>& values(std::size_t index) const { return inputs[index]->values; }
  // Empty unless all the input's values are known numbers.
  std::optional<Sizes> numbers(std::size_t index) const;
  TensorInfo& output() { return outputs[0]; }
};

// Where an output lies inside the memory of input 0.
struct View {
  Sizes strides;
  std::int64_t offset = 0;  // In elements.
};

struct INFINI_API Definition {
  using Rule = std::function<void(Inference&)>;
  // From InputCount inputs and resolved attributes to all outputs, or to none if it does not apply.
  using Decomposition = std::function<Expressions(const Expressions&, const Attributes&)>;

  std::string name;
  // What it computes, for its docstring.
  std::string summary;
  std::vector<Parameter> inputs;
  std::vector<std::string> outputs = {"out"};
  // Every attribute, with its default. A float that defaults to NaN is optional.
  Attributes attributes = {};

  // Both rules validate, and throw Error with what was needed and what came. The shape rule runs
  // once every input's rank is known; it may leave a shape empty if a shape operand is unknown.
  Rule type_rule = {};
  Rule shape_rule = {};
  // For an operator that can tell its result's rank while an input's is unknown.
  Rule open_rank_rule = {};

  // The plain CPU kernel, for every type and layout that the rules accept.
  PrepareFunction reference = {};

  // The operator in terms of plainer ones. A model uses it where its device has no kernel for the
  // operator but has them for all the parts, which may be decomposed in turn. It may use the
  // operator itself in a plainer form, such as without a bias.
  Decomposition decomposition = {};

  // The rest are traits, which passes and devices read in place of lists of names.

  // For an operator that moves no data. It gives nothing if the input has to be made dense first.
  // The output's strides in the Problem are not set.
  std::function<std::optional<View>(const Problem&)> view = {};
  // An output may be one of these inputs, element for element, and kernels must allow for that.
  std::vector<std::size_t> in_place_inputs = {};
  // For an operator that lays its inputs end to end along the attribute "axis". An input may
  // already be in its place in the output, and kernels must allow for that.
  bool joins_inputs = false;
  // For a float function of one element that conv, matmul and multiply_add can apply to their
  // result. Its attributes, in order, become their "activation_parameters".
  bool is_activation = false;
  // For an operator that is no Function, since it serves only the engine or another function.
  bool is_internal = false;
  // The multiplications and additions for one element of the output, for reports. Only
  // operators whose time goes on arithmetic have it.
  std::function<double(const Problem&)> operations_per_result = {};
  // For an operator whose output starts with input 0 along the attribute "axis". That may be there
  // already, with the output's strides, and kernels must allow for it.
  bool extends_first_input = false;
  // Each element of the output depends only on that element of each input, after broadcasting.
  bool is_elementwise = false;
  // Tells whether each row of the output, along the last axis, depends only on that row of input 0
  // and on the whole of the other inputs.
  std::function<bool(const Signature&)> is_row_wise = {};
  // The output's elements are copies of input 0's, chosen by index.
  bool selects_elements = false;
  // A run matters beyond its outputs, or gives others each time. A model never folds the operator,
  // merges two uses of it, or drops one whose outputs are unused.
  bool has_effects = false;

  // For a module's operator: the domain and type of the ONNX nodes that stand for it, such as
  // "com.example.Softsign". They have its inputs and outputs in order, and its attributes by name.
  std::string onnx_type = {};
  // For a built-in operator whose activation may be a whole ElementwiseProgram.
  struct Epilogue {
    std::int64_t channel_axis;  // Of the output.
    std::optional<std::size_t> residual_input = {};
  };
  std::optional<Epilogue> epilogue = {};
  // It only moves elements, so they may be strings. Views, and what joins inputs or selects
  // elements, need not say so.
  bool moves_elements = false;
  // For an operator that updates its one in_place_input, such as a cache: the output that is that
  // input afterwards, and the only one that may share its memory. A State lets it.
  std::optional<std::size_t> in_place_output = {};
  // It exchanges data with other ranks. A model that has one counts as split already.
  bool is_collective = false;

  const Parameter& ParameterAt(std::size_t index) const;
  // The number of input positions, given how many a caller passed.
  std::size_t InputCount(std::size_t given) const;

  // Fills in defaults. Throws Error for an unknown name or a wrong type.
  Attributes Resolve(const Attributes& given) const;

  // Applies the rules to resolved attributes and InputCount inputs. Errors use `names`, if given.
  std::vector<TensorInfo> Infer(const Attributes& resolved,
                                const std::vector<const TensorInfo*>& input_infos,
                                const std::vector<std::string>& names = {}) const;
};

}  // namespace infini::ops
