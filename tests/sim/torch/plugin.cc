// A vendor's plug-in for PyTorch: the device "npu", on the simulated Ascend SDK. It computes on the
// CPU, but its memory is the device's, and its writes are queued on a stream of its own.
#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <ATen/native/CPUFallback.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include <vector>

#include "infini/rt.h"

namespace {

namespace rt = infini::rt;
using at::Tensor;

constexpr c10::DeviceType kNpu = c10::DeviceType::PrivateUse1;
c10::Device OnlyDevice() { return {kNpu, 0}; }

struct Queue {
  std::shared_ptr<rt::Driver> driver = rt::DriverFor(rt::Device::Type::kAscend);
  void* stream = driver->CreateStream(0);
  std::vector<Tensor> being_uploaded;

  static Queue& Get() {
    static Queue& queue = *new Queue;
    return queue;
  }

  void Wait() {
    driver->Synchronize(0, stream);
    being_uploaded.clear();
  }
};

struct Guard final : c10::impl::NoOpDeviceGuardImpl<kNpu> {
  c10::Stream getStream(c10::Device) const noexcept override {
    return c10::Stream(c10::Stream::DEFAULT, OnlyDevice());
  }
  void synchronizeStream(const c10::Stream&) const override { Queue::Get().Wait(); }
};

struct Allocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    auto* buffer = new rt::Buffer(bytes, rt::Device::Type::kAscend);
    return {buffer->data(), buffer, [](void* owned) { delete static_cast<rt::Buffer*>(owned); },
            OnlyDevice()};
  }
  void copy_data(void*, const void*, size_t) const override {
    TORCH_CHECK(false, "it is not used");
  }
} allocator;

// The bytes from the tensor's first element to its last, and a view of them like the tensor.
std::pair<Tensor, Tensor> Download(const Tensor& tensor) {
  const Tensor view = at::empty_strided(tensor.sizes(), tensor.strides(), tensor.scalar_type());
  const Tensor bytes = at::empty({0}, at::kByte).set_(view.storage());
  if (tensor.numel() > 0) {
    Queue& queue = Queue::Get();
    queue.driver->Copy(0, bytes.data_ptr(), tensor.data_ptr(), bytes.numel(),
                       rt::CopyKind::kDeviceToHost, queue.stream);
    queue.Wait();
  }
  return {bytes, view};
}

Tensor CopyFrom(const Tensor& source, const Tensor& target, bool /*non_blocking*/) {
  const Tensor values = source.is_cpu() ? source : Download(source).second;
  if (target.is_cpu()) return target.copy_(values);
  const auto [bytes, view] = Download(target);
  view.copy_(values);
  if (target.numel() > 0) {
    Queue& queue = Queue::Get();
    queue.being_uploaded.push_back(bytes);
    queue.driver->Copy(0, target.data_ptr(), bytes.data_ptr(), bytes.numel(),
                       rt::CopyKind::kHostToDevice, queue.stream);
  }
  return target;
}

Tensor CopyAndResize(const Tensor& source, const Tensor& target) {
  if (target.sizes() != source.sizes())
    target.set_data(at::empty(source.sizes(), target.options()));
  return CopyFrom(source, target, false);
}

Tensor Empty(at::IntArrayRef shape, std::optional<at::ScalarType> dtype, std::optional<at::Layout>,
             std::optional<at::Device>, std::optional<bool>,
             std::optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(shape, &allocator,
                                   c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                   c10::dtype_or_default(dtype), format);
}

Tensor EmptyStrided(at::IntArrayRef shape, at::IntArrayRef strides,
                    std::optional<at::ScalarType> dtype, std::optional<at::Layout>,
                    std::optional<at::Device>, std::optional<bool>) {
  return at::detail::empty_strided_generic(shape, strides, &allocator,
                                           c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                           c10::dtype_or_default(dtype));
}

Tensor Convolution(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& /*bias*/,
                   at::IntArrayRef strides, at::IntArrayRef padding, at::IntArrayRef dilations,
                   bool transposed, at::IntArrayRef output_padding, int64_t groups) {
  return at::convolution(input.cpu(), weight.cpu(), {}, strides, padding, dilations, transposed,
                         output_padding, groups)
      .to(OnlyDevice());
}

void OnCpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  at::native::cpu_fallback(op, stack);
}

}  // namespace

C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  c10::register_privateuse1_backend("npu");
  c10::SetAllocator(kNpu, &allocator);
  library.impl("empty.memory_format", Empty);
  library.impl("empty_strided", EmptyStrided);
  library.impl("_copy_from", CopyFrom);
  library.impl("_copy_from_and_resize", CopyAndResize);
  library.impl("convolution_overrideable", Convolution);
  library.impl("native_layer_norm", torch::CppFunction::makeFromBoxedFunction<OnCpu>());
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("_reshape_alias", at::native::_reshape_alias);
  library.impl("unfold", at::native::unfold);
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<OnCpu>());
}
