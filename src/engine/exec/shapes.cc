#include "engine/exec/shapes.h"

#include "base/format.h"
#include "engine/bridge/host_values.h"

namespace infini::engine {

StageShapes::StageShapes(const Program& program, const Stage& stage,
                         const std::vector<ImportedValue>& imports)
    : program_(program) {
  for (size_t index = 0; index < imports.size(); ++index) {
    const auto& [binding, elements] = imports[index];
    entries_[stage.imports[index].value] = {
        elements ? ops::TensorInfo::WithValues(elements->view)
                 : ops::TensorInfo::Of(binding->operand.dtype, binding->operand.shape()),
        elements};
  }
  for (size_t index = stage.begin; index < stage.end; ++index) {
    const Step& step = program.steps[index];
    WithContext([&] { return Describe(step.origins); }, [&] { Infer(step); });
  }
}

const ops::TensorInfo& StageShapes::info(ValueId value) const {
  const std::optional<Resident>& constant = program_.constants[value];
  return constant ? constant->info : entries_.at(value).info;
}

Array StageShapes::elements(ValueId value) const {
  const std::optional<Resident>& constant = program_.constants[value];
  if (!constant) return entries_.at(value).elements.value();
  return {constant->storage, constant->binding.view()};
}

void StageShapes::Infer(const Step& step) {
  std::vector<const ops::TensorInfo*> inputs;
  inputs.reserve(step.inputs.size());
  for (const ValueId input : step.inputs) {
    inputs.push_back(input != kOmitted ? &info(input) : nullptr);
  }
  std::vector<ops::TensorInfo> outputs = step.op->Infer(step.attributes, inputs);

  if (step.kind != StepKind::kShape) {
    for (size_t index = 0; index < outputs.size(); ++index) {
      entries_[step.outputs[index]] = {std::move(outputs[index])};
    }
  } else if (std::optional<Array> known = ArrayOfValues(outputs)) {
    entries_[step.outputs[0]] = {std::move(outputs[0]), std::move(known)};
  } else {
    const std::vector<Array> arrays = Evaluate(step);
    for (size_t index = 0; index < arrays.size(); ++index) {
      entries_[step.outputs[index]] = {ops::TensorInfo::WithValues(arrays[index].view),
                                       arrays[index]};
    }
  }
}

std::vector<Array> StageShapes::Evaluate(const Step& step) const {
  std::vector<std::optional<Array>> arrays(step.inputs.size());
  std::vector<const Array*> inputs(step.inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (step.inputs[index] != kOmitted) {
      inputs[index] = &arrays[index].emplace(elements(step.inputs[index]));
    }
  }
  return EvaluateOnHost(*step.op, step.attributes, inputs, 1);
}

// A later stage exists only because it needs data.
std::vector<std::optional<Sizes>> OutputShapes(const Program& program,
                                               const std::vector<std::optional<Binding>>& inputs) {
  std::vector<std::optional<Sizes>> shapes(program.output_count);
  const Stage& stage = program.stages.front();
  if (stage.is_control) return shapes;
  std::vector<ImportedValue> imports;
  for (const Stage::Import& import : stage.imports) {
    const std::optional<Binding>& input = inputs[import.value];
    if (import.is_read || !input) return shapes;
    imports.push_back({&*input, std::nullopt});
  }
  const StageShapes inferred(program, stage, imports);
  for (const Stage::Result& result : stage.results) {
    shapes[result.output] = inferred.shape(result.value);
  }
  return shapes;
}

}  // namespace infini::engine
