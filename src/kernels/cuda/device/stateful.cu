// The layers that carry a state along each sequence.
#include "kernels/cuda/device/serving.cuh"

namespace infini::cuda {
namespace {

struct StateSequence {
  int64_t batch;
  int64_t begin;
  int64_t end;
  int64_t source;
  int64_t target;
};

INFINI_DEVICE int64_t IndexAt(const Strided& indices, int64_t index) {
  return indices.data != nullptr ? Read<int64_t>(indices, index) : index;
}

INFINI_DEVICE StateSequence SequenceAt(const StatefulCall& call, int64_t index) {
  const int64_t source = IndexAt(call.sources, index);
  const int64_t target = IndexAt(call.targets, index);
  if (call.starts.data == nullptr) return {index, 0, call.length, source, target};
  return {0, IndexAt(call.starts, index), IndexAt(call.starts, index + 1), source, target};
}

// It also writes the zeros of the padding.
__global__ void __launch_bounds__(kBlockSize) StateCheckKernel(const StatefulCall call) {
  Checker checker(call.error_flag);
  checker.RequireStarts(call.starts, call.sequences, call.length, StateFault::kStart);
  const bool has_targets = call.targets.data != nullptr;
  const bool may_collide =
      has_targets || (call.sources.data != nullptr && call.states.data == call.final_states.data);
  for (int64_t index = ThreadInBlock(); index < call.sequences; index += kBlockSize) {
    const StateSequence own = SequenceAt(call, index);
    const auto is_in_pool = [&](int64_t state) { return state >= 0 && state < call.pool; };
    const bool is_in_range =
        checker.Require(is_in_pool(own.source), StateFault::kSource, own.source, call.pool - 1) &&
        checker.Require(!has_targets || is_in_pool(own.target), StateFault::kTarget, own.target,
                        call.pool - 1);
    for (int64_t other = 0; is_in_range && may_collide && other < call.sequences; ++other) {
      const bool is_shared =
          IndexAt(call.sources, other) == own.target || IndexAt(call.targets, other) == own.target;
      checker.Require(other == index || !is_shared, StateFault::kSharedTarget, own.target, 0);
    }
  }
  if (!checker.Conclude(call.workspace) || call.starts.data == nullptr) return;
  const int64_t width = call.rows * call.columns;
  for (int64_t index = IndexAt(call.starts, call.sequences) * width + ThreadInBlock();
       index < call.length * width; index += kBlockSize) {
    Write(0.0F, call.output, 0, index / width, index % width / call.columns, index % call.columns);
  }
}

// A thread takes one channel of one sequence.
__global__ void __launch_bounds__(kBlockSize) CausalConvKernel(const CausalConvCall call) {
  const StatefulCall& layer = call.layer;
  if (!IsSound(layer.workspace)) return;
  const int64_t kept = call.taps - 1;
  for (int64_t index = FirstThread(); index < layer.sequences * layer.rows;
       index += ThreadCount()) {
    const StateSequence sequence = SequenceAt(layer, index / layer.rows);
    const int64_t channel = index % layer.rows;
    const auto input_at = [&](int64_t token) {
      return token >= sequence.begin
                 ? Read(layer.input, sequence.batch, token, channel)
                 : Read(layer.states, sequence.source, channel, token - sequence.begin + kept);
    };
    for (int64_t token = sequence.begin; token < sequence.end; ++token) {
      float sum = call.bias.data != nullptr ? Read(call.bias, channel) : 0;
      for (int64_t tap = 0; tap <= kept; ++tap) {
        sum += Read(call.weight, channel, tap) * input_at(token - kept + tap);
      }
      Write(sum, layer.output, sequence.batch, token, channel);
    }
    for (int64_t tap = 0; tap < kept; ++tap) {
      Write(input_at(sequence.end - kept + tap), layer.final_states, sequence.target, channel, tap);
    }
  }
}

using LaneShare = Pack<float, DeltaRuleCall::kMostSize / kWarpSize>;

// Of a vector along the last axis.
INFINI_DEVICE LaneShare ShareOf(const Strided& x, int size, int64_t a, int64_t b, int64_t c) {
  LaneShare share;
  int column = ThreadInBlock() % kWarpSize;
#pragma unroll
  for (float& element : share.lanes) {
    element = column < size ? Read(x, a, b, c, column) : 0;
    column += kWarpSize;
  }
  return share;
}

INFINI_DEVICE float ProductOf(const LaneShare& a, const LaneShare& b) {
  const LaneShare terms = EachLane([](float x, float y) { return x * y; }, a, b);
  float sum = 0;
#pragma unroll
  for (const float term : terms.lanes) {
    sum += term;
  }
  return AcrossWarp(sum, Sum{});
}

// The rows of a state do not meet, so a warp keeps one in its registers.
__global__ void __launch_bounds__(kBlockSize) DeltaRuleKernel(const DeltaRuleCall call) {
  const StatefulCall& layer = call.layer;
  if (!IsSound(layer.workspace)) return;
  const int lane = ThreadInBlock() % kWarpSize;
  const float scale = 1 / sqrtf(static_cast<float>(Maximum(call.size, 1)));
  const auto factor_of = [&](const LaneShare& x) {
    return call.normalizes ? 1 / sqrtf(ProductOf(x, x) + call.epsilon) : 1;
  };
  for (int64_t index = FirstThread() / kWarpSize;
       index < layer.sequences * layer.rows * layer.columns; index += ThreadCount() / kWarpSize) {
    const int64_t row = index % layer.columns;
    const int64_t head = index / layer.columns % layer.rows;
    const StateSequence sequence = SequenceAt(layer, index / layer.columns / layer.rows);
    LaneShare state = ShareOf(layer.states, call.size, sequence.source, head, row);
    for (int64_t token = sequence.begin; token < sequence.end; ++token) {
      const LaneShare query =
          ShareOf(call.query, call.size, sequence.batch, token, head / call.group);
      const LaneShare key = ShareOf(call.key, call.size, sequence.batch, token, head / call.group);
      const float key_factor = factor_of(key);
      const float decay = expf(Read(call.decay, sequence.batch, token, head));
      const float error = Read(layer.input, sequence.batch, token, head, row) -
                          decay * key_factor * ProductOf(state, key);
      const float step = Read(call.beta, sequence.batch, token, head) * error * key_factor;
      state = EachLane([&](float old, float k) { return old * decay + step * k; }, state, key);
      const float query_factor = scale * factor_of(query);
      const float output = query_factor * ProductOf(state, query);
      if (lane == 0) Write(output, layer.output, sequence.batch, token, head, row);
    }
    int column = lane;
#pragma unroll
    for (const float element : state.lanes) {
      if (column < call.size)
        Write(element, layer.final_states, sequence.target, head, row, column);
      column += kWarpSize;
    }
  }
}

}  // namespace

void LaunchCausalConv(const CausalConvCall& call, void* stream) {
  constexpr const char* kName = "the launch of the causal convolution";
  Launch(kName, StateCheckKernel, 1, kBlockSize, call.layer, stream);
  Launch(kName, CausalConvKernel, BlocksFor(call.layer.sequences * call.layer.rows), kBlockSize,
         call, stream);
}

void LaunchDeltaRule(const DeltaRuleCall& call, void* stream) {
  constexpr const char* kName = "the launch of the delta rule";
  const StatefulCall& layer = call.layer;
  Launch(kName, StateCheckKernel, 1, kBlockSize, layer, stream);
  Launch(kName, DeltaRuleKernel,
         BlocksFor(layer.sequences * layer.rows * layer.columns, kBlockSize / kWarpSize),
         kBlockSize, call, stream);
}

}  // namespace infini::cuda
