// NVIDIA's runtime, and those that copy its interface under their own prefix.
#include <algorithm>
#include <mutex>

#include "base/leaf_lock.h"
#include "rt/drivers/drivers.h"
#include "rt/vendor_driver.h"

namespace infini::rt {
namespace {

struct CudaVendor {
  Device::Type type;
  std::string prefix;
  LibrarySearch search;
  bool has_async_allocation = true;
};

// The last folder is for NVIDIA's pip packages. A kernel module needs the version that it was built
// for.
LibrarySearch NvidiaSearch() {
  LibrarySearch search{{"INFINI_CUDA_ROOT"},
                       {"/usr/local/cuda"},
                       {"lib64", "lib", "*/lib"},
                       {"libcudart.so*"},
                       {"libcudart.so.13", "libcudart.so.12"}};
  // Python adds the pip packages. They beat a toolkit, since PyTorch can use no others.
  search.later_variables = {"CUDA_HOME", "CUDA_PATH"};
#ifdef INFINI_CUDA_MAJOR
  search.files = search.plain_names = {Format("libcudart.so.{}", INFINI_CUDA_MAJOR)};
#endif
  return search;
}

const CudaVendor& CudaVendorOf(Device::Type type) {
  using enum Device::Type;
  static const auto& vendors = *new std::vector<CudaVendor>{
      {kNvidia, "cuda", NvidiaSearch()},
      {kMetax,
       "mc",
       {{"MACA_PATH"}, {"/opt/maca"}, {"lib"}, {"libmcruntime.so*"}, {"libmcruntime.so"}}},
      {kMoore,
       "musa",
       {{"MUSA_ROOT", "MUSA_HOME", "MUSA_PATH"},
        {"/usr/local/musa"},
        {"lib"},
        {"libmusart.so*"},
        {"libmusart.so", "libmusart.so.5", "libmusart.so.4"}},
       false},
      {kIluvatar,
       "cuda",
       {{"COREX_ROOT"}, {"/usr/local/corex"}, {"lib", "lib64"}, {"libcudart.so*"}}},
      {kHygon,
       "cuda",
       {{"DTK_ROOT", "ROCM_PATH"},
        {"/opt/dtk"},
        {"cuda/lib64", "cuda/cuda/lib64", "cuda/cuda-*/lib64"},
        {"libcudart.so*"}}},
      {kThead,
       "cuda",
       {{"PPU_SDK", "PPU_HOME", "PPU_SDK_ROOT"},
        {"/usr/local/PPU_SDK"},
        {"CUDA_SDK/lib64"},
        {"libcudart.so*"}}},
      {kMars,
       "hc",
       {{"HPCC_PATH"}, {"/opt/hpcc"}, {"lib"}, {"libhcruntime.so*"}, {"libhcruntime.so"}}},
  };
  const auto found = std::ranges::find(vendors, type, &CudaVendor::type);
  if (found == vendors.end()) Fail("the CUDA-like driver has no row for it");
  return *found;
}

// Such a library finds a handle's device, and a failure of queued work sticks. Before a blocking
// copy or a free it waits by itself, but only for the current device.
class CudaLikeDriver final : public VendorDriver {
 public:
  CudaLikeDriver(const CudaVendor& vendor, const rt::Library& library)
      : VendorDriver(vendor.type, library,
                     {.get_device = vendor.prefix + "GetDevice",
                      .set_device = vendor.prefix + "SetDevice",
                      .always_sets_device = true,
                      .exchange_capture_mode = vendor.prefix + "ThreadExchangeStreamCaptureMode"}),
        vendor_(vendor) {
    CountDevices(Needs("GetDeviceCount"));
    pools_ = std::vector<Pool>(DeviceCount());
  }

  bool Has(Capability capability) const override {
    switch (capability) {
      case Capability::kPinnedMemory: return malloc_host_ && free_host_;
      case Capability::kAsyncCopy: return static_cast<bool>(memcpy_async_);
      case Capability::kAsyncFill: return static_cast<bool>(memset_async_);
      case Capability::kAsyncAllocation:
        return vendor_.has_async_allocation && malloc_async_ && free_async_;
      case Capability::kMemoryInfo: return static_cast<bool>(memory_info_);
      case Capability::kEvents:
        return event_create_ && event_destroy_ && event_record_ && event_wait_ && stream_wait_;
      case Capability::kEventQuery: return Has(Capability::kEvents) && event_query_;
      case Capability::kEventTiming: return Has(Capability::kEvents) && event_time_;
      case Capability::kGraphs:
        return begin_capture_ && end_capture_ && instantiate_ && launch_ && graph_destroy_ &&
               executable_destroy_;
      default: return false;
    }
  }

