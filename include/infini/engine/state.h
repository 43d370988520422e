#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "infini/engine/model.h"

namespace infini {

// A series of runs in which some outputs are the next run's inputs, as a decoder's KV cache is.
// Those stay where they are computed, and one that only grows does so in place.
//
// A model may have any number of states. Each serves one call at a time.
class INFINI_API State {
 public:
  // From the name of an output to that of its input.
  using Ties = std::map<std::string, std::string>;

  State(Model model, const Ties& ties);
  State(State&& other) noexcept;
  State& operator=(State&& other) noexcept;
  ~State();

  // The outputs that are not tied, in the graph's order. A tied input that is given replaces what
  // is held, so the first run needs them all. After an Error, the state is as it was, except that a
  // run that rewinds a KV cache to a shorter length may have overwritten the entries beyond it,
  // and that what Allocate has made may have been updated.
  std::vector<Output> Run(const Model::Inputs& inputs, const RunOptions& options = {});
  // The same run, for what Model::Steps tells of it.
  std::vector<StepInfo> Steps(const Model::Inputs& inputs, const RunOptions& options = {});

  // Gives a tied input memory of its own on the model's device, which an operator such as
  // write_cache then updates in place, if it is the input's only reader. Unless `zeroed`, the
  // contents are unspecified, and the system provides each page only when it is first written.
  void Allocate(const std::string& input, const std::vector<std::int64_t>& shape, bool zeroed);
  // A host copy of what is held for a tied input.
  Output Read(const std::string& input) const;
  // Frees all that is held.
  void Reset();

 private:
  class Held;

  std::unique_ptr<Held> held_;
};

}  // namespace infini
