#include "kernels/cuda/operators/kernels.h"

#include <utility>

#include "infini/ops/registry.h"
#include "kernels/cuda/device/runtime.h"
#include "kernels/cuda/operators/error_flags.h"
#include "kernels/cuda/operators/maps.h"

namespace infini::cuda {
namespace {

// Empty if a kernel for these types takes the tensor.
std::string RefusalOf(const ops::TensorInfo& tensor, Types types, bool is_result) {
  if (tensor.shape && tensor.shape->size() > kMaxAxes) {
    return StrCat("takes at most ", kMaxAxes, " axes, not ", tensor.shape->size());
  }
  const DataType dtype = tensor.dtype;
  if (types != Types::kAll && (IsStorageFloat(dtype) || IsStorageInteger(dtype))) {
    return StrCat("does not take ", NameOf(dtype));
  }
  if (types == Types::kTuned && (is_result || IsFloat(dtype)) && !IsTuned(dtype)) {
    return StrCat("needs float32, float16 or bfloat16, not ", NameOf(dtype));
  }
  return "";
}

std::string RefusalOf(const Signature& signature, Types types) {
  if (signature.attributes.Find("activation") != nullptr) {
    const std::string& activation = signature.attributes.GetString("activation");
    if (!FindUnary(activation)) return StrCat("has no activation ", activation);
  }
  std::string refusal = RefusalOf(signature.outputs[0], types, true);
  for (const std::optional<ops::TensorInfo>& input : signature.inputs) {
    if (refusal.empty() && input) refusal = RefusalOf(*input, types, false);
  }
  return refusal;
}

PreparedKernel OnDevice(const ops::PrepareFunction& prepare, const Problem& problem) {
  const DeviceScope preparing(problem.device.index());
  PreparedKernel kernel = prepare(problem);
  kernel.run = [own = kernel, device = problem.device](const Arguments& arguments) {
    const DeviceScope running(device.index());
    if (own.report && arguments.finding == nullptr) return RunAndReport(own, device, arguments);
    own.run(arguments);
  };
  kernel.can_be_captured = true;
  return kernel;
}

}  // namespace

void KernelList::Add(std::string op, std::string_view family, Types types,
                     ops::PrepareFunction prepare, Supports supports,
                     std::vector<std::string> encodings) const {
  const auto checked = [types, supports = std::move(supports)](const Signature& signature) {
    if (std::string refusal = RefusalOf(signature, types); !refusal.empty()) {
      return Support::Decline(std::move(refusal));
    }
    return supports ? supports(signature) : Support{};
  };
  ops::RegisterKernel({std::move(op), device_, StrCat(family, ".cuda"), checked,
                       std::bind_front(OnDevice, std::move(prepare)), 0, std::move(encodings)});
}

void RegisterKernels(rt::Device::Type device) {
  for (const auto add : {AddAttention, AddConv, AddElementwise, AddImages, AddIndexing, AddMatMul,
                         AddMovement, AddEncodedWeights, AddPools, AddPrograms, AddRecurrent,
                         AddReductions, AddRows, AddExperts, AddServing}) {
    add(KernelList(device));
  }
}

}  // namespace infini::cuda
