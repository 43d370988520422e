// Ascend's ACL.
#include "rt/drivers/drivers.h"
#include "rt/ordering_driver.h"

namespace infini::rt {
namespace {

class AscendDriver final : public OrderingDriver {
 public:
  // aclFinalize is never called, since it would end ACL for the whole process.
  AscendDriver(Device::Type type, const rt::Library& library)
      : OrderingDriver(type, library, kNames) {
    const VendorFunction<const char*> initialize = Required("aclInit");
    const int status = initialize.address(nullptr);
    if (status != kAlreadyInitialized) Check(initialize.name, status);
    CountDevices(Required("aclrtGetDeviceCount"));
  }

  bool Has(Capability capability) const override {
    switch (capability) {
      case Capability::kPinnedMemory: return malloc_host_ && CanFreePinned();
      case Capability::kAsyncCopy: return static_cast<bool>(memcpy_async_);
      case Capability::kAsyncFill: return static_cast<bool>(memset_async_);
      case Capability::kMemoryInfo: return static_cast<bool>(memory_info_);
      case Capability::kEvents: return HasEventFunctions() && stream_wait_;
      case Capability::kEventQuery: return Has(Capability::kEvents) && event_query_;
      case Capability::kEventTiming: return Has(Capability::kEvents) && event_time_;
      case Capability::kGraphs: return begin_capture_ && end_capture_ && execute_ && model_destroy_;
      default: return false;
    }
  }

  void* Allocate(int index, size_t bytes) override {
    return Own(index, Create(index, malloc_, bytes, kHugePagesFirst), bytes);
  }

  void* AllocatePinned(int index, size_t bytes) override {
    return Create(index, malloc_host_, bytes);
  }

  MemoryInfo QueryMemory(int index) override {
    MemoryInfo info{};
    Call(index, memory_info_, kHighBandwidthMemory, &info.free_bytes, &info.total_bytes);
    return info;
  }

  void Fill(int index, void* destination, int value, size_t bytes, void* stream) override {
    Call(OwnerOf(stream, index), memset_async_, destination, bytes, value, bytes, stream);
  }

  float MillisecondsBetween(int index, void* start, void* end) override {
    float milliseconds = 0;
    Call(OwnerOf(start, index), event_time_, &milliseconds, start, end);
    return milliseconds;
  }

  void BeginCapture(int index, void* stream, int mode) override {
    SwitchCapture(index, stream, true,
                  [&](int owner) { Call(owner, begin_capture_, stream, mode); });
  }

  void* EndCapture(int index, void* stream) override {
    const int owner = OwnerOf(stream, index);
    void* model = nullptr;
    SwitchCapture(index, stream, false, [&](int) { Call(owner, end_capture_, stream, &model); });
    return new SharedModel(model, [this, owner](void* unused) {
      IgnoringErrors([&] {
        Settle(owner);
        Call(owner, model_destroy_, unused);
      });
    });
  }

  void* Instantiate(int /*index*/, void* graph) override {
    return new SharedModel(*static_cast<SharedModel*>(graph));
  }

  void Launch(int index, void* executable, void* stream) override {
    Call(OwnerOf(stream, index), execute_, static_cast<SharedModel*>(executable)->get(), stream);
  }

  void DestroyGraph(int /*index*/, void* graph) override {
    delete static_cast<SharedModel*>(graph);
  }
  void DestroyExecutable(int index, void* executable) override { DestroyGraph(index, executable); }

 private:
  static constexpr Names kNames = {
      .get_device = "aclrtGetDevice",
      .set_device = "aclrtSetDevice",
      .wait_for_device = "aclrtSynchronizeDevice",
      .free = "aclrtFree",
      .free_pinned = "aclrtFreeHost",
      .create_stream = "aclrtCreateStream",
      .destroy_stream = "aclrtDestroyStream",
      .wait_for_stream = "aclrtSynchronizeStream",
      .create_event = "aclrtCreateEventExWithFlag",
      .destroy_event = "aclrtDestroyEvent",
      .record_event = "aclrtRecordEvent",
      .wait_for_event = "aclrtSynchronizeEvent",
  };

  // ACL's captured model is ready to run, so a graph and its executables share the one model.
  using SharedModel = std::shared_ptr<void>;

