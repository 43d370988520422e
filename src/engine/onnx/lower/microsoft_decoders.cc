// The operators that ONNX Runtime's tools write into language models.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "engine/graph/encoded_term.h"
#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

// From a start for all sequences or for each, to [batch or 1, length].
Term PositionsFrom(Term starts, Term length) {
  return starts.Cast(DataType::kInt64).Reshape({starts.Count(), 1}) + Iota(length);
}

Term MicrosoftRotaryEmbedding(OnnxNode& node) {
  if (node.Flag("is_packed_batching"))
    Fail(Error::Kind::kNotSupported, "is_packed_batching is not supported");
  node.Ignore("scale");  // As ONNX Runtime does.
  const Term input = node.Input(0);
  const Term cos = node.Input(2).WithRank(2, "[positions, size / 2]");
  const int64_t given_size = node.Int("rotary_embedding_dim", 0);
  const int64_t heads = node.Int("num_heads", 0);
  if (given_size > 0 && heads <= 0) Fail("rotary_embedding_dim needs num_heads");

  Term x = input;
  const bool is_packed = input.Rank() == 3;
  if (is_packed && heads > 0) {
    x = SplitHeads(input, heads);
  } else if (is_packed) {
    const Term size = cos.Size(1) * 2;
    x = input.Reshape({input.Shape(0, 2), input.Size(2) / size, size}).Transpose({0, 2, 1, 3});
  }
  x = x.WithRank(4, kByHeads);
  const Term size = given_size > 0 ? node.List({given_size}) : x.Size(3);
  const Term given = node.Input(1);
  const Term positions = given.Rank() < 2 ? PositionsFrom(given.Reshape({1}), x.Size(2)) : given;
  const auto table = [&](Term whole) { return whole.Slice(1, 0, size / 2); };
  const Term y =
      Rotate(x, size, {positions, table(cos), table(node.Input(3)), node.Flag("interleaved")});
  return is_packed ? MergeHeads(y) : y;
}

// The query, the key and the value by heads.
Terms GroupedParts(OnnxNode& node) {
  const int64_t heads = node.PositiveInt("num_heads");
  const int64_t key_heads = node.PositiveInt("kv_num_heads");
  constexpr int64_t kMaxHeads = int64_t{1} << 30;
  if (heads % key_heads != 0 || heads > kMaxHeads)
    Fail("num_heads is {}, which is no multiple of kv_num_heads, {}", heads, key_heads);
  if (node.OptionalInput(1) != nullptr || node.OptionalInput(2) != nullptr) {
    return {SplitHeads(node.Input(0), heads), SplitHeads(node.Input(1), key_heads),
            SplitHeads(node.Input(2), key_heads)};
  }
  const Term all = SplitHeads(node.Input(0), heads + 2 * key_heads);
  return {all.Slice(1, 0, heads), all.Slice(1, heads, heads + key_heads),
          all.Slice(1, heads + key_heads)};
}

// Sequences are padded at their ends. `positions` is that of each query in its own.
SeenKeys GroupedKeys(OnnxNode& node, Term positions) {
  const Term end = positions.Unsqueeze({1, 3}) + 1;
  const int64_t window = node.Int("local_window_size", -1);
  return {.first = window >= 0 ? end - window : Term(), .end = end, .is_causal = true};
}

