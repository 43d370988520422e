#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/interface.h"

namespace infini::engine {

// The memory that a caller supplies for the outputs of one run.
class OutputBuffers {
 public:
  // Throws Error for a buffer that no result could fit. `returned` lists the run's outputs.
  OutputBuffers(const Interface& interface, const std::map<std::string, rt::TensorView>& given,
                std::span<const size_t> returned, std::span<const Datum> inputs, rt::Device device);

  bool Has(size_t output) const { return !buffers_.empty() && buffers_[output]; }
  // By output, those that a run may write at any time, since they hold no input.
  std::span<const std::optional<Binding>> unshared() const { return unshared_; }

  // Copies each result that is not in its buffer, and puts that in its place. Throws Error, before
  // any copy, if a shape differs.
  void Fill(std::span<Datum> results, const InfiniOpsRuntime& runtime) const;

 private:
  const Interface& interface_;
  // Both are empty if no buffer is given.
  std::vector<std::optional<Binding>> buffers_;
  std::vector<std::optional<Binding>> unshared_;
};

}  // namespace infini::engine
