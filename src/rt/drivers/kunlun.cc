// Kunlun's XRE, 4.33 and 5.x.
#include <algorithm>
#include <cstdlib>

#include "rt/drivers/drivers.h"
#include "rt/ordering_driver.h"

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

class KunlunDriver final : public OrderingDriver {
 public:
  KunlunDriver(Device::Type type, const rt::Library& library)
      : OrderingDriver(type, library, kNames) {
    CountDevices(Required("xpu_device_count"));
  }

  bool Has(Capability capability) const override {
    switch (capability) {
      case Capability::kPinnedMemory: return host_alloc_ && CanFreePinned();
      case Capability::kAsyncCopy: return static_cast<bool>(memcpy_async_);
      case Capability::kEvents: return HasEventFunctions() && stream_wait_;
      case Capability::kEventQuery: return Has(Capability::kEvents) && event_query_;
      default: return false;
    }
  }

  void* Allocate(int index, size_t bytes) override {
    return Own(index, Create(index, malloc_, bytes, kMainMemory), bytes);
  }

  void* AllocatePinned(int index, size_t bytes) override {
    return Create(index, host_alloc_, bytes, 0);
  }

  void* CreateEvent(int index, unsigned flags) override {
    if (flags != 0)
      throw Error("kunlun's events take no flags", Error::Kind::kArgument, kInvalidParameter);
    return OrderingDriver::CreateEvent(index, flags);
  }

 private:
  static constexpr Names kNames = {
      .get_device = "xpu_current_device",
      .set_device = "xpu_set_device",
      .wait_for_device = nullptr,
      .free = "xpu_free",
      .free_pinned = "xpu_host_free",
      .create_stream = "xpu_stream_create",
      .destroy_stream = "xpu_stream_destroy",
      .wait_for_stream = "xpu_wait",
      .create_event = "xpu_event_create",
      .destroy_event = "xpu_event_destroy",
      .record_event = "xpu_event_record",
      .wait_for_event = "xpu_event_wait",
  };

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

  void CopyBlocking(int index, void* to, const void* from, size_t bytes, CopyKind kind) override {
    InPieces(to, from, bytes, [&](void* target, const void* source, size_t size) {
      Call(index, memcpy_, target, source, size, NumberOf(kind));
    });
  }

  void CopyQueued(int index, void* to, const void* from, size_t bytes, CopyKind kind,
                  void* stream) override {
    InPieces(to, from, bytes, [&](void* target, const void* source, size_t size) {
      Call(index, memcpy_async_, target, source, size, NumberOf(kind), stream);
    });
  }

  void CopyBetween(int to_index, void* to, int from_index, const void* from,
                   size_t bytes) override {
    if (!memcpy_peer_) return OrderingDriver::CopyBetween(to_index, to, from_index, from, bytes);
    InPieces(to, from, bytes, [&](void* target, const void* source, size_t size) {
      Call(to_index, memcpy_peer_, to_index, target, from_index, source, size);
    });
  }

  void QueueWait(int index, void* stream, void* event) override {
    Call(index, stream_wait_, stream, event);
  }

  bool Poll(int index, void* event) override {
    const int status = StatusOn(index, event_query_, event);
    const int magnitude = std::abs(status);
    if (magnitude != kNotReady && magnitude != kBusy) Check(event_query_.name, status);
    return status == 0;
  }

  int IndexOf(int current) const override { return current % 64; }  // A simulator adds 64.
  int NotSupportedCode() const override { return kNoSupport; }

  // These answer kNoSupport if their stream has failed. A failure that is kept for a stream is
  // reported under the name of its wait.
  static bool NeedsSoundStream(const std::string& function) {
    return function == kNames.record_event || function == kNames.wait_for_event ||
           function == kNames.wait_for_stream || function == "xpu_stream_wait_event" ||
           function == "xpu_event_query";
  }

  Meaning Explain(const std::string& function, int status) override {
    const int magnitude = std::abs(status);
    const char* name = XreErrorName(magnitude);
    const std::string text = name != nullptr ? Format("XPUERR_{}", name) : "";
    if (magnitude == kNoSupport && NeedsSoundStream(function))
      return {Error::Kind::kDeviceFailure, text + ", as earlier work on the stream has failed"};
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
  VendorFunction<void**, uint64_t, unsigned> host_alloc_ = Optional("xpu_host_alloc");
  VendorFunction<void*, const void*, uint64_t, int> memcpy_ = Required("xpu_memcpy");
  VendorFunction<void*, const void*, uint64_t, int, void*> memcpy_async_ =
      Optional("xpu_memcpy_async");
  VendorFunction<int, void*, int, const void*, uint64_t> memcpy_peer_ = Optional("xpu_memcpy_peer");
  VendorFunction<void*, void*> stream_wait_ = Optional("xpu_stream_wait_event");
  VendorFunction<void*> event_query_ = Optional("xpu_event_query");
};

}  // namespace

DriverSource KunlunSource() {
  // INFINI_BUILT_KUNLUN_ROOT is the folder that this build was configured with, if any.
  return {{{"InfiniRT_KUNLUN_ROOT", "XRE_ROOT", "KUNLUN_HOME"},
           {INFINI_BUILT_KUNLUN_ROOT, "/usr/local/xpu"},
           {"xre/so", "so", "lib64", "lib"},
           {"libxpurt.so*"},
           {"libxpurt.so", "libxpurt.so.2", "libxpurt.so.1"}},
          OpenDriverOf<KunlunDriver>};
}

}  // namespace infini::rt
