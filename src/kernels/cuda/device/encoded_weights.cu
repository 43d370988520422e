#include "kernels/cuda/device/encoded_weights.h"

#include "kernels/cuda/device/activation.cuh"

namespace infini::cuda {
namespace {

// The values that a thread takes at a time. Every block size is a multiple of it.
constexpr int kGroupSize = 8;

using Group = Pack<float, kGroupSize>;

template <int kBits>
struct Integers {};

INFINI_DEVICE float BlockNumber(Source source, int64_t offset) {
  if (source.type == DataType::kBFloat16) return LoadOne<BFloat>(source, offset);
  if (source.type == DataType::kFloat16) return LoadOne<Half>(source, offset);
  return LoadOne<float>(source, offset);
}

// `count` values of a row from `first` on. The other lanes mean nothing.
template <typename T>
INFINI_DEVICE Group ReadGroup(T /*form*/, const StoredWeight& weight, int64_t row, int64_t first,
                              int count) {
  return WidenPack(LoadPack<T, kGroupSize>(weight.values, row * weight.pitch + first, 1, count));
}

template <int kBits>
INFINI_DEVICE Group ReadGroup(Integers<kBits> /*form*/, const StoredWeight& weight, int64_t row,
                              int64_t first, int /*count*/) {
  const auto bytes = LoadPack<std::uint8_t, kBits>(
      weight.values, row * weight.pitch + first / kGroupSize * kBits, 1, kBits);
  int64_t block = first;
  TakeRemainder(block, weight.block_size);
  block += row * weight.blocks;
  const float scale = BlockNumber(weight.scales, block);
  const float zero = weight.zeros.data != nullptr ? BlockNumber(weight.zeros, block)
                                                  : static_cast<float>(1 << (kBits - 1));
  Group values;
#pragma unroll
  for (int lane = 0; lane < kGroupSize; ++lane) {
    const int value = (bytes.lanes[lane * kBits / 8] >> (lane * kBits % 8)) & ((1 << kBits) - 1);
    values.lanes[lane] = (static_cast<float>(value) - zero) * scale;
  }
  return values;
}

INFINI_DEVICE int CountFrom(int64_t first, int64_t depth) {
  return static_cast<int>(Smaller<int64_t>(kGroupSize, depth - first));
}

template <typename Form>
__global__ void __launch_bounds__(kBlockSize) WideningKernel(const WideningCall call) {
  const StoredWeight& weight = call.weight;
  const int64_t groups = (weight.depth + kGroupSize - 1) / kGroupSize;
  for (int64_t index = FirstThread(); index < call.count * groups; index += ThreadCount()) {
    const int64_t position = index / groups;
    const int64_t first = (index - position * groups) * kGroupSize;
    const int count = CountFrom(first, weight.depth);
    const int64_t row =
        call.indices.data != nullptr ? LoadAs<int64_t>(call.indices, position) : position;
    Group values{};
    if (row >= -weight.rows && row < weight.rows) {
      values = ReadGroup(Form{}, weight, row < 0 ? row + weight.rows : row, first, count);
    } else {
      Report(call.error_flag, row, weight.rows);
    }
    StorePack(Target{call.output, DataType::kFloat32}, position * weight.depth + first, 1, count,
              values);
  }
}

// A warp takes one row of the weight.
template <typename Form>
__global__ void __launch_bounds__(kBlockSize) EncodedGemvKernel(const EncodedGemvCall call) {
  const StoredWeight& weight = call.weight;
  const int lane = ThreadInBlock() % kWarpSize;
  const Source a{call.a, DataType::kFloat32};
  for (int64_t column = FirstThread() / kWarpSize; column < weight.rows;
       column += ThreadCount() / kWarpSize) {
    float sums[kMaxGemvRows] = {};
    for (int64_t first = int64_t{lane} * kGroupSize; first < weight.depth;
         first += int64_t{kWarpSize} * kGroupSize) {
      const int count = CountFrom(first, weight.depth);
      const Group values = ReadGroup(Form{}, weight, column, first, count);
#pragma unroll
      for (int row = 0; row < kMaxGemvRows; ++row) {
        if (row >= call.rows) continue;
        const Group factors = LoadPack<float, kGroupSize>(a, call.a_offsets[row] + first, 1, count);
#pragma unroll
        for (int i = 0; i < kGroupSize; ++i) {
          if (i < count) sums[row] += factors.lanes[i] * values.lanes[i];
        }
      }
    }
#pragma unroll
    for (int row = 0; row < kMaxGemvRows; ++row) {
      if (row >= call.rows) continue;
      float sum = AcrossWarp(sums[row], Sum{});
      if (lane != 0) continue;
      if (call.bias != nullptr) sum += call.bias[column];
      if (call.residual != nullptr) sum += call.residual[call.residual_offsets[row] + column];
      call.output[row * weight.rows + column] =
          Activate(call.activation, Pack<float, 1>{{sum}}).lanes[0];
    }
  }
}

template <typename Visit>
void WithForm(const StoredWeight& weight, Visit visit) {
  switch (weight.bits) {
    case 2: return visit(Integers<2>{});
    case 4: return visit(Integers<4>{});
    case 8: return visit(Integers<8>{});
    default: return WithTunedType(weight.values.type, visit);
  }
}

}  // namespace

void LaunchWidening(const WideningCall& call, void* stream) {
  WithForm(call.weight, [&](auto form) {
    Launch("the launch of the widening kernel", WideningKernel<decltype(form)>,
           BlocksFor(call.count * BlocksFor(call.weight.depth, kGroupSize)), kBlockSize, call,
           stream);
  });
}

void LaunchEncodedGemv(const EncodedGemvCall& call, void* stream) {
  WithForm(call.weight, [&](auto form) {
    Launch("the launch of the GEMV kernel", EncodedGemvKernel<decltype(form)>,
           BlocksFor(call.weight.rows, kBlockSize / kWarpSize), kBlockSize, call, stream);
  });
}

}  // namespace infini::cuda
