#pragma once

#include "engine/run/executor.h"

namespace infini::engine {

// Does one of the executor's control-flow steps. The work that makes its inputs must be complete.
std::vector<Datum> RunControlFlow(const Step& step, std::vector<Datum> inputs,
                                  const Executor& executor, const RunHooks& hooks);

}  // namespace infini::engine