Outputs GroupQueryAttention(OnnxNode& node) {
  node.RequireDefault("qk_output", 0);
  node.RequireDefault("causal", 1);
  node.RequireDefault("sliding_window_cache", 0);
  // They apply only with the weights of those norms, which are refused.
  for (const char* name : {"qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"}) {
    node.Ignore(name);
  }
  node.Choice("k_quant_type", {"NONE"});
  node.Choice("v_quant_type", {"NONE"});
  node.Ignore("kv_cache_bit_width");

  Terms parts = GroupedParts(node);
  const Term count = parts[0].Size(2);
  const Term length = node.Input(6).Cast(DataType::kInt64).Reshape({1});
  const Term ends = node.Input(5).Cast(DataType::kInt64).Reshape({node.Input(5).Count()}) + 1;
  // In a first prompt, a shorter sequence has padding among its new entries.
  const Term starts = Where(Equal(count, length), 0, ends - count);
  const Term positions = PositionsFrom(starts, count);

  const bool is_interleaved = node.Flag("rotary_interleaved");
  Term given_positions = node.OptionalInput(9);
  if (given_positions != nullptr) {
    // A first prompt counts on from the first of them, in every sequence.
    const Term first = given_positions.Reshape({given_positions.Count()}).Slice(0, 0, 1);
    given_positions = Where(Equal(count, length), PositionsFrom(first, count), given_positions);
  }
  if (node.Flag("do_rotary")) {
    const Rotation rotation{OrElse(given_positions, positions), node.Input(7), node.Input(8),
                            is_interleaved};
    for (const size_t index : {0, 1}) {
      parts[index] = Rotate(parts[index], rotation.cos.Size(1) * 2, rotation);
    }
  }
  const auto present = [&](size_t past_input, Term added) {
    const Term past = node.OptionalInput(past_input);
    return (past != nullptr ? past : added.Slice(2, 0, 0))
        .With("extend_cache", {added, starts, length});
  };
  const Term keys = present(3, parts[1]);
  const Term values = present(4, parts[2]);

  Term sinks = node.OptionalInput(11);
  if (node.Int("smooth_softmax", 0) == 1 && sinks == nullptr)
    sinks = node.Scalar(DataType::kFloat32, 0);
  const bool needs_scores = node.Float("softcap", 0) > 0 || sinks != nullptr;
  // The fused operator widens halves as it reads them, with no copy of the cache.
  const Term query = needs_scores ? parts[0].Widened() : parts[0];
  const auto used = [&](Term cache) { return cache.Slice(2, 0, length).Cast(query.dtype()); };
  const Term bias = node.OptionalInput(10);
  const double scale = node.Float("scale", 0);
  const AttentionInputs inputs{
      query,
      used(keys),
      used(values),
      bias != nullptr ? bias.Cast(query.dtype()).Slice(-1, 0, length) : bias,
      GroupedKeys(node, positions),
      scale != 0 ? scale : NAN};
  const Term y = needs_scores ? AttendInSteps(node, inputs, sinks).first : Attend(inputs);
  return {MergeHeads(y).Cast(parts[0].dtype()), keys, values};
}

int64_t BitsOfValues(OnnxNode& node) {
  const int64_t bits = node.Int("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) Fail("bits must be 2, 4 or 8, but is {}", bits);
  return bits;
}

// As an encoded weight has them, like `scales`. Null stays null.
Term BlockZeros(Term given, Term scales, int64_t bits) {
  if (given == nullptr) return given;
  const Term rows = given.Reshape({scales.Size(0), -1});
  if (given.dtype() != DataType::kUInt8) return rows;
  return UnpackValues(rows, bits, scales.Size(1)).Cast(DataType::kBFloat16);
}

// The order in which constant groups become whole blocks. Empty if they differ in size.
Sizes OrderOfGroups(Term groups, int64_t block_size) {
  if (!groups->constant) return {};
  const std::vector<int64_t> indices = ElementsOf<int64_t>(groups);
  Sizes order(indices.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return indices[a] < indices[b]; });
  for (int64_t place = 0; place < std::ssize(order); ++place) {
    if (indices[order[place]] != place / block_size) return {};
  }
  return order;
}

