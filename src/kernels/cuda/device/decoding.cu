#include "kernels/cuda/device/decoding.h"

#include "kernels/cuda/device/elements.cuh"
#include "kernels/cuda/device/masks.cuh"

namespace infini::cuda {
namespace {

// A block has a thread for each key of its split.
constexpr int kSplitKeys = 128;
// A split leaves its largest score and the sum of its weights, and then the weighted mean of its
// values. Their weighted sum could overflow.
constexpr int kSplitHeader = 2;

// A row is one query of one head. A block reads its keys and values once for so many of those.
constexpr int kRowsAtOnce = 8;

struct SplitCall {
  DecodingCall call;
  int64_t splits;
  int64_t parts;    // Of the rows that share their keys.
  int key_threads;  // These powers of two say how many threads share a key, or a value.
  int value_threads;
};

// What one block works on. The offsets are those of its first key.
struct Split {
  int64_t index;
  int64_t first_row;
  int rows;
  int keys;
  int64_t key;
  int64_t value;
};

struct SplitTile {
  int64_t queries[kRowsAtOnce];  // Offsets, as are the next.
  int64_t masks[kRowsAtOnce];
  int visible[kRowsAtOnce];                // Of the split's keys.
  float weights[kRowsAtOnce][kSplitKeys];  // First the products.
};

INFINI_DEVICE int64_t VisibleKeys(const DecodingCall& call, int64_t query) {
  return call.is_causal ? call.keys - call.queries + query + 1 : call.keys;
}

INFINI_DEVICE Split SplitOf(const SplitCall& given, int64_t block) {
  const DecodingCall& call = given.call;
  const int64_t first_key = block % given.splits * kSplitKeys;
  const int64_t first_row = block / given.splits % given.parts * kRowsAtOnce;
  const int64_t first_head = block / given.splits / given.parts * call.group;
  const Place<4> head = Locate<4>(call.heads, first_head);
  return {block % given.splits,
          first_head * call.queries + first_row,
          static_cast<int>(Smaller<int64_t>(kRowsAtOnce, call.group * call.queries - first_row)),
          static_cast<int>(Smaller<int64_t>(kSplitKeys, call.keys - first_key)),
          head.offsets[1] + first_key * call.key_steps.row,
          head.offsets[2] + first_key * call.value_steps.row};
}

INFINI_DEVICE void LocateRow(const DecodingCall& call, const Split& split, int row,
                             SplitTile& tile) {
  const int64_t first_key = split.index * kSplitKeys;
  const int64_t query = (split.first_row + row) % call.queries;
  const Place<4> head = Locate<4>(call.heads, (split.first_row + row) / call.queries);
  tile.queries[row] = head.offsets[0] + query * call.query_steps.row;
  tile.masks[row] =
      head.offsets[3] + query * call.mask_steps.row + first_key * call.mask_steps.column;
  tile.visible[row] =
      static_cast<int>(Smaller<int64_t>(split.keys, VisibleKeys(call, query) - first_key));
}

INFINI_DEVICE float* ResultOf(const SplitCall& given, const Split& split, int row) {
  return given.call.workspace + ((split.first_row + row) * given.splits + split.index) *
                                    (kSplitHeader + given.call.value_size);
}

// Neighbouring threads read neighbouring packs of a key.
template <typename T>
INFINI_DEVICE void MultiplyKeys(const SplitCall& given, const Split& split, SplitTile& tile) {
  constexpr int kLanes = kLanesOf<T>;
  const DecodingCall& call = given.call;
  const int lane = ThreadInBlock() % given.key_threads;
  const int64_t query_step = call.query_steps.column;
  const int64_t key_step = call.key_steps.column;
  for (int first = 0; first < split.keys; first += kSplitKeys / given.key_threads) {
    const int key = first + ThreadInBlock() / given.key_threads;
    float sums[kRowsAtOnce] = {};
    for (int64_t column = int64_t{lane} * kLanes; key < split.keys && column < call.key_size;
         column += int64_t{given.key_threads} * kLanes) {
      const auto count = static_cast<int>(Smaller<int64_t>(kLanes, call.key_size - column));
      const auto keys = WidenPack(LoadPack<T>(
          call.key, split.key + key * call.key_steps.row + column * key_step, key_step, count));
#pragma unroll
      for (int row = 0; row < kRowsAtOnce; ++row) {
        if (row >= split.rows) continue;
        const auto queries = WidenPack(
            LoadPack<T>(call.query, tile.queries[row] + column * query_step, query_step, count));
#pragma unroll
        for (int i = 0; i < kLanes; ++i) {
          if (i < count) sums[row] += queries.lanes[i] * call.query_factor * keys.lanes[i];
        }
      }
    }
#pragma unroll
    for (int row = 0; row < kRowsAtOnce; ++row) {
      if (row >= split.rows) continue;
      const float sum = AcrossWarp(sums[row], Sum{}, given.key_threads);
      if (lane == 0 && key < split.keys) tile.weights[row][key] = sum;
    }
  }
}

// Of this thread's key, or -infinity if it has none.
INFINI_DEVICE float ScoreOf(const DecodingCall& call, const SplitTile& tile, int row) {
  const int thread = ThreadInBlock();
  if (thread >= tile.visible[row]) return -INFINITY;
  const float score = tile.weights[row][thread] * call.scale;
  if (call.mask.data == nullptr) return score;
  const auto mask = LoadAs<float>(call.mask, tile.masks[row] + thread * call.mask_steps.column);
  if (call.mask.type != DataType::kBool) return score + mask;
  return mask != 0 ? score : -INFINITY;
}

INFINI_DEVICE void WeighKeys(const SplitCall& given, const Split& split, SplitTile& tile) {
  for (int row = 0; row < split.rows; ++row) {
    const float score = ScoreOf(given.call, tile, row);
    const float largest = AcrossBlock(score, Largest{});
    const float weight = expf(score - (largest == -INFINITY ? 0 : largest));
    const float sum = AcrossBlock(weight, Sum{});
    tile.weights[row][ThreadInBlock()] = sum == 0 ? 0 : weight / sum;
    if (ThreadInBlock() == 0) {
      ResultOf(given, split, row)[0] = largest;
      ResultOf(given, split, row)[1] = sum;
    }
  }
}

// For as many columns from `first` on as the threads of one value have lanes.
template <typename T>
INFINI_DEVICE void SumValues(const SplitCall& given, const Split& split, const SplitTile& tile,
                             int64_t first) {
  constexpr int kLanes = kLanesOf<T>;
  __shared__ float shares[kSplitKeys][kLanes];
  const DecodingCall& call = given.call;
  const int thread = ThreadInBlock();
  const int64_t step = call.value_steps.column;
  const int64_t column = first + int64_t{thread % given.value_threads} * kLanes;
  const auto count = static_cast<int>(Smaller<int64_t>(kLanes, call.value_size - column));
  float sums[kRowsAtOnce][kLanes] = {};
  for (int key = thread / given.value_threads; count > 0 && key < split.keys;
       key += kSplitKeys / given.value_threads) {
    const auto values = WidenPack(LoadPack<T>(
        call.value, split.value + key * call.value_steps.row + column * step, step, count));
#pragma unroll
    for (int row = 0; row < kRowsAtOnce; ++row) {
      if (row >= split.rows || key >= tile.visible[row]) continue;
#pragma unroll
      for (int i = 0; i < kLanes; ++i) {
        sums[row][i] += tile.weights[row][key] * values.lanes[i];
      }
    }
  }
#pragma unroll
  for (int row = 0; row < kRowsAtOnce; ++row) {
    if (row >= split.rows) continue;
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      shares[thread][i] = sums[row][i];
    }
    __syncthreads();
    for (int own = thread; own < given.value_threads * kLanes && first + own < call.value_size;
         own += kSplitKeys) {
      float total = 0;
      for (int other = own / kLanes; other < kSplitKeys; other += given.value_threads) {
        total += shares[other][own % kLanes];
      }
      ResultOf(given, split, row)[kSplitHeader + first + own] = total;
    }
    __syncthreads();
  }
}

__host__ __device__ int64_t SplitBlocks(const SplitCall& given) {
  return given.call.heads.count / given.call.group * given.parts * given.splits;
}

template <typename T>
__global__ void __launch_bounds__(kSplitKeys) SplitKernel(const SplitCall given) {
  __shared__ SplitTile tile;
  for (int64_t block = FirstBlock(); block < SplitBlocks(given); block += BlockCount()) {
    const Split split = SplitOf(given, block);
    if (ThreadInBlock() < split.rows) LocateRow(given.call, split, ThreadInBlock(), tile);
    __syncthreads();
    MultiplyKeys<T>(given, split, tile);
    __syncthreads();
    WeighKeys(given, split, tile);
    __syncthreads();
    for (int64_t first = 0; first < given.call.value_size;
         first += int64_t{given.value_threads} * kLanesOf<T>) {
      SumValues<T>(given, split, tile, first);
    }
  }
}

// For a row whose softmax is NaN.
INFINI_DEVICE bool GivesZeros(const DecodingCall& call, int64_t row) {
  if (call.drops_nan || !call.zeroes_masked_rows) return call.drops_nan;
  const int64_t query = row % call.queries;
  const int64_t head = Locate<4>(call.heads, row / call.queries).offsets[3];
  return HidesAllKeys(call.mask, head + query * call.mask_steps.row, call.mask_steps.column,
                      VisibleKeys(call, query));
}

__global__ void __launch_bounds__(kBlockSize) MergeKernel(const SplitCall given) {
  const DecodingCall& call = given.call;
  const int64_t pitch = kSplitHeader + call.value_size;
  const int64_t count = call.heads.count * call.queries * call.value_size;
  for (int64_t index = FirstThread(); index < count; index += ThreadCount()) {
    const int64_t row = index / call.value_size;
    const int64_t column = index % call.value_size;
    const float* results = call.workspace + row * given.splits * pitch;
    float largest = -INFINITY;
    for (int64_t split = 0; split < given.splits; ++split) {
      largest = fmaxf(largest, results[split * pitch]);
    }
    const auto weight_of = [&](int64_t split) {
      return expf(results[split * pitch] - largest) * results[split * pitch + 1];
    };
    float sum = 0;
    for (int64_t split = 0; split < given.splits; ++split) {
      sum += weight_of(split);
    }
    float total = 0;
    for (int64_t split = 0; split < given.splits; ++split) {
      total += weight_of(split) / sum * results[split * pitch + kSplitHeader + column];
    }
    const bool is_zero = IsNan(sum) && GivesZeros(call, row);
    const int64_t head = Locate<1>(call.output_heads, row / call.queries).offsets[0];
    StoreAs(call.output,
            head + row % call.queries * call.output_steps.row + column * call.output_steps.column,
            is_zero ? 0 : total);
  }
}

}  // namespace

