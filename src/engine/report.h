// What Model::Steps and Model::Explain tell.
#pragma once

#include <string>
#include <vector>

#include "engine/plan/plan.h"
#include "infini/engine/model.h"

namespace infini::engine {

std::vector<StepInfo> DescribeSteps(const Program& program);
StepInfo DescribeAction(const Action& action, double milliseconds);

// `from_run` adds the result and time columns.
std::string FormatSteps(const std::vector<StepInfo>& steps, const InfiniOpsRuntime& runtime,
                        bool from_run);

// The share of steps that are not on the device. Empty if there are none.
std::string DescribeFallback(const Program& program, Device device);

}  // namespace infini::engine
