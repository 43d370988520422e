#include "kernels/cuda/device/aligned_rows.h"

#include <initializer_list>

#include "kernels/cuda/device/aligned.cuh"

namespace infini::cuda {
namespace {

constexpr int kPacksPerThread = 4;
constexpr int kMaxRowThreads = 512;
// A block for a shorter row would leave too few loads under way.
constexpr int kFewestPacks = 64;

// One thread's packs of the block's row.
template <typename T>
class KeptRow {
 public:
  explicit INFINI_DEVICE KeptRow(int64_t length)
      : packs_(static_cast<unsigned>(length) / kLanesOf<T>) {}

  // Calls visit(values, position of the pack in the row).
  template <typename Visit>
  INFINI_DEVICE void ForEachPack(Visit visit) {
#pragma unroll
    for (int own = 0; own < kPacksPerThread; ++own) {
      if (PositionOf(own) < packs_) visit(values_[own], PositionOf(own));
    }
  }

  // Sets each value to combine(value, element). All loads start before the first is waited for.
  template <typename Combine>
  INFINI_DEVICE void Merge(const Words* row, Combine combine) {
    Words loaded[kPacksPerThread] = {};
#pragma unroll
    for (int own = 0; own < kPacksPerThread; ++own) {
      if (PositionOf(own) < packs_) loaded[own] = row[PositionOf(own)];
    }
#pragma unroll
    for (int own = 0; own < kPacksPerThread; ++own) {
      values_[own] = EachLane(combine, values_[own], ToFloats<T>(loaded[own]));
    }
  }

  INFINI_DEVICE void Load(const Words* row) {
    Merge(row, [](float, float element) { return element; });
  }

  INFINI_DEVICE void Store(Words* row) {
    ForEachPack([&](const FloatsOf<T>& values, unsigned at) { row[at] = ToWords<T>(values); });
  }

  template <typename Function>
  INFINI_DEVICE void Apply(Function function) {
    ForEachPack([&](FloatsOf<T>& values, unsigned) { values = EachLane(function, values); });
  }

  // Combines term(x) for the elements of the whole row.
  template <typename Term, typename Combine>
  INFINI_DEVICE float Fold(float total, Term term, Combine combine) {
    ForEachPack([&](const FloatsOf<T>& values, unsigned) {
#pragma unroll
      for (int lane = 0; lane < kLanesOf<T>; ++lane) {
        total = combine(total, term(values.lanes[lane]));
      }
    });
    return AcrossBlock(total, combine);
  }

 private:
  static INFINI_DEVICE unsigned PositionOf(int own) { return own * blockDim.x + threadIdx.x; }

