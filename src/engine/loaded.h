// What a Model and its States share.
#pragma once

#include <functional>
#include <new>
#include <stdexcept>

#include "base/format.h"
#include "engine/interface.h"
#include "engine/run/selections.h"

namespace infini {

struct Model::Loaded {
  engine::Interface interface;
  engine::Executor executor;
  engine::Selections selections{executor};

  Loaded(engine::Interface interface, engine::Program program,
         const engine::InfiniOpsRuntime& runtime)
      : interface(std::move(interface)),
        executor(std::make_shared<engine::Program>(std::move(program)), runtime) {}

  rt::Device device() const { return executor.runtime().device(); }
  engine::Handover HandoverFor(const Inputs& inputs, const RunOptions& options) const;

  struct Results {
    std::vector<engine::Datum> outputs;
    std::shared_ptr<const ops::StringPool> strings;
  };

  // Calls `run`, in step with the other ranks if the model has any.
  template <typename Run>
  std::vector<Output> WithRanks(const Inputs& inputs, const Sequences& sequences,
                                const Run& run) const {
    if (!interface.has_collectives && !interface.split_digest) return run();
    std::vector<Output> outputs;
    RunInGroup(inputs, sequences, [&] { outputs = run(); });
    return outputs;
  }
  void RunInGroup(const Inputs& inputs, const Sequences& sequences,
                  const std::function<void()>& run) const;

  // The positions of the outputs that a run returns.
  std::vector<size_t> Returned(const RunOptions& options) const;
  // For just those. Null if they are all.
  std::shared_ptr<const engine::Executor> Select(const std::vector<size_t>& returned) const;
  // The pool for a run, with the strings of `data`. Null for a model without strings.
  std::shared_ptr<ops::StringPool> InternStrings(std::span<engine::Datum> data) const;
  // `data` is what the interface has bound for `inputs`.
  Results Execute(const engine::Executor& chosen, const Inputs& inputs,
                  std::vector<engine::Datum> data, engine::RunHooks hooks,
                  const engine::Handover& handover) const;
  Output ToOutput(size_t index, const Results& results) const;
  std::vector<Output> Run(const Inputs& inputs, const Sequences& sequences,
                          const RunOptions& options, const engine::RunHooks& hooks) const;
  std::vector<Output> RunOwnPart(const Inputs& inputs, const Sequences& sequences,
                                 const RunOptions& options, const engine::RunHooks& hooks) const;
};

namespace engine {

// They refer to the options.
RunHooks HooksOf(const RunOptions& options);
// Calls `run` with hooks that list its actions.
std::vector<StepInfo> TimeSteps(const RunOptions& options,
                                const std::function<void(const RunHooks&)>& run);

template <typename Work>
auto ReportingOutOfMemory(const Work& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    Fail(Error::Kind::kOutOfMemory, "out of memory");
  } catch (const std::length_error&) {
    Fail(Error::Kind::kOutOfMemory, "out of memory");
  }
}

}  // namespace engine
}  // namespace infini
