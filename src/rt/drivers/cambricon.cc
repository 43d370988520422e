// Cambricon's CNRT, from version 6. It calls streams queues, and events notifiers.
#include "rt/drivers/drivers.h"
#include "rt/vendor_driver.h"

namespace infini::rt {
namespace {

class CambriconDriver final : public VendorDriver {
 public:
  CambriconDriver(Device::Type type, const rt::Library& library)
      : VendorDriver(type, library, "cnrtGetDevice", "cnrtSetDevice") {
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
      case Capability::kPinnedMemory: return host_malloc_ && free_host_;
      case Capability::kAsyncCopy: return static_cast<bool>(memcpy_async_);
      case Capability::kAsyncFill: return static_cast<bool>(memset_async_);
      case Capability::kMemoryInfo: return static_cast<bool>(memory_info_);
      case Capability::kEvents:
        return notifier_create_ && notifier_destroy_ && place_ && notifier_wait_ && queue_wait_;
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

  void Free(int index, void* pointer) override {
    const int owner = Disown(pointer, index);
    WaitThenRelease([&] { SynchronizeDevice(owner); }, [&] { Call(owner, free_, pointer); });
  }

  void* AllocatePinned(int index, size_t bytes) override {
    return Create(index, host_malloc_, bytes);
  }

  void FreePinned(int index, void* pointer) override {
    WaitThenRelease([&] { SynchronizeDevice(index); }, [&] { Call(index, free_host_, pointer); });
  }

  MemoryInfo QueryMemory(int index) override {
    MemoryInfo info{};
    Call(index, memory_info_, &info.free_bytes, &info.total_bytes);
    return info;
  }

  void* CreateStream(int index) override { return Own(index, Create(index, queue_create_)); }

  void DestroyStream(int index, void* stream) override {
    WaitThenRelease([&] { Synchronize(index, stream); },
                    [&] { Call(Disown(stream, index), queue_destroy_, stream); });
  }

  void Synchronize(int index, void* stream) override {
    Call(OwnerOf(stream, index), queue_sync_, stream);
  }
  void SynchronizeDevice(int index) override { Call(index, sync_device_); }

  void Copy(int index, void* destination, const void* source, size_t bytes, CopyKind kind,
            void* stream) override {
    if (memcpy_async_)
      return Call(OwnerOf(stream, index), memcpy_async_, destination, source, bytes, stream,
                  NumberOf(kind));
    CopyNow(index, destination, source, bytes, kind);
  }

  void CopyNow(int index, void* destination, const void* source, size_t bytes,
               CopyKind kind) override {
    const int owner = OwnerOfCopy(destination, source, kind, index);
    SynchronizeDevice(owner);
    Call(owner, memcpy_, destination, source, bytes, NumberOf(kind));
  }

  void FillNow(int index, void* destination, int value, size_t bytes) override {
    if (!memset_) return Driver::FillNow(index, destination, value, bytes);
    const int owner = OwnerOf(destination, index);
    SynchronizeDevice(owner);
    Call(owner, memset_, destination, value, bytes);
  }

  void Fill(int index, void* destination, int value, size_t bytes, void* stream) override {
    Call(OwnerOf(stream, index), memset_async_, destination, value, bytes, stream);
  }

  // The flags only give leave to do less, so a plain notifier serves them all.
  void* CreateEvent(int index, unsigned /*flags*/) override {
    return Own(index, Create(index, notifier_create_));
  }
  void DestroyEvent(int index, void* event) override {
    Call(Disown(event, index), notifier_destroy_, event);
  }
  void RecordEvent(int index, void* event, void* stream) override {
    Call(OwnerOf(stream, index), place_, event, stream);
  }
  void WaitOnStream(int index, void* stream, void* event) override {
    Call(OwnerOf(stream, index), queue_wait_, event, stream, 0);
  }
  void WaitForEvent(int index, void* event) override {
    Call(OwnerOf(event, index), notifier_wait_, event);
  }

  bool IsEventDone(int index, void* event) override {
    const int status = StatusOn(OwnerOf(event, index), notifier_query_, event);
    if (status != kNotReady && status != kBusy) Check(notifier_query_.name, status);
    return status == 0;
  }

  float MillisecondsBetween(int index, void* start, void* end) override {
    float milliseconds = 0;
    Call(OwnerOf(start, index), elapsed_time_, start, end, &milliseconds);
    return milliseconds;
  }

  void BeginCapture(int index, void* stream, int mode) override {
    Call(OwnerOf(stream, index), begin_capture_, stream, mode);
  }

  void* EndCapture(int index, void* stream) override {
    void* graph = nullptr;
    Call(OwnerOf(stream, index), end_capture_, stream, &graph);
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
  enum Status : int {
    kNotReady = 1,
    kNoDevice = 100004,
    kInvalidDevice = 100005,
    kInvalidArguments = 100006,
    kUnsupported = 100050,
    kNoMemory = 100100,
    kBusy = 632014
  };

  static int NumberOf(CopyKind kind) {
    if (kind == CopyKind::kDeviceToDevice) return 1;
    return kind == CopyKind::kHostToDevice ? 0 : 2;
  }

  int NotSupportedCode() const override { return kUnsupported; }

  Meaning Explain(int status) override {
    const std::string text = TextFrom(Optional("cnrtGetErrorStr"), status);
    switch (status) {
      case kNoDevice:
      case kInvalidDevice: return {Error::Kind::kDeviceNotFound, text};
      case kInvalidArguments: return {Error::Kind::kArgument, text};
      case kUnsupported: return {Error::Kind::kNotSupported, text};
      case kNoMemory: return {Error::Kind::kOutOfMemory, text};
      default: return {Error::Kind::kDeviceFailure, text};
    }
  }

  VendorFunction<> sync_device_ = Required("cnrtSyncDevice");
  VendorFunction<void**, size_t> malloc_ = Required("cnrtMalloc");
  VendorFunction<void*> free_ = Required("cnrtFree");
  VendorFunction<void**, size_t> host_malloc_ = Optional("cnrtHostMalloc");
  VendorFunction<void*> free_host_ = Optional("cnrtFreeHost");
  VendorFunction<size_t*, size_t*> memory_info_ = Optional("cnrtMemGetInfo");
  VendorFunction<void*, const void*, size_t, int> memcpy_ = Required("cnrtMemcpy");
  VendorFunction<void*, const void*, size_t, void*, int> memcpy_async_ =
      Optional("cnrtMemcpyAsync_V2");
  VendorFunction<void*, int, size_t> memset_ = Optional("cnrtMemset");
  VendorFunction<void*, int, size_t, void*> memset_async_ = Optional("cnrtMemsetAsync");
  VendorFunction<void**> queue_create_ = Required("cnrtQueueCreate");
  VendorFunction<void*> queue_destroy_ = Required("cnrtQueueDestroy");
  VendorFunction<void*> queue_sync_ = Required("cnrtQueueSync");
  VendorFunction<void*, void*, unsigned> queue_wait_ = Optional("cnrtQueueWaitNotifier");
  VendorFunction<void**> notifier_create_ = Optional("cnrtNotifierCreate");
  VendorFunction<void*> notifier_destroy_ = Optional("cnrtNotifierDestroy");
  VendorFunction<void*, void*> place_ = Optional("cnrtPlaceNotifier");
  VendorFunction<void*> notifier_wait_ = Optional("cnrtWaitNotifier");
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
