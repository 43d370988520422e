#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "infini/export.h"
#include "infini/rt/device.h"

namespace infini::rt {

enum class CopyKind { kHostToDevice, kDeviceToHost, kDeviceToDevice };

// What a driver may lack. Numbers are only ever appended.
enum class Capability {
  kPinnedMemory,
  kAsyncCopy,  // Without it, a copy on a stream waits for the stream and then blocks.
  kAsyncFill,
  kAsyncAllocation,
  kMemoryInfo,
  kEvents,
  kEventQuery,
  kEventTiming,
  kGraphs,
  kCount
};

// "pinned memory", "events" and so on.
INFINI_API std::string_view NameOf(Capability capability);

struct MemoryInfo {
  std::size_t free_bytes;
  std::size_t total_bytes;
};

// What the stack needs from a kind of device. Calls may come from any thread, and throw Error on
// failure. `index` says which device, and a null stream is that device's default one. No size is 0,
// and no pointer or event is null. The host never reads or writes through a device pointer, but may
// add a byte offset to it.
class INFINI_API Driver {
 public:
  virtual ~Driver();

  // These seven are enough to run every operator and model.

  virtual int DeviceCount() = 0;
  // The memory is aligned to at least kAlignment bytes.
  virtual void* Allocate(int index, std::size_t bytes) = 0;
  // Work that uses the memory may still be queued.
  virtual void Free(int index, void* pointer) = 0;
  // Work on one stream runs in order. A device without streams returns null.
  virtual void* CreateStream(int index) = 0;
  virtual void DestroyStream(int index, void* stream) = 0;
  virtual void Synchronize(int index, void* stream) = 0;
  // May return before the copy is done: both sides must stay as they are until Synchronize.
  virtual void Copy(int index, void* destination, const void* source, std::size_t bytes,
                    CopyKind kind, void* stream) = 0;

  // These have defaults.

  // The file of the vendor's library, for reports.
  virtual std::string Library() const { return ""; }
  // Makes the device the thread's current one for the vendor's own calls too.
  virtual void Select(int /*index*/) {}
  // A stream that neither the default stream nor CopyNow and FillNow need wait for. Other users of
  // the default stream then cannot spoil a capture on it.
  virtual void* CreateDetachedStream(int index) { return CreateStream(index); }
  // Later work on `stream` comes after what `other` holds now. The default waits for that.
  virtual void Follow(int index, void* /*stream*/, void* other) { Synchronize(index, other); }
  // Waits for all of the device's streams. The default knows only the default stream.
  virtual void SynchronizeDevice(int index) { Synchronize(index, nullptr); }
  // These two come after all earlier work on the device, and are done when they return.
  virtual void CopyNow(int index, void* destination, const void* source, std::size_t bytes,
                       CopyKind kind);
  // The default copies from 4 KiB of host memory.
  virtual void FillNow(int index, void* destination, int value, std::size_t bytes);

  // Each of these needs its Capability. The defaults throw an Error of kind kNotSupported.

  virtual bool Has(Capability /*capability*/) const { return false; }
  virtual void* AllocatePinned(int index, std::size_t bytes);
  virtual void FreePinned(int index, void* pointer);
  virtual void Fill(int index, void* destination, int value, std::size_t bytes, void* stream);
  virtual void* AllocateOnStream(int index, std::size_t bytes, void* stream);
  virtual void FreeOnStream(int index, void* pointer, void* stream);
  virtual MemoryInfo QueryMemory(int index);

  // The flags are those of runtime::EventCreateWithFlags. An event that was never recorded is done.
  virtual void* CreateEvent(int index, unsigned flags);
  virtual void DestroyEvent(int index, void* event);
  virtual void RecordEvent(int index, void* event, void* stream);
  virtual void WaitOnStream(int index, void* stream, void* event);
  virtual void WaitForEvent(int index, void* event);
  virtual bool IsEventDone(int index, void* event);
  virtual float MillisecondsBetween(int index, void* start, void* end);

  // `mode` is a runtime::StreamCaptureMode. An executable graph outlives the graph that it is of.
  virtual void BeginCapture(int index, void* stream, int mode);
  virtual void* EndCapture(int index, void* stream);
  virtual void* Instantiate(int index, void* graph);
  virtual void Launch(int index, void* executable, void* stream);
  virtual void DestroyGraph(int index, void* graph);
  virtual void DestroyExecutable(int index, void* executable);

  [[noreturn]] void RefuseCapability(Capability capability) const;

  static constexpr std::size_t kAlignment = 64;

 protected:
  // The vendor's own status for what its devices cannot do.
  virtual int NotSupportedCode() const { return 0; }
};

// Makes `driver` serve a type of device from now on. The CPU's driver cannot be replaced.
INFINI_API void RegisterDriver(Device::Type type, std::shared_ptr<Driver> driver);

// Adds a folder to look for the vendor's SDK in, after those that the environment names.
INFINI_API void AddSdkRoot(Device::Type type, const std::string& root);

// Opens another library of the vendor's SDK for good, and gives its handle from dlopen. One that
// the process has loaded comes first, then one beside the driver's, then the SDK's folders and the
// loader's path. Throws Error with the places that were tried.
INFINI_API void* OpenSdkLibrary(Device::Type type, const std::string& file);

// Opens the vendor's library on first use. Throws Error, with the reason, if the device is absent.
INFINI_API std::shared_ptr<Driver> DriverFor(Device device);

struct DeviceStatus {
  Device::Type type;
  int count;
  std::string reason;                   // Why count is 0.
  std::string library = {};             // The vendor's, if one was found.
  std::vector<std::string> tried = {};  // Where it was looked for, if not.
  std::vector<Capability> capabilities = {};
};

INFINI_API DeviceStatus StatusOf(Device::Type type);
// One entry per device type, present or not. It opens every vendor's library that it finds.
INFINI_API std::vector<DeviceStatus> ListDevices();

}  // namespace infini::rt
