#pragma once

#include <vector>

#include "engine/compile/program.h"

namespace infini::engine {

// Cuts the program's steps into stages, and finds the values that have one reader. `results` are
// the outputs that are not passed on.
void Schedule(Program& program, const std::vector<Stage::Result>& results);

}  // namespace infini::engine
