#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/interface.h"
#include "engine/run/executor.h"

namespace infini::engine {

// The memory that a caller supplies for the outputs of one run.
class OutputBuffers final : public ResultTargets {
 public:
  // Throws Error for a buffer that no result could fit. `returned` lists the run's outputs.
  OutputBuffers(const Interface& interface, const RunOptions& options,
                std::span<const size_t> returned, std::span<const Datum> inputs, rt::Device device);

  bool Has(size_t output) const { return !buffers_.empty() && buffers_[output]; }
  // It gives no buffer that holds an input.
  std::byte* For(size_t output, const ops::Operand& result, Device place) override;

  // Copies each result that is not in its buffer, and puts that in its place. Throws Error, before
  // any copy, if a shape differs.
  void Fill(std::span<Datum> results, const InfiniOpsRuntime& runtime);

 private:
  void Add(size_t output, const rt::TensorView& tensor);
  // Through the caller's allocator, if it has one and the output has no buffer yet.
  void Allocate(size_t output, const ops::Operand& result);

  const Interface& interface_;
  const RunOptions& options_;
  rt::Device device_;
  // Both are empty if the caller supplies no memory.
  std::vector<std::optional<Binding>> buffers_;
  std::vector<Binding> inputs_;
};

}  // namespace infini::engine
