#include "ops/host/strided_loop.h"

namespace infini::ops {

StridedLoop::StridedLoop(const std::vector<Layout>& layouts, Walk walk)
    : axes_(CollapseAxes(layouts, walk)), count_(layouts[0].count()) {}

StridedLoop StridedLoop::Elementwise(const Problem& problem) {
  std::vector<Layout> layouts = {problem.output().layout};
  for (size_t index = 0; index < problem.inputs.size(); ++index) {
    layouts.push_back(problem.input(index).layout.BroadcastTo(problem.output().shape()));
  }
  return StridedLoop(layouts);
}

}  // namespace infini::ops
