// Attention by blocks of queries. A task computes one block's scores, their softmax and the
// weighted values, so the whole score matrix is never stored.
#include "ops/defs/attention.h"

#include <algorithm>
#include <limits>

#include "base/arithmetic.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/matrix_product.h"

namespace infini::cpu {
namespace {

using ops::AttentionHeads;
using enum AttentionHeads::Input;

// A block's scores should fit the second-level cache, and have rows enough to repay packing.
constexpr int64_t kScoreFloats = int64_t{96} * 1024;
constexpr int64_t kMinBlockRows = 48;
constexpr int64_t kMaxBlockRows = 192;
constexpr int64_t kFloatsPerLine = 16;

Support SupportsAttention(const Signature& /*signature*/) {
  return {.inputs = {Access::kUnitLastStride}, .outputs = {Access::kUnitLastStride}};
}

class Attention {
 public:
  explicit Attention(const Problem& problem)
      : heads_(problem),
        type_(FloatTypeOf(problem.input(kKey).dtype)),
        has_bool_mask_(problem.has_input(kMask) && !IsFloat(problem.input(kMask).dtype)),
        threads_(problem.threads),
        score_pitch_(RoundUp(heads_.keys + 1, kFloatsPerLine)) {
    const int64_t most_rows = std::clamp(kScoreFloats / score_pitch_, kMinBlockRows, kMaxBlockRows);
    const int64_t count = CeilDivide(heads_.queries, most_rows);
    for (int64_t index = 0; index < count; ++index) {
      AddBlock(heads_.queries * index / count, heads_.queries * (index + 1) / count);
    }
  }

  size_t workspace_bytes() const { return FloatBytes(CheckedMultiply(task_floats_, threads_)); }

  void operator()(const Arguments& arguments) const {
    const int64_t count = std::ssize(blocks_);
    const int64_t cost = blocks_[0].rows * heads_.keys * heads_.key_size / 4;
    const auto compute = [&](int64_t begin, int64_t end, int worker) {
      for (int64_t task = begin; task < end; ++task) {
        RunBlock(arguments, task / count, blocks_[task % count],
                 static_cast<float*>(arguments.workspace) + worker * task_floats_);
      }
    };
    ops::ParallelRanges(threads_, heads_.count() * count, cost, compute);
  }

 private:
  struct Block {
    int64_t first_row;
    int64_t rows;
    int64_t keys;  // Those that its last query sees.
    std::optional<MatrixProduct> scores;
    MatrixProduct values;
  };

  void AddBlock(int64_t first_row, int64_t end_row) {
    const int64_t rows = end_row - first_row;
    const int64_t keys = heads_.VisibleKeys(end_row - 1);
    GemmShape shape{.rows = {{rows}, {heads_.query.row_step}},
                    .segments = {{0, heads_.key_size}},
                    .columns = keys,
                    .output_pitch = score_pitch_,
                    .residual_pitch = 0,
                    .batch = {},
                    .alpha = static_cast<float>(heads_.scale),
                    .b_is_packed = false,
                    .b_type = type_,
                    .b_depth_step = heads_.key.column_step,
                    .b_column_step = heads_.key.row_step};
    std::optional<MatrixProduct> scores;
    if (keys > 0) scores.emplace(shape, Activation(), 1);

    shape.rows.strides = {score_pitch_};
    shape.segments = {{0, keys}};
    shape.columns = heads_.value_size;
    shape.output_pitch = heads_.output.row_step;
    shape.alpha = 1;
    shape.b_depth_step = heads_.value.row_step;
    shape.b_column_step = heads_.value.column_step;
    const MatrixProduct values(shape, Activation(), 1);

    const int64_t scratch =
        std::max(scores ? scores->workspace_floats() : 0, values.workspace_floats());
    task_floats_ = std::max(task_floats_, RoundUp(rows * score_pitch_ + scratch, kFloatsPerLine));
    blocks_.push_back({first_row, rows, keys, std::move(scores), values});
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

  void RunBlock(const Arguments& arguments, int64_t head, const Block& block, float* scores) const {
    const auto start = [&](const AttentionHeads::Matrices& matrices, int64_t row) {
      return matrices.starts.OffsetOf(head) + row * matrices.row_step;
    };
    float* scratch = scores + block.rows * score_pitch_;
    if (block.scores) {
      block.scores->Run({arguments.input<float>(kQuery) + start(heads_.query, block.first_row),
                         Advance(arguments.inputs[kKey], type_, start(heads_.key, 0)), nullptr,
                         nullptr, scores, scratch});
    }
    for (int64_t row = block.first_row; row < block.first_row + block.rows; ++row) {
      float* weights = scores + (row - block.first_row) * score_pitch_;
      const int64_t visible = heads_.VisibleKeys(row);
      if (arguments.inputs[kMask] != nullptr) {
        ApplyMask(arguments.inputs[kMask], start(heads_.mask, row), weights, visible);
      }
      Simd().norms->softmax[kFloat32](weights, weights, nullptr, visible);
      std::fill(weights + visible, weights + block.keys, 0.0F);
    }
    block.values.Run({scores, Advance(arguments.inputs[kValue], type_, start(heads_.value, 0)),
                      nullptr, nullptr,
                      arguments.output<float>() + start(heads_.output, block.first_row), scratch});
  }

  AttentionHeads heads_;
  FloatType type_;  // Of the keys and the values.
  bool has_bool_mask_;
  int threads_;
  int64_t score_pitch_;
  int64_t task_floats_ = 0;
  std::vector<Block> blocks_;
};

PreparedKernel PrepareAttention(const Problem& problem) {
  const Attention attention(problem);
  return {attention, attention.workspace_bytes()};
}

}  // namespace

void AddAttention(KernelList& list) {
  list.AddWidening("attention", "gemm", SupportsAttention, PrepareAttention, {kKey, kValue});
}

}  // namespace infini::cpu
