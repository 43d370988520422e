#include "ops/compositions/composition.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace infini::ops::compositions {
namespace {

Formal ParseFormal(std::string_view text) {
  using enum Formal::Kind;
  static const auto& kinds = *new std::map<std::string_view, Formal::Kind>{
      {"tensors", kInputs}, {"out", kOutput},  {"inout", kUpdated}, {"bool", kBool},
      {"int", kInt},        {"float", kFloat}, {"str", kString},    {"ints", kInts}};
  Formal formal;
  if (const size_t space = text.find(' '); space != std::string_view::npos) {
    formal.kind = kinds.at(text.substr(0, space));
    text.remove_prefix(space + 1);
  }
  const size_t end = std::min(text.find_first_of("=?"), text.size());
  formal.name = text.substr(0, end);
  if (end < text.size()) formal.default_text = text[end] == '?' ? "None" : text.substr(end + 1);
  return formal;
}

}  // namespace

Form FormOf(std::string_view signature, Body body) {
  Form form{{}, [body = std::move(body)](Binder& call) {
              Composer composer(call);
              body(composer);
              composer.Finish();
            }};
  for (size_t begin = 0; begin < signature.size();) {
    const size_t end = std::min(signature.find(", ", begin), signature.size());
    form.formals.push_back(ParseFormal(signature.substr(begin, end - begin)));
    begin = end + 2;
  }
  return form;
}

void Declare(Functions& functions, std::string name, std::string_view signature, Body body) {
  functions.push_back(
      {std::move(name), "", &FindOperator("copy"), {FormOf(signature, std::move(body))}});
}

void Publish(Functions& functions, std::string name, std::string_view op, std::string summary,
             std::string_view signature, Body body) {
  functions.push_back({std::move(name),
                       std::move(summary),
                       &FindOperator(op),
                       {FormOf(signature, std::move(body))}});
}

void AddShortForm(Function& function, std::string_view signature) {
  Form form = FormOf(signature, nullptr);
  form.bind = function.forms.back().bind;
  form.style = Form::Style::kInOrder;
  function.forms.insert(function.forms.begin(), std::move(form));
}

Sizes ShapeOf(const Expression& x) { return ToSizes(x.info().shape.value()).value(); }

int64_t AxisOf(const Expression& x, int64_t axis) {
  return static_cast<int64_t>(
      WithKind(Error::Kind::kShape, [&] { return ResolveAxis(axis, ShapeOf(x).size()); }));
}

int64_t SizeAt(const Expression& x, int64_t axis) { return ShapeOf(x)[AxisOf(x, axis)]; }

int64_t CountOf(const Expression& x) { return Layout::Dense(ShapeOf(x)).count(); }

Expression Shaped(const Expression& x, std::string_view name, const Sizes& shape,
                  std::string_view form) {
  const auto fits = [](int64_t size, int64_t needed) { return needed == -1 || size == needed; };
  if (!x || std::ranges::equal(ShapeOf(x), shape, fits)) return x;
  const auto describe = [](int64_t size) { return size == -1 ? "any" : Format("{}", size); };
  Fail(Error::Kind::kShape, "{} must be {}, which is [{}] here, but is {}", name, form,
       Join(shape, describe), ListText(ShapeOf(x)));
}

Expression OfRank(const Expression& x, std::string_view name, size_t rank, std::string_view form) {
  if (!x || ShapeOf(x).size() == rank) return x;
  Fail(Error::Kind::kShape, "{} must be {}, but is {}", name, form, ListText(ShapeOf(x)));
}

Expression InRange(const Expression& x, std::string_view name, int64_t highest) {
  return x.With("require_range", {x.Like(static_cast<double>(highest))},
                {{"name", std::string(name)}});
}

Expression OfType(Composer& call, const char* name, DataType dtype) {
  const Expression x = call.Input(name);
  if (!x || x.dtype() == dtype) return x;
  Fail(Error::Kind::kType, "{} must be {}, but is {}", name, NameOf(dtype), NameOf(x.dtype()));
}

double ScaleOrDefault(const Composer& call, const char* name) {
  if (!call.Has(name)) return std::nan("");
  if (std::isnan(call.Float(name))) Fail(Error::Kind::kArgument, "{} is NaN", name);
  return call.Float(name);
}

size_t Choose(const Composer& call, const char* name,
              std::initializer_list<std::string_view> choices) {
  return ChoiceOf({{name, call.String(name)}}, name, choices);
}

