#include "engine/plan/prepared_kernels.h"

#include <algorithm>

namespace infini::engine {

void PreparedKernels::Prepare(const Step& step, const ops::Problem& problem,
                              std::shared_ptr<const PreparedStep>& last) {
  auto& recent = recent_[step.family];
  for (const std::shared_ptr<const PreparedStep>& other : recent) {
    if (!other || !other->Fits(problem)) continue;
    last = other;
    return;
  }
  if (!last || !last->Fits(problem)) {
    last = std::make_shared<PreparedStep>(PreparedStep{
        problem.inputs, problem.outputs, step.placement.choice.kernel->prepare(problem)});
  }
  std::shift_right(recent.begin(), recent.end(), 1);
  recent.front() = last;
}

}  // namespace infini::engine
