#include "kernels/cuda/device/scatter.h"

#include "kernels/cuda/device/indices.cuh"

namespace infini::cuda {
namespace {

// For each block of the output, the last position that is written there.
using Claim = unsigned long long;

INFINI_DEVICE Claim& ClaimAt(const ScatterCall& call, int64_t offset) {
  TakeRemainder(offset, call.block);
  return static_cast<Claim*>(call.workspace)[offset];
}

INFINI_DEVICE bool FindTarget(const ScatterCall& call, int64_t position, int64_t& offset) {
  const Place<3> place = Locate<3>(call.positions, position);
  offset = place.offsets[0];
  return FollowIndices(call.indices, place.offsets[2], offset);
}

template <bool kClears>
__global__ void __launch_bounds__(kBlockSize) ClaimKernel(const ScatterCall call) {
  for (int64_t index = FirstThread(); index < call.positions.count; index += ThreadCount()) {
    int64_t offset = 0;
    if (!FindTarget(call, index, offset)) continue;
    if constexpr (kClears) {
      atomicExch(&ClaimAt(call, offset), Claim{0});
    } else {
      atomicMax(&ClaimAt(call, offset), static_cast<Claim>(index));
    }
  }
}

template <typename Word>
__global__ void __launch_bounds__(kBlockSize) ReplaceKernel(const ScatterCall call) {
  const int64_t count = call.positions.count * call.block.value;
  for (int64_t index = FirstThread(); index < count; index += ThreadCount()) {
    int64_t position = index;
    const int64_t element = TakeRemainder(position, call.block);
    int64_t offset = 0;
    if (FindTarget(call, position, offset) && ClaimAt(call, offset) == static_cast<Claim>(position))
      static_cast<Word*>(call.output.data)[offset + element] =
          static_cast<const Word*>(call.updates.data)[index];
  }
}

struct MergeCall {
  ScatterCall scatter;
  Divisor owners;
};

template <typename Wide>
INFINI_DEVICE Wide Merged(Merge merge, Wide old, Wide update) {
  switch (merge) {
    case Merge::kAdd: return Add(old, update);
    case Merge::kMultiply: return Multiply(old, update);
    case Merge::kMax: return Maximum(old, update);
    default: return Minimum(old, update);
  }
}

// Atomic sums would come in any order. So a thread reads all indices of its line, and applies the
// updates whose targets it owns.
template <typename T>
__global__ void __launch_bounds__(kBlockSize) MergeUpdatesKernel(const MergeCall given) {
  const ScatterCall& call = given.scatter;
  const int64_t count = call.lines.count * given.owners.value * call.block.value;
  for (int64_t index = FirstThread(); index < count; index += ThreadCount()) {
    int64_t rest = index;
    const int64_t element = TakeRemainder(rest, call.block);
    const int64_t owner = TakeRemainder(rest, given.owners);
    const Place<3> line = Locate<3>(call.lines, rest);
    for (int64_t position = 0; position < call.along_line.count; ++position) {
      const Place<3> place = Locate<3>(call.along_line, position);
      int64_t selected = 0;
      if (!FollowIndices(call.indices, line.offsets[2] + place.offsets[2], selected)) continue;
      const int64_t target = line.offsets[0] + selected + element;
      if (TakeRemainder(selected, given.owners) != owner) continue;
      const auto old = LoadOne<T>({call.output.data, call.output.type}, target);
      const auto update = LoadOne<T>(call.updates, line.offsets[1] + place.offsets[1] + element);
      StorePack(call.output, target, 1, 1,
                Pack<T, 1>{{Narrow<T>(Merged(call.merge, old, update))}});
    }
  }
}

constexpr const char* kScatterLaunch = "the launch of the scattering kernel";

void LaunchMerges(const ScatterCall& call, void* stream) {
  constexpr int64_t kWantedThreads = 1 << 15;
  const int64_t threads = call.lines.count * call.block.value;
  // Odd, since offsets are often multiples of a power of two.
  const int64_t owners = std::min(kWantedThreads / threads, call.along_line.count / 8) | 1;
  WithFastestType(call.output.type, [&](auto type) {
    Launch(kScatterLaunch, MergeUpdatesKernel<decltype(type)>, BlocksFor(threads * owners),
           kBlockSize, MergeCall{call, Divisor(owners)}, stream);
  });
}

}  // namespace

size_t ScatterWorkspaceBytes(const ScatterCall& call) {
  return call.merge == Merge::kReplace ? call.output_blocks * sizeof(Claim) : 0;
}

void LaunchScatter(const ScatterCall& call, void* stream) {
  const int64_t positions = call.positions.count;
  if (positions == 0) return;
  if (call.merge != Merge::kReplace) return LaunchMerges(call, stream);
  Launch(kScatterLaunch, ClaimKernel<true>, BlocksFor(positions), kBlockSize, call, stream);
  Launch(kScatterLaunch, ClaimKernel<false>, BlocksFor(positions), kBlockSize, call, stream);
  WithWordType(call.output.type, [&](auto word) {
    Launch(kScatterLaunch, ReplaceKernel<decltype(word)>, BlocksFor(positions * call.block.value),
           kBlockSize, call, stream);
  });
}

}  // namespace infini::cuda
