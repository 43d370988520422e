// top_k, and unique_rows for rows of one element.
#include <algorithm>

#include "base/arithmetic.h"
#include "infini/ops/schemas/indexing.h"
#include "infini/ops/schemas/reduction.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/reduction/sorting.h"
#include "ops/host/elements.h"
#include "ops/host/strided_loop.h"

namespace infini::cpu {
namespace {

// Calls visit(Keyed) for each element of a row.
template <typename Visit>
void ForEachKey(rt::DataType dtype, const void* row, int64_t step, int64_t end,
                const Visit& visit) {
  ops::WithWideType(dtype, [&]<typename Wide>(Wide) {
    std::array<Wide, ops::kChunk> values;
    for (int64_t begin = 0; begin < end; begin += ops::kChunk) {
      const int64_t count = std::min(ops::kChunk, end - begin);
      ops::Load(dtype, row, begin * step, step, count, values.data());
      for (int64_t i = 0; i < count; ++i) {
        visit(Keyed{KeyOf(values[i]), begin + i});
      }
    }
  });
}

// The k smallest entries so far. Few are kept in order. More are gathered, and thinned out whenever
// there are twice as many as needed.
class BestEntries {
 public:
  static constexpr int64_t kFew = 24;

  BestEntries(Keyed* entries, int64_t k) : entries_(entries), k_(k) {}

  static int64_t RoomFor(int64_t k) { return 2 * k; }

  // Once there are k, an entry that comes later must have a smaller key than this to be among them.
  bool is_full() const { return is_full_; }
  const Keyed& bar() const { return entries_[k_ - 1]; }

  // In the order of the indices.
  void Offer(Keyed entry) {
    if (is_full_ && entry.key >= bar().key) return;
    if (k_ > kFew) {
      entries_[count_++] = entry;
      if (count_ == RoomFor(k_)) Thin();
      return;
    }
    int64_t place = is_full_ ? k_ - 1 : count_++;
    for (; place > 0 && entry.key < entries_[place - 1].key; --place) {
      entries_[place] = entries_[place - 1];
    }
    entries_[place] = entry;
    is_full_ = count_ == k_;
  }

  void Finish(Keyed* spare) {
    if (k_ <= kFew) return;
    if (!is_full_) return SortKeyed({entries_, entries_ + count_}, spare);
    Thin();
    std::sort(entries_, entries_ + k_);
  }

 private:
  void Thin() {
    std::nth_element(entries_, entries_ + k_ - 1, entries_ + count_);
    count_ = k_;
    is_full_ = true;
  }

  Keyed* entries_;
  int64_t k_;
  int64_t count_ = 0;
  bool is_full_ = false;
};

class TopK {
 public:
  explicit TopK(const Problem& problem)
      : dtype_(problem.input(0).dtype),
        axis_(ops::ResolveAxis(problem.attributes.GetInt("axis"), problem.output().layout.rank())),
        rows_({problem.input(0).layout.WithoutAxis(axis_),
               problem.output(0).layout.WithoutAxis(axis_),
               problem.output(1).layout.WithoutAxis(axis_)}),
        steps_{problem.input(0).strides()[axis_], problem.output(0).strides()[axis_],
               problem.output(1).strides()[axis_]},
        length_(problem.input(0).shape()[axis_]),
        k_(problem.output().shape()[axis_]),
        // Where many are wanted, sorting all is faster than picking them out.
        picked_(k_ > BestEntries::kFew && k_ > length_ / 16 ? length_ : k_),
        is_largest_(problem.attributes.GetBool("largest")),
        threads_(problem.threads) {}

  size_t workspace_bytes() const {
    return CheckedMultiply(worker_entries(), threads_ * sizeof(Keyed));
  }

  void operator()(const Arguments& arguments) const {
    ops::ParallelRanges(
        threads_, rows_.count(), length_ + 16 * k_, [&](int64_t begin, int64_t end, int worker) {
          Keyed* entries = static_cast<Keyed*>(arguments.workspace) + worker * worker_entries();
          rows_.ForEachElement(begin, end, [&](const ops::StridedLoop::Offsets& at) {
            const void* row = ops::Advance(arguments.inputs[0], dtype_, at[0]);
            Rank(row, entries);
            ops::WithWordType(SizeOf(dtype_), [&]<typename Word>(Word) {
              for (int64_t i = 0; i < k_; ++i) {
                const int64_t index = entries[i].index;
                arguments.output<Word>(0)[at[1] + i * steps_[1]] =
                    static_cast<const Word*>(row)[index * steps_[0]];
                arguments.output<int64_t>(1)[at[2] + i * steps_[2]] = index;
              }
            });
          });
        });
  }

