// Where each maximum of a pool lies, for float32 over up to three axes.
#include <bit>
#include <cmath>

#include "infini/ops/schemas/convolution.h"
#include "kernels/cpu/kernels.h"
#include "ops/host/parallel.h"

namespace infini::cpu {
namespace {

constexpr size_t kIndexedAxes = 3;

// The part of one window that lies inside the input.
struct InsideSpan {
  int64_t first;
  int64_t count;
};

class PoolIndices {
 public:
  explicit PoolIndices(const Problem& problem)
      : planes_(problem.input(0).layout.Axes(0, 2).count()), threads_(problem.threads) {
    std::vector<ops::WindowAxis> axes =
        ops::Window(problem, problem.attributes.GetInts("window")).axes();
    axes.insert(axes.begin(), kIndexedAxes - axes.size(), {1, 1, 1, 1, 1, 0, 0});
    for (size_t index = kIndexedAxes; index-- > 0;) {
      const ops::WindowAxis& axis = axes[index];
      for (int64_t position = 0; position < axis.output; ++position) {
        const auto [begin, end] = axis.TapsInside(position);
        spans_[index].push_back(
            {(axis.Origin(position) + begin * axis.dilation) * plane_size_, end - begin});
      }
      steps_[index] = axis.dilation * plane_size_;
      plane_size_ *= axis.input;
      results_ *= axis.output;
    }
  }

  void operator()(const Arguments& arguments) const {
    ops::ParallelRanges(threads_, planes_, 4 * results_, [&](int64_t plane, int64_t end, int) {
      for (int64_t* output = arguments.output<int64_t>() + plane * results_; plane < end; ++plane) {
        for (const InsideSpan& z : spans_[0]) {
          for (const InsideSpan& y : spans_[1]) {
            for (const InsideSpan& x : spans_[2]) {
              const int64_t first = plane * plane_size_ + z.first + y.first + x.first;
              *output++ = Best(arguments.input<float>(0), first, z.count, y.count, x.count);
            }
          }
        }
      }
    });
  }

 private:
  // Floats as integers in the same order, so that the choice needs no branch. NaN is the largest.
  static int32_t RankOf(float x) {
    const int32_t magnitude = std::bit_cast<int32_t>(x) & 0x7fffffff;
    const int32_t sign = std::bit_cast<int32_t>(x) >> 31;
    return std::isnan(x) ? std::numeric_limits<int32_t>::max() : (magnitude ^ sign) - sign;
  }

  int64_t Best(const float* input, int64_t first, int64_t depth, int64_t rows,
               int64_t columns) const {
    int64_t best = -1;
    int32_t best_rank = std::numeric_limits<int32_t>::min();
    for (int64_t z = 0; z < depth; ++z) {
      for (int64_t y = 0; y < rows; ++y) {
        int64_t index = first + z * steps_[0] + y * steps_[1];
        for (int64_t x = 0; x < columns; ++x, index += steps_[2]) {
          const int32_t rank = RankOf(input[index]);
          best ^= (best ^ index) & -static_cast<int64_t>(rank > best_rank);
          best_rank = std::max(best_rank, rank);
        }
      }
    }
    return best;
  }

  int64_t planes_;
  int threads_;
  int64_t plane_size_ = 1;
  int64_t results_ = 1;  // Per plane.
  std::array<std::vector<InsideSpan>, kIndexedAxes> spans_;
  std::array<int64_t, kIndexedAxes> steps_{};
};

Support SupportsPoolIndices(const Signature& signature) {
  if (signature.inputs[0].value().dtype != rt::DataType::kFloat32 ||
      signature.attributes.GetInts("window").size() > kIndexedAxes ||
      signature.attributes.GetBool("column_major")) {
    return Support::Decline("needs float32 in row-major order, over up to three axes");
  }
  return {.inputs = {Access::kDense}, .outputs = {Access::kDense}};
}

}  // namespace

void AddPoolIndices(KernelList& list) {
  list.AddForAnyType("max_pool_indices", "scalar", SupportsPoolIndices,
                     [](const Problem& problem) { return PreparedKernel{PoolIndices(problem)}; });
}

}  // namespace infini::cpu
