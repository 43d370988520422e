// Cambricon's CNRT, from version 6. It calls streams queues, and events notifiers.
#include "rt/drivers/drivers.h"
#include "rt/ordering_driver.h"

namespace infini::rt {
namespace {

class CambriconDriver final : public OrderingDriver {
 public:
  CambriconDriver(Device::Type type, const rt::Library& library)
      : OrderingDriver(type, library, kNames) {
    const VendorFunction<int*, int*, int*> get_version = Optional("cnrtGetLibVersion");
    int major = 0;
    int minor = 0;
    int patch = 0;
    if (get_version && get_version.address(&major, &minor, &patch) == 0 && major < 6) {
      Fail("{} is CNRT {}.{}.{}, but 6 or later is needed", library.path(), major, minor, patch);
    }
    if (!memcpy_async_) memcpy_async_ = Optional("cnrtMemcpyAsync_V3");
    CountDevices(Required("cnrtGetDeviceCount"));
  }

  bool Has(Capability capability) const override {
    switch (capability) {
      case Capability::kPinnedMemory: return host_malloc_ && CanFreePinned();
      case Capability::kAsyncCopy: return static_cast<bool>(memcpy_async_);
      case Capability::kAsyncFill: return static_cast<bool>(memset_async_);
      case Capability::kMemoryInfo: return static_cast<bool>(memory_info_);
      case Capability::kEvents: return HasEventFunctions() && queue_wait_;
      case Capability::kEventQuery: return Has(Capability::kEvents) && notifier_query_;
      case Capability::kEventTiming: return Has(Capability::kEvents) && elapsed_time_;
      case Capability::kGraphs:
        return begin_capture_ && end_capture_ && instantiate_ && invoke_ && topo_destroy_ &&
               entity_destroy_;
      default: return false;
    }
  }

  void* Allocate(int index, size_t bytes) override {
    return Own(index, Create(index, malloc_, bytes), bytes);
  }

  void* AllocatePinned(int index, size_t bytes) override {
    return Create(index, host_malloc_, bytes);
  }

  MemoryInfo QueryMemory(int index) override {
    MemoryInfo info{};
    Call(index, memory_info_, &info.free_bytes, &info.total_bytes);
    return info;
  }

  void Fill(int index, void* destination, int value, size_t bytes, void* stream) override {
    Call(OwnerOf(stream, index), memset_async_, destination, value, bytes, stream);
  }

  float MillisecondsBetween(int index, void* start, void* end) override {
    float milliseconds = 0;
    Call(OwnerOf(start, index), elapsed_time_, start, end, &milliseconds);
    return milliseconds;
  }

  void BeginCapture(int index, void* stream, int mode) override {
    SwitchCapture(index, stream, true,
                  [&](int owner) { Call(owner, begin_capture_, stream, mode); });
  }

  void* EndCapture(int index, void* stream) override {
    void* graph = nullptr;
    SwitchCapture(index, stream, false,
                  [&](int owner) { Call(owner, end_capture_, stream, &graph); });
    return graph;
  }

  void* Instantiate(int index, void* graph) override {
    return Create(index, instantiate_, graph, nullptr, nullptr, 0);
  }
  void Launch(int index, void* executable, void* stream) override {
    Call(OwnerOf(stream, index), invoke_, executable, stream);
  }
  void DestroyGraph(int index, void* graph) override { Call(index, topo_destroy_, graph); }
  void DestroyExecutable(int index, void* executable) override {
    Call(index, entity_destroy_, executable);
  }

 private:
  static constexpr Names kNames = {
      .get_device = "cnrtGetDevice",
      .set_device = "cnrtSetDevice",
      .wait_for_device = "cnrtSyncDevice",
      .free = "cnrtFree",
      .free_pinned = "cnrtFreeHost",
      .create_stream = "cnrtQueueCreate",
      .destroy_stream = "cnrtQueueDestroy",
      .wait_for_stream = "cnrtQueueSync",
      .create_event = "cnrtNotifierCreate",
      .destroy_event = "cnrtNotifierDestroy",
      .record_event = "cnrtPlaceNotifier",
      .wait_for_event = "cnrtWaitNotifier",
  };

