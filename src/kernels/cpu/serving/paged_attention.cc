// A task is some rows of one sequence and key head, where a row is one query of one head in the
// group. Few rows stream the cache once, from where it lies, and in decoding a task does so for
// several key heads, which lie side by side in a block. Many rows take it in dense chunks, with an
// online softmax. A row that is not finite is done again by the reference, since a hidden value's
// NaN, times a weight of 0, may have spoilt it.
#include "ops/attention/paged_attention.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "base/arithmetic.h"
#include "infini/ops/scratch.h"
#include "kernels/cpu/kernels.h"
#include "ops/host/parallel.h"

namespace infini::cpu {
namespace {

using Paged = ops::PagedHeads;

constexpr int64_t kPanelKeys = 96;
// Blocks are short and scattered, so one stream of reads never gets up to speed. Few rows read so
// many stretches of their keys in turns.
constexpr int64_t kStreams = 4;
// A task of several key heads keeps at most so many scores, which fit in the second-level cache.
constexpr int64_t kMostScores = 128 << 10;
// With fewer, a long sequence would leave the other threads idle.
constexpr int64_t kTasksPerThread = 2;

class PagedKernel {
 public:
  explicit PagedKernel(const Problem& problem)
      : paged_(problem),
        type_(FloatTypeOf(problem.output().dtype)),
        cache_type_(FloatTypeOf(paged_.cache_type)),
        threads_(problem.threads),
        group_(paged_.heads / paged_.key_heads),
        width_(Simd().serving->panel_width) {
    const int64_t sizes = paged_.key_size + paged_.value_size;
    const int64_t few_rows = std::min(group_, FewQueries::kMost);
    const int64_t rows = std::max(width_, few_rows * paged_.key_heads);
    const int64_t head_scores = CheckedMultiply(few_rows, paged_.most_keys);
    const int64_t all_scores = CheckedMultiply(head_scores, paged_.key_heads);
    addresses_ = worker_.Reserve((2 * paged_.most_keys + CacheRows::kRowsAtOnce) * sizeof(void*));
    distances_ = worker_.Reserve(FloatBytes(paged_.most_keys));
    queries_ = worker_.Reserve(FloatBytes(rows * paged_.key_size));
    sums_ = worker_.Reserve(FloatBytes(rows * paged_.value_size));
    scores_ = worker_.Reserve(FloatBytes(
        std::max({head_scores, std::min(all_scores, kMostScores), kPanelKeys * width_})));
    weighed_ = worker_.Reserve(rows * sizeof(ScoreRow));
    chunk_ = worker_.Reserve(FloatBytes(kPanelKeys * sizes));
    columns_ = worker_.Reserve(FloatBytes(6 * width_));
    doubles_ = worker_.Reserve((paged_.most_keys + paged_.value_size) * sizeof(double));
  }

  // The workers' memory, and then the list of pieces.
  size_t workspace_bytes() const {
    const int64_t pieces_per_query = CeilDivide(group_, std::min(width_, FewQueries::kMost));
    return threads_ * worker_.bytes() +
           paged_.tokens * paged_.key_heads * pieces_per_query * sizeof(Piece);
  }

  void operator()(const Arguments& arguments) const {
    paged_.Check(arguments);
    auto* memory = static_cast<std::byte*>(arguments.workspace);
    auto* pieces = reinterpret_cast<Piece*>(memory + threads_ * worker_.bytes());
    const int64_t count = ListPieces(arguments, pieces);
    ops::ParallelFor(threads_, count, [&](int64_t index, int worker) {
      const Piece& piece = pieces[index];
      const Task task{arguments, paged_.SequenceAt(arguments, piece.sequence), piece,
                      memory + worker * worker_.bytes()};
      IsPanelled(task.sequence) ? RunPanel(task) : RunFew(task);
    });
    paged_.FillPadding(arguments);
  }

 private:
  struct Piece {
    int64_t sequence;
    int64_t first_key_head;
    int64_t key_heads;  // More than one only if `rows` is a single query's whole group.
    int64_t first_row;
    int64_t rows;  // Of each key head.
  };

