// Non-maximum suppression. Threads share the classes, and a box meets a vector of kept ones at
// once.
#include <cstring>

#include "base/arithmetic.h"
#include "infini/ops/scratch.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/reduction/sorting.h"
#include "ops/host/parallel.h"
#include "ops/vision/box.h"

namespace infini::cpu {
namespace {

using Suppression = schema::NonMaxSuppression;

class Suppressor {
 public:
  explicit Suppressor(const Problem& problem)
      : boxes_(problem.input(Suppression::kBoxes).layout),
        scores_(problem.input(Suppression::kScores).layout),
        lists_(scores_.Axes(0, 2)),
        limit_(
            std::clamp<int64_t>(problem.input(Suppression::kLimit).values[0], 0, scores_.shape[2])),
        kept_pitch_(RoundUp(limit_, Simd().gemm->lanes)),
        is_centred_(problem.attributes.GetBool("centred")),
        threads_(problem.threads) {
    own_.Reserve(CheckedMultiply(scores_.shape[2], 2 * sizeof(Keyed)));
    kept_place_ = own_.Reserve(FloatBytes(kept_pitch_ * kBoxFieldCount));
  }

  // Each worker's own, and then each list's count.
  size_t workspace_bytes() const {
    return own_.bytes() * threads_ + ops::ByteSize(lists_.count(), rt::DataType::kInt64);
  }

  void operator()(const Arguments& arguments) const {
    constexpr int64_t kRow = 3;
    const float max_overlap = ops::MaxOverlapOf(arguments);
    auto* workspace = static_cast<std::byte*>(arguments.workspace);
    auto* counts = reinterpret_cast<int64_t*>(workspace + own_.bytes() * threads_);
    auto* selected = arguments.output<int64_t>(Suppression::kSelected);
    const auto compute = [&](int64_t list, int64_t end, int worker) {
      for (; list < end; ++list) {
        counts[list] = Select(arguments, list, max_overlap, workspace + worker * own_.bytes(),
                              selected + list * limit_ * kRow);
      }
    };
    ops::ParallelRanges(threads_, lists_.count(), 1 + scores_.shape[2], compute);
    int64_t total = 0;
    for (int64_t list = 0; list < lists_.count(); total += counts[list++]) {
      if (counts[list] == 0) continue;
      std::memmove(selected + total * kRow, selected + list * limit_ * kRow,
                   counts[list] * kRow * sizeof(int64_t));
    }
    *arguments.output<int64_t>(Suppression::kCount) = total;
  }

 private:
  // Best first.
  std::span<const Keyed> Candidates(const float* scores, const float* min_score,
                                    Keyed* entries) const {
    const int64_t length = scores_.shape[2];
    size_t count = 0;
    for (int64_t index = 0; index < length; ++index) {
      if (min_score != nullptr) {
        index += Simd().reductions->find_above(scores + index, length - index, 1, *min_score);
        if (index == length) break;
      }
      const float score = scores[index];
      if (min_score != nullptr ? score > *min_score : !std::isnan(score))
        entries[count++] = {~KeyOf(double{score}), index};
    }
    SortKeyed({entries, count}, entries + length);
    return {entries, count};
  }

  // Writes a row for each box that stays, and gives their number.
  int64_t Select(const Arguments& arguments, int64_t list, float max_overlap, std::byte* scratch,
                 int64_t* rows) const {
    const int64_t image = list / lists_.shape[1];
    const float* boxes = arguments.input<float>(Suppression::kBoxes) + image * boxes_.strides[0];
    auto* kept = reinterpret_cast<float*>(scratch + kept_place_);
    int64_t count = 0;
    for (const Keyed& candidate : Candidates(
             arguments.input<float>(Suppression::kScores) + lists_.OffsetOf(list),
             arguments.input<float>(Suppression::kMinScore), reinterpret_cast<Keyed*>(scratch))) {
      if (count == limit_) break;
      const ops::Box box = ops::Box::Read(boxes + candidate.index * boxes_.strides[1],
                                          boxes_.strides[2], is_centred_);
      const std::array<float, kBoxFieldCount> fields = {box.low[0], box.low[1], box.high[0],
                                                        box.high[1], box.area()};
      if (Simd().reductions->overlaps_any(fields.data(), kept, kept_pitch_, count, max_overlap))
        continue;
      for (int field = 0; field < kBoxFieldCount; ++field) {
        kept[field * kept_pitch_ + count] = fields[field];
      }
      rows =
          std::ranges::copy(std::array{image, list % lists_.shape[1], candidate.index}, rows).out;
      ++count;
    }
    return count;
  }

  Layout boxes_;
  Layout scores_;
  Layout lists_;
  int64_t limit_;
  int64_t kept_pitch_;
  bool is_centred_;
  int threads_;
  ops::Scratch own_;
  size_t kept_place_;
};

Support SupportsSuppression(const Signature& /*signature*/) {
  return {.inputs = {Access::kAnyStrides, Access::kUnitLastStride}, .outputs = {Access::kDense}};
}

}  // namespace

void AddSuppression(KernelList& list) {
  list.AddForAnyType(Suppression::kName, "vector", SupportsSuppression, [](const Problem& problem) {
    const Suppressor suppressor(problem);
    return PreparedKernel{suppressor, suppressor.workspace_bytes()};
  });
}

}  // namespace infini::cpu
