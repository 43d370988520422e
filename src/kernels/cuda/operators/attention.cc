// Attention: two batched products around a softmax, or the decoding kernel for a few queries.
#include "infini/ops/schemas/attention.h"

#include <algorithm>
#include <optional>

#include "infini/ops/strides.h"
#include "kernels/cuda/device/decoding.h"
#include "kernels/cuda/operators/batched_product.h"
#include "kernels/cuda/operators/maps.h"

namespace infini::cuda {
namespace {

using ops::AttentionHeads;

// The decoding kernel has no tensor cores.
constexpr int64_t kMaxDecodedQueries = 8;
// More queries than have their scores in this are taken a part at a time.
constexpr int64_t kMaxScoreBytes = int64_t{256} << 20;
// Weights are stored times this, which keeps small ones out of float16's subnormal range.
constexpr float kFloat16Gain = 0x1p14;

Support SupportsAttention(const Signature& signature) {
  using enum schema::Attention::Input;
  if (signature.inputs[kFirstKeys] || signature.inputs[kEndKeys])
    return Support::Decline("takes no ranges of keys");
  if (signature.inputs[kKey].value().dtype != signature.outputs[0].dtype)
    return Support::Decline("needs keys of the query's type");
  return {};
}

// Gives every operand's heads the shape of the keys', whose last axis repeats a key head.
AttentionHeads GroupedHeads(const Problem& problem) {
  AttentionHeads heads(problem);
  const Sizes& shape = heads.key.starts.shape;
  if (shape.back() == 1) return heads;
  for (AttentionHeads::Matrices* matrices : {&heads.query, &heads.mask, &heads.output}) {
    Layout& starts = matrices->starts;
    int64_t& head_stride = starts.strides[starts.rank() - 2];
    starts.shape = shape;
    starts.strides.back() = head_stride;
    head_stride *= shape.back();
  }
  return heads;
}

int64_t GroupOf(const AttentionHeads& heads) {
  const Layout& keys = heads.key.starts;
  int64_t group = 1;
  for (size_t axis = keys.rank(); axis-- > 0; group *= keys.shape[axis]) {
    if (keys.shape[axis] > 1 && (keys.strides[axis] != 0 || heads.value.starts.strides[axis] != 0))
      break;
  }
  return group;
}

PreparedKernel PrepareDecoding(const Problem& problem, const AttentionHeads& heads) {
  const auto steps = [](const AttentionHeads::Matrices& matrices) {
    return DecodingCall::Steps{matrices.row_step, matrices.column_step};
  };
  const DataType dtype = problem.output().dtype;
  const DecodingCall prepared{.heads = RowMajorWalkOf({heads.query.starts, heads.key.starts,
                                                       heads.value.starts, heads.mask.starts}),
                              .output_heads = RowMajorWalkOf({heads.output.starts}),
                              .group = GroupOf(heads),
                              .queries = heads.queries,
                              .keys = heads.keys,
                              .key_size = heads.key_size,
                              .value_size = heads.value_size,
                              .query_steps = steps(heads.query),
                              .key_steps = steps(heads.key),
                              .value_steps = steps(heads.value),
                              .mask_steps = steps(heads.mask),
                              .output_steps = steps(heads.output),
                              .query_factor = static_cast<float>(heads.QueryFactor()),
                              .scale = static_cast<float>(heads.scale / heads.QueryFactor()),
                              .is_causal = heads.is_causal,
                              .drops_nan = heads.drops_nan_weights,
                              .zeroes_masked_rows = heads.zeroes_masked_rows,
                              .output = {nullptr, dtype},
                              .query = {nullptr, dtype},
                              .key = {nullptr, dtype},
                              .value = {nullptr, dtype},
                              .mask = {nullptr, heads.mask_type},
                              .workspace = nullptr};
  const auto run = [prepared](const Arguments& arguments) {
    DecodingCall call = prepared;
    call.output.data = arguments.outputs[0];
    call.query.data = arguments.inputs[schema::Attention::kQuery];
    call.key.data = arguments.inputs[schema::Attention::kKey];
    call.value.data = arguments.inputs[schema::Attention::kValue];
    call.mask.data = arguments.inputs[schema::Attention::kMask];
    call.workspace = static_cast<float*>(arguments.workspace);
    LaunchDecoding(call, arguments.stream);
  };
  return {
      .run = run, .workspace_bytes = DecodingWorkspaceBytes(prepared), .name = "split_keys.cuda"};
}

// Rows of scores start on 16 bytes in every type.
int64_t ScorePitch(const AttentionHeads& heads) { return RoundUp<int64_t>(heads.keys, 8); }

// Attention for so many neighbouring queries of every head. The scores are float32, and the weights
// have the values' type.
class QueryBlock {
 public:
  QueryBlock(const Problem& problem, const AttentionHeads& heads, int64_t queries)
      : heads_(heads),
        dtype_(problem.output().dtype),
        queries_(queries),
        // Products of float16 cannot overflow their float32 sums.
        query_factor_(dtype_ == DataType::kFloat16 ? 1 : heads.QueryFactor()),
        scores_(ScoreLayout()),
        first_product_(
            {.input_type = dtype_,
             .output_type = DataType::kFloat32,
             .a = ScaledQueryLayout(),
             .b = Joined(heads.key.starts, {{heads.key_size, heads.keys},
                                            {heads.key.column_step, heads.key.row_step}}),
             .output = scores_,
             .alpha = heads.scale / query_factor_},
            problem.allows_tf32),
        softmax_(SoftmaxOf()),
        second_product_({.input_type = dtype_,
                         .output_type = dtype_,
                         .a = scores_,
                         .b = LayoutOf(heads.value, heads.keys, heads.value_size),
                         .output = LayoutOf(heads.output, queries, heads.value_size),
                         .alpha = 1 / softmax_.gain},
                        problem.allows_tf32) {
    const int64_t count = heads.count() * queries * ScorePitch(heads);
    scratch_.Reserve(ops::ByteSize(count, DataType::kFloat32));
    if (IsHalf(dtype_)) weights_offset_ = scratch_.Reserve(ops::ByteSize(count, dtype_));
    if (query_factor_ != 1) {
      const Layout scaled = ScaledQueryLayout();
      scaling_.emplace(MapKind::kActivation, Operand{dtype_, scaled},
                       std::vector<Operand>{{dtype_, QueryLayout()}},
                       Activation{Unary::kScale, query_factor_});
      query_offset_ = scratch_.Reserve(ops::ByteSize(scaled.count(), dtype_));
    }
    products_offset_ = scratch_.Reserve(
        std::max(first_product_.workspace_bytes(), second_product_.workspace_bytes()));
  }