  void* Allocate(int index, size_t bytes) override {
    void* memory = nullptr;
    int status = StatusOn(index, malloc_, &memory, bytes);
    if (void* pool = pools_[index].handle; status == kNoMemory && pool != nullptr) {
      // The pool may be holding the memory that is wanted, or be about to get it back.
      ForgetLastError();
      AwaitQueuedWork(index);
      Call(index, trim_pool_, pool, 0);
      status = StatusOn(index, malloc_, &memory, bytes);
    }
    Check(malloc_.name, status);
    return Own(index, memory, bytes);
  }

  void Free(int index, void* pointer) override {
    const int owner = Disown(pointer, index);
    // The library does not wait by itself for memory that was allocated on a stream.
    if (TakeOrigin(pointer) != Origin::kOther) AwaitQueuedWork(owner);
    Call(owner, free_, pointer);
  }

  void FreePinned(int index, void* pointer) override {
    for (const int used : DevicesInUse()) {
      if (used != index) AwaitQueuedWork(used);
    }
    Call(index, free_host_, pointer);
  }

  // MetaX takes flags here. The others ignore a third argument.
  void* AllocatePinned(int index, size_t bytes) override {
    return Create(index, malloc_host_, bytes, 0);
  }

  void* AllocateOnStream(int index, size_t bytes, void* stream) override {
    const Origin origin = IsCapturing(index, stream) ? Origin::kInCapture : Origin::kOnStream;
    void* pool = PoolOf(index);
    void* memory = pool != nullptr ? Create(index, malloc_from_pool_, bytes, pool, stream)
                                   : Create(index, malloc_async_, bytes, stream);
    Own(index, memory, bytes);
    const auto lock = LeafLock();
    origins_[memory] = origin;
    return memory;
  }

  void FreeOnStream(int index, void* pointer, void* stream) override {
    const int owner = Disown(pointer, index);
    if (TakeOrigin(pointer) != Origin::kOnStream || !IsCapturing(index, stream))
      return Call(index, free_async_, pointer, stream);
    // A graph can release only the memory of graphs.
    AwaitQueuedWork(owner);
    Call(owner, free_, pointer);
  }

  MemoryInfo QueryMemory(int index) override {
    MemoryInfo info{};
    Call(index, memory_info_, &info.free_bytes, &info.total_bytes);
    info.free_bytes = std::min(info.free_bytes, info.total_bytes);  // T-Head can report more.
    return info;
  }

  void* CreateStream(int index) override { return Create(index, stream_create_); }
  void* CreateDetachedStream(int index) override {
    constexpr unsigned kNonBlocking = 1;
    return stream_create_with_flags_ ? Create(index, stream_create_with_flags_, kNonBlocking)
                                     : CreateStream(index);
  }
  void DestroyStream(int index, void* stream) override { Call(index, stream_destroy_, stream); }
  void Synchronize(int index, void* stream) override { Call(index, stream_synchronize_, stream); }
  void Follow(int index, void* stream, void* other) override {
    if (!Has(Capability::kEvents)) return Synchronize(index, other);
    const auto destroy = [&](void* event) { IgnoringErrors([&] { DestroyEvent(index, event); }); };
    const std::unique_ptr<void, decltype(destroy)> event(CreateEvent(index, 0), destroy);
    RecordEvent(index, event.get(), other);
    WaitOnStream(index, stream, event.get());
  }
  void SynchronizeDevice(int index) override { Call(index, device_synchronize_); }

  void Copy(int index, void* destination, const void* source, size_t bytes, CopyKind kind,
            void* stream) override {
    if (memcpy_async_)
      return Call(index, memcpy_async_, destination, source, bytes, NumberOf(kind), stream);
    Synchronize(index, stream);
    CopyNow(index, destination, source, bytes, kind);
  }

  // These two calls may return early when they write to the device.
  void CopyNow(int index, void* destination, const void* source, size_t bytes,
               CopyKind kind) override {
    const int owner = OwnerOfCopy(destination, source, kind, index);
    if (const int source_owner = OwnerOf(source, owner); source_owner != owner)
      AwaitQueuedWork(source_owner);
    Call(owner, memcpy_, destination, source, bytes, NumberOf(kind));
    if (kind != CopyKind::kDeviceToHost) Synchronize(owner, nullptr);
  }

  void FillNow(int index, void* destination, int value, size_t bytes) override {
    if (!memset_) return Driver::FillNow(index, destination, value, bytes);
    const int owner = OwnerOf(destination, index);
    Call(owner, memset_, destination, value, bytes);
    Synchronize(owner, nullptr);
  }

  void Fill(int index, void* destination, int value, size_t bytes, void* stream) override {
    Call(index, memset_async_, destination, value, bytes, stream);
  }

  void* CreateEvent(int index, unsigned flags) override {
    return flags == 0 ? Create(index, event_create_)
                      : Create(index, event_create_with_flags_, flags);
  }

