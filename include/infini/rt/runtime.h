// Devices, memory, streams, events and graphs, in the manner of the CUDA runtime. No call throws.
#pragma once

#include <cstddef>

#include "infini/export.h"
#include "infini/rt/device.h"
#include "infini/rt/driver.h"

namespace infini::rt {

// Each thread has a type of device, which starts as the CPU, and a current index for every type.
INFINI_API void set_runtime_device_type(Device::Type type);
INFINI_API Device::Type runtime_device_type();
INFINI_API Device CurrentDevice();

#ifdef INFINI_KUNLUN_ROOT  // Set by find_package(InfiniRT), for a program that names XRE's folder.
namespace detail {
inline const bool kHasKunlunRoot = (AddSdkRoot(Device::Type::kKunlun, INFINI_KUNLUN_ROOT), true);
}
#endif

namespace runtime {

using Error = int;
using MemcpyKind = int;
using Stream = void*;
using Event = void*;
using Graph = void*;
using GraphExec = void*;

// The same on every device.
inline constexpr Error kSuccess = 0;
inline constexpr Error kErrorInvalidValue = 1;
inline constexpr Error kErrorMemoryAllocation = 2;
inline constexpr Error kErrorNoDevice = 100;  // The type of device is absent, or has no such index.
inline constexpr Error kErrorNotReady = 600;  // From EventQuery. It is no failure.
inline constexpr Error kErrorNotSupported = 801;
inline constexpr Error kErrorUnknown = 999;

inline constexpr MemcpyKind kMemcpyHostToHost = 0;
inline constexpr MemcpyKind kMemcpyHostToDevice = 1;
inline constexpr MemcpyKind kMemcpyDeviceToHost = 2;
inline constexpr MemcpyKind kMemcpyDeviceToDevice = 3;

inline constexpr unsigned kEventDefault = 0;
inline constexpr unsigned kEventBlockingSync = 1;
inline constexpr unsigned kEventDisableTiming = 2;

enum class StreamCaptureMode {
  kStreamCaptureModeGlobal = 0,
  kStreamCaptureModeThreadLocal = 1,
  kStreamCaptureModeRelaxed = 2,
};

// Of this thread's last failed call. The code is 0 if the failure was not the vendor's.
INFINI_API const char* GetLastErrorMessage();
INFINI_API int GetLastVendorError();

// Every call, as X(name, parameters, arguments). Memcpy, Memset and Free wait for the device first.
#define INFINI_RUNTIME_CALLS(X)                                                                   \
  X(SetDevice, (int index), (index))                                                              \
  X(GetDevice, (int* index), (index))                                                             \
  X(GetDeviceCount, (int* count), (count))                                                        \
  X(DeviceSynchronize, (), ())                                                                    \
  X(Malloc, (void** pointer, std::size_t bytes), (pointer, bytes))                                \
  X(MallocHost, (void** pointer, std::size_t bytes), (pointer, bytes))                            \
  X(MallocAsync, (void** pointer, std::size_t bytes, Stream stream), (pointer, bytes, stream))    \
  X(Free, (void* pointer), (pointer))                                                             \
  X(FreeHost, (void* pointer), (pointer))                                                         \
  X(FreeAsync, (void* pointer, Stream stream), (pointer, stream))                                 \
  X(MemGetInfo, (std::size_t* free, std::size_t* total), (free, total))                           \
  X(Memcpy, (void* to, const void* from, std::size_t bytes, MemcpyKind kind),                     \
    (to, from, bytes, kind))                                                                      \
  X(MemcpyAsync, (void* to, const void* from, std::size_t bytes, MemcpyKind kind, Stream stream), \
    (to, from, bytes, kind, stream))                                                              \
  X(Memset, (void* to, int value, std::size_t bytes), (to, value, bytes))                         \
  X(MemsetAsync, (void* to, int value, std::size_t bytes, Stream stream),                         \
    (to, value, bytes, stream))                                                                   \
  X(StreamCreate, (Stream * stream), (stream))                                                    \
  X(StreamDestroy, (Stream stream), (stream))                                                     \
  X(StreamSynchronize, (Stream stream), (stream))                                                 \
  X(StreamWaitEvent, (Stream stream, Event event, unsigned flags), (stream, event, flags))        \
  X(EventCreate, (Event * event), (event))                                                        \
  X(EventCreateWithFlags, (Event * event, unsigned flags), (event, flags))                        \
  X(EventRecord, (Event event, Stream stream), (event, stream))                                   \
  X(EventQuery, (Event event), (event))                                                           \
  X(EventSynchronize, (Event event), (event))                                                     \
  X(EventDestroy, (Event event), (event))                                                         \
  X(EventElapsedTime, (float* milliseconds, Event start, Event end), (milliseconds, start, end))  \
  X(StreamBeginCapture, (Stream stream, StreamCaptureMode mode), (stream, mode))                  \
  X(StreamEndCapture, (Stream stream, Graph * graph), (stream, graph))                            \
  X(GraphInstantiate, (GraphExec * executable, Graph graph), (executable, graph))                 \
  X(GraphLaunch, (GraphExec executable, Stream stream), (executable, stream))                     \
  X(GraphDestroy, (Graph graph), (graph))                                                         \
  X(GraphExecDestroy, (GraphExec executable), (executable))

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists of parameters.

// The calls on a type of device that is named at run time.
class INFINI_API Backend {
 public:
  explicit Backend(Device::Type type) : type_(type) {}

#define INFINI_DECLARE(name, parameters, arguments) Error name parameters const noexcept;
  INFINI_RUNTIME_CALLS(INFINI_DECLARE)
#undef INFINI_DECLARE

 private:
  Device::Type type_;
};

// The calls on one type of device, whatever the thread has selected.
template <Device::Type kType>
struct Runtime {
  using Error = runtime::Error;
  using MemcpyKind = runtime::MemcpyKind;
  using Stream = runtime::Stream;
  using Event = runtime::Event;
  using Graph = runtime::Graph;
  using GraphExec = runtime::GraphExec;
  using StreamCaptureMode = runtime::StreamCaptureMode;

  static constexpr Device::Type kDeviceType = kType;
  static constexpr Error kSuccess = runtime::kSuccess;
  static constexpr MemcpyKind kMemcpyHostToHost = runtime::kMemcpyHostToHost;
  static constexpr MemcpyKind kMemcpyHostToDevice = runtime::kMemcpyHostToDevice;
  static constexpr MemcpyKind kMemcpyDeviceToHost = runtime::kMemcpyDeviceToHost;
  static constexpr MemcpyKind kMemcpyDeviceToDevice = runtime::kMemcpyDeviceToDevice;

#define INFINI_DEFINE(name, parameters, arguments) \
  static Error name parameters { return Backend(kType).name arguments; }
  INFINI_RUNTIME_CALLS(INFINI_DEFINE)
#undef INFINI_DEFINE
};

// The calls on the thread's type of device.
#define INFINI_DEFINE(name, parameters, arguments) \
  inline Error name parameters { return Backend(runtime_device_type()).name arguments; }
INFINI_RUNTIME_CALLS(INFINI_DEFINE)
#undef INFINI_DEFINE

// NOLINTEND(bugprone-macro-parentheses)
#undef INFINI_RUNTIME_CALLS

}  // namespace runtime
}  // namespace infini::rt
