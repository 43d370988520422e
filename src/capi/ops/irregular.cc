// The operators whose C signatures the table cannot describe: they take a list of tensors, or
// allocate their result.
#include <cstdlib>
#include <memory>

#include "capi/ops/adapter.h"
#include "infini/rt/buffer.h"
#include "infini/rt/driver.h"

namespace infini::capi {
namespace {

using ops::Sizes;
using ops::Tensor;
using rt::DataType;
using enum TensorParameter::Use;

Settings NoSettings() { return {}; }

// Eager calls on a descriptor's device.
class Caller {
 public:
  Caller(const char* op, const InfiniopDescriptor* descriptor, void* stream)
      : own_(Checked(op, descriptor)),
        device_(own_.handle.device),
        driver_(rt::DriverFor(device_)) {
    handle_.set_stream(stream);
  }

  Tensor OperandAt(size_t index, const void* data) const {
    Tensor tensor = own_.operands[index].tensor.value();
    tensor.data() = const_cast<void*>(data);
    return tensor;
  }
  Tensor Dense(void* data, const Sizes& shape, DataType dtype) const {
    return {data, shape, dtype, device_, ops::Layout::Dense(shape).strides};
  }
  rt::Buffer Allocate(size_t bytes) const { return rt::Buffer(bytes, device_); }

  void Call(const char* function, const std::vector<ops::Argument>& arguments) const {
    ops::Invoke(ops::FindFunctionForC(function), handle_, own_.handle.config, arguments);
  }

  int64_t CountNonzero(const Tensor& tensor) const {
    const rt::Buffer number = Allocate(sizeof(int64_t));
    Call("count_nonzero", {tensor, Dense(number.data(), {}, DataType::kInt64)});
    int64_t count = 0;
    Download(&count, number);
    return count;
  }

  void Download(void* target, const rt::Buffer& source) const {
    if (source.size() > 0) {
      driver_->Copy(device_.index(), target, source.data(), source.size(),
                    rt::CopyKind::kDeviceToHost, handle_.stream());
    }
    Wait();
  }
  void Wait() const { driver_->Synchronize(device_.index(), handle_.stream()); }

  // Memory that infinirtFree releases.
  auto AllocateForCaller(size_t bytes) const {
    const auto release = [this](void* memory) { driver_->Free(device_.index(), memory); };
    return std::unique_ptr<void, decltype(release)>(
        driver_->Allocate(device_.index(), std::max<size_t>(bytes, 1)), release);
  }

 private:
  const InfiniopDescriptor& own_;
  rt::Device device_;
  std::shared_ptr<rt::Driver> driver_;
  ops::Handle handle_;
};

}  // namespace
}  // namespace infini::capi

using namespace infini;
using namespace infini::capi;

#define INFINI_SIZE_AND_DESTROY(Op)                                                             \
  infiniStatus_t infiniopGet##Op##WorkspaceSize(InfiniopDescriptor* descriptor, size_t* size) { \
    return GetWorkspaceSize(#Op, descriptor, size);                                             \
  }                                                                                             \
  infiniStatus_t infiniopDestroy##Op##Descriptor(InfiniopDescriptor* descriptor) {              \
    return Destroy(#Op, descriptor);                                                            \
  }

INFINI_SIZE_AND_DESTROY(Argwhere)
INFINI_SIZE_AND_DESTROY(BlockDiag)
INFINI_SIZE_AND_DESTROY(MaskedSelect)

infiniStatus_t infiniopCreateArgwhereDescriptor(infiniopHandle_t handle,
                                                InfiniopDescriptor** descriptor,
                                                infiniopTensorDescriptor_t input) {
  return Create("Argwhere", "count_nonzero", handle, descriptor,
                {{"input", input, kRequired}, {"out", nullptr, kUndescribed}}, NoSettings);
}