  void DestroyEvent(int index, void* event) override { Call(index, event_destroy_, event); }
  void RecordEvent(int index, void* event, void* stream) override {
    Call(index, event_record_, event, stream);
  }
  void WaitOnStream(int index, void* stream, void* event) override {
    Call(index, stream_wait_, stream, event, 0);
  }
  void WaitForEvent(int index, void* event) override { Call(index, event_wait_, event); }

  bool IsEventDone(int index, void* event) override {
    const int status = StatusOn(index, event_query_, event);
    if (status != kNotReady) Check(event_query_.name, status);
    return status == 0;
  }

  float MillisecondsBetween(int index, void* start, void* end) override {
    float milliseconds = 0;
    Call(index, event_time_, &milliseconds, start, end);
    return milliseconds;
  }

  void BeginCapture(int index, void* stream, int mode) override {
    Call(index, begin_capture_, stream, mode);
  }

  void* EndCapture(int index, void* stream) override {
    void* graph = nullptr;
    Call(index, end_capture_, stream, &graph);
    return graph;
  }

  // Zeros suit both forms: an error node, a log and its size, or only flags.
  void* Instantiate(int index, void* graph) override {
    return Create(index, instantiate_, graph, nullptr, nullptr, 0);
  }
  void Launch(int index, void* executable, void* stream) override {
    Call(index, launch_, executable, stream);
  }
  void DestroyGraph(int index, void* graph) override { Call(index, graph_destroy_, graph); }
  void DestroyExecutable(int index, void* executable) override {
    Call(index, executable_destroy_, executable);
  }

 private:
  enum Status : int {
    kInvalidValue = 1,
    kNoMemory = 2,
    kNoDevice = 100,
    kInvalidDevice = 101,
    kNotReady = 600,
    kUnsupported = 801
  };

  // cudaMemPoolProps, for pinned memory on one device.
  struct PoolProperties {
    int allocation_type = 1;
    int handle_types = 0;
    int location_type = 1;
    int device = 0;
    uint64_t unused[9] = {};
  };

  struct Pool {
    std::once_flag creation;
    std::atomic<void*> handle = nullptr;
  };

  // How memory was allocated.
  enum class Origin { kOnStream, kInCapture, kOther };

  static int NumberOf(CopyKind kind) {
    if (kind == CopyKind::kDeviceToDevice) return 3;
    return kind == CopyKind::kHostToDevice ? 1 : 2;
  }

  // The default pool gives its free memory back at each wait and has to map it again, and its
  // settings are not ours to change. Null for the other vendors, whose structures are not known.
  void* PoolOf(int index) {
    if (vendor_.type != Device::Type::kNvidia || !create_pool_) return nullptr;
    std::call_once(pools_[index].creation, [&] {
      const PoolProperties properties{.device = index};
      void* pool = nullptr;
      // If there is none, the allocation says why.
      IgnoringErrors([&] {
        pool = Create(index, create_pool_, &properties);
        // The threshold counts live bytes too, so any other would be passed sooner or later.
        constexpr int kReleaseThreshold = 4;
        uint64_t never = UINT64_MAX;
        Call(index, set_pool_attribute_, pool, kReleaseThreshold, &never);
      });
      pools_[index].handle = pool;
    });
    return pools_[index].handle;
  }

  Origin TakeOrigin(void* pointer) {
    const auto lock = LeafLock();
    const auto entry = origins_.extract(pointer);
    return entry ? entry.mapped() : Origin::kOther;
  }

  // The default stream counts while a stream that it would wait for is being captured.
  bool IsCapturing(int index, void* stream) {
    constexpr int kWouldJoinCapture = 906;
    if (!capture_status_) return false;
    int state = 0;
    const int status = StatusOn(index, capture_status_, stream, &state);
    if (status != 0) ForgetLastError();
    return state != 0 || status == kWouldJoinCapture;
  }

  // A free waits for the device. Unlike DeviceSynchronize, it does not invalidate captures.
  void AwaitQueuedWork(int index) {
    void* memory = nullptr;
    IgnoringErrors([&] { memory = Create(index, malloc_, 1); });
    if (memory == nullptr) return SynchronizeDevice(index);
    Call(index, free_, memory);
  }

  Symbol Needs(const char* name) const { return Required(vendor_.prefix + name); }
  Symbol Likes(const char* name) const { return Optional(vendor_.prefix + name); }
  int NotSupportedCode() const override { return kUnsupported; }

  // The library keeps a failure until it is fetched, and its next user would take it for theirs.
  void ForgetLastError() const {
    if (last_error_) last_error_.address();
  }

