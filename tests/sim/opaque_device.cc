#include "sim/opaque_device.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

namespace infini::test {
namespace {

rt::Buffer PackByColumns(const ops::Tensor& b) {
  const ops::Tensor transposed(const_cast<void*>(b.data()), {b.size(1), b.size(0)}, b.dtype(), {},
                               {b.stride(1), b.stride(0)});
  return ops::Array::CopyOf(transposed).storage;
}

ops::PreparedKernel PrepareMatMul(const ops::Problem& problem) {
  const int64_t depth = problem.input(1).shape()[0];
  const int64_t columns = problem.input(1).shape()[1];
  const bool is_packed = problem.input(1).packed;
  return {[=, count = problem.output().layout.count()](const ops::Arguments& arguments) {
    for (int64_t index = 0; index < count; ++index) {
      const float* row = arguments.input<float>(0) + index / columns * depth;
      const int64_t column = index % columns;
      float sum = 0;
      for (int64_t k = 0; k < depth; ++k) {
        sum += row[k] *
               arguments.input<float>(1)[is_packed ? column * depth + k : k * columns + column];
      }
      arguments.output<float>()[index] = sum;
    }
  }};
}

}  // namespace

std::shared_ptr<OpaqueDevice> OpaqueDevice::Install(rt::Device::Type type) {
  auto device = std::make_shared<OpaqueDevice>();
  device->type_ = type;
  rt::RegisterDriver(type, device);
  return device;
}

void OpaqueDevice::AddKernel(const std::string& op, const ops::Support& support) {
  ops::RegisterKernel({op, type_, "opaque", [support](const ops::Signature&) { return support; },
                       [this, &definition = ops::FindOperator(op)](const ops::Problem& problem) {
                         return OnDevice(problem, definition.reference(problem));
                       }});
}

void OpaqueDevice::AddPackedMatMul() {
  const auto supports = [this](const ops::Signature& signature) -> ops::Support {
    const std::optional<ops::Dims>& b = signature.inputs[1].value().shape;
    if (!b || b->size() != 2) return ops::Support::Decline("needs a matrix as b");
    if (signature.inputs[2] || signature.inputs[3] ||
        !signature.attributes.GetString("activation").empty() ||
        signature.attributes.GetFloat("alpha") != 1) {
      return ops::Support::Decline("has no epilogue");
    }
    const auto pack = [this](const ops::Tensor& tensor) {
      ++counts.packs;
      return PackByColumns(tensor);
    };
    return {
        {ops::Access::kDense, ops::Access::kDense}, {ops::Access::kDense}, {{1, "columns", pack}}};
  };
  ops::RegisterKernel({"matmul", type_, "opaque", supports, [this](const ops::Problem& problem) {
                         return OnDevice(problem, PrepareMatMul(problem));
                       }});
}

ops::PreparedKernel OpaqueDevice::OnDevice(const ops::Problem& problem,
                                           ops::PreparedKernel kernel) {
  ++counts.prepares;
  const size_t workspace_bytes = kernel.workspace_bytes;
  const auto launch = [this, kernel = std::move(kernel), input_count = problem.inputs.size(),
                       output_count = problem.outputs.size()](const ops::Arguments& arguments) {
    ++counts.launches;
    std::vector<const void*> inputs(arguments.inputs, arguments.inputs + input_count);
    std::vector<void*> outputs(arguments.outputs, arguments.outputs + output_count);
    auto work = [this, kernel, inputs, outputs, workspace = arguments.workspace]() mutable {
      const auto behind = [this](const void* pointer) { return Behind(pointer); };
      std::ranges::transform(inputs, inputs.begin(), behind);
      std::ranges::transform(outputs, outputs.begin(), behind);
      kernel.run(
          {inputs.data(), outputs.data(), Behind(workspace, kernel.workspace_bytes), nullptr});
    };
    queues_[arguments.stream].emplace_back(work);
  };
  return {launch, workspace_bytes};
}

void* OpaqueDevice::Allocate(int /*device_index*/, size_t bytes) {
  if (is_out_of_memory) throw Error("the test device is out of memory", Error::Kind::kOutOfMemory);
  void* address = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const rt::Buffer& block = blocks_[static_cast<std::byte*>(address)] = rt::Buffer(bytes);
  std::memset(block.data(), 0xff, bytes);
  return address;
}

void OpaqueDevice::Free(int /*device_index*/, void* pointer) noexcept {
  freed_.push_back(pointer);
  ReleaseIfIdle();
}

void OpaqueDevice::ReleaseIfIdle() {
  if (!std::ranges::all_of(queues_, [](const auto& queue) { return queue.second.empty(); })) return;
  for (void* pointer : std::exchange(freed_, {})) {
    munmap(pointer, blocks_.extract(static_cast<std::byte*>(pointer)).mapped().size());
  }
}

size_t OpaqueDevice::live_bytes() const {
  size_t bytes = 0;
  for (const auto& [address, block] : blocks_) {
    bytes += block.size();
  }
  return bytes;
}

std::byte* OpaqueDevice::Behind(const void* pointer, size_t bytes) {
  if (pointer == nullptr) return nullptr;
  const auto* address = static_cast<const std::byte*>(pointer);
  if (const auto next = blocks_.upper_bound(address); next != blocks_.begin()) {
    const auto& [start, block] = *std::prev(next);
    if (address + bytes <= start + block.size()) return block.data() + (address - start);
  }
  throw std::logic_error("not a pointer into the test device's memory");
}

void OpaqueDevice::Synchronize(int /*device_index*/, void* stream) {
  for (const std::function<void()>& work : std::exchange(queues_[stream], {})) {
    work();
  }
  ReleaseIfIdle();
}

void OpaqueDevice::Copy(int /*device_index*/, void* destination, const void* source, size_t bytes,
                        rt::CopyKind kind, void* stream) {
  const bool is_upload = kind == rt::CopyKind::kHostToDevice;
  ++(is_upload ? counts.uploads : counts.downloads);
  queues_[stream].emplace_back([this, is_upload, destination, source, bytes] {
    std::memcpy(is_upload ? Behind(destination, bytes) : destination,
                is_upload ? source : Behind(source, bytes), bytes);
  });
}

}  // namespace infini::test
