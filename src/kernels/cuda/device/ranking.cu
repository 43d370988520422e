#include "kernels/cuda/device/ranking.h"

#include "kernels/cuda/device/elements.cuh"

namespace infini::cuda {
namespace {

using std::uint64_t;

constexpr uint64_t kHighestKey = ~uint64_t{0};

struct alignas(16) Entry {
  uint64_t key;
  int64_t index;
};

INFINI_DEVICE bool ComesBefore(const Entry& a, const Entry& b) {
  return a.key != b.key ? a.key < b.key : a.index < b.index;
}

INFINI_DEVICE bool HoldsFloats(Source source) {
  return source.type >= DataType::kFloat16 && source.type <= DataType::kFloat64;
}

// An unsigned number that orders as the element does. Of the floats, only NaN has the highest.
INFINI_DEVICE uint64_t KeyOf(Source source, int64_t offset) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if (!HoldsFloats(source)) {
    const auto bits = static_cast<uint64_t>(LoadAs<int64_t>(source, offset));
    return source.type == DataType::kUInt64 ? bits : bits ^ kSign;
  }
  const auto value = LoadAs<double>(source, offset);
  if (value != value) return kHighestKey;
  const auto bits = static_cast<uint64_t>(__double_as_longlong(value == 0 ? 0.0 : value));
  return (bits & kSign) != 0 ? ~bits : bits | kSign;
}

__global__ void __launch_bounds__(kBlockSize) ArgExtremeKernel(const ArgExtremeCall call) {
  const Rows& rows = call.rows;
  const Entry none{kHighestKey, kHighest<int64_t>};
  const auto better = [](const Entry& a, const Entry& b) { return ComesBefore(a, b) ? a : b; };
  for (int64_t row = FirstBlock(); row < rows.starts.count; row += BlockCount()) {
    const Place<2> start = Locate<2>(rows.starts, row);
    Entry best = none;
    for (int64_t index = ThreadInBlock(); index < rows.length; index += kBlockSize) {
      const uint64_t key = KeyOf(call.input, start.offsets[1] + index * rows.steps[1]);
      const bool is_nan = key == kHighestKey && HoldsFloats(call.input);
      best = better(best, {call.is_largest || is_nan ? ~key : key, call.is_last ? -index : index});
    }
    best = ScanBlock(best, none, better).total;
    if (ThreadInBlock() == 0)
      call.output[start.offsets[0]] = call.is_last ? -best.index : best.index;
  }
}

// A bitonic sort of rows that are padded to a power of two. A step compares entries `distance`
// apart, on its way to sorted runs of `size`. Steps within a tile stay in shared memory.
constexpr int kSortTile = 2 * kBlockSize;

struct SortCall {
  TopKCall call;
  int64_t padded;
  int64_t count;  // Of all entries.
  int64_t size;
  int64_t distance;
};

int64_t PaddedLength(int64_t length) {
  int64_t padded = 2;
  while (padded < length) {
    padded *= 2;
  }
  return padded;
}

INFINI_DEVICE Entry* EntriesOf(const SortCall& sort) {
  return static_cast<Entry*>(sort.call.workspace);
}

// `entries` starts at entry `base` of all.
INFINI_DEVICE void OrderPair(Entry* entries, int64_t base, int64_t pair, int64_t padded,
                             int64_t size, int64_t distance) {
  const int64_t low = 2 * pair - (pair & (distance - 1));
  const bool ascends = ((base + low) & (padded - 1) & size) == 0;
  const Entry first = entries[low];
  const Entry second = entries[low + distance];
  if (ComesBefore(first, second) == ascends) return;
  entries[low] = second;
  entries[low + distance] = first;
}

__global__ void __launch_bounds__(kBlockSize) FillEntriesKernel(const SortCall sort) {
  const Rows& rows = sort.call.rows;
  for (int64_t entry = FirstThread(); entry < sort.count; entry += ThreadCount()) {
    const int64_t index = entry & (sort.padded - 1);
    uint64_t key = kHighestKey;
    if (index < rows.length) {
      const int64_t start = Locate<3>(rows.starts, entry / sort.padded).offsets[2];
      key = KeyOf(sort.call.input, start + index * rows.steps[2]);
      if (sort.call.is_largest) key = ~key;
    }
    EntriesOf(sort)[entry] = {key, index};
  }
}

__global__ void __launch_bounds__(kBlockSize) SortStepKernel(const SortCall sort) {
  for (int64_t pair = FirstThread(); pair < sort.count / 2; pair += ThreadCount()) {
    OrderPair(EntriesOf(sort), 0, pair, sort.padded, sort.size, sort.distance);
  }
}

// Does all steps up to `size` if that fits a tile, and otherwise the last ones of `size`.
__global__ void __launch_bounds__(kBlockSize) SortTilesKernel(const SortCall sort) {
  __shared__ Entry tile[kSortTile];
  const int thread = ThreadInBlock();
  for (int64_t base = FirstBlock() * kSortTile; base < sort.count;
       base += BlockCount() * kSortTile) {
    const int64_t held = Smaller<int64_t>(kSortTile, sort.count - base);
    for (int index = thread; index < held; index += kBlockSize) {
      tile[index] = EntriesOf(sort)[base + index];
    }
    __syncthreads();
    for (int64_t size = sort.size <= kSortTile ? 2 : sort.size; size <= sort.size; size *= 2) {
      for (int64_t distance = Smaller<int64_t>(size, kSortTile) / 2; distance > 0; distance /= 2) {
        if (thread < held / 2) OrderPair(tile, base, thread, sort.padded, size, distance);
        __syncthreads();
      }
    }
    for (int index = thread; index < held; index += kBlockSize) {
      EntriesOf(sort)[base + index] = tile[index];
    }
    __syncthreads();
  }
}

template <typename Word>
__global__ void __launch_bounds__(kBlockSize) TakeFirstKernel(const SortCall sort) {
  const TopKCall& call = sort.call;
  const Rows& rows = call.rows;
  for (int64_t at = FirstThread(); at < rows.starts.count * call.k; at += ThreadCount()) {
    const int64_t rank = at % call.k;
    const Place<3> start = Locate<3>(rows.starts, at / call.k);
    const int64_t index = EntriesOf(sort)[at / call.k * sort.padded + rank].index;
    static_cast<Word*>(call.values.data)[start.offsets[0] + rank * rows.steps[0]] =
        static_cast<const Word*>(call.input.data)[start.offsets[2] + index * rows.steps[2]];
    call.indices[start.offsets[1] + rank * rows.steps[1]] = index;
  }
}

}  // namespace

