#include "engine/graph/term.h"

#include <algorithm>
#include <numeric>

#include "base/format.h"

namespace infini::engine {

const Piece Term::kEndPiece = kEnd;

int64_t Piece::integer() const {
  if (number_ >= 0x1p63) return Term::kEnd;
  return static_cast<int64_t>(number_);
}

int64_t Term::Rank() const {
  const std::optional<int64_t> rank = value_->rank();
  if (!rank) {
    const Node* producer = value_->producer;
    Fail(Error::Kind::kNotSupported,
         "it must know before the run how many axes {} has; declare the shapes of the model's "
         "inputs, "
         "and put a Reshape after a node whose rank depends on data",
         producer != nullptr ? "the result of " + Describe(producer->origins) : "its input");
  }
  return *rank;
}

std::optional<int64_t> Term::KnownSize(int64_t axis) const {
  const int64_t rank = value_->rank().value_or(0);
  if (axis < -rank || axis >= rank) return std::nullopt;
  const Dim& size = value_->info.shape.value()[axis < 0 ? axis + rank : axis];
  return size.is_number() ? std::optional(size.number()) : std::nullopt;
}

Term Term::WithRank(int64_t rank, std::string_view form) const {
  if (!value_->info.shape) return Reshape({Shape().Reshape({rank})});
  if (value_->rank() == rank) return *this;
  Fail(Error::Kind::kShape, "an input must be {}, but is {}", form, ToString(*value_->info.shape));
}

Term Term::WithShape(const Pieces& shape, const char* name) const {
  const Term needed = List(graph(), shape);
  if (value_->info.shape && value_->info.shape == needed->info.values) return *this;
  const std::optional<int64_t> rank = needed.KnownSize(0);
  const Term ranked = rank && !value_->rank() ? WithRank(*rank, name) : *this;
  return ranked.With("require_shape", {needed}, {{"name", name}});
}

Term Term::UpTo(Term highest, const char* name) const {
  return Cast(DataType::kInt64).With("require_range", {highest}, {{"name", name}});
}

Term Term::Apply(std::string_view op, const ops::Attributes& attributes) const {
  return With(op, {}, attributes);
}

Term Term::With(std::string_view op, const std::vector<Term>& others,
                const ops::Attributes& attributes) const {
  std::vector<Value*> inputs = {value_};
  Graph* innermost = value_->graph;
  for (const Term other : others) {
    inputs.push_back(other);
    if (other != nullptr && other.graph().depth() > innermost->depth()) innermost = other->graph;
  }
  return innermost->Apply(op, std::move(inputs), attributes);
}

Term Term::Cast(DataType to) const {
  if (dtype() == to && value_->is_tensor()) return *this;
  return Apply("cast", {{"to", std::string(NameOf(to))}});
}

Term Term::Shape(int64_t begin, int64_t end) const {
  return Apply("shape", {{"start", begin}, {"end", end}});
}

Term Term::Size(int64_t axis) const {
  const std::optional<int64_t> rank = value_->rank();
  if (!rank) return Shape().Gather(0, graph().Integers({axis}));
  if (axis < -*rank || axis >= *rank) {
    Fail(Error::Kind::kShape, "axis {} is out of range for rank {}", axis, *rank);
  }
  return Shape(axis, axis == -1 ? kEnd : axis + 1);
}

Term Term::Count(int64_t begin, int64_t end) const {
  const Term sizes = Shape(begin, end);
  const std::optional<int64_t> length = sizes.KnownSize(0);
  if (!length) return sizes.Reduce("reduce_prod", {}, true);
  // Unlike the reduction, products keep their symbols.
  Term count = length == 0 ? Term(graph().Integers({1})) : sizes.Slice(0, 0, 1);
  for (int64_t axis = 1; axis < *length; ++axis) {
    count = count * sizes.Slice(0, axis, axis + 1);
  }
  return count;
}

Term Term::Reshape(const Pieces& shape) const {
  return With("reshape", {List(graph(), shape)}, {{"allow_zero", true}});
}

Term Term::Expand(const Pieces& shape) const { return With("expand", {List(graph(), shape)}); }

Term Term::Transpose(const ops::Ints& permutation) const {
  return Apply("transpose", {{"permutation", permutation}});
}

Term Term::MoveAxis(int64_t from, int64_t to) const {
  if (from == to) return *this;
  const int64_t rank = Rank();
  for (int64_t* axis : {&from, &to}) {
    if (*axis < -rank || *axis >= rank) Fail("axis {} is out of range for rank {}", *axis, rank);
    if (*axis < 0) *axis += rank;
  }
  ops::Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return Transpose(order);
}

Term Term::Unsqueeze(const Pieces& axes) const { return With("unsqueeze", {List(graph(), axes)}); }

Term Term::Squeeze(const Pieces& axes) const { return With("squeeze", {List(graph(), axes)}); }

Term Term::Slice(int64_t axis, const Piece& begin, const Piece& end) const {
  return With("slice", {List(graph(), {begin}), List(graph(), {end}), graph().Integers({axis})});
}

Term Term::Reversed(int64_t axis) const {
  const Term back = graph().Integers({-1});
  return With("slice", {back, graph().Integers({-kEnd}), graph().Integers({axis}), back});
}

Term Term::Part(int64_t axis, int64_t part, int64_t parts) const {
  return Apply("split_part", {{"axis", axis}, {"part", part}, {"parts", parts}});
}

Term Term::Gather(int64_t axis, Term indices) const {
  return With("gather", {indices}, {{"axis", axis}});
}

Term Term::At(int64_t axis, int64_t index) const {
  return Slice(axis, index, index == -1 ? kEnd : index + 1).Squeeze({axis});
}

Term Term::Pad(const Pieces& axes, const Pieces& pads, double value) const {
  return With("pad", {List(graph(), pads), Like(value), List(graph(), axes)});
}

Term Term::Reduce(std::string_view op, const Pieces& axes, bool keep_dims) const {
  return With(op, {List(graph(), axes)}, {{"keep_dims", keep_dims}});
}

Term Term::Clamp(double low, double high) const {
  return Apply("clamp", {{"min", low}, {"max", high}});
}

Term Term::AlongAxisOf(Term target, int64_t axis) const {
  if (target->rank()) target.Size(axis);  // Checks the axis.
  const Term one = graph().Integers({1});
  const Term axes_from = axis < 0 ? one - 1 - axis : target.Shape().Shape() - axis;
  return Reshape({Count()}).Unsqueeze({one.With("range", {axes_from, one})});
}

Term List(Graph& graph, const Pieces& pieces) {
  std::vector<Term> parts;
  Sizes numbers;
  for (const Piece& piece : pieces) {
    if (piece.term() == nullptr) {
      numbers.push_back(piece.integer());
      continue;
    }
    if (!numbers.empty()) parts.emplace_back(graph.Integers(std::exchange(numbers, {})));
    const Term part = piece.term().Cast(DataType::kInt64);
    parts.push_back(part->rank() == 1 ? part : part.Reshape({part.Count()}));
  }
  if (!numbers.empty() || parts.empty()) parts.emplace_back(graph.Integers(numbers));
  return Concat(parts, 0);
}

Term ListOf(Graph& graph, DataType dtype, std::span<const double> numbers) {
  const ops::Tensor view(const_cast<double*>(numbers.data()), Sizes{std::ssize(numbers)},
                         DataType::kFloat64);
  return Term(graph.Constant(Array::CopyOf(view))).Cast(dtype);
}

template <typename T>
std::vector<T> ElementsOf(Term constant) {
  constant = constant.Cast(std::is_integral_v<T> ? DataType::kInt64 : DataType::kFloat64);
  if (!constant->constant)
    Fail(Error::Kind::kNotSupported, "a constant is too large to be read at load");
  const Array dense = Array::CopyOf(constant->constant->Read().view);
  const auto* first = static_cast<const T*>(dense.view.data());
  return {first, first + constant->constant->count()};
}

template std::vector<double> ElementsOf(Term constant);
template std::vector<int64_t> ElementsOf(Term constant);

Term Concat(const std::vector<Term>& parts, int64_t axis) {
  if (parts.size() == 1) return parts[0];
  return parts[0].With("concat", {parts.begin() + 1, parts.end()}, {{"axis", axis}});
}

Term Iota(Term count) {
  Graph& graph = count.graph();
  return graph.Apply("range", {graph.Integers({0}), count, graph.Integers({1})});
}

Term Combine(std::string_view op, const Piece& a, const Piece& b) {
  return a.Beside(b.term()).With(op, {b.Beside(a.term())});
}

Term Where(Term condition, const Piece& a, const Piece& b) {
  return condition.With("where", {a.Beside(b.term()), b.Beside(a.term())});
}

Term IsWithin(Term x, Term begin, Term end) {
  if (begin == nullptr) return x < end;
  return end != nullptr ? And(x >= begin, x < end) : x >= begin;
}

double Extreme(const char* reduction, Term x) {
  return ScalarOf(x.Reduce(reduction, {}, false))
      .value_or(std::numeric_limits<double>::quiet_NaN());
}

}  // namespace infini::engine
