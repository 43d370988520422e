#include "kernels/cuda/device/encoded_weights.h"

#include "kernels/cuda/device/activation.cuh"
#include "kernels/cuda/device/weight_formats.cuh"

namespace infini::cuda {
namespace {

template <typename Format>
__global__ void __launch_bounds__(kBlockSize) WideningKernel(const WideningCall call) {
  const StoredWeight& weight = call.weight;
  const int64_t chunks = BlocksFor(weight.depth, Format::kChunkValues);
  for (int64_t index = FirstThread(); index < call.count * chunks; index += ThreadCount()) {
    const int64_t position = index / chunks;
    int64_t row = call.indices.data != nullptr ? LoadAs<int64_t>(call.indices, position) : position;
    const bool exists = row >= -weight.rows && row < weight.rows;
    if (!exists) Report(call.error_flag, row, weight.rows);
    const auto store = [&](int64_t first, const Group& values) {
      const int64_t offset = position * weight.depth + first;
      const int count = CountFrom(first, weight.depth);
      if (call.output.type == DataType::kFloat32)
        return StorePack(call.output, offset, 1, count, values);
      StorePack(call.output, offset, 1, count, NarrowPack<BFloat>(values));
    };
    const int64_t chunk = index - position * chunks;
    if (exists) {
      Format::Read(weight, row < 0 ? row + weight.rows : row, chunk, store);
      continue;
    }
    for (int done = 0; done < Format::kChunkValues; done += kGroupSize) {
      store(chunk * Format::kChunkValues + done, Group{});
    }
  }
}

// A part of the rows of `a`. In global memory, the threads' groups would lie too far apart.
class FactorTile {
 public:
  // Of each row.
  static INFINI_DEVICE int DepthFor(int rows) {
    return kValues / rows / kLargestBlock * kLargestBlock;
  }

  // All threads of the block must call it.
  INFINI_DEVICE void Load(const EncodedGemvCall& call, int64_t begin, int count) {
    __syncthreads();
#pragma unroll
    for (int row = 0; row < kMaxGemvRows; ++row) {
      if (row >= call.rows) continue;
      for (int done = ThreadInBlock() * kLanes; done < count; done += kBlockSize * kLanes) {
        packs_[PlaceOf(row * DepthFor(call.rows) + done)] =
            LoadPack<float>({call.a, DataType::kFloat32}, call.a_offsets[row] + begin + done, 1,
                            Smaller(kLanes, count - done));
      }
    }
    __syncthreads();
  }

  INFINI_DEVICE Group GroupAt(int position) const {
    const auto low = packs_[PlaceOf(position)];
    const auto high = packs_[PlaceOf(position) + 1];
    return {{low.lanes[0], low.lanes[1], low.lanes[2], low.lanes[3], high.lanes[0], high.lanes[1],
             high.lanes[2], high.lanes[3]}};
  }

 private:
  static constexpr int kValues = 8192;
  static constexpr int kLanes = kLanesOf<float>;

  // A spare pack after every 32 values puts neighbouring threads in different banks.
  static INFINI_DEVICE int PlaceOf(int position) { return position / kLanes + position / 32; }