// `groups` names the block of each index along K. GPTQ only reorders whole blocks, which can be
// undone, so that the weight stays quantised.
Term MultiplyByGroups(Term x, EncodedTerm weight, int64_t bits, Term groups) {
  groups = groups.Reshape({groups.Count()}).Slice(0, 0, weight.k).WithShape({weight.k}, "g_idx");
  const Term values = UnpackValues(weight.values, bits, List(x.graph(), {weight.k}));
  const Term zeros = OrElse(weight.zeros, x.Like(1 << (bits - 1)).Expand({weight.scales.Shape()}));
  if (const Sizes order = OrderOfGroups(groups, weight.block_size); !order.empty()) {
    const Term places = x.graph().Integers(order);
    const DataType dtype = rt::DataTypeFromName(weight.encoding);
    weight.values = values.Gather(1, places).Cast(dtype).Apply("pack_integers",
                                                               {{"block_size", weight.block_size}});
    return weight.Multiply(x.WithShape({x.Shape(0, -1), weight.k}, "A").Gather(-1, places));
  }
  groups = groups.UpTo(weight.scales.Size(1) - 1, "g_idx");
  const auto spread = [&](Term per_block) { return per_block.Cast(x.dtype()).Gather(1, groups); };
  return MatMul(
      x, ((values.Cast(x.dtype()) - spread(zeros)) * spread(weight.scales)).Transpose({1, 0}));
}

// bitsandbytes' 4 bits index a table, which a scale for each block of the flattened weight follows.
Term MatMulBnb4(OnnxNode& node) {
  constexpr std::array<double, 16> kFloat4 = {
      0,    1.0 / 192,  2.0 / 3,  1,  1.0 / 3,  0.5,  1.0 / 6,  0.25,
      -0.0, -1.0 / 192, -2.0 / 3, -1, -1.0 / 3, -0.5, -1.0 / 6, -0.25};
  constexpr std::array<double, 16> kNormalFloat4 = {-1,
                                                    -0.6961928009986877,
                                                    -0.5250730514526367,
                                                    -0.39491748809814453,
                                                    -0.28444138169288635,
                                                    -0.18477343022823334,
                                                    -0.09105003625154495,
                                                    0,
                                                    0.07958029955625534,
                                                    0.16093020141124725,
                                                    0.24611230194568634,
                                                    0.33791524171829224,
                                                    0.44070982933044434,
                                                    0.5626170039176941,
                                                    0.7229568362236023,
                                                    1};
  node.Ignore("training_mode");
  const int64_t kind = node.Int("quant_type");
  if (kind != 0 && kind != 1) Fail("quant_type must be 0 or 1, but is {}", kind);
  const int64_t rows = node.PositiveInt("N");
  const int64_t k = node.PositiveInt("K");
  const int64_t block_size = node.PositiveInt("block_size");
  const Term scales = node.Input(2).Widened().Reshape({-1, 1});
  const Term bytes = node.Input(1).Reshape({-1, 1});
  const Term codes =
      UnpackValues(bytes, 4, node.List({2})).Reversed(1).Reshape({-1}).Slice(0, 0, rows * k);
  const Term blocks = ListOf(node.graph(), DataType::kFloat32, kind == 0 ? kFloat4 : kNormalFloat4)
                          .Gather(0, codes.Cast(DataType::kInt32))
                          .Pad({0}, {0, (block_size - rows * k % block_size) % block_size})
                          .Reshape({scales.Size(0), block_size});
  const Term weight = (blocks * scales).Reshape({-1}).Slice(0, 0, rows * k).Reshape({rows, k});
  const Term x = node.Input(0);
  return MatMul(x.Widened(), node.Flag("transB", true) ? weight.Transpose({1, 0}) : weight)
      .Cast(x.dtype());
}

Term MatMulNBits(OnnxNode& node) {
  node.Ignore("accuracy_level");  // It is the least that is needed, and float32 is the most.
  node.RequireDefault("weight_prepacked", 0);
  const int64_t rows = node.PositiveInt("N");
  const int64_t bits = BitsOfValues(node);
  const Term scales = node.Input(2).Reshape({rows, -1});
  const Term bias = node.OptionalInput(5);
  const EncodedTerm weight{.encoding = UnsignedEncoding(bits),
                           .k = node.PositiveInt("K"),
                           .values = node.Input(1).Reshape({rows, -1}),
                           .scales = scales,
                           .zeros = BlockZeros(node.OptionalInput(3), scales, bits),
                           .block_size = node.PositiveInt("block_size")};
  if (const Term groups = node.OptionalInput(4)) {
    return WithBias(MultiplyByGroups(node.Input(0).Widened(), weight, bits, groups),
                    bias != nullptr ? bias.Widened() : bias)
        .Cast(node.Input(0).dtype());
  }
  const Term product =
      weight.Multiply(node.Input(0).Widened(), bias != nullptr ? bias.Widened() : bias);
  return product.Cast(node.Input(0).dtype());
}

