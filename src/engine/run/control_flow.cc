#include "engine/run/control_flow.h"

#include <bit>
#include <cmath>
#include <random>

#include "base/format.h"
#include "engine/bridge/host_values.h"

namespace infini::engine {
namespace {

constexpr Handover kOfBody{ResultPlace::kWhereComputed};

Datum IntegerDatum(DataType dtype, int64_t value) {
  const rt::Buffer storage(SizeOf(dtype));
  if (dtype == DataType::kBool) {
    *reinterpret_cast<bool*>(storage.data()) = value != 0;
  } else {
    *reinterpret_cast<int64_t*>(storage.data()) = value;
  }
  return {Binding{{dtype}, {}, storage.data()}, storage};
}

// A view operator with lists of one integer as its further inputs.
Array ViewWith(std::string_view op, const Array& tensor, const Sizes& integers) {
  std::deque<Array> lists;
  std::vector<const Array*> inputs = {&tensor};
  for (const int64_t integer : integers) {
    inputs.push_back(&lists.emplace_back(IntegerArray(DataType::kInt64, {1}, {integer})));
  }
  return EvaluateOnHost(ops::FindOperator(op), {}, inputs, 1)[0];
}

class ControlFlowRun {
 public:
  ControlFlowRun(const Step& step, std::vector<Datum> inputs, const Executor& executor,
                 const RunHooks& hooks)
      : step_(step), inputs_(std::move(inputs)), executor_(executor), hooks_(hooks) {}

  std::vector<Datum> Run() && {
    switch (step_.control->control) {
      case ControlFlow::kIf: return If();
      case ControlFlow::kLoop: return Loop();
      case ControlFlow::kMakeSequence: return {MakeSequence()};
      case ControlFlow::kSplitToSequence: return {Split()};
      case ControlFlow::kInsert: return {Insert()};
      case ControlFlow::kErase: return {Erase()};
      case ControlFlow::kElementAt: return {Datum::Of(Elements()[Position(1, Length() - 1)])};
      case ControlFlow::kLength: return {IntegerDatum(DataType::kInt64, Length())};
      case ControlFlow::kJoin: return {Join()};
      case ControlFlow::kWrap:
        return {inputs_[0].tensor ? Datum::Of(Owned(inputs_[0])) : inputs_[0]};
      case ControlFlow::kHasValue: return {IntegerDatum(DataType::kBool, inputs_[0].has_value())};
      case ControlFlow::kUnwrap:
        if (!inputs_[0].has_value()) Fail("the optional has no value");
        return std::move(inputs_);
      case ControlFlow::kNextKey: return {NextKey()};
      case ControlFlow::kText: return Text();
    }
    return {};
  }

 private:
  // In host memory that outlives the run.
  Array Owned(const Datum& datum) const {
    const Binding& tensor = datum.tensor.value();
    if (datum.storage.data() != nullptr && tensor.device.is_cpu())
      return {datum.storage, tensor.view()};
    return executor_.runtime().Read(tensor, nullptr);
  }

  // Of a bool or an int64.
  int64_t Number(const Datum& datum, const char* name) const {
    const Binding& tensor = datum.tensor.value();
    if (tensor.operand.layout.count() != 1)
      Fail("{} must be one element, but has shape {}", name, ListText(tensor.operand.shape()));
    if (!tensor.device.is_cpu()) return Number(Datum::Of(Owned(datum)), name);
    if (tensor.operand.dtype == DataType::kBool)
      return *reinterpret_cast<const uint8_t*>(tensor.data);
    return *reinterpret_cast<const int64_t*>(tensor.data);
  }

  std::vector<Datum> If() {
    const std::vector<CompiledBody>& branches = step_.control->bodies;
    const bool holds = Number(inputs_[0], "the condition") != 0;
    const CompiledBody& branch = branches[holds ? 0 : 1];
    if (!branch.program) Fail("{}", branch.failure);
    const auto first =
        inputs_.begin() + 1 + static_cast<ptrdiff_t>(holds ? 0 : branches[0].capture_count);
    std::vector<Datum> captured(branch.capture_count);
    std::move(first, first + std::ssize(captured), captured.begin());
    inputs_.clear();
    return executor_.Of(branch).Run(std::move(captured), hooks_, kOfBody);
  }

