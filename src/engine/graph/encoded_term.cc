#include "engine/graph/encoded_term.h"

#include "base/format.h"

namespace infini::engine {
namespace {

ops::Attributes AttributesOf(const EncodedTerm& weight, ops::Attributes attributes) {
  attributes.Set({"encoding", std::string(weight.encoding)});
  attributes.Set({"k", weight.k});
  attributes.Set({"block_size", weight.block_size});
  return attributes;
}

}  // namespace

EncodedTerm EncodedTerm::Of(Term matrix) {
  return {NameOf(matrix.dtype()), matrix.KnownSize(1).value(), matrix};
}

EncodedTerm EncodedTerm::OfIntegers(Term matrix, Term scales, Term zeros, int64_t block_size) {
  const DataType dtype = matrix.dtype();
  const std::string_view encoding = UnsignedEncoding(BitsOf(dtype));
  const double middle = ops::FindEncoding(encoding).default_zero;
  // bfloat16 holds every integer up to 256.
  zeros = zeros != nullptr ? zeros.Cast(DataType::kFloat32)
                           : Term(matrix.graph().Scalar(DataType::kFloat32, 0));
  if (ops::HasSignedValues(dtype)) zeros = zeros + middle;
  return {encoding,
          matrix.KnownSize(1).value(),
          matrix.Apply("pack_integers", {{"block_size", block_size}}),
          scales,
          AreAll(zeros, middle) ? Term() : zeros.Cast(DataType::kBFloat16).Expand({scales.Shape()}),
          block_size};
}

EncodedTerm EncodedTerm::Of(const Node& get_rows) {
  using enum schema::GetRows::Input;
  return {EncodingOf(get_rows)->name, get_rows.attributes.GetInt("k"),
          get_rows.inputs[kWeight],   get_rows.inputs[kScales],
          get_rows.inputs[kZeros],    get_rows.attributes.GetInt("block_size")};
}

Term EncodedTerm::Rows(Term indices) const {
  return values.With(schema::GetRows::kName, {scales, zeros, indices}, AttributesOf(*this, {}));
}

Term EncodedTerm::Multiply(Term a, Term bias, Term residual, const ops::Attributes& more,
                           Term a_zero) const {
  return a.With(schema::MatMul::kName, {values, bias, residual, a_zero, scales, zeros},
                AttributesOf(*this, more));
}

Term EncodedTerm::MultiplyGrouped(Term a, int64_t groups, Term chosen, Term bias) const {
  return a.With(schema::GroupedMatMul::kName, {values, chosen, bias, scales, zeros},
                AttributesOf(*this, {{"groups", groups}}));
}

bool AreAll(Term x, double value) {
  return x->constant && Extreme("reduce_min", x) == value && Extreme("reduce_max", x) == value;
}

const ops::Encoding* EncodingOf(const Node& node) { return ops::EncodingOf(node.attributes); }

bool IsInt8MatMul(const Node& node) {
  return node.Is(schema::MatMul::kName) && node.attributes.GetString("encoding") == "int8";
}

std::string_view UnsignedEncoding(int64_t bits) {
  if (bits != 2 && bits != 4 && bits != 8) Fail("bits must be 2, 4 or 8, but is {}", bits);
  return ops::FindEncoding(Format("uint{}", bits)).name;
}

}  // namespace infini::engine
