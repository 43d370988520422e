// The functions of infinirt.h.
#include <algorithm>
#include <cstdio>

#include "base/device_table.h"
#include "capi/boundary.h"
#include "infini/rt/runtime.h"
#include "infinirt.h"

namespace {

namespace rt = infini::rt;
namespace runtime = infini::rt::runtime;
using infini::Require;
using infini::capi::Guard;
using infini::capi::Refuse;

infiniStatus_t StatusFor(runtime::Error code) {
  return code == runtime::kSuccess ? INFINI_STATUS_SUCCESS : infini::capi::FailureStatus();
}

}  // namespace

const char* infinirtGetLastError() { return runtime::GetLastErrorMessage(); }
int infinirtGetLastVendorError() { return runtime::GetLastVendorError(); }

infiniStatus_t infinirtInit() { return INFINI_STATUS_SUCCESS; }

infiniStatus_t infinirtGetAllDeviceCount(int* counts) {
  return Guard([&] {
    std::fill_n(Require(counts, "counts"), INFINI_DEVICE_TYPE_COUNT, 0);
    for (const rt::DeviceStatus& status : rt::ListDevices()) {
      const infini::DeviceRow& row = infini::kDevices[static_cast<size_t>(status.type)];
      if (row.c_number) counts[*row.c_number] = status.count;
    }
  });
}

infiniStatus_t infinirtGetDeviceCount(infiniDevice_t device, int* count) {
  return Guard([&] { *Require(count, "count") = rt::StatusOf(infini::capi::FromC(device)).count; });
}

infiniStatus_t infinirtGetMemInfo(infiniDevice_t device, int id, size_t* free, size_t* total) {
  return Guard([&] {
    const std::shared_ptr<rt::Driver> driver = rt::DriverFor({infini::capi::FromC(device), id});
    const rt::MemoryInfo info = driver->QueryMemory(id);
    *Require(free, "free") = info.free_bytes;
    *Require(total, "total") = info.total_bytes;
  });
}

infiniStatus_t infinirtGetDeviceResourceSnapshot(infiniDevice_t device, int id,
                                                 infinirtDeviceResourceSnapshot_t* snapshot) {
  return Guard([&] {
    const rt::MemoryInfo info = rt::DriverFor({infini::capi::FromC(device), id})->QueryMemory(id);
    *Require(snapshot, "snapshot") = {};
    snapshot->device_type = device;
    snapshot->device_id = id;
    snapshot->valid_fields = INFINIRT_RESOURCE_FIELD_MEMORY_CAPACITY;
    snapshot->free_bytes = info.free_bytes;
    snapshot->total_bytes = info.total_bytes;
    snapshot->used_bytes = info.total_bytes - info.free_bytes;
  });
}

infiniStatus_t infinirtSetDevice(infiniDevice_t device, int id) {
  rt::Device::Type type{};
  infiniStatus_t status = Guard([&] { type = infini::capi::FromC(device); });
  if (status == INFINI_STATUS_SUCCESS) status = StatusFor(runtime::Backend(type).SetDevice(id));
  if (status == INFINI_STATUS_SUCCESS) rt::set_runtime_device_type(type);
  return status;
}

infiniStatus_t infinirtGetDevice(infiniDevice_t* device, int* id) {
  return Guard([&] {
    if (device != nullptr) *device = infini::capi::ToC(rt::CurrentDevice().type());
    if (id != nullptr) *id = rt::CurrentDevice().index();
  });
}

infiniStatus_t infinirtDeviceSynchronize() { return StatusFor(runtime::DeviceSynchronize()); }

infiniStatus_t infinirtMalloc(void** pointer, size_t bytes) {
  return StatusFor(runtime::Malloc(pointer, bytes));
}

infiniStatus_t infinirtMallocHost(void** pointer, size_t bytes) {
  return StatusFor(runtime::MallocHost(pointer, bytes));
}

infiniStatus_t infinirtMallocAsync(void** pointer, size_t bytes, infinirtStream_t stream) {
  return StatusFor(runtime::MallocAsync(pointer, bytes, stream));
}

infiniStatus_t infinirtFree(void* pointer) { return StatusFor(runtime::Free(pointer)); }

infiniStatus_t infinirtFreeHost(void* pointer) { return StatusFor(runtime::FreeHost(pointer)); }

infiniStatus_t infinirtFreeAsync(void* pointer, infinirtStream_t stream) {
  return StatusFor(runtime::FreeAsync(pointer, stream));
}

infiniStatus_t infinirtMemcpy(void* destination, const void* source, size_t bytes,
                              infinirtMemcpyKind_t kind) {
  return StatusFor(runtime::Memcpy(destination, source, bytes, kind));
}

