// Kunlun's XRE. Version 4 lacks two functions, and here gives its errors the other sign.
#include "machine.h"

namespace sim {
namespace {

constexpr int kSign = SIM_XRE_MAJOR >= 5 ? -1 : 1;

int StatusOf(Refusal refusal) {
  switch (refusal) {
    case Refusal::kInvalid: return kSign * 707;
    case Refusal::kNoMemory:
    case Refusal::kDeviceIsFull: return kSign * 705;
    case Refusal::kBadDevice: return kSign * 701;
    case Refusal::kWrongDevice: return -801;
    case Refusal::kUnsupported: return kSign * 712;
    default: return kSign * 808;
  }
}

Direction DirectionOf(int kind) {
  switch (kind) {
    case 0: return Direction::kToHost;
    case 1: return Direction::kToDevice;
    case 2: return Direction::kOnDevice;
    default: return Direction::kUnknown;
  }
}

void RequireShortTransfer(size_t bytes) {
  Demand(bytes <= size_t{340} * 1000 * 1000, Refusal::kFailure);
}

void* Recorded(void* event) {
  Demand(WasRecorded(event));
  return event;
}

// An event call on a stream that has failed is "not supported".
void* Sound(void* stream) {
  Demand(!HasFailed(stream), Refusal::kUnsupported);
  return stream;
}

}  // namespace

const Manners kManners{.is_like_cuda = false, .needs_context = false, .status_of = StatusOf};

SIM_API int xpu_device_count(int* count) {
  return Status([&] { *count = kDeviceCount; });
}
SIM_API int xpu_set_device(int index) {
  return Status([&] { SetDevice(index); });
}
// As on XRE's own simulator.
SIM_API int xpu_current_device(int* index) {
  return Status([&] { *index = 64 + CurrentDevice(); });
}

SIM_API int xpu_malloc(void** pointer, size_t bytes, int kind) {
  return Status([&] {
    Demand(kind == 0);
    *pointer = Allocate(bytes);
  });
}
SIM_API int xpu_free(void* pointer) {
  return Status([&] { Free(pointer); });
}
SIM_API int xpu_host_alloc(void** pointer, size_t bytes, unsigned flags) {
  return Status([&] {
    Demand(flags == 0);
    *pointer = AllocatePinned(bytes);
  });
}
SIM_API int xpu_host_free(void* pointer) {
  return Status([&] { FreePinned(pointer); });
}

SIM_API int xpu_memcpy(void* to, const void* from, size_t bytes, int kind) {
  return Status([&] {
    RequireShortTransfer(bytes);
    CopyNow(to, from, bytes, DirectionOf(kind));
  });
}
SIM_API int xpu_memcpy_peer(int to_device, void* to, int from_device, const void* from,
                            size_t bytes) {
  return Status([&] { CopyBetween(to_device, to, from_device, from, bytes); });
}

SIM_API int xpu_stream_create(void** stream) {
  return Status([&] { *stream = CreateStream(); });
}
SIM_API int xpu_stream_destroy(void* stream) {
  return Status([&] { DestroyStream(stream); });
}
SIM_API int xpu_wait(void* stream) {
  return Status([&] { Wait(stream); });
}
SIM_API int xpu_stream_wait_event(void* stream, void* event) {
  return Status([&] { WaitOnStream(Sound(stream), Recorded(event)); });
}

SIM_API int xpu_event_create(void** event) {
  return Status([&] { *event = CreateEvent(); });
}
SIM_API int xpu_event_destroy(void* event) {
  return Status([&] { DestroyEvent(event); });
}
SIM_API int xpu_event_record(void* event, void* stream) {
  return Status([&] { Record(event, Sound(stream)); });
}
SIM_API int xpu_event_wait(void* event) {
  const int status = Status([&] { WaitForEvent(Recorded(event)); });
  return status == StatusOf(Refusal::kFailure) ? StatusOf(Refusal::kUnsupported) : status;
}

#if SIM_XRE_MAJOR >= 5
SIM_API int xpu_memcpy_async(void* to, const void* from, size_t bytes, int kind, void* stream) {
  return Status([&] {
    RequireShortTransfer(bytes);
    Copy(to, from, bytes, DirectionOf(kind), stream);
  });
}
SIM_API int xpu_event_query(void* event) {
  bool is_done = true;
  const int status = Status([&] { is_done = IsDone(Recorded(event)); });
  return is_done ? status : -600;
}
#endif

}  // namespace sim