  static constexpr int kAlreadyInitialized = 100002;
  static constexpr int kUnsupported = 207000;
  static constexpr int kHugePagesFirst = 0;
  static constexpr int kHighBandwidthMemory = 1;
  static constexpr uint32_t kEventSync = 1;
  static constexpr uint32_t kEventTimeLine = 8;

  static int NumberOf(CopyKind kind) {
    if (kind == CopyKind::kDeviceToDevice) return 3;
    return kind == CopyKind::kHostToDevice ? 1 : 2;
  }

  void CopyBlocking(int index, void* to, const void* from, size_t bytes, CopyKind kind) override {
    Call(index, memcpy_, to, bytes, from, bytes, NumberOf(kind));
  }

  void CopyQueued(int index, void* to, const void* from, size_t bytes, CopyKind kind,
                  void* stream) override {
    Call(index, memcpy_async_, to, bytes, from, bytes, NumberOf(kind), stream);
  }

  void FillBlocking(int index, void* to, int value, size_t bytes) override {
    if (!memset_) return OrderingDriver::FillBlocking(index, to, value, bytes);
    Call(index, memset_, to, bytes, value, bytes);
  }

  // An event from the plain aclrtCreateEvent can be neither recorded again nor captured.
  void* CreateBareEvent(int index, const Symbol& create) override {
    return Create(index, VendorFunction<void**, uint32_t>(create), kEventSync | kEventTimeLine);
  }

  void QueueWait(int index, void* stream, void* event) override {
    Call(index, stream_wait_, stream, event);
  }

  bool Poll(int index, void* event) override {
    int state = 0;
    Call(index, event_query_, event, &state);
    return state == 1;
  }

  int NotSupportedCode() const override { return kUnsupported; }

  // Each mistake has one number from ACL, and one from the runtime below it.
  Meaning Explain(const std::string& /*function*/, int status) override {
    const std::string text = TextFrom(Optional("aclGetRecentErrMsg"));
    switch (status) {
      case 100000:
      case 107000: return {Error::Kind::kArgument, text};
      case 107001:
      case 207004: return {Error::Kind::kDeviceNotFound, text};
      case 200000:
      case 207001:
      case 207018: return {Error::Kind::kOutOfMemory, text};
      case 200006:
      case kUnsupported: return {Error::Kind::kNotSupported, text};
      default: return {Error::Kind::kDeviceFailure, text};
    }
  }

  VendorFunction<void**, size_t, int> malloc_ = Required("aclrtMalloc");
  VendorFunction<void**, size_t> malloc_host_ = Optional("aclrtMallocHost");
  VendorFunction<int, size_t*, size_t*> memory_info_ = Optional("aclrtGetMemInfo");
  VendorFunction<void*, size_t, const void*, size_t, int> memcpy_ = Required("aclrtMemcpy");
  VendorFunction<void*, size_t, const void*, size_t, int, void*> memcpy_async_ =
      Optional("aclrtMemcpyAsync");
  VendorFunction<void*, size_t, int, size_t> memset_ = Optional("aclrtMemset");
  VendorFunction<void*, size_t, int, size_t, void*> memset_async_ = Optional("aclrtMemsetAsync");
  VendorFunction<void*, void*> stream_wait_ = Optional("aclrtStreamWaitEvent");
  VendorFunction<void*, int*> event_query_ = Optional("aclrtQueryEventStatus");
  VendorFunction<float*, void*, void*> event_time_ = Optional("aclrtEventElapsedTime");
  VendorFunction<void*, int> begin_capture_ = Optional("aclmdlRICaptureBegin");
  VendorFunction<void*, void**> end_capture_ = Optional("aclmdlRICaptureEnd");
  VendorFunction<void*, void*> execute_ = Optional("aclmdlRIExecuteAsync");
  VendorFunction<void*> model_destroy_ = Optional("aclmdlRIDestroy");
};

}  // namespace

DriverSource AscendSource() {
  return {{{"ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"},
           {"/usr/local/Ascend/cann", "/usr/local/Ascend/ascend-toolkit/latest"},
           {"lib64"},
           {"libacl_rt.so", "libascendcl.so"},
           {"libacl_rt.so", "libascendcl.so"}},
          OpenDriverOf<AscendDriver>};
}

}  // namespace infini::rt
