#include "engine/plan/shapes.h"

#include <algorithm>
#include <unordered_map>

#include "base/format.h"
#include "engine/bridge/host_values.h"

namespace infini::engine {
namespace {

bool AreAlike(const ops::TensorInfo& first, const ops::TensorInfo& second) {
  return first.dtype == second.dtype && first.shape == second.shape &&
         first.values == second.values;
}

}  // namespace

StageShapes::StageShapes(const Program& program, const Stage& stage,
                         const std::vector<ImportedValue>& imports)
    : program_(program), entries_(program, stage) {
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
  const auto set = [&](ValueId value, const Entry& entry) {
    const bool elements_may_differ = entry.elements && !entry.info.values;
    if (AreAlike(entries_[value].info, entry.info) && !elements_may_differ) return;
    entries_[value] = entry;
    changed.push_back(value);
    due.AddUsersOf(value);
  };

  for (size_t index = 0; index < imports.size(); ++index) {
    set(stage.imports[index].value, EntryOf(imports[index]));
  }
  std::unordered_map<size_t, const Step*> latest_by_family;
  for (size_t index = stage.begin; index < stage.end; ++index) {
    if (!due.Has(index)) continue;
    const Step& step = program_.steps[index];
    const Step*& latest = latest_by_family[step.family];
    if (latest != nullptr && latest->kind == step.kind && HaveLikeInputs(*latest, step)) {
      for (size_t output = 0; output < step.outputs.size(); ++output) {
        set(step.outputs[output], entries_[latest->outputs[output]]);
      }
      continue;
    }
    const std::vector<Entry> outputs = Infer(step);
    for (size_t output = 0; output < outputs.size(); ++output) {
      set(step.outputs[output], outputs[output]);
    }
    if (!outputs[0].depends_on_data) latest = &step;
  }
  return changed;
}

bool StageShapes::HaveLikeInputs(const Step& first, const Step& second) const {
  return std::ranges::equal(first.inputs, second.inputs, [&](ValueId a, ValueId b) {
    return a == b || (a != kOmitted && b != kOmitted && AreAlike(info(a), info(b)));
  });
}

StageShapes::Entry StageShapes::EntryOf(ops::TensorInfo info, Array elements) {
  return {std::move(info), std::make_shared<Array>(std::move(elements))};
}

StageShapes::Entry StageShapes::EntryOf(const ImportedValue& import) {
  if (import.elements)
    return EntryOf(ops::TensorInfo::WithValues(import.elements->view), *import.elements);
  return {ops::TensorInfo::Of(import.binding->operand.dtype, import.binding->operand.shape())};
}

const ops::TensorInfo& StageShapes::info(ValueId value) const {
  const std::optional<Resident>& constant = program_.constants[value];
  return constant ? constant->info : entries_.at(value).info;
}

Array StageShapes::elements(ValueId value) const {
  const std::optional<Resident>& constant = program_.constants[value];
  if (!constant) return *entries_.at(value).elements;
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
      entries.push_back(EntryOf(std::move(outputs[0]), std::move(*known)));
    } else {
      for (const Array& array : Evaluate(step)) {
        entries.push_back(EntryOf(ops::TensorInfo::WithValues(array.view), array));
        entries.back().depends_on_data = true;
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
