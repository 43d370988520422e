// Attention by blocks of queries. A task computes one block's scores, their softmax and the
// weighted values, so the whole score matrix is never stored. Where queries see only some keys,
// those are taken in chunks, and a block skips the chunks that it does not see.
#include "infini/ops/schemas/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>

#include "base/arithmetic.h"
#include "kernels/cpu/gemm/matrix_product.h"
#include "kernels/cpu/kernels.h"
#include "ops/host/elements.h"

namespace infini::cpu {
namespace {

using ops::AttentionHeads;
using enum schema::Attention::Input;
using KeyRange = AttentionHeads::KeyRange;

// A block's scores should fit the second-level cache, beside a head's keys and values.
constexpr int64_t kScoreFloats = int64_t{48} * 1024;
constexpr int64_t kMaxBlockRows = 8 * kRowUnit;
// Up to this many queries read the keys and values once, where they are.
constexpr int64_t kFewQueries = 4;
// Chunks of keys come in whole panels on every instruction set.
constexpr int64_t kChunkUnit = 64;
constexpr int64_t kMaxChunkKeys = 512;

Support SupportsAttention(const GemmTile* /*rounding*/, const Signature& /*signature*/) {
  return {.inputs = {Access::kUnitLastStride}, .outputs = {Access::kUnitLastStride}};
}

// A step of decoding has one query per head. Heads that share their keys and values become the
// queries of one head, which reads those once, as long as that leaves a head for every thread.
AttentionHeads WithGroupsAsQueries(AttentionHeads heads, int threads) {
  const int64_t group = heads.key.starts.shape.back();
  const auto is_vector = [](const AttentionHeads::Matrices& matrices) {
    return matrices.row_step == 1 || matrices.column_step == 1;
  };
  if (heads.queries != 1 || !is_vector(heads.key) || !is_vector(heads.value)) return heads;
  int64_t rows = std::min(group, Gemv::kMaxRows);
  while (rows > 1 && (group % rows != 0 || heads.count() / rows < threads)) {
    --rows;
  }
  if (rows <= 1) return heads;

  heads.queries = rows;
  heads.is_causal = false;
  heads.key.starts.shape.back() = heads.value.starts.shape.back() = group / rows;
  for (AttentionHeads::Matrices* matrices :
       {&heads.query, &heads.mask, &heads.first_keys, &heads.end_keys, &heads.output}) {
    const size_t head_axis = matrices->starts.rank() - 2;
    matrices->row_step = matrices->starts.strides[head_axis];
    matrices->starts.strides[head_axis] *= rows;
    matrices->starts.shape[head_axis] /= rows;
  }
  return heads;
}

bool SkipsKeys(const AttentionHeads& heads) {
  return heads.has_ranges || (heads.is_causal && heads.queries > 1);
}

// Small chunks fit a causal block more closely, and large ones make better products.
int64_t ChunkKeys(const AttentionHeads& heads, bool is_packed) {
  int64_t keys = heads.keys;
  if (SkipsKeys(heads)) {
    keys = is_packed ? std::clamp(RoundUp(keys / 8, kChunkUnit), kChunkUnit, kMaxChunkKeys)
                     : kMaxChunkKeys;
  }
  return std::max<int64_t>(std::min(keys, heads.keys), 1);
}

bool AttentionGainsFromRounding(const GemmTile& tile, const Problem& problem) {
  const AttentionHeads heads(problem);
  // A head is so narrow that int16 needs long sequences to gain, and all their keys in one chunk.
  const bool is_int16 = tile.factors == Factors::kInt16;
  return std::min(heads.queries, heads.keys) >= (is_int16 ? 3 : 1) * kRowsWorthRounding &&
         !(is_int16 && SkipsKeys(heads)) &&
         IsWorthRounding(tile, heads.key_size, ChunkKeys(heads, true));
}

// In int16, the values of all keys share a scale, so those of hidden keys would show in the result.
const GemmTile* RoundingOfValues(const GemmTile* rounding, const Problem& problem,
                                 const AttentionHeads& heads) {
  if (rounding == nullptr || (rounding->factors == Factors::kInt16 && problem.has_input(kMask)))
    return nullptr;
  return IsWorthRounding(*rounding, ChunkKeys(heads, true), heads.value_size) ? rounding : nullptr;
}

class Attention {
 public:
  Attention(const GemmTile* rounding, const Problem& problem, const AttentionHeads& given)
      : heads_(WithGroupsAsQueries(given, problem.threads)),
        key_rounding_(rounding),
        value_rounding_(RoundingOfValues(rounding, problem, heads_)),
        has_groups_as_queries_(heads_.queries != given.queries),
        type_(FloatTypeOf(problem.input(kKey).dtype)),
        value_type_(problem.input(kValue).dtype),
        threads_(problem.threads),
        packs_heads_(given.queries > kFewQueries),
        query_factor_(static_cast<float>(heads_.QueryFactor())),
        query_pitch_(RoundUp(heads_.key_size, kFloatsPerLine)),
        score_pitch_(RoundUp(heads_.keys + 1, kFloatsPerLine)),
        chunk_keys_(ChunkKeys(heads_, packs_heads_)),
        chunks_(CeilDivide(heads_.keys, chunk_keys_)) {
    const int64_t most_rows =
        SkipsKeys(heads_) ? 2 * kRowUnit
                          : std::clamp(kScoreFloats / score_pitch_, kRowUnit, kMaxBlockRows);
    blocks_ = CeilDivide(heads_.queries, most_rows);
    block_rows_ =
        std::min(RoundUp<int64_t>(CeilDivide(heads_.queries, blocks_), 6), heads_.queries);
    blocks_ = CeilDivide(heads_.queries, block_rows_);
    if (chunks_ == 0) return;
    products_[0] = ProductsForBlock(RowsOf(0));
    products_[1] =
        RowsOf(blocks_ - 1) == RowsOf(0) ? products_[0] : ProductsForBlock(RowsOf(blocks_ - 1));
    if (packs_heads_) {
      key_floats_ =
          RoundUp(PackedFloats(heads_.key_size, chunk_keys_, key_rounding_), kFloatsPerLine);
      value_floats_ =
          RoundUp(PackedFloats(chunk_keys_, heads_.value_size, value_rounding_), kFloatsPerLine);
    }
  }

