#pragma once

#include <vector>

#include "engine/compile/program.h"

namespace infini::engine {

// There is always at least one stage.
std::vector<Stage> CutIntoStages(const Program& program, const std::vector<Stage::Result>& results);

}  // namespace infini::engine
