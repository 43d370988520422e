// Channels-last pooling.
#include "kernels/cpu/kernels.h"
#include "ops/convolution/window.h"
#include "ops/host/parallel.h"

namespace infini::cpu {
namespace {

Support SupportsPool(const Signature& /*signature*/) {
  return {.inputs = {Access::kChannelsLast}, .outputs = {Access::kChannelsLast}};
}

PreparedKernel PreparePool(bool is_average, const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const ops::Window window(problem, problem.attributes.GetInts("window"));
  const bool count_padding = is_average && problem.attributes.GetBool("count_padding");
  const int64_t channels = input.shape[1];
  const int64_t pixels = input.shape[0] * window.pixel_count();
  // Each worker lists a window's pixels, on cache lines of its own.
  const int64_t list_length =
      RoundUp<int64_t>(std::min(window.tap_count(), ops::SpatialAxes(input).count()), 16);

  const auto run = [=, image_step = input.strides[0], kernels = Simd().rows,
                    output_pitch = problem.output().layout.PixelPitch(),
                    threads = problem.threads](const Arguments& arguments) {
    const auto compute = [&](int64_t begin, int64_t end, int worker) {
      const float** list = static_cast<const float**>(arguments.workspace) + worker * list_length;
      for (int64_t index = begin; index < end; ++index) {
        const int64_t pixel = index % window.pixel_count();
        const float* image = arguments.input<float>(0) + index / window.pixel_count() * image_step;
        int64_t count = 0;
        window.ForEachTap(pixel, [&](int64_t /*tap*/, int64_t at) { list[count++] = image + at; });
        float* output = arguments.output<float>() + index * output_pitch;
        if (is_average) {
          const int64_t divisor = count_padding ? window.PaddedTapCount(pixel) : count;
          kernels->mean_pixels(list, count, channels, static_cast<float>(divisor), output);
        } else {
          kernels->max_pixels(list, count, channels, output);
        }
      }
    };
    ops::ParallelRanges(threads, pixels, channels * list_length / 4, compute);
  };
  return {run, list_length * problem.threads * sizeof(const float*)};
}

}  // namespace

void AddPools(KernelList& list) {
  list.AddWidening("max_pool", "vector", SupportsPool, std::bind_front(PreparePool, false));
  list.AddWidening("average_pool", "vector", SupportsPool, std::bind_front(PreparePool, true));
}

}  // namespace infini::cpu