  size_t workspace_bytes() const { return FloatBytes(CheckedMultiply(WorkerFloats(), threads_)); }

  void operator()(const Arguments& arguments) const {
    const int64_t cost = block_rows_ * heads_.keys * heads_.key_size / 4;
    const auto compute = [&](int64_t begin, int64_t end, int index) {
      Worker worker = WorkerAt(arguments, index);
      for (int64_t task = begin; task < end; ++task) {
        RunBlock(arguments, task / blocks_, task % blocks_, worker);
      }
    };
    ops::ParallelRanges(threads_, heads_.count() * blocks_, cost, compute);
  }

 private:
  // For one block and one chunk.
  struct Products {
    std::shared_ptr<const MatrixProduct> scores;
    std::shared_ptr<const MatrixProduct> values;
  };
  using ByChunk = std::array<Products, 2>;  // For a whole chunk, and for the last.

  struct Chunks {
    int64_t begin = 0;
    int64_t end = 0;
  };

  struct Worker {
    float* packed;
    float* queries;
    float* scores;
    float* scratch;
    // Of the current head.
    const void* keys = nullptr;
    const void* values = nullptr;
    Chunks packed_chunks = {};
  };

  int64_t RowsOf(int64_t block) const {
    return std::min(block_rows_, heads_.queries - block * block_rows_);
  }
  int64_t KeysIn(int64_t chunk) const {
    return std::min(chunk_keys_, heads_.keys - chunk * chunk_keys_);
  }
  const Products& ProductsAt(int64_t block, int64_t chunk) const {
    return products_[block + 1 == blocks_ ? 1 : 0][chunk + 1 == chunks_ ? 1 : 0];
  }

  int64_t PackedHeadFloats() const { return chunks_ * (key_floats_ + value_floats_); }
  int64_t WorkerFloats() const {
    return PackedHeadFloats() + block_rows_ * (query_pitch_ + score_pitch_) + scratch_floats_;
  }