  struct Task {
    const Arguments& arguments;
    Paged::Sequence sequence;
    Piece piece;
    std::byte* memory;

    template <typename T>
    T* At(size_t offset) const {
      return reinterpret_cast<T*>(memory + offset);
    }
  };

  bool IsPanelled(const Paged::Sequence& sequence) const {
    return sequence.queries > 1 && 3 * sequence.queries * group_ >= width_;
  }

  // A row's arithmetic does not depend on this, and so not on the batch or the threads.
  int64_t KeyHeadsAtOnce(const Paged::Sequence& sequence) const {
    if (sequence.queries != 1 || group_ > FewQueries::kMost) return 1;
    const int64_t scores = group_ * paged_.KeysOf(sequence, 0, 0).size();
    const int64_t fitting = std::max<int64_t>(kMostScores / std::max<int64_t>(scores, 1), 1);
    const int64_t tasks =
        threads_ > 1 ? CeilDivide(kTasksPerThread * threads_, paged_.sequences) : 1;
    return std::clamp<int64_t>(paged_.key_heads / tasks, 1, fitting);
  }

  // Outside a panel, a piece stays within one query, so its rows see the same keys.
  int64_t ListPieces(const Arguments& arguments, Piece* pieces) const {
    int64_t count = 0;
    for (int64_t index = 0; index < paged_.sequences; ++index) {
      const Paged::Sequence sequence = paged_.SequenceAt(arguments, index);
      const int64_t all = sequence.queries * group_;
      const int64_t at_once = KeyHeadsAtOnce(sequence);
      for (int64_t head = 0; head < paged_.key_heads; head += at_once) {
        const int64_t heads = std::min(at_once, paged_.key_heads - head);
        for (int64_t row = 0; row < all;) {
          const int64_t rows = IsPanelled(sequence)
                                   ? std::min(width_, all - row)
                                   : std::min(FewQueries::kMost, group_ - row % group_);
          pieces[count++] = {index, head, heads, row, rows};
          row += rows;
        }
      }
    }
    return count;
  }

  // A task's rows are counted through all of its key heads.
  int64_t QueryOf(const Task& task, int64_t row) const {
    return (task.piece.first_row + row % task.piece.rows) / group_;
  }
  int64_t HeadOf(const Task& task, int64_t row) const {
    const int64_t key_head = task.piece.first_key_head + row / task.piece.rows;
    return key_head * group_ + (task.piece.first_row + row) % group_;
  }
  Paged::Keys SeenBy(const Task& task, int64_t first_row, int64_t last_row) const {
    return paged_.KeysOf(task.sequence, QueryOf(task, first_row), QueryOf(task, last_row));
  }
  float SlopeOf(const Task& task, int64_t row) const {
    return paged_.SlopeOf(task.arguments, task.sequence.index, HeadOf(task, row));
  }
  int64_t OffsetOf(const Task& task, int64_t row, const Sizes& strides) const {
    return (task.sequence.first_token + QueryOf(task, row)) * strides[0] +
           HeadOf(task, row) * strides[1];
  }

  // Calls visit(position, its place in the order of reading), for rising positions.
  template <typename Visit>
  static void ForEachKey(Paged::Keys keys, int64_t streams, const Visit& visit) {
    // Where it can, a tile takes whole blocks, so that it reads each from end to end.
    constexpr int64_t kTile = CacheRows::kRowsAtOnce;
    const int64_t stretch = keys.size() / kTile * kTile / streams;
    int64_t position = keys.begin;
    for (int64_t stream = 0; stream < streams; ++stream) {
      for (int64_t turn = 0; turn < stretch; ++turn) {
        visit(position++, turn * streams + stream);
      }
    }
    for (; position < keys.end; ++position) {
      visit(position, position - keys.begin);
    }
  }

  // The values' addresses follow the keys', so the last keys prefetch the first values.
  CacheRows RowsOf(const Task& task, Paged::Input input, int64_t count) const {
    const bool is_key = input == Paged::kKey;
    return {task.At<const void*>(addresses_) + (is_key ? 0 : count), count,
            is_key ? paged_.key_size : paged_.value_size, task.piece.key_heads,
            paged_.StridesOf(input)[2]};
  }

