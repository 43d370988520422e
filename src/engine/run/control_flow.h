#pragma once

#include "engine/run/executor.h"

namespace infini::engine {

// Does a control step. The work that makes its inputs must be complete.
std::vector<Datum> RunControl(const Step& step, std::vector<Datum> inputs,
                              const InfiniOpsRuntime& runtime, const RunHooks& hooks);

}  // namespace infini::engine
