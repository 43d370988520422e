#include "capi/ops/descriptors.h"

#include <utility>

#include "infini/ops/cpu.h"

namespace {

namespace ops = infini::ops;
using infini::Error;
using infini::Fail;
using infini::Require;
using infini::capi::FromC;
using infini::capi::Guard;

}  // namespace

ops::Tensor InfiniopHandle::TensorOf(infiniopTensorDescriptor_t descriptor,
                                     const char* name) const {
  const ops::Tensor& tensor = Require(descriptor, name)->tensor;
  return {nullptr, tensor.shape(), tensor.dtype(), device, tensor.strides()};
}

const char* infiniopGetLastError() { return infini::LastFailure().message.data(); }

infiniStatus_t infiniopCreateHandle(infiniopHandle_t* handle) {
  return Guard([&] {
    *Require(handle, "handle") = nullptr;
    infini::rt::DriverFor(infini::rt::CurrentDevice());
    *handle = new InfiniopHandle{infini::rt::CurrentDevice(), {}};
  });
}

infiniStatus_t infiniopDestroyHandle(infiniopHandle_t handle) {
  return Guard([&] { delete Require(handle, "handle"); });
}

infiniStatus_t infiniopSetThreadCount(infiniopHandle_t handle, int count) {
  return Guard([&] {
    if (count < 0 || count > ops::kMaxThreads) {
      Fail(Error::Kind::kArgument, "count is {}; use 0 to {}", count, ops::kMaxThreads);
    }
    Require(handle, "handle")->config.set_thread_count(count);
  });
}

infiniStatus_t infiniopCreateTensorDescriptor(infiniopTensorDescriptor_t* descriptor, size_t ndim,
                                              const size_t* shape, const ptrdiff_t* strides,
                                              infiniDtype_t dtype) {
  return Guard([&] {
    *Require(descriptor, "descriptor") = nullptr;
    if (ndim > ops::kMaxRank) {
      Fail(Error::Kind::kShape, "ndim is {}, but may be at most {}", ndim, ops::kMaxRank);
    }
    if (ndim > 0) Require(shape, "shape");
    ops::Tensor tensor(nullptr, ops::Tensor::Shape(shape, shape + ndim), FromC(dtype));
    if (strides != nullptr) {
      tensor = {nullptr, tensor.shape(), tensor.dtype(), {}, infini::rt::ListView(strides, ndim)};
    }
    *descriptor = new InfiniopTensorDescriptor{std::move(tensor)};
  });
}

infiniStatus_t infiniopDestroyTensorDescriptor(infiniopTensorDescriptor_t descriptor) {
  return Guard([&] { delete Require(descriptor, "descriptor"); });
}
