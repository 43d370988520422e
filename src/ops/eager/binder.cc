#include "ops/eager/binder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/format.h"
#include "ops/eager/matching.h"
#include "ops/eager/overlap.h"

namespace infini::ops {
namespace {

void CheckLayout(const Part& part) {
  const auto is_negative = [](int64_t size) { return size < 0; };
  if (part.rank() > kMaxRank || std::ranges::any_of(part.shape(), is_negative)) {
    Fail(Error::Kind::kShape, "its shape is {}; no size may be negative, nor the rank above {}",
         ListText(part.shape()), kMaxRank);
  }
  WithKind(Error::Kind::kShape,
           [&] { ByteSize(Layout::Dense(part.shape()).count(), part.operand.dtype); });
  if (WithKind(Error::Kind::kStrides, [&] { return Span(part.operand); }).bytes > kMaxSpanBytes) {
    Fail(Error::Kind::kStrides, "its strides {} reach beyond any memory",
         ListText(part.operand.strides()));
  }
}

// The stride of an axis that is never stepped along may be anything, and must not reach a kernel's
// arithmetic.
void ResetUnusedStrides(Layout& layout) {
  const Layout dense = Layout::Dense(layout.shape);
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    if (layout.shape[axis] == 1 || dense.count() == 0) layout.strides[axis] = dense.strides[axis];
  }
}

}  // namespace

Binder::Binder(const Function& function, ArgumentList arguments)
    : function_(function), arguments_(arguments) {
  Match match = MatchArguments(function, arguments);
  form_ = match.form;
  formal_of_ = std::move(match.formal_of);
  for (size_t position = 0; position < arguments_.size(); ++position) {
    const Argument& argument = arguments_[position];
    first_slot_.push_back(tensors_.size());
    for (size_t index = 0; argument.holds_tensors() && index < argument.count; ++index) {
      AddTensor(FormalAt(position), argument, index);
    }
  }
}

void Binder::AddTensor(const Formal& formal, const Argument& argument, size_t index) {
  const Tensor& tensor = argument.list<Tensor>()[index];
  const std::string name = argument.name.empty() ? formal.name : std::string(argument.name);
  Part part{argument.kind == Argument::Kind::kTensors ? Format("{}[{}]", name, index) : name,
            {tensor.dtype(), Layout::Of(tensor)},
            tensors_.size()};
  WithContext([&] { return part.name; }, [&] { CheckLayout(part); });
  ResetUnusedStrides(part.operand.layout);
  if (argument.is_read_only && formal.is_written()) {
    Fail(Error::Kind::kArgument, "{} is read-only, but would be written", part.name);
  }
  if (tensors_.empty()) device_ = tensor.device();
  if (tensor.device() != device_) {
    Fail(Error::Kind::kArgument, "{} is on {} and {} is on {}; they must be on one device",
         tensors_[0].name, device_.ToString(), part.name, tensor.device().ToString());
  }
  tensors_.push_back(std::move(part));
}

std::vector<Step> Binder::Bind() {
  form_->bind(*this);
  return std::move(steps_);
}

std::optional<size_t> Binder::PositionOf(std::string_view name) const {
  for (size_t position = 0; position < arguments_.size(); ++position) {
    const bool is_given = arguments_[position].kind != Argument::Kind::kNone;
    if (is_given && FormalAt(position).name == name) return position;
  }
  return std::nullopt;
}

std::optional<Part> Binder::OptionalTensor(std::string_view name) const {
  const std::optional<size_t> position = PositionOf(name);
  if (!position) return std::nullopt;
  return tensors_[first_slot_[*position]];
}

Part Binder::TensorNamed(std::string_view name) const {
  return OptionalTensor(name).value_or(Part{.name = std::string(name), .is_left_out = true});
}

std::vector<Part> Binder::Tensors(std::string_view name) const {
  const size_t position = PositionOf(name).value();
  const Part* first = tensors_.data() + first_slot_[position];
  return {first, first + arguments_[position].count};
}

std::optional<int64_t> Binder::Int(std::string_view name) const {
  const std::optional<size_t> position = PositionOf(name);
  return position ? std::optional(arguments_[*position].integer) : std::nullopt;
}

std::optional<double> Binder::Float(std::string_view name) const {
  const std::optional<size_t> position = PositionOf(name);
  if (!position) return std::nullopt;
  const Argument& argument = arguments_[*position];
  if (argument.kind == Argument::Kind::kFloat) return argument.real;
  const auto value = static_cast<double>(argument.integer);
  // A conversion back to an integer saturates, which restores the largest one.
  const int64_t restored = value >= 0x1p63 ? INT64_MAX : static_cast<int64_t>(value);
  if (restored != argument.integer) {
    Fail(Error::Kind::kArgument, "{} is {}, which a float64 cannot hold exactly", name,
         argument.integer);
  }
  return value;
}

std::optional<Attribute> Binder::AsAttribute(std::string_view name) const {
  const std::optional<size_t> position = PositionOf(name);
  if (!position) return std::nullopt;
  const Argument& argument = arguments_[*position];
  const std::string own_name(name);
  const auto items = [&]<typename List, typename Item>(const List&, Item) {
    return Attribute(own_name, List(argument.list<Item>().begin(), argument.list<Item>().end()));
  };
  switch (FormalAt(*position).kind) {
    case Formal::Kind::kFloat: return Attribute(own_name, Float(name).value());
    case Formal::Kind::kString: return items(std::string(), char());
    case Formal::Kind::kInts:
      if (argument.kind == Argument::Kind::kInt) return Attribute(own_name, Ints{argument.integer});
      return items(Ints(), int64_t());
    case Formal::Kind::kFloats:
      if (argument.kind == Argument::Kind::kInts) return items(Floats(), int64_t());
      return items(Floats(), double());
    default: return Attribute(own_name, argument.integer);
  }
}

void Binder::AddStep(std::string_view op, Attributes attributes,
                     std::vector<std::optional<Part>> inputs, std::vector<Part> outputs) {
  steps_.push_back(
      {&FindOperator(op), std::move(attributes), std::move(inputs), std::move(outputs)});
}

Part Binder::AddOwn(std::string name, Operand operand, rt::Buffer constant) {
  own_tensors_.push_back({ByteSize(operand.layout.count(), operand.dtype), std::move(constant)});
  return {std::move(name), std::move(operand), tensors_.size() + own_tensors_.size() - 1};
}

Part Binder::AddUniforms(int64_t count) {
  rt::Buffer zeros(ByteSize(count, DataType::kFloat64));
  std::fill_n(zeros.data(), zeros.size(), std::byte{0});
  Part part =
      AddOwn("random numbers", {DataType::kFloat64, Layout::Dense({count})}, std::move(zeros));
  own_tensors_.back().is_random = true;
  return part;
}

}  // namespace infini::ops
