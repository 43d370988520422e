#include "engine/exec/shapes.h"

#include "base/format.h"
#include "engine/bridge/host_values.h"

namespace infini::engine {

StageShapes::StageShapes(const Program& program, const Stage& stage,
                         const std::vector<ImportedValue>& imports)
    : program_(program) {
  for (size_t index = 0; index < imports.size(); ++index) {
    entries_[stage.imports[index].value] = EntryOf(imports[index]);
  }
  for (size_t index = stage.begin; index < stage.end; ++index) {
    const Step& step = program.steps[index];
    std::vector<Entry> outputs = Infer(step);
    for (size_t output = 0; output < outputs.size(); ++output) {
      entries_[step.outputs[output]] = std::move(outputs[output]);
    }
  }
}

std::vector<ValueId> StageShapes::Update(const Stage& stage,
                                         const std::vector<ImportedValue>& imports, DueSteps& due) {
  std::vector<ValueId> changed;
  const auto set = [&](ValueId value, Entry entry) {
    Entry& old = entries_.at(value);
    const bool elements_may_differ = entry.elements && !entry.info.values;
    if (old.info.shape == entry.info.shape && old.info.values == entry.info.values &&
        !elements_may_differ) {
      return;
    }
    old = std::move(entry);
    changed.push_back(value);
    due.AddUsersOf(value);
  };
  for (size_t index = 0; index < imports.size(); ++index) {
    set(stage.imports[index].value, EntryOf(imports[index]));
  }
  for (size_t index = stage.begin; index < stage.end; ++index) {
    if (!due.Has(index)) continue;
    const Step& step = program_.steps[index];
    std::vector<Entry> outputs = Infer(step);
    for (size_t output = 0; output < outputs.size(); ++output) {
      set(step.outputs[output], std::move(outputs[output]));
    }
  }
  return changed;
}

StageShapes::Entry StageShapes::EntryOf(const ImportedValue& import) {
  if (import.elements) return {ops::TensorInfo::WithValues(import.elements->view), import.elements};
  return {ops::TensorInfo::Of(import.binding->operand.dtype, import.binding->operand.shape())};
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

std::vector<StageShapes::Entry> StageShapes::Infer(const Step& step) const {
  const auto infer = [&] {
    std::vector<const ops::TensorInfo*> inputs;
    inputs.reserve(step.inputs.size());
    for (const ValueId input : step.inputs) {
      inputs.push_back(input != kOmitted ? &info(input) : nullptr);
    }
    std::vector<ops::TensorInfo> outputs = step.op->Infer(step.attributes, inputs);

    std::vector<Entry> entries;
    if (step.kind != StepKind::kShape) {
      for (ops::TensorInfo& output : outputs) {
        entries.push_back({std::move(output)});
      }
    } else if (std::optional<Array> known = ArrayOfValues(outputs)) {
      entries.push_back({std::move(outputs[0]), std::move(known)});
    } else {
      for (const Array& array : Evaluate(step)) {
        entries.push_back({ops::TensorInfo::WithValues(array.view), array});
      }
    }
    return entries;
  };
  return WithContext([&] { return Describe(step.origins); }, infer);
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
