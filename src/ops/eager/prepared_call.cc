// The entry points of eager calls. They put the function's name in front of every error.
// They are flattened, since calls between their parts would take a third of a tiny operator's time.
#include "base/format.h"
#include "infini/ops/function.h"
#include "ops/eager/invocation.h"
#include "ops/eager/thread_state.h"

namespace infini::ops {
namespace {

template <typename Work>
decltype(auto) ForFunction(const Function& function, const Work& work) {
  return WithContext([&] { return function.name; }, work);
}

// For arguments that differ from the preparation's, as they may in all but their tensors.
[[gnu::noinline]] void RunVariant(const Invocation& prepared, const Handle& handle,
                                  ArgumentList arguments) {
  Slots slots;
  const CallCache::Pointer variant = ThisThread().cache.Get(
      prepared.function(), prepared.config(), prepared.arguments().Complete(arguments), slots);
  variant->RequireTensorsOf(prepared);
  variant->arguments().RequireSettingsOf(prepared.arguments());
  variant->Run(ThisThread(), handle, slots);
}

}  // namespace

[[gnu::flatten]] PreparedCall::PreparedCall(const Function& function, const Config& config,
                                            ArgumentList arguments) {
  Slots slots;
  invocation_ = ForFunction(
      function, [&] { return ThisThread().cache.Get(function, config, arguments, slots); });
}

const std::vector<Result>& PreparedCall::results() const { return invocation_->results(); }

const Config& PreparedCall::config() const { return invocation_->config(); }

std::vector<Argument> PreparedCall::Complete(ArgumentList arguments) const {
  return invocation_->arguments().Complete(arguments);
}

size_t PreparedCall::workspace_size_in_bytes() const {
  return ForFunction(invocation_->function(), [&] { return invocation_->workspace_bytes(); });
}

[[gnu::flatten]] void PreparedCall::Run(const Handle& handle, ArgumentList arguments) const {
  ForFunction(invocation_->function(), [&] {
    Slots slots;
    if (!invocation_->key().Matches(arguments, slots))
      return RunVariant(*invocation_, handle, arguments);
    invocation_->Run(ThisThread(), handle, slots);
  });
}

[[gnu::flatten]] void Invoke(const Function& function, const Handle& handle, const Config& config,
                             ArgumentList arguments) {
  ForFunction(function, [&] {
    ThreadState& state = ThisThread();
    Slots slots;
    CallCache::Pointer& place = state.cache.Get(function, config, arguments, slots);
    // Out of the cache's reach, in case the kernel makes eager calls of its own.
    CallCache::Pointer invocation = std::move(place);
    invocation->Run(state, handle, slots);
    place = std::move(invocation);
  });
}

void ClearCache(const Function& function) {
  ThisThread().cache.DropIf([&](const Invocation& held) { return &held.function() == &function; });
  ThisThread().spare_workspace = {};
}

std::string_view LastKernel() { return ThisThread().last_kernel; }

}  // namespace infini::ops
