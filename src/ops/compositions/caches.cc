// The spellings of writing to a KV cache, and of attention over it.
#include <cmath>

#include "infini/ops/schemas/serving.h"
#include "ops/compositions/composition.h"

namespace infini::ops::compositions {
namespace {

// As the core operators take it, with the heads inside a block's rows.
Expression CacheByRows(Composer& call, const char* name) {
  return Swapped(OfRank(call.Input(name), name, 4, "[blocks, heads, block size, size]"), 1, 2);
}

void PagedCaching(Composer& call) {
  WriteCaches(call, CacheByRows(call, "k_cache"), CacheByRows(call, "v_cache"), call.Input("k"),
              call.Input("v"), call.Input("slot_mapping"));
}

// For vLLM's functions. The cache is [blocks, block size, heads, ...].
struct CacheWrite {
  Expression cache;
  Expression entries;

  CacheWrite(Composer& call, const Expression& target, const char* name, const char* scale_name)
      : cache(target) {
    const int64_t slots =
        SizeAt(OfRank(call.Input("slot_mapping"), "slot_mapping", 1, "[tokens]"), 0);
    entries = Sliced(OfRank(call.Input(name), name, 3, "[tokens, heads, size]"), 0, 0, slots);
    const size_t format = Choose(call, "kv_cache_dtype", {"auto", "fp8", "fp8_e4m3", "fp8_e5m2"});
    if (format != 0) ToFloat8(call, scale_name, format == 3);
    if (ShapeOf(cache).size() == 5)
      entries = Reshaped(
          entries, {SizeAt(entries, 0), SizeAt(entries, 1), SizeAt(cache, 3), SizeAt(cache, 4)});
  }

