#include "kernels/cuda/device/reductions.h"

#include "kernels/cuda/device/elements.cuh"

namespace infini::cuda {
namespace {

template <typename Wide>
INFINI_DEVICE Wide Combine(Reduction reduction, Wide a, Wide b) {
  switch (reduction) {
    case Reduction::kProduct: return Multiply(a, b);
    case Reduction::kMax: return Maximum(a, b);
    case Reduction::kMin: return Minimum(a, b);
    default: return Add(a, b);
  }
}

// The result for no elements. Infinity saturates at the limit of an integer type.
template <typename Wide>
INFINI_DEVICE Wide IdentityOf(Reduction reduction, DataType type) {
  if (reduction == Reduction::kProduct) return 1;
  if (reduction != Reduction::kMax && reduction != Reduction::kMin) return 0;
  if (type == DataType::kBool) return reduction == Reduction::kMax ? 0 : 1;
  const float extreme = reduction == Reduction::kMax ? -INFINITY : INFINITY;
  if constexpr (std::is_floating_point_v<Wide>) {
    return extreme;
  } else {
    return WithElementType(type, [&](auto element) {
      using T = std::conditional_t<std::is_integral_v<decltype(element)>, decltype(element), Wide>;
      return static_cast<Wide>(Narrow<T>(extreme));
    });
  }
}

// A block takes kBlockSize / sharers results, and so many threads share each.
struct SharedReduceCall {
  ReduceCall call;
  int sharers;
};

template <typename T>
INFINI_DEVICE WideOf<T> ReduceShare(const ReduceCall& call, int64_t start, int64_t first,
                                    int64_t step) {
  auto total = IdentityOf<WideOf<T>>(call.reduction, call.input.type);
#pragma unroll 4
  for (int64_t index = first; index < call.elements.count; index += step) {
    auto element = LoadOne<T>(call.input, start + Locate<1>(call.elements, index).offsets[0]);
    if (call.reduction == Reduction::kCountNonzero) element = element != 0 ? 1 : 0;
    total = Combine(call.reduction, total, element);
  }
  return total;
}

template <typename T>
__global__ void __launch_bounds__(kBlockSize) ReduceKernel(const SharedReduceCall given) {
  using Wide = WideOf<T>;
  __shared__ Wide totals[kBlockSize];
  const ReduceCall& call = given.call;
  const int thread = ThreadInBlock();
  const int per_block = kBlockSize / given.sharers;
  const int share = call.is_across_results ? thread / per_block : thread % given.sharers;
  const int own_result = call.is_across_results ? thread % per_block : thread / given.sharers;
  const int share_step = call.is_across_results ? per_block : 1;
  const int64_t blocks = (call.results.count + per_block - 1) / per_block * call.parts;
  for (int64_t block = FirstBlock(); block < blocks; block += BlockCount()) {
    const int64_t part = block % call.parts;
    const int64_t result = block / call.parts * per_block + own_result;
    const bool is_active = result < call.results.count;
    const Place<2> place = Locate<2>(call.results, is_active ? result : 0);
    Wide total = 0;
    if (is_active) {
      total = ReduceShare<T>(call, place.offsets[1], part * given.sharers + share,
                             call.parts * given.sharers);
    }
    for (int half = given.sharers / 2; half > 0; half /= 2) {
      totals[thread] = total;
      __syncthreads();
      if (share < half) total = Combine(call.reduction, total, totals[thread + half * share_step]);
      __syncthreads();
    }
    if (!is_active || share != 0) continue;
    const int64_t least_divisor = std::is_integral_v<Wide> ? 1 : 0;
    if (call.divisor >= least_divisor) total /= static_cast<Wide>(call.divisor);
    StoreAs(call.output, place.offsets[0] + part * call.part_step, total);
  }
}

template <typename Wide>
__global__ void __launch_bounds__(kBlockSize) RunningTotalKernel(const RunningTotalCall call) {
  const Rows& rows = call.rows;
  const Wide identity = call.is_product ? 1 : 0;
  const auto combine = [&](Wide a, Wide b) { return call.is_product ? Multiply(a, b) : Add(a, b); };
  for (int64_t row = FirstBlock(); row < rows.starts.count; row += BlockCount()) {
    const Place<2> start = Locate<2>(rows.starts, row);
    Wide carried = identity;
    for (int64_t done = 0; done < rows.length; done += kBlockSize) {
      const int64_t index = done + ThreadInBlock();
      const int64_t position = call.is_reversed ? rows.length - 1 - index : index;
      const bool is_inside = index < rows.length;
      const Wide element =
          is_inside ? LoadAs<Wide>(call.input, start.offsets[1] + position * rows.steps[1])
                    : identity;
      const Scan<Wide> scan = ScanBlock(element, identity, combine);
      const Wide before = combine(carried, scan.before);
      if (is_inside) {
        StoreAs(call.output, start.offsets[0] + position * rows.steps[0],
                call.is_exclusive ? before : combine(before, element));
      }
      carried = combine(carried, scan.total);
    }
  }
}

struct PartedNonzeroCall {
  NonzeroCall call;
  int64_t parts;
  int64_t part_length;  // Whole blocks.
};

INFINI_DEVICE int64_t CountAt(const NonzeroCall& call, int64_t index) {
  if (index >= call.elements.count) return 0;
  return LoadAs<double>(call.input, Locate<1>(call.elements, index).offsets[0]) != 0 ? 1 : 0;
}

__global__ void __launch_bounds__(kBlockSize) CountPartsKernel(const PartedNonzeroCall given) {
  for (int64_t part = FirstBlock(); part < given.parts; part += BlockCount()) {
    int64_t count = 0;
    for (int64_t index = ThreadInBlock(); index < given.part_length; index += kBlockSize) {
      count += CountAt(given.call, part * given.part_length + index);
    }
    count = ScanBlock<int64_t>(count, 0, Sum{}).total;
    if (ThreadInBlock() == 0) given.call.workspace[part] = count;
  }
}

__global__ void __launch_bounds__(kBlockSize) NonzeroKernel(const PartedNonzeroCall given) {
  const NonzeroCall& call = given.call;
  for (int64_t part = FirstBlock(); part < given.parts; part += BlockCount()) {
    int64_t found = 0;
    for (int64_t earlier = ThreadInBlock(); earlier < part; earlier += kBlockSize) {
      found += call.workspace[earlier];
    }
    found = ScanBlock<int64_t>(found, 0, Sum{}).total;
    for (int64_t done = 0; done < given.part_length; done += kBlockSize) {
      int64_t index = part * given.part_length + done + ThreadInBlock();
      const int64_t own = CountAt(call, index);
      const Scan<int64_t> scan = ScanBlock<int64_t>(own, 0, Sum{});
      const int64_t column = found + scan.before;
      for (int axis = call.rank - 1; axis >= 0 && own > 0 && column < call.expected; --axis) {
        call.output[axis * call.axis_step + column * call.column_step] =
            TakeRemainder(index, call.sizes[axis]);
      }
      found += scan.total;
    }
    const bool has_total = part + 1 == given.parts && ThreadInBlock() == 0;
    if (has_total && found != call.expected) Report(call.error_flag, found, call.expected);
  }
}

}  // namespace

void LaunchReduce(const ReduceCall& call, void* stream) {
  // Across results, a warp's worth of them keeps the loads together.
  const int64_t wanted_results = call.is_across_results ? kWarpSize : 1;
  const int64_t least_results = std::min(call.results.count, wanted_results);
  const int64_t elements = BlocksFor(call.elements.count, call.parts);
  int sharers = 1;
  while (2 * int64_t{sharers} * least_results <= kBlockSize && 4 * int64_t{sharers} < elements) {
    sharers *= 2;
  }
  WithFastestType(call.input.type, [&](auto type) {
    Launch("the launch of the reducing kernel", ReduceKernel<decltype(type)>,
           BlocksFor(call.results.count, kBlockSize / sharers) * call.parts, kBlockSize,
           {call, sharers}, stream);
  });
}

void LaunchRunningTotal(const RunningTotalCall& call, void* stream) {
  WithAnyType(call.input.type, [&](auto type) {
    Launch("the launch of the running total kernel", RunningTotalKernel<decltype(type.value)>,
           call.rows.starts.count, kBlockSize, call, stream);
  });
}

void LaunchNonzero(const NonzeroCall& call, void* stream) {
  const int64_t blocks = std::max<int64_t>(BlocksFor(call.elements.count), 1);
  const int64_t blocks_per_part = BlocksFor(blocks, kMaxNonzeroParts);
  const PartedNonzeroCall parted{call, BlocksFor(blocks, blocks_per_part),
                                 blocks_per_part * kBlockSize};
  constexpr const char* kName = "the launch of the nonzero kernel";
  Launch(kName, CountPartsKernel, parted.parts, kBlockSize, parted, stream);
  Launch(kName, NonzeroKernel, parted.parts, kBlockSize, parted, stream);
}

}  // namespace infini::cuda
