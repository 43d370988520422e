#include "kernels/cuda/device/rows.h"

#include "kernels/cuda/device/aligned_rows.h"
#include "kernels/cuda/device/elements.cuh"
#include "kernels/cuda/device/masks.cuh"

namespace infini::cuda {
namespace {

// A thread keeps so many packs of its row in registers, and loads any others again for each pass.
constexpr int kKeptPacks = 4;
constexpr int kShortRowsPerBlock = 4;
// With more, a thread would have too few registers for its packs of a 16-bit float.
constexpr int kMaxTeamSize = 512;

template <typename Call>
struct TeamCall {
  Call call;
  int team_size;
};

// The threads that share a row: one warp, or else the whole block.
class Team {
 public:
  explicit INFINI_DEVICE Team(int size) : size_(size) {}

  INFINI_DEVICE int64_t first_row() const {
    return size_ == kWarpSize ? FirstThread() / kWarpSize : FirstBlock();
  }
  INFINI_DEVICE int64_t row_step() const {
    return size_ == kWarpSize ? ThreadCount() / kWarpSize : BlockCount();
  }

  // Where this thread's pack of that number starts in a row.
  INFINI_DEVICE int64_t Column(int64_t pack, int lanes) const {
    return (pack * size_ + (ThreadInBlock() & (size_ - 1))) * lanes;
  }

  template <typename Combine>
  INFINI_DEVICE float Across(float value, Combine combine) const {
    return size_ == kWarpSize ? AcrossWarp(value, combine) : AcrossBlock(value, combine);
  }

 private:
  int size_;
};

// One thread's share of a row, from load(column, count).
template <typename T, typename Load>
class RowShare {
 public:
  static constexpr int kLanes = kLanesOf<T>;

  INFINI_DEVICE RowShare(T /*type*/, Team team, int64_t length, Load load)
      : team_(team), length_(length), load_(load) {
#pragma unroll
    for (int pack = 0; pack < kKeptPacks; ++pack) {
      const int64_t column = team.Column(pack, kLanes);
      if (column < length) kept_[pack] = load(column, CountAt(column));
    }
  }

  // Calls visit(values, column, count) for each pack.
  template <typename Visit>
  INFINI_DEVICE void ForEachPack(Visit visit) const {
#pragma unroll
    for (int pack = 0; pack < kKeptPacks; ++pack) {
      const int64_t column = team_.Column(pack, kLanes);
      if (column < length_) visit(WidenPack(kept_[pack]), column, CountAt(column));
    }
    for (int64_t pack = kKeptPacks; team_.Column(pack, kLanes) < length_; ++pack) {
      const int64_t column = team_.Column(pack, kLanes);
      visit(WidenPack(load_(column, CountAt(column))), column, CountAt(column));
    }
  }

  // Combines term(x) for the elements of the whole row.
  template <typename Term, typename Combine>
  INFINI_DEVICE float Fold(float total, Term term, Combine combine) const {
    ForEachPack([&](const Pack<float, kLanes>& values, int64_t, int count) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        if (lane < count) total = combine(total, term(values.lanes[lane]));
      }
    });
    return team_.Across(total, combine);
  }

 private:
  INFINI_DEVICE int CountAt(int64_t column) const {
    return static_cast<int>(Smaller<int64_t>(kLanes, length_ - column));
  }

  Team team_;
  int64_t length_;
  Load load_;
  Pack<T, kLanes> kept_[kKeptPacks] = {};
};

template <int kLanes>
INFINI_DEVICE Pack<float, kLanes> Masked(const Pack<float, kLanes>& scores, Source mask,
                                         int64_t offset, int64_t step, int count) {
  if (mask.type != DataType::kBool) {
    return EachLane(Sum{}, scores, LoadFloats<kLanes>(mask, offset, step, count));
  }
  return EachLane([](float score, Bool is_seen) { return is_seen.byte != 0 ? score : -INFINITY; },
                  scores, LoadPack<Bool, kLanes>(mask, offset, step, count));
}

// log(sum(exp(x - largest))). The 1 of the largest element would round a small rest away.
template <typename Row>
INFINI_DEVICE float LogOfSum(const Row& row, float largest) {
  const float ties = row.Fold(0, [&](float x) { return x - largest == 0 ? 1.0F : 0.0F; }, Sum{});
  const float rest =
      row.Fold(0, [&](float x) { return x - largest == 0 ? 0.0F : expf(x - largest); }, Sum{});
  return log1pf(rest + (ties - 1));
}

