// Attention by blocks of queries. A task computes one block's scores, their softmax and the
// weighted values, so the whole score matrix is never stored.
#include "ops/defs/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>

#include "base/arithmetic.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/matrix_product.h"

namespace infini::cpu {
namespace {

using ops::AttentionHeads;
using enum AttentionHeads::Input;

// A block's scores should fit the second-level cache, beside a head's keys and values.
constexpr int64_t kScoreFloats = int64_t{48} * 1024;
constexpr int64_t kMaxBlockRows = 8 * kRowUnit;
// Up to this many queries read the keys and values once, where they are.
constexpr int64_t kFewQueries = 4;

Support SupportsAttention(const Signature& /*signature*/) {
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
  for (AttentionHeads::Matrices* matrices : {&heads.query, &heads.mask, &heads.output}) {
    const size_t head_axis = matrices->starts.rank() - 2;
    matrices->row_step = matrices->starts.strides[head_axis];
    matrices->starts.strides[head_axis] *= rows;
    matrices->starts.shape[head_axis] /= rows;
  }
  return heads;
}

class Attention {
 public:
  explicit Attention(const Problem& problem) : Attention(problem, AttentionHeads(problem)) {}

  Attention(const Problem& problem, const AttentionHeads& given)
      : heads_(WithGroupsAsQueries(given, problem.threads)),
        has_groups_as_queries_(heads_.queries != given.queries),
        type_(FloatTypeOf(problem.input(kKey).dtype)),
        has_bool_mask_(problem.has_input(kMask) && !IsFloat(problem.input(kMask).dtype)),
        threads_(problem.threads),
        // Causal blocks each see their own number of keys, and pack those themselves.
        packs_heads_(given.queries > kFewQueries && !heads_.is_causal && heads_.keys > 0),
        score_pitch_(RoundUp(heads_.keys + 1, kFloatsPerLine)) {
    const int64_t fewest_rows = packs_heads_ ? kRowUnit : 2 * kRowUnit;
    const int64_t most_rows = std::clamp(kScoreFloats / score_pitch_, fewest_rows, kMaxBlockRows);
    const int64_t rows =
        RoundUp(CeilDivide(heads_.queries, CeilDivide(heads_.queries, most_rows)), int64_t{6});
    for (int64_t first = 0; first < heads_.queries; first += rows) {
      AddBlock(first, std::min(first + rows, heads_.queries));
    }
    if (packs_heads_) {
      key_floats_ = RoundUp(PackedFloats(heads_.key_size, heads_.keys), kFloatsPerLine);
      value_floats_ = RoundUp(PackedFloats(heads_.keys, heads_.value_size), kFloatsPerLine);
    }
  }

  size_t workspace_bytes() const { return FloatBytes(CheckedMultiply(WorkerFloats(), threads_)); }

  void operator()(const Arguments& arguments) const {
    const int64_t count = std::ssize(blocks_);
    const int64_t cost = blocks_[0].rows * heads_.keys * heads_.key_size / 4;
    const auto compute = [&](int64_t begin, int64_t end, int worker) {
      float* packed = static_cast<float*>(arguments.workspace) + worker * WorkerFloats();
      Head head;
      for (int64_t task = begin; task < end; ++task) {
        if (task / count != head.index) head = HeadAt(arguments, task / count, packed);
        RunBlock(arguments, head, blocks_[task % count], packed + key_floats_ + value_floats_);
      }
    };
    ops::ParallelRanges(threads_, heads_.count() * count, cost, compute);
  }

 private:
  struct Head {
    int64_t index = -1;
    const void* keys = nullptr;
    const void* values = nullptr;
  };

  struct Block {
    int64_t first_row;
    int64_t rows;
    int64_t keys;                                 // Those that its last query sees.
    std::shared_ptr<const MatrixProduct> scores;  // Null without keys.
    std::shared_ptr<const MatrixProduct> values;
  };

  int64_t WorkerFloats() const { return key_floats_ + value_floats_ + block_floats_; }

  std::shared_ptr<const MatrixProduct> ProductOf(const GemmShape& shape) const {
    if (has_groups_as_queries_) return std::make_shared<MatrixProduct>(Gemv(shape, {}, 1));
    return std::make_shared<MatrixProduct>(shape, Activation(), 1);
  }

