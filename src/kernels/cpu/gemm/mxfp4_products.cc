// grouped_matmul on an MXFP4 weight, which is read as it is stored. A task takes some columns of
// every group that has rows, so a group without any is never read.
#include <algorithm>

#include "base/arithmetic.h"
#include "infini/ops/scratch.h"
#include "kernels/cpu/kernels.h"
#include "ops/host/parallel.h"
#include "ops/matmul/grouped_matmul.h"

namespace infini::cpu {
namespace {

class Mxfp4Gemm {
 public:
  explicit Mxfp4Gemm(const Problem& problem)
      : form_(problem),
        threads_(problem.threads),
        inputs_(problem.input(Grouped::kInput).layout.count()),
        sorted_(space_.Reserve(form_.rows * sizeof(int64_t))),
        ends_(space_.Reserve((form_.groups + 1) * sizeof(int64_t))),
        split_(space_.Reserve(FloatBytes(inputs_))) {}

  size_t workspace_bytes() const { return space_.bytes(); }

  void operator()(const Arguments& arguments) const {
    auto* memory = static_cast<std::byte*>(arguments.workspace);
    auto* sorted = reinterpret_cast<int64_t*>(memory + sorted_);
    auto* ends = reinterpret_cast<int64_t*>(memory + ends_);
    auto* split = reinterpret_cast<float*>(memory + split_);
    form_.SortRows(arguments, sorted, ends);
    const auto* input = arguments.input<float>(Grouped::kInput);
    for (int64_t index = 0; index < inputs_; ++index) {
      const int64_t within = index % kBlock;
      split[index - within + within / 2 + within % 2 * (kBlock / 2)] = input[index];
    }
    ops::ParallelFor(threads_, CeilDivide(form_.columns, kColumnsPerTask), [&](int64_t task, int) {
      for (int64_t group = 0, next = 0; group < form_.groups; ++group) {
        while (next < ends[group]) {
          Mxfp4Product product = WeightOf(arguments, group, task * kColumnsPerTask);
          for (; product.rows < Mxfp4Product::kMostRows && next < ends[group]; ++next) {
            product.a[product.rows] = split + sorted[next] / form_.choices * form_.depth;
            product.outputs[product.rows++] =
                arguments.output<float>() + sorted[next] * form_.columns + task * kColumnsPerTask;
          }
          Simd().serving->multiply_mxfp4(product);
        }
      }
    });
  }

 private:
  using Grouped = ops::GroupedProduct;
  static constexpr int64_t kBlock = ops::Encoding::kMxBlockSize;
  static constexpr int64_t kColumnsPerTask = 64;

  Mxfp4Product WeightOf(const Arguments& arguments, int64_t group, int64_t column) const {
    const int64_t first = group * form_.columns + column;
    const auto* bias = arguments.input<float>(Grouped::kBias);
    return {.a = {},
            .outputs = {},
            .rows = 0,
            .values = arguments.input<uint8_t>(Grouped::kWeights) + first * form_.depth / 2,
            .scales = arguments.input<uint8_t>(Grouped::kScales) + first * form_.depth / kBlock,
            .columns = std::min(kColumnsPerTask, form_.columns - column),
            .blocks = form_.depth / kBlock,
            .bias = bias != nullptr ? bias + first : nullptr};
  }

  Grouped form_;
  int threads_;
  int64_t inputs_;
  ops::Scratch space_;
  size_t sorted_;
  size_t ends_;
  size_t split_;
};

}  // namespace

void AddMxfp4Products(KernelList& list) {
  const auto supports = [](const Signature& signature) {
    if (signature.attributes.GetInt("k") % ops::Encoding::kMxBlockSize != 0)
      return Support::Decline("needs whole blocks");
    return Support{std::vector(ops::GroupedProduct::kScales + 1, Access::kDense), {Access::kDense}};
  };
  list.Add(ops::GroupedProduct::kName, "mxfp4", supports, [](const Problem& problem) {
    const Mxfp4Gemm gemm(problem);
    return PreparedKernel{gemm, gemm.workspace_bytes()};
  });
  list.kernels.back().encodings = {"mxfp4"};
}

}  // namespace infini::cpu
