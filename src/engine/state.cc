#include "infini/engine/state.h"

#include <algorithm>
#include <atomic>

#include "base/arithmetic.h"
#include "engine/exclusive_use.h"
#include "engine/loaded.h"

namespace infini {
namespace {

using engine::Binding;
using engine::Datum;

// Empty unless exactly one axis differs, and is longer.
std::optional<size_t> GrownAxis(const ops::Sizes& before, const ops::Sizes& after) {
  if (before.size() != after.size()) return std::nullopt;
  const auto axis = static_cast<size_t>(std::ranges::mismatch(before, after).in1 - before.begin());
  if (axis == before.size() || after[axis] < before[axis]) return std::nullopt;
  ops::Sizes grown = before;
  grown[axis] = after[axis];
  return grown == after ? std::optional(axis) : std::nullopt;
}

// A copy that can grow by half, so that the copies of a long series add up to a few of its last.
std::optional<Datum> WithCapacity(const Binding& tensor, size_t axis,
                                  const engine::InfiniOpsRuntime& runtime) {
  constexpr int64_t kFewestSpare = 64;
  ops::Sizes capacity = tensor.operand.shape();
  const int64_t spare = std::max(capacity[axis] / 2, kFewestSpare);
  capacity[axis] = CheckedAdd(capacity[axis], spare);
  const ops::Layout whole = ops::Layout::Dense(capacity);
  const rt::Buffer storage(ops::ByteSize(whole.count(), tensor.operand.dtype), tensor.device);
  const Binding target{{tensor.operand.dtype, {tensor.operand.shape(), whole.strides}},
                       tensor.device,
                       storage.data()};
  if (!runtime.Copy(tensor, target)) return std::nullopt;
  return Datum{
      .tensor = target, .storage = storage, .capacity = engine::SpareCapacity{axis, spare}};
}

}  // namespace

class State::Held {
 public:
  Held(std::shared_ptr<const Model::Loaded> loaded, const Ties& ties)
      : loaded_(std::move(loaded)), is_tied_(loaded_->interface.outputs.size()) {
    for (const auto& [output, input] : ties) {
      AddTie(output, input);
    }
  }

  std::vector<Output> Run(const Model::Inputs& given, const RunOptions& options,
                          const engine::RunHooks& hooks) {
    return loaded_->WithRanks(given, {}, [&] { return RunOwnPart(given, options, hooks); });
  }

  std::vector<Output> RunOwnPart(const Model::Inputs& given, const RunOptions& options,
                                 const engine::RunHooks& hooks) {
    const engine::ExclusiveUse use(is_in_use_, "state");
    if (!options.outputs.empty() || !options.output_buffers.empty() || options.allocate_output)
      Fail(Error::Kind::kNotSupported, "a state takes no list of outputs, and no buffers for them");
    Model::Inputs inputs = given;
    for (const Tie& tie : ties_) {
      if (tie.value.tensor) inputs.try_emplace(tie.name, tie.value.tensor->view());
    }
    std::vector<Datum> data = loaded_->interface.Bind(inputs, {}, loaded_->device());
    std::vector<Datum> before;
    before.reserve(ties_.size());
    for (const Tie& tie : ties_) {
      if (tie.value.tensor && !given.contains(tie.name)) data[tie.input] = tie.value;
      before.push_back(data[tie.input]);
    }
    engine::Handover handover = loaded_->HandoverFor(given, options);
    const bool keeps = handover.result_place == engine::ResultPlace::kDevice;
    // Results for the host come with the run's own graph and wait. No tied one must be among them.
    const auto stays = [&](const Tie& tie) { return tie.was_updated && !given.contains(tie.name); };
    if (!keeps && !std::ranges::all_of(ties_, stays))
      handover.result_place = engine::ResultPlace::kWhereComputed;

    Model::Loaded::Results results =
        loaded_->Execute(loaded_->executor, inputs, std::move(data), hooks, handover);
    std::vector<Output> outputs = engine::ReportingOutOfMemory([&] {
      for (size_t index = 0; index < ties_.size(); ++index) {
        Reserve(ties_[index], before[index], results.outputs[ties_[index].output]);
      }
      return UntiedOutputs(results, keeps);
    });
    for (Tie& tie : ties_) {
      Datum& result = results.outputs[tie.output];
      tie.was_updated = result.capacity && tie.value.capacity &&
                        result.tensor.value().operand == tie.value.tensor.value().operand;
      tie.value = std::move(result);
    }
    return outputs;
  }

  void Allocate(const std::string& input, const ops::Sizes& shape, bool zeroed) {
    const engine::ExclusiveUse use(is_in_use_, "state");
    Tie* tie = FindTie(input);
    if (shape.empty() || std::ranges::min(shape) < 0)
      Fail(Error::Kind::kShape, "input \"{}\" cannot have the shape {}", input, ListText(shape));
    const ops::Operand operand{loaded_->interface.InputAt(tie->input).dtype,
                               ops::Layout::Dense(shape)};
    const size_t bytes = ops::ByteSize(operand.layout.count(), operand.dtype);
    const rt::Device device = loaded_->device();
    rt::Buffer storage(bytes, zeroed ? rt::Device() : device);
    if (zeroed) {
      std::fill_n(storage.data(), bytes, std::byte{0});
      if (!device.is_cpu()) storage = runtime().Upload(storage.data(), bytes);
    }
    tie->value = {.tensor = Binding{operand, device, storage.data()},
                  .storage = storage,
                  .capacity = engine::SpareCapacity{0, 0}};
  }

