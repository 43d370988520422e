#include "kernels/cuda/device/recurrent.h"

#include "kernels/cuda/device/activation.cuh"

namespace infini::cuda {
namespace {

__host__ __device__ int64_t StateCount(const RecurrentCall& call) {
  return call.directions * call.batch.value * call.size.value;
}

// One element of the state, at the current step.
class Unit {
 public:
  INFINI_DEVICE Unit(const RecurrentCall& call, int64_t index) : call_(call), direction_(index) {
    element_ = TakeRemainder(direction_, call.size);
    entry_ = TakeRemainder(direction_, call.batch);
    const bool is_reversed = call.is_reversed || direction_ == 1;
    step_ = is_reversed ? call.steps - 1 - call.steps_done : call.steps_done;
  }

  INFINI_DEVICE int64_t step() const { return step_; }
  INFINI_DEVICE bool IsActive() const {
    return call_.lengths == nullptr || step_ < call_.lengths[entry_];
  }

  INFINI_DEVICE float Projected(int gate) const {
    const int64_t row = (step_ * call_.batch.value + entry_) * call_.directions + direction_;
    return call_.projected[Offset(row, gate)];
  }

  INFINI_DEVICE float Recalled(int gate) const {
    const float bias = call_.bias != nullptr ? call_.bias[Offset(direction_, gate)] : 0;
    return call_.products[Offset(direction_ * call_.batch.value + entry_, gate)] + bias;
  }

  INFINI_DEVICE float Total(int gate) const { return Projected(gate) + Recalled(gate); }
  INFINI_DEVICE float Opening(int gate) const { return Sigmoid(Total(gate)); }

 private:
  INFINI_DEVICE int64_t Offset(int64_t row, int gate) const {
    return (row * call_.gates + gate) * call_.size.value + element_;
  }

  const RecurrentCall& call_;
  int64_t direction_;
  int64_t entry_;
  int64_t element_;
  int64_t step_;
};

INFINI_DEVICE float NextHidden(Cell cell, const Unit& unit, float hidden, float& memory) {
  if (cell == Cell::kTanh) return tanhf(unit.Total(0));
  if (cell == Cell::kRelu) return Maximum(unit.Total(0), 0.0F);
  if (cell == Cell::kLstm) {
    memory = unit.Opening(2) * memory + unit.Opening(0) * tanhf(unit.Total(3));
    return unit.Opening(1) * tanhf(memory);
  }
  const float past = cell == Cell::kGru ? unit.Recalled(2) : unit.Opening(1) * unit.Recalled(2);
  const float update = unit.Opening(0);
  return (1 - update) * tanhf(unit.Projected(2) + past) + update * hidden;
}

__global__ void __launch_bounds__(kBlockSize) RecurrentStartKernel(const RecurrentCall call) {
  for (int64_t index = FirstThread(); index < StateCount(call); index += ThreadCount()) {
    call.hidden[index] = call.first_hidden[index];
    call.memory[index] = call.first_memory != nullptr ? call.first_memory[index] : 0;
  }
}

__global__ void __launch_bounds__(kBlockSize) RecurrentResetKernel(const RecurrentCall call) {
  for (int64_t index = FirstThread(); index < StateCount(call); index += ThreadCount()) {
    call.reset_hidden[index] = Unit(call, index).Opening(1) * call.hidden[index];
  }
}

__global__ void __launch_bounds__(kBlockSize) RecurrentStepKernel(const RecurrentCall call) {
  for (int64_t index = FirstThread(); index < StateCount(call); index += ThreadCount()) {
    const Unit unit(call, index);
    float result = 0;
    if (unit.IsActive()) {
      result = NextHidden(call.cell, unit, call.hidden[index], call.memory[index]);
      call.hidden[index] = result;
    }
    call.all[unit.step() * StateCount(call) + index] = result;
  }
}

void LaunchOverState(void (*kernel)(RecurrentCall), const RecurrentCall& call, void* stream) {
  Launch("the launch of the recurrent kernel", kernel, BlocksFor(StateCount(call)), kBlockSize,
         call, stream);
}

}  // namespace

void LaunchRecurrentStart(const RecurrentCall& call, void* stream) {
  LaunchOverState(RecurrentStartKernel, call, stream);
}

void LaunchRecurrentReset(const RecurrentCall& call, void* stream) {
  LaunchOverState(RecurrentResetKernel, call, stream);
}

void LaunchRecurrentStep(const RecurrentCall& call, void* stream) {
  LaunchOverState(RecurrentStepKernel, call, stream);
}

}  // namespace infini::cuda
