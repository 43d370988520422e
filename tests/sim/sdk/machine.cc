#include "machine.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "hidden_memory.h"

namespace sim {
namespace {

using Task = std::function<void()>;
using Tasks = std::deque<Task>;

struct Pool {
  int device;
  size_t threshold = 0;
  size_t used_bytes = 0;
  size_t idle_bytes = 0;
};

struct Block {
  int device;
  size_t bytes;
  Pool* pool = nullptr;  // Of one that was allocated on a stream.
  bool is_from_capture = false;
  bool has_queued_release = false;
};

struct Capture {
  int mode;
  std::thread::id thread;
  Tasks tasks = {};
  bool is_valid = true;
};

struct Stream {
  int device = 0;
  Tasks queue = {};
  std::unique_ptr<Capture> capture = nullptr;
  bool is_detached = false;
  bool has_failed = false;
};

// One recording of an event.
struct Mark {
  std::shared_ptr<Stream> stream;
  long tick = 0;  // 0 until it is reached.
};

struct Event {
  int device;
  bool is_reusable;
  std::shared_ptr<Mark> mark = nullptr;
};

template <typename T>
using Handles = std::map<void*, std::shared_ptr<T>>;

struct Machine {
  std::mutex mutex;
  std::map<const char*, Block> blocks;
  std::map<const char*, size_t> pinned;
  Handles<Stream> streams;
  Handles<Event> events;
  Handles<Tasks> graphs;
  Handles<Pool> pools;
  Pool default_pools[kDeviceCount] = {{0}, {1}};
  std::shared_ptr<Stream> default_streams[kDeviceCount] = {std::make_shared<Stream>(Stream{0}),
                                                           std::make_shared<Stream>(Stream{1})};
  long ticks = 0;
  std::map<std::string, long> counts;
  std::map<std::string, long> failing_count;
  bool was_refusal_planted = false;  // Of the last allocation that failed.
};

Machine& machine = *new Machine;  // NOLINT(bugprone-throwing-static-initialization)
thread_local int current_device = -1;
thread_local int capture_mode = kGlobalMode;

// Counts the action, and fails if sim_fail asked for that.
void Count(const char* action, Refusal refusal = Refusal::kFailure) {
  Demand(++machine.counts[action] != machine.failing_count[action], refusal);
}

void RequireCurrent(int device) {
  Demand(kManners.is_like_cuda || device == CurrentDevice(), Refusal::kWrongDevice);
}

template <typename T>
void* Add(Handles<T>& handles, T value) {
  const auto object = std::make_shared<T>(std::move(value));
  handles[object.get()] = object;
  return object.get();
}

template <typename T>
std::shared_ptr<T> Find(const Handles<T>& handles, void* handle) {
  Demand(handles.contains(handle));
  return handles.at(handle);
}

std::shared_ptr<Stream> StreamOf(void* handle) {
  if (handle == nullptr) return machine.default_streams[CurrentDevice()];
  RequireCurrent(Find(machine.streams, handle)->device);
  return Find(machine.streams, handle);
}

// Null for host memory.
const std::pair<const char* const, Block>* BlockAt(const void* pointer) {
  const auto* address = static_cast<const char*>(pointer);
  const auto next = machine.blocks.upper_bound(address);
  if (next == machine.blocks.begin()) return nullptr;
  const auto& entry = *std::prev(next);
  return address < entry.first + entry.second.bytes ? &entry : nullptr;
}

// Checks that the bytes are on the stated side, and opens them until the library returns.
char* Resolve(const void* pointer, size_t bytes, bool is_on_device, int device) {
  const auto* entry = BlockAt(pointer);
  Demand(pointer != nullptr && bytes > 0 && is_on_device == (entry != nullptr));
  char* address = static_cast<char*>(const_cast<void*>(pointer));
  if (!is_on_device) return address;
  const auto offset = static_cast<size_t>(static_cast<const char*>(pointer) - entry->first);
  Demand(bytes <= entry->second.bytes - offset);
  Demand(kManners.is_like_cuda || entry->second.device == device, Refusal::kWrongDevice);
  Expose(entry->first, entry->second.bytes);
  return address;
}

bool IsPinned(const void* pointer) {
  const auto* address = static_cast<const char*>(pointer);
  const auto next = machine.pinned.upper_bound(address);
  return next != machine.pinned.begin() &&
         address < std::prev(next)->first + std::prev(next)->second;
}

// A task finds its memory when it runs, and so fails if that was freed meanwhile.
Task CopyTask(void* to, const void* from, size_t bytes, Direction direction) {
  Demand(direction != Direction::kUnknown);
  const bool writes_device = direction == Direction::kToDevice || direction == Direction::kOnDevice;
  const bool reads_device = direction == Direction::kToHost || direction == Direction::kOnDevice;
  const int device = CurrentDevice();
  Resolve(to, bytes, writes_device, device);
  Resolve(from, bytes, reads_device, device);
  long& largest = machine.counts["largest copy"];
  largest = std::max(largest, static_cast<long>(bytes));
  return [=] {
    Count(reads_device == writes_device ? "local copy" : writes_device ? "upload" : "download");
    char* target = Resolve(to, bytes, writes_device, device);
    std::memmove(target, Resolve(from, bytes, reads_device, device), bytes);
    if (IsPlanted("flip_bit") && writes_device && bytes > 100) target[bytes - 2] ^= 0x40;
  };
}

Task FillTask(void* to, int value, size_t bytes) {
  const int device = CurrentDevice();
  Resolve(to, bytes, true, device);
  return [=] { std::memset(Resolve(to, bytes, true, device), value, bytes); };
}

template <typename Conflicts>
void InvalidateCaptures(const Conflicts& conflicts) {
  bool has_conflict = false;
  for (const auto& [handle, stream] : machine.streams) {
    if (!kManners.is_like_cuda || !stream->capture || !conflicts(*stream)) continue;
    stream->capture->is_valid = false;
    has_conflict = true;
  }
  Demand(!has_conflict, Refusal::kConflictsWithCapture);
}

bool DefaultStreamWaitsFor(const Stream& stream) {
  return stream.device == CurrentDevice() && !stream.is_detached;
}

void Enqueue(void* handle, Task task) {
  if (handle == nullptr) InvalidateCaptures(DefaultStreamWaitsFor);
  const std::shared_ptr<Stream> stream = StreamOf(handle);
  (stream->capture ? stream->capture->tasks : stream->queue).push_back(std::move(task));
}

// Runs the stream's work, up to the mark if there is one. A failure drops the rest.
void Drain(Stream& stream, const Mark* mark = nullptr) {
  Tasks rest = std::exchange(stream.queue, {});
  const bool had_failed = std::exchange(stream.has_failed, true);
  for (; !rest.empty() && (mark == nullptr || mark->tick == 0); rest.pop_front()) {
    ++machine.ticks;
    rest.front()();
  }
  stream.has_failed = had_failed;
  stream.queue = std::move(rest);
}

// For a wait of the stream's own, which is the last to hear of a failure.
void DrainAndReport(Stream& stream) {
  stream.has_failed = false;
  try {
    Drain(stream);
  } catch (const Refusal) {
    stream.has_failed = false;
    throw;
  }
}

void Release(void* pointer) {
  const auto found = machine.blocks.find(static_cast<char*>(pointer));
  Demand(found != machine.blocks.end());
  RequireCurrent(found->second.device);
  if (Pool* pool = found->second.pool) {
    pool->used_bytes -= found->second.bytes;
    pool->idle_bytes += found->second.bytes;
    if (pool->used_bytes + pool->idle_bytes > pool->threshold) pool->idle_bytes = 0;
  }
  UnmapHidden(found->first, found->second.bytes);
  machine.blocks.erase(found);
}

void DrainDevice(int device, bool with_detached = true) {
  Drain(*machine.default_streams[device]);
  for (const auto& [handle, stream] : machine.streams) {
    if (stream->device == device && (with_detached || !stream->is_detached)) Drain(*stream);
  }
}

void WaitIfLikeCuda(bool with_detached = true) {
  if (kManners.is_like_cuda) DrainDevice(CurrentDevice(), with_detached);
}

// `spare` is what the caller may use beyond the device's free memory.
char* AddBlock(size_t bytes, size_t spare) {
  Demand(bytes > 0);
  if (machine.counts["allocation"] + 1 == machine.failing_count["allocation"])
    machine.was_refusal_planted = true;
  Count("allocation", Refusal::kNoMemory);
  if (bytes > FreeBytes() + spare) {
    machine.was_refusal_planted = false;
    throw Refusal::kDeviceIsFull;
  }
  char* address = MapHidden(bytes);
  machine.blocks[address] = {CurrentDevice(), bytes};
  return address;
}

}  // namespace

bool IsPlanted(const char* fault) {
  const char* planted = std::getenv("INFINI_SIM_FAULT");
  return planted != nullptr && std::strcmp(planted, fault) == 0;
}

int RunLocked(void (*work)(const void*), const void* context) {
  const std::lock_guard lock(machine.mutex);
  int status = 0;
  try {
    work(context);
  } catch (const Refusal refusal) {
    status = kManners.status_of(refusal);
  }
  HideAll();
  return status;
}

void SetDevice(int index) {
  Demand(index >= 0 && index < kDeviceCount, Refusal::kBadDevice);
  current_device = index;
}

int CurrentDevice() {
  Demand(current_device >= 0 || !kManners.needs_context, Refusal::kNoContext);
  return CurrentDeviceOrFirst();
}

int CurrentDeviceOrFirst() { return std::max(current_device, 0); }

void WaitForDevice() {
  InvalidateCaptures([](const Stream& stream) { return stream.device == CurrentDevice(); });
  DrainDevice(CurrentDevice());
}

void* Allocate(size_t bytes) {
  NoteUnsafeCall();
  return AddBlock(bytes, 0);
}

void Free(void* pointer) {
  NoteUnsafeCall();
  const auto* entry = BlockAt(pointer);
  if (entry == nullptr || entry->second.pool == nullptr) WaitIfLikeCuda();
  Release(pointer);
}

void FreeOnStream(void* pointer, void* stream) {
  const auto found = machine.blocks.find(static_cast<char*>(pointer));
  Demand(found != machine.blocks.end() && !found->second.has_queued_release);
  if (!found->second.is_from_capture)
    InvalidateCaptures([&](const Stream& captured) { return &captured == stream; });
  // The memory of a graph stays, for all its launches.
  if (!IsCapturing(stream)) Enqueue(stream, [pointer] { Release(pointer); });
  found->second.has_queued_release = true;
}

void* AllocateOnStream(size_t bytes, void* stream, void* pool_handle) {
  Pool& pool = pool_handle != nullptr ? *Find(machine.pools, pool_handle)
                                      : machine.default_pools[CurrentDevice()];
  Demand(pool.device == CurrentDevice(), Refusal::kWrongDevice);
  char* address = AddBlock(bytes, pool.idle_bytes);
  if (bytes > pool.idle_bytes) ++machine.counts["pool growth"];
  pool.idle_bytes -= std::min(pool.idle_bytes, bytes);
  pool.used_bytes += bytes;
  machine.blocks[address].pool = &pool;
  machine.blocks[address].is_from_capture = IsCapturing(stream);
  return address;
}

void* CreatePool(int device) {
  NoteUnsafeCall();
  Demand(device >= 0 && device < kDeviceCount, Refusal::kBadDevice);
  return Add(machine.pools, Pool{device});
}

void SetReleaseThreshold(void* pool, size_t bytes) { Find(machine.pools, pool)->threshold = bytes; }

void TrimPool(void* pool) {
  Find(machine.pools, pool)->idle_bytes = 0;
  // It does not cure a planted failure, so the second try fails too.
  if (machine.was_refusal_planted)
    machine.failing_count["allocation"] = machine.counts["allocation"] + 1;
}

void* AllocatePinned(size_t bytes) {
  NoteUnsafeCall();
  Demand(bytes > 0);
  Demand(bytes <= kCapacity, Refusal::kNoMemory);
  auto* memory = static_cast<char*>(std::aligned_alloc(256, (bytes + 255) / 256 * 256));
  machine.pinned[memory] = bytes;
  return memory;
}

void FreePinned(void* pointer) {
  NoteUnsafeCall();
  WaitIfLikeCuda();
  Demand(machine.pinned.erase(static_cast<char*>(pointer)) == 1);
  std::free(pointer);
}

size_t FreeBytes() {
  size_t free = kCapacity;
  for (const auto& [address, block] : machine.blocks) {
    if (block.device == CurrentDevice()) free -= block.bytes;
  }
  for (const auto& [handle, pool] : machine.pools) {
    if (pool->device == CurrentDevice()) free -= pool->idle_bytes;
  }
  return free;
}

void CopyNow(void* to, const void* from, size_t bytes, Direction direction) {
  WaitIfLikeCuda(false);
  CopyTask(to, from, bytes, direction)();
}

void Copy(void* to, const void* from, size_t bytes, Direction direction, void* stream) {
  Demand(kManners.is_like_cuda || direction != Direction::kHostToHost, Refusal::kUnsupported);
  const bool is_pageable = (direction == Direction::kToDevice && !IsPinned(from)) ||
                           (direction == Direction::kToHost && !IsPinned(to));
  Demand(!is_pageable || !IsCapturing(stream));
  if (is_pageable) ++machine.counts["pageable copy"];
  Enqueue(stream, CopyTask(to, from, bytes, direction));
}

void CopyBetween(int to_device, void* to, int from_device, const void* from, size_t bytes) {
  std::memmove(Resolve(to, bytes, true, to_device), Resolve(from, bytes, true, from_device), bytes);
}

void FillNow(void* to, int value, size_t bytes) { FillTask(to, value, bytes)(); }

void Fill(void* to, int value, size_t bytes, void* stream) {
  Enqueue(stream, FillTask(to, value, bytes));
}

void RequireReachable(const std::vector<Reach>& reaches, int device) {
  for (const auto& [pointer, bytes] : reaches) {
    if (IsPinned(pointer)) continue;
    Resolve(pointer, bytes, true, device);
    Demand(BlockAt(pointer)->second.device == device, Refusal::kWrongDevice);
  }
}

void ExposeIfOn(int device, const void* pointer) {
  const auto* entry = BlockAt(pointer);
  if (entry != nullptr && entry->second.device == device) Expose(entry->first, entry->second.bytes);
}

void Compute(void* stream, const std::vector<Reach>& reaches, std::function<void()> work) {
  const int device = CurrentDevice();
  Demand(StreamOf(stream)->device == device, Refusal::kWrongDevice);
  Count("launch");
  RequireReachable(reaches, device);
  Enqueue(stream, [reaches, device, work = std::move(work)] {
    Count("kernel");
    RequireReachable(reaches, device);
    work();
  });
}

void* CreateStream(bool is_detached) {
  Count("stream");
  return Add(machine.streams, Stream{.device = CurrentDevice(), .is_detached = is_detached});
}

void DestroyStream(void* stream) {
  if (kManners.is_like_cuda) Drain(*StreamOf(stream));
  Demand(stream != nullptr && StreamOf(stream)->queue.empty());
  machine.streams.erase(stream);
}

void Wait(void* stream) {
  Demand(!StreamOf(stream)->capture);
  NoteUnsafeCall();
  Count("wait");
  if (!IsPlanted("lazy_wait") || stream == nullptr) DrainAndReport(*StreamOf(stream));
}

bool HasFailed(void* stream) { return StreamOf(stream)->has_failed; }

void* CreateEvent(bool is_reusable) {
  return Add(machine.events, Event{CurrentDevice(), is_reusable});
}

void DestroyEvent(void* event) {
  RequireCurrent(Find(machine.events, event)->device);
  machine.events.erase(event);
}

void Record(void* event, void* stream) {
  Demand(Find(machine.events, event)->device == StreamOf(stream)->device, Refusal::kWrongDevice);
  Demand(Find(machine.events, event)->is_reusable || !(WasRecorded(event) || IsCapturing(stream)));
  const auto mark = std::make_shared<Mark>(Mark{StreamOf(stream)});
  Find(machine.events, event)->mark = mark;
  Enqueue(stream, [mark] { mark->tick = machine.ticks; });
}

bool WasRecorded(void* event) { return Find(machine.events, event)->mark != nullptr; }

bool IsDone(void* event) {
  return !WasRecorded(event) || Find(machine.events, event)->mark->tick > 0 ||
         IsPlanted("early_event");
}

bool Poll(void* event) {
  constexpr int kPollsThatWait = 100;
  static int polls = 0;
  polls = IsDone(event) ? 0 : polls + 1;
  if (polls >= kPollsThatWait) WaitForEvent(event);
  return IsDone(event);
}

void WaitForEvent(void* event) {
  const std::shared_ptr<Mark> mark = Find(machine.events, event)->mark;
  if (!IsDone(event)) Drain(*mark->stream, mark.get());
}

void WaitOnStream(void* stream, void* event) {
  RequireCurrent(Find(machine.events, event)->device);
  const std::shared_ptr<Mark> mark = Find(machine.events, event)->mark;
  if (mark && mark->stream != StreamOf(stream))
    Enqueue(stream, [mark] { Drain(*mark->stream, mark.get()); });
}

float MillisecondsBetween(void* start, void* end) {
  Demand(WasRecorded(start) && WasRecorded(end) && IsDone(start) && IsDone(end));
  return static_cast<float>(Find(machine.events, end)->mark->tick -
                            Find(machine.events, start)->mark->tick);
}

int ExchangeCaptureMode(int mode) {
  Demand(mode >= kGlobalMode && mode <= kRelaxedMode);
  return std::exchange(capture_mode, mode);
}

void NoteUnsafeCall() {
  InvalidateCaptures([](const Stream& stream) {
    const Capture& capture = *stream.capture;
    if (capture_mode == kRelaxedMode || capture.mode == kRelaxedMode) return false;
    return capture.thread == std::this_thread::get_id() ||
           (capture_mode == kGlobalMode && capture.mode == kGlobalMode);
  });
}

void BeginCapture(void* stream, int mode) {
  Demand(stream != nullptr && !StreamOf(stream)->capture);
  StreamOf(stream)->capture = std::make_unique<Capture>(Capture{mode, std::this_thread::get_id()});
}

bool IsCapturing(void* stream) { return StreamOf(stream)->capture != nullptr; }

bool DefaultStreamWouldJoinCapture() {
  return std::ranges::any_of(machine.streams, [](const auto& entry) {
    return entry.second->capture && DefaultStreamWaitsFor(*entry.second);
  });
}

void* EndCapture(void* stream) {
  const std::unique_ptr<Capture> capture = std::move(StreamOf(stream)->capture);
  Demand(capture != nullptr);
  Demand(capture->is_valid, Refusal::kConflictsWithCapture);
  Count("capture");
  return Add(machine.graphs, capture->tasks);
}

void* CopyGraph(void* graph) { return Add(machine.graphs, *Find(machine.graphs, graph)); }

void Launch(void* graph, void* stream) {
  Count("replay");
  for (const Task& task : *Find(machine.graphs, graph)) {
    Enqueue(stream, task);
  }
}

void DestroyGraph(void* graph) { Demand(machine.graphs.erase(graph) == 1); }

// How often an action has happened; or the "largest copy" in bytes; or the "live objects".
SIM_API long sim_count(const char* what) {
  const std::lock_guard lock(machine.mutex);
  if (std::strcmp(what, "live objects") != 0) return machine.counts[what];
  const long kept_blocks = std::ranges::count_if(
      machine.blocks, [](const auto& entry) { return !entry.second.has_queued_release; });
  return kept_blocks + static_cast<long>(machine.pinned.size() + machine.streams.size() +
                                         machine.events.size() + machine.graphs.size());
}

// Fails the action once, after it has worked `successes` more times.
SIM_API void sim_fail(const char* action, int successes) {
  const std::lock_guard lock(machine.mutex);
  machine.failing_count[action] = machine.counts[action] + successes + 1;
}

SIM_API void sim_forget_largest_copy() { machine.counts["largest copy"] = 0; }

}  // namespace sim