  void FindRows(const Task& task, Paged::Keys keys, int64_t streams) const {
    const void** rows = task.At<const void*>(addresses_);
    const std::byte* block_start = nullptr;
    for (const Paged::Input input : {Paged::kKey, Paged::kValue}) {
      const Sizes& strides = paged_.StridesOf(input);
      const int64_t step = BytesOf(cache_type_, strides[1]);
      int64_t first = 0;  // The positions of that block.
      int64_t end = 0;
      ForEachKey(keys, streams, [&](int64_t position, int64_t place) {
        if (position >= end) {
          first = position - position % paged_.block_size;
          end = first + paged_.block_size;
          const int64_t block = paged_.BlockOf(task.arguments, task.sequence.index, position);
          block_start = static_cast<const std::byte*>(
              Advance(task.arguments.inputs[input], cache_type_,
                      block * strides[0] + task.piece.first_key_head * strides[2]));
        }
        rows[place] = block_start + (position - first) * step;
      });
      rows += keys.size();
    }
    std::fill_n(rows, CacheRows::kRowsAtOnce, block_start);
  }

  // With the scale applied, and `step` between its elements.
  void LoadQuery(const Task& task, int64_t row, float* target, int64_t step) const {
    const void* stored = Advance(task.arguments.inputs[Paged::kQuery], type_,
                                 OffsetOf(task, row, paged_.StridesOf(Paged::kQuery)));
    const float* query = Widen(stored, type_, paged_.key_size, task.At<float>(chunk_));
    const auto scale = static_cast<float>(paged_.scale);
    for (int64_t index = 0; index < paged_.key_size; ++index) {
      target[index * step] = query[index] * scale;
    }
  }

  void StoreResult(const Task& task, int64_t row, const float* sums, float largest,
                   float total) const {
    void* output =
        Advance(task.arguments.outputs[0], type_, OffsetOf(task, row, paged_.output.strides()));
    const int64_t query = QueryOf(task, row);
    if (total > 0 && Simd().norms->scale[type_](sums, 1 / total, output, paged_.value_size)) {
      return paged_.StoreLogSum(task.arguments, task.sequence.first_token + query,
                                HeadOf(task, row), largest + std::log(total));
    }
    paged_.ComputeRow(task.arguments, task.sequence, query, HeadOf(task, row),
                      task.At<double>(doubles_));
  }

  void RunFew(const Task& task) const {
    const ServingKernels& simd = *Simd().serving;
    const int64_t rows = task.piece.key_heads * task.piece.rows;
    const Paged::Keys keys = SeenBy(task, 0, 0);
    const int64_t seen = keys.size();
    FindRows(task, keys, kStreams);
    auto* queries = task.At<float>(queries_);
    auto* scores = task.At<float>(scores_);
    auto* sums = task.At<float>(sums_);
    float* distances = paged_.inputs[Paged::kSlopes] ? task.At<float>(distances_) : nullptr;
    if (distances != nullptr) {
      const int64_t own = task.sequence.PositionOf(QueryOf(task, 0));
      ForEachKey(keys, kStreams, [&](int64_t position, int64_t place) {
        distances[place] = static_cast<float>(std::abs(position - own));
      });
    }
    for (int64_t row = 0; row < rows; ++row) {
      LoadQuery(task, row, queries + row * paged_.key_size, 1);
    }
    simd.score_keys[cache_type_](RowsOf(task, Paged::kKey, seen),
                                 {task.piece.rows, queries, scores, seen});
    auto* weighed = task.At<ScoreRow>(weighed_);
    for (int64_t row = 0; row < rows; ++row) {
      weighed[row] = {scores + row * seen, seen, softcap(), SlopeOf(task, row), distances, 0, 0};
      simd.weigh(weighed[row]);
    }
    std::fill_n(sums, rows * paged_.value_size, 0.0F);
    simd.sum_values[cache_type_](RowsOf(task, Paged::kValue, seen),
                                 {task.piece.rows, sums, scores, seen});
    for (int64_t row = 0; row < rows; ++row) {
      StoreResult(task, row, sums + row * paged_.value_size, weighed[row].largest,
                  weighed[row].total);
    }
  }

