#include "engine/graph/sequences.h"

#include "base/format.h"

namespace infini::engine {
namespace {

// Each change copies the list of known elements, so longer ones are left to the run.
constexpr int64_t kMaxKnownElements = 128;

Term Only(Graph& graph, ControlFlow control, std::vector<Value*> inputs, const ValueType& output,
          ops::Attributes attributes = {}) {
  return graph.AddControlFlow(control, std::move(inputs), {output}, std::move(attributes))[0];
}

ValueType ScalarType(DataType dtype) { return {ops::TensorInfo::Of(dtype, {})}; }

ValueType SequenceTypeOf(Term tensor) {
  if (!tensor->is_tensor()) Fail("an element of a sequence must be a tensor");
  return WithFreshSymbols({tensor->info, true});
}

ValueType ElementTypeOf(Term sequence) {
  return WithFreshSymbols(
      {sequence->is_vacant ? ops::TensorInfo{sequence.dtype()} : sequence->info});
}

std::optional<Terms> KnownElements(Term sequence) {
  if (!sequence->is_sequence) Fail("it needs a sequence, but got a tensor");
  const Node* node = sequence->producer;
  if (node == nullptr || node->control != ControlFlow::kMakeSequence ||
      std::ssize(node->inputs) > kMaxKnownElements) {
    return std::nullopt;
  }
  return Terms(node->inputs.begin(), node->inputs.end());
}

Term CheckedPosition(Term position) {
  if (position == nullptr) return position;
  if (!IsInteger(position.dtype()))
    Fail("a position must be an integer, not {}", NameOf(position.dtype()));
  return position.Cast(DataType::kInt64);
}

// Empty unless it is a constant from -count to `last`. The run reports one out of range.
std::optional<int64_t> KnownPosition(Term position, int64_t count, int64_t last) {
  const std::optional<double> given = position != nullptr ? ScalarOf(position) : last;
  if (!given || *given < static_cast<double>(-count) || *given > static_cast<double>(last)) {
    return std::nullopt;
  }
  const int64_t index = static_cast<int64_t>(*given) + (*given < 0 ? count : 0);
  return index >= 0 ? std::optional(index) : std::nullopt;
}

// The sizes of the parts, where they are known and fit.
std::optional<Sizes> KnownParts(Term tensor, Term sizes, int64_t axis) {
  const std::optional<int64_t> total = tensor.KnownSize(axis);
  if (!total || !sizes->constant || !sizes->info.values) return std::nullopt;
  const Sizes given = ToSizes(*sizes->info.values).value();
  const bool is_listed = sizes->rank() > 0;
  Sizes parts;
  int64_t left = *total;
  while (is_listed ? parts.size() < given.size() : left > 0) {
    const int64_t size = is_listed ? given[parts.size()] : std::min(given[0], left);
    if (size < 0 || size > left || std::ssize(parts) == kMaxKnownElements) return std::nullopt;
    parts.push_back(size);
    left -= size;
  }
  return left == 0 && !parts.empty() ? std::optional(parts) : std::nullopt;
}

}  // namespace

Term EmptySequence(Graph& graph, DataType dtype) {
  return Only(graph, ControlFlow::kMakeSequence, {},
              {.info = {dtype}, .is_sequence = true, .is_vacant = true});
}

Term MakeSequence(Graph& graph, const Terms& elements) {
  ValueType type = SequenceTypeOf(elements[0]);
  for (const Term element : elements) {
    type = Joined(type, SequenceTypeOf(element));
  }
  return Only(graph, ControlFlow::kMakeSequence, {elements.begin(), elements.end()}, type);
}

Term SplitToSequence(Term tensor, Term sizes, int64_t axis, bool keep_dims) {
  Graph& graph = tensor.graph();
  const bool drops_axis = sizes == nullptr && !keep_dims;
  sizes = sizes != nullptr ? CheckedPosition(sizes) : Term(graph.Scalar(DataType::kInt64, 1));
  const auto part = [&](const Piece& begin, const Piece& end) {
    const Term slice = tensor.Slice(axis, begin, end);
    return drops_axis ? slice.Squeeze({axis}) : slice;
  };
  if (const std::optional<Sizes> parts = KnownParts(tensor, sizes, axis)) {
    Terms elements;
    int64_t begin = 0;
    for (const int64_t size : *parts) {
      elements.push_back(part(begin, begin + size));
      begin += size;
    }
    return MakeSequence(graph, elements);
  }
  ValueType type = SequenceTypeOf(tensor);
  if (type.info.shape) {
    tensor.Size(axis);  // Checks the axis.
    Dims& shape = *type.info.shape;
    const auto split = (axis < 0 ? shape.end() : shape.begin()) + axis;
    *split = Dim::Unknown();
    if (drops_axis) shape.erase(split);
  }
  return Only(graph, ControlFlow::kSplitToSequence, {tensor, sizes}, type,
              {{"axis", axis}, {"drops_axis", drops_axis}});
}

Term Insert(Term sequence, Term tensor, Term position) {
  position = CheckedPosition(position);
  std::optional<Terms> elements = KnownElements(sequence);
  const ValueType type = Joined(*sequence, SequenceTypeOf(tensor));
  if (elements) {
    if (const auto index = KnownPosition(position, std::ssize(*elements), std::ssize(*elements))) {
      elements->insert(elements->begin() + *index, tensor);
      return MakeSequence(sequence.graph(), *elements);
    }
  }
  return Only(sequence.graph(), ControlFlow::kInsert, {sequence, tensor, position}, type);
}

Term Erase(Term sequence, Term position) {
  position = CheckedPosition(position);
  std::optional<Terms> elements = KnownElements(sequence);
  if (elements && elements->size() > 1) {
    if (const auto index =
            KnownPosition(position, std::ssize(*elements), std::ssize(*elements) - 1)) {
      elements->erase(elements->begin() + *index);
      return MakeSequence(sequence.graph(), *elements);
    }
  }
  return Only(sequence.graph(), ControlFlow::kErase, {sequence, position}, *sequence);
}

Term ElementAt(Term sequence, Term position) {
  position = CheckedPosition(position);
  if (const std::optional<Terms> elements = KnownElements(sequence)) {
    const auto index = KnownPosition(position, std::ssize(*elements), std::ssize(*elements) - 1);
    if (index) return (*elements)[*index];
  }
  Graph& graph =
      position.graph().depth() > sequence.graph().depth() ? position.graph() : sequence.graph();
  return Only(graph, ControlFlow::kElementAt, {sequence, position}, ElementTypeOf(sequence));
}

Term Length(Term sequence) {
  if (const std::optional<Terms> elements = KnownElements(sequence)) {
    return sequence.graph().Scalar(DataType::kInt64, static_cast<double>(elements->size()));
  }
  return Only(sequence.graph(), ControlFlow::kLength, {sequence}, ScalarType(DataType::kInt64));
}

Term JoinElements(Term sequence, int64_t axis, bool is_new_axis) {
  if (std::optional<Terms> elements = KnownElements(sequence); elements && !elements->empty()) {
    for (Term& element : *elements) {
      if (is_new_axis) element = element.Unsqueeze({axis});
    }
    return Concat(*elements, axis);
  }
  ValueType type = ElementTypeOf(sequence);
  if (type.info.shape) {
    Dims& shape = *type.info.shape;
    const int64_t rank = std::ssize(shape) + (is_new_axis ? 1 : 0);
    if (axis < -rank || axis >= rank) Fail("axis {} is out of range for rank {}", axis, rank);
    const int64_t index = axis < 0 ? axis + rank : axis;
    if (is_new_axis) shape.emplace(shape.begin() + index);
    shape[index] = Dim::Unknown();
  }
  return Only(sequence.graph(), ControlFlow::kJoin, {sequence}, type,
              {{"axis", axis}, {"new_axis", is_new_axis}});
}

Term Stack(Term sequence, ops::Ints expected_sizes) {
  const Term stacked = JoinElements(sequence, 0, true);
  ops::Ints empty_shape = std::move(expected_sizes);
  empty_shape.insert(empty_shape.begin(), 0);
  const int64_t rank = stacked->rank().value_or(std::ssize(empty_shape));
  if (rank != std::ssize(empty_shape)) empty_shape.assign(rank, 0);
  for (int64_t axis = 1; axis < rank; ++axis) {
    empty_shape[axis] = stacked.KnownSize(axis).value_or(empty_shape[axis]);
  }
  stacked->producer->attributes.Set({"empty_shape", empty_shape});
  stacked->producer->attributes.Set({"type", std::string(NameOf(sequence.dtype()))});
  return stacked;
}

Term Wrap(Term value) {
  ValueType type = WithFreshSymbols(*value);
  type.is_optional = true;
  return Only(value.graph(), ControlFlow::kWrap, {value}, type);
}

Term NoValue(Graph& graph, ValueType type) {
  type.is_optional = type.is_vacant = true;
  return Only(graph, ControlFlow::kWrap, {nullptr}, type);
}

Term HasValue(Term value) {
  if (!value->is_optional) return value.graph().Scalar(DataType::kBool, 1);
  return Only(value.graph(), ControlFlow::kHasValue, {value}, ScalarType(DataType::kBool));
}

Term Unwrap(Term value) {
  if (value == nullptr || !value->is_optional) return value;
  ValueType type = value->is_sequence ? ValueType(*value) : ElementTypeOf(value);
  type.is_optional = false;
  return Only(value.graph(), ControlFlow::kUnwrap, {value}, type);
}

}  // namespace infini::engine