void LaunchArgExtreme(const ArgExtremeCall& call, void* stream) {
  Launch("the launch of the arg_extreme kernel", ArgExtremeKernel, call.rows.starts.count,
         kBlockSize, call, stream);
}

size_t TopKWorkspaceBytes(const Rows& rows) {
  return rows.starts.count * PaddedLength(rows.length) * sizeof(Entry);
}

void LaunchTopK(const TopKCall& call, void* stream) {
  const int64_t padded = PaddedLength(call.rows.length);
  SortCall sort{call, padded, call.rows.starts.count * padded, 0, 0};
  const auto launch = [&](void (*kernel)(SortCall), int64_t blocks) {
    Launch("the launch of the sorting kernel", kernel, blocks, kBlockSize, sort, stream);
  };
  launch(FillEntriesKernel, BlocksFor(sort.count));
  for (sort.size = std::min<int64_t>(padded, kSortTile); sort.size <= padded; sort.size *= 2) {
    for (sort.distance = sort.size / 2; sort.distance >= kSortTile; sort.distance /= 2) {
      launch(SortStepKernel, BlocksFor(sort.count / 2));
    }
    launch(SortTilesKernel, BlocksFor(sort.count, kSortTile));
  }
  WithWordType(call.input.type, [&](auto word) {
    launch(TakeFirstKernel<decltype(word)>, BlocksFor(call.rows.starts.count * call.k));
  });
}

}  // namespace infini::cuda
