// The two devices behind every simulated SDK. They are stricter than hardware: the host faults on
// their pointers, work happens only when it is waited for, and whatever a vendor leaves
// undocumented is refused. INFINI_SIM_FAULT plants a fault: flip_bit, lazy_wait or early_event.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#define SIM_EXPORT __attribute__((visibility("default")))
#define SIM_API extern "C" SIM_EXPORT

namespace sim {

// Thrown by every function below.
enum class SIM_EXPORT Refusal {
  kInvalid,
  kNoMemory,
  kDeviceIsFull,  // Some libraries have a second status for it.
  kBadDevice,
  kNoContext,
  kWrongDevice,
  kUnsupported,
  kConflictsWithCapture,
  kWouldJoinCapture,
  kFailure
};

enum class Direction { kHostToHost, kToDevice, kToHost, kOnDevice, kUnknown };

// How a vendor's library differs from the others.
struct Manners {
  // Blocking copies and frees wait by themselves, and a handle serves whichever device is current.
  bool is_like_cuda;
  bool needs_context;  // A thread cannot use a device until it sets one.
  int (*status_of)(Refusal);
};

// Each SDK defines it.
extern const Manners kManners;

SIM_EXPORT bool IsPlanted(const char* fault);

SIM_EXPORT int RunLocked(void (*work)(const void*), const void* context);

// Runs `work` under the machine's lock, and gives the vendor's status.
template <typename Work>
int Status(const Work& work) {
  return RunLocked([](const void* context) { (*static_cast<const Work*>(context))(); }, &work);
}

inline void Demand(bool holds, Refusal otherwise = Refusal::kInvalid) {
  if (!holds) throw otherwise;
}

inline constexpr int kDeviceCount = 2;
inline constexpr size_t kCapacity = size_t{1} << 30;

void SetDevice(int index);
SIM_EXPORT int CurrentDevice();
// What CUDA answers even to a thread that has no context.
int CurrentDeviceOrFirst();
void WaitForDevice();

void* Allocate(size_t bytes);
void Free(void* pointer);
void FreeOnStream(void* pointer, void* stream);
// Without a pool of its own, it is the device's default one.
void* AllocateOnStream(size_t bytes, void* stream, void* pool = nullptr);
// A pool holds on to released memory until it is trimmed. But if it holds more than its threshold,
// with what is in use, it gives that back at once.
void* CreatePool(int device);
void SetReleaseThreshold(void* pool, size_t bytes);
void TrimPool(void* pool);
void* AllocatePinned(size_t bytes);
void FreePinned(void* pointer);
size_t FreeBytes();

void CopyNow(void* to, const void* from, size_t bytes, Direction direction);
void Copy(void* to, const void* from, size_t bytes, Direction direction, void* stream);
void CopyBetween(int to_device, void* to, int from_device, const void* from, size_t bytes);
void FillNow(void* to, int value, size_t bytes);
void Fill(void* to, int value, size_t bytes, void* stream);

// Memory that a kernel or a library is given.
struct Reach {
  const void* pointer;
  size_t bytes;
};

// All of it must be pinned, or on the device.
SIM_EXPORT void RequireReachable(const std::vector<Reach>& reaches, int device);
// Lets the running work use the allocation that the pointer is in, if that is one of the device's.
SIM_EXPORT void ExposeIfOn(int device, const void* pointer);
// Queues work that uses what it reaches in place. The stream must be the current device's.
SIM_EXPORT void Compute(void* stream, const std::vector<Reach>& reaches,
                        std::function<void()> work);

// A blocking copy does not wait for one that is detached.
void* CreateStream(bool is_detached = false);
void DestroyStream(void* stream);
void Wait(void* stream);
// From a failure that the wait for an event has met, until the next wait for the stream.
bool HasFailed(void* stream);

// One that is not reusable can be recorded only once, and not in a capture.
void* CreateEvent(bool is_reusable = true);
void DestroyEvent(void* event);
void Record(void* event, void* stream);
bool WasRecorded(void* event);
bool IsDone(void* event);
// The same, but asking again and again is a way to wait.
bool Poll(void* event);
void WaitForEvent(void* event);
void WaitOnStream(void* stream, void* event);
float MillisecondsBetween(void* start, void* end);

// With CUDA's manners, some calls invalidate a capture: waits for the device always, and other
// waits, allocations and frees unless the capture's mode or the calling thread's allows them.
enum CaptureMode : int { kGlobalMode, kThreadLocalMode, kRelaxedMode };
int ExchangeCaptureMode(int mode);
// For a call of the second kind.
SIM_EXPORT void NoteUnsafeCall();

void BeginCapture(void* stream, int mode = kRelaxedMode);
bool IsCapturing(void* stream);
// Work on the default stream then invalidates the capture of a stream that it would wait for.
bool DefaultStreamWouldJoinCapture();
void* EndCapture(void* stream);
void* CopyGraph(void* graph);
void Launch(void* graph, void* stream);
void DestroyGraph(void* graph);

}  // namespace sim