  // The body takes the iteration, the condition, the carried values and the captured ones. It gives
  // the condition and the carried values.
  std::vector<Datum> Loop() {
    const CompiledBody& body = step_.control->bodies[0];
    const int64_t trips = inputs_[0].tensor ? Number(inputs_[0], "the trip count")
                                            : std::numeric_limits<int64_t>::max();
    bool goes_on = !inputs_[1].tensor || Number(inputs_[1], "the condition") != 0;
    const Datum truth = IntegerDatum(DataType::kBool, 1);
    const auto carried = inputs_.begin() + 2;
    const auto captured = inputs_.end() - static_cast<ptrdiff_t>(body.capture_count);

    std::vector<Datum> arguments(inputs_.size());
    int64_t iteration = 0;
    const auto fill_arguments = [&](auto first_carried) {
      arguments[0] = IntegerDatum(DataType::kInt64, iteration);
      arguments[1] = truth;
      const auto rest =
          std::move(first_carried, first_carried + (captured - carried), arguments.begin() + 2);
      std::copy(captured, inputs_.end(), rest);
    };
    const auto after_trip = [&](std::span<Datum> results) {
      goes_on = Number(results[0], "the body's condition") != 0 && ++iteration < trips;
      if (goes_on) {
        fill_arguments(results.begin() + 1);
      } else {
        std::move(results.begin() + 1, results.end(), carried);
      }
      return goes_on;
    };
    if (goes_on && trips > 0) {
      fill_arguments(carried);
      WithContext([&] { return Format("iteration {}", iteration); },
                  [&] { executor_.Of(body).RunWhile(arguments, after_trip, hooks_, kOfBody); });
    }
    return {std::make_move_iterator(carried), std::make_move_iterator(captured)};
  }

  std::span<const Array> Elements() const { return inputs_[0].elements(); }
  int64_t Length() const { return std::ssize(Elements()); }

  // From 0 to `last`, which is also the default.
  int64_t Position(size_t input, int64_t last) const {
    const int64_t given = inputs_[input].tensor ? Number(inputs_[input], "the position") : last;
    if (given < -Length() || given > last) {
      Fail("position {} is out of range for a sequence of {}", given, Length());
    }
    return given < 0 ? given + Length() : given;
  }

  // In place where that can be, or a loop that appends would take quadratic time.
  Datum SequenceToChange(bool appends) {
    Datum& old = inputs_[0];
    if (old.length == old.sequence->size() && (appends || old.sequence.use_count() == 1))
      return std::move(old);
    return Datum::Of(std::vector(Elements().begin(), Elements().end()));
  }

  Datum MakeSequence() const {
    std::vector<Array> elements;
    elements.reserve(inputs_.size());
    for (const Datum& input : inputs_) {
      elements.push_back(Owned(input));
    }
    return Datum::Of(std::move(elements));
  }

  Datum Insert() {
    const int64_t position = Position(2, Length());
    Datum result = SequenceToChange(position == Length());
    result.sequence->insert(result.sequence->begin() + position, Owned(inputs_[1]));
    ++result.length;
    return result;
  }

  Datum Erase() {
    const int64_t position = Position(1, Length() - 1);
    Datum result = SequenceToChange(false);
    result.sequence->erase(result.sequence->begin() + position);
    --result.length;
    return result;
  }

  std::vector<int64_t> PartSizes(int64_t total) const {
    const Array given = executor_.runtime().Read(inputs_[1].tensor.value(), nullptr);
    const auto* first = static_cast<const int64_t*>(given.view.data());
    if (given.view.ndim() > 0) return {first, first + given.view.numel()};
    if (*first < 1) Fail("the size of the parts must be positive, but is {}", *first);
    std::vector<int64_t> sizes(total / *first, *first);
    if (total % *first != 0) sizes.push_back(total % *first);
    return sizes;
  }

