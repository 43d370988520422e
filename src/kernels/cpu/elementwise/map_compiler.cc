// Turns a formula into microkernels. An operator that has none for its type is decomposed, or
// computed in a wider type.
#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <span>

#include "infini/ops/registry.h"
#include "infini/ops/schemas/elementwise.h"
#include "kernels/cpu/elementwise/activation.h"
#include "ops/elementwise/activation.h"
#include "ops/host/elements.h"

namespace infini::cpu {

using ops::Expression;
using ops::Expressions;
using rt::DataType;

static_assert(static_cast<int>(DataType::kBool) == static_cast<int>(ElementType::kBool) &&
              static_cast<int>(DataType::kFloat16) == static_cast<int>(ElementType::kFloat16) &&
              static_cast<int>(DataType::kUInt8) == static_cast<int>(ElementType::kUInt8));

MapKernel FindMapKernel(std::string_view op, DataType input, DataType output) {
  using Key = std::tuple<DataType, DataType, std::string_view>;
  static const auto& kernels = *[] {
    auto* all = new std::map<Key, MapKernel>;
    for (const MapTable* table : Simd().maps) {
      for (const MapEntry& entry : std::span(table->entries, table->count)) {
        all->emplace(
            Key{static_cast<DataType>(entry.input), static_cast<DataType>(entry.output), entry.op},
            entry.kernel);
      }
    }
    return all;
  }();
  const auto found = kernels.find({input, output, op});
  return found != kernels.end() ? found->second : nullptr;
}

class MapCompiler final : public ops::ExpressionBuilder {
 public:
  std::optional<MapProgram> Compile(const std::vector<DataType>& types, const Formula& formula) && {
    Expressions inputs;
    for (const DataType dtype : types) {
      inputs.push_back(NewValue(dtype));
    }
    program_.input_count_ = inputs.size();
    program_.result_ = SlotOf(formula(inputs));
    if (has_failed_ || inputs.size() > ops::ElementwiseProgram::kMaxInputs || !AssignBuffers())
      return std::nullopt;
    return std::move(program_);
  }

  Expressions Apply(std::string_view name, const Expressions& inputs,
                    const ops::Attributes& attributes) override {
    const ops::Definition& op = ops::FindOperator(name);
    const ops::Attributes resolved = op.Resolve(attributes);
    std::vector<const ops::TensorInfo*> infos;
    for (const Expression& input : inputs) {
      infos.push_back(&input.info());
    }
    return {Lower(op, resolved, inputs, op.Infer(resolved, infos)[0].dtype)};
  }

  Expression Scalar(DataType dtype, double value) override {
    uint64_t element = 0;
    ops::StoreOne(dtype, &element, 0, value);
    for (const uint8_t slot : program_.numbers_) {
      if (program_.slots_[slot].dtype == dtype && program_.slots_[slot].number == element)
        return {*this, &values_[slot]};
    }
    const Expression number = NewValue(dtype);
    program_.slots_.back().number = element;
    program_.numbers_.push_back(SlotOf(number));
    return number;
  }

  Expression Integers(const ops::Sizes& /*values*/) override { return Failure(DataType::kInt64); }

  const ops::TensorInfo& InfoOf(const Expression& tensor) const override {
    return static_cast<const Value*>(tensor.handle())->info;
  }

 private:
  struct Value {
    ops::TensorInfo info;
    uint8_t slot;
  };

  static uint8_t SlotOf(const Expression& x) { return static_cast<const Value*>(x.handle())->slot; }

  Expression NewValue(DataType dtype) {
    has_failed_ |= dtype > DataType::kBool || values_.size() >= MapProgram::kMaxSlots;
    program_.slots_.push_back({dtype, static_cast<int64_t>(SizeOf(dtype))});
    return {*this, &values_.emplace_back(Value{{dtype}, static_cast<uint8_t>(values_.size())})};
  }

  Expression Failure(DataType dtype) {
    has_failed_ = true;
    return NewValue(dtype);
  }

  Expression Emit(MapKernel kernel, const Expressions& inputs, DataType dtype,
                  const ops::Floats& parameters = {}) {
    const Expression result = NewValue(dtype);
    MapProgram::Step step{kernel, {}, static_cast<uint8_t>(inputs.size()), SlotOf(result), {}};
    std::ranges::transform(inputs, step.operands.begin(), SlotOf);
    std::ranges::copy(parameters, step.parameters.begin());
    program_.steps_.push_back(step);
    return result;
  }

  Expression Lower(const ops::Definition& op, const ops::Attributes& attributes,
                   const Expressions& inputs, DataType result) {
    if (has_failed_) return Failure(result);
    if (op.name == "cast") return Convert(inputs[0], result);
    const DataType dtype = inputs.back().dtype();
    if (op.name == schema::Pow::kName) return Power(inputs[0], inputs[1]);
    if (op.name == schema::MultiplyAdd::kName) {
      // Its product is rounded to its own type, so it cannot be widened.
      return dtype == DataType::kFloat32 ? MultiplyAdd(inputs, attributes)
                                         : op.decomposition(inputs, attributes)[0];
    }
    if (const MapKernel kernel = FindMapKernel(op.name, dtype, result)) {
      const ops::Floats parameters = ops::UnaryParameters(attributes);
      // The kernel would drop a bound that is NaN.
      const bool has_nan = std::ranges::any_of(parameters, [](double x) { return std::isnan(x); });
      if (!has_nan || op.name != "clamp") return Emit(kernel, inputs, result, parameters);
    }
    if (op.decomposition && !IsHalf(dtype)) return op.decomposition(inputs, attributes)[0];
    if (dtype == DataType::kFloat32 || SizeOf(dtype) == 8 || dtype >= DataType::kBool)
      return Failure(result);

    DataType wide = SizeOf(dtype) < 4 ? DataType::kInt32 : DataType::kInt64;
    if (IsHalf(dtype)) wide = DataType::kFloat32;
    Expressions widened;
    for (const Expression& input : inputs) {
      widened.push_back(Convert(input, wide));
    }
    return Convert(Lower(op, attributes, widened, result == dtype ? wide : result), result);
  }

