#include "kernels/cuda/device/windows.h"

#include "kernels/cuda/device/activation.cuh"

namespace infini::cuda {
namespace {

// A pack of one output pixel's channels.
struct Spot {
  int64_t pixel;
  int64_t channel;
  int count;
  int64_t image;
  int64_t origins[kWindowAxes];  // The input position of tap 0, which is negative in the padding.
};

INFINI_DEVICE Spot SpotOf(const Windows& windows, int64_t index, int lanes) {
  Spot spot;
  spot.channel = TakeRemainder(index, windows.packs) * lanes;
  spot.count = static_cast<int>(Smaller<int64_t>(lanes, windows.channels - spot.channel));
  spot.pixel = index;
#pragma unroll
  for (int number = kWindowAxes - 1; number >= 0; --number) {
    const Windows::Axis& axis = windows.axes[number];
    spot.origins[number] = TakeRemainder(index, axis.output) * axis.stride - axis.pad_begin;
  }
  spot.image = index;
  return spot;
}

struct Taps {
  int64_t begin;
  int64_t end;
};

// Those that fall in [low, high) of the input.
INFINI_DEVICE Taps TapsWithin(const Windows::Axis& axis, int64_t origin, int64_t low,
                              int64_t high) {
  const auto taps_below = [&](int64_t bound) {
    const int64_t distance = Maximum<int64_t>(bound - origin, 0);
    return Smaller(axis.kernel,
                   axis.dilation == 1 ? distance : (distance + axis.dilation - 1) / axis.dilation);
  };
  return {taps_below(low), taps_below(high)};
}

// Calls visit(tap, offset of the input's pixel) for the taps inside the input.
template <int kAxis = 0, typename Visit>
INFINI_DEVICE void ForEachTap(const Windows& windows, const Spot& spot, int64_t tap, int64_t pixel,
                              Visit visit) {
  if constexpr (kAxis == kWindowAxes) {
    visit(tap, pixel * windows.input_pitch);
  } else {
    const Windows::Axis& axis = windows.axes[kAxis];
    const Taps taps = TapsWithin(axis, spot.origins[kAxis], 0, axis.input);
#pragma unroll 1
    for (int64_t k = taps.begin; k < taps.end; ++k) {
      ForEachTap<kAxis + 1>(windows, spot, tap * axis.kernel + k,
                            pixel * axis.input + spot.origins[kAxis] + k * axis.dilation, visit);
    }
  }
}

INFINI_DEVICE float AveragedCount(const PoolCall& call, const Spot& spot) {
  const int64_t reach = call.pooling == Pooling::kAverageWithPadding ? 1 : 0;
  int64_t count = 1;
#pragma unroll
  for (int number = 0; number < kWindowAxes; ++number) {
    const Windows::Axis& axis = call.windows.axes[number];
    const Taps taps = TapsWithin(axis, spot.origins[number], -reach * axis.pad_begin,
                                 axis.input + reach * axis.pad_end);
    count *= taps.end - taps.begin;
  }
  return static_cast<float>(count);
}

template <typename T>
__global__ void __launch_bounds__(kBlockSize) PoolKernel(const PoolCall call) {
  constexpr int kLanes = kLanesOf<T>;
  const Windows& windows = call.windows;
  const bool is_max = call.pooling == Pooling::kMax;
  const int64_t count = windows.pixels * windows.packs.value;
  for (int64_t index = FirstThread(); index < count; index += ThreadCount()) {
    const Spot spot = SpotOf(windows, index, kLanes);
    auto result = Repeat<float, kLanes>(is_max ? -INFINITY : 0);
    ForEachTap(windows, spot, 0, spot.image, [&](int64_t, int64_t offset) {
      result = EachLane([&](float a, float b) { return is_max ? Maximum(a, b) : a + b; }, result,
                        WidenPack(LoadPack<T>(call.input, offset + spot.channel, 1, spot.count)));
    });
    if (!is_max && call.pooling != Pooling::kSum) {
      const float taps = AveragedCount(call, spot);
      result = EachLane([&](float sum) { return sum / taps; }, result);
    }
    StorePack(call.output, spot.pixel * windows.output_pitch + spot.channel, 1, spot.count,
              NarrowPack<T>(result));
  }
}

template <typename T, int kLanes>
INFINI_DEVICE Pack<float, kLanes> DepthwiseSums(const DirectConvCall& call, const Spot& spot) {
  Pack<float, kLanes> sums{};
  ForEachTap(call.windows, spot, 0, spot.image, [&](int64_t tap, int64_t offset) {
    const auto input = LoadPack<T>(call.input, offset + spot.channel, 1, spot.count);
    const auto weight =
        LoadPack<T>(call.weight, spot.channel * call.filter_step + tap * call.tap_step,
                    call.filter_step, spot.count);
    sums = EachLane([](float sum, T x, T w) { return sum + Widen(x) * Widen(w); }, sums, input,
                    weight);
  });
  return sums;
}

template <typename T, int kLanes>
INFINI_DEVICE Pack<float, kLanes> GroupedSums(const DirectConvCall& call, const Spot& spot) {
  Pack<int64_t, kLanes> filters;
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) {
    filters.lanes[lane] = spot.channel + (lane < spot.count ? lane : 0);
  }
  const auto firsts = EachLane(
      [&](int64_t filter) { return filter / call.group_outputs * call.group_inputs; }, filters);
  Pack<float, kLanes> sums{};
  ForEachTap(call.windows, spot, 0, spot.image, [&](int64_t tap, int64_t offset) {
#pragma unroll 1
    for (int64_t depth = 0; depth < call.group_inputs; ++depth) {
      const auto add_term = [&](float sum, int64_t filter, int64_t first) {
        return sum +
               LoadOne<T>(call.input, offset + first + depth) *
                   LoadOne<T>(call.weight, filter * call.filter_step + tap * call.tap_step + depth);
      };
      sums = EachLane(add_term, sums, filters, firsts);
    }
  });
  return sums;
}

template <typename T, bool kIsDepthwise>
__global__ void __launch_bounds__(kBlockSize) DirectConvKernel(const DirectConvCall call) {
  constexpr int kLanes = kLanesOf<T>;
  const Windows& windows = call.windows;
  const int64_t count = windows.pixels * windows.packs.value;
  for (int64_t index = FirstThread(); index < count; index += ThreadCount()) {
    const Spot spot = SpotOf(windows, index, kLanes);
    auto sums =
        kIsDepthwise ? DepthwiseSums<T, kLanes>(call, spot) : GroupedSums<T, kLanes>(call, spot);
    const auto add = [&](Source addend, int64_t offset) {
      if (addend.data == nullptr) return;
      sums = EachLane(Sum{}, sums,
                      WidenPack(LoadPack<T>(addend, offset + spot.channel, 1, spot.count)));
    };
    add(call.bias, 0);
    add(call.residual, spot.pixel * call.residual_pitch);
    StorePack(call.output, spot.pixel * windows.output_pitch + spot.channel, 1, spot.count,
              NarrowPack<T>(Activate(call.activation, RoundPack<T>(sums))));
  }
}

int64_t BlocksOf(const Windows& windows) { return BlocksFor(windows.pixels * windows.packs.value); }

}  // namespace

void LaunchPool(const PoolCall& call, void* stream) {
  WithTunedType(call.input.type, [&](auto type) {
    Launch("the launch of the pooling kernel", PoolKernel<decltype(type)>, BlocksOf(call.windows),
           kBlockSize, call, stream);
  });
}

void LaunchDirectConv(const DirectConvCall& call, void* stream) {
  const bool is_depthwise = call.group_inputs == 1 && call.group_outputs == 1;
  WithTunedType(call.input.type, [&](auto type) {
    using T = decltype(type);
    Launch("the launch of the convolution kernel",
           is_depthwise ? DirectConvKernel<T, true> : DirectConvKernel<T, false>,
           BlocksOf(call.windows), kBlockSize, call, stream);
  });
}

}  // namespace infini::cuda
