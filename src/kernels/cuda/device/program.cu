#include "kernels/cuda/device/program.h"

#include "kernels/cuda/device/element_functions.cuh"

namespace infini::cuda {
namespace {

constexpr int kProgramThreads = 128;
constexpr int kProgramLanes = ProgramCall::kLanes;

using Values = Pack<float, kProgramLanes>;

template <typename T>
INFINI_DEVICE Values AsFloats(const Pack<T, kProgramLanes>& pack) {
  return EachLane([](T element) { return static_cast<float>(Widen(element)); }, pack);
}

// Calls visit(T{}).
template <typename Visit>
INFINI_DEVICE auto WithProgramType(DataType type, Visit visit) {
  if (type == DataType::kFloat32) return visit(float{});
  if (type == DataType::kFloat16) return visit(Half{});
  return type == DataType::kBFloat16 ? visit(BFloat{}) : visit(Bool{});
}

INFINI_DEVICE Values Evaluate(const ProgramCall::Instruction& instruction, const Values& x,
                              const Values& y, const Values& z) {
  const MapKind kind = instruction.kind;
  const MapFunction function{
      kind, {instruction.function, instruction.p, instruction.q}, instruction.p, nullptr};
  switch (kind) {
    case MapKind::kActivation: return OfOne::Apply(function, x);
    case MapKind::kCast: return x;
    case MapKind::kCopy: return Repeat<float, kProgramLanes>(instruction.p);
    case MapKind::kClampBetween: return Clamp(x, y, z);
    case MapKind::kWhere:
      return EachLane([](float flag, float a, float b) { return flag != 0 ? a : b; }, x, y, z);
    default:
      if (kind < MapKind::kEqual) return OfTwo::Apply(function, x, y);
      return AsFloats(Comparison::Apply(function, x, y));
  }
}

// The slots are in shared memory, since registers cannot be indexed. No thread reads another's.
__global__ void __launch_bounds__(kProgramThreads) ProgramKernel(const ProgramCall call) {
  __shared__ Values slots[ProgramCall::kSlots][kProgramThreads];
  const int thread = ThreadInBlock();
  for (int64_t index = FirstThread(); index < call.walks[0].count; index += ThreadCount()) {
    const Place<kMaxOperands> first = Locate<kMaxOperands>(call.walks[0], index);
    Place<kMaxOperands> place = first;
#pragma unroll
    for (int input = 0; input < ProgramCall::kMostInputs; ++input) {
      if (input >= call.input_count) continue;
      const Walk& walk = call.walks[(input + 1) / kMaxOperands];
      const int operand = (input + 1) % kMaxOperands;
      if (operand == 0) place = Locate<kMaxOperands>(walk, index);
      slots[input][thread] = WithProgramType(call.inputs[input].type, [&](auto type) {
        return AsFloats(LoadPack<decltype(type), kProgramLanes>(
            call.inputs[input], place.offsets[operand], walk.steps[operand], place.count));
      });
    }

    Values result{};
#pragma unroll 1
    for (int number = 0; number < call.instruction_count; ++number) {
      const ProgramCall::Instruction instruction = call.instructions[number];
      const auto operand = [&](int position) {
        const int slot = instruction.operands[position];
        return slot == ProgramCall::kZero ? Values{} : slots[slot][thread];
      };
      const Values exact = Evaluate(instruction, operand(0), operand(1), operand(2));
      result = WithProgramType(
          instruction.type, [&](auto type) { return AsFloats(NarrowPack<decltype(type)>(exact)); });
      slots[instruction.result][thread] = result;
    }
    WithProgramType(call.output.type, [&](auto type) {
      StorePack(call.output, first.offsets[0], call.walks[0].steps[0], first.count,
                NarrowPack<decltype(type)>(result));
    });
  }
}

}  // namespace

void LaunchProgram(const ProgramCall& call, void* stream) {
  Launch("the launch of the elementwise program", ProgramKernel,
         BlocksFor(call.walks[0].count, kProgramThreads), kProgramThreads, call, stream);
}

}  // namespace infini::cuda
