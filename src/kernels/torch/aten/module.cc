// The entry of libinfini_aten.so: each row of the table, as a kernel for every device.
#include "infini/ops/module.h"

#include <ATen/Context.h>

#include "infini/error.h"
#include "infini/ops/config.h"
#include "infini/ops/registry.h"
#include "infini/str_cat.h"
#include "kernels/torch/aten/activation.h"
#include "kernels/torch/aten/devices.h"
#include "kernels/torch/aten/table.h"

namespace infini::aten {
namespace {

// The allowlist has a comma at either end, and is empty if there is none.
bool IsAllowed(std::string_view op) {
  const std::string_view allowed = INFINI_TORCH_OPERATORS;
  return allowed.empty() || allowed.find(StrCat(",", op, ",")) != std::string_view::npos;
}

ops::Support Supports(const Row& row, rt::Device::Type device, const ops::Signature& signature) {
  if (std::string reason = WhyNotServed(device); !reason.empty())
    return ops::Support::Decline(std::move(reason));
  std::vector<ops::DataType> types = {signature.outputs[0].dtype};
  for (const std::optional<ops::TensorInfo>& input : signature.inputs) {
    if (input) types.push_back(input->dtype);
  }
  for (const ops::DataType dtype : types) {
    if (!ScalarTypeOf(dtype)) return ops::Support::Decline(StrCat("does not take ", NameOf(dtype)));
  }
  if (signature.attributes.Find("activation") != nullptr) {
    const std::string& activation = signature.attributes.GetString("activation");
    if (!CanActivate(activation)) return ops::Support::Decline("has no activation " + activation);
  }
  const char* refusal = row.refusal != nullptr ? row.refusal(signature) : nullptr;
  return refusal != nullptr ? ops::Support::Decline(refusal) : ops::Support{};
}

// A Problem with attributes of its own.
struct KeptProblem {
  explicit KeptProblem(const ops::Problem& given)
      : attributes(given.attributes), problem{attributes,   given.inputs,  given.outputs,
                                              given.device, given.threads, given.allows_tf32} {}

  ops::Attributes attributes;
  ops::Problem problem;
};

// What the caller's thread has set for its own use of PyTorch must not reach us.
void Run(const Row& row, const Call& call) {
  const c10::InferenceMode without_gradients;
  const c10::impl::ExcludeDispatchKeyGuard plain(c10::autocast_dispatch_keyset | c10::python_ks);
  std::optional<at::NoTF32Guard> exact;
  if (!call.problem().allows_tf32) exact.emplace();
  call.Deliver(row.compute(call));
}

ops::PreparedKernel Prepare(const Row& row, const ops::Problem& problem) {
  return {[row, kept = std::make_shared<const KeptProblem>(problem),
           device = TorchDeviceOf(problem.device)](const ops::Arguments& arguments) {
    try {
      OnStream(kept->problem.device, device, arguments.stream,
               [&] { Run(row, Call(kept->problem, arguments, device)); });
    } catch (const c10::OutOfMemoryError& error) {
      throw Error(StrCat("ATen failed: ", error.what_without_backtrace()),
                  Error::Kind::kOutOfMemory);
    } catch (const c10::Error& error) {
      throw Error(StrCat("ATen failed: ", error.what_without_backtrace()),
                  Error::Kind::kDeviceFailure);
    }
  }};
}

void RegisterRows() {
  for (const Row& row : AllRows()) {
    for (int number = 0; IsAllowed(row.op) && number < static_cast<int>(rt::Device::Type::kCount);
         ++number) {
      const auto device = static_cast<rt::Device::Type>(number);
      ops::RegisterKernel({std::string(row.op), device, "aten",
                           std::bind_front(Supports, row, device), std::bind_front(Prepare, row),
                           ops::kTorchImplementation});
    }
  }
}

}  // namespace
}  // namespace infini::aten

INFINI_KERNEL_MODULE(infini::aten::RegisterRows)