  Pack<float, kLanes> packs_[kValues / kLanes + kValues / 32];
};

constexpr int kGemvWarps = kBlockSize / kWarpSize;

// A warp takes one row of the weight.
template <typename Format>
__global__ void __launch_bounds__(kBlockSize) EncodedGemvKernel(const EncodedGemvCall call) {
  __shared__ FactorTile tile;
  const StoredWeight& weight = call.weight;
  const int lane = ThreadInBlock() % kWarpSize;
  const int tile_depth = FactorTile::DepthFor(call.rows);
  for (int64_t block = FirstBlock(); block * kGemvWarps < weight.rows; block += BlockCount()) {
    const int64_t column = block * kGemvWarps + ThreadInBlock() / kWarpSize;
    float sums[kMaxGemvRows] = {};
    for (int64_t begin = 0; begin < weight.depth; begin += tile_depth) {
      const int64_t end = Smaller(begin + tile_depth, weight.depth);
      if (block == FirstBlock() || weight.depth > tile_depth)
        tile.Load(call, begin, static_cast<int>(end - begin));
      for (int64_t chunk = begin / Format::kChunkValues + lane;
           column < weight.rows && chunk * Format::kChunkValues < end; chunk += kWarpSize) {
        Format::Read(weight, column, chunk, [&](int64_t first, const Group& values) {
#pragma unroll
          for (int row = 0; row < kMaxGemvRows; ++row) {
            if (row >= call.rows) continue;
            AddProducts(tile.GroupAt(row * tile_depth + static_cast<int>(first - begin)), values,
                        CountFrom(first, end), sums[row]);
          }
        });
      }
    }
#pragma unroll
    for (int row = 0; row < kMaxGemvRows; ++row) {
      if (row >= call.rows) continue;
      float sum = AcrossWarp(sums[row], Sum{});
      if (lane != 0 || column >= weight.rows) continue;
      if (call.bias != nullptr) sum += call.bias[column];
      if (call.residual != nullptr) sum += call.residual[call.residual_offsets[row] + column];
      call.output[row * weight.rows + column] =
          Activate(call.activation, Pack<float, 1>{{sum}}).lanes[0];
    }
  }
}

// All threads of the block must call it.
INFINI_DEVICE float FactorOfRow(Source row, int64_t length) {
  float largest = 0;
  for (int64_t column = ThreadInBlock(); column < length; column += kBlockSize) {
    const float size = fabsf(LoadOne<float>(row, column));
    if (size < INFINITY) largest = fmaxf(largest, size);
  }
  largest = AcrossBlock(largest, Largest{});
  // The largest number then lies below 2^15, and both the factor and its inverse are normal.
  return largest == 0 ? 1 : ldexpf(1, Maximum(ilogbf(largest) - 14, -126));
}

// A block takes one row.
template <typename T>
__global__ void __launch_bounds__(kBlockSize) RoundingKernel(const RoundingCall call) {
  constexpr float kLargestBFloat = 0x1.fep127F;
  constexpr int kLanes = kLanesOf<T>;
  const int64_t length = call.rows.length;
  for (int64_t row = FirstBlock(); row < call.rows.starts.count; row += BlockCount()) {
    const Place<2> place = Locate<2>(call.rows.starts, row);
    const Source input{call.input + place.offsets[1], DataType::kFloat32};
    float inverse = 1;
    if constexpr (std::is_same_v<T, Half>) {
      const float factor = FactorOfRow(input, length);
      if (ThreadInBlock() == 0) call.factors[place.offsets[0] / length] = factor;
      inverse = 1 / factor;
    }
    const auto fitted = [=](float x) {
      x *= inverse;
      return fabsf(x) > kLargestBFloat && fabsf(x) < INFINITY ? copysignf(kLargestBFloat, x) : x;
    };
    for (int64_t first = int64_t{ThreadInBlock()} * kLanes; first < length;
         first += int64_t{kBlockSize} * kLanes) {
      const auto count = static_cast<int>(Smaller<int64_t>(kLanes, length - first));
      StorePack(call.output, place.offsets[0] + first, 1, count,
                NarrowPack<T>(EachLane(fitted, LoadPack<float, kLanes>(input, first, 1, count))));
    }
  }
}

}  // namespace

void LaunchWidening(const WideningCall& call, void* stream) {
  WithFormat(call.weight, [&](auto format) {
    using Format = decltype(format);
    Launch("the launch of the widening kernel", WideningKernel<Format>,
           BlocksFor(call.count * BlocksFor(call.weight.depth, Format::kChunkValues)), kBlockSize,
           call, stream);
  });
}

void LaunchEncodedGemv(const EncodedGemvCall& call, void* stream) {
  // About as many as a large device holds at once. More would only load `a` more often.
  constexpr int64_t kMostBlocks = 768;
  WithFormat(call.weight, [&](auto format) {
    Launch("the launch of the GEMV kernel", EncodedGemvKernel<decltype(format)>,
           std::min(BlocksFor(call.weight.rows, kGemvWarps), kMostBlocks), kBlockSize, call,
           stream);
  });
}

void LaunchRounding(const RoundingCall& call, void* stream) {
  Launch("the launch of the rounding kernel",
         call.output.type == DataType::kFloat16 ? RoundingKernel<Half> : RoundingKernel<BFloat>,
         call.rows.starts.count, kBlockSize, call, stream);
}

}  // namespace infini::cuda