  size_t workspace_bytes() const { return scratch_.bytes(); }

  void Run(const Arguments& arguments, int64_t first_query) const {
    const void* const* inputs = arguments.inputs;
    void* scores = arguments.workspace;
    void* weights = At(arguments.workspace, weights_offset_);
    void* workspace = At(arguments.workspace, products_offset_);
    const void* query = ops::Advance(inputs[schema::Attention::kQuery], dtype_,
                                     first_query * heads_.query.row_step);
    if (scaling_) {
      void* scaled = At(arguments.workspace, query_offset_);
      scaling_->Run(scaled, {query}, arguments.stream);
      query = scaled;
    }
    first_product_.Run({query, inputs[schema::Attention::kKey], nullptr, nullptr, scores},
                       workspace, arguments.stream);

    SoftmaxCall softmax = softmax_;
    softmax.input.data = scores;
    softmax.output.data = weights;
    softmax.mask.data = ops::Advance(inputs[schema::Attention::kMask], softmax.mask.type,
                                     first_query * heads_.mask.row_step);
    softmax.visible = heads_.VisibleKeys(first_query);
    LaunchSoftmax(softmax, arguments.stream);

    void* output = ops::Advance(arguments.outputs[0], dtype_, first_query * heads_.output.row_step);
    second_product_.Run({weights, inputs[schema::Attention::kValue], nullptr, nullptr, output},
                        workspace, arguments.stream);
  }

 private:
  static Layout LayoutOf(const AttentionHeads::Matrices& matrices, int64_t rows, int64_t columns) {
    return Joined(matrices.starts, {{rows, columns}, {matrices.row_step, matrices.column_step}});
  }

  Layout QueryLayout() const { return LayoutOf(heads_.query, queries_, heads_.key_size); }
  Layout ScaledQueryLayout() const {
    return query_factor_ != 1 ? Layout::Dense(QueryLayout().shape) : QueryLayout();
  }

  Layout ScoreLayout() const {
    Layout layout = Layout::Dense(LayoutOf(heads_.query, queries_, ScorePitch(heads_)).shape);
    layout.shape.back() = heads_.keys;
    return layout;
  }

  SoftmaxCall SoftmaxOf() const {
    const size_t last = scores_.rank() - 1;
    SoftmaxCall call{};
    call.rows = RowsAlong(last, {scores_, scores_, LayoutOf(heads_.mask, queries_, heads_.keys),
                                 heads_.is_causal ? PositionsAlong(last - 1, scores_.shape)
                                                  : Nowhere(scores_.shape)});
    call.output.type = dtype_;
    call.input.type = DataType::kFloat32;
    call.mask.type = heads_.mask_type;
    call.gain = dtype_ == DataType::kFloat16 ? kFloat16Gain : 1;
    call.drops_nan = heads_.drops_nan_weights;
    call.zeroes_masked_rows = heads_.zeroes_masked_rows;
    return call;
  }

  AttentionHeads heads_;
  DataType dtype_;
  int64_t queries_;
  double query_factor_;
  Layout scores_;
  std::optional<Map> scaling_;
  BatchedProduct first_product_;
  SoftmaxCall softmax_;
  BatchedProduct second_product_;
  Scratch scratch_;  // The scores come first. Weights of float32 replace them.
  size_t weights_offset_ = 0;
  size_t query_offset_ = 0;
  size_t products_offset_ = 0;
};

PreparedKernel PrepareAttention(const Problem& problem) {
  const AttentionHeads heads = GroupedHeads(problem);
  if (heads.queries <= kMaxDecodedQueries || heads.keys == 0)
    return PrepareDecoding(problem, heads);

  const auto query_bytes = static_cast<int64_t>(
      ops::ByteSize(Layout::Dense({heads.count(), ScorePitch(heads)}).count(), DataType::kFloat32));
  const int64_t block = std::clamp<int64_t>(kMaxScoreBytes / query_bytes, 1, heads.queries);
  const int64_t last_start = (heads.queries - 1) / block * block;
  const QueryBlock last(problem, heads, heads.queries - last_start);
  const QueryBlock whole = last_start > 0 ? QueryBlock(problem, heads, block) : last;
  const auto run = [=](const Arguments& arguments) {
    for (int64_t first = 0; first < last_start; first += block) {
      whole.Run(arguments, first);
    }
    last.Run(arguments, last_start);
  };
  return {.run = run,
          .workspace_bytes = std::max(whole.workspace_bytes(), last.workspace_bytes()),
          .name = "products.cuda"};
}

}  // namespace

void AddAttention(const KernelList& list) {
  list.Add(schema::Attention::kName, "attention", Types::kTuned, PrepareAttention,
           SupportsAttention);
}

}  // namespace infini::cuda
