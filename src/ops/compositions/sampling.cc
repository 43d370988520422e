// The spellings of choosing tokens from logits.
#include <cmath>

#include "infini/ops/random_bits.h"
#include "infini/ops/schemas/serving.h"
#include "ops/compositions/composition.h"

namespace infini::ops::compositions {
namespace {

Expression Number(Composer& call, double value) {
  return call.Constant(DataType::kFloat64, {value});
}

void RandomSample(Composer& call) {
  const double uniform = call.Float("random_val");
  const double top_p = call.Float("topp");
  const double temperature = call.Float("temperature");
  if (!(uniform >= 0 && uniform <= 1))
    Fail(Error::Kind::kArgument, "random_val is {}, but must be from 0 to 1", uniform);
  if (!(top_p >= 0)) Fail(Error::Kind::kArgument, "topp is {}, but must be 0 or more", top_p);
  if (!(temperature >= 0) || std::isinf(temperature)) {
    Fail(Error::Kind::kArgument, "temperature is {}, but must be finite, and 0 or more",
         temperature);
  }
  const Expression logits = OfRank(call.Input("logits"), "logits", 1, "[vocabulary]");
  const Expression token = logits.Unsqueeze(0).With(
      schema::Sample::kName, {Number(call, uniform), Number(call, top_p),
                              call.Integers({call.Int("topk")}), Number(call, temperature)});
  call.WriteIndices("out", Reshaped(token, {}), CountOf(logits) - 1);
}

Expression UniformsFor(Composer& call, int64_t count) {
  if (!call.Has("seed")) return call.FreshUniforms(count);
  const uint64_t offset = call.Has("offset") ? call.Int("offset") : 0;
  const uint64_t key = Scramble(Scramble(call.Int("seed")) + offset);
  Floats numbers(count);
  for (int64_t row = 0; row < count; ++row) {
    numbers[row] = UniformAt(key, row + 1, DigitsOf(DataType::kFloat64));
  }
  return call.Constant(DataType::kFloat64, numbers);
}

// `k` and `p` are the names of those two arguments.
void SampleRows(Composer& call, const char* k, const char* p, const std::string& filter) {
  Expression logits = OfRank(call.Input("logits"), "logits", 2, "[rows, vocabulary]");
  if (call.Has("indices")) {
    const Expression picks = OfRank(call.Indices("indices"), "indices", 1, "a list");
    logits = Gathered(logits, InRange(picks, "indices", SizeAt(logits, 0) - 1), 0);
  }
  const int64_t rows = SizeAt(logits, 0);
  const auto per_row = [&](const Expression& given, const char* name) {
    return CountOf(given) == 1 ? Expanded(Reshaped(given, {}), {rows})
                               : Shaped(given, name, {rows}, "one number, or one for each result");
  };
  const Expression top_k = call.Has(k) ? call.Indices(k) : call.Integers({0});
  const Expression top_p = call.Has(p) ? call.Real(p).Cast(DataType::kFloat64) : Number(call, 1);
  const Expression tokens = logits.With(
      schema::Sample::kName,
      {UniformsFor(call, rows), per_row(top_p, p), per_row(top_k, k), per_row(Number(call, 1), "")},
      {{"filter", filter}});
  call.WriteIndices("out", tokens, SizeAt(logits, 1) - 1);
}

void SampleTopKFirst(Composer& call) { SampleRows(call, "k", "p", "top_k_first"); }

}  // namespace

void DeclareSampling(Functions& functions) {
  Publish(functions, "random_sample", schema::Sample::kName,
          "A token for logits [vocabulary] and a uniform random_val. From the likeliest down, it "
          "is the first at which softmax(logits / temperature) adds up to random_val * min(topp, "
          "the sum of the topk). A topk of 0 keeps all. If random_val, topp or temperature is 0, "
          "it is the first largest logit.",
          "logits, float random_val=0, float topp=1, int topk=0, float temperature=1, out out",
          RandomSample);
  Publish(functions, "top_k_top_p_sampler", schema::Sample::kName,
          "Draws a token for each row of logits. It keeps the k likeliest, and of those the fewest "
          "that hold the share p. Each is one number or one for each row. A k below 1 keeps all, "
          "and so does a p of 0 or from 1 up. Each call draws anew.",
          "logits, k?, p?, out out", SampleTopKFirst);
  Publish(functions, "top_k_top_p_sample_infinilm", schema::Sample::kName,
          "As top_k_top_p_sampler, but a seed and an offset repeat their draws.",
          "logits, k?, p?, int seed, int offset, out out", SampleTopKFirst);
  Publish(functions, "top_k_top_p_sampling_from_logits", schema::Sample::kName,
          "As top_k_top_p_sampler, for the rows of logits that indices picks. With the order "
          "\"joint\", top_p is a share of all tokens. A seed and an offset repeat their draws. NaN "
          "is always an error, and the two flags are not used.",
          "logits, top_k, top_p, indices?, str filter_apply_order=\"top_k_first\", "
          "bool deterministic=True, bool check_nan=False, int seed?, int offset?, out out",
          [](Composer& call) {
            Choose(call, "filter_apply_order", {"top_k_first", "joint"});
            SampleRows(call, "top_k", "top_p", call.String("filter_apply_order"));
          });
}

}  // namespace infini::ops::compositions