Expression Reshaped(const Expression& x, const Sizes& shape) {
  return x.Reshape({x.Integers(shape)});
}

Expression Expanded(const Expression& x, const Sizes& shape) {
  return x.Expand({x.Integers(shape)});
}

Expression Permuted(const Expression& x, Ints order) {
  return x.Apply("transpose", {{"permutation", std::move(order)}});
}

Expression Swapped(const Expression& x, int64_t first, int64_t second) {
  Ints order(ShapeOf(x).size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[AxisOf(x, first)], order[AxisOf(x, second)]);
  return Permuted(x, order);
}

Expression Sliced(const Expression& x, int64_t axis, int64_t begin, int64_t end, int64_t step) {
  return x.With("slice",
                {x.Integers({begin}), x.Integers({end}), x.Integers({axis}), x.Integers({step})});
}

Expression Flipped(const Expression& x, int64_t axis) {
  return Sliced(x, axis, -1, -Expression::kEnd, -1);
}

Expression Picked(const Expression& x, int64_t axis, int64_t index) {
  return Sliced(x, axis, index, index + 1).With("squeeze", {x.Integers({axis})});
}

Expression Joined(const Expressions& parts, int64_t axis) {
  return parts.at(0).With("concat", {parts.begin() + 1, parts.end()}, {{"axis", axis}});
}

Expression Gathered(const Expression& x, const Expression& indices, int64_t axis) {
  return x.With("gather", {indices}, {{"axis", axis}});
}

std::pair<Expression, Expression> GateAndUp(const Expression& x, std::string_view name) {
  const int64_t width = SizeAt(x, -1);
  if (width % 2 != 0)
    Fail(Error::Kind::kShape, "{} has {} outputs, which a gate cannot halve", name, width);
  return {Sliced(x, -1, 0, width / 2), Sliced(x, -1, width / 2, width)};
}

Expression Counting(const Expression& like, int64_t count) { return like.Integers({count}).Iota(); }

Expressions TopOf(Composer& call, const Expression& x, int64_t k, int64_t axis, bool largest) {
  return call.Apply("top_k", {x, x.Integers({k})}, {{"axis", axis}, {"largest", largest}});
}

Expression Reduced(std::string_view op, const Expression& x, const Sizes& axes, bool keeps_axes) {
  return x.With(op, {x.Integers(axes)}, {{"keep_dims", keeps_axes}});
}

Expression NormOver(const Expression& x, double p, int64_t axis) {
  if (!(p >= 0)) Fail(Error::Kind::kArgument, "p is {}, but may not be negative", p);
  const auto sum = [&](const Expression& terms) { return terms.Reduce("reduce_sum", {axis}); };
  if (p == 0) return sum(Where(Equal(x, x.Like(0)), x.Like(0), x.Like(1)));
  if (p == 1 || SizeAt(x, axis) == 0) return sum(Abs(x));
  const Expression largest = Abs(x).Reduce("reduce_max", {axis});
  if (std::isinf(p)) return largest;
  // Scaled, lest the powers overflow or vanish where the norm does not.
  const Expression is_ordinary =
      (x.Like(0) < largest).With("logical_and", {largest < x.Like(HUGE_VAL)});
  const Expression scale = Where(is_ordinary, largest, x.Like(1));
  const Expression scaled = x / scale;
  if (p == 2) return sum(scaled * scaled).Apply("sqrt") * scale;
  return sum(Abs(scaled).With("pow", {x.Like(p)})).With("pow", {x.Like(1 / p)}) * scale;
}

Expression Softplus(const Expression& x, double beta, double threshold) {
  const Expression scaled = x * beta;
  return Where(x.Like(threshold) < scaled, x, scaled.Apply("softplus") / x.Like(beta));
}

Expression Hypot(const Expression& a, const Expression& b) {
  const Expression large = Max(Abs(a), Abs(b));
  const Expression ratio = (Min(Abs(a), Abs(b)) / large).Apply("replace_nan");
  const Expression infinity = a.Like(HUGE_VAL);
  const Expression is_infinite =
      Equal(Abs(a), infinity).With("logical_or", {Equal(Abs(b), infinity)});
  return Where(is_infinite, infinity, large * (ratio * ratio + 1).Apply("sqrt"));
}

}  // namespace infini::ops::compositions
