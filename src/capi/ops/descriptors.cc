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

std::vector<ops::Argument> ListArguments(const std::vector<ops::Tensor>& inputs,
                                         ops::ArgumentList settings, const ops::Tensor& output) {
  std::vector<ops::Argument> arguments;
  arguments.reserve(inputs.size() + settings.size() + 1);
  arguments.insert(arguments.end(), inputs.begin(), inputs.end());
  arguments.insert(arguments.end(), settings.begin(), settings.end());
  arguments.emplace_back(output);
  return arguments;
}

}  // namespace

ops::Tensor InfiniopHandle::TensorOf(infiniopTensorDescriptor_t descriptor,
                                     const char* name) const {
  const ops::Tensor& tensor = Require(descriptor, name)->tensor;
  return {nullptr, tensor.shape(), tensor.dtype(), device, tensor.strides()};
}

InfiniopDescriptor::InfiniopDescriptor(const InfiniopHandle& handle, const ops::Function& function,
                                       std::vector<ops::Tensor> inputs,
                                       std::vector<ops::Argument> settings, ops::Tensor output)
    : function(function),
      device(handle.device),
      inputs(std::move(inputs)),
      settings(std::move(settings)),
      output(std::move(output)),
      call(function, handle.config, ListArguments(this->inputs, this->settings, this->output)) {}

void InfiniopDescriptor::Run(const ops::Handle& handle, void* output_data,
                             std::initializer_list<const void*> input_data,
                             Settings new_settings) const {
  std::vector<ops::Tensor> bound_inputs = inputs;
  for (size_t index = 0; index < inputs.size(); ++index) {
    bound_inputs[index].data() = const_cast<void*>(input_data.begin()[index]);
  }
  ops::Tensor bound_output = output;
  bound_output.data() = output_data;
  call.Run(handle, ListArguments(bound_inputs, new_settings.empty() ? settings : new_settings,
                                 bound_output));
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

infiniStatus_t infiniopGetDescriptorDeviceType(const InfiniopDescriptor* descriptor,
                                               infiniDevice_t* device) {
  return Guard([&] {
    *Require(device, "device") =
        infini::capi::ToC(Require(descriptor, "descriptor")->device.type());
  });
}

infiniStatus_t infiniopGetDescriptorDeviceId(const InfiniopDescriptor* descriptor, int* id) {
  return Guard([&] { *Require(id, "id") = Require(descriptor, "descriptor")->device.index(); });
}