template <typename T, typename Out>
INFINI_DEVICE void SoftmaxOfRow(const SoftmaxCall& call, Team team, const Place<4>& start) {
  constexpr int kLanes = kLanesOf<T>;
  const Rows& rows = call.rows;
  const int64_t visible = call.visible + start.offsets[3];
  const RowShare row(T{}, team, visible, [&](int64_t column, int count) {
    auto pack =
        LoadPack<T>(call.input, start.offsets[1] + column * rows.steps[1], rows.steps[1], count);
    if constexpr (std::is_same_v<T, float>) {
      if (call.mask.data == nullptr) return pack;
      pack =
          Masked(pack, call.mask, start.offsets[2] + column * rows.steps[2], rows.steps[2], count);
    }
    return pack;
  });
  const float largest = row.Fold(-INFINITY, [](float x) { return x; }, Largest{});
  const float sum = row.Fold(0, [&](float x) { return expf(x - largest); }, Sum{});
  const float factor = call.is_logarithm ? LogOfSum(row, largest) : call.gain / sum;
  const bool is_dropped =
      IsNan(sum) &&
      (call.drops_nan || (call.zeroes_masked_rows &&
                          HidesAllKeys(call.mask, start.offsets[2], rows.steps[2], visible)));
  row.ForEachPack([&](const Pack<float, kLanes>& values, int64_t column, int count) {
    const auto result = [&](float x) {
      if (call.is_logarithm) return x - largest - factor;
      return is_dropped ? 0.0F : expf(x - largest) * factor;
    };
    StorePack(call.output, start.offsets[0] + column * rows.steps[0], rows.steps[0], count,
              NarrowPack<Out>(EachLane(result, values)));
  });
  for (int64_t pack = 0; visible + team.Column(pack, 1) < rows.length; ++pack) {
    const int64_t column = visible + team.Column(pack, 1);
    static_cast<Out*>(call.output.data)[start.offsets[0] + column * rows.steps[0]] =
        Narrow<Out>(0.0F);
  }
}

template <typename T, typename Out>
__global__ void __launch_bounds__(kMaxTeamSize) SoftmaxKernel(const TeamCall<SoftmaxCall> given) {
  const Team team(given.team_size);
  const Walk& starts = given.call.rows.starts;
  for (int64_t row = team.first_row(); row < starts.count; row += team.row_step()) {
    SoftmaxOfRow<T, Out>(given.call, team, Locate<4>(starts, row));
  }
}

// Each thread writes the packs that it reads next, so no barrier is needed.
template <typename T>
INFINI_DEVICE void AddResidual(const NormCall& call, Team team, const Place<4>& start) {
  constexpr int kLanes = kLanesOf<T>;
  const Rows& rows = call.rows;
  for (int64_t pack = 0; team.Column(pack, kLanes) < rows.length; ++pack) {
    const int64_t column = team.Column(pack, kLanes);
    const auto count = static_cast<int>(Smaller<int64_t>(kLanes, rows.length - column));
    const auto at = [&](int operand) {
      return start.offsets[operand] + column * rows.steps[operand];
    };
    const auto input = LoadPack<T>(call.input, at(1), rows.steps[1], count);
    const auto residual = LoadPack<T>(call.residual, at(2), rows.steps[2], count);
    StorePack(call.sum, at(3), rows.steps[3], count,
              NarrowPack<T>(EachLane(Sum{}, WidenPack(input), WidenPack(residual))));
  }
}

template <typename T>
INFINI_DEVICE void NormOfRow(const NormCall& call, Team team, const Place<4>& start) {
  constexpr int kLanes = kLanesOf<T>;
  const Rows& rows = call.rows;
  const bool has_sum = call.residual.data != nullptr;
  if (has_sum) AddResidual<T>(call, team, start);
  const Source source{has_sum ? call.sum.data : call.input.data, call.input.type};
  const int64_t first = has_sum ? start.offsets[3] : start.offsets[1];
  const int64_t step = has_sum ? rows.steps[3] : rows.steps[1];
  const RowShare row(T{}, team, rows.length, [&](int64_t column, int count) {
    return LoadPack<T>(source, first + column * step, step, count);
  });

  const auto length = static_cast<float>(rows.length);
  const float mean =
      call.subtracts_mean ? row.Fold(0, [](float x) { return x; }, Sum{}) / length : 0;
  const float squares = row.Fold(0, [&](float x) { return (x - mean) * (x - mean); }, Sum{});
  const float factor = 1 / sqrtf(squares / length + call.epsilon);
  row.ForEachPack([&](const Pack<float, kLanes>& values, int64_t column, int count) {
    auto result = EachLane([&](float x) { return (x - mean) * factor; }, values);
    if (call.weight.data != nullptr) {
      result = EachLane([](float x, float weight) { return x * weight; }, result,
                        LoadFloats<kLanes>(call.weight, column, 1, count));
    }
    if (call.bias.data != nullptr) {
      result = EachLane(Sum{}, result, WidenPack(LoadPack<T>(call.bias, column, 1, count)));
    }
    StorePack(call.output, start.offsets[0] + column * rows.steps[0], rows.steps[0], count,
              NarrowPack<T>(result));
  });
}

