// The kernel contract. Work is split by how often it changes:
//   supports  once per model: accept or decline, from what is known without run-time sizes;
//   pack      once per constant, format and device;
//   prepare   once per set of shapes and strides; it may not decline;
//   run       once per call; it neither allocates nor looks anything up.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "infini/ops/attributes.h"
#include "infini/ops/finding.h"
#include "infini/ops/layout.h"
#include "infini/ops/precision.h"
#include "infini/ops/tensor_info.h"

namespace infini::ops {

// What `supports` sees. An omitted optional input is empty.
struct Signature {
  const Attributes& attributes;
  std::vector<std::optional<TensorInfo>> inputs;
  std::vector<TensorInfo> outputs;
  // The caller allows a method such as Winograd's, which rounds several times more and lets an
  // infinity spoil the results near it.
  bool allows_winograd = false;
  Precision precision = Precision::kHighest;
};

// Rearranges a constant input into a kernel's own format.
struct Packing {
  std::size_t input;
  // Equal names promise equal bytes for equal tensors, across all kernels.
  std::string format;
  // From a host tensor of any strides to host memory. The caller moves the result to the device.
  std::function<rt::Buffer(const Tensor&)> pack;
};

// The answer of `supports`.
struct Support {
  static Support Decline(std::string reason) {
    Support support;
    support.refusal = reason.empty() ? "no reason given" : std::move(reason);
    return support;
  }

  bool accepted() const { return refusal.empty(); }
  Access InputAccess(std::size_t index) const {
    return index < inputs.size() ? inputs[index] : Access::kAnyStrides;
  }
  Access OutputAccess(std::size_t index) const {
    return index < outputs.size() ? outputs[index] : Access::kAnyStrides;
  }

  // By position; kAnyStrides past the end. The caller copies a tensor that does not fit.
  std::vector<Access> inputs = {};
  std::vector<Access> outputs = {};
  // Offers, which the caller takes up for inputs that are constant.
  std::vector<Packing> packings = {};
  std::string refusal = {};
  // The engine may run the operator inside an ElementwiseProgram instead of on this kernel.
  bool is_fusible = false;
};

struct Operand {
  DataType dtype = DataType::kFloat32;
  Layout layout = {};
  // The data is in the format of the kernel's Packing, so the strides mean nothing.
  bool packed = false;
  // The elements of a shape operand, which `run` does not get.
  Sizes values = {};

  const Sizes& shape() const { return layout.shape; }
  const Sizes& strides() const { return layout.strides; }

  bool operator==(const Operand& other) const {
    return dtype == other.dtype && layout == other.layout && packed == other.packed &&
           values == other.values;
  }
};

// The bytes from a tensor's lowest element to its highest. Throws Error if they overflow.
struct INFINI_API Span {
  std::int64_t begin = 0;  // Relative to the first element; negative with negative strides.
  std::size_t bytes = 0;

  explicit Span(const Operand& operand);
};

// What `prepare` sees. It has passed the operator's rules and meets the kernel's Support.
// Inputs may be empty, but at least one output is not. No element of an output is an element of
// another operand, except as the Definition allows. The gaps between an output's elements
// may hold other live tensors, so a kernel must never store there.
struct Problem {
  const Attributes& attributes;
  std::vector<std::optional<Operand>> inputs;
  std::vector<Operand> outputs;
  Device device = {};
  int threads = 1;           // The most CPU threads that a run may use.
  bool allows_tf32 = false;  // Products of float32 may round their factors to TensorFloat-32.

  bool has_input(std::size_t index) const { return inputs[index].has_value(); }
  const Operand& input(std::size_t index) const { return inputs[index].value(); }
  const Operand& output(std::size_t index = 0) const { return outputs[index]; }
};

// What `run` sees: pointers on the kernel's device, null for omitted inputs and shape operands.
struct Arguments {
  const void* const* inputs;
  void* const* outputs;
  void* workspace;  // Aligned like a Buffer.
  void* stream;
  // For a kernel that has `report`: an empty one in pinned memory, which the caller looks at after
  // its next wait. If it is null, `run` itself has to wait and report.
  Finding* finding = nullptr;

  template <typename T>
  const T* input(std::size_t index) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <typename T>
  T* output(std::size_t index = 0) const {
    return static_cast<T*>(outputs[index]);
  }
};

// The result of `prepare`. It is immutable and holds no reference to the Problem, so any number of
// threads may run it at once. Bad data, such as an index out of range, is an Error from `run`
// or from the next wait on its stream. The closure owns whatever else it needs, such as a handle.
struct PreparedKernel {
  std::function<void(const Arguments&)> run;
  std::size_t workspace_bytes = 0;
  // For a kernel that can meet bad data on its device. It throws the Error for a Finding.
  std::function<void(const Finding&)> report = {};
  // `run` only queues work, and the same work for the same Arguments, so a graph can replay it.
  bool can_be_captured = false;
  // Shown in place of the Kernel's name, if the shapes decide between methods. It must be static.
  std::string_view name = {};
};

using PrepareFunction = std::function<PreparedKernel(const Problem&)>;

struct Kernel {
  std::string op;
  Device::Type device;
  std::string name;
  std::function<Support(const Signature&)> supports;
  PrepareFunction prepare;
  std::size_t implementation = 0;  // The index by which a Config asks for it.
  // For an operator that takes encoded weights: the names of those that this kernel reads, from
  // schemas/encodings.h. A kernel that lists none gets only plain tensors.
  std::vector<std::string> encodings = {};
};

}  // namespace infini::ops