  Meaning Explain(const std::string& /*function*/, int status) override {
    ForgetLastError();
    const std::string text = TextFrom(Likes("GetErrorString"), status);
    switch (status) {
      case kInvalidValue: return {Error::Kind::kArgument, text};
      case kNoMemory: return {Error::Kind::kOutOfMemory, text};
      case kNoDevice:
      case kInvalidDevice: return {Error::Kind::kDeviceNotFound, text};
      case kUnsupported: return {Error::Kind::kNotSupported, text};
      default: return {Error::Kind::kDeviceFailure, text};
    }
  }

  const CudaVendor& vendor_;
  std::vector<Pool> pools_;
  std::map<void*, Origin> origins_;  // Guarded by the LeafLock.
  VendorFunction<> last_error_ = Likes("GetLastError");
  VendorFunction<> device_synchronize_ = Needs("DeviceSynchronize");
  VendorFunction<void**, size_t> malloc_ = Needs("Malloc");
  VendorFunction<void*> free_ = Needs("Free");
  VendorFunction<void**, size_t, unsigned> malloc_host_ = Likes("MallocHost");
  VendorFunction<void*> free_host_ = Likes("FreeHost");
  VendorFunction<void**, size_t, void*> malloc_async_ = Likes("MallocAsync");
  VendorFunction<void*, void*> free_async_ = Likes("FreeAsync");
  VendorFunction<void**, const PoolProperties*> create_pool_ = Likes("MemPoolCreate");
  VendorFunction<void*, size_t> trim_pool_ = Likes("MemPoolTrimTo");
  VendorFunction<void**, size_t, void*, void*> malloc_from_pool_ = Likes("MallocFromPoolAsync");
  VendorFunction<void*, int, void*> set_pool_attribute_ = Likes("MemPoolSetAttribute");
  VendorFunction<size_t*, size_t*> memory_info_ = Likes("MemGetInfo");
  VendorFunction<void*, const void*, size_t, int> memcpy_ = Needs("Memcpy");
  VendorFunction<void*, const void*, size_t, int, void*> memcpy_async_ = Likes("MemcpyAsync");
  VendorFunction<void*, int, size_t> memset_ = Likes("Memset");
  VendorFunction<void*, int, size_t, void*> memset_async_ = Likes("MemsetAsync");
  VendorFunction<void**> stream_create_ = Needs("StreamCreate");
  VendorFunction<void**, unsigned> stream_create_with_flags_ = Likes("StreamCreateWithFlags");
  VendorFunction<void*> stream_destroy_ = Needs("StreamDestroy");
  VendorFunction<void*> stream_synchronize_ = Needs("StreamSynchronize");
  VendorFunction<void*, void*, unsigned> stream_wait_ = Likes("StreamWaitEvent");
  VendorFunction<void**> event_create_ = Likes("EventCreate");
  VendorFunction<void**, unsigned> event_create_with_flags_ = Likes("EventCreateWithFlags");
  VendorFunction<void*> event_destroy_ = Likes("EventDestroy");
  VendorFunction<void*, void*> event_record_ = Likes("EventRecord");
  VendorFunction<void*> event_query_ = Likes("EventQuery");
  VendorFunction<void*> event_wait_ = Likes("EventSynchronize");
  VendorFunction<float*, void*, void*> event_time_ = Likes("EventElapsedTime");
  VendorFunction<void*, int> begin_capture_ = Likes("StreamBeginCapture");
  VendorFunction<void*, int*> capture_status_ = Likes("StreamIsCapturing");
  VendorFunction<void*, void**> end_capture_ = Likes("StreamEndCapture");
  VendorFunction<void**, void*, void**, char*, size_t> instantiate_ = Likes("GraphInstantiate");
  VendorFunction<void*, void*> launch_ = Likes("GraphLaunch");
  VendorFunction<void*> graph_destroy_ = Likes("GraphDestroy");
  VendorFunction<void*> executable_destroy_ = Likes("GraphExecDestroy");
};

// Every libcudart needs a libcuda.so.1 of its own, and a process can hold only one of that name.
// One file may serve two names, since CUDA_HOME often points into another vendor's SDK.
std::shared_ptr<Driver> OpenCudaLike(Device::Type type, const Library& library) {
  // Drivers are opened one at a time.
  static Device::Type provider;
  static const void* providers_function = nullptr;
  const CudaVendor& vendor = CudaVendorOf(type);
  const void* function = vendor.prefix == "cuda" ? library.Find("cudaMalloc") : nullptr;
  if (function != nullptr && providers_function != nullptr && function != providers_function) {
    Fail("this process uses the libcudart of {}, and can have only one",
         Device::StringFromType(provider));
  }
  auto driver = std::make_shared<CudaLikeDriver>(vendor, library);
  if (function != nullptr && providers_function == nullptr) {
    provider = type;
    providers_function = function;
  }
  return driver;
}

}  // namespace

DriverSource CudaLikeSource(Device::Type type) { return {CudaVendorOf(type).search, OpenCudaLike}; }

}  // namespace infini::rt