  void AddBlock(int64_t first_row, int64_t end_row) {
    const int64_t rows = end_row - first_row;
    const int64_t keys = heads_.VisibleKeys(end_row - 1);
    if (!blocks_.empty() && blocks_.back().rows == rows && blocks_.back().keys == keys) {
      blocks_.push_back({first_row, rows, keys, blocks_.back().scores, blocks_.back().values});
      return;
    }
    GemmShape shape{.rows = {{rows}, {heads_.query.row_step}},
                    .segments = {{0, heads_.key_size}},
                    .columns = keys,
                    .output_pitch = score_pitch_,
                    .residual_pitch = 0,
                    .batch = {},
                    .alpha = static_cast<float>(heads_.scale),
                    .b_is_packed = packs_heads_,
                    .b_type = packs_heads_ ? kFloat32 : type_,
                    .b_depth_step = heads_.key.column_step,
                    .b_column_step = heads_.key.row_step};
    const auto scores = keys > 0 ? ProductOf(shape) : nullptr;

    shape.rows.strides = {score_pitch_};
    shape.segments = {{0, keys}};
    shape.columns = heads_.value_size;
    shape.output_pitch = heads_.output.row_step;
    shape.alpha = 1;
    shape.b_depth_step = heads_.value.row_step;
    shape.b_column_step = heads_.value.column_step;
    const auto values = ProductOf(shape);

    const int64_t scratch =
        std::max(scores ? scores->workspace_floats() : 0, values->workspace_floats());
    block_floats_ = std::max(block_floats_, RoundUp(rows * score_pitch_ + scratch, kFloatsPerLine));
    blocks_.push_back({first_row, rows, keys, scores, values});
  }

  Head HeadAt(const Arguments& arguments, int64_t index, float* packed) const {
    const Head head{index,
                    Advance(arguments.inputs[kKey], type_, heads_.key.starts.OffsetOf(index)),
                    Advance(arguments.inputs[kValue], type_, heads_.value.starts.OffsetOf(index))};
    if (!packs_heads_) return head;
    PackRows(head.keys, type_,
             {{heads_.key_size, heads_.keys}, {heads_.key.column_step, heads_.key.row_step}}, 0,
             heads_.key_size, packed);
    PackRows(head.values, type_,
             {{heads_.keys, heads_.value_size}, {heads_.value.row_step, heads_.value.column_step}},
             0, heads_.keys, packed + key_floats_);
    return {index, packed, packed + key_floats_};
  }

  void ApplyMask(const void* mask, int64_t offset, float* scores, int64_t count) const {
    const int64_t step = heads_.mask.column_step;
    if (has_bool_mask_) {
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

  // Turns scores into weights that still have to be multiplied by the result.
  float Weigh(const void* mask, int64_t mask_offset, float* scores, int64_t count) const {
    const bool is_plain = mask != nullptr && !has_bool_mask_ && heads_.mask.column_step == 1;
    if (mask != nullptr && !is_plain) ApplyMask(mask, mask_offset, scores, count);
    const float sum = Simd().norms->exponentials(
        scores, is_plain ? static_cast<const float*>(mask) + mask_offset : nullptr, count);
    if (heads_.drops_nan_weights && std::isnan(sum)) {
      std::fill_n(scores, count, 0.0F);
      return 1;
    }
    return count > 0 ? 1 / sum : 1;
  }

  void RunBlock(const Arguments& arguments, const Head& head, const Block& block,
                float* scores) const {
    const auto start = [&](const AttentionHeads::Matrices& matrices) {
      return matrices.starts.OffsetOf(head.index) + block.first_row * matrices.row_step;
    };
    float* scratch = scores + block.rows * score_pitch_;
    if (block.scores) {
      block.scores->Run({arguments.input<float>(kQuery) + start(heads_.query), head.keys, nullptr,
                         nullptr, scores, scratch});
    }
    std::array<float, kMaxBlockRows> factors;
    const int64_t mask_start = start(heads_.mask);
    for (int64_t row = 0; row < block.rows; ++row) {
      float* weights = scores + row * score_pitch_;
      const int64_t visible = heads_.VisibleKeys(block.first_row + row);
      factors[row] =
          Weigh(arguments.inputs[kMask], mask_start + row * heads_.mask.row_step, weights, visible);
      std::fill(weights + visible, weights + block.keys, 0.0F);
    }
    float* output = arguments.output<float>() + start(heads_.output);
    block.values->Run({scores, head.values, nullptr, nullptr, output, scratch});
    for (int64_t row = 0; row < block.rows; ++row, output += heads_.output.row_step) {
      Simd().gemv->finish_row(output, {factors[row], 1, nullptr, nullptr, nullptr}, output,
                              heads_.value_size);
    }
  }

  AttentionHeads heads_;
  bool has_groups_as_queries_;
  FloatType type_;  // Of the keys and the values.
  bool has_bool_mask_;
  int threads_;
  bool packs_heads_;
  int64_t score_pitch_;
  // A worker's scratch, in order.
  int64_t key_floats_ = 0;
  int64_t value_floats_ = 0;
  int64_t block_floats_ = 0;
  std::vector<Block> blocks_;
};

PreparedKernel PrepareAttention(const Problem& problem) {
  const Attention attention(problem);
  return {attention, attention.workspace_bytes()};
}

}  // namespace

void AddAttention(KernelList& list) {
  for (const char* op : {"attention", "broadcast_attention"}) {
    list.AddWidening(op, "gemm", SupportsAttention, PrepareAttention, {kKey, kValue});
  }
}

}  // namespace infini::cpu
