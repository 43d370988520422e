// From a problem's operands to the Strided tensors of a call.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/cuda/device/serving.h"
#include "kernels/cuda/operators/kernels.h"

namespace infini::cuda {

// Gives each operand as a Strided of its first four axes, with the pointer of a run.
class StridedOperands {
 public:
  explicit StridedOperands(const Problem& problem) {
    for (const std::optional<Operand>& input : problem.inputs) {
      inputs_.push_back(input ? Describe(*input) : Strided{});
    }
    for (const Operand& output : problem.outputs) {
      outputs_.push_back(Describe(output));
    }
  }

  Strided In(const Arguments& arguments, size_t index) const {
    return WithData(inputs_[index], const_cast<void*>(arguments.inputs[index]));
  }
  Strided Out(const Arguments& arguments, size_t index = 0) const {
    return WithData(outputs_[index], arguments.outputs[index]);
  }

 private:
  static Strided Describe(const Operand& operand) {
    Strided tensor{nullptr, operand.dtype, {}};
    std::copy_n(operand.strides().begin(),
                std::min(operand.layout.rank(), std::size(tensor.strides)), tensor.strides);
    return tensor;
  }

  static Strided WithData(Strided tensor, void* data) {
    tensor.data = data;
    return tensor;
  }

  std::vector<Strided> inputs_;
  std::vector<Strided> outputs_;
};

// The kind of fault and the limit that a Checker has reported.
template <typename Fault>
std::pair<Fault, int64_t> FaultOf(const ops::Finding& found) {
  const int64_t kind = (found.limit % kFaultKinds + kFaultKinds) % kFaultKinds;
  return {static_cast<Fault>(kind), (found.limit - kind) / kFaultKinds};
}

}  // namespace infini::cuda