Term GatherBlockQuantized(OnnxNode& node) {
  Term values = node.Input(0);
  const Term indices = node.Input(1);
  Term scales = node.Input(2);
  Term zeros = node.OptionalInput(3);
  const DataType dtype = scales.dtype();
  const int64_t bits = BitsOfValues(node);
  const int64_t block_size = node.PositiveInt("block_size", 128);
  const int64_t rank = values.Rank();
  const auto axis_of = [&](const char* name, int64_t otherwise) {
    const int64_t axis = node.Int(name, otherwise);
    values.Size(axis);  // Checks it.
    return axis < 0 ? axis + rank : axis;
  };
  const int64_t gathered = axis_of("gather_axis", 0);
  int64_t blocked = axis_of("quantize_axis", 1);
  const bool is_packed = values.dtype() == DataType::kUInt8;
  if (is_packed && (gathered != 0 || blocked != rank - 1))
    Fail(Error::Kind::kNotSupported,
         "with uint8 data, gather_axis must be the first axis and quantize_axis the last");

  const int64_t k = values.KnownSize(-1).value_or(0) * (8 / bits);
  if (is_packed && rank == 2 && k > 0 && k % block_size == 0) {
    const EncodedTerm table{UnsignedEncoding(bits),          k,         values, scales,
                            BlockZeros(zeros, scales, bits), block_size};
    return table.Rows(indices).Cast(dtype);
  }

  const Term length = values.Size(blocked) * (is_packed ? 8 / bits : 1);
  scales = scales.Reshape({values.Shape(0, blocked), (length + (block_size - 1)) / block_size,
                           values.Shape(blocked + 1)});
  if (gathered != blocked) {
    for (Term* part : {&values, &scales, &zeros}) {
      if (*part != nullptr) *part = part->Gather(gathered, indices);
    }
    if (blocked > gathered) blocked -= rank;
  }
  if (is_packed) {
    values = UnpackValues(values, bits, values.Size(-1) * (8 / bits));
    if (zeros != nullptr) zeros = UnpackValues(zeros, bits, scales.Size(-1));
  }
  const auto spread = [&](Term per_block) {
    return per_block.Cast(DataType::kFloat32)
        .Gather(blocked, Iota(values.Size(blocked)) / block_size);
  };
  const Term middle = node.Scalar(DataType::kFloat32, is_packed ? 1 << (bits - 1) : 0);
  const Term real =
      (values.Cast(DataType::kFloat32) - (zeros != nullptr ? spread(zeros) : middle)) *
      spread(scales);
  return (gathered == blocked ? real.Gather(gathered, indices) : real).Cast(dtype);
}

}  // namespace

Term UnpackValues(Term bytes, int64_t bits, Term count) {
  Sizes steps;
  for (int64_t shift = 0; shift < 8; shift += bits) {
    steps.push_back(int64_t{1} << shift);
  }
  const Term shifted =
      bytes.Unsqueeze({-1}) / Term(bytes.graph().Integers(steps)).Cast(DataType::kUInt8);
  const int64_t range = int64_t{1} << bits;
  const Term values = bits < 8 ? shifted - shifted / range * range : shifted;
  return values.Reshape({bytes.Shape(0, -1), bytes.Size(-1) * (8 / bits)}).Slice(-1, 0, count);
}

void AddMicrosoftDecoderLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"com.microsoft.GatherBlockQuantized", GatherBlockQuantized},
      {"com.microsoft.GroupQueryAttention", GroupQueryAttention},
      {"com.microsoft.MatMulBnb4", MatMulBnb4},
      {"com.microsoft.MatMulNBits", MatMulNBits},
      {"com.microsoft.RotaryEmbedding", MicrosoftRotaryEmbedding},
  });
}

}  // namespace infini::engine::onnx
