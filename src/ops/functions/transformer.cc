// attention, fused_add_rms_norm, silu_and_mul, rope and rotary_embedding.
#include <set>

#include "base/format.h"
#include "infini/ops/schemas/attention.h"
#include "ops/functions/functions.h"

namespace infini::ops {
namespace {

using Kind = Formal::Kind;

void BindFusedAddRmsNorm(Binder& call) {
  const Part input = call.TensorNamed("input");
  const Part residual = call.TensorNamed("residual");
  Attributes attributes;
  if (const std::optional<double> epsilon = call.Float("epsilon")) {
    attributes.Set({"eps", *epsilon});
  }
  call.AddStep("add_rms_norm", attributes, {input, residual, call.OptionalTensor("weight")},
               {input, residual});
}

void BindSiluAndMul(Binder& call) {
  const Part input = call.TensorNamed("input");
  if (input.rank() == 0 || input.shape().back() % 2 != 0) {
    Fail(Error::Kind::kShape, "input must end in an even size, but is {}", ListText(input.shape()));
  }
  const int64_t half = input.shape().back() / 2;
  call.AddStep("swiglu", {}, {input.Narrowed(half, half), input.Narrowed(0, half)},
               {call.TensorNamed("out")});
}

class Rotation {
 public:
  explicit Rotation(Binder& call)
      : call_(call),
        positions_(call.TensorNamed("positions")),
        cache_(call.TensorNamed("cos_sin_cache")),
        head_size_(call.Int("head_size").value()),
        first_(call.Int("rope_dim_offset").value_or(0)) {
    if (cache_.rank() != 2 || cache_.shape()[1] % 2 != 0) {
      Fail(Error::Kind::kShape, "cos_sin_cache must be [positions, an even size], but is {}",
           ListText(cache_.shape()));
    }
    length_ = cache_.shape()[1];
    if (head_size_ < 1 || first_ < 0 || first_ > head_size_ - length_) {
      Fail(Error::Kind::kArgument,
           "head_size is {}, which does not hold cos_sin_cache's {} values from rope_dim_offset {}",
           head_size_, length_, first_);
    }
  }

  void RotateInPlace(const Part& tensor) const {
    const Part rotated = ByHead(tensor).Narrowed(first_, length_);
    call_.AddStep("rope",
                  {{"interleaved", !call_.Flag("is_neox")}, {"inverse", call_.Flag("inverse")}},
                  {rotated, positions_, cache_.Narrowed(0, length_ / 2),
                   cache_.Narrowed(length_ / 2, length_ / 2)},
                  {rotated});
  }

 private:
  // As [tokens..., heads, head_size].
  Part ByHead(Part part) const {
    Layout& layout = part.operand.layout;
    const size_t token_axes = positions_.rank();
    const bool has_tokens =
        layout.rank() > token_axes && layout.Axes(0, token_axes).shape == positions_.shape();
    if (has_tokens && layout.rank() == token_axes + 1 && layout.shape.back() % head_size_ == 0) {
      layout.shape.back() /= head_size_;
      layout.shape.push_back(head_size_);
      layout.strides.push_back(layout.strides.back());
      if (layout.count() > 0) layout.strides[token_axes] *= head_size_;
    } else if (!has_tokens || layout.rank() != token_axes + 2 ||
               layout.shape.back() != head_size_) {
      Fail(Error::Kind::kShape,
           "positions is {}, so {} must add [heads * {}] or [heads, {}] to that, but is {}",
           ListText(positions_.shape()), part.name, head_size_, head_size_, ListText(layout.shape));
    }
    return part;
  }

  Binder& call_;
  Part positions_;
  Part cache_;
  int64_t head_size_;
  int64_t first_;
  int64_t length_ = 0;
};

void BindRotaryEmbedding(Binder& call) {
  const Rotation rotation(call);
  const Part query = call.TensorNamed("query");
  const std::optional<Part> key = call.OptionalTensor("key");
  if (key && key->operand.dtype != query.operand.dtype) {
    Fail(Error::Kind::kType, "query is {} and key is {}; the types must be equal",
         NameOf(query.operand.dtype), NameOf(key->operand.dtype));
  }
  rotation.RotateInPlace(query);
  if (key) rotation.RotateInPlace(*key);
}

// Without what only the engine passes.
Function AttentionFunction() {
  Function function = FunctionOf(FindOperator(schema::Attention::kName));
  const std::set<std::string> kept = {"query", "key", "value", "mask", "scale", "causal", "out"};
  std::erase_if(function.forms[0].formals,
                [&](const Formal& formal) { return !kept.contains(formal.name); });
  return function;
}

// It always has positions.
Function RopeFunction() {
  Function function = FunctionOf(FindOperator(schema::Rope::kName));
  function.forms[0].formals[schema::Rope::kPositions] = In("positions");
  return function;
}

}  // namespace

void DeclareTransformerFunctions(Functions& functions) {
  functions.push_back(AttentionFunction());
  functions.push_back(RopeFunction());
  functions.push_back(
      {"fused_add_rms_norm",
       "In place: residual gets input + residual, and input gets the RMS norm of that sum.",
       &FindOperator("add_rms_norm"),
       {{{InOut("input"),
          InOut("residual"),
          OptionalIn("weight"),
          {"epsilon", Kind::kFloat, "1e-06"}},
         BindFusedAddRmsNorm}}});
  functions.push_back({"silu_and_mul",
                       "silu(first half) * second half, along the last axis.",
                       &FindOperator("swiglu"),
                       {{{In("input"), Out("out")}, BindSiluAndMul}}});
  functions.push_back(
      {"rotary_embedding",
       "Rotates query and key in place. They add [heads * head_size] or [heads, head_size] to "
       "the shape of positions. A row of the cache holds R / 2 cosines, then R / 2 sines, for "
       "the R values from rope_dim_offset in each head. Pair j is (j, j + R / 2) if is_neox, "
       "else (2j, 2j + 1).",
       &FindOperator("rope"),
       {{{In("positions"),
          InOut("query"),
          {"key", Kind::kUpdated, "None"},
          In("cos_sin_cache"),
          {"head_size", Kind::kInt},
          {"is_neox", Kind::kBool},
          {"rope_dim_offset", Kind::kInt, "0"},
          {"inverse", Kind::kBool, "False"}},
         BindRotaryEmbedding}}});
}

}  // namespace infini::ops
