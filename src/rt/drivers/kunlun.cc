// Kunlun's XRE, 4.33 and 5.x. It orders nothing by itself, and acts on the current device.
#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <set>
#include <shared_mutex>

#include "base/leaf_lock.h"
#include "rt/drivers/drivers.h"
#include "rt/vendor_driver.h"

namespace infini::rt {
namespace {

// XRE's table of messages is inline in its header, so there is none to call.
const char* XreErrorName(int magnitude) {
  static constexpr const char* kFrom701[] = {
      "INVALID_DEVICE", "UNINIT",        "NODEV",     "VERSION",    "NOMEM",
      "NOCPUMEM",       "INVALID_PARAM", "NOXPUFUNC", "LDSO",       "LDSYM",
      "SIMULATOR",      "NOSUPPORT",     "ABNORMAL",  "KEXCEPTION", "TIMEOUT",
      "BUSY",           "USEAFCLOSE",    "UCECC",     "OVERHEAT",   "EVENTWAIT"};
  switch (magnitude) {
    case 800: return "UNEXPECT";
    case 802: return "HWEXCEPTION";
    case 804: return "DEVINIT";
    case 808: return "DMATIMEOUT";
    case 809: return "DMAABORT";
    default: return magnitude > 700 && magnitude <= 720 ? kFrom701[magnitude - 701] : nullptr;
  }
}

class KunlunDriver final : public VendorDriver {
 public:
  KunlunDriver(Device::Type type, const rt::Library& library)
      : VendorDriver(type, library, "xpu_current_device", "xpu_set_device") {
    CountDevices(Required("xpu_device_count"));
  }

  bool Has(Capability capability) const override {
    switch (capability) {
      case Capability::kPinnedMemory: return host_alloc_ && host_free_;
      case Capability::kAsyncCopy: return static_cast<bool>(memcpy_async_);
      case Capability::kEvents:
        return event_create_ && event_destroy_ && event_record_ && event_wait_ && stream_wait_;
      case Capability::kEventQuery: return Has(Capability::kEvents) && event_query_;
      default: return false;
    }
  }

  void* Allocate(int index, size_t bytes) override {
    return Own(index, Create(index, malloc_, bytes, kMainMemory), bytes);
  }

  void Free(int index, void* pointer) override {
    const int owner = Disown(pointer, index);
    WaitThenRelease([&] { SynchronizeDevice(owner); }, [&] { Call(owner, free_, pointer); });
  }

  void* AllocatePinned(int index, size_t bytes) override {
    return Create(index, host_alloc_, bytes, 0);
  }

  void FreePinned(int index, void* pointer) override {
    WaitThenRelease([&] { SynchronizeDevice(index); }, [&] { Call(index, host_free_, pointer); });
  }

  void* CreateStream(int index) override {
    void* stream = Own(index, Create(index, stream_create_));
    const std::unique_lock lock(streams_mutex_);
    streams_.insert(stream);
    return stream;
  }

  // The stream stays listed until its work is done, for SynchronizeDevice on another thread.
  void DestroyStream(int index, void* stream) override {
    WaitThenRelease([&] { Synchronize(index, stream); },
                    [&] {
                      const std::unique_lock lock(streams_mutex_);
                      streams_.erase(stream);
                      Call(Disown(stream, index), stream_destroy_, stream);
                    });
  }

  void Synchronize(int index, void* stream) override {
    Call(OwnerOf(stream, index), wait_, stream);
  }

  // XRE has no such call. A stream that was created elsewhere is its owner's to wait for.
  void SynchronizeDevice(int index) override {
    const std::shared_lock lock(streams_mutex_);
    int status = StatusOn(index, wait_, nullptr);
    for (void* stream : streams_) {
      if (OwnerOf(stream, index) != index) continue;
      const int next = StatusOn(index, wait_, stream);
      if (status == 0) status = next;
    }
    Check(wait_.name, status);
  }

  void Copy(int index, void* destination, const void* source, size_t bytes, CopyKind kind,
            void* stream) override {
    const int on = OwnerOf(stream, index);
    const bool is_local = OwnerOf(destination, on) == on && OwnerOf(source, on) == on;
    if (!memcpy_async_ || !is_local) {
      Synchronize(index, stream);
      return CopyNow(on, destination, source, bytes, kind);
    }
    InPieces(destination, source, bytes, [&](void* to, const void* from, size_t size) {
      Call(on, memcpy_async_, to, from, size, NumberOf(kind), stream);
    });
  }

  void CopyNow(int index, void* destination, const void* source, size_t bytes,
               CopyKind kind) override {
    const int owner = OwnerOfCopy(destination, source, kind, index);
    const int source_owner = OwnerOf(source, owner);
    SynchronizeDevice(owner);
    if (source_owner != owner) SynchronizeDevice(source_owner);
    InPieces(destination, source, bytes, [&](void* to, const void* from, size_t size) {
      if (source_owner != owner)
        return Call(owner, memcpy_peer_, owner, to, source_owner, from, size);
      Call(owner, memcpy_, to, from, size, NumberOf(kind));
    });
    // Nothing says that a copy within the device is done when it returns.
    if (kind == CopyKind::kDeviceToDevice) Synchronize(owner, nullptr);
  }

  void* CreateEvent(int index, unsigned flags) override {
    if (flags != 0) {
      throw Error(Format("kunlun's events take no flags, but got {}", flags),
                  Error::Kind::kArgument, kInvalidParameter);
    }
    void* event = Own(index, Create(index, event_create_));
    const auto lock = LeafLock();
    unrecorded_.insert(event);
    return event;
  }