  Worker WorkerAt(const Arguments& arguments, int index) const {
    float* packed = static_cast<float*>(arguments.workspace) + index * WorkerFloats();
    float* queries = packed + PackedHeadFloats();
    float* scores = queries + block_rows_ * query_pitch_;
    return {packed, queries, scores, scores + block_rows_ * score_pitch_};
  }

  std::shared_ptr<const MatrixProduct> ProductOf(const GemmShape& shape) {
    auto product = has_groups_as_queries_ ? std::make_shared<MatrixProduct>(Gemv(shape, {}, 1))
                                          : std::make_shared<MatrixProduct>(shape, Activation(), 1);
    scratch_floats_ =
        std::max(scratch_floats_, RoundUp(product->workspace_floats(), kFloatsPerLine));
    return product;
  }

  Products ProductsFor(int64_t rows, int64_t keys) {
    GemmShape shape{.rows = {{rows}, {query_pitch_}},
                    .segments = {{0, heads_.key_size}},
                    .columns = keys,
                    .output_pitch = score_pitch_,
                    .residual_pitch = 0,
                    .batch = {},
                    .alpha = static_cast<float>(heads_.scale) / query_factor_,
                    .b_is_packed = packs_heads_,
                    .b_type = packs_heads_ ? kFloat32 : type_,
                    .b_depth_step = heads_.key.column_step,
                    .b_column_step = heads_.key.row_step,
                    .rounding = key_rounding_};
    auto scores = ProductOf(shape);

    shape.rows.strides = {score_pitch_};
    shape.segments = {{0, keys}};
    shape.columns = heads_.value_size;
    shape.output_pitch = shape.residual_pitch = heads_.output.row_step;
    shape.alpha = 1;
    shape.rounding = value_rounding_;
    shape.b_depth_step = heads_.value.row_step;
    shape.b_column_step = heads_.value.column_step;
    return {std::move(scores), ProductOf(shape)};
  }

  ByChunk ProductsForBlock(int64_t rows) {
    const Products whole = ProductsFor(rows, chunk_keys_);
    const int64_t last = KeysIn(chunks_ - 1);
    return {whole, last == chunk_keys_ ? whole : ProductsFor(rows, last)};
  }

  const void* StoredKeys(const Worker& worker, int64_t chunk) const {
    return Advance(worker.keys, type_, chunk * chunk_keys_ * heads_.key.row_step);
  }
  const void* StoredValues(const Worker& worker, int64_t chunk) const {
    return Advance(worker.values, type_, chunk * chunk_keys_ * heads_.value.row_step);
  }
  float* PackedKeys(const Worker& worker, int64_t chunk) const {
    return worker.packed + chunk * (key_floats_ + value_floats_);
  }
  float* PackedValues(const Worker& worker, int64_t chunk) const {
    return PackedKeys(worker, chunk) + key_floats_;
  }

  // Makes these chunks of the head ready. What the last block has packed of them is kept.
  void Fetch(const Arguments& arguments, int64_t head, Chunks chunks, Worker& worker) const {
    const void* keys = Advance(arguments.inputs[kKey], type_, heads_.key.RowOffset(head, 0));
    const void* values = Advance(arguments.inputs[kValue], type_, heads_.value.RowOffset(head, 0));
    const Chunks kept =
        keys == worker.keys && values == worker.values ? worker.packed_chunks : Chunks{};
    worker.keys = keys;
    worker.values = values;
    if (!packs_heads_) return;
    for (int64_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
      if (chunk >= kept.begin && chunk < kept.end) continue;
      const int64_t count = KeysIn(chunk);
      PackRows(StoredKeys(worker, chunk), type_,
               {{heads_.key_size, count}, {heads_.key.column_step, heads_.key.row_step}}, 0,
               heads_.key_size, PackedKeys(worker, chunk));
      PackRows(StoredValues(worker, chunk), type_,
               {{count, heads_.value_size}, {heads_.value.row_step, heads_.value.column_step}}, 0,
               count, PackedValues(worker, chunk));
      if (key_rounding_ != nullptr)
        RoundedPanels(heads_.key_size, count).Fill(*key_rounding_, PackedKeys(worker, chunk));
      if (value_rounding_ != nullptr)
        RoundedPanels(count, heads_.value_size).Fill(*value_rounding_, PackedValues(worker, chunk));
    }
    const bool is_joined = chunks.begin <= kept.end && kept.begin <= chunks.end;
    worker.packed_chunks =
        is_joined ? Chunks{std::min(chunks.begin, kept.begin), std::max(chunks.end, kept.end)}
                  : chunks;
  }

