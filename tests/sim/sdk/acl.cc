// Ascend's ACL.
#include "machine.h"

namespace sim {
namespace {

bool is_initialized = false;

int StatusOf(Refusal refusal) {
  switch (refusal) {
    case Refusal::kInvalid: return 107000;
    case Refusal::kNoMemory: return 207001;
    case Refusal::kDeviceIsFull: return 207018;
    case Refusal::kBadDevice: return 107001;
    case Refusal::kNoContext: return 107002;
    case Refusal::kWrongDevice: return 107003;
    case Refusal::kUnsupported: return 207000;
    default: return 507899;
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

const Manners kManners{.is_like_cuda = false, .needs_context = true, .status_of = StatusOf};

SIM_API const char* aclGetRecentErrMsg() { return "simulated failure"; }

SIM_API int aclInit(const char* /*config*/) {
  const bool is_repeat = is_initialized;
  is_initialized = true;
  return is_repeat ? 100002 : 0;
}

SIM_API int aclrtGetDeviceCount(unsigned* count) {
  *count = kDeviceCount;
  return is_initialized ? 0 : 100001;
}

SIM_API int aclrtSetDevice(int index) {
  return Status([&] { SetDevice(index); });
}
SIM_API int aclrtGetDevice(int* index) {
  return Status([&] { *index = CurrentDevice(); });
}
SIM_API int aclrtSynchronizeDevice() {
  return Status([&] { WaitForDevice(); });
}

SIM_API int aclrtMalloc(void** pointer, size_t bytes, int policy) {
  return Status([&] {
    Demand(policy == 0);
    *pointer = Allocate(bytes);
  });
}
SIM_API int aclrtFree(void* pointer) {
  return Status([&] { Free(pointer); });
}
SIM_API int aclrtMallocHost(void** pointer, size_t bytes) {
  return Status([&] { *pointer = AllocatePinned(bytes); });
}
SIM_API int aclrtFreeHost(void* pointer) {
  return Status([&] { FreePinned(pointer); });
}
SIM_API int aclrtGetMemInfo(int kind, size_t* free, size_t* total) {
  return Status([&] {
    *free = kind == 1 ? FreeBytes() : 0;
    *total = kind == 1 ? kCapacity : 0;
  });
}

SIM_API int aclrtMemcpy(void* to, size_t room, const void* from, size_t bytes, int kind) {
  return Status([&] {
    Demand(bytes <= room);
    CopyNow(to, from, bytes, DirectionOf(kind));
  });
}
SIM_API int aclrtMemcpyAsync(void* to, size_t room, const void* from, size_t bytes, int kind,
                             void* stream) {
  return Status([&] {
    Demand(bytes <= room);
    Copy(to, from, bytes, DirectionOf(kind), stream);
  });
}
SIM_API int aclrtMemset(void* to, size_t room, int value, size_t bytes) {
  return Status([&] {
    Demand(bytes <= room);
    FillNow(to, value, bytes);
  });
}
SIM_API int aclrtMemsetAsync(void* to, size_t room, int value, size_t bytes, void* stream) {
  return Status([&] {
    Demand(bytes <= room);
    Fill(to, value, bytes, stream);
  });
}

SIM_API int aclrtCreateStream(void** stream) {
  return Status([&] { *stream = CreateStream(); });
}
SIM_API int aclrtDestroyStream(void* stream) {
  return Status([&] { DestroyStream(stream); });
}
SIM_API int aclrtSynchronizeStream(void* stream) {
  return Status([&] { Wait(stream); });
}
SIM_API int aclrtStreamWaitEvent(void* stream, void* event) {
  return Status([&] { WaitOnStream(stream, event); });
}

SIM_API int aclrtCreateEvent(void** event) {
  return Status([&] { *event = CreateEvent(false); });
}
// Without these two flags, an event serves neither waits between streams nor timing.
SIM_API int aclrtCreateEventExWithFlag(void** event, unsigned flags) {
  constexpr unsigned kSyncAndTimeLine = 1 | 8;
  return Status([&] {
    Demand(flags == kSyncAndTimeLine);
    *event = CreateEvent();
  });
}
SIM_API int aclrtDestroyEvent(void* event) {
  return Status([&] { DestroyEvent(event); });
}
SIM_API int aclrtRecordEvent(void* event, void* stream) {
  return Status([&] { Record(event, stream); });
}
SIM_API int aclrtSynchronizeEvent(void* event) {
  return Status([&] { WaitForEvent(event); });
}
SIM_API int aclrtQueryEventStatus(void* event, int* state) {
  return Status([&] { *state = IsDone(event) ? 1 : 0; });
}
SIM_API int aclrtEventElapsedTime(float* milliseconds, void* start, void* end) {
  return Status([&] { *milliseconds = MillisecondsBetween(start, end); });
}

SIM_API int aclmdlRICaptureBegin(void* stream, int /*mode*/) {
  return Status([&] { BeginCapture(stream); });
}
SIM_API int aclmdlRICaptureEnd(void* stream, void** model) {
  return Status([&] { *model = EndCapture(stream); });
}
SIM_API int aclmdlRIExecuteAsync(void* model, void* stream) {
  return Status([&] { Launch(model, stream); });
}
SIM_API int aclmdlRIDestroy(void* model) {
  return Status([&] { DestroyGraph(model); });
}

}  // namespace sim