 private:
  static constexpr int64_t kShortRow = 12;

  int64_t worker_entries() const { return std::max(2 * BestEntries::RoomFor(picked_), kShortRow); }

  void Rank(const void* row, Keyed* entries) const {
    const uint64_t flip = is_largest_ ? ~uint64_t{0} : 0;
    if (length_ <= kShortRow) return RankByCounting(row, flip, entries);
    BestEntries best(entries, picked_);
    if (dtype_ == rt::DataType::kFloat32) {
      OfferFloats(static_cast<const float*>(row), flip, best);
    } else {
      ForEachKey(dtype_, row, steps_[0], length_,
                 [&](Keyed entry) { best.Offer({entry.key ^ flip, entry.index}); });
    }
    best.Finish(entries + BestEntries::RoomFor(picked_));
  }

  // An element's rank is the number of those that beat it, which takes no branch to find.
  void RankByCounting(const void* row, uint64_t flip, Keyed* entries) const {
    std::array<uint64_t, kShortRow> keys;
    std::array<int64_t, kShortRow> ranks;
    ForEachKey(dtype_, row, steps_[0], length_,
               [&](Keyed entry) { keys[entry.index] = entry.key ^ flip; });
    const int64_t length = length_;
    for (int64_t later = 0; later < length; ++later) {
      int64_t beaten = 0;
      for (int64_t earlier = 0; earlier < later; ++earlier) {
        const int64_t wins = keys[later] < keys[earlier];
        ranks[earlier] += wins;
        beaten += wins;
      }
      ranks[later] = later - beaten;
    }
    for (int64_t index = 0; index < length; ++index) {
      entries[ranks[index]].index = index;
    }
  }

  // A vector search passes over those that are below the bar.
  void OfferFloats(const float* row, uint64_t flip, BestEntries& best) const {
    constexpr int64_t kWorthASearch = 32;
    const float sign = is_largest_ ? 1 : -1;
    for (int64_t index = 0; index < length_; ++index) {
      if (best.is_full() && steps_[0] == 1 && length_ - index >= kWorthASearch) {
        index += Simd().reductions->find_above(row + index, length_ - index, sign,
                                               sign * row[best.bar().index]);
        if (index == length_) return;
      }
      best.Offer({KeyOf(double{row[index * steps_[0]]}) ^ flip, index});
    }
  }

  rt::DataType dtype_;
  size_t axis_;
  ops::StridedLoop rows_;
  std::array<int64_t, 3> steps_;  // Of the input and the two outputs.
  int64_t length_;
  int64_t k_;
  int64_t picked_;
  bool is_largest_;
  int threads_;
};

Support SupportsUnique(const Signature& signature) {
  const std::optional<ops::Dims>& shape = signature.inputs[0].value().shape;
  if (!shape || !(shape->back() == 1)) return Support::Decline("needs rows of one element");
  return {.outputs = std::vector(signature.outputs.size(), Access::kDense)};
}

PreparedKernel PrepareUnique(const Problem& problem) {
  using enum schema::UniqueRows::Output;
  const ops::Operand& input = problem.input(0);
  const int64_t rows = input.shape()[0];
  const auto run = [=](const Arguments& arguments) {
    const std::span entries(static_cast<Keyed*>(arguments.workspace), rows);
    ForEachKey(input.dtype, arguments.inputs[0], input.strides()[0], rows,
               [&](Keyed entry) { entries[entry.index] = entry; });
    SortKeyed(entries, entries.data() + rows);
    int64_t* firsts = arguments.output<int64_t>(kFirstRows);
    int64_t* sizes = arguments.output<int64_t>(kGroupSizes);
    std::fill_n(firsts, rows, 0);
    std::fill_n(sizes, rows, 0);
    int64_t groups = 0;
    for (int64_t i = 0; i < rows; ++i) {
      if (i == 0 || entries[i].key != entries[i - 1].key) firsts[groups++] = entries[i].index;
      arguments.output<int64_t>(kGroupOfRow)[entries[i].index] = groups - 1;
      ++sizes[groups - 1];
    }
    *arguments.output<int64_t>(kGroupCount) = groups;
  };
  return {run, static_cast<size_t>(CheckedMultiply(rows, 2 * sizeof(Keyed)))};
}

}  // namespace

void AddRankings(KernelList& list) {
  list.AddForAnyType(schema::TopK::kName, "keys", AnyStrides, [](const Problem& problem) {
    const TopK top_k(problem);
    return PreparedKernel{top_k, top_k.workspace_bytes()};
  });
  list.AddForAnyType(schema::UniqueRows::kName, "keys", SupportsUnique, PrepareUnique);
}

}  // namespace infini::cpu
