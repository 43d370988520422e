// fused_elementwise.
#include "kernels/cuda/device/program.h"

#include <algorithm>

#include "infini/ops/definition.h"
#include "infini/ops/program.h"
#include "infini/ops/schemas/elementwise.h"
#include "kernels/cuda/operators/elementwise.h"
#include "kernels/cuda/operators/walks.h"

namespace infini::cuda {
namespace {

using ops::ElementwiseProgram;
using Instruction = ProgramCall::Instruction;
static_assert(ElementwiseProgram::kMaxInputs == ProgramCall::kMostInputs);

// Gives each value a slot, which is free again after the value's last use.
class Assembler {
 public:
  explicit Assembler(const ElementwiseProgram& program)
      : uses_left_(program.input_count + program.instructions.size()) {
    for (const ElementwiseProgram::Instruction& instruction : program.instructions) {
      for (const size_t operand : instruction.operands) {
        ++uses_left_[operand];
      }
    }
    for (size_t input = 0; input < program.input_count; ++input) {
      slots_.push_back(TakeSlot());
    }
    for (const ElementwiseProgram::Instruction& instruction : program.instructions) {
      Add(instruction);
    }
    is_sound_ = is_sound_ && instructions_.size() <= ProgramCall::kMostInstructions;
  }

  // False if the kernel cannot run the program.
  bool is_sound() const { return is_sound_; }
  const std::vector<Instruction>& instructions() const { return instructions_; }

 private:
  using Slots = std::array<uint8_t, 3>;
  static constexpr uint8_t kZero = ProgramCall::kZero;

  uint8_t TakeSlot() {
    const auto free = std::ranges::find(is_taken_, false);
    is_sound_ = is_sound_ && free != is_taken_.end();
    if (free == is_taken_.end()) return 0;
    *free = true;
    return static_cast<uint8_t>(free - is_taken_.begin());
  }

  void Emit(MapKind kind, const Activation& activation, DataType dtype, const Slots& operands) {
    instructions_.push_back({kind,
                             activation.function,
                             dtype,
                             {operands[0], operands[1], operands[2]},
                             slots_.back(),
                             static_cast<float>(activation.p),
                             static_cast<float>(activation.q)});
  }

  void Add(const ElementwiseProgram::Instruction& given) {
    Slots operands = {kZero, kZero, kZero};
    slots_.push_back(TakeSlot());
    const std::optional<MapFunction> function =
        given.op != nullptr ? FunctionOf(given.op->name, given.attributes)
                            : MapFunction{MapKind::kCopy, {.p = given.number}};
    is_sound_ = is_sound_ && function && SuitsProgram(given.dtype);
    if (!function || !is_sound_) return;
    for (size_t position = 0; position < given.operands.size(); ++position) {
      const size_t value = given.operands[position];
      operands.at(position) = slots_[value];
      if (--uses_left_[value] == 0) is_taken_[slots_[value]] = false;
    }
    if (function->kind == MapKind::kMultiplyAdd) {
      Emit(MapKind::kMultiply, {}, given.dtype, {operands[0], operands[1], kZero});
      Emit(MapKind::kAdd, {}, given.dtype, {slots_.back(), operands[2], kZero});
      Emit(MapKind::kActivation, function->activation, given.dtype, {slots_.back(), kZero, kZero});
    } else if (function->kind == MapKind::kAddScaled) {
      Emit(function->kind, {.p = function->alpha}, given.dtype, operands);
    } else {
      if (function->kind == MapKind::kNotEqual && operands[1] == kZero) operands[1] = operands[0];
      Emit(function->kind, function->activation, given.dtype, operands);
    }
  }

  std::vector<int> uses_left_;  // By value, as is the next.
  std::vector<uint8_t> slots_;
  std::array<bool, ProgramCall::kSlots> is_taken_{};
  std::vector<Instruction> instructions_;
  bool is_sound_ = true;
};

Support SupportsProgram(const Signature& signature) {
  const auto suits = [](const auto& input) { return SuitsProgram(input.value().dtype); };
  if (!std::ranges::all_of(signature.inputs, suits) ||
      !Assembler(*signature.attributes.GetProgram()).is_sound()) {
    return Support::Decline("takes only short programs on floats and bools");
  }
  return {};
}

// As CollapseAxes, for more layouts than one loop has. Each list serves kMaxOperands of them.
std::array<Axes, ProgramCall::kWalks> CollapseTogether(const std::vector<Layout>& layouts) {
  std::array<Axes, ProgramCall::kWalks> lists;
  const ops::AxisOrder order = layouts[0].Order();
  std::optional<size_t> inner;
  for (size_t position = order.size(); position-- > 0;) {
    const size_t axis = order[position];
    const int64_t size = layouts[0].shape[axis];
    if (size == 1) continue;
    const bool merges =
        inner && std::ranges::all_of(layouts, [&](const Layout& layout) {
          return layout.strides[axis] == layout.strides[*inner] * layout.shape[*inner];
        });
    for (Axes& axes : lists) {
      if (!merges) axes.push_back({1, {}});
      axes.back().size *= size;
    }
    for (size_t operand = 0; !merges && operand < layouts.size(); ++operand) {
      lists[operand / kMaxOperands].back().strides[operand % kMaxOperands] =
          layouts[operand].strides[axis];
    }
    inner = axis;
  }
  return lists;
}

PreparedKernel PrepareProgram(const Problem& problem) {
  const Operand& output = problem.output();
  ProgramCall prepared{};
  prepared.output.type = output.dtype;
  std::vector<Layout> layouts = {output.layout};
  for (size_t index = 0; index < problem.inputs.size(); ++index) {
    prepared.inputs[prepared.input_count++].type = problem.input(index).dtype;
    layouts.push_back(problem.input(index).layout.BroadcastTo(output.shape()));
  }
  std::ranges::transform(CollapseTogether(layouts), prepared.walks,
                         [](const Axes& axes) { return WalkAlong(axes, ProgramCall::kLanes); });
  const Assembler assembler(*problem.attributes.GetProgram());
  prepared.instruction_count = static_cast<int>(assembler.instructions().size());
  std::ranges::copy(assembler.instructions(), prepared.instructions);
  return {[prepared](const Arguments& arguments) {
    ProgramCall call = prepared;
    call.output.data = arguments.outputs[0];
    for (int index = 0; index < call.input_count; ++index) {
      call.inputs[index].data = arguments.inputs[index];
    }
    LaunchProgram(call, arguments.stream);
  }};
}

}  // namespace

void AddPrograms(const KernelList& list) {
  list.Add(schema::FusedElementwise::kName, "program", Types::kComputed, PrepareProgram,
           SupportsProgram);
}

}  // namespace infini::cuda
