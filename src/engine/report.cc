#include "engine/report.h"

#include <algorithm>

#include "base/format.h"

namespace infini::engine {
namespace {

constexpr std::string_view kShapeKernel = "shape";

StepInfo DescribeStep(const Step& step) {
  StepInfo info{step.control ? std::string(NameOf(step.control->control)) : step.op->name,
                "view",
                "",
                {},
                step.placement.fallback};
  if (step.control) {
    if (step.control->text) info.op = step.control->text->name;
    info.kernel = step.control->text ? "text" : "control";
    info.device = Device{}.ToString();
  } else if (step.kind == StepKind::kShape) {
    info.kernel = kShapeKernel;
    info.device = Device{}.ToString();
  } else if (step.kind == StepKind::kKernel) {
    info.kernel = step.placement.choice.kernel->name;
    info.device = step.placement.device.ToString();
  }
  for (const Origin& origin : step.origins) {
    info.nodes.push_back(origin.op_type + " " + origin.name);
  }
  return info;
}

std::string FormatTable(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const std::vector<std::string>& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string table;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      line += row[column] + std::string(widths[column] - row[column].size() + 2, ' ');
    }
    table += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return table;
}

}  // namespace

std::vector<StepInfo> DescribeSteps(const Program& program) {
  std::vector<StepInfo> steps;
  for (const Step* step : AllSteps(program)) {
    steps.push_back(DescribeStep(*step));
  }
  return steps;
}

StepInfo DescribeAction(const Action& action, double milliseconds) {
  StepInfo info =
      action.step != nullptr ? DescribeStep(*action.step) : StepInfo{"copy", {}, {}, {}, {}};
  info.kernel = action.work.kernel;
  info.device = action.device.ToString();
  info.operations = action.operations;
  if (!action.outputs.empty())
    info.result = Format("{}{}", NameOf(action.result.dtype), ListText(action.result.shape()));
  info.milliseconds = milliseconds;
  return info;
}

std::string FormatSteps(const std::vector<StepInfo>& steps, const InfiniOpsRuntime& runtime,
                        bool from_run) {
  std::vector<std::vector<std::string>> rows = {{"step", "operator", "kernel", "device", "nodes"}};
  if (from_run) rows[0].insert(rows[0].end() - 1, {"result", "ms"});
  for (const StepInfo& step : steps) {
    if (step.kernel == kShapeKernel) continue;
    std::string nodes = Join(step.nodes, std::identity{}, " + ");
    if (!step.fallback.empty()) nodes += Format("  [fallback: {}]", step.fallback);
    std::vector<std::string> row = {std::to_string(rows.size()), step.op, step.kernel, step.device,
                                    nodes};
    if (from_run) row.insert(row.end() - 1, {step.result, Format("{:.3f}", step.milliseconds)});
    rows.push_back(std::move(row));
  }

  const size_t listed = rows.size() - 1;
  std::string summary =
      Format("{} step(s) for {}, with {} CPU thread(s) on {}", listed, runtime.device().ToString(),
             runtime.threads(), ops::CpuInstructionSet());
  if (listed < steps.size()) {
    summary +=
        Format("; {} more compute shapes, once per set of input shapes", steps.size() - listed);
  }
  if (const size_t failed = runtime.graph_counters()->failed; failed > 0) {
    summary += Format("; {} capture(s) of a graph failed, so those steps run one by one", failed);
  }
  return FormatTable(rows) + summary;
}

std::string DescribeFallback(const Program& program, Device device) {
  size_t kernels = 0;
  size_t fallbacks = 0;
  for (const Step* step : AllSteps(program)) {
    if (step->kind != StepKind::kKernel) continue;
    ++kernels;
    if (step->placement.device != device) ++fallbacks;
  }
  if (fallbacks == 0) return "";
  return Format("{} of {} steps ({}%) fall back from {} to the CPU; explain() gives the reasons",
                fallbacks, kernels, std::max<size_t>(100 * fallbacks / kernels, 1),
                device.ToString());
}

}  // namespace infini::engine
