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

struct SplitCall {
  DecodingCall call;
  int64_t splits;
  int value_threads;  // A power of two. So many threads share a row of values.
};

// What one block works on. The offsets are those of its query's row and its first key's.
struct Split {
  int keys;
  int64_t query;
  int64_t key;
  int64_t value;
  int64_t mask;
};

INFINI_DEVICE int64_t VisibleKeys(const DecodingCall& call, int64_t query) {
  return call.is_causal ? call.keys - call.queries + query + 1 : call.keys;
}

INFINI_DEVICE Split SplitOf(const SplitCall& given, int64_t block) {
  const DecodingCall& call = given.call;
  const int64_t first = block % given.splits * kSplitKeys;
  const int64_t row = block / given.splits % call.queries;
  const Place<4> head = Locate<4>(call.heads, block / given.splits / call.queries);
  const int64_t visible = VisibleKeys(call, row);
  return {static_cast<int>(Smaller<int64_t>(kSplitKeys, Maximum<int64_t>(visible - first, 0))),
          head.offsets[0] + row * call.query_steps.row,
          head.offsets[1] + first * call.key_steps.row,
          head.offsets[2] + first * call.value_steps.row,
          head.offsets[3] + row * call.mask_steps.row + first * call.mask_steps.column};
}

// Of this thread's key, or -infinity if it has none.
template <typename T>
INFINI_DEVICE float ScoreOf(const DecodingCall& call, const Split& split) {
  constexpr int kLanes = kLanesOf<T>;
  const int thread = ThreadInBlock();
  if (thread >= split.keys) return -INFINITY;
  const int64_t key = split.key + thread * call.key_steps.row;
  float sum = 0;
#pragma unroll 4
  for (int64_t done = 0; done < call.key_size; done += kLanes) {
    const auto count = static_cast<int>(Smaller<int64_t>(kLanes, call.key_size - done));
    const int64_t query_step = call.query_steps.column;
    const int64_t key_step = call.key_steps.column;
    const auto queries =
        LoadPack<T>(call.query, split.query + done * query_step, query_step, count);
    const auto keys = LoadPack<T>(call.key, key + done * key_step, key_step, count);
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      if (lane < count)
        sum += Widen(queries.lanes[lane]) * call.query_factor * Widen(keys.lanes[lane]);
    }
  }
  const float score = sum * call.scale;
  if (call.mask.data == nullptr) return score;
  const auto mask = LoadAs<float>(call.mask, split.mask + thread * call.mask_steps.column);
  if (call.mask.type != DataType::kBool) return score + mask;
  return mask != 0 ? score : -INFINITY;
}

template <typename T>
__global__ void __launch_bounds__(kSplitKeys) SplitKernel(const SplitCall given) {
  __shared__ float weights[kSplitKeys];
  __shared__ float shares[kSplitKeys];
  const DecodingCall& call = given.call;
  const int thread = ThreadInBlock();
  const int sharers = kSplitKeys / given.value_threads;
  const int share = thread / given.value_threads;
  const int64_t blocks = call.heads.count * call.queries * given.splits;
  for (int64_t block = FirstBlock(); block < blocks; block += BlockCount()) {
    const Split split = SplitOf(given, block);
    const float score = ScoreOf<T>(call, split);
    const float largest = AcrossBlock(score, Largest{});
    const float weight = expf(score - (largest == -INFINITY ? 0 : largest));
    const float sum = AcrossBlock(weight, Sum{});
    weights[thread] = sum == 0 ? 0 : weight / sum;
    __syncthreads();
    float* result = call.workspace + block * (kSplitHeader + call.value_size);
    if (thread == 0) {
      result[0] = largest;
      result[1] = sum;
    }
    for (int64_t done = 0; done < call.value_size; done += given.value_threads) {
      const int64_t column = done + thread % given.value_threads;
      const int keys = column < call.value_size ? split.keys : 0;
      const int64_t first = split.value + column * call.value_steps.column;
      float total = 0;
#pragma unroll 8
      for (int key = share; key < keys; key += sharers) {
        total += weights[key] * LoadOne<T>(call.value, first + key * call.value_steps.row);
      }
      shares[thread] = total;
      __syncthreads();
      if (share == 0 && column < call.value_size) {
        for (int other = 1; other < sharers; ++other) {
          total += shares[thread + other * given.value_threads];
        }
        result[kSplitHeader + column] = total;
      }
      __syncthreads();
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
  SplitCall split{call, BlocksFor(call.keys, kSplitKeys), 1};
  while (split.value_threads < std::min<int64_t>(call.value_size, kSplitKeys)) {
    split.value_threads *= 2;
  }
  constexpr const char* kName = "the launch of the decoding kernel";
  const int64_t rows = call.heads.count * call.queries;
  WithTunedType(call.query.type, [&](auto type) {
    Launch(kName, SplitKernel<decltype(type)>, rows * split.splits, kSplitKeys, split, stream);
  });
  Launch(kName, MergeKernel, BlocksFor(rows * call.value_size), kBlockSize, split, stream);
}

}  // namespace infini::cuda
