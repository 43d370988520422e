#pragma once

#include "ops/eager/step.h"

namespace infini::ops {

// Runs a step on the CPU for a device that cannot. It waits for the stream, and is done on return.
class HostFallback {
 public:
  HostFallback(const CheckedStep& step, Device device, const Config& config);

  // "cpu:", then the name of the kernel. It lives as long as the process.
  std::string_view name() const;

  void operator()(const Arguments& arguments) const;

 private:
  // An operand's place in the host's memory, where it has the same strides as on the device.
  struct Mirror {
    Operand operand;
    Span span;
    size_t offset;
  };

  void Upload(const Mirror& mirror, const std::byte* host, void* target, void* stream) const;

  Device device_;
  std::shared_ptr<rt::Driver> driver_;
  PreparedStep host_step_;
  size_t input_count_;
  std::vector<std::optional<Mirror>> mirrors_;  // The inputs, then the outputs.
  Scratch mirror_space_;
};

}  // namespace infini::ops
