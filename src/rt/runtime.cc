// Checks the runtime's arguments, settles the cases that libraries differ on, and asks a driver.
#include "infini/rt/runtime.h"

#include <array>
#include <cstring>

#include "base/last_failure.h"
#include "rt/built_in.h"

namespace infini::rt {
namespace {

constexpr Device::Type kStartingType = StartingType();
thread_local Device::Type selected_type = kStartingType;
thread_local std::array<int, kDevices.size()> selected_indices = {};

Device SelectedDevice(Device::Type type) {
  const auto number = static_cast<size_t>(type);
  return {type, number < selected_indices.size() ? selected_indices[number] : 0};
}

runtime::Error FailureCode() {
  switch (LastFailure().kind) {
    case Error::Kind::kArgument:
    case Error::Kind::kNullPointer: return runtime::kErrorInvalidValue;
    case Error::Kind::kOutOfMemory: return runtime::kErrorMemoryAllocation;
    case Error::Kind::kDeviceNotFound:
    case Error::Kind::kDeviceNotSupported: return runtime::kErrorNoDevice;
    case Error::Kind::kNotSupported: return runtime::kErrorNotSupported;
    default: return runtime::kErrorUnknown;
  }
}

template <typename Work>
runtime::Error CodeOf(const Work& work) noexcept {
  return Succeeds(work) ? runtime::kSuccess : FailureCode();
}

// Calls work(driver, index) for the thread's device of that type.
template <typename Work>
runtime::Error OnDevice(Device::Type type, const Work& work) noexcept {
  const Device device = SelectedDevice(type);
  return CodeOf([&] { work(*DriverFor(device), device.index()); });
}

template <typename Work>
runtime::Error OnDevice(Device::Type type, Capability needed, const Work& work) noexcept {
  return OnDevice(type, [&](Driver& driver, int index) {
    if (!driver.Has(needed)) driver.RefuseCapability(needed);
    work(driver, index);
  });
}

// A result is null if its call fails.
void Clear(void** result) {
  if (result != nullptr) *result = nullptr;
}

// A null `stream` asks for a blocking copy.
void CopyBytes(Driver& driver, int index, void* to, const void* from, size_t bytes,
               runtime::MemcpyKind kind, const runtime::Stream* stream) {
  if (kind < runtime::kMemcpyHostToHost || kind > runtime::kMemcpyDeviceToDevice) {
    Fail(Error::Kind::kArgument, "kind {} is no kind of copy", kind);
  }
  if (bytes == 0) return;
  Require(to, "the destination");
  Require(from, "the source");
  // Most libraries cannot queue a copy within the host, so it is done here, in its turn.
  if (kind == runtime::kMemcpyHostToHost) {
    stream != nullptr ? driver.Synchronize(index, *stream) : driver.SynchronizeDevice(index);
    std::memmove(to, from, bytes);
    return;
  }
  constexpr std::array kKinds = {CopyKind::kHostToDevice, CopyKind::kDeviceToHost,
                                 CopyKind::kDeviceToDevice};
  const CopyKind direction = kKinds[kind - runtime::kMemcpyHostToDevice];
  if (stream == nullptr) return driver.CopyNow(index, to, from, bytes, direction);
  driver.Copy(index, to, from, bytes, direction, *stream);
}

}  // namespace

void set_runtime_device_type(Device::Type type) { selected_type = type; }
Device::Type runtime_device_type() { return selected_type; }
Device CurrentDevice() { return SelectedDevice(selected_type); }

namespace runtime {

const char* GetLastErrorMessage() { return LastFailure().message.data(); }
int GetLastVendorError() { return LastFailure().vendor_code; }

Error Backend::SetDevice(int index) const noexcept {
  return CodeOf([&] {
    DriverFor({type_, index})->Select(index);
    selected_indices[static_cast<size_t>(type_)] = index;
  });
}

Error Backend::GetDevice(int* index) const noexcept {
  return OnDevice(type_, [&](Driver&, int current) { *Require(index, "index") = current; });
}

Error Backend::GetDeviceCount(int* count) const noexcept {
  return CodeOf([&] {
    *Require(count, "count") = 0;
    *count = DriverFor(type_)->DeviceCount();
  });
}

Error Backend::DeviceSynchronize() const noexcept {
  return OnDevice(type_, [&](Driver& driver, int index) { driver.SynchronizeDevice(index); });
}

Error Backend::Malloc(void** pointer, size_t bytes) const noexcept {
  Clear(pointer);
  return OnDevice(type_, [&](Driver& driver, int index) {
    Require(pointer, "pointer");
    if (bytes > 0) *pointer = driver.Allocate(index, bytes);
  });
}

Error Backend::MallocHost(void** pointer, size_t bytes) const noexcept {
  Clear(pointer);
  return OnDevice(type_, Capability::kPinnedMemory, [&](Driver& driver, int index) {
    Require(pointer, "pointer");
    if (bytes > 0) *pointer = driver.AllocatePinned(index, bytes);
  });
}

Error Backend::MallocAsync(void** pointer, size_t bytes, Stream stream) const noexcept {
  Clear(pointer);
  return OnDevice(type_, Capability::kAsyncAllocation, [&](Driver& driver, int index) {
    Require(pointer, "pointer");
    if (bytes > 0) *pointer = driver.AllocateOnStream(index, bytes, stream);
  });
}

Error Backend::Free(void* pointer) const noexcept {
  return OnDevice(type_, [&](Driver& driver, int index) {
    if (pointer != nullptr) driver.Free(index, pointer);
  });
}

Error Backend::FreeHost(void* pointer) const noexcept {
  return OnDevice(type_, Capability::kPinnedMemory, [&](Driver& driver, int index) {
    if (pointer != nullptr) driver.FreePinned(index, pointer);
  });
}

Error Backend::FreeAsync(void* pointer, Stream stream) const noexcept {
  return OnDevice(type_, Capability::kAsyncAllocation, [&](Driver& driver, int index) {
    if (pointer != nullptr) driver.FreeOnStream(index, pointer, stream);
  });
}

Error Backend::MemGetInfo(size_t* free, size_t* total) const noexcept {
  return OnDevice(type_, Capability::kMemoryInfo, [&](Driver& driver, int index) {
    const MemoryInfo info = driver.QueryMemory(index);
    *Require(free, "free") = info.free_bytes;
    *Require(total, "total") = info.total_bytes;
  });
}

Error Backend::Memcpy(void* to, const void* from, size_t bytes, MemcpyKind kind) const noexcept {
  return OnDevice(type_, [&](Driver& driver, int index) {
    CopyBytes(driver, index, to, from, bytes, kind, nullptr);
  });
}

Error Backend::MemcpyAsync(void* to, const void* from, size_t bytes, MemcpyKind kind,
                           Stream stream) const noexcept {
  return OnDevice(type_, [&](Driver& driver, int index) {
    CopyBytes(driver, index, to, from, bytes, kind, &stream);
  });
}

Error Backend::Memset(void* to, int value, size_t bytes) const noexcept {
  return OnDevice(type_, [&](Driver& driver, int index) {
    if (bytes > 0) driver.FillNow(index, Require(to, "the destination"), value, bytes);
  });
}

Error Backend::MemsetAsync(void* to, int value, size_t bytes, Stream stream) const noexcept {
  return OnDevice(type_, Capability::kAsyncFill, [&](Driver& driver, int index) {
    if (bytes > 0) driver.Fill(index, Require(to, "the destination"), value, bytes, stream);
  });
}

Error Backend::StreamCreate(Stream* stream) const noexcept {
  Clear(stream);
  return OnDevice(type_, [&](Driver& driver, int index) {
    Require(stream, "stream");
    *stream = driver.CreateStream(index);
  });
}

Error Backend::StreamDestroy(Stream stream) const noexcept {
  return OnDevice(type_, [&](Driver& driver, int index) {
    if (stream != nullptr) driver.DestroyStream(index, stream);
  });
}

Error Backend::StreamSynchronize(Stream stream) const noexcept {
  return OnDevice(type_, [&](Driver& driver, int index) { driver.Synchronize(index, stream); });
}

Error Backend::StreamWaitEvent(Stream stream, Event event, unsigned flags) const noexcept {
  return OnDevice(type_, Capability::kEvents, [&](Driver& driver, int index) {
    if (flags != 0) Fail(infini::Error::Kind::kArgument, "flags must be 0, but is {}", flags);
    driver.WaitOnStream(index, stream, Require(event, "event"));
  });
}

Error Backend::EventCreateWithFlags(Event* event, unsigned flags) const noexcept {
  Clear(event);
  return OnDevice(type_, Capability::kEvents, [&](Driver& driver, int index) {
    if ((flags & ~(kEventBlockingSync | kEventDisableTiming)) != 0) {
      Fail(infini::Error::Kind::kArgument, "flags is {}, which holds an unknown flag", flags);
    }
    Require(event, "event");
    *event = driver.CreateEvent(index, flags);
  });
}

Error Backend::EventRecord(Event event, Stream stream) const noexcept {
  return OnDevice(type_, Capability::kEvents, [&](Driver& driver, int index) {
    driver.RecordEvent(index, Require(event, "event"), stream);
  });
}

Error Backend::EventSynchronize(Event event) const noexcept {
  return OnDevice(type_, Capability::kEvents, [&](Driver& driver, int index) {
    driver.WaitForEvent(index, Require(event, "event"));
  });
}

Error Backend::EventDestroy(Event event) const noexcept {
  return OnDevice(type_, Capability::kEvents, [&](Driver& driver, int index) {
    driver.DestroyEvent(index, Require(event, "event"));
  });
}

Error Backend::EventElapsedTime(float* milliseconds, Event start, Event end) const noexcept {
  return OnDevice(type_, Capability::kEventTiming, [&](Driver& driver, int index) {
    *Require(milliseconds, "milliseconds") =
        driver.MillisecondsBetween(index, Require(start, "start"), Require(end, "end"));
  });
}

Error Backend::StreamBeginCapture(Stream stream, StreamCaptureMode mode) const noexcept {
  return OnDevice(type_, Capability::kGraphs, [&](Driver& driver, int index) {
    const auto number = static_cast<int>(mode);
    if (number < 0 || mode > StreamCaptureMode::kStreamCaptureModeRelaxed) {
      Fail(infini::Error::Kind::kArgument, "mode {} is no mode of capture", number);
    }
    driver.BeginCapture(index, stream, number);
  });
}

Error Backend::StreamEndCapture(Stream stream, Graph* graph) const noexcept {
  Clear(graph);
  return OnDevice(type_, Capability::kGraphs, [&](Driver& driver, int index) {
    Require(graph, "graph");
    *graph = driver.EndCapture(index, stream);
  });
}

Error Backend::GraphInstantiate(GraphExec* executable, Graph graph) const noexcept {
  Clear(executable);
  return OnDevice(type_, Capability::kGraphs, [&](Driver& driver, int index) {
    Require(executable, "executable");
    *executable = driver.Instantiate(index, Require(graph, "graph"));
  });
}

Error Backend::GraphLaunch(GraphExec executable, Stream stream) const noexcept {
  return OnDevice(type_, Capability::kGraphs, [&](Driver& driver, int index) {
    driver.Launch(index, Require(executable, "executable"), stream);
  });
}

Error Backend::GraphDestroy(Graph graph) const noexcept {
  return OnDevice(type_, Capability::kGraphs, [&](Driver& driver, int index) {
    driver.DestroyGraph(index, Require(graph, "graph"));
  });
}

Error Backend::GraphExecDestroy(GraphExec executable) const noexcept {
  return OnDevice(type_, Capability::kGraphs, [&](Driver& driver, int index) {
    driver.DestroyExecutable(index, Require(executable, "executable"));
  });
}

Error Backend::EventCreate(Event* event) const noexcept {
  return EventCreateWithFlags(event, kEventDefault);
}

Error Backend::EventQuery(Event event) const noexcept {
  bool is_done = false;
  const Error code = OnDevice(type_, Capability::kEventQuery, [&](Driver& driver, int index) {
    is_done = driver.IsEventDone(index, Require(event, "event"));
  });
  return code == kSuccess && !is_done ? kErrorNotReady : code;
}

}  // namespace runtime
}  // namespace infini::rt
