#include "kernels/cuda/device/images.h"

#include "kernels/cuda/device/elements.cuh"

namespace infini::cuda {
namespace {

struct TapTable {
  INFINI_DEVICE explicit TapTable(const ResizeCall& call)
      : counts(static_cast<int64_t*>(call.workspace)),
        taps(reinterpret_cast<ops::ResizeTap*>(counts + call.axis.positions())),
        pitch(call.axis.most_taps()) {}

  int64_t* counts;
  ops::ResizeTap* taps;
  int64_t pitch;
};

__global__ void __launch_bounds__(kBlockSize) ResizeTapsKernel(const ResizeCall call) {
  const TapTable table(call);
  const bool is_sound = call.axis.Accepts(call.given);
  if (!is_sound) Report(call.error_flag, __double_as_longlong(*call.given.scale), 0);
  for (int64_t index = FirstThread(); index < call.axis.positions(); index += ThreadCount()) {
    table.counts[index] =
        is_sound ? call.axis.ListTaps(call.given, index, table.taps + index * table.pitch) : 0;
  }
}

// T is a word for the nearest filter.
template <typename T>
__global__ void __launch_bounds__(kBlockSize) ResizeKernel(const ResizeCall call) {
  const TapTable table(call);
  for (int64_t index = FirstThread(); index < call.walk.count; index += ThreadCount()) {
    const Place<3> place = Locate<3>(call.walk, index);
    const int64_t count = table.counts[place.offsets[2]];
    const ops::ResizeTap* taps = table.taps + place.offsets[2] * table.pitch;
    Pack<T, kLanesOf<T>> result{};
    for (int64_t tap = 0; tap < count; ++tap) {
      const auto pack = LoadPack<T>(call.input, place.offsets[1] + taps[tap].offset,
                                    call.walk.steps[1], place.count);
      if constexpr (std::is_floating_point_v<T>) {
        const auto weight = static_cast<T>(taps[tap].weight);
        result = EachLane([=](T sum, T value) { return sum + weight * value; }, result, pack);
      } else {
        result = pack;
      }
    }
    StorePack(call.output, place.offsets[0], call.walk.steps[0], place.count, result);
    for (int lane = 0; count == 0 && lane < place.count; ++lane) {
      StoreAs(call.output, place.offsets[0] + lane * call.walk.steps[0], call.outside);
    }
  }
}

// They share the work of finding a pixel's samples.
constexpr int kSampledChannels = 8;

template <int kAxis>
INFINI_DEVICE float WeightedSum(const float* data, const ops::AxisSamples* axes) {
  if constexpr (kAxis < 0) {
    return *data;
  } else {
    float sum = 0;
    for (int k = 0; k < axes[kAxis].count; ++k) {
      sum += static_cast<float>(axes[kAxis].weights[k]) *
             WeightedSum<kAxis - 1>(data + axes[kAxis].offsets[k], axes);
    }
    return sum;
  }
}

__global__ void __launch_bounds__(kBlockSize) GridSampleKernel(const GridSampleCall call) {
  const int64_t count = call.pixels.count * BlocksFor(call.channels, kSampledChannels);
  for (int64_t index = FirstThread(); index < count; index += ThreadCount()) {
    const Place<3> place = Locate<3>(call.pixels, index % call.pixels.count);
    ops::AxisSamples axes[kImageAxes];
#pragma unroll 1
    for (int axis = 0; axis < kImageAxes; ++axis) {
      axes[axis] = {1, {0}, {1}};
      if (axis >= call.rank) continue;
      const float coordinate = call.grid[place.offsets[1] + axis * call.coordinate_step];
      axes[axis] = call.settings.SamplesAt(coordinate, call.sizes[axis], call.strides[axis]);
    }
    const int64_t first = index / call.pixels.count * kSampledChannels;
    const int64_t end = Smaller(first + kSampledChannels, call.channels);
    for (int64_t channel = first; channel < end; ++channel) {
      const float* plane = call.input + place.offsets[2] + channel * call.input_channel_step;
      call.output[place.offsets[0] + channel * call.output_channel_step] =
          WeightedSum<kImageAxes - 1>(plane, axes);
    }
  }
}

__global__ void __launch_bounds__(kBlockSize) RoiPoolKernel(const RoiPoolCall call) {
  for (int64_t index = FirstThread(); index < call.walk.count; index += ThreadCount()) {
    const Place<4> place = Locate<4>(call.walk, index);
    const int64_t region = place.offsets[2];
    int64_t row = place.offsets[3];
    const int64_t column = TakeRemainder(row, call.width);
    const ops::RoiBins::Bin bin = call.bins.At(call.regions, call.images, region, row, column);
    double result = 0;
    if (bin.fault == ops::RoiBins::Fault::kNone) {
      result = call.bins.Pool(bin, call.input + bin.offset + place.offsets[1]);
    } else {
      Report(call.error_flag, bin.culprit, static_cast<int64_t>(bin.fault));
    }
    call.output[place.offsets[0]] = static_cast<float>(result);
  }
}

// Adds the taps that land on a position, which counts from the start of the padding.
template <int kAxis>
INFINI_DEVICE void AddTaps(const OverlapAddCall& call, const int64_t* positions,
                           const float* source, float& sum) {
  if constexpr (kAxis == kImageAxes) {
    sum += *source;
  } else {
    const OverlapAddCall::Axis& axis = call.axes[kAxis];
    if (positions[kAxis] < 0) return;
    int64_t last = positions[kAxis];
    TakeRemainder(last, axis.stride);
#pragma unroll 1
    for (int64_t window = Smaller(last, axis.windows - 1); window >= 0; --window) {
      int64_t tap = positions[kAxis] - window * axis.stride.value;
      const bool is_between_taps = TakeRemainder(tap, axis.dilation) != 0;
      if (tap >= axis.taps) return;
      if (is_between_taps) continue;
      AddTaps<kAxis + 1>(call, positions, source + window * axis.window_step + tap * axis.tap_step,
                         sum);
    }
  }
}

__global__ void __launch_bounds__(kBlockSize) OverlapAddKernel(const OverlapAddCall call) {
  for (int64_t index = FirstThread(); index < call.count; index += ThreadCount()) {
    int64_t rest = index;
    const int64_t channel = TakeRemainder(rest, call.channels);
    int64_t positions[kImageAxes];
#pragma unroll
    for (int axis = kImageAxes - 1; axis >= 0; --axis) {
      positions[axis] = TakeRemainder(rest, call.axes[axis].size) + call.axes[axis].pad;
    }
    float sum = 0;
    AddTaps<0>(call, positions, call.input + rest * call.image_step + channel * call.channel_step,
               sum);
    call.output[index] = sum;
  }
}

}  // namespace

void LaunchResize(const ResizeCall& call, void* stream) {
  constexpr const char* kName = "the launch of the resizing kernel";
  Launch(kName, ResizeTapsKernel, BlocksFor(call.axis.positions()), kBlockSize, call, stream);
  const auto launch = [&](auto type) {
    Launch(kName, ResizeKernel<decltype(type)>, BlocksFor(call.walk.count), kBlockSize, call,
           stream);
  };
  if (call.is_nearest) return WithWordType(call.output.type, launch);
  launch(float{});
}

void LaunchGridSample(const GridSampleCall& call, void* stream) {
  Launch("the launch of the grid's kernel", GridSampleKernel,
         BlocksFor(call.pixels.count * BlocksFor(call.channels, kSampledChannels)), kBlockSize,
         call, stream);
}

void LaunchRoiPool(const RoiPoolCall& call, void* stream) {
  Launch("the launch of the regions' kernel", RoiPoolKernel, BlocksFor(call.walk.count), kBlockSize,
         call, stream);
}

void LaunchOverlapAdd(const OverlapAddCall& call, void* stream) {
  Launch("the launch of the overlapping kernel", OverlapAddKernel, BlocksFor(call.count),
         kBlockSize, call, stream);
}

}  // namespace infini::cuda
