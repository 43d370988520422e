// One use of an operator in an eager call, from its operands to a prepared kernel.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "infini/ops/config.h"
#include "infini/ops/registry.h"
#include "infini/ops/scratch.h"

namespace infini::ops {

// The data pointer of each tensor of a call, in the order of its arguments.
using Slots = rt::SmallVector<void*>;

// A tensor of the call, or a view of one. A shape operand has only its values.
struct Part {
  std::string name;
  Operand operand = {};
  size_t slot = 0;
  int64_t offset = 0;        // From the slot's pointer, in elements.
  bool is_left_out = false;  // An output whose operand is yet to be inferred.

  const Sizes& shape() const { return operand.shape(); }
  size_t rank() const { return operand.layout.rank(); }
  bool empty() const { return operand.layout.count() == 0; }
  int64_t byte_offset() const;

  // With the last two axes swapped. Throws Error below rank 2.
  Part Transposed() const;
  // `length` elements of the last axis, from `first` on.
  Part Narrowed(int64_t first, int64_t length) const;
};

struct Step {
  const Definition* op;
  Attributes attributes;
  std::vector<std::optional<Part>> inputs;
  std::vector<Part> outputs;
};

// A step that has passed the operator's rules. Outputs that were left out are dense.
struct CheckedStep : Step {
  explicit CheckedStep(Step step);

  bool IsRead(size_t input) const;
  std::vector<std::optional<Operand>> InputOperands() const;

  std::vector<std::optional<TensorInfo>> input_infos;
  std::vector<TensorInfo> output_infos;
};

// Operands that the kernel cannot read or write in place go through the workspace. A step that the
// device cannot do goes through the CPU, if the Config allows.
class PreparedStep {
 public:
  PreparedStep(const CheckedStep& step, Device device, const Config& config);

  // It lives as long as the process.
  std::string_view kernel_name() const { return kernel_name_; }
  bool falls_back() const { return falls_back_; }
  size_t workspace_bytes() const { return staged_.bytes() + scratch_bytes_; }

  // The workspace is aligned like a Buffer.
  void Run(const Slots& slots, std::byte* workspace, void* stream) const {
    if (!takes_slots_) return RunOnPlaces(slots, workspace, stream);
    prepared_.run({slots.data(), slots.data() + input_count_, workspace, stream});
  }

 private:
  struct Place {
    size_t slot;
    int64_t byte_offset;
  };

  struct Staging {
    size_t index;
    size_t workspace_offset;
    PreparedKernel copy;
  };

  // Gives the reason if the device cannot do the step.
  std::string PrepareOnDevice(const CheckedStep& step, Device device, const Config& config);
  // Gives the operand a layout that satisfies `access`, and notes the copy. False if there is none.
  bool Stage(const Part& part, size_t index, Access access, bool is_output, Problem& problem);

  [[gnu::noinline]] void RunOnPlaces(const Slots& slots, std::byte* workspace, void* stream) const;

  std::string_view kernel_name_;
  PreparedKernel prepared_;                   // Has nothing to run if all outputs are empty.
  std::vector<std::optional<Place>> places_;  // The inputs, then the outputs.
  size_t input_count_ = 0;
  bool falls_back_ = false;
  bool takes_slots_ = false;  // The kernel's pointers are the call's, in order.
  std::vector<Staging> staged_inputs_;
  std::vector<Staging> staged_outputs_;
  Scratch staged_;
  size_t scratch_bytes_ = 0;
};

// The configured number of threads, or the process's.
int ThreadsOf(const Config& config);

}  // namespace infini::ops
