#include "kernels/cuda/device/movement.h"

#include "infini/ops/random_bits.h"
#include "kernels/cuda/device/indices.cuh"

namespace infini::cuda {
namespace {

constexpr int kTransposeTile = 32;

template <typename Word>
__global__ void __launch_bounds__(kBlockSize) TransposeKernel(const TransposeCall call) {
  // The spare column puts the elements of a column in different banks.
  __shared__ Word tile[kTransposeTile][kTransposeTile + 1];
  constexpr int kLinesAtOnce = kBlockSize / kTransposeTile;
  const int across = ThreadInBlock() % kTransposeTile;
  const int64_t row_tiles = (call.rows + kTransposeTile - 1) / kTransposeTile;
  const int64_t tiles = row_tiles * ((call.columns + kTransposeTile - 1) / kTransposeTile);
  for (int64_t block = FirstBlock(); block < call.matrices.count * tiles; block += BlockCount()) {
    const Place<2> matrix = Locate<2>(call.matrices, block / tiles);
    const int64_t row = block % tiles % row_tiles * kTransposeTile;
    const int64_t column = block % tiles / row_tiles * kTransposeTile;
    const Word* input = static_cast<const Word*>(call.input.data) + matrix.offsets[1];
    Word* output = static_cast<Word*>(call.output.data) + matrix.offsets[0];
    for (int line = ThreadInBlock() / kTransposeTile; line < kTransposeTile; line += kLinesAtOnce) {
      if (column + line >= call.columns || row + across >= call.rows) continue;
      tile[line][across] = input[(column + line) * call.input_column_step + row + across];
    }
    __syncthreads();
    for (int line = ThreadInBlock() / kTransposeTile; line < kTransposeTile; line += kLinesAtOnce) {
      if (row + line >= call.rows || column + across >= call.columns) continue;
      output[(row + line) * call.output_row_step + column + across] = tile[across][line];
    }
    __syncthreads();
  }
}

template <typename Word>
__global__ void __launch_bounds__(kBlockSize) GatherKernel(const GatherCall call) {
  for (int64_t index = FirstThread(); index < call.walk.count; index += ThreadCount()) {
    const Place<3> place = Locate<3>(call.walk, index);
    int64_t offset = place.offsets[1];
    const bool is_in_range = FollowIndices(call.indices, place.offsets[2], offset);
    Pack<Word, kLanesOf<Word>> pack{};
    if (is_in_range) pack = LoadPack<Word>(call.input, offset, call.walk.steps[1], place.count);
    StorePack(call.output, place.offsets[0], call.walk.steps[0], place.count, pack);
  }
}

// The element that stands at a position outside those from 0 up to `kept`.
INFINI_DEVICE int64_t FoldPosition(PadMode mode, int64_t position, int64_t kept) {
  if (mode == PadMode::kEdge || kept == 1) return position < 0 ? 0 : kept - 1;
  const int64_t period = mode == PadMode::kWrap ? kept : 2 * kept - 2;
  const int64_t phase = (position % period + period) % period;
  return phase < kept ? phase : period - phase;
}

template <typename Word>
__global__ void __launch_bounds__(kBlockSize) PadKernel(const PadCall call) {
  for (int64_t index = FirstThread(); index < call.count; index += ThreadCount()) {
    int64_t rest = index;
    int64_t to = 0;
    int64_t from = 0;
    bool is_constant = false;
    for (int number = 0; number < call.rank; ++number) {
      const PadCall::Axis& axis = call.axes[number];
      int64_t position = TakeRemainder(rest, axis.size);
      to += position * axis.output_stride;
      position -= axis.before;
      if (position < 0 || position >= axis.kept) {
        is_constant = call.mode == PadMode::kConstant;
        if (!is_constant) position = FoldPosition(call.mode, position, axis.kept);
      }
      from += position * axis.input_stride;
    }
    const Word* source = is_constant ? static_cast<const Word*>(call.value)
                                     : static_cast<const Word*>(call.input.data) + from;
    static_cast<Word*>(call.output.data)[to] = source != nullptr ? *source : 0;
  }
}

// There is a thread for each new element, and those share the zeros that follow.
template <typename Word>
__global__ void __launch_bounds__(kBlockSize) CacheKernel(const CacheCall call) {
  const int64_t width = call.first_entry.count;
  const int64_t entries = call.added_count > 0 ? call.added_count : 1;
  for (int64_t index = FirstThread(); index < width * entries; index += ThreadCount()) {
    const Place<3> place = Locate<3>(call.first_entry, index % width);
    const auto start = LoadAs<int64_t>(call.starts, place.offsets[2]);
    if (start < 0 || start > call.last_start) {
      Report(call.error_flag, start, call.last_start);
      continue;
    }
    const Word* added = static_cast<const Word*>(call.added.data) + place.offsets[1];
    Word* output = static_cast<Word*>(call.output.data) + place.offsets[0];
    for (int64_t entry = index / width; start + entry < call.length; entry += entries) {
      output[(start + entry) * call.output_step] =
          entry < call.added_count ? added[entry * call.added_step] : 0;
    }
  }
}

__global__ void __launch_bounds__(kBlockSize) RangeKernel(const RangeCall call) {
  for (int64_t index = FirstThread(); index < call.count; index += ThreadCount()) {
    StoreAs(call.output, index * call.output_step, Add(call.start, Multiply(index, call.step)));
  }
}

__global__ void __launch_bounds__(kBlockSize) RandomKernel(const RandomCall call) {
  const std::uint64_t key = ops::Scramble(*call.key);
  for (int64_t index = FirstThread(); index < call.count; index += ThreadCount()) {
    StoreAs(call.output, index,
            call.is_normal ? ops::NormalAt(key, index) : ops::UniformAt(key, index, call.digits));
  }
}

}  // namespace

void LaunchRandom(const RandomCall& call, void* stream) {
  Launch("the launch of the random kernel", RandomKernel, BlocksFor(call.count), kBlockSize, call,
         stream);
}

void LaunchTranspose(const TransposeCall& call, void* stream) {
  const int64_t tiles =
      BlocksFor(call.rows, kTransposeTile) * BlocksFor(call.columns, kTransposeTile);
  WithWordType(call.output.type, [&](auto word) {
    Launch("the launch of the transposing kernel", TransposeKernel<decltype(word)>,
           call.matrices.count * tiles, kBlockSize, call, stream);
  });
}

void LaunchGather(const GatherCall& call, void* stream) {
  WithWordType(call.output.type, [&](auto word) {
    Launch("the launch of the gathering kernel", GatherKernel<decltype(word)>,
           BlocksFor(call.walk.count), kBlockSize, call, stream);
  });
}

void LaunchPad(const PadCall& call, void* stream) {
  WithWordType(call.output.type, [&](auto word) {
    Launch("the launch of the padding kernel", PadKernel<decltype(word)>, BlocksFor(call.count),
           kBlockSize, call, stream);
  });
}

void LaunchCacheExtension(const CacheCall& call, void* stream) {
  WithWordType(call.output.type, [&](auto word) {
    Launch("the launch of the cache's kernel", CacheKernel<decltype(word)>,
           BlocksFor(call.first_entry.count * std::max<int64_t>(call.added_count, 1)), kBlockSize,
           call, stream);
  });
}

void LaunchRange(const RangeCall& call, void* stream) {
  Launch("the launch of the range kernel", RangeKernel, BlocksFor(call.count), kBlockSize, call,
         stream);
}

}  // namespace infini::cuda
