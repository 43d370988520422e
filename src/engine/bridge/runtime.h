// The engine's way down to devices and kernels. It is the same for every device.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "engine/bridge/stream.h"
#include "infini/ops.h"

namespace infini::engine {

// A tensor at a known address.
struct Binding {
  ops::Operand operand;
  rt::Device device;
  std::byte* data = nullptr;

  static Binding Of(ops::Tensor tensor);
  ops::Tensor view() const {
    return {data, operand.shape(), operand.dtype, device, operand.strides()};
  }
};

struct Placement {
  rt::Device device;
  ops::KernelChoice choice;
  std::string fallback;  // Why the first choice declined, if it did.
};

struct Work {
  std::shared_ptr<const ops::PreparedKernel> prepared;
  std::string kernel;
};

struct RuntimeSettings {
  int threads = 1;
  bool allows_fallback = true;
  bool reference_only = false;
  bool allows_tf32 = false;
  bool captures_graphs = true;
  std::optional<size_t> preferred_implementation = {};
  ops::Precision precision = ops::Precision::kHighest;
};

class InfiniOpsRuntime {
 public:
  // Throws Error if the device is not present.
  InfiniOpsRuntime(rt::Device device, const RuntimeSettings& settings);

  rt::Device device() const { return device_; }
  int threads() const { return settings_.threads; }
  bool allows_fallback() const { return settings_.allows_fallback; }
  bool allows_tf32() const {
    return settings_.allows_tf32 || settings_.precision != ops::Precision::kHighest;
  }
  // Whether host data should reach the device through pinned memory.
  bool stages_transfers() const { return Offers(rt::Capability::kPinnedMemory); }
  bool captures_graphs() const {
    return settings_.captures_graphs && Offers(rt::Capability::kGraphs);
  }
  // Copies of the runtime share them.
  const std::shared_ptr<GraphCounters>& graph_counters() const { return graph_counters_; }

  // The device's own kernel if one accepts, else the CPU's.
  Placement Place(const ops::Definition& op, ops::Signature signature) const;

  // A change of strides within one device. Empty if that device has no kernel for it.
  std::optional<Work> PrepareCopy(rt::Device device, const ops::Operand& source,
                                  const ops::Layout& target) const;
  // A copy of plain bytes to, from or within the device. It is complete when it returns, unless
  // it `is_queued`, which needs the host's side to be pinned.
  Work PrepareTransfer(size_t bytes, rt::Device source, rt::Device target, bool is_queued) const;

  // Within one device, and complete when it returns. False if that has no kernel for it.
  bool Copy(const Binding& source, const Binding& target) const;
  // Between dense tensors of one shape on either side, which are the same or do not overlap.
  void CopyDense(const Binding& source, const Binding& target) const;
  rt::Buffer Upload(const std::byte* data, size_t bytes) const;
  // A dense host copy of a tensor on either side.
  ops::Array Read(const Binding& tensor, void* stream) const;

 private:
  bool Offers(rt::Capability capability) const {
    return !device_.is_cpu() && driver_->Has(capability) &&
           driver_->Has(rt::Capability::kAsyncCopy);
  }

  rt::Device device_;
  std::shared_ptr<rt::Driver> driver_;
  RuntimeSettings settings_;
  std::shared_ptr<GraphCounters> graph_counters_ = std::make_shared<GraphCounters>();
};

}  // namespace infini::engine
