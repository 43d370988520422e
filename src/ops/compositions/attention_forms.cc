// Attention as FlashAttention 2 and PyTorch spell it.
#include <cmath>

#include "infini/ops/schemas/attention.h"
#include "infini/ops/schemas/serving.h"
#include "ops/compositions/composition.h"

namespace infini::ops::compositions {
namespace {

using schema::PagedAttention;

void RefuseDropout(const Composer& call) {
  if (call.Float("dropout_p") == 0) return;
  Fail(Error::Kind::kNotSupported, "dropout_p is {}, but must be 0: this library does not train",
       call.Float("dropout_p"));
}

Attributes FlashSettings(const Composer& call) {
  const Sizes window = call.Has("window_size") ? call.List("window_size") : Sizes{-1, -1};
  if (window.size() != 2) {
    Fail(Error::Kind::kArgument, "window_size must be (left, right), but is {}", ListText(window));
  }
  return {{"scale", ScaleOrDefault(call, "softmax_scale")},
          {"softcap", call.Float("softcap")},
          {"left", window[0]},
          {"right", call.Flag("causal") ? 0 : window[1]},
          {"keys_hold_queries", false},
          {"tables_name", call.Has("block_table") ? "block_table" : "cache_batch_idx"}};
}

bool WantsLogSums(const Composer& call, const char* flag) {
  if (call.Flag(flag) && !call.Has("softmax_lse"))
    Fail(Error::Kind::kArgument, "{} needs a tensor for softmax_lse", flag);
  return call.Has("softmax_lse");
}

void AttendToPackedSequences(Composer& call) {
  RefuseDropout(call);
  const Expression starts =
      OfRank(call.Input("cu_seqlens_q"), "cu_seqlens_q", 1, "[sequences + 1]");
  Expression key_starts =
      Shaped(call.Input("cu_seqlens_k"), "cu_seqlens_k", ShapeOf(starts), "like cu_seqlens_q");
  if (call.Has("block_table"))
    key_starts = InRange(call.Indices("cu_seqlens_k"), "cu_seqlens_k", INT32_MAX);
  Expression begins = Sliced(key_starts, 0, 0, -1);
  Expression ends = Sliced(key_starts, 0, 1, Expression::kEnd);
  Attributes settings = FlashSettings(call);
  settings.Set({"starts_name", "cu_seqlens_q"});
  settings.Set({"begins_name", "cu_seqlens_k"});
  settings.Set({"ends_name", call.Has("block_table") ? "a step of cu_seqlens_k" : "cu_seqlens_k"});
  if (call.Has("block_table")) ends = ends - std::exchange(begins, {});

  // Without a table, every sequence has all the keys as its block.
  const auto blocks = [&](const char* name) {
    if (call.Has("block_table")) return call.Input(name);
    const Expression packed = OfRank(call.Input(name), name, 3, "[tokens, heads, size]");
    return Expanded(packed, {SizeAt(ends, 0), 1, 1, 1});
  };
  const Expressions results =
      call.Apply(PagedAttention::kName,
                 {call.Input("q"), blocks("k"), blocks("v"), ends, call.Input("block_table"),
                  starts, call.Input("alibi_slopes"), begins},
                 settings);
  call.Write("out", results[0]);
  if (WantsLogSums(call, "return_attn_probs")) call.Write("softmax_lse", Swapped(results[1], 0, 1));
}

// flash_attn_with_kvcache, where the lengths before the call may be a tensor or one number.
class CachedAttention {
 public:
  CachedAttention(Composer& call, bool has_one_length)
      : call_(call),
        query_(OfRank(call.Input("q"), "q", 4, "[batch, tokens, heads, size]")),
        keys_(OfRank(call.Input("k_cache"), "k_cache", 4, "[blocks, block size, heads, size]")),
        batch_(SizeAt(query_, 0)),
        block_size_(SizeAt(keys_, 1)),
        table_(Shaped(call.Input("block_table"), "block_table", {batch_, -1}, "[batch, blocks]")) {
    if (call.Has("cache_batch_idx")) {
      if (table_) Fail(Error::Kind::kArgument, "cache_batch_idx does not go with block_table");
      table_ = PerSequence("cache_batch_idx").Unsqueeze(1);
    }
    room_ = block_size_ * (table_ ? SizeAt(table_, 1) : 1);
    if (has_one_length || !call.Has("cache_seqlens")) {
      ends_ =
          Expanded(call.Integers({has_one_length ? call.Int("cache_seqlens") : room_}), {batch_});
    } else {
      ends_ = PerSequence("cache_seqlens");
    }
  }

