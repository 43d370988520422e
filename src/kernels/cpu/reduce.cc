// Sums, means and extremes over any axes. Partial sums are float32, and meet in double.
#include "infini/ops/schemas/reduction.h"

#include <array>

#include "base/arithmetic.h"
#include "kernels/cpu/kernels.h"
#include "ops/host/elements.h"
#include "ops/host/strided_loop.h"

namespace infini::cpu {
namespace {

using ops::StridedLoop;

constexpr int64_t kColumnsPerTask = 256;
constexpr int64_t kRowsPerPartialSum = 256;

struct Reduction {
  StridedLoop results;   // Over the input's kept axes, then the output.
  StridedLoop elements;  // Over the input's reduced axes.
  double divisor;
  const RowKernels* kernels;

  // For neighbouring results that are neighbours in the input, as in channels-last pooling.
  void SumColumns(const float* input, int64_t count, float* output) const {
    std::array<double, kColumnsPerTask> totals{};
    std::array<float, kColumnsPerTask> partial;
    elements.ParallelChunks(1, kRowsPerPartialSum, [&](const auto& offsets, int64_t rows) {
      kernels->sum_columns(input + offsets[0], elements.steps()[0], rows, count, partial.data());
      for (int64_t i = 0; i < count; ++i) {
        totals[i] += partial[i];
      }
    });
    for (int64_t i = 0; i < count; ++i) {
      output[i * results.steps()[1]] = static_cast<float>(totals[i] / divisor);
    }
  }

  float SumOne(const float* input) const {
    double total = 0;
    const int64_t step = elements.steps()[0];
    elements.ForEachRun(0, elements.count(), [&](const auto& offsets, int64_t count) {
      if (step == 1) {
        total += kernels->sum(input + offsets[0], count);
        return;
      }
      for (int64_t i = 0; i < count; ++i) {
        total += input[offsets[0] + i * step];
      }
    });
    return static_cast<float>(total / divisor);
  }

  void Run(const float* input, float* output, int threads) const {
    if (results.steps()[0] != 1 || results.run_length() == 1) {
      results.ParallelElements(threads, elements.count(), [&](const auto& offsets) {
        output[offsets[1]] = SumOne(input + offsets[0]);
      });
      return;
    }
    // Threads take whole cache lines of columns.
    constexpr int64_t kUnit = 64;
    const auto compute = [&](int64_t begin, int64_t end, int) {
      const int64_t last = std::min(end * kUnit, results.count());
      results.ForEachRun(begin * kUnit, last, [&](const auto& offsets, int64_t length) {
        for (int64_t done = 0; done < length; done += kColumnsPerTask) {
          SumColumns(input + offsets[0] + done, std::min(kColumnsPerTask, length - done),
                     output + offsets[1] + done * results.steps()[1]);
        }
      });
    };
    ops::ParallelRanges(threads, CeilDivide(results.count(), kUnit), kUnit * elements.count() / 4,
                        compute);
  }
};

PreparedKernel PrepareReduction(bool is_mean, const Problem& problem) {
  const ops::ReductionAxes axes(problem);
  const Reduction reduction{StridedLoop({axes.kept, axes.output}), StridedLoop({axes.reduced}),
                            is_mean ? static_cast<double>(axes.reduced.count()) : 1.0, Simd().rows};
  return {[reduction, threads = problem.threads](const Arguments& arguments) {
    reduction.Run(arguments.input<float>(0), arguments.output<float>(), threads);
  }};
}

PreparedKernel PrepareExtreme(bool is_largest, const Problem& problem) {
  const ops::ReductionAxes axes(problem);
  return {[is_largest, results = StridedLoop({axes.kept, axes.output}),
           elements = StridedLoop({axes.reduced}),
           of_run = is_largest ? Simd().rows->largest : Simd().rows->smallest,
           threads = problem.threads](const Arguments& arguments) {
    results.ParallelElements(threads, elements.count(), [&](const StridedLoop::Offsets& place) {
      const float* input = arguments.input<float>(0) + place[0];
      float best = is_largest ? -HUGE_VALF : HUGE_VALF;
      const auto meet = [&](float x) {
        best = is_largest ? ops::Maximum(best, x) : ops::Minimum(best, x);
      };
      if (elements.steps()[0] == 1) {
        elements.ForEachRun(0, elements.count(), [&](const auto& at, int64_t count) {
          meet(of_run(input + at[0], count));
        });
      } else {
        elements.ForEachElement(0, elements.count(), [&](const auto& at) { meet(input[at[0]]); });
      }
      arguments.output<float>()[place[1]] = best;
    });
  }};
}

}  // namespace

void AddReductions(KernelList& list) {
  list.AddWidening("reduce_sum", "vector", AnyStrides, std::bind_front(PrepareReduction, false));
  list.AddWidening("reduce_mean", "vector", AnyStrides, std::bind_front(PrepareReduction, true));
  list.AddWidening("reduce_max", "vector", AnyStrides, std::bind_front(PrepareExtreme, true));
  list.AddWidening("reduce_min", "vector", AnyStrides, std::bind_front(PrepareExtreme, false));
}

}  // namespace infini::cpu