infiniStatus_t infiniopArgwhere(InfiniopDescriptor* descriptor, void* /*workspace*/,
                                size_t /*workspace_size*/, void** output, size_t* count,
                                const void* input, void* stream) {
  return Guard([&] {
    *Require(output, "output") = nullptr;
    *Require(count, "count") = 0;
    const Caller caller("Argwhere", descriptor, stream);
    const Tensor tensor = caller.OperandAt(0, input);
    const int64_t found = caller.CountNonzero(tensor);
    const auto rank = static_cast<int64_t>(tensor.ndim());
    const rt::Buffer indices = caller.Allocate(ops::ByteSize(found * rank, DataType::kInt64));
    caller.Call("nonzero",
                {tensor, found, caller.Dense(indices.data(), {found, rank}, DataType::kInt64).T()});
    std::unique_ptr<void, void (*)(void*)> result(std::malloc(indices.size() + 1), std::free);
    if (result == nullptr) throw std::bad_alloc();
    caller.Download(result.get(), indices);
    *output = result.release();
    *count = found;
  });
}

infiniStatus_t infiniopCreateMaskedSelectDescriptor(infiniopHandle_t handle,
                                                    InfiniopDescriptor** descriptor,
                                                    infiniopTensorDescriptor_t input,
                                                    infiniopTensorDescriptor_t mask) {
  return Create(
      "MaskedSelect", "masked_select", handle, descriptor,
      {{"input", input, kRequired}, {"mask", mask, kRequired}, {"out", nullptr, kUndescribed}},
      NoSettings);
}

infiniStatus_t infiniopMaskedSelect(InfiniopDescriptor* descriptor, void* /*workspace*/,
                                    size_t /*workspace_size*/, const void* input, const bool* mask,
                                    void** output, size_t* count, void* stream) {
  return Guard([&] {
    *Require(output, "output") = nullptr;
    *Require(count, "count") = 0;
    const Caller caller("MaskedSelect", descriptor, stream);
    const Tensor tensor = caller.OperandAt(0, input);
    const Tensor flags = caller.OperandAt(1, mask);
    const int64_t found = caller.CountNonzero(flags);
    auto result = caller.AllocateForCaller(ops::ByteSize(found, tensor.dtype()));
    caller.Call("masked_select",
                {tensor, flags, found, caller.Dense(result.get(), {found}, tensor.dtype())});
    caller.Wait();
    *output = result.release();
    *count = found;
  });
}

infiniStatus_t infiniopCreateBlockDiagDescriptor(infiniopHandle_t handle,
                                                 InfiniopDescriptor** descriptor,
                                                 infiniopTensorDescriptor_t out,
                                                 infiniopTensorDescriptor_t* inputs, size_t count) {
  return Guard([&] {
    *Require(descriptor, "descriptor") = nullptr;
    auto made = std::make_unique<InfiniopDescriptor>(InfiniopDescriptor{
        "BlockDiag", ops::FindFunctionForC("block_diag"), *Require(handle, "handle"), {}, {}});
    std::vector<Tensor> blocks;
    for (size_t index = 0; index < count; ++index) {
      blocks.push_back(handle->TensorOf(Require(inputs, "inputs")[index], "an input"));
      made->operands.push_back({"inputs", blocks.back(), kRequired});
    }
    const Tensor whole = handle->TensorOf(out, "out");
    made->operands.push_back({"out", whole, kRequired});
    made->call.emplace(made->function, handle->config, std::vector<ops::Argument>{blocks, whole});
    *descriptor = made.release();
  });
}

infiniStatus_t infiniopBlockDiag(InfiniopDescriptor* descriptor, void* /*workspace*/,
                                 size_t /*workspace_size*/, void* out, const void** inputs,
                                 void* stream) {
  return Guard([&] {
    const Caller caller("BlockDiag", descriptor, stream);
    std::vector<Tensor> blocks;
    for (size_t index = 0; index + 1 < descriptor->operands.size(); ++index) {
      blocks.push_back(caller.OperandAt(index, Require(inputs, "inputs")[index]));
    }
    caller.Call("block_diag", {blocks, caller.OperandAt(blocks.size(), out)});
  });
}
