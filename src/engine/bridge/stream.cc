#include "engine/bridge/stream.h"

#include "base/format.h"

namespace infini::engine {

Stream::Stream(rt::Device device)
    : driver_(rt::DriverFor(device)),
      index_(device.index()),
      handle_(driver_->CreateDetachedStream(index_)) {}

Stream::~Stream() {
  IgnoringErrors([&] { driver_->Synchronize(index_, handle_); });
  IgnoringErrors([&] { driver_->DestroyStream(index_, handle_); });
}

void Stream::Follow(void* other) { driver_->Follow(index_, ForWork(), other); }

void Stream::Wait() {
  if (is_busy_) driver_->Synchronize(index_, handle_);
  is_busy_ = false;
}

Stream::Graph Stream::Capture(const std::function<void()>& work,
                              const std::shared_ptr<GraphCounters>& counters) {
  // The other modes forbid a vendor's library to allocate, which it may do on first use.
  constexpr int kRelaxedMode = 2;
  bool is_open = false;
  void* graph = nullptr;
  void* executable = nullptr;
  IgnoringErrors([&] {
    driver_->BeginCapture(index_, handle_, kRelaxedMode);
    is_open = true;
    work();
    is_open = false;
    graph = driver_->EndCapture(index_, handle_);
    executable = driver_->Instantiate(index_, graph);
  });
  if (is_open) IgnoringErrors([&] { graph = driver_->EndCapture(index_, handle_); });
  if (graph != nullptr) IgnoringErrors([&] { driver_->DestroyGraph(index_, graph); });
  if (executable == nullptr) {
    ++counters->failed;
    return nullptr;
  }
  ++counters->captured;
  ++counters->held;
  return {executable, [driver = driver_, index = index_, counters](void* captured) {
            --counters->held;
            IgnoringErrors([&] { driver->DestroyExecutable(index, captured); });
          }};
}

void Stream::Replay(const Graph& graph) { driver_->Launch(index_, graph.get(), ForWork()); }

}  // namespace infini::engine
