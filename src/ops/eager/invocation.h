#pragma once

#include <optional>
#include <vector>

#include "infini/ops/function.h"
#include "ops/eager/call_key.h"
#include "ops/eager/kept_arguments.h"
#include "ops/eager/memory_checks.h"
#include "ops/eager/own_tensors.h"

namespace infini::ops {

struct ThreadState;

// Everything about an eager call that does not depend on its pointers. It is immutable.
class Invocation {
 public:
  // The config's thread count must be set.
  Invocation(const Function& function, const Config& config, ArgumentList arguments);

  const Function& function() const { return function_; }
  const Config& config() const { return config_; }
  const CallKey& key() const { return key_; }
  const KeptArguments& arguments() const { return arguments_; }
  const std::vector<Result>& results() const { return results_; }

  // If so, `slots` gets the arguments' data pointers.
  bool Serves(const Function& function, const Config& config, ArgumentList arguments,
              Slots& slots) const {
    return &function == &function_ && config == config_ && key_.Matches(arguments, slots);
  }

  // Includes room to align it. Throws Error if an output was left out.
  size_t workspace_bytes() const;

  // Throws Error, naming the first tensor whose type, layout or device differs from `other`'s.
  void RequireTensorsOf(const Invocation& other) const;

  void Run(ThreadState& state, const Handle& handle, const Slots& slots) const;

 private:
  [[noreturn, gnu::noinline]] void Complain() const;
  [[gnu::noinline]] void RunWithWorkspace(ThreadState& state, const Handle& handle,
                                          const Slots& slots) const;
  void RunSteps(const Slots& slots, std::byte* workspace, void* stream) const;

  const Function& function_;
  Config config_;
  CallKey key_;
  KeptArguments arguments_;
  Device device_;
  std::vector<Part> tensors_;
  std::vector<Result> results_;
  std::string complaint_;  // Why it cannot run, if an output was left out.
  std::optional<MemoryChecks> checks_;
  OwnTensors own_;
  std::vector<PreparedStep> steps_;
  std::string_view kernel_name_;  // Of the step that does the function's work.
  size_t workspace_bytes_ = 0;
};

}  // namespace infini::ops
