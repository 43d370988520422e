#include "capi/ops/adapter.h"

#include <algorithm>
#include <memory>
#include <optional>

namespace infini::capi {
namespace {

using Operands = std::vector<InfiniopDescriptor::Operand>;

// A later setting replaces an earlier one of its name.
std::vector<ops::Argument> ListArguments(const Operands& operands, const Settings& settings,
                                         const Settings& later = {}) {
  std::vector<ops::Argument> arguments;
  arguments.reserve(operands.size() + settings.size() + later.size());
  for (const InfiniopDescriptor::Operand& operand : operands) {
    if (operand.tensor) arguments.emplace_back(*operand.tensor).name = operand.name;
  }
  for (const Settings* list : {&settings, &later}) {
    for (const Setting& setting : *list) {
      const ops::Argument argument = setting.argument();
      std::erase_if(arguments, [&](const ops::Argument& old) { return old.name == argument.name; });
      arguments.push_back(argument);
    }
  }
  return arguments;
}

void DescribeOutputs(const InfiniopDescriptor& own, const Settings& later, Operands& operands) {
  const ops::PreparedCall probe(own.function, own.handle.config,
                                ListArguments(operands, own.settings, later));
  for (const ops::Result& result : probe.results()) {
    for (InfiniopDescriptor::Operand& operand : operands) {
      if (operand.use == TensorParameter::Use::kUndescribed && result.name == operand.name)
        operand.tensor = result.like;
    }
  }
}

void RunChecked(const InfiniopDescriptor& own, const Workspace* workspace,
                std::initializer_list<const void*> pointers, const Settings& later, void* stream) {
  if (workspace != nullptr && workspace->bytes < own.workspace_bytes) {
    Fail(Error::Kind::kWorkspace, "workspace_size is {}, but {} bytes are needed", workspace->bytes,
         own.workspace_bytes);
  }
  Operands operands = own.operands;
  if (!own.call) DescribeOutputs(own, later, operands);
  bool is_as_prepared = own.call && later.empty();
  for (size_t index = 0; index < operands.size(); ++index) {
    std::optional<ops::Tensor>& tensor = operands[index].tensor;
    if (operands[index].use == TensorParameter::Use::kList && pointers.begin()[index] == nullptr) {
      tensor.reset();
      is_as_prepared = false;
    }
    if (tensor) tensor->data() = const_cast<void*>(pointers.begin()[index]);
  }
  const std::vector<ops::Argument> arguments = ListArguments(operands, own.settings, later);
  const ops::PreparedCall call =
      is_as_prepared ? own.call.value()
                     : ops::PreparedCall(own.function, own.handle.config, arguments);
  ops::Handle handle;
  handle.set_stream(stream);
  // The run's settings may need more than the descriptor could tell.
  if (workspace != nullptr && workspace->bytes >= call.workspace_size_in_bytes()) {
    handle.set_workspace(workspace->memory);
    handle.set_workspace_size_in_bytes(workspace->bytes);
  }
  call.Run(handle, arguments);
}

}  // namespace

const InfiniopDescriptor& Checked(const char* op, const InfiniopDescriptor* descriptor) {
  if (Require(descriptor, "descriptor")->op != op) {
    Fail(Error::Kind::kArgument, "descriptor was created for {}, not for {}", descriptor->op, op);
  }
  return *descriptor;
}

ops::Argument Setting::argument() const {
  ops::Argument result;
  if (const auto* plain = std::get_if<ops::Argument>(&value_)) result = *plain;
  if (const auto* text = std::get_if<std::string>(&value_)) result = std::string_view(*text);
  if (const auto* list = std::get_if<ops::Sizes>(&value_); list != nullptr && !list->empty()) {
    result = *list;
  }
  result.name = name_;
  return result;
}

infiniStatus_t Create(const char* op, const char* function, infiniopHandle_t handle,
                      InfiniopDescriptor** descriptor,
                      std::initializer_list<TensorParameter> tensors,
                      const std::function<Settings()>& settings) {
  using enum TensorParameter::Use;
  return Guard([&] {
    *Require(descriptor, "descriptor") = nullptr;
    auto made = std::make_unique<InfiniopDescriptor>(InfiniopDescriptor{
        op, ops::FindFunctionForC(function), *Require(handle, "handle"), {}, settings()});
    for (const auto& [name, tensor, use, length] : tensors) {
      made->operands.push_back({name, std::nullopt, use});
      if (use == kList) {
        made->operands.back().tensor =
            ops::Tensor(nullptr, ops::Sizes{static_cast<int64_t>(length)}, rt::DataType::kInt32,
                        handle->device);
      }
      if (use == kRequired || tensor != nullptr)
        made->operands.back().tensor = handle->TensorOf(tensor, name);
    }
    const ops::PreparedCall call(made->function, handle->config,
                                 ListArguments(made->operands, made->settings));
    if (std::ranges::count(tensors, kUndescribed, &TensorParameter::use) == 0) {
      made->call = call;
      made->workspace_bytes = call.workspace_size_in_bytes();
    }
    *descriptor = made.release();
  });
}

infiniStatus_t GetWorkspaceSize(const char* op, const InfiniopDescriptor* descriptor,
                                size_t* size) {
  return Guard([&] { *Require(size, "size") = Checked(op, descriptor).workspace_bytes; });
}

infiniStatus_t Run(const char* op, const InfiniopDescriptor* descriptor, const Workspace* workspace,
                   std::initializer_list<const void*> pointers,
                   const std::function<Settings()>& settings, void* stream) {
  return Guard(
      [&] { RunChecked(Checked(op, descriptor), workspace, pointers, settings(), stream); });
}

infiniStatus_t Destroy(const char* op, InfiniopDescriptor* descriptor) {
  return Guard([&] { delete &Checked(op, descriptor); });
}

}  // namespace infini::capi

infiniStatus_t infiniopGetDescriptorDeviceType(const InfiniopDescriptor* descriptor,
                                               infiniDevice_t* device) {
  using infini::Require;
  return infini::capi::Guard([&] {
    *Require(device, "device") =
        infini::capi::ToC(Require(descriptor, "descriptor")->handle.device.type());
  });
}

infiniStatus_t infiniopGetDescriptorDeviceId(const InfiniopDescriptor* descriptor, int* id) {
  using infini::Require;
  return infini::capi::Guard(
      [&] { *Require(id, "id") = Require(descriptor, "descriptor")->handle.device.index(); });
}
