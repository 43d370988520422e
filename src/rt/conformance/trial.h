// The tools of one conformance check. A broken promise is an Error.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <random>
#include <vector>

#include "infini/rt/runtime.h"

namespace infini::rt {

using Bytes = std::vector<uint8_t>;

// It waits for the device, and then releases all that it gave out, whether or not the check passed.
class Trial {
 public:
  explicit Trial(Device device) : device(device), api(device.type()) {}
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial();

  // Host memory that outlives queued work.
  Bytes& RandomBytes(size_t count);
  uint8_t* Allocate(size_t bytes);
  uint8_t* Upload(const Bytes& bytes);
  Bytes Download(const uint8_t* memory, size_t bytes) const;
  runtime::Stream NewStream();
  runtime::Event NewEvent();
  // Queues a trip of random bytes through the device, and gives whether they have come back.
  std::function<bool()> QueueRoundTrip(runtime::Stream stream);
  void AtEnd(std::function<void()> release) { releases_.push_front(std::move(release)); }

  const Device device;
  const runtime::Backend api;

 private:
  std::minstd_rand generator_;
  std::list<Bytes> host_memory_;
  std::list<std::function<void()>> releases_;
};

void Ok(runtime::Error code);
void Expect(bool holds, const char* otherwise);

}  // namespace infini::rt