  void ToFloat8(Composer& call, const char* scale_name, bool is_e5m2) {
    const Expression scale = OfType(call, scale_name, DataType::kFloat32);
    if (!scale || (CountOf(scale) != 1 && CountOf(scale) != SizeAt(entries, 1)))
      Fail(Error::Kind::kShape, "{} must be one number, or one for each head", scale_name);
    const double largest = is_e5m2 ? 57344 : 448;
    const Expression codes = (entries.Cast(DataType::kFloat32) / Reshaped(scale, {-1, 1}))
                                 .Apply("clamp", {{"min", -largest}, {"max", largest}})
                                 .Cast(is_e5m2 ? DataType::kFloat8E5M2 : DataType::kFloat8E4M3FN);
    entries = call.Reinterpreted(codes, DataType::kUInt8);
  }
};

void CacheAsVllm(Composer& call, const Expression& key_cache, const Expression& value_cache) {
  const CacheWrite keys(call, key_cache, "key", "k_scale");
  const CacheWrite values(call, value_cache, "value", "v_scale");
  WriteCaches(call, keys.cache, values.cache, keys.entries, values.entries,
              call.Input("slot_mapping"));
}

void CacheInRows(Composer& call) {
  const auto cache = [&](const char* name) {
    return OfRank(call.Input(name), name, 4, "[blocks, block size, heads, size]");
  };
  CacheAsVllm(call, cache("key_cache"), cache("value_cache"));
}

void CacheInColumns(Composer& call) {
  const Expression keys =
      OfRank(call.Input("key_cache"), "key_cache", 5, "[blocks, heads, size / x, block size, x]");
  const Expression values =
      OfRank(call.Input("value_cache"), "value_cache", 4, "[blocks, heads, size, block size]");
  CacheAsVllm(call, Permuted(keys, {0, 3, 1, 2, 4}), Permuted(values, {0, 3, 1, 2}));
}

void DenseCaching(Composer& call) {
  const Expression key_cache = CacheByRows(call, "k_cache");
  const int64_t batch = SizeAt(key_cache, 0);
  const int64_t room = SizeAt(key_cache, 1);
  const int64_t tokens = SizeAt(OfRank(call.Input("k"), "k", 4, "[batch, heads, tokens, size]"), 2);
  if (tokens > room) {
    Fail(Error::Kind::kShape, "k has {} tokens, but k_cache has room for {}", tokens, room);
  }
  const auto by_token = [&](const char* name) {
    const Expression x =
        Shaped(call.Input(name), name, {batch, -1, tokens, -1}, "[batch, heads, tokens, size]");
    return Reshaped(Swapped(x, 1, 2), {batch * tokens, SizeAt(x, 1), SizeAt(x, 3)});
  };
  const Expression past =
      InRange(Shaped(call.Indices("past_kv_lengths"), "past_kv_lengths", {batch}, "[batch]"),
              "past_kv_lengths", room - tokens);
  const Expression starts = Counting(past, batch) * call.Integers({room}) + past;
  const Expression slots = starts.Unsqueeze(1) + Counting(past, tokens);
  WriteCaches(call, key_cache, CacheByRows(call, "v_cache"), by_token("k"), by_token("v"),
              Reshaped(slots, {batch * tokens}));
}

void AttendToBlocks(Composer& call) {
  const Expression query = call.Input("q");
  const Expression lengths = OfRank(call.Input("seq_lens"), "seq_lens", 1, "[sequences]");
  if (!call.Has("cum_seq_lens_q"))
    Shaped(query, "q", {SizeAt(lengths, 0), -1, -1}, "[sequences, heads, size]");
  const double scale = ScaleOrDefault(call, "scale");
  call.Write("out", query.With(schema::PagedAttention::kName,
                               {CacheByRows(call, "k_cache"), CacheByRows(call, "v_cache"), lengths,
                                call.Input("block_tables"), call.Input("cum_seq_lens_q"),
                                call.Input("alibi_slopes")},
                               {{"scale", scale}}));
}

// For one sequence, whose new tokens come after `pos` others.
void AppendAndAttend(Composer& call) {
  const auto by_token = [&](const char* name) {
    return Swapped(OfRank(call.Input(name), name, 3, "[heads, tokens, size]"), 0, 1);
  };
  const Expression query = by_token("q");
  const Expression key_cache = by_token("k_cache").Unsqueeze(0);
  const Expression value_cache = by_token("v_cache").Unsqueeze(0);
  const int64_t past = call.IntAtLeast("pos", 0);
  const int64_t tokens = SizeAt(query, 0);
  if (past > SizeAt(key_cache, 1) - tokens) {
    Fail(Error::Kind::kArgument, "pos is {} and q has {} tokens, but k_cache has room for {}", past,
         tokens, SizeAt(key_cache, 1));
  }
  WriteCaches(call, key_cache, value_cache, by_token("k"), by_token("v"),
              Counting(query, tokens) + call.Integers({past}));
  call.Write("out", query.With(schema::PagedAttention::kName,
                               {key_cache, value_cache, call.Integers({past + tokens})}));
}

}  // namespace

void WriteCaches(Composer& call, const Expression& key_cache, const Expression& value_cache,
                 const Expression& keys, const Expression& values, const Expression& slots) {
  // Else a slot might suit only the first.
  if (SizeAt(key_cache, 0) != SizeAt(value_cache, 0) ||
      SizeAt(key_cache, 1) != SizeAt(value_cache, 1))
    Fail(Error::Kind::kShape,
         "the caches of keys and values must have equally many blocks and rows");
  const Expression rows = slots.dtype() == DataType::kUInt64 ? AsIndices(slots, "") : slots;
  call.Update(key_cache, "write_cache", {keys, rows});
  call.Update(value_cache, "write_cache", {values, rows});
}

void DeclareCaches(Functions& functions) {
  Publish(
      functions, "paged_caching", "write_cache",
      "Writes token i of k and v [tokens, heads, size] into row slot % P of block slot / P of the "
      "caches [blocks, heads, P, size], where slot is slot_mapping[i]. A negative slot is skipped.",
      "k, v, slot_mapping, inout k_cache, inout v_cache", PagedCaching);
  Publish(
      functions, "reshape_and_cache_flash", "write_cache",
      "As paged_caching, for caches [blocks, P, heads, size]. key and value may have more rows "
      "than there are slots. With a kv_cache_dtype of \"fp8\", \"fp8_e4m3\" or \"fp8_e5m2\" the "
      "caches are uint8, and get the float8 of each value divided by its scale, which saturates. "
      "With \"auto\" the scales are not read.",
      "key, value, slot_mapping, k_scale?, v_scale?, str kv_cache_dtype=\"auto\", "
      "inout key_cache, inout value_cache",
      CacheInRows);
  Publish(
      functions, "reshape_and_cache", "write_cache",
      "As reshape_and_cache_flash, for key_cache [blocks, heads, size / x, P, x] and value_cache "
      "[blocks, heads, size, P].",
      "key, value, inout key_cache, inout value_cache, slot_mapping, k_scale?, v_scale?, "
      "str kv_cache_dtype=\"auto\"",
      CacheInColumns);
  Publish(functions, "kv_caching", "write_cache",
          "Writes k and v [batch, heads, tokens, size] into the caches [batch, heads, room, size], "
          "after each sequence's past length.",
          "k, v, past_kv_lengths, inout k_cache, inout v_cache", DenseCaching);
  Publish(
      functions, "paged_attention", schema::PagedAttention::kName,
      "Attention for one query per sequence, q [sequences, heads, size], over caches [blocks, key "
      "heads, P, size]. Key t of sequence s is in row t % P of block block_tables[s, t / P]. "
      "seq_lens "
      "counts the query's own token, and a length of 0 gives zeros. scale defaults to 1 / "
      "sqrt(size).",
      "q, k_cache, v_cache, block_tables, seq_lens, alibi_slopes?, float scale?, out out",
      AttendToBlocks);
  Publish(functions, "paged_attention_prefill", schema::PagedAttention::kName,
          "As paged_attention, but causal over any number of new tokens per sequence. They are the "
          "rows of "
          "q from cum_seq_lens_q[s] up to cum_seq_lens_q[s + 1], and are already in the caches.",
          "q, k_cache, v_cache, block_tables, seq_lens, cum_seq_lens_q, alibi_slopes?, float "
          "scale?, out out",
          AttendToBlocks);
}

void DeclareCachesForC(Functions& functions) {
  Declare(functions, "append_and_attend", "q, k, v, inout k_cache, inout v_cache, int pos, out out",
          AppendAndAttend);
}

}  // namespace infini::ops::compositions