  void ApplyMask(const void* mask, int64_t offset, float* scores, int64_t count) const {
    const int64_t step = heads_.mask.column_step;
    if (heads_.mask_type == rt::DataType::kBool) {
      const uint8_t* flags = static_cast<const uint8_t*>(mask) + offset;
      for (int64_t i = 0; i < count; ++i) {
        scores[i] = flags[i * step] != 0 ? scores[i] : -std::numeric_limits<float>::infinity();
      }
    } else {
      const float* addends = static_cast<const float*>(mask) + offset;
      for (int64_t i = 0; i < count; ++i) {
        scores[i] += addends[i * step];
      }
    }
  }

  // Turns scores into weights that still have to be divided by the result.
  float Weigh(const void* mask, int64_t mask_offset, float* scores, int64_t count) const {
    const bool is_plain =
        mask != nullptr && heads_.mask_type != rt::DataType::kBool && heads_.mask.column_step == 1;
    if (mask != nullptr && !is_plain) ApplyMask(mask, mask_offset, scores, count);
    const float sum = Simd().norms->exponentials(
        scores, is_plain ? static_cast<const float*>(mask) + mask_offset : nullptr, count);
    if (!heads_.drops_nan_weights || !std::isnan(sum)) return sum;
    std::fill_n(scores, count, 0.0F);
    return 1;
  }

  // For a row whose quick sums are not finite. They may have overflowed before the division, or met
  // an infinity or a NaN among the values of keys that the query does not see.
  void SumInDouble(const Worker& worker, const float* weights, float sum, KeyRange keys,
                   float* output) const {
    for (int64_t first = 0; first < heads_.value_size; first += ops::kChunk) {
      const int64_t count = std::min(ops::kChunk, heads_.value_size - first);
      std::array<double, ops::kChunk> totals{};
      std::array<double, ops::kChunk> values;
      for (int64_t key = keys.begin; key < keys.end; ++key) {
        ops::Load(value_type_, worker.values,
                  key * heads_.value.row_step + first * heads_.value.column_step,
                  heads_.value.column_step, count, values.data());
        for (int64_t i = 0; i < count; ++i) {
          totals[i] += weights[key] * values[i];
        }
      }
      for (int64_t i = 0; i < count; ++i) {
        output[first + i] = static_cast<float>(totals[i] / sum);
      }
    }
  }

  // The least that hold all those keys.
  Chunks ChunksOf(std::span<const KeyRange> ranges) const {
    KeyRange all{heads_.keys, 0};
    for (const KeyRange& range : ranges) {
      if (range.size() > 0) all = {std::min(all.begin, range.begin), std::max(all.end, range.end)};
    }
    if (all.size() <= 0) return {};
    return {all.begin / chunk_keys_, CeilDivide(all.end, chunk_keys_)};
  }

  void ComputeScores(const float* queries, int64_t block, Chunks chunks,
                     const Worker& worker) const {
    for (int64_t row = 0; row < RowsOf(block); ++row) {
      Simd().norms->scale[kFloat32](queries + row * heads_.query.row_step, query_factor_,
                                    worker.queries + row * query_pitch_, heads_.key_size);
    }
    for (int64_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
      const void* keys = packs_heads_ ? PackedKeys(worker, chunk) : StoredKeys(worker, chunk);
      ProductsAt(block, chunk)
          .scores->Run({worker.queries, keys, nullptr, nullptr, worker.scores + chunk * chunk_keys_,
                        worker.scratch});
    }
  }