  void DestroyEvent(int index, void* event) override {
    Forget(event);
    Call(Disown(event, index), event_destroy_, event);
  }

  void RecordEvent(int index, void* event, void* stream) override {
    Call(OwnerOf(stream, index), event_record_, event, stream);
    Forget(event);
  }

  void WaitOnStream(int index, void* stream, void* event) override {
    if (IsRecorded(event)) Call(OwnerOf(stream, index), stream_wait_, stream, event);
  }

  void WaitForEvent(int index, void* event) override {
    if (IsRecorded(event)) Call(OwnerOf(event, index), event_wait_, event);
  }

  bool IsEventDone(int index, void* event) override {
    const int status = IsRecorded(event) ? StatusOn(OwnerOf(event, index), event_query_, event) : 0;
    const int magnitude = std::abs(status);
    if (magnitude != kNotReady && magnitude != kBusy) Check(event_query_.name, status);
    return status == 0;
  }

 private:
  // XRE returns these with either sign.
  enum Status : int {
    kNotReady = 600,
    kInvalidDevice = 701,
    kNoDevice = 703,
    kNoMemory = 705,
    kNoHostMemory = 706,
    kInvalidParameter = 707,
    kNoSupport = 712,
    kBusy = 716
  };
  static constexpr int kMainMemory = 0;

  static int NumberOf(CopyKind kind) {
    if (kind == CopyKind::kDeviceToDevice) return 2;
    return kind == CopyKind::kHostToDevice ? 1 : 0;
  }

  // One transfer of much more than this fails if its host pages are scattered.
  template <typename CopyPiece>
  static void InPieces(void* destination, const void* source, size_t bytes, const CopyPiece& copy) {
    constexpr size_t kMaxBytes = size_t{256} << 20;
    for (size_t done = 0; done < bytes; done += kMaxBytes) {
      copy(static_cast<char*>(destination) + done, static_cast<const char*>(source) + done,
           std::min(kMaxBytes, bytes - done));
    }
  }

  // What XRE does with an event that was never recorded is not documented, so it never sees one.
  bool IsRecorded(void* event) const {
    const auto lock = LeafLock();
    return !unrecorded_.contains(event);
  }

  void Forget(void* event) {
    const auto lock = LeafLock();
    unrecorded_.erase(event);
  }

  int IndexOf(int current) const override { return current % 64; }  // A simulator adds 64.
  int NotSupportedCode() const override { return kNoSupport; }

  Meaning Explain(int status) override {
    const int magnitude = std::abs(status);
    const char* name = XreErrorName(magnitude);
    const std::string text = name != nullptr ? Format("XPUERR_{}", name) : "";
    switch (magnitude) {
      case kInvalidDevice:
      case kNoDevice: return {Error::Kind::kDeviceNotFound, text};
      case kNoMemory:
      case kNoHostMemory: return {Error::Kind::kOutOfMemory, text};
      case kInvalidParameter: return {Error::Kind::kArgument, text};
      case kNoSupport: return {Error::Kind::kNotSupported, text};
      default: return {Error::Kind::kDeviceFailure, text};
    }
  }

  VendorFunction<void**, uint64_t, int> malloc_ = Required("xpu_malloc");
  VendorFunction<void*> free_ = Required("xpu_free");
  VendorFunction<void**, uint64_t, unsigned> host_alloc_ = Optional("xpu_host_alloc");
  VendorFunction<void*> host_free_ = Optional("xpu_host_free");
  VendorFunction<void*, const void*, uint64_t, int> memcpy_ = Required("xpu_memcpy");
  VendorFunction<void*, const void*, uint64_t, int, void*> memcpy_async_ =
      Optional("xpu_memcpy_async");
  VendorFunction<int, void*, int, const void*, uint64_t> memcpy_peer_ = Optional("xpu_memcpy_peer");
  VendorFunction<void**> stream_create_ = Required("xpu_stream_create");
  VendorFunction<void*> stream_destroy_ = Required("xpu_stream_destroy");
  VendorFunction<void*> wait_ = Required("xpu_wait");
  VendorFunction<void*, void*> stream_wait_ = Optional("xpu_stream_wait_event");
  VendorFunction<void**> event_create_ = Optional("xpu_event_create");
  VendorFunction<void*> event_destroy_ = Optional("xpu_event_destroy");
  VendorFunction<void*, void*> event_record_ = Optional("xpu_event_record");
  VendorFunction<void*> event_wait_ = Optional("xpu_event_wait");
  VendorFunction<void*> event_query_ = Optional("xpu_event_query");

  std::shared_mutex streams_mutex_;  // Keeps a stream alive while it is waited for.
  std::set<void*> streams_;
  std::set<void*> unrecorded_;  // Guarded by the LeafLock.
};

}  // namespace

DriverSource KunlunSource() {
  // INFINI_BUILT_KUNLUN_ROOT is the folder that this build was configured with, if any.
  return {{{"InfiniRT_KUNLUN_ROOT", "XRE_ROOT", "KUNLUN_HOME"},
           {INFINI_BUILT_KUNLUN_ROOT, "/usr/local/xpu"},
           {"xre/so", "so", "lib64", "lib"},
           {"libxpurt.so*"},
           {"libxpurt.so"}},
          OpenDriverOf<KunlunDriver>};
}

}  // namespace infini::rt
