// Writes new nodes as expressions: `Where(x < 0, alpha * x, x)`. A node goes into the innermost
// graph of its operands, so what does not depend on a loop stays outside it.
#pragma once

#include <concepts>
#include <limits>
#include <span>

#include "engine/graph/graph.h"

namespace infini::engine {

class Piece;
// Joined into one list of int64.
using Pieces = std::vector<Piece>;

// A value, or null. Sizes are lists of one int64, and a negative axis counts from the end.
class Term {
 public:
  static constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();

  constexpr Term(Value* value = nullptr) noexcept : value_(value) {}
  operator Value*() const { return value_; }
  Value* operator->() const { return value_; }

  Graph& graph() const { return *value_->graph; }
  DataType dtype() const { return value_->dtype(); }
  // Throws Error if it is not known before the run.
  int64_t Rank() const;
  std::optional<int64_t> KnownSize(int64_t axis) const;
  // The same tensor, checked now or in the run to have this rank. `form` names its axes.
  Term WithRank(int64_t rank, std::string_view form) const;
  // The same for the whole shape, and for integers from 0 to `highest`. Errors use `name`.
  Term WithShape(const Pieces& shape, const char* name) const;
  Term UpTo(Term highest, const char* name) const;

  Term Apply(std::string_view op, const ops::Attributes& attributes = {}) const;
  // With further inputs, which may be null.
  Term With(std::string_view op, const std::vector<Term>& others,
            const ops::Attributes& attributes = {}) const;

  // A scalar of the same type.
  Term Like(double number) const { return graph().Scalar(dtype(), number); }
  Term Cast(DataType to) const;
  // A half type as float32, so that a chain of operators rounds once.
  Term Widened() const { return IsHalf(dtype()) ? Cast(DataType::kFloat32) : *this; }
  // The same, with integers as float64.
  Term AsReal() const { return IsInteger(dtype()) ? Cast(DataType::kFloat64) : Widened(); }

  Term Shape(int64_t begin = 0, int64_t end = kEnd) const;
  Term Size(int64_t axis) const;
  // The product of Shape(begin, end).
  Term Count(int64_t begin = 0, int64_t end = kEnd) const;

  // A 0 means 0.
  Term Reshape(const Pieces& shape) const;
  Term Expand(const Pieces& shape) const;
  Term Transpose(const ops::Ints& permutation) const;
  // With the axis moved to another place. It needs the rank.
  Term MoveAxis(int64_t from, int64_t to) const;
  Term Unsqueeze(const Pieces& axes) const;
  Term Squeeze(const Pieces& axes) const;
  Term Slice(int64_t axis, const Piece& begin, const Piece& end = kEndPiece) const;
  Term Reversed(int64_t axis) const;
  // One of `parts` equal parts.
  Term Part(int64_t axis, int64_t part, int64_t parts) const;
  Term Gather(int64_t axis, Term indices) const;
  // Without the axis.
  Term At(int64_t axis, int64_t index) const;
  Term Pad(const Pieces& axes, const Pieces& pads, double value = 0) const;
  // No axes means all.
  Term Reduce(std::string_view op, const Pieces& axes, bool keep_dims) const;
  Term Clamp(double low, double high) const;
  // This list, shaped to broadcast along one axis of `target`.
  Term AlongAxisOf(Term target, int64_t axis) const;

 private:
  static const Piece kEndPiece;

  Value* value_;
};

// A term, or a number that takes the type of what it meets.
class Piece {
 public:
  Piece(Term term) : term_(term) {}
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  constexpr Piece(Number number) noexcept : number_(static_cast<double>(number)) {}

  Term term() const { return term_; }
  Term Beside(Term other) const { return term_ != nullptr ? term_ : other.Like(number_); }
  // It saturates.
  int64_t integer() const;

 private:
  Term term_;
  double number_ = 0;
};

Term List(Graph& graph, const Pieces& pieces);
// A constant list. The numbers are converted as by a cast.
Term ListOf(Graph& graph, DataType dtype, std::span<const double> numbers);
// Those of a constant, as double or int64_t.
template <typename T>
std::vector<T> ElementsOf(Term constant);
Term Concat(const std::vector<Term>& parts, int64_t axis);
// 0, 1, ... up to `count`.
Term Iota(Term count);
// At least one of `a` and `b` is a term.
Term Combine(std::string_view op, const Piece& a, const Piece& b);
Term Where(Term condition, const Piece& a, const Piece& b);
// Whether begin <= x < end. One of the bounds may be null.
Term IsWithin(Term x, Term begin, Term end);
// A constant's "reduce_min" or "reduce_max". NaN, which passes no test, if the budget leaves it to
// the run.
double Extreme(const char* reduction, Term x);

inline Term Equal(const Piece& a, const Piece& b) { return Combine("equal", a, b); }
inline Term Max(const Piece& a, const Piece& b) { return Combine("maximum", a, b); }
inline Term Min(const Piece& a, const Piece& b) { return Combine("minimum", a, b); }
inline Term Pow(const Piece& a, const Piece& b) { return Combine("pow", a, b); }
inline Term And(Term a, Term b) { return Combine("logical_and", a, b); }
inline Term MatMul(Term a, Term b) { return Combine("matmul", a, b); }

// Templates, so that `term + 1` is never taken for arithmetic on a pointer.
template <typename A, typename B>
concept HasTerm = std::same_as<A, Term> || std::same_as<B, Term>;

template <typename A, HasTerm<A> B>
Term operator+(A a, B b) {
  return Combine("add", a, b);
}
template <typename A, HasTerm<A> B>
Term operator-(A a, B b) {
  return Combine("sub", a, b);
}
template <typename A, HasTerm<A> B>
Term operator*(A a, B b) {
  return Combine("mul", a, b);
}
template <typename A, HasTerm<A> B>
Term operator/(A a, B b) {
  return Combine("div", a, b);
}
template <typename A, HasTerm<A> B>
Term operator<(A a, B b) {
  return Combine("less", a, b);
}
template <typename A, HasTerm<A> B>
Term operator>(A a, B b) {
  return Combine("less", b, a);
}
template <typename A, HasTerm<A> B>
Term operator<=(A a, B b) {
  return Combine("less_equal", a, b);
}
template <typename A, HasTerm<A> B>
Term operator>=(A a, B b) {
  return Combine("less_equal", b, a);
}

}  // namespace infini::engine