  unsigned packs_;
  FloatsOf<T> values_[kPacksPerThread] = {};
};

template <typename T>
__global__ void __launch_bounds__(kMaxRowThreads) AlignedSoftmaxKernel(const SoftmaxCall call) {
  const auto itself = [](float x) { return x; };
  for (int64_t index = FirstBlock(); index < call.rows.starts.count; index += BlockCount()) {
    const Place<2> start = Locate<2>(call.rows.starts, index);
    KeptRow<T> row(call.rows.length);
    row.Load(WordsAt<T>(call.input, start.offsets[1]));
    const float largest = row.Fold(-INFINITY, itself, Largest{});
    row.Apply([&](float x) { return expf(x - largest); });
    const float factor = call.gain / row.Fold(0, itself, Sum{});
    row.Apply([&](float x) { return x * factor; });
    row.Store(WordsAt<T>(call.output, start.offsets[0]));
  }
}

template <typename T, bool kHasResidual>
__global__ void __launch_bounds__(kMaxRowThreads) AlignedNormKernel(const NormCall call) {
  const auto length = static_cast<float>(call.rows.length);
  for (int64_t index = FirstBlock(); index < call.rows.starts.count; index += BlockCount()) {
    const auto start = Locate<kHasResidual ? 4 : 2>(call.rows.starts, index);
    KeptRow<T> row(call.rows.length);
    row.Load(WordsAt<T>(call.input, start.offsets[1]));
    if constexpr (kHasResidual) {
      row.Merge(WordsAt<T>(call.residual, start.offsets[2]),
                [](float x, float residual) { return Widen(Narrow<T>(x + residual)); });
      row.Store(WordsAt<T>(call.sum, start.offsets[3]));
    }
    if (call.subtracts_mean) {
      const float mean = row.Fold(0, [](float x) { return x; }, Sum{}) / length;
      row.Apply([&](float x) { return x - mean; });
    }
    const float squares = row.Fold(0, [](float x) { return x * x; }, Sum{});
    const float factor = 1 / sqrtf(squares / length + call.epsilon);
    row.Merge(WordsAt<T>(call.weight, 0),
              [&](float x, float weight) { return x * factor * weight; });
    if (call.bias.data != nullptr) row.Merge(WordsAt<T>(call.bias, 0), Sum{});
    row.Store(WordsAt<T>(call.output, start.offsets[0]));
  }
}

// `operands` are the first of those that `rows` goes over.
bool HasAlignedRows(const Rows& rows, DataType type, std::initializer_list<const void*> operands) {
  const int lanes = LanesOf(type);
  const int64_t packs = rows.length / lanes;
  bool holds = rows.length % lanes == 0 && packs >= kFewestPacks &&
               packs <= int64_t{kMaxRowThreads} * kPacksPerThread;
  int operand = 0;
  for (const void* data : operands) {
    holds = holds && IsPackAligned(data) && rows.steps[operand] == 1;
    for (int axis = 0; axis < rows.starts.rank; ++axis) {
      holds = holds && rows.starts.axes[axis].strides[operand] % lanes == 0;
    }
    ++operand;
  }
  return holds;
}

template <typename Call>
void LaunchBlockPerRow(const char* name, void (*kernel)(Call), const Call& call, void* stream) {
  const int64_t packs = call.rows.length / LanesOf(call.input.type);
  const auto warps = static_cast<int>(BlocksFor(packs, int64_t{kPacksPerThread} * kWarpSize));
  Launch(name, kernel, call.rows.starts.count, warps * kWarpSize, call, stream);
}

}  // namespace

bool TryLaunchAlignedSoftmax(const SoftmaxCall& call, void* stream) {
  const bool is_plain = call.input.type == call.output.type && call.mask.data == nullptr &&
                        call.visible == call.rows.length && !call.is_logarithm && !call.drops_nan;
  if (!is_plain ||
      !HasAlignedRows(call.rows, call.input.type, {call.output.data, call.input.data})) {
    return false;
  }
  WithTunedType(call.input.type, [&](auto type) {
    LaunchBlockPerRow("the launch of the aligned softmax kernel",
                      AlignedSoftmaxKernel<decltype(type)>, call, stream);
  });
  return true;
}

bool TryLaunchAlignedNorm(const NormCall& call, void* stream) {
  const DataType dtype = call.input.type;
  const bool has_residual = call.residual.data != nullptr;
  const bool has_aligned_rows =
      has_residual
          ? HasAlignedRows(call.rows, dtype,
                           {call.output.data, call.input.data, call.residual.data, call.sum.data})
          : HasAlignedRows(call.rows, dtype, {call.output.data, call.input.data});
  if (!has_aligned_rows || call.weight.data == nullptr || call.weight.type != dtype ||
      !IsPackAligned(call.weight.data) || !IsPackAligned(call.bias.data)) {
    return false;
  }
  WithTunedType(dtype, [&](auto type) {
    using T = decltype(type);
    LaunchBlockPerRow("the launch of the aligned norm kernel",
                      has_residual ? AlignedNormKernel<T, true> : AlignedNormKernel<T, false>, call,
                      stream);
  });
  return true;
}

}  // namespace infini::cuda
