#include "engine/compile/selection.h"

#include <algorithm>

#include "engine/compile/stages.h"

namespace infini::engine {
namespace {

bool HasEffects(const Step& step) {
  if (!step.control) return step.op->has_effects;
  return std::ranges::any_of(step.control->bodies, [](const CompiledBody& body) {
    return body.program && std::ranges::any_of(body.program->steps, HasEffects);
  });
}

}  // namespace

Program SelectOutputs(const Program& program, const std::vector<bool>& is_wanted) {
  Program selected;
  selected.constants = program.constants;
  selected.output_count = program.output_count;
  selected.allows_tiling = program.allows_tiling;

  std::vector<bool> is_needed(program.constants.size());
  const auto keep_wanted = [&](const std::vector<Stage::Result>& all,
                               std::vector<Stage::Result>& kept) {
    for (const Stage::Result& result : all) {
      if (!is_wanted[result.output]) continue;
      kept.push_back({result.value, result.output});
      is_needed[result.value] = true;
    }
  };
  std::vector<Stage::Result> results;
  for (const Stage& stage : program.stages) {
    keep_wanted(stage.results, results);
  }
  keep_wanted(program.passed_outputs, selected.passed_outputs);

  for (auto step = program.steps.rbegin(); step != program.steps.rend(); ++step) {
    const auto is_used = [&](ValueId output) -> bool { return is_needed[output]; };
    if (std::ranges::none_of(step->outputs, is_used) && !HasEffects(*step)) continue;
    selected.steps.push_back(*step);
    for (const ValueId input : step->inputs) {
      if (input != kOmitted) is_needed[input] = true;
    }
  }
  std::ranges::reverse(selected.steps);
  Schedule(selected, results);
  return selected;
}

}  // namespace infini::engine
