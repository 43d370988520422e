// Cambricon's CNRT 6.
#include "machine.h"

namespace sim {
namespace {

int StatusOf(Refusal refusal) {
  switch (refusal) {
    case Refusal::kInvalid: return 100006;
    case Refusal::kNoMemory: return 100100;
    case Refusal::kDeviceIsFull: return 100010;
    case Refusal::kBadDevice:
    case Refusal::kWrongDevice: return 100005;
    case Refusal::kUnsupported: return 100050;
    default: return 999991;
  }
}

Direction DirectionOf(int kind) {
  switch (kind) {
    case 0: return Direction::kToDevice;
    case 1: return Direction::kOnDevice;
    case 2: return Direction::kToHost;
    case 3: return Direction::kHostToHost;
    default: return Direction::kUnknown;
  }
}

}  // namespace

const Manners kManners{.is_like_cuda = false, .needs_context = false, .status_of = StatusOf};

SIM_API const char* cnrtGetErrorStr(int /*status*/) { return "simulated failure"; }
SIM_API int cnrtGetLibVersion(int* major, int* minor, int* patch) {
  return Status([&] { *major = *minor = *patch = 6; });
}
SIM_API int cnrtGetDeviceCount(unsigned* count) {
  return Status([&] { *count = kDeviceCount; });
}
SIM_API int cnrtSetDevice(int index) {
  return Status([&] { SetDevice(index); });
}
SIM_API int cnrtGetDevice(int* index) {
  return Status([&] { *index = CurrentDevice(); });
}
SIM_API int cnrtSyncDevice() {
  return Status([&] { WaitForDevice(); });
}

SIM_API int cnrtMalloc(void** pointer, size_t bytes) {
  return Status([&] { *pointer = Allocate(bytes); });
}
SIM_API int cnrtFree(void* pointer) {
  return Status([&] { Free(pointer); });
}
SIM_API int cnrtHostMalloc(void** pointer, size_t bytes) {
  return Status([&] { *pointer = AllocatePinned(bytes); });
}
SIM_API int cnrtFreeHost(void* pointer) {
  return Status([&] { FreePinned(pointer); });
}
SIM_API int cnrtMemGetInfo(size_t* free, size_t* total) {
  return Status([&] {
    *free = FreeBytes();
    *total = kCapacity;
  });
}

SIM_API int cnrtMemcpy(void* to, void* from, size_t bytes, int direction) {
  return Status([&] { CopyNow(to, from, bytes, DirectionOf(direction)); });
}
SIM_API int cnrtMemcpyAsync_V2(void* to, void* from, size_t bytes, void* queue, int direction) {
  return Status([&] { Copy(to, from, bytes, DirectionOf(direction), queue); });
}
SIM_API int cnrtMemset(void* to, int value, size_t bytes) {
  return Status([&] { FillNow(to, value, bytes); });
}
SIM_API int cnrtMemsetAsync(void* to, int value, size_t bytes, void* queue) {
  return Status([&] { Fill(to, value, bytes, queue); });
}

SIM_API int cnrtQueueCreate(void** queue) {
  return Status([&] { *queue = CreateStream(); });
}
SIM_API int cnrtQueueDestroy(void* queue) {
  return Status([&] { DestroyStream(queue); });
}
SIM_API int cnrtQueueSync(void* queue) {
  return Status([&] { Wait(queue); });
}
SIM_API int cnrtQueueWaitNotifier(void* notifier, void* queue, unsigned flag) {
  return Status([&] {
    Demand(flag == 0);
    WaitOnStream(queue, notifier);
  });
}

SIM_API int cnrtNotifierCreate(void** notifier) {
  return Status([&] { *notifier = CreateEvent(); });
}
SIM_API int cnrtNotifierDestroy(void* notifier) {
  return Status([&] { DestroyEvent(notifier); });
}
SIM_API int cnrtPlaceNotifier(void* notifier, void* queue) {
  return Status([&] { Record(notifier, queue); });
}
SIM_API int cnrtWaitNotifier(void* notifier) {
  return Status([&] { WaitForEvent(notifier); });
}
SIM_API int cnrtNotifierElapsedTime(void* start, void* end, float* milliseconds) {
  return Status([&] { *milliseconds = MillisecondsBetween(start, end); });
}
SIM_API int cnrtQueryNotifier(void* notifier) {
  bool is_done = true;
  const int status = Status([&] { is_done = IsDone(notifier); });
  return is_done ? status : 632014;
}

SIM_API int cnrtQueueBeginCapture(void* queue, int mode) {
  return Status([&] {
    Demand(mode != 1, Refusal::kUnsupported);
    BeginCapture(queue);
  });
}
SIM_API int cnrtQueueEndCapture(void* queue, void** topo) {
  return Status([&] { *topo = EndCapture(queue); });
}
SIM_API int cnrtTaskTopoInstantiate(void** entity, void* topo, void** /*node*/, char* /*log*/,
                                    size_t /*size*/) {
  return Status([&] { *entity = CopyGraph(topo); });
}
SIM_API int cnrtTaskTopoEntityInvoke(void* entity, void* queue) {
  return Status([&] { Launch(entity, queue); });
}
SIM_API int cnrtTaskTopoDestroy(void* topo) {
  return Status([&] { DestroyGraph(topo); });
}
SIM_API int cnrtTaskTopoEntityDestroy(void* entity) {
  return Status([&] { DestroyGraph(entity); });
}

}  // namespace sim
