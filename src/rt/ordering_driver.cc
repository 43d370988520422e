#include "rt/ordering_driver.h"

#include <algorithm>
#include <utility>

#include "base/leaf_lock.h"
#include "rt/fill.h"

namespace infini::rt {

OrderingDriver::OrderingDriver(Device::Type type, const rt::Library& library, const Names& names)
    : VendorDriver(type, library, {names.get_device, names.set_device}),
      wait_for_device_(names.wait_for_device != nullptr ? Required(names.wait_for_device)
                                                        : Symbol{}),
      free_(Required(names.free)),
      free_pinned_(Optional(names.free_pinned)),
      create_stream_(Required(names.create_stream)),
      destroy_stream_(Required(names.destroy_stream)),
      wait_for_stream_(Required(names.wait_for_stream)),
      create_event_(Optional(names.create_event)),
      destroy_event_(Optional(names.destroy_event)),
      record_event_(Optional(names.record_event)),
      wait_for_event_(Optional(names.wait_for_event)) {}

// A stream from elsewhere gets an entry that is not kept.
std::shared_ptr<OrderingDriver::Stream> OrderingDriver::Find(int index, void* handle) {
  const int owner = OwnerOf(handle, index);
  const auto lock = LeafLock();
  if (const auto found = streams_.find({owner, handle}); found != streams_.end())
    return found->second;
  std::shared_ptr<Stream> stream(new Stream{owner, handle});
  if (handle == nullptr) streams_[{owner, handle}] = stream;
  return stream;
}

std::vector<std::shared_ptr<OrderingDriver::Stream>> OrderingDriver::StreamsOf(int index) {
  std::vector streams = {Find(index, nullptr)};
  const auto lock = LeafLock();
  for (const auto& [key, stream] : streams_) {
    if (stream->index == index && stream->handle != nullptr) streams.push_back(stream);
  }
  return streams;
}

void OrderingDriver::Keep(Stream& stream, int status) {
  if (status == 0) return;
  const auto lock = LeafLock();
  stream.failure = status;
  stream.is_told_to_device = false;
}

void OrderingDriver::Drain(Stream& stream) {
  if (!stream.is_destroyed) Keep(stream, StatusOn(stream.index, wait_for_stream_, stream.handle));
}

void OrderingDriver::Settle(int index) {
  for (const std::shared_ptr<Stream>& stream : StreamsOf(index)) {
    const std::lock_guard lock(stream->mutex);
    if (!stream->is_capturing) Drain(*stream);
  }
  // This reaches the streams from elsewhere. Their failures count as the default stream's.
  if (wait_for_device_) Keep(*Find(index, nullptr), StatusOn(index, wait_for_device_));
}

void OrderingDriver::SwitchCapture(int index, void* handle, bool begins,
                                   const std::function<void(int)>& call) {
  const std::shared_ptr<Stream> stream = Find(index, handle);
  const std::lock_guard lock(stream->mutex);
  if (begins && !stream->is_capturing) Drain(*stream);
  if (!begins) stream->is_capturing = false;
  call(stream->index);
  stream->is_capturing = begins;
}

void OrderingDriver::ReportFailure(Stream& stream) {
  std::unique_lock lock = LeafLock();
  const int status = std::exchange(stream.failure, 0);
  lock.unlock();
  Check(wait_for_stream_.name, status);
}

void OrderingDriver::ReportFailures(int index) {
  int status = 0;
  for (const std::shared_ptr<Stream>& stream : StreamsOf(index)) {
    const auto lock = LeafLock();
    if (stream->failure == 0 || stream->is_told_to_device) continue;
    status = stream->failure;
    stream->is_told_to_device = true;
    if (stream->handle == nullptr) stream->failure = 0;  // It has no other owner.
  }
  Check(wait_for_stream_.name, status);
}

void OrderingDriver::Free(int index, void* pointer) {
  const int owner = Disown(pointer, index);
  Settle(owner);
  Call(owner, free_, pointer);
}

void OrderingDriver::FreePinned(int index, void* pointer) {
  std::ranges::for_each(DevicesInUse(), [&](int used) { Settle(used); });
  Call(index, free_pinned_, pointer);
}

void* OrderingDriver::CreateStream(int index) {
  void* handle = Own(index, Create(index, create_stream_));
  const auto lock = LeafLock();
  streams_[{index, handle}].reset(new Stream{index, handle});
  return handle;
}

void OrderingDriver::DestroyStream(int index, void* handle) {
  const std::shared_ptr<Stream> stream = Find(index, handle);
  const std::lock_guard lock(stream->mutex);
  Drain(*stream);
  stream->is_destroyed = true;
  Disown(handle, index);
  {
    const auto list_lock = LeafLock();
    streams_.erase({stream->index, handle});
  }
  Call(stream->index, destroy_stream_, handle);
  ReportFailure(*stream);
}

void OrderingDriver::Synchronize(int index, void* handle) {
  const std::shared_ptr<Stream> stream = Find(index, handle);
  const std::lock_guard lock(stream->mutex);
  Drain(*stream);
  ReportFailure(*stream);
}

void OrderingDriver::SynchronizeDevice(int index) {
  Settle(index);
  ReportFailures(index);
}

void OrderingDriver::Copy(int index, void* destination, const void* source, size_t bytes,
                          CopyKind kind, void* stream) {
  const int owner = OwnerOf(stream, index);
  const bool is_local = OwnerOf(destination, owner) == owner && OwnerOf(source, owner) == owner;
  if (is_local && Has(Capability::kAsyncCopy))
    return CopyQueued(owner, destination, source, bytes, kind, stream);
  Synchronize(index, stream);
  if (!is_local) return CopyNow(owner, destination, source, bytes, kind);
  CopyBlocking(owner, destination, source, bytes, kind);
  if (kind == CopyKind::kDeviceToDevice) Synchronize(owner, nullptr);
}

void OrderingDriver::CopyNow(int index, void* destination, const void* source, size_t bytes,
                             CopyKind kind) {
  const int owner = OwnerOfCopy(destination, source, kind, index);
  const int source_owner = OwnerOf(source, owner);
  SynchronizeDevice(owner);
  if (source_owner == owner) {
    CopyBlocking(owner, destination, source, bytes, kind);
  } else {
    SynchronizeDevice(source_owner);
    CopyBetween(owner, destination, source_owner, source, bytes);
  }
  // Not every library says that a copy within the device is done when it returns.
  if (kind == CopyKind::kDeviceToDevice) Synchronize(owner, nullptr);
}

void OrderingDriver::CopyBetween(int to_index, void* to, int from_index, const void* from,
                                 size_t bytes) {
  std::vector<std::byte> staging(std::min(bytes, size_t{4} << 20));
  for (size_t done = 0; done < bytes; done += staging.size()) {
    const size_t size = std::min(staging.size(), bytes - done);
    CopyBlocking(from_index, staging.data(), static_cast<const std::byte*>(from) + done, size,
                 CopyKind::kDeviceToHost);
    CopyBlocking(to_index, static_cast<std::byte*>(to) + done, staging.data(), size,
                 CopyKind::kHostToDevice);
  }
}

void OrderingDriver::FillNow(int index, void* destination, int value, size_t bytes) {
  const int owner = OwnerOf(destination, index);
  SynchronizeDevice(owner);
  FillBlocking(owner, destination, value, bytes);
}

void OrderingDriver::FillBlocking(int index, void* to, int value, size_t bytes) {
  FillByCopies(to, value, bytes, [&](void* piece, const void* staging, size_t size) {
    CopyBlocking(index, piece, staging, size, CopyKind::kHostToDevice);
  });
}

void* OrderingDriver::CreateBareEvent(int index, const Symbol& create) {
  return Create(index, VendorFunction<void**>(create));
}

// The flags only give leave to do less, so a plain event serves them all.
void* OrderingDriver::CreateEvent(int index, unsigned /*flags*/) {
  void* event = Own(index, CreateBareEvent(index, create_event_));
  const auto lock = LeafLock();
  events_[event] = nullptr;
  return event;
}

void OrderingDriver::DestroyEvent(int index, void* event) {
  {
    const auto lock = LeafLock();
    events_.erase(event);
  }
  Call(Disown(event, index), destroy_event_, event);
}

void OrderingDriver::RecordEvent(int index, void* event, void* handle) {
  const std::shared_ptr<Stream> stream = Find(index, handle);
  if (const int owner = OwnerOf(event, stream->index); owner != stream->index) {
    Fail(Error::Kind::kArgument, "the event is of device {}, but the stream is of device {}", owner,
         stream->index);
  }
  Call(stream->index, record_event_, event, handle);
  const auto lock = LeafLock();
  if (const auto found = events_.find(event); found != events_.end()) found->second = stream;
}

bool OrderingDriver::IsRecorded(void* event) const {
  const auto lock = LeafLock();
  const auto found = events_.find(event);
  return found == events_.end() || found->second != nullptr;
}

std::shared_ptr<OrderingDriver::Stream> OrderingDriver::StreamOfEvent(void* event) const {
  const auto lock = LeafLock();
  const auto found = events_.find(event);
  return found != events_.end() ? found->second : nullptr;
}

void OrderingDriver::WaitOnStream(int index, void* handle, void* event) {
  if (!IsRecorded(event)) return;
  const std::shared_ptr<Stream> stream = Find(index, handle);
  if (OwnerOf(event, stream->index) == stream->index)
    return QueueWait(stream->index, handle, event);
  // A library may refuse another device's event, or take it for one of this device's.
  if (const std::lock_guard lock(stream->mutex); stream->is_capturing)
    Fail(Error::Kind::kNotSupported, "a wait for another device's event cannot be captured");
  WaitForEvent(index, event);
}

void OrderingDriver::WaitForEvent(int index, void* event) {
  if (!IsRecorded(event)) return;
  const int owner = OwnerOf(event, index);
  const int status = StatusOn(owner, wait_for_event_, event);
  if (const std::shared_ptr<Stream> stream = StreamOfEvent(event)) Keep(*stream, status);
  Check(wait_for_event_.name, status);
  ReportFailures(owner);
}

bool OrderingDriver::IsEventDone(int index, void* event) {
  if (!IsRecorded(event)) return true;
  const int owner = OwnerOf(event, index);
  ReportFailures(owner);
  return Poll(owner, event);
}

}  // namespace infini::rt
