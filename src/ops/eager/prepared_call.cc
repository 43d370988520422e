// The entry points of eager calls. They put the function's name in front of every error.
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

}  // namespace

PreparedCall::PreparedCall(const Function& function, const Config& config, ArgumentList arguments)
    : invocation_(ForFunction(
          function, [&] { return ThisThread().cache.Get(function, config, arguments); })) {}

const std::vector<Result>& PreparedCall::results() const { return invocation_->results(); }

size_t PreparedCall::workspace_size_in_bytes() const {
  return ForFunction(invocation_->function(), [&] { return invocation_->workspace_bytes(); });
}

void PreparedCall::Run(const Handle& handle, ArgumentList arguments) const {
  const Function& function = invocation_->function();
  ForFunction(function, [&] {
    if (invocation_->key().Matches(arguments)) return invocation_->Run(handle, arguments);
    const std::shared_ptr<const Invocation> variant =
        ThisThread().cache.Get(function, invocation_->config(), arguments);
    variant->RequireTensorsOf(*invocation_);
    variant->Run(handle, arguments);
  });
}

void Invoke(const Function& function, const Handle& handle, const Config& config,
            ArgumentList arguments) {
  ForFunction(function, [&] {
    // A copy, in case the kernel makes eager calls of its own.
    const std::shared_ptr<const Invocation> invocation =
        ThisThread().cache.Get(function, config, arguments);
    invocation->Run(handle, arguments);
  });
}

void ClearCache(const Function& function) {
  ThisThread().cache.Drop(function);
  ThisThread().spare_workspace = {};
}

std::string_view LastKernel() {
  const Kernel* kernel = ThisThread().last_kernel;
  return kernel != nullptr ? std::string_view(kernel->name) : std::string_view();
}

}  // namespace infini::ops
