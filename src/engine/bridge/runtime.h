// The engine's way down to devices and kernels. It is the same for every device.
#pragma once

#include <memory>
#include <optional>
#include <string>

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

class InfiniOpsRuntime {
 public:
  // Throws Error if the device is not present.
  InfiniOpsRuntime(rt::Device device, int threads, bool allow_fallback,
                   bool reference_only = false);

  rt::Device device() const { return device_; }
  int threads() const { return threads_; }
  bool allows_fallback() const { return allow_fallback_; }

  // The device's own kernel if one accepts, else the CPU's.
  Placement Place(const ops::Definition& op, const ops::Signature& signature) const;

  // A change of strides within one device. Empty if that device has no kernel for it.
  std::optional<Work> PrepareCopy(rt::Device device, const ops::Operand& source,
                                  const ops::Layout& target) const;
  // A copy of plain bytes between the host and the device. It is complete when it returns.
  Work PrepareTransfer(size_t bytes, rt::Device target) const;

  rt::Buffer Upload(const std::byte* data, size_t bytes) const;
  // A dense host copy of a tensor on either side.
  ops::Array Read(const Binding& tensor, void* stream) const;

  // The stream is drained and destroyed with its last owner.
  std::shared_ptr<void> CreateStream() const;
  void Synchronize(void* stream) const { driver_->Synchronize(device_.index(), stream); }

 private:
  rt::Device device_;
  std::shared_ptr<rt::Driver> driver_;
  int threads_;
  bool allow_fallback_;
  bool reference_only_;
};

}  // namespace infini::engine
