// A block takes one token, the query heads that share a key head, and a split of the keys, with an
// online softmax. So it reads each key and value once, and neighbouring threads read neighbouring
// packs of them.
#include "kernels/cuda/device/serving.cuh"

namespace infini::cuda {
namespace {

constexpr int kPagedThreads = 128;  // And the keys of a tile.
constexpr int kHeadsAtOnce = 8;
// A split leaves its largest score and the total of its weights, which is -1 if it had no keys.
// Then come its weighted sums.
constexpr int kPartialHeader = 2;

struct PagedLaunch {
  PagedCall call;
  int64_t splits;
  int64_t parts;    // Of a group of query heads.
  int key_threads;  // These powers of two say how many threads share a row.
  int value_threads;
};

struct KeyRange {
  int64_t begin;
  int64_t end;
};

struct PagedSequence {
  int64_t index;
  int64_t first_token;
  int64_t queries;
  KeyRange keys;

  INFINI_DEVICE int64_t PositionOf(int64_t query) const { return keys.end - queries + query; }
};

INFINI_DEVICE PagedSequence SequenceAt(const PagedCall& call, int64_t index) {
  const KeyRange keys{call.begins.data != nullptr ? Read<int64_t>(call.begins, index) : 0,
                      Read<int64_t>(call.ends, index)};
  const int64_t each = call.tokens / call.sequences;
  if (call.starts.data == nullptr) return {index, index * each, each, keys};
  const auto first = Read<int64_t>(call.starts, index);
  return {index, first, Read<int64_t>(call.starts, index + 1) - first, keys};
}

// It is the number of sequences for padding.
INFINI_DEVICE int64_t SequenceOfToken(const PagedCall& call, int64_t token) {
  if (call.starts.data == nullptr) return token / (call.tokens / call.sequences);
  int64_t low = 0;
  for (int64_t high = call.sequences; low < high;) {
    const int64_t middle = (low + high) / 2;
    if (Read<int64_t>(call.starts, middle + 1) > token) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

INFINI_DEVICE KeyRange KeysSeen(const PagedCall& call, const PagedSequence& sequence, int64_t first,
                                int64_t last) {
  const int64_t begin = Maximum(sequence.PositionOf(first) - call.left, sequence.keys.begin);
  const int64_t end = Smaller(sequence.PositionOf(last) + call.right + 1, sequence.keys.end);
  return {begin, Maximum(begin, end)};
}

__global__ void __launch_bounds__(kBlockSize) PagedCheckKernel(const PagedCall call) {
  Checker checker(call.error_flag);
  checker.RequireStarts(call.starts, call.sequences, call.tokens, PagedFault::kStart);
  if (!checker.Conclude(call.workspace)) return;
  const int lane = ThreadInBlock() % kWarpSize;
  for (int64_t index = ThreadInBlock() / kWarpSize; index < call.sequences;
       index += kBlockSize / kWarpSize) {
    const PagedSequence sequence = SequenceAt(call, index);
    const int64_t begin = sequence.keys.begin;
    const int64_t end = sequence.keys.end;
    const bool holds_queries = !call.keys_hold_queries || end == 0 || end >= sequence.queries;
    const bool has_sound_lengths =
        checker.Require(end >= 0 && end <= call.most_keys, PagedFault::kEnd, end, call.most_keys) &&
        checker.Require(begin >= 0 && begin <= end, PagedFault::kBegin, begin, end) &&
        checker.Require(holds_queries, PagedFault::kFewKeys, end, sequence.queries);
    if (!has_sound_lengths || sequence.queries == 0 || call.tables.data == nullptr) continue;
    const KeyRange seen = KeysSeen(call, sequence, 0, sequence.queries - 1);
    const int64_t size = call.block_size.value;
    for (int64_t entry = seen.begin / size + lane; seen.begin < seen.end && entry * size < seen.end;
         entry += kWarpSize) {
      const auto block = Read<int64_t>(call.tables, index, entry);
      checker.Require(block >= 0 && block < call.blocks, PagedFault::kBlock, block,
                      call.blocks - 1);
    }
  }
  checker.Conclude(call.workspace);
}

INFINI_DEVICE float* PartialOf(const PagedLaunch& launch, int64_t row, int64_t split) {
  auto* partials =
      reinterpret_cast<float*>(static_cast<char*>(launch.call.workspace) + kVerdictBytes);
  return partials + (row * launch.splits + split) * (kPartialHeader + launch.call.value_size);
}

struct PagedTask {
  int64_t token;
  int64_t sequence;
  int64_t key_head;
  int64_t first_head;
  int heads;
  int64_t split;
  int64_t position;
  KeyRange keys;
};

INFINI_DEVICE PagedTask TaskOf(const PagedLaunch& launch, int64_t block) {
  const PagedCall& call = launch.call;
  const int64_t group = call.heads / call.key_heads;
  PagedTask task{};
  task.split = block % launch.splits;
  block /= launch.splits;
  const int64_t first = block % launch.parts * kHeadsAtOnce;
  task.key_head = block / launch.parts % call.key_heads;
  task.token = block / launch.parts / call.key_heads;
  task.first_head = task.key_head * group + first;
  task.heads = static_cast<int>(Smaller<int64_t>(kHeadsAtOnce, group - first));
  task.sequence = SequenceOfToken(call, task.token);
  if (task.sequence == call.sequences) return task;
  const PagedSequence sequence = SequenceAt(call, task.sequence);
  const int64_t query = task.token - sequence.first_token;
  const KeyRange seen = KeysSeen(call, sequence, query, query);
  const int64_t share =
      BlocksFor(BlocksFor(seen.end - seen.begin, kPagedThreads), launch.splits) * kPagedThreads;
  task.position = sequence.PositionOf(query);
  task.keys.begin = Smaller(seen.begin + task.split * share, seen.end);
  task.keys.end = Smaller(task.keys.begin + share, seen.end);
  return task;
}

struct PagedTile {
  float queries[kHeadsAtOnce][PagedCall::kMostKeySize];
  float weights[kHeadsAtOnce][kPagedThreads];  // First the scores.
  int64_t key_offsets[kPagedThreads];
  int64_t value_offsets[kPagedThreads];
};

INFINI_DEVICE void LocateKey(const PagedCall& call, const PagedTask& task, int64_t position,
                             PagedTile& tile) {
  const int64_t row = TakeRemainder(position, call.block_size);
  const int64_t block = call.tables.data != nullptr
                            ? Read<int64_t>(call.tables, task.sequence, position)
                            : task.sequence;
  tile.key_offsets[ThreadInBlock()] = OffsetIn(call.key, block, row, task.key_head);
  tile.value_offsets[ThreadInBlock()] = OffsetIn(call.value, block, row, task.key_head);
}

template <typename T>
INFINI_DEVICE void ScoreTile(const PagedLaunch& launch, int heads, int count, PagedTile& tile) {
  constexpr int kLanes = kLanesOf<T>;
  const PagedCall& call = launch.call;
  const int lane = ThreadInBlock() % launch.key_threads;
  for (int first = 0; first < count; first += kPagedThreads / launch.key_threads) {
    const int key = first + ThreadInBlock() / launch.key_threads;
    float sums[kHeadsAtOnce] = {};
    for (int column = lane * kLanes; key < count && column < call.key_size;
         column += launch.key_threads * kLanes) {
      const int length = Smaller(kLanes, call.key_size - column);
      const auto pack = WidenPack(
          LoadPack<T>({call.key.data, call.key.type}, tile.key_offsets[key] + column, 1, length));
#pragma unroll
      for (int head = 0; head < kHeadsAtOnce; ++head) {
#pragma unroll
        for (int i = 0; i < kLanes; ++i) {
          if (head < heads && i < length)
            sums[head] += pack.lanes[i] * tile.queries[head][column + i];
        }
      }
    }
#pragma unroll
    for (int head = 0; head < kHeadsAtOnce; ++head) {
      if (head >= heads) continue;
      const float score = AcrossWarp(sums[head], Sum{}, launch.key_threads);
      if (lane == 0 && key < count) tile.weights[head][key] = score;
    }
  }
}

INFINI_DEVICE float BiasedScore(const PagedCall& call, const PagedTask& task, int head,
                                int64_t position, float score) {
  if (call.softcap != 0) score = call.softcap * tanhf(score / call.softcap);
  if (call.slopes.data == nullptr) return score;
  return score - Read(call.slopes, task.sequence, task.first_head + head) *
                     fabsf(static_cast<float>(position - task.position));
}

// One thread's part of the online softmax of a task's heads.
template <typename T>
class PagedSums {
 public:
  INFINI_DEVICE PagedSums(const PagedLaunch& launch, const PagedTask& task)
      : launch_(launch), task_(task) {
#pragma unroll
    for (float& each : largest_) {
      each = kLowest<float>;
    }
  }

  // Turns the tile's scores into weights.
  INFINI_DEVICE void Weigh(PagedTile& tile, int64_t first, int count) {
    const int thread = ThreadInBlock();
#pragma unroll
    for (int head = 0; head < kHeadsAtOnce; ++head) {
      if (head >= task_.heads) continue;
      const float score = thread < count ? BiasedScore(launch_.call, task_, head, first + thread,
                                                       tile.weights[head][thread])
                                         : -INFINITY;
      const float before = largest_[head];
      largest_[head] = fmaxf(before, AcrossBlock(score, Largest{}));
      const float factor = expf(before - largest_[head]);
      tile.weights[head][thread] = expf(score - largest_[head]);
      totals_[head] = totals_[head] * factor + tile.weights[head][thread];
#pragma unroll
      for (float& sum : sums_[head]) {
        sum *= factor;
      }
    }
  }

  INFINI_DEVICE void AddValues(const PagedTile& tile, int count) {
    const PagedCall& call = launch_.call;
    const int column = ThreadInBlock() % launch_.value_threads * kLanes;
    const int length = Smaller(kLanes, call.value_size - column);
    for (int key = ThreadInBlock() / launch_.value_threads; length > 0 && key < count;
         key += kPagedThreads / launch_.value_threads) {
      const auto pack = WidenPack(LoadPack<T>({call.value.data, call.value.type},
                                              tile.value_offsets[key] + column, 1, length));
#pragma unroll
      for (int head = 0; head < kHeadsAtOnce; ++head) {
#pragma unroll
        for (int i = 0; i < kLanes; ++i) {
          if (head < task_.heads) sums_[head][i] += tile.weights[head][key] * pack.lanes[i];
        }
      }
    }
  }

  INFINI_DEVICE void WritePartials() const {
    __shared__ float shares[kPagedThreads][kLanes];
    const PagedCall& call = launch_.call;
    const int thread = ThreadInBlock();
#pragma unroll
    for (int head = 0; head < kHeadsAtOnce; ++head) {
      if (head >= task_.heads) continue;
#pragma unroll
      for (int i = 0; i < kLanes; ++i) {
        shares[thread][i] = sums_[head][i];
      }
      const float total = AcrossBlock(totals_[head], Sum{});
      float* partial =
          PartialOf(launch_, task_.token * call.heads + task_.first_head + head, task_.split);
      if (thread == 0) {
        partial[0] = largest_[head];
        partial[1] = task_.keys.begin < task_.keys.end ? total : -1;
      }
      for (int own = thread; own < call.value_size; own += kPagedThreads) {
        float sum = 0;
        for (int other = own / kLanes; other < kPagedThreads; other += launch_.value_threads) {
          sum += shares[other][own % kLanes];
        }
        partial[kPartialHeader + own] = sum;
      }
      __syncthreads();
    }
  }

 private:
  static constexpr int kLanes = kLanesOf<T>;

  const PagedLaunch& launch_;
  const PagedTask& task_;
  float largest_[kHeadsAtOnce];
  float totals_[kHeadsAtOnce] = {};  // Of this thread's keys.
  float sums_[kHeadsAtOnce][kLanes] = {};
};

template <typename T>
__global__ void __launch_bounds__(kPagedThreads) PagedSplitKernel(const PagedLaunch launch) {
  __shared__ PagedTile tile;
  const PagedCall& call = launch.call;
  if (!IsSound(call.workspace)) return;
  const int thread = ThreadInBlock();
  const int64_t blocks = call.tokens * call.key_heads * launch.parts * launch.splits;
  for (int64_t block = FirstBlock(); block < blocks; block += BlockCount()) {
    const PagedTask task = TaskOf(launch, block);
    for (int i = thread; i < task.heads * call.key_size; i += kPagedThreads) {
      const int head = i / call.key_size;
      tile.queries[head][i % call.key_size] =
          call.scale * Read(call.query, task.token, task.first_head + head, i % call.key_size);
    }
    PagedSums<T> sums(launch, task);
    for (int64_t first = task.keys.begin; first < task.keys.end; first += kPagedThreads) {
      const auto count = static_cast<int>(Smaller<int64_t>(kPagedThreads, task.keys.end - first));
      if (thread < count) LocateKey(call, task, first + thread, tile);
      __syncthreads();
      ScoreTile<T>(launch, task.heads, count, tile);
      __syncthreads();
      sums.Weigh(tile, first, count);
      __syncthreads();
      sums.AddValues(tile, count);
      __syncthreads();
    }
    sums.WritePartials();
  }
}

__global__ void __launch_bounds__(kBlockSize) PagedMergeKernel(const PagedLaunch launch) {
  const PagedCall& call = launch.call;
  if (!IsSound(call.workspace)) return;
  const int64_t width = Maximum(call.value_size, 1);
  for (int64_t index = FirstThread(); index < call.tokens * call.heads * width;
       index += ThreadCount()) {
    const int64_t row = index / width;
    const int64_t column = index % width;
    float largest = kLowest<float>;
    for (int64_t split = 0; split < launch.splits; ++split) {
      largest = fmaxf(largest, PartialOf(launch, row, split)[0]);
    }
    float total = 0;
    float sum = 0;
    for (int64_t split = 0; split < launch.splits; ++split) {
      const float* partial = PartialOf(launch, row, split);
      if (partial[1] == -1) break;
      const float factor = expf(partial[0] - largest);
      total += factor * partial[1];
      if (column < call.value_size) sum += factor * partial[kPartialHeader + column];
    }
    const bool has_keys = PartialOf(launch, row, 0)[1] != -1;
    const int64_t token = row / call.heads;
    if (column < call.value_size)
      Write(has_keys ? sum / total : 0.0F, call.output, token, row % call.heads, column);
    if (column == 0)
      Write(has_keys ? largest + logf(total) : INFINITY, call.log_sums, token, row % call.heads);
  }
}

PagedLaunch LaunchOf(const PagedCall& call) {
  // Few tokens would leave most of the device idle, so their keys are split.
  constexpr int64_t kWantedBlocks = 512;
  const int64_t parts = BlocksFor(call.heads / call.key_heads, kHeadsAtOnce);
  const int64_t splits = std::min(kWantedBlocks / (call.tokens * call.key_heads * parts),
                                  call.most_keys / kPagedThreads);
  const int lanes = LanesOf(call.key.type);
  return {call, std::max<int64_t>(splits, 1), parts,
          PowerOfTwoFor(BlocksFor(call.key_size, lanes), kWarpSize),
          PowerOfTwoFor(BlocksFor(call.value_size, lanes), kPagedThreads)};
}

__global__ void __launch_bounds__(kBlockSize) SlotCheckKernel(const CacheWriteCall call) {
  Checker checker(call.error_flag);
  for (int64_t token = ThreadInBlock(); token < call.tokens; token += kBlockSize) {
    const auto slot = Read<int64_t>(call.slots, token);
    checker.Require(slot < call.slot_count, 0, slot, call.slot_count - 1);
  }
  checker.Conclude(call.workspace);
}

template <typename Word>
__global__ void __launch_bounds__(kBlockSize) CacheWriteKernel(const CacheWriteCall call) {
  if (!IsSound(call.workspace)) return;
  for (int64_t index = FirstThread(); index < call.tokens * call.entry.count;
       index += ThreadCount()) {
    const int64_t token = index / call.entry.count;
    auto block = Read<int64_t>(call.slots, token);
    if (block < 0) continue;
    const int64_t row = TakeRemainder(block, call.block_size);
    const Place<2> place = Locate<2>(call.entry, index % call.entry.count);
    const auto pack = LoadPack<Word>({call.entries.data, call.entries.type},
                                     OffsetIn(call.entries, token) + place.offsets[1],
                                     call.entry.steps[1], place.count);
    StorePack(Target{call.cache.data, call.cache.type},
              OffsetIn(call.cache, block, row) + place.offsets[0], call.entry.steps[0], place.count,
              pack);
  }
}

}  // namespace

size_t PagedWorkspaceBytes(const PagedCall& call) {
  return kVerdictBytes + call.tokens * call.heads * LaunchOf(call).splits *
                             (kPartialHeader + call.value_size) * sizeof(float);
}

void LaunchPagedAttention(const PagedCall& call, void* stream) {
  constexpr const char* kName = "the launch of paged attention";
  const PagedLaunch launch = LaunchOf(call);
  Launch(kName, PagedCheckKernel, 1, kBlockSize, call, stream);
  WithTunedType(call.key.type, [&](auto type) {
    Launch(kName, PagedSplitKernel<decltype(type)>,
           call.tokens * call.key_heads * launch.parts * launch.splits, kPagedThreads, launch,
           stream);
  });
  Launch(kName, PagedMergeKernel,
         BlocksFor(call.tokens * call.heads * std::max(call.value_size, 1)), kBlockSize, launch,
         stream);
}

void LaunchCacheWrite(const CacheWriteCall& call, void* stream) {
  constexpr const char* kName = "the launch of the write to a cache";
  Launch(kName, SlotCheckKernel, 1, kBlockSize, call, stream);
  WithWordType(call.cache.type, [&](auto word) {
    Launch(kName, CacheWriteKernel<decltype(word)>, BlocksFor(call.tokens * call.entry.count),
           kBlockSize, call, stream);
  });
}

}  // namespace infini::cuda