  void SumValues(int64_t block, Chunks chunks, const Worker& worker, float* output) const {
    for (int64_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
      const void* values = packs_heads_ ? PackedValues(worker, chunk) : StoredValues(worker, chunk);
      ProductsAt(block, chunk)
          .values->Run({worker.scores + chunk * chunk_keys_, values, nullptr,
                        chunk > chunks.begin ? output : nullptr, output, worker.scratch});
    }
  }

  void RunBlock(const Arguments& arguments, int64_t head, int64_t block, Worker& worker) const {
    const int64_t first_row = block * block_rows_;
    const int64_t rows = RowsOf(block);
    std::array<KeyRange, kMaxBlockRows> ranges;
    for (int64_t row = 0; row < rows; ++row) {
      ranges[row] = heads_.KeysOf(arguments, head, first_row + row);
    }
    const Chunks chunks = ChunksOf(std::span(ranges).first(rows));
    Fetch(arguments, head, chunks, worker);
    ComputeScores(arguments.input<float>(kQuery) + heads_.query.RowOffset(head, first_row), block,
                  chunks, worker);

    std::array<float, kMaxBlockRows> sums;  // 0 for a query with no key.
    const int64_t mask_start = heads_.mask.RowOffset(head, first_row);
    const int64_t begin = chunks.begin * chunk_keys_;
    const int64_t end = std::min(chunks.end * chunk_keys_, heads_.keys);
    for (int64_t row = 0; row < rows; ++row) {
      const KeyRange keys = ranges[row].size() > 0 ? ranges[row] : KeyRange{begin, begin};
      float* weights = worker.scores + row * score_pitch_;
      sums[row] =
          Weigh(arguments.inputs[kMask],
                mask_start + row * heads_.mask.row_step + keys.begin * heads_.mask.column_step,
                weights + keys.begin, keys.size());
      if (std::isnan(sums[row]) && heads_.HasNoKey(arguments, head, first_row + row)) sums[row] = 0;
      std::fill(weights + begin, weights + keys.begin, 0.0F);
      std::fill(weights + keys.end, weights + end, 0.0F);
    }

    float* output = arguments.output<float>() + heads_.output.RowOffset(head, first_row);
    SumValues(block, chunks, worker, output);
    for (int64_t row = 0; row < rows; ++row, output += heads_.output.row_step) {
      if (sums[row] == 0) {
        std::fill_n(output, heads_.value_size, 0.0F);
      } else if (!Simd().norms->scale[kFloat32](output, 1 / sums[row], output, heads_.value_size) &&
                 !std::isnan(sums[row])) {
        SumInDouble(worker, worker.scores + row * score_pitch_, sums[row], ranges[row], output);
      }
    }
  }

  AttentionHeads heads_;
  const GemmTile* key_rounding_;
  const GemmTile* value_rounding_;
  bool has_groups_as_queries_;
  FloatType type_;  // Of the keys and the values.
  rt::DataType value_type_;
  int threads_;
  bool packs_heads_;
  float query_factor_;
  int64_t query_pitch_;
  int64_t score_pitch_;
  int64_t chunk_keys_;
  int64_t chunks_;
  int64_t block_rows_ = 0;
  int64_t blocks_ = 0;
  std::array<ByChunk, 2> products_;  // For a whole block, and for the last.
  int64_t key_floats_ = 0;           // Of one packed chunk.
  int64_t value_floats_ = 0;
  int64_t scratch_floats_ = 0;
};

PreparedKernel PrepareAttention(const GemmTile* rounding, const Problem& problem) {
  const Attention attention(rounding, problem, AttentionHeads(problem));
  return {attention, attention.workspace_bytes()};
}

}  // namespace

void AddAttention(KernelList& list) {
  KernelList::ForEachPrecision(
      "gemm", {SupportsAttention, PrepareAttention, AttentionGainsFromRounding},
      [&](auto family, const auto& supports, const auto& prepare) {
        list.AddWidening(schema::Attention::kName, family, supports, prepare, {kKey, kValue});
      });
}

}  // namespace infini::cpu
