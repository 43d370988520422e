// A runtime like CUDA's, under the prefix SIM_PREFIX. Other definitions give a vendor's quirks.
#include <algorithm>
#include <cstdint>

#include "machine.h"

namespace sim {
namespace {

int StatusOf(Refusal refusal) {
  switch (refusal) {
    case Refusal::kInvalid: return 1;
    case Refusal::kNoMemory:
    case Refusal::kDeviceIsFull: return 2;
    case Refusal::kBadDevice: return 101;
    case Refusal::kNoContext: return 201;
    case Refusal::kUnsupported: return 801;
    case Refusal::kConflictsWithCapture: return 900;
    case Refusal::kWouldJoinCapture: return 906;
    default: return 719;
  }
}

Direction DirectionOf(int kind) {
  switch (kind) {
    case 0: return Direction::kHostToHost;
    case 1: return Direction::kToDevice;
    case 2: return Direction::kToHost;
    case 3: return Direction::kOnDevice;
    default: return Direction::kUnknown;
  }
}

}  // namespace

const Manners kManners{.is_like_cuda = true, .needs_context = true, .status_of = StatusOf};

#define SIM_JOIN(prefix, name) prefix##name
#define SIM_EXPAND(prefix, name) SIM_JOIN(prefix, name)
#define API(name) SIM_EXPAND(SIM_PREFIX, name)

SIM_API const char* API(GetErrorString)(int status) {
  return status == 2 ? "out of memory" : "simulated failure";
}
SIM_API int API(GetLastError)() { return 0; }
SIM_API int API(GetDeviceCount)(int* count) {
  return Status([&] { *count = kDeviceCount; });
}
SIM_API int API(SetDevice)(int index) {
  return Status([&] { SetDevice(index); });
}
SIM_API int API(GetDevice)(int* index) {
  return Status([&] { *index = CurrentDeviceOrFirst(); });
}
SIM_API int API(DeviceSynchronize)() {
  return Status([&] { WaitForDevice(); });
}

SIM_API int API(Malloc)(void** pointer, size_t bytes) {
  return Status([&] { *pointer = Allocate(bytes); });
}
SIM_API int API(Free)(void* pointer) {
  return Status([&] { Free(pointer); });
}
SIM_API int API(FreeHost)(void* pointer) {
  return Status([&] { FreePinned(pointer); });
}

#ifdef SIM_HOST_FLAGS
SIM_API int API(MallocHost)(void** pointer, size_t bytes, unsigned flags) {
  return Status([&] {
    Demand(flags == 0);
    *pointer = AllocatePinned(bytes);
  });
}
#else
SIM_API int API(MallocHost)(void** pointer, size_t bytes) {
  return Status([&] { *pointer = AllocatePinned(bytes); });
}
#endif

#ifndef SIM_NO_POOL
SIM_API int API(MallocAsync)(void** pointer, size_t bytes, void* stream) {
  return Status([&] { *pointer = AllocateOnStream(bytes, stream); });
}
SIM_API int API(MallocFromPoolAsync)(void** pointer, size_t bytes, void* pool, void* stream) {
  return Status([&] {
    Demand(pool != nullptr);
    *pointer = AllocateOnStream(bytes, stream, pool);
  });
}
// The 88 bytes are a type of allocation, handle types, a type of location, its index, and zeros.
SIM_API int API(MemPoolCreate)(void** pool, const int (&properties)[22]) {
  return Status([&] {
    Demand(properties[0] == 1 && properties[1] == 0 && properties[2] == 1);
    Demand(std::count(properties + 4, properties + 22, 0) == 18);
    *pool = CreatePool(properties[3]);
  });
}
SIM_API int API(MemPoolSetAttribute)(void* pool, int attribute, const uint64_t* value) {
  return Status([&] {
    Demand(attribute == 4);
    SetReleaseThreshold(pool, *value);
  });
}
SIM_API int API(MemPoolTrimTo)(void* pool, size_t kept_bytes) {
  return Status([&] {
    Demand(kept_bytes == 0);
    TrimPool(pool);
  });
}
SIM_API int API(FreeAsync)(void* pointer, void* stream) {
  return Status([&] { FreeOnStream(pointer, stream); });
}
#endif

SIM_API int API(MemGetInfo)(size_t* free, size_t* total) {
  return Status([&] {
    *total = kCapacity;
    *free = FreeBytes();
#ifdef SIM_EXTRA_FREE
    *free += kCapacity;
#endif
  });
}

SIM_API int API(Memcpy)(void* to, const void* from, size_t bytes, int kind) {
  return Status([&] { CopyNow(to, from, bytes, DirectionOf(kind)); });
}
SIM_API int API(MemcpyAsync)(void* to, const void* from, size_t bytes, int kind, void* stream) {
  return Status([&] { Copy(to, from, bytes, DirectionOf(kind), stream); });
}
SIM_API int API(Memset)(void* to, int value, size_t bytes) {
  return Status([&] {
    WaitForDevice();
    Fill(to, value, bytes, nullptr);
  });
}
SIM_API int API(MemsetAsync)(void* to, int value, size_t bytes, void* stream) {
  return Status([&] { Fill(to, value, bytes, stream); });
}

SIM_API int API(StreamCreate)(void** stream) {
  return Status([&] { *stream = CreateStream(); });
}
SIM_API int API(StreamCreateWithFlags)(void** stream, unsigned flags) {
  return Status([&] {
    Demand(flags <= 1);
    *stream = CreateStream(flags == 1);
  });
}
SIM_API int API(StreamDestroy)(void* stream) {
  return Status([&] { DestroyStream(stream); });
}
SIM_API int API(StreamSynchronize)(void* stream) {
  return Status([&] { Wait(stream); });
}
SIM_API int API(StreamWaitEvent)(void* stream, void* event, unsigned flags) {
  return Status([&] {
    Demand(flags == 0);
    WaitOnStream(stream, event);
  });
}

SIM_API int API(EventCreate)(void** event) {
  return Status([&] { *event = CreateEvent(); });
}
SIM_API int API(EventCreateWithFlags)(void** event, unsigned flags) {
  return Status([&] {
    Demand(flags <= 3);
    *event = CreateEvent();
  });
}
SIM_API int API(EventDestroy)(void* event) {
  return Status([&] { DestroyEvent(event); });
}
SIM_API int API(EventRecord)(void* event, void* stream) {
  return Status([&] { Record(event, stream); });
}
SIM_API int API(EventSynchronize)(void* event) {
  return Status([&] { WaitForEvent(event); });
}
SIM_API int API(EventElapsedTime)(float* milliseconds, void* start, void* end) {
  return Status([&] { *milliseconds = MillisecondsBetween(start, end); });
}
SIM_API int API(EventQuery)(void* event) {
  bool is_done = true;
  const int status = Status([&] { is_done = Poll(event); });
  return is_done ? status : 600;
}

#ifndef SIM_NO_GRAPHS
SIM_API int API(StreamBeginCapture)(void* stream, int mode) {
  return Status([&] { BeginCapture(stream, mode); });
}
SIM_API int API(ThreadExchangeStreamCaptureMode)(int* mode) {
  return Status([&] { *mode = ExchangeCaptureMode(*mode); });
}
SIM_API int API(StreamIsCapturing)(void* stream, int* is_capturing) {
  return Status([&] {
    Demand(stream != nullptr || !DefaultStreamWouldJoinCapture(), Refusal::kWouldJoinCapture);
    *is_capturing = IsCapturing(stream) ? 1 : 0;
  });
}
SIM_API int API(StreamEndCapture)(void* stream, void** graph) {
  return Status([&] { *graph = EndCapture(stream); });
}
SIM_API int API(GraphInstantiate)(void** executable, void* graph, unsigned long long flags) {
  return Status([&] {
    Demand(flags == 0);
    *executable = CopyGraph(graph);
  });
}
SIM_API int API(GraphLaunch)(void* executable, void* stream) {
  return Status([&] { Launch(executable, stream); });
}
SIM_API int API(GraphDestroy)(void* graph) {
  return Status([&] { DestroyGraph(graph); });
}
SIM_API int API(GraphExecDestroy)(void* executable) {
  return Status([&] { DestroyGraph(executable); });
}
#endif

}  // namespace sim
