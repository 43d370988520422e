#include "infini/ops/expression.h"

#include <string>

namespace infini::ops {
namespace {

Expression JoinedLists(const Expressions& lists) {
  if (lists.size() == 1) return lists[0];
  return lists.at(0).With("concat", {lists.begin() + 1, lists.end()}, {{"axis", 0}});
}

}  // namespace

std::optional<int64_t> Expression::rank() const {
  const std::optional<Dims>& shape = info().shape;
  return shape ? std::optional(std::ssize(*shape)) : std::nullopt;
}

std::optional<int64_t> Expression::KnownSize(int64_t axis) const {
  const int64_t axes = rank().value_or(0);
  if (axis < -axes || axis >= axes) return std::nullopt;
  const Dim& size = info().shape.value()[axis < 0 ? axis + axes : axis];
  return size.is_number() ? std::optional(size.number()) : std::nullopt;
}

Expression Expression::With(std::string_view op, Expressions others,
                            const Attributes& attributes) const {
  others.insert(others.begin(), *this);
  return builder_->Apply(op, others, attributes)[0];
}

Expression Expression::Cast(DataType to) const {
  return dtype() == to ? *this : Apply("cast", {{"to", std::string(NameOf(to))}});
}

Expression Expression::Shape(int64_t begin, int64_t end) const {
  return Apply("shape", {{"start", begin}, {"end", end}});
}

Expression Expression::Iota() const { return Integers({0}).With("range", {*this, Integers({1})}); }

Expression Expression::Reshape(const Expressions& shape) const {
  return With("reshape", {JoinedLists(shape)}, {{"allow_zero", true}});
}

Expression Expression::Expand(const Expressions& shape) const {
  return With("expand", {JoinedLists(shape)});
}

}  // namespace infini::ops