  void Compose() {
    Attributes settings = FlashSettings(call_);
    settings.Set({"ends_name", "cache_seqlens"});
    settings.Set({"begins_name", "cache_leftpad"});
    if (call_.Has("k") != call_.Has("v") || call_.Has("rotary_cos") != call_.Has("rotary_sin") ||
        (call_.Has("rotary_cos") && !call_.Has("k"))) {
      Fail(Error::Kind::kArgument, "k needs v, and the rotary tables need each other and k");
    }
    if (call_.Has("k")) Append(settings.GetInt("left") >= 0 || settings.GetInt("right") >= 0);
    const Expressions results = call_.Apply(PagedAttention::kName,
                                            {ByToken(query_),
                                             keys_,
                                             call_.Input("v_cache"),
                                             ends_,
                                             table_,
                                             {},
                                             call_.Input("alibi_slopes"),
                                             PerSequence("cache_leftpad")},
                                            settings);
    const Sizes shape = ShapeOf(query_);
    call_.Write("out", Reshaped(results[0], {batch_, shape[1], shape[2], SizeAt(results[0], 2)}));
    if (WantsLogSums(call_, "return_softmax_lse"))
      call_.Write("softmax_lse", Swapped(Reshaped(results[1], {batch_, shape[1], shape[2]}), 1, 2));
  }

 private:
  static Expression ByToken(const Expression& x) {
    return Reshaped(x, {SizeAt(x, 0) * SizeAt(x, 1), SizeAt(x, 2), SizeAt(x, 3)});
  }

  Expression PerSequence(const char* name) {
    return Shaped(call_.Input(name), name, {batch_}, "[batch]");
  }

  Expression Rotated(const Expression& x, const Expression& positions) {
    const Expression cosines = OfRank(call_.Input("rotary_cos"), "rotary_cos", 2, "a matrix");
    const int64_t size = 2 * SizeAt(cosines, 1);
    const Expression turned = Sliced(x, 3, 0, size)
                                  .With("rope", {positions, cosines, call_.Input("rotary_sin")},
                                        {{"interleaved", call_.Flag("rotary_interleaved")}});
    return size == SizeAt(x, 3) ? turned
                                : Joined({turned, Sliced(x, 3, size, Expression::kEnd)}, 3);
  }

