// Weights that stay in the encoding in which they are stored, for lowerings and passes.
#pragma once

#include "engine/graph/term.h"
#include "infini/ops/schemas/matmul.h"

namespace infini::engine {

// Smaller matrices stay in the cache, so their encoding does not matter.
inline constexpr int64_t kMinEncodedElements = int64_t{1} << 14;

// A matrix [rows, k] in an encoding of infini/ops/schemas/encodings.h.
struct EncodedTerm {
  // A matrix of a float type.
  static EncodedTerm Of(Term matrix);
  // From a matrix of 2-, 4- or 8-bit integers, without loss. Its scales and its zero points are
  // [rows, blocks]. The zero points may be null.
  static EncodedTerm OfIntegers(Term matrix, Term scales, Term zeros, int64_t block_size);
  // That of a get_rows node.
  static EncodedTerm Of(const Node& get_rows);

  // As float32: those at the indices, or all.
  Term Rows(Term indices = nullptr) const;
  // a @ rows.T + bias + residual. `more` has the other attributes of matmul.
  Term Multiply(Term a, Term bias = nullptr, Term residual = nullptr,
                const ops::Attributes& more = {}, Term a_zero = nullptr) const;
  // The rows are those of so many groups, and each row of `a` chooses some.
  Term MultiplyGrouped(Term a, int64_t groups, Term chosen, Term bias) const;

  std::string_view encoding;
  int64_t k;
  Term values;
  Term scales = nullptr;
  Term zeros = nullptr;
  int64_t block_size = 0;
};

// False for a value that is not known at load.
bool AreAll(Term x, double value);

// Of the weight of a matmul or get_rows node. Null if it has a plain one.
const ops::Encoding* EncodingOf(const Node& node);
bool IsInt8MatMul(const Node& node);

// "uint2", "uint4" or "uint8".
std::string_view UnsignedEncoding(int64_t bits);

}  // namespace infini::engine