  void RunPanel(const Task& task) const {
    const ServingKernels& simd = *Simd().serving;
    const int64_t rows = task.piece.rows;
    const Paged::Keys seen = SeenBy(task, 0, rows - 1);
    FindRows(task, seen, 1);
    auto* queries = task.At<float>(queries_);
    auto* keys = task.At<float>(chunk_);
    float* values = keys + kPanelKeys * paged_.key_size;
    auto* positions = task.At<float>(columns_);
    float* first_seen = positions + width_;
    float* last_seen = first_seen + width_;
    float* slopes = last_seen + width_;
    QueryPanel panel{.queries = queries,
                     .keys = keys,
                     .values = values,
                     .count = 0,
                     .key_size = paged_.key_size,
                     .value_size = paged_.value_size,
                     .softcap = softcap(),
                     .positions = positions,
                     .first_seen = first_seen,
                     .last_seen = last_seen,
                     .slopes = paged_.inputs[Paged::kSlopes] ? slopes : nullptr,
                     .scores = task.At<float>(scores_),
                     .largest = slopes + width_,
                     .totals = slopes + 2 * width_,
                     .sums = task.At<float>(sums_)};
    // Spare columns repeat the last row.
    for (int64_t column = 0; column < width_; ++column) {
      const int64_t row = std::min(column, rows - 1);
      LoadQuery(task, row, queries + column, width_);
      slopes[column] = SlopeOf(task, row);
    }
    std::fill_n(panel.largest, width_, -FLT_MAX);
    std::fill_n(panel.totals, width_, 0.0F);
    std::fill_n(panel.sums, width_ * paged_.value_size, 0.0F);

    for (int64_t first = seen.begin; first < seen.end; first += kPanelKeys) {
      panel.count = std::min(kPanelKeys, seen.end - first);
      for (int64_t column = 0; column < width_; ++column) {
        const int64_t query = QueryOf(task, std::min(column, rows - 1));
        const Paged::Keys own = paged_.KeysOf(task.sequence, query, query);
        positions[column] = static_cast<float>(task.sequence.PositionOf(query) - first);
        first_seen[column] = static_cast<float>(own.begin - first);
        last_seen[column] = static_cast<float>(own.end - 1 - first);
      }
      for (const Paged::Input input : {Paged::kKey, Paged::kValue}) {
        const CacheRows all = RowsOf(task, input, seen.size());
        simd.widen_rows[cache_type_]({all.rows + (first - seen.begin), panel.count, all.size},
                                     input == Paged::kKey ? keys : values);
      }
      simd.attend(panel);
    }
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t index = 0; index < paged_.value_size; ++index) {
        values[index] = panel.sums[index * width_ + row];
      }
      StoreResult(task, row, values, panel.largest[row], panel.totals[row]);
    }
  }

  float softcap() const { return static_cast<float>(paged_.softcap); }

  Paged paged_;
  FloatType type_;
  FloatType cache_type_;
  int threads_;
  int64_t group_;
  int64_t width_;
  // The places in a worker's memory.
  ops::Scratch worker_;
  size_t addresses_;
  size_t distances_;
  size_t queries_;
  size_t sums_;
  size_t scores_;
  size_t weighed_;
  size_t chunk_;
  size_t columns_;
  size_t doubles_;
};

}  // namespace

void AddPagedAttention(KernelList& list) {
  const auto supports = [](const Signature& /*signature*/) {
    constexpr Access kRows = Access::kUnitLastStride;
    return Support{.inputs = {kRows, kRows, kRows}, .outputs = {kRows}};
  };
  list.Add(Paged::kName, "paged", supports, [](const Problem& problem) {
    const PagedKernel kernel(problem);
    return PreparedKernel{kernel, kernel.workspace_bytes()};
  });
}

}  // namespace infini::cpu