  // Unless the queries have an order, all are rotated as the first new token is.
  void Append(bool queries_have_order) {
    Expression keys =
        Shaped(call_.Input("k"), "k", {batch_, -1, -1, -1}, "[batch, tokens, heads, size]");
    const int64_t added = SizeAt(keys, 1);
    const Expression values = Shaped(call_.Input("v"), "v", {batch_, added, -1, -1}, "like k");
    if (added > room_ || !call_.Has("cache_seqlens")) {
      Fail(Error::Kind::kArgument, "k needs cache_seqlens, and room for its {} tokens", added);
    }
    const Expression past =
        InRange(AsIndices(ends_, "cache_seqlens"), "cache_seqlens", room_ - added);
    if (call_.Has("cache_batch_idx")) {
      const Expression same = Equal(table_, Swapped(table_, 0, 1)).Cast(DataType::kInt64);
      InRange(SumOver(same, 1), "the count of one row in cache_batch_idx", 1);
    }
    const Expression positions = past.Unsqueeze(1) + Counting(past, added);
    if (call_.Has("rotary_cos")) {
      keys = Rotated(keys, positions);
      query_ =
          Rotated(query_, queries_have_order ? past.Unsqueeze(1) + Counting(past, SizeAt(query_, 1))
                                             : past.Unsqueeze(1));
    }
    const Expression size = call_.Integers({block_size_});
    const Expression blocks =
        table_ ? table_.With("gather_elements", {positions / size}, {{"axis", 1}})
               : Counting(past, batch_).Unsqueeze(1);
    const char* blocks_name = call_.Has("block_table") ? "block_table" : "cache_batch_idx";
    const Expression slots =
        InRange(AsIndices(blocks, blocks_name), blocks_name, SizeAt(keys_, 0) - 1) * size +
        positions.With("remainder", {size});
    WriteCaches(call_, keys_, call_.Input("v_cache"), ByToken(keys), ByToken(values),
                Reshaped(slots, {batch_ * added}));
    ends_ = past + call_.Integers({added});
  }