size_t DecodingWorkspaceBytes(const DecodingCall& call) {
  return call.heads.count * call.queries * BlocksFor(call.keys, kSplitKeys) *
         (kSplitHeader + call.value_size) * sizeof(float);
}

void LaunchDecoding(const DecodingCall& call, void* stream) {
  const auto threads_for = [&](int64_t size, const DecodingCall::Steps& steps, int most) {
    // Where the keys lie transposed, neighbouring threads take neighbouring keys.
    return steps.row == 1 ? 1 : PowerOfTwoFor(BlocksFor(size, LanesOf(call.query.type)), most);
  };
  const SplitCall split{call, BlocksFor(call.keys, kSplitKeys),
                        BlocksFor(call.group * call.queries, kRowsAtOnce),
                        threads_for(call.key_size, call.key_steps, kWarpSize),
                        threads_for(call.value_size, call.value_steps, kSplitKeys)};
  constexpr const char* kName = "the launch of the decoding kernel";
  const int64_t rows = call.heads.count * call.queries;
  WithTunedType(call.query.type, [&](auto type) {
    Launch(kName, SplitKernel<decltype(type)>, SplitBlocks(split), kSplitKeys, split, stream);
  });
  Launch(kName, MergeKernel, BlocksFor(rows * call.value_size), kBlockSize, split, stream);
}

}  // namespace infini::cuda