  Datum Split() const {
    const Array tensor = Owned(inputs_[0]);
    const int64_t axis = step_.attributes.GetInt("axis");
    const auto total = static_cast<int64_t>(tensor.view.size(axis));
    const std::vector<int64_t> sizes = PartSizes(total);
    std::vector<Array> parts;
    int64_t begin = 0;
    for (const int64_t size : sizes) {
      if (size < 0 || size > total - begin) break;
      Array& part = parts.emplace_back(ViewWith("slice", tensor, {begin, begin + size, axis}));
      if (step_.attributes.GetBool("drops_axis")) part = ViewWith("squeeze", part, {axis});
      begin += size;
    }
    if (parts.size() != sizes.size() || begin != total) {
      Fail("the sizes {} do not split an axis of {}", ListText(sizes), total);
    }
    return Datum::Of(std::move(parts));
  }

  bool AreDenseAndAlike() const {
    const ops::Layout first = ops::Layout::Dense(Elements()[0].view.shape());
    return first.rank() < ops::kMaxRank &&
           std::ranges::all_of(
               Elements(),
               [&](const Array& element) { return ops::Layout::Of(element.view) == first; });
  }

  // What a loop has collected, which may be many small tensors.
  Datum Stacked() const {
    const ops::Tensor& first = Elements()[0].view;
    Sizes shape = first.shape();
    shape.insert(shape.begin(), Length());
    const Array stack = Array::Empty(first.dtype(), ops::Layout::Dense(shape));
    const size_t bytes = first.numel() * first.element_size();
    std::byte* target = stack.storage.data();
    for (const Array& element : Elements()) {
      target = std::copy_n(static_cast<const std::byte*>(element.view.data()), bytes, target);
    }
    return Datum::Of(stack);
  }

  Datum Join() const {
    const ops::Attributes& attributes = step_.attributes;
    if (Elements().empty()) {
      if (attributes.Find("empty_shape") == nullptr) Fail("the sequence is empty");
      return Datum::Of(Array::Empty(rt::DataTypeFromName(attributes.GetString("type")),
                                    ops::Layout::Dense(attributes.GetInts("empty_shape"))));
    }
    const int64_t axis = attributes.GetInt("axis");
    if (attributes.GetBool("new_axis") && axis == 0 && AreDenseAndAlike()) return Stacked();
    std::vector<Array> parts(Elements().begin(), Elements().end());
    std::vector<const Array*> inputs;
    for (Array& part : parts) {
      if (attributes.GetBool("new_axis")) part = ViewWith("unsqueeze", part, {axis});
      inputs.push_back(&part);
    }
    return Datum::Of(EvaluateOnHost(ops::FindOperator("concat"), {{"axis", axis}}, inputs,
                                    executor_.runtime().threads())[0]);
  }

  // With a seed, a loaded model draws the same series of keys every time.
  Datum NextKey() const {
    uint64_t key = 0;
    if (step_.attributes.Find("seed") != nullptr) {
      key =
          std::bit_cast<uint64_t>(step_.attributes.GetFloat("seed")) + step_.control->keys_drawn++;
    } else {
      std::random_device entropy;
      key = uint64_t{entropy()} << 32 | entropy();
    }
    return IntegerDatum(DataType::kInt64, static_cast<int64_t>(key));
  }

  std::vector<Datum> Text() const {
    std::vector<Array> inputs;
    inputs.reserve(inputs_.size());
    for (const Datum& input : inputs_) {
      const Binding& tensor = input.tensor.value();
      const bool serves =
          tensor.device.is_cpu() && tensor.operand.layout.Satisfies(ops::Access::kDense);
      inputs.push_back(serves ? Array{{}, tensor.view()}
                              : executor_.runtime().Read(tensor, nullptr));
    }
    std::vector<Datum> outputs;
    for (const Array& output : step_.control->text->run(inputs, *hooks_.strings)) {
      outputs.push_back(Datum::Of(output));
    }
    return outputs;
  }

  const Step& step_;
  std::vector<Datum> inputs_;
  const Executor& executor_;
  const RunHooks& hooks_;
};

}  // namespace

std::vector<Datum> RunControlFlow(const Step& step, std::vector<Datum> inputs,
                                  const Executor& executor, const RunHooks& hooks) {
  try {
    return ControlFlowRun(step, std::move(inputs), executor, hooks).Run();
  } catch (const std::bad_alloc&) {
    Fail(Error::Kind::kOutOfMemory, "out of memory");
  }
}

}  // namespace infini::engine
