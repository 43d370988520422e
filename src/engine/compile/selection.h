#pragma once

#include "engine/compile/program.h"

namespace infini::engine {

// The steps that the wanted outputs need, and those with effects. It shares the program's
// constants, and gives no value for the other outputs.
Program SelectOutputs(const Program& program, const std::vector<bool>& is_wanted);

}  // namespace infini::engine
