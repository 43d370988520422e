// For a vendor's library that orders nothing by itself, and acts only on its current device. This
// adds the waits that the contract promises, and goes to the device that a handle belongs to.
#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "rt/vendor_driver.h"

namespace infini::rt {

class OrderingDriver : public VendorDriver {
 public:
  void Free(int index, void* pointer) final;
  void FreePinned(int index, void* pointer) final;

  void* CreateStream(int index) final;
  void DestroyStream(int index, void* stream) final;
  void Synchronize(int index, void* stream) final;
  void SynchronizeDevice(int index) final;

  void Copy(int index, void* destination, const void* source, size_t bytes, CopyKind kind,
            void* stream) final;
  void CopyNow(int index, void* destination, const void* source, size_t bytes, CopyKind kind) final;
  void FillNow(int index, void* destination, int value, size_t bytes) final;

  void* CreateEvent(int index, unsigned flags) override;
  void DestroyEvent(int index, void* event) final;
  void RecordEvent(int index, void* event, void* stream) final;
  void WaitOnStream(int index, void* stream, void* event) final;
  void WaitForEvent(int index, void* event) final;
  bool IsEventDone(int index, void* event) final;

 protected:
  // The functions that have the same parameters in all these libraries.
  struct Names {
    const char* get_device;
    const char* set_device;
    const char* wait_for_device;  // Null if there is none.
    const char* free;
    const char* free_pinned;
    const char* create_stream;
    const char* destroy_stream;
    const char* wait_for_stream;
    const char* create_event;
    const char* destroy_event;
    const char* record_event;
    const char* wait_for_event;
  };

  OrderingDriver(Device::Type type, const rt::Library& library, const Names& names);

  bool CanFreePinned() const { return static_cast<bool>(free_pinned_); }
  bool HasEventFunctions() const {
    return create_event_.address != nullptr && destroy_event_ && record_event_ && wait_for_event_;
  }

  // Waits for the device, and keeps any failure for later.
  void Settle(int index);

  // Calls a function that begins or ends a capture. A wait would spoil the capture, so waits for
  // the device pass the stream by in between.
  void SwitchCapture(int index, void* stream, bool begins,
                     const std::function<void(int owner)>& call);

  // The bare calls. All that they are given is on the device `index`, and events were recorded.
  virtual void CopyBlocking(int index, void* to, const void* from, size_t bytes, CopyKind kind) = 0;
  virtual void CopyQueued(int index, void* to, const void* from, size_t bytes, CopyKind kind,
                          void* stream) = 0;
  virtual void QueueWait(int index, void* stream, void* event) = 0;
  virtual bool Poll(int index, void* event) = 0;
  // The default passes only the place for the event.
  virtual void* CreateBareEvent(int index, const Symbol& create);
  // The defaults go through a bounded buffer on the host.
  virtual void FillBlocking(int index, void* to, int value, size_t bytes);
  virtual void CopyBetween(int to_index, void* to, int from_index, const void* from, size_t bytes);

 private:
  // A library reports a failure only once, to whoever waits first. It is kept here until the
  // stream's owner has heard of it, and the next wait for the device has too.
  struct Stream {
    int index;
    void* handle;
    std::mutex mutex = {};  // Held during a wait, and guards the next two.
    bool is_destroyed = false;
    bool is_capturing = false;
    // These two are guarded by the LeafLock, so that a report never blocks.
    int failure = 0;
    bool is_told_to_device = false;
  };

  std::shared_ptr<Stream> Find(int index, void* handle);
  std::vector<std::shared_ptr<Stream>> StreamsOf(int index);
  // The caller holds the stream's mutex.
  void Drain(Stream& stream);
  static void Keep(Stream& stream, int status);
  void ReportFailure(Stream& stream);
  void ReportFailures(int index);
  bool IsRecorded(void* event) const;
  // Null if the event was not recorded through this driver.
  std::shared_ptr<Stream> StreamOfEvent(void* event) const;

  VendorFunction<> wait_for_device_;
  VendorFunction<void*> free_;
  VendorFunction<void*> free_pinned_;
  VendorFunction<void**> create_stream_;
  VendorFunction<void*> destroy_stream_;
  VendorFunction<void*> wait_for_stream_;
  Symbol create_event_;
  VendorFunction<void*> destroy_event_;
  VendorFunction<void*, void*> record_event_;
  VendorFunction<void*> wait_for_event_;

  // Both are guarded by the LeafLock. The streams are those created here, and the default ones.
  std::map<std::pair<int, void*>, std::shared_ptr<Stream>> streams_;
  // Where each event was last recorded. Not every library says what it does with one that has not
  // been, which has null here.
  std::map<void*, std::shared_ptr<Stream>> events_;
};

}  // namespace infini::rt
