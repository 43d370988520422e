// What a driver does unless it says otherwise.
#include "infini/rt/driver.h"

#include <array>

#include "base/format.h"
#include "rt/fill.h"

namespace infini::rt {

using enum Capability;

std::string_view NameOf(Capability capability) {
  static constexpr std::array<std::string_view, static_cast<size_t>(kCount)> kNames = {
      "pinned memory", "async copies", "async fills", "async allocation", "memory info", "events",
      "event queries", "event timing", "graphs"};
  return kNames.at(static_cast<size_t>(capability));
}

Driver::~Driver() = default;

void Driver::CopyNow(int index, void* destination, const void* source, size_t bytes,
                     CopyKind kind) {
  SynchronizeDevice(index);
  Copy(index, destination, source, bytes, kind, nullptr);
  Synchronize(index, nullptr);
}

void Driver::FillNow(int index, void* destination, int value, size_t bytes) {
  FillByCopies(destination, value, bytes, [&](void* piece, const void* staging, size_t size) {
    CopyNow(index, piece, staging, size, CopyKind::kHostToDevice);
  });
}

void Driver::RefuseCapability(Capability capability) const {
  const int code = NotSupportedCode();
  throw Error(Format("not supported: this device has no {}{}", NameOf(capability),
                     code != 0 ? Format(" (vendor code {})", code) : ""),
              Error::Kind::kNotSupported, code);
}

void* Driver::AllocatePinned(int, size_t) { RefuseCapability(kPinnedMemory); }
void Driver::FreePinned(int, void*) { RefuseCapability(kPinnedMemory); }
void Driver::Fill(int, void*, int, size_t, void*) { RefuseCapability(kAsyncFill); }
void* Driver::AllocateOnStream(int, size_t, void*) { RefuseCapability(kAsyncAllocation); }
void Driver::FreeOnStream(int, void*, void*) { RefuseCapability(kAsyncAllocation); }
MemoryInfo Driver::QueryMemory(int) { RefuseCapability(kMemoryInfo); }
void* Driver::CreateEvent(int, unsigned) { RefuseCapability(kEvents); }
void Driver::DestroyEvent(int, void*) { RefuseCapability(kEvents); }
void Driver::RecordEvent(int, void*, void*) { RefuseCapability(kEvents); }
void Driver::WaitOnStream(int, void*, void*) { RefuseCapability(kEvents); }
void Driver::WaitForEvent(int, void*) { RefuseCapability(kEvents); }
bool Driver::IsEventDone(int, void*) { RefuseCapability(kEventQuery); }
float Driver::MillisecondsBetween(int, void*, void*) { RefuseCapability(kEventTiming); }
void Driver::BeginCapture(int, void*, int) { RefuseCapability(kGraphs); }
void* Driver::EndCapture(int, void*) { RefuseCapability(kGraphs); }
void* Driver::Instantiate(int, void*) { RefuseCapability(kGraphs); }
void Driver::Launch(int, void*, void*) { RefuseCapability(kGraphs); }
void Driver::DestroyGraph(int, void*) { RefuseCapability(kGraphs); }
void Driver::DestroyExecutable(int, void*) { RefuseCapability(kGraphs); }

}  // namespace infini::rt
