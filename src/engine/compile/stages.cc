#include "engine/compile/stages.h"

#include <map>
#include <unordered_set>

namespace infini::engine {
namespace {

bool IsReadWhilePlanning(const Step& step, size_t input) {
  const ops::Role role = step.RoleOf(input);
  return role == ops::Role::kShapeOperand ||
         (role == ops::Role::kData && step.kind == StepKind::kShape);
}

class StageCutter {
 public:
  explicit StageCutter(const Program& program)
      : program_(program), sources_(program.constants.size()) {}

  std::vector<Stage> Cut(const std::vector<Stage::Result>& results) && {
    for (size_t index = 0; index < program_.steps.size(); ++index) {
      const Step& step = program_.steps[index];
      const bool is_control = step.kind == StepKind::kControl;
      if (is_control || stages_.back().is_control || WaitsForCurrentStage(step)) OpenStage(index);
      stages_.back().is_control = is_control;
      for (size_t input = 0; input < step.inputs.size(); ++input) {
        Use(step.inputs[input], IsReadWhilePlanning(step, input));
      }
      for (const ValueId output : step.outputs) {
        sources_[output] = {stages_.size() - 1, index, step.kind == StepKind::kShape};
      }
    }
    for (const Stage::Result& result : results) {
      AddResult(result);
    }
    CloseStage(program_.steps.size());
    MarkLastUses();
    return std::move(stages_);
  }

 private:
  struct Source {
    std::optional<size_t> stage;  // Empty for inputs and constants.
    std::optional<size_t> step;
    bool is_known_while_planning = false;
    bool is_exported = false;
  };

  bool IsFromCurrentStage(ValueId value) const {
    return sources_[value].stage == stages_.size() - 1;
  }

  bool WaitsForCurrentStage(const Step& step) const {
    for (size_t input = 0; input < step.inputs.size(); ++input) {
      const ValueId value = step.inputs[input];
      if (value != kOmitted && IsReadWhilePlanning(step, input) && IsFromCurrentStage(value) &&
          !sources_[value].is_known_while_planning) {
        return true;
      }
    }
    return false;
  }

  void Use(ValueId value, bool is_read) {
    if (value == kOmitted || program_.constants[value] || IsFromCurrentStage(value)) return;
    imports_[value] = imports_[value] || is_read;
    Source& source = sources_[value];
    if (source.stage && !source.is_exported) stages_[*source.stage].exports.push_back(value);
    source.is_exported = true;
  }

  // What no plan computes is copied out by the last stage.
  void AddResult(const Stage::Result& result) {
    std::optional<size_t> stage = sources_[result.value].stage;
    if (!stage || stages_[*stage].is_control) {
      if (stages_.back().is_control) OpenStage(program_.steps.size());
      Use(result.value, false);
      stage = stages_.size() - 1;
    }
    stages_[*stage].results.push_back({result.value, result.output, sources_[result.value].step});
  }

  void OpenStage(size_t begin) {
    if (begin == stages_.back().begin) return;
    CloseStage(begin);
    stages_.push_back({.begin = begin});
  }

  void CloseStage(size_t end) {
    stages_.back().end = end;
    for (const auto& [value, is_read] : imports_) {
      stages_.back().imports.push_back({value, is_read});
    }
    imports_.clear();
  }

  void MarkLastUses() {
    std::vector<bool> is_used_later(sources_.size());
    for (const Stage::Result& output : program_.passed_outputs) {
      is_used_later[output.value] = true;
    }
    for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage) {
      for (Stage::Import& import : stage->imports) {
        import.is_last_use = !is_used_later[import.value];
        is_used_later[import.value] = true;
      }
    }
  }

  const Program& program_;
  std::vector<Source> sources_;
  std::vector<Stage> stages_ = {Stage{}};
  std::map<ValueId, bool> imports_;  // Of the current stage, and whether each is read.
};

std::vector<bool> FindSoleReaders(const Program& program,
                                  const std::vector<Stage::Result>& results) {
  std::vector<size_t> readers(program.constants.size());
  for (const Step& step : program.steps) {
    const bool is_branch = step.control && step.control->control == ControlFlow::kIf;
    // Only one branch runs, but a loop reads again and again.
    const size_t reads = step.control && !is_branch ? 2 : 1;
    std::unordered_set<ValueId> captured;
    for (size_t index = 0; index < step.inputs.size(); ++index) {
      const ValueId input = step.inputs[index];
      if (input == kOmitted || step.RoleOf(index) == ops::Role::kShapeOnly) continue;
      if (!is_branch || captured.insert(input).second) readers[input] += reads;
    }
  }
  for (const std::vector<Stage::Result>* outputs : {&results, &program.passed_outputs}) {
    for (const Stage::Result& output : *outputs) {
      ++readers[output.value];
    }
  }
  std::vector<bool> is_sole;
  is_sole.reserve(readers.size());
  for (const size_t count : readers) {
    is_sole.push_back(count == 1);
  }
  return is_sole;
}

}  // namespace

void Schedule(Program& program, const std::vector<Stage::Result>& results) {
  program.stages = StageCutter(program).Cut(results);
  program.has_one_reader = FindSoleReaders(program, results);
}

}  // namespace infini::engine
