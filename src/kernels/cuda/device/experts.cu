#include "kernels/cuda/device/experts.h"

#include "kernels/cuda/device/serving.cuh"
#include "kernels/cuda/device/weight_formats.cuh"

namespace infini::cuda {
namespace {

struct Mxfp4 {};
template <typename Format>
struct Stored {};

template <typename Form>
constexpr int kChunkValuesOf = kGroupSize;
template <typename Format>
constexpr int kChunkValuesOf<Stored<Format>> = Format::kChunkValues;

template <typename T>
INFINI_DEVICE Group WeightsAt(T /*form*/, const GroupedCall& call, int64_t group, int64_t column,
                              int64_t first) {
  return WidenPack(LoadPack<T, kGroupSize>({call.weights.data, call.weights.type},
                                           OffsetIn(call.weights, group, first, column),
                                           call.weights.strides[1], CountFrom(first, call.depth)));
}

INFINI_DEVICE Group WeightsAt(Mxfp4 /*form*/, const GroupedCall& call, int64_t group,
                              int64_t column, int64_t first) {
  const int64_t row = group * call.columns + column;
  const auto bytes = LoadPack<std::uint8_t, kGroupSize / 2>(
      {call.weights.data, call.weights.type}, OffsetIn(call.weights, row, first / 2),
      call.weights.strides[1], kGroupSize / 2);
  const int exponent =
      static_cast<const std::uint8_t*>(call.scales.data)[OffsetIn(call.scales, row, first / 32)];
  const float scale = exponent == 255 ? NAN : ldexpf(1, exponent - 127);
  Group pack;
#pragma unroll
  for (int lane = 0; lane < kGroupSize; ++lane) {
    const int code = bytes.lanes[lane / 2] >> (lane % 2 * 4);
    // Each nibble is twice the size that a code stands for.
    const auto doubled = static_cast<float>(0xc8643210U >> (code & 7) * 4 & 15);
    pack.lanes[lane] = ((code & 8) != 0 ? -0.5F : 0.5F) * doubled * scale;
  }
  return pack;
}

// As a format's Read.
template <typename Form, typename Visit>
INFINI_DEVICE void ReadChunk(Form form, const GroupedCall& call, int64_t group, int64_t column,
                             int64_t chunk, Visit visit) {
  visit(chunk * kGroupSize, WeightsAt(form, call, group, column, chunk * kGroupSize));
}

template <typename Format, typename Visit>
INFINI_DEVICE void ReadChunk(Stored<Format> /*form*/, const GroupedCall& call, int64_t group,
                             int64_t column, int64_t chunk, Visit visit) {
  Format::Read(call.stored, group * call.columns + column, chunk, visit);
}

// A warp takes one element of the result.
template <typename Form>
__global__ void __launch_bounds__(kBlockSize) GroupedKernel(const GroupedCall call) {
  const int lane = ThreadInBlock() % kWarpSize;
  for (int64_t index = FirstThread() / kWarpSize; index < call.tokens * call.choices * call.columns;
       index += ThreadCount() / kWarpSize) {
    const int64_t column = index % call.columns;
    const int64_t choice = index / call.columns % call.choices;
    const int64_t token = index / call.columns / call.choices;
    const auto group = Read<int64_t>(call.indices, token, choice);
    const bool exists = group >= 0 && group < call.groups;
    if (!exists) Report(call.error_flag, group, call.groups - 1);
    float sum = 0;
    for (int64_t chunk = lane; exists && chunk * kChunkValuesOf<Form> < call.depth;
         chunk += kWarpSize) {
      ReadChunk(Form{}, call, group, column, chunk, [&](int64_t first, const Group& weights) {
        const int count = CountFrom(first, call.depth);
        const Group inputs = LoadFloats<kGroupSize>({call.input.data, call.input.type},
                                                    OffsetIn(call.input, token, first),
                                                    call.input.strides[1], count);
        AddProducts(inputs, weights, count, sum);
      });
    }
    sum = AcrossWarp(sum, Sum{});
    if (lane != 0) continue;
    if (exists && call.bias.data != nullptr) sum += Read(call.bias, group, column);
    Write(sum, call.output, token, choice, column);
  }
}

// One block, in which a thread takes an expert.
__global__ void __launch_bounds__(kBlockSize) ExpertSortKernel(const ExpertSortCall call) {
  const int thread = ThreadInBlock();
  for (int64_t index = thread; index < call.length; index += kBlockSize) {
    Write(call.count, call.positions, index);
  }
  int64_t used = 0;
  for (int64_t first = 0; first < call.experts; first += kBlockSize) {
    const int64_t expert = first + thread;
    int64_t count = 0;
    for (int64_t position = 0; expert < call.experts && position < call.count; ++position) {
      if (Read<int64_t>(call.input, position) == expert) ++count;
    }
    const int64_t blocks = BlocksFor(count, call.block_size);
    const Scan<int64_t> scan = ScanBlock<int64_t>(blocks, 0, Sum{});
    for (int64_t block = 0; block < blocks; ++block) {
      Write(expert, call.block_experts, used + scan.before + block);
    }
    int64_t place = (used + scan.before) * call.block_size;
    for (int64_t position = 0; count > 0 && position < call.count; ++position) {
      if (Read<int64_t>(call.input, position) == expert) Write(position, call.positions, place++);
    }
    used += scan.total;
  }
  for (int64_t block = used + thread; block < call.blocks; block += kBlockSize) {
    Write(int64_t{-1}, call.block_experts, block);
  }
  if (thread == 0) Write(used * call.block_size, call.used, 0);
}

constexpr int kInt8Tile = 16;
constexpr int kInt8Depth = 64;

__global__ void __launch_bounds__(kBlockSize) Int8ProductKernel(const Int8ProductCall call) {
  static_assert(kInt8Tile * kInt8Tile == kBlockSize);
  // The spare column puts the elements of a column in different banks.
  __shared__ int a[kInt8Tile][kInt8Depth + 1];
  __shared__ int b[kInt8Tile][kInt8Depth + 1];
  const int line = ThreadInBlock() / kInt8Tile;
  const int across = ThreadInBlock() % kInt8Tile;
  const int64_t column_tiles = BlocksFor(call.columns, kInt8Tile);
  const auto element = [&](const Strided& x, int64_t row, int64_t rows, int64_t k) {
    return row < rows && k < call.depth
               ? static_cast<const std::int8_t*>(x.data)[OffsetIn(x, row, k)]
               : 0;
  };
  for (int64_t tile = FirstBlock(); tile < BlocksFor(call.rows, kInt8Tile) * column_tiles;
       tile += BlockCount()) {
    const int64_t row = tile / column_tiles * kInt8Tile + line;
    const int64_t first_column = tile % column_tiles * kInt8Tile;
    std::uint32_t sum = 0;
    for (int64_t first = 0; first < call.depth; first += kInt8Depth) {
      for (int k = across; k < kInt8Depth; k += kInt8Tile) {
        a[line][k] = element(call.a, row, call.rows, first + k);
        b[line][k] = element(call.b, first_column + line, call.columns, first + k);
      }
      __syncthreads();
#pragma unroll 16
      for (int k = 0; k < kInt8Depth; ++k) {
        sum += a[line][k] * b[across][k];
      }
      __syncthreads();
    }
    if (row < call.rows && first_column + across < call.columns)
      Write(int64_t{sum}, call.output, row, first_column + across);
  }
}

}  // namespace

void LaunchGroupedProduct(const GroupedCall& call, void* stream) {
  const auto launch = [&](auto form) {
    Launch("the launch of the grouped product", GroupedKernel<decltype(form)>,
           BlocksFor(call.tokens * call.choices * call.columns, kBlockSize / kWarpSize), kBlockSize,
           call, stream);
  };
  if (call.stored.rows > 0)
    return WithFormat(call.stored, [&](auto format) { launch(Stored<decltype(format)>{}); });
  IsTuned(call.weights.type) ? WithTunedType(call.weights.type, launch) : launch(Mxfp4{});
}

void LaunchExpertSort(const ExpertSortCall& call, void* stream) {
  Launch("the launch of the sort by expert", ExpertSortKernel, 1, kBlockSize, call, stream);
}

void LaunchInt8Product(const Int8ProductCall& call, void* stream) {
  Launch("the launch of the int8 product", Int8ProductKernel,
         BlocksFor(call.rows, kInt8Tile) * BlocksFor(call.columns, kInt8Tile), kBlockSize, call,
         stream);
}

}  // namespace infini::cuda
