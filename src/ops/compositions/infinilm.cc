// The names by which InfiniLM calls InfiniOps. Most are other names of a function.
#include <algorithm>

#include "ops/compositions/composition.h"

namespace infini::ops::compositions {

void DeclareInfiniLmNames(Functions& functions) {
  const auto alias = [&](std::string_view stem, std::string_view name) {
    const auto found = std::ranges::find(functions, name, &Function::name);
    Function twin = found != functions.end() ? *found : FunctionOf(FindOperator(name));
    twin.name = Format("{}_infinilm", stem);
    twin.summary = Format("Another name of {}.", name);
    functions.push_back(std::move(twin));
  };
  for (const char* name : {"causal_softmax", "gelu", "kv_caching", "paged_attention",
                           "paged_attention_prefill", "paged_caching", "random_sample", "relu",
                           "scaled_softmax", "sigmoid", "silu_and_mul", "softmax"}) {
    alias(name, name);
  }
  alias("gelutanh", "gelu_tanh");
  alias("rearrange", "copy");

  Publish(functions, "zeros_infinilm", "copy", "Zeros like the input, which is not read.",
          "input, out out", [](Composer& call) {
            const Expression input = call.Input("input");
            call.Write("out", Expanded(input.Like(0), ShapeOf(input)));
          });
  Publish(functions, "rotary_embedding_infinilm", "rope",
          "As rope. Against its name, is_neox makes neighbours a pair.",
          "input, pos_ids, sin_table, cos_table, bool is_neox, out out", [](Composer& call) {
            call.Write("out",
                       call.Input("input").With("rope",
                                                {call.Input("pos_ids"), call.Input("cos_table"),
                                                 call.Input("sin_table")},
                                                {{"interleaved", call.Flag("is_neox")}}));
          });
}

}  // namespace infini::ops::compositions
