// Running sums and products, in the reference's wide types.
#include "infini/ops/schemas/reduction.h"
#include "infini/ops/strides.h"
#include "kernels/cpu/block_walk.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/simd/microkernels.h"
#include "ops/host/parallel.h"

namespace infini::cpu {
namespace {

constexpr int64_t kScannedColumns = 1024;

template <typename T, typename Wide, typename Combine>
struct Scanner {
  int64_t length;
  int64_t input_pitch;  // Along the axis, in the direction of the scan.
  int64_t output_pitch;
  Wide identity;
  bool is_exclusive;

  // An exclusive scan is an inclusive one that starts one place later.
  void ScanRow(const T* input, T* output) const {
    Wide total = identity;
    if (is_exclusive) *output = static_cast<T>(total);
    for (int64_t i = is_exclusive; i < length; ++i) {
      total = Combine{}(total, Wide{input[(i - is_exclusive) * input_pitch]});
      output[i * output_pitch] = static_cast<T>(total);
    }
  }

  void ScanColumns(const T* input, T* output, int64_t columns) const {
    std::array<Wide, kScannedColumns> totals;
    std::fill_n(totals.begin(), columns, identity);
    if (is_exclusive) std::fill_n(output, columns, static_cast<T>(identity));
    if constexpr (std::is_same_v<T, float> && std::is_same_v<Combine, std::plus<double>>) {
      return Simd().reductions->add_to_running_sums(
          {input, input_pitch, output + is_exclusive * output_pitch, output_pitch,
           length - is_exclusive, columns, totals.data()});
    }
    for (int64_t i = is_exclusive; i < length; ++i) {
      const T* from = input + (i - is_exclusive) * input_pitch;
      T* to = output + i * output_pitch;
#pragma omp simd
      for (int64_t column = 0; column < columns; ++column) {
        totals[column] = Combine{}(totals[column], Wide{from[column]});
        to[column] = static_cast<T>(totals[column]);
      }
    }
  }
};

template <typename T, typename Wide, typename Combine>
PreparedKernel PrepareScanOf(const Problem& problem, Wide identity) {
  const Layout& input = problem.input(0).layout;
  const Layout& output = problem.output().layout;
  const size_t axis =
      ops::ResolveAxis(problem.input(schema::RunningTotal::kAxis).values[0], input.rank());
  const int64_t direction = problem.attributes.GetBool("reverse") ? -1 : 1;
  const Scanner<T, Wide, Combine> scanner{input.shape[axis], direction * input.strides[axis],
                                          direction * output.strides[axis], identity,
                                          problem.attributes.GetBool("exclusive")};
  std::vector<WalkAxis> others = MergedAxes({input.WithoutAxis(axis), output.WithoutAxis(axis)});
  const bool by_columns = others[0].strides[0] == 1 && others[0].strides[1] == 1;
  const int64_t width = by_columns ? EvenPiece(others[0].size, kScannedColumns, 16) : 1;
  return {[=, walk = BlockWalk(std::move(others), 2, 1, width),
           back = direction < 0 ? scanner.length - 1 : 0,
           threads = problem.threads](const Arguments& arguments) {
    const auto scan = [&](const BlockWalk::Block& block) {
      const T* from = arguments.input<T>(0) + block.offsets[0] - back * scanner.input_pitch;
      T* to = arguments.output<T>() + block.offsets[1] - back * scanner.output_pitch;
      by_columns ? scanner.ScanColumns(from, to, block.columns) : scanner.ScanRow(from, to);
    };
    ops::ParallelRanges(threads, walk.count(), width * scanner.length,
                        [&](int64_t begin, int64_t end, int) { walk.ForEach(begin, end, scan); });
  }};
}

template <typename T, typename Wide = T>
PreparedKernel PrepareScanIn(const Problem& problem) {
  return problem.attributes.GetBool("product")
             ? PrepareScanOf<T, Wide, std::multiplies<Wide>>(problem, 1)
             : PrepareScanOf<T, Wide, std::plus<Wide>>(problem, 0);
}

PreparedKernel PrepareRunningTotal(const Problem& problem) {
  const rt::DataType dtype = problem.output().dtype;
  if (dtype == rt::DataType::kFloat32) return PrepareScanIn<float, double>(problem);
  if (dtype == rt::DataType::kFloat64) return PrepareScanIn<double>(problem);
  return SizeOf(dtype) == 4 ? PrepareScanIn<uint32_t>(problem) : PrepareScanIn<uint64_t>(problem);
}

Support SupportsRunningTotal(const Signature& signature) {
  const rt::DataType dtype = signature.outputs[0].dtype;
  if (IsFloat(dtype) || SizeOf(dtype) >= 4) return {};
  return Support::Decline("needs floats, or integers of 32 or 64 bits");
}

}  // namespace

void AddRunningTotals(KernelList& list) {
  list.AddForAnyType(schema::RunningTotal::kName, "vector", SupportsRunningTotal,
                     WideningHalves(PrepareRunningTotal));
}

}  // namespace infini::cpu