  Expression Convert(const Expression& x, DataType to) {
    const DataType from = x.dtype();
    if (from == to && to != DataType::kBool) return x;
    if (from > DataType::kBool || to > DataType::kBool) return Failure(to);
    if (const MapKernel kernel = FindMapKernel("cast", from, to)) return Emit(kernel, {x}, to);
    // Each step on the way is exact, or rounds as the whole conversion would.
    DataType between = DataType::kInt32;
    if (IsHalf(from) || (IsHalf(to) && SizeOf(from) < 4)) {
      between = DataType::kFloat32;
    } else if (from == DataType::kFloat32 || (IsHalf(to) && SizeOf(from) == 4)) {
      between = DataType::kFloat64;
    } else if (IsHalf(to)) {
      const MapKernel round = FindMapKernel(kRoundToOdd, from, DataType::kFloat32);
      return Convert(Emit(round, {x}, DataType::kFloat32), to);
    }
    return Convert(Convert(x, between), to);
  }

  // In the type that the reference computes in, unless float32 holds both.
  Expression Power(const Expression& base, const Expression& exponent) {
    const auto is_short_float = [](const Expression& x) {
      return IsFloat(x.dtype()) && x.dtype() != DataType::kFloat64;
    };
    DataType wide = base.dtype() == DataType::kUInt64 ? DataType::kUInt64 : DataType::kInt64;
    if (IsFloat(base.dtype()) || IsFloat(exponent.dtype())) wide = DataType::kFloat64;
    if (is_short_float(base) && is_short_float(exponent)) wide = DataType::kFloat32;
    const Expressions inputs = {Convert(base, wide), Convert(exponent, wide)};
    return Convert(Emit(FindMapKernel(schema::Pow::kName, wide, wide), inputs, wide), base.dtype());
  }

  Expression MultiplyAdd(const Expressions& inputs, const ops::Attributes& attributes) {
    constexpr DataType kType = DataType::kFloat32;
    const std::optional<Bounds> bounds = BoundsOf(attributes);
    const auto [low, high] = bounds.value_or(kUnbounded);
    const Expression sum =
        Emit(FindMapKernel(schema::MultiplyAdd::kName, kType, kType), inputs, kType, {low, high});
    return bounds ? sum : ops::ApplyActivation(sum, attributes);
  }

  // False if the buffers do not fit. Until the end, their offsets count bytes per element.
  bool AssignBuffers() {
    std::vector<MapProgram::Slot>& slots = program_.slots_;
    const int64_t widest = std::ranges::max(slots, {}, &MapProgram::Slot::size).size;
    int64_t bytes = 0;
    std::vector<bool> is_result(slots.size());
    std::vector<size_t> last_use(slots.size());
    for (size_t index = 0; index < program_.steps_.size(); ++index) {
      const MapProgram::Step& step = program_.steps_[index];
      is_result[step.result] = true;
      for (const uint8_t operand : std::span(step.operands.data(), step.operand_count)) {
        last_use[operand] = index;
      }
    }
    for (size_t slot = 0; slot < slots.size(); ++slot) {
      if (!is_result[slot]) slots[slot].buffer = std::exchange(bytes, bytes + slots[slot].size);
    }
    std::vector<int64_t> free_buffers;
    for (size_t index = 0; index < program_.steps_.size(); ++index) {
      const MapProgram::Step& step = program_.steps_[index];
      if (free_buffers.empty()) free_buffers.push_back(std::exchange(bytes, bytes + widest));
      slots[step.result].buffer = free_buffers.back();
      free_buffers.pop_back();
      for (const uint8_t operand : std::span(step.operands.data(), step.operand_count)) {
        if (!is_result[operand] || last_use[operand] != index) continue;
        is_result[operand] = false;
        free_buffers.push_back(slots[operand].buffer);
      }
    }

    // A tile of about a page, in whole cache lines of any type. Each buffer has some to spare, so
    // that they do not all start in the same sets of the cache.
    constexpr int64_t kLine = 64;
    constexpr int64_t kTileBytes = 4096;
    const int64_t fitting = MapProgram::kBufferBytes / bytes / kLine * kLine - kLine;
    program_.tile_elements_ = std::min(kTileBytes / widest, fitting);
    for (MapProgram::Slot& slot : slots) {
      slot.buffer *= program_.tile_elements_ + kLine;
    }
    return fitting >= kLine;
  }

  MapProgram program_;
  std::deque<Value> values_;  // One per slot.
  bool has_failed_ = false;
};

std::optional<MapProgram> MapProgram::Compile(const std::vector<DataType>& inputs,
                                              const Formula& formula) {
  return MapCompiler().Compile(inputs, formula);
}

}  // namespace infini::cpu