infiniStatus_t infinirtMemcpyAsync(void* destination, const void* source, size_t bytes,
                                   infinirtMemcpyKind_t kind, infinirtStream_t stream) {
  return StatusFor(runtime::MemcpyAsync(destination, source, bytes, kind, stream));
}

infiniStatus_t infinirtMemset(void* destination, int value, size_t bytes) {
  return StatusFor(runtime::Memset(destination, value, bytes));
}

infiniStatus_t infinirtMemsetAsync(void* destination, int value, size_t bytes,
                                   infinirtStream_t stream) {
  return StatusFor(runtime::MemsetAsync(destination, value, bytes, stream));
}

infiniStatus_t infinirtStreamCreate(infinirtStream_t* stream) {
  return StatusFor(runtime::StreamCreate(stream));
}

infiniStatus_t infinirtStreamDestroy(infinirtStream_t stream) {
  return StatusFor(runtime::StreamDestroy(stream));
}

infiniStatus_t infinirtStreamSynchronize(infinirtStream_t stream) {
  return StatusFor(runtime::StreamSynchronize(stream));
}

infiniStatus_t infinirtStreamWaitEvent(infinirtStream_t stream, infinirtEvent_t event) {
  return StatusFor(runtime::StreamWaitEvent(stream, event, 0));
}

infiniStatus_t infinirtEventCreate(infinirtEvent_t* event) {
  return StatusFor(runtime::EventCreate(event));
}

infiniStatus_t infinirtEventCreateWithFlags(infinirtEvent_t* event, uint32_t flags) {
  // The two flags have each other's numbers in C++.
  const unsigned swapped =
      (flags & ~3U) |
      ((flags & INFINIRT_EVENT_DISABLE_TIMING) != 0 ? runtime::kEventDisableTiming : 0) |
      ((flags & INFINIRT_EVENT_BLOCKING_SYNC) != 0 ? runtime::kEventBlockingSync : 0);
  return StatusFor(runtime::EventCreateWithFlags(event, swapped));
}

infiniStatus_t infinirtEventRecord(infinirtEvent_t event, infinirtStream_t stream) {
  return StatusFor(runtime::EventRecord(event, stream));
}

infiniStatus_t infinirtEventQuery(infinirtEvent_t event, infinirtEventStatus_t* status) {
  if (status == nullptr)
    return Refuse(infini::Error::Kind::kNullPointer, "status is a null pointer");
  const runtime::Error code = runtime::EventQuery(event);
  *status = code == runtime::kSuccess ? INFINIRT_EVENT_COMPLETE : INFINIRT_EVENT_NOT_READY;
  return code == runtime::kErrorNotReady ? INFINI_STATUS_SUCCESS : StatusFor(code);
}

infiniStatus_t infinirtEventSynchronize(infinirtEvent_t event) {
  return StatusFor(runtime::EventSynchronize(event));
}

infiniStatus_t infinirtEventDestroy(infinirtEvent_t event) {
  return StatusFor(runtime::EventDestroy(event));
}

infiniStatus_t infinirtEventElapsedTime(float* milliseconds, infinirtEvent_t start,
                                        infinirtEvent_t end) {
  return StatusFor(runtime::EventElapsedTime(milliseconds, start, end));
}

infiniStatus_t infinirtStreamBeginCapture(infinirtStream_t stream,
                                          infinirtStreamCaptureMode_t mode) {
  return StatusFor(
      runtime::StreamBeginCapture(stream, static_cast<runtime::StreamCaptureMode>(mode)));
}

infiniStatus_t infinirtStreamEndCapture(infinirtStream_t stream, infinirtGraph_t* graph) {
  return StatusFor(runtime::StreamEndCapture(stream, graph));
}

infiniStatus_t infinirtGraphDestroy(infinirtGraph_t graph) {
  return StatusFor(runtime::GraphDestroy(graph));
}

infiniStatus_t infinirtGraphInstantiate(infinirtGraphExec_t* executable, infinirtGraph_t graph,
                                        infinirtGraphNode_t* node, char* log, size_t log_size) {
  const infiniStatus_t status = StatusFor(runtime::GraphInstantiate(executable, graph));
  if (node != nullptr) *node = nullptr;
  if (log != nullptr)
    std::snprintf(log, log_size, "%s",
                  status == INFINI_STATUS_SUCCESS ? "" : infinirtGetLastError());
  return status;
}

infiniStatus_t infinirtGraphExecDestroy(infinirtGraphExec_t executable) {
  return StatusFor(runtime::GraphExecDestroy(executable));
}

infiniStatus_t infinirtGraphLaunch(infinirtGraphExec_t executable, infinirtStream_t stream) {
  return StatusFor(runtime::GraphLaunch(executable, stream));
}

infiniStatus_t infinirtGraphLuanch(infinirtGraphExec_t executable, infinirtStream_t stream) {
  return infinirtGraphLaunch(executable, stream);
}
