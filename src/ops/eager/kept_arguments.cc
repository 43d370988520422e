#include "ops/eager/kept_arguments.h"

#include <algorithm>

#include "base/format.h"

namespace infini::ops {
namespace {

bool IsGivenSetting(const Argument& argument) {
  return argument.kind != Argument::Kind::kNone && !argument.holds_tensors();
}

}  // namespace

KeptArguments::KeptArguments(const Binder& binder, ArgumentList arguments) {
  const auto first_output =
      std::ranges::find(binder.form().formals, Formal::Kind::kOutput, &Formal::kind);
  for (size_t position = 0; position < arguments.size(); ++position) {
    const Argument& argument = arguments[position];
    const Formal& formal = binder.FormalAt(position);
    const auto* items = static_cast<const std::byte*>(argument.items);
    const size_t item_size = argument.kind == Argument::Kind::kString ? 1 : sizeof(int64_t);
    const size_t bytes = IsGivenSetting(argument) ? argument.count * item_size : 0;
    kept_.push_back({argument,
                     std::string(argument.name),
                     formal.name,
                     &formal == std::to_address(first_output),
                     {items, items + bytes}});
  }
}

std::vector<Argument> KeptArguments::Complete(ArgumentList arguments) const {
  std::vector<Argument> given(arguments.begin(), arguments.end());
  if (std::ranges::any_of(given, IsGivenSetting)) return given;
  std::erase_if(given, [](const Argument& argument) { return !argument.holds_tensors(); });

  std::vector<Argument> completed;
  for (const Kept& kept : kept_) {
    Argument& argument = completed.emplace_back(kept.argument);
    argument.items = kept.items.data();
    if (argument.holds_tensors()) {
      auto found = std::ranges::find_if(given, [&](const Argument& tensor) {
        return tensor.name == kept.formal || (tensor.name == "out" && kept.is_first_output);
      });
      if (found == given.end()) found = std::ranges::find(given, "", &Argument::name);
      argument = found != given.end() ? *found : Argument();
      if (found != given.end()) given.erase(found);
    }
    argument.name = kept.name;
  }
  // What is left over is for the matching to refuse.
  completed.insert(completed.end(), given.begin(), given.end());
  return completed;
}

void KeptArguments::RequireSettingsOf(const KeptArguments& other) const {
  for (const Kept& kept : other.kept_) {
    if (!IsGivenSetting(kept.argument) || std::ranges::count(kept_, kept.formal, &Kept::formal) > 0)
      continue;
    Fail(Error::Kind::kArgument, "it was prepared with {}; give that too, or give only the tensors",
         kept.formal);
  }
}

}  // namespace infini::ops