template <typename T>
__global__ void __launch_bounds__(kMaxTeamSize) NormKernel(const TeamCall<NormCall> given) {
  const Team team(given.team_size);
  const Walk& starts = given.call.rows.starts;
  for (int64_t row = team.first_row(); row < starts.count; row += team.row_step()) {
    NormOfRow<T>(given.call, team, Locate<4>(starts, row));
  }
}

template <typename Call>
void LaunchOnRows(const char* name, void (*kernel)(TeamCall<Call>), const Call& call,
                  void* stream) {
  const int64_t packs = BlocksFor(call.rows.length, LanesOf(call.input.type));
  int team_size = kWarpSize;
  while (team_size < kMaxTeamSize && int64_t{team_size} * kKeptPacks < packs) {
    team_size *= 2;
  }
  const int rows_per_block = team_size == kWarpSize ? kShortRowsPerBlock : 1;
  Launch(name, kernel, BlocksFor(call.rows.starts.count, rows_per_block),
         team_size * rows_per_block, {call, team_size}, stream);
}

INFINI_DEVICE float EntryOf(const RopeCall::Table& table, int64_t row, int64_t column) {
  const int64_t offset = row * table.row_step + column * table.column_step;
  return LoadFloats<1>(table.values, offset, 1, 1).lanes[0];
}

template <typename T>
__global__ void __launch_bounds__(kBlockSize) RopeKernel(const RopeCall call) {
  for (int64_t index = FirstThread(); index < call.pairs.count; index += ThreadCount()) {
    const Place<4> pair = Locate<4>(call.pairs, index);
    const float x = LoadOne<T>(call.input, pair.offsets[1]);
    const float y = LoadOne<T>(call.input, pair.offsets[1] + call.input_gap);
    const auto position = LoadAs<int64_t>(call.positions, pair.offsets[2]);
    float cosine = NAN;
    float sine = NAN;
    if (position >= 0 && position < call.table_rows) {
      cosine = EntryOf(call.cos, position, pair.offsets[3]);
      sine = EntryOf(call.sin, position, pair.offsets[3]) * call.direction;
    } else {
      Report(call.error_flag, position, call.table_rows);
    }
    T* output = static_cast<T*>(call.output.data) + pair.offsets[0];
    output[0] = Narrow<T>(x * cosine - y * sine);
    output[call.output_gap] = Narrow<T>(y * cosine + x * sine);
  }
}

template <typename T>
__global__ void __launch_bounds__(kBlockSize) HalvesKernel(const HalvesCall call) {
  for (int64_t index = FirstThread(); index < call.pairs.count; index += ThreadCount()) {
    const Place<4> pair = Locate<4>(call.pairs, index);
    const auto at = [&](int input, int half) {
      return LoadOne<T>(call.inputs[input], pair.offsets[input + 1] + half * call.gaps[input + 1]);
    };
    const float x = at(0, 0);
    const float y = at(0, 1);
    T* output = static_cast<T*>(call.output.data) + pair.offsets[0];
    output[0] = Narrow<T>(x * at(1, 0) - y * at(2, 0));
    output[call.gaps[0]] = Narrow<T>(y * at(1, 1) + x * at(2, 1));
  }
}

}  // namespace

void LaunchHalvesRotation(const HalvesCall& call, void* stream) {
  WithTunedType(call.output.type, [&](auto type) {
    Launch("the launch of the rotating kernel", HalvesKernel<decltype(type)>,
           BlocksFor(call.pairs.count), kBlockSize, call, stream);
  });
}

void LaunchSoftmax(const SoftmaxCall& call, void* stream) {
  if (TryLaunchAlignedSoftmax(call, stream)) return;
  WithTunedType(call.output.type, [&](auto type) {
    using T = decltype(type);
    LaunchOnRows(
        "the launch of the softmax kernel",
        call.input.type == call.output.type ? SoftmaxKernel<T, T> : SoftmaxKernel<float, T>, call,
        stream);
  });
}

void LaunchNorm(const NormCall& call, void* stream) {
  if (TryLaunchAlignedNorm(call, stream)) return;
  WithTunedType(call.input.type, [&](auto type) {
    LaunchOnRows("the launch of the norm kernel", NormKernel<decltype(type)>, call, stream);
  });
}

void LaunchRope(const RopeCall& call, void* stream) {
  WithTunedType(call.input.type, [&](auto type) {
    Launch("the launch of the rotary kernel", RopeKernel<decltype(type)>,
           BlocksFor(call.pairs.count), kBlockSize, call, stream);
  });
}

}  // namespace infini::cuda