  enum Status : int {
    kNotReady = 1,
    kNoDevice = 100004,
    kInvalidDevice = 100005,
    kInvalidArguments = 100006,
    kAllocationFailed = 100010,
    kUnsupported = 100050,
    kNoMemory = 100100,
    kBusy = 632014
  };

  static int NumberOf(CopyKind kind) {
    if (kind == CopyKind::kDeviceToDevice) return 1;
    return kind == CopyKind::kHostToDevice ? 0 : 2;
  }

  void CopyBlocking(int index, void* to, const void* from, size_t bytes, CopyKind kind) override {
    Call(index, memcpy_, to, from, bytes, NumberOf(kind));
  }

  void CopyQueued(int index, void* to, const void* from, size_t bytes, CopyKind kind,
                  void* stream) override {
    Call(index, memcpy_async_, to, from, bytes, stream, NumberOf(kind));
  }

  void FillBlocking(int index, void* to, int value, size_t bytes) override {
    if (!memset_) return OrderingDriver::FillBlocking(index, to, value, bytes);
    Call(index, memset_, to, value, bytes);
  }

  void QueueWait(int index, void* stream, void* event) override {
    Call(index, queue_wait_, event, stream, 0);
  }

  bool Poll(int index, void* event) override {
    const int status = StatusOn(index, notifier_query_, event);
    if (status != kNotReady && status != kBusy) Check(notifier_query_.name, status);
    return status == 0;
  }

  int NotSupportedCode() const override { return kUnsupported; }

  Meaning Explain(const std::string& /*function*/, int status) override {
    const std::string text = TextFrom(Optional("cnrtGetErrorStr"), status);
    switch (status) {
      case kNoDevice:
      case kInvalidDevice: return {Error::Kind::kDeviceNotFound, text};
      case kInvalidArguments: return {Error::Kind::kArgument, text};
      case kUnsupported: return {Error::Kind::kNotSupported, text};
      case kAllocationFailed:
      case kNoMemory: return {Error::Kind::kOutOfMemory, text};
      default: return {Error::Kind::kDeviceFailure, text};
    }
  }

  VendorFunction<void**, size_t> malloc_ = Required("cnrtMalloc");
  VendorFunction<void**, size_t> host_malloc_ = Optional("cnrtHostMalloc");
  VendorFunction<size_t*, size_t*> memory_info_ = Optional("cnrtMemGetInfo");
  VendorFunction<void*, const void*, size_t, int> memcpy_ = Required("cnrtMemcpy");
  VendorFunction<void*, const void*, size_t, void*, int> memcpy_async_ =
      Optional("cnrtMemcpyAsync_V2");
  VendorFunction<void*, int, size_t> memset_ = Optional("cnrtMemset");
  VendorFunction<void*, int, size_t, void*> memset_async_ = Optional("cnrtMemsetAsync");
  VendorFunction<void*, void*, unsigned> queue_wait_ = Optional("cnrtQueueWaitNotifier");
  VendorFunction<void*> notifier_query_ = Optional("cnrtQueryNotifier");
  VendorFunction<void*, void*, float*> elapsed_time_ = Optional("cnrtNotifierElapsedTime");
  VendorFunction<void*, int> begin_capture_ = Optional("cnrtQueueBeginCapture");
  VendorFunction<void*, void**> end_capture_ = Optional("cnrtQueueEndCapture");
  VendorFunction<void**, void*, void**, char*, size_t> instantiate_ =
      Optional("cnrtTaskTopoInstantiate");
  VendorFunction<void*, void*> invoke_ = Optional("cnrtTaskTopoEntityInvoke");
  VendorFunction<void*> topo_destroy_ = Optional("cnrtTaskTopoDestroy");
  VendorFunction<void*> entity_destroy_ = Optional("cnrtTaskTopoEntityDestroy");
};

}  // namespace

DriverSource CambriconSource() {
  return {{{"NEUWARE_HOME"}, {"/usr/local/neuware"}, {"lib64"}, {"libcnrt.so*"}, {"libcnrt.so"}},
          OpenDriverOf<CambriconDriver>};
}

}  // namespace infini::rt
