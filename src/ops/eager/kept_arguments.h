#pragma once

#include <string>
#include <vector>

#include "ops/eager/binder.h"

namespace infini::ops {

// The arguments of a preparation, without its tensors, so that a run need not repeat the settings.
class KeptArguments {
 public:
  KeptArguments() = default;
  KeptArguments(const Binder& binder, ArgumentList arguments);

  // Puts bare tensors among the kept settings, in their order or by their names. A list with any
  // setting of its own stays as it is. The result borrows from both.
  std::vector<Argument> Complete(ArgumentList arguments) const;

  // Throws Error if `other` has a setting that these lack, which would else revert to its default.
  void RequireSettingsOf(const KeptArguments& other) const;

 private:
  struct Kept {
    Argument argument;  // Without its name and its items.
    std::string name;
    std::string formal;
    bool is_first_output;
    std::vector<std::byte> items;
  };

  std::vector<Kept> kept_;
};

}  // namespace infini::ops