  Composer& call_;
  Expression query_;
  Expression keys_;
  int64_t batch_;
  int64_t block_size_;
  Expression table_;
  int64_t room_ = 0;
  Expression ends_;
};

// The first query sees the first key, so the last keys may be seen by none, or the last queries see
// all keys.
Expression AttendFromTheFirstKey(Composer& call, const Expressions& inputs, Attributes settings) {
  const int64_t queries = SizeAt(inputs[0], -2);
  const int64_t keys = SizeAt(inputs[1], -2);
  if (keys != SizeAt(inputs[2], -2))
    Fail(Error::Kind::kShape, "key has {} tokens, but value has {}", keys, SizeAt(inputs[2], -2));
  Expression rest;
  if (queries > keys) {
    rest = call.Apply(schema::Attention::kName,
                      {Sliced(inputs[0], -2, keys, queries), inputs[1], inputs[2]}, settings)[0];
  }
  const auto square = [&](int input) {
    return Sliced(inputs[input], -2, 0, std::min(queries, keys));
  };
  settings.Set({"causal", true});
  const Expression first =
      call.Apply(schema::Attention::kName, {square(0), square(1), square(2)}, settings)[0];
  return rest ? Joined({first, rest}, -2) : first;
}

void AttendAsPyTorch(Composer& call) {
  RefuseDropout(call);
  Expressions inputs = {call.Input("query"), call.Input("key"), call.Input("value"),
                        call.Input("attn_mask")};
  const Expression mask = inputs[schema::Attention::kMask];
  const DataType dtype = inputs[0].dtype();
  Attributes settings = {{"scale", ScaleOrDefault(call, "scale")}, {"broadcast", true}};
  if (call.Flag("enable_gqa"))
    settings.Set({"repeats", SizeAt(inputs[0], -3) / std::max<int64_t>(SizeAt(inputs[1], -3), 1)});
  for (const char* name : {"key", "value"}) {
    OfType(call, name, dtype);
  }
  if (mask && mask.dtype() == DataType::kFloat32) {
    std::ranges::transform(inputs, inputs.begin(), &Expression::Widened);
  }
  if (mask && call.Flag("is_causal"))
    Fail(Error::Kind::kArgument, "attn_mask does not go with is_causal");
  call.Write("out",
             call.Flag("is_causal") ? AttendFromTheFirstKey(call, inputs, settings)
                                    : call.Apply(schema::Attention::kName, inputs, settings)[0],
             dtype);
}

// For InfiniCore's FlashAttention, whose tensors are [batch, heads, tokens, size].
void AttendToValidKeys(Composer& call) {
  const auto by_row = [&](const char* name) {
    return Swapped(OfRank(call.Input(name), name, 4, "[batch, heads, tokens, size]"), 1, 2);
  };
  const Expression query = by_row("q");
  const Sizes shape = ShapeOf(query);
  const Expression result =
      Reshaped(query, {shape[0] * shape[1], shape[2], shape[3]})
          .With(PagedAttention::kName,
                {by_row("k"), by_row("v"),
                 Shaped(call.Input("total_kv_len"), "total_kv_len", {shape[0]}, "[batch]")},
                {{"scale", call.Float("scale")},
                 {"right", call.Flag("is_causal") ? 0 : -1},
                 {"keys_hold_queries", call.Flag("is_causal")},
                 {"ends_name", "total_kv_len"}});
  call.Write("out",
             Swapped(Reshaped(result, {shape[0], shape[1], shape[2], SizeAt(result, 2)}), 1, 2));
}

}  // namespace

void DeclareAttentionForms(Functions& functions) {
  Publish(
      functions, "flash_attn_varlen_func", PagedAttention::kName,
      "Attention for sequences that lie end to end in q, k and v [tokens, heads, size]. With a "
      "block_table, k and v are caches [blocks, P, key heads, size]. A sequence's queries stand "
      "at its last positions. The one at p sees the keys from p - left to p + right of "
      "window_size, where -1 is no bound, and gives zeros if there are none. The two maxima, "
      "deterministic and s_dmask are not used. softmax_lse is float32 [heads, tokens].",
      "q, k, v, cu_seqlens_q, cu_seqlens_k, alibi_slopes?, block_table?, int max_seqlen_q?, "
      "int max_seqlen_k?, float dropout_p=0, float softmax_scale?, bool causal=False, "
      "ints window_size?, float softcap=0, bool deterministic=False, "
      "bool return_attn_probs=False, out out, inout softmax_lse?, s_dmask?",
      AttendToPackedSequences);
  AddShortForm(functions.back(),
               "q, k, v, cu_seqlens_q, cu_seqlens_k, int max_seqlen_q, int max_seqlen_k, out out");

  const auto with_lengths = [](std::string_view lengths) {
    return Format(
        "q, inout k_cache, inout v_cache, k?, v?, rotary_cos?, rotary_sin?, {}, cache_batch_idx?, "
        "cache_leftpad?, block_table?, alibi_slopes?, float softmax_scale?, bool causal=False, "
        "ints window_size?, float softcap=0, bool rotary_interleaved=True, int num_splits=0, "
        "bool return_softmax_lse=False, out out, inout softmax_lse?",
        lengths);
  };
  Publish(
      functions, "flash_attn_with_kvcache", PagedAttention::kName,
      "Attention for q [batch, tokens, heads, size] over caches [batch, room, key heads, size], "
      "or [blocks, P, key heads, size] with a block_table. k and v are first written at "
      "cache_seqlens, which is not updated, and the rotary tables then turn q and k. "
      "cache_batch_idx picks rows of the caches, and cache_leftpad is each one's first key. The "
      "window is as in flash_attn_varlen_func. num_splits is not used. softmax_lse is float32 "
      "[batch, heads, tokens].",
      with_lengths("cache_seqlens?"),
      [](Composer& call) { CachedAttention(call, false).Compose(); });
  AddShortForm(functions.back(), "q, inout k_cache, inout v_cache, out out");
  functions.back().forms.push_back(FormOf(with_lengths("int cache_seqlens"), [](Composer& call) {
    CachedAttention(call, true).Compose();
  }));

  // It has no short form, whose `out` would stand where PyTorch has the mask.
  Publish(
      functions, "scaled_dot_product_attention", schema::Attention::kName,
      "As in PyTorch, so with is_causal query i sees the first i + 1 keys. dropout_p must be 0.",
      "query, key, value, attn_mask?, float dropout_p=0, bool is_causal=False, float scale?, "
      "bool enable_gqa=False, out out",
      AttendAsPyTorch);
}

void DeclareAttentionFormsForC(Functions& functions) {
  Declare(functions, "flash_attention",
          "q, k, v, total_kv_len, float scale, bool is_causal, out out", AttendToValidKeys);
}

}  // namespace infini::ops::compositions
