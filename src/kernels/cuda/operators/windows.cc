// Sliding windows, and the pools.
#include "kernels/cuda/operators/windows.h"

#include <algorithm>

namespace infini::cuda {
namespace {

Support SupportsPool(const Signature& signature) {
  if (signature.attributes.GetInts("window").size() > kWindowAxes) {
    return Support::Decline(StrCat("takes at most ", kWindowAxes, " spatial axes"));
  }
  return {{Access::kChannelsLast}, {Access::kChannelsLast}};
}

PreparedKernel PreparePool(Pooling pooling, const Problem& problem) {
  if (pooling == Pooling::kAverage && problem.attributes.GetBool("count_padding")) {
    pooling = Pooling::kAverageWithPadding;
  }
  const ops::Window window(problem, problem.attributes.GetInts("window"));
  return {[pooling, windows = WindowsOf(problem, window),
           dtype = problem.output().dtype](const Arguments& arguments) {
    LaunchPool({windows, pooling, {arguments.outputs[0], dtype}, {arguments.inputs[0], dtype}},
               arguments.stream);
  }};
}

}  // namespace

Windows WindowsOf(const Problem& problem, const ops::Window& window) {
  const Operand& output = problem.output();
  Windows windows{};
  std::ranges::fill(windows.axes, Windows::Axis{Divisor(1), 1, 1, 1, 1, 0, 0});
  Windows::Axis* next = windows.axes + kWindowAxes - window.axes().size();
  for (const ops::WindowAxis& axis : window.axes()) {
    *next++ = {Divisor(axis.output), axis.input,     axis.kernel, axis.stride,
               axis.dilation,        axis.pad_begin, axis.pad_end};
  }
  windows.pixels = output.shape()[0] * window.pixel_count();
  windows.channels = output.shape()[1];
  windows.packs = Divisor(CeilDivide<int64_t>(windows.channels, LanesOf(output.dtype)));
  windows.input_pitch = problem.input(0).layout.PixelPitch();
  windows.output_pitch = output.layout.PixelPitch();
  return windows;
}

void AddPools(const KernelList& list) {
  const auto add = [&](const char* op, Pooling pooling) {
    list.Add(op, "pool", Types::kTuned, std::bind_front(PreparePool, pooling), SupportsPool);
  };
  add("max_pool", Pooling::kMax);
  add("average_pool", Pooling::kAverage);
  add("sum_pool", Pooling::kSum);
}

}  // namespace infini::cuda