  Output Read(const std::string& input) {
    const engine::ExclusiveUse use(is_in_use_, "state");
    const Tie* tie = FindTie(input);
    if (!tie->value.tensor) Fail("the state holds nothing for \"{}\" before its first run", input);
    const ops::Array copy = runtime().Read(*tie->value.tensor, nullptr);
    return {input, copy.view, copy.storage};
  }

  void Reset() {
    const engine::ExclusiveUse use(is_in_use_, "state");
    for (Tie& tie : ties_) {
      tie = {tie.name, tie.input, tie.output};
    }
  }

 private:
  struct Tie {
    std::string name;  // Of the input.
    size_t input;
    size_t output;
    Datum value = {};
    // Cleared once a run has passed up the capacity that it had, which is then not worth a copy.
    bool grows_in_place = true;
    bool was_updated = false;  // By the last run, in place.
  };

  const engine::InfiniOpsRuntime& runtime() const { return loaded_->executor.runtime(); }

  Tie* FindTie(const std::string& input) {
    const auto tie = std::ranges::find(ties_, input, &Tie::name);
    if (tie == ties_.end()) Fail("no output is tied to an input \"{}\"", input);
    return &*tie;
  }

  void AddTie(const std::string& output, const std::string& input) {
    const engine::Interface& interface = loaded_->interface;
    const Tie tie{input, interface.FindInput(input), interface.FindOutput(output)};
    const TensorSpec& from = interface.outputs[tie.output];
    const TensorSpec& to = interface.InputAt(tie.input);
    if (from.is_sequence || from.is_optional || to.is_sequence || to.is_optional || to.key_type ||
        from.dtype != to.dtype || from.dtype == rt::DataType::kString) {
      Fail(
          "output \"{}\" is {} and input \"{}\" is {}; a tie needs two tensors of one type of "
          "number",
          output, from.TypeText(), input, to.TypeText());
    }
    if (std::ranges::count(ties_, tie.input, &Tie::input) > 0)
      Fail("input \"{}\" is tied to two outputs", input);
    ties_.push_back(tie);
    is_tied_[tie.output] = true;
  }

  void Reserve(Tie& tie, const Datum& before, Datum& result) const {
    if (result.capacity || !tie.grows_in_place) return;
    const ops::Sizes& old_shape = before.tensor.value().operand.shape();
    const Binding& tensor = result.tensor.value();
    const std::optional<size_t> axis = GrownAxis(old_shape, tensor.operand.shape());
    if (!axis || tensor.operand.layout.count() == 0) return;
    const int64_t growth = tensor.operand.shape()[*axis] - old_shape[*axis];
    const bool had_capacity =
        before.capacity && before.capacity->axis == *axis && growth <= before.capacity->spare;
    std::optional<Datum> reserved =
        had_capacity ? std::nullopt : WithCapacity(tensor, *axis, runtime());
    tie.grows_in_place = reserved.has_value();
    if (reserved) result = std::move(*reserved);
  }

  std::vector<Output> UntiedOutputs(Model::Loaded::Results& results, bool keeps) const {
    std::vector<Output> outputs;
    for (size_t index = 0; index < results.outputs.size(); ++index) {
      if (is_tied_[index]) continue;
      Datum& result = results.outputs[index];
      if (result.tensor && (result.capacity || (!keeps && !result.tensor->device.is_cpu()))) {
        result = Datum::Of(runtime().Read(*result.tensor, nullptr));
        if (keeps) {
          result.storage = runtime().Upload(result.storage.data(), result.storage.size());
          result.tensor = {result.tensor.value().operand, loaded_->device(), result.storage.data()};
        }
      }
      outputs.push_back(loaded_->ToOutput(index, results));
    }
    return outputs;
  }

  std::shared_ptr<const Model::Loaded> loaded_;
  std::vector<Tie> ties_;
  std::vector<bool> is_tied_;  // By output.
  std::atomic<bool> is_in_use_ = false;
};

State::State(Model model, const Ties& ties)
    : held_(std::make_unique<Held>(std::move(model.loaded_), ties)) {}

State::State(State&& other) noexcept = default;
State& State::operator=(State&& other) noexcept = default;
State::~State() = default;

std::vector<Output> State::Run(const Model::Inputs& inputs, const RunOptions& options) {
  return held_->Run(inputs, options, engine::HooksOf(options));
}

std::vector<StepInfo> State::Steps(const Model::Inputs& inputs, const RunOptions& options) {
  return engine::TimeSteps(
      options, [&](const engine::RunHooks& hooks) { held_->Run(inputs, options, hooks); });
}

void State::Allocate(const std::string& input, const std::vector<int64_t>& shape, bool zeroed) {
  engine::ReportingOutOfMemory([&] { held_->Allocate(input, ops::Sizes(shape), zeroed); });
}

Output State::Read(const std::string& input) const { return held_->Read(input); }

void State::Reset() { held_->Reset(); }

}  // namespace infini
