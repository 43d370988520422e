#include "rt/conformance/trial.h"

#include <algorithm>

#include "base/last_failure.h"

namespace infini::rt {

void Ok(runtime::Error code) {
  if (code == runtime::kSuccess) return;
  if (code == runtime::kErrorNotReady) Fail("an event was not ready after it was waited for");
  throw Error(runtime::GetLastErrorMessage(), LastFailure().kind);
}

void Expect(bool holds, const char* otherwise) {
  if (!holds) Fail("{}", otherwise);
}

Trial::~Trial() {
  api.DeviceSynchronize();
  for (const std::function<void()>& release : releases_) {
    release();
  }
}

Bytes& Trial::RandomBytes(size_t count) {
  Bytes& bytes = host_memory_.emplace_back(count);
  std::ranges::generate(bytes, [&] { return static_cast<uint8_t>(generator_() >> 8); });
  return bytes;
}

uint8_t* Trial::Allocate(size_t bytes) {
  void* memory = nullptr;
  Ok(api.Malloc(&memory, bytes));
  AtEnd([this, memory] { api.Free(memory); });
  return static_cast<uint8_t*>(memory);
}

uint8_t* Trial::Upload(const Bytes& bytes) {
  uint8_t* memory = Allocate(bytes.size());
  Ok(api.Memcpy(memory, bytes.data(), bytes.size(), runtime::kMemcpyHostToDevice));
  return memory;
}

Bytes Trial::Download(const uint8_t* memory, size_t bytes) const {
  Bytes result(bytes);
  Ok(api.Memcpy(result.data(), memory, bytes, runtime::kMemcpyDeviceToHost));
  return result;
}

runtime::Stream Trial::NewStream() {
  runtime::Stream stream = nullptr;
  Ok(api.StreamCreate(&stream));
  AtEnd([this, stream] { api.StreamDestroy(stream); });
  return stream;
}

runtime::Event Trial::NewEvent() {
  runtime::Event event = nullptr;
  Ok(api.EventCreate(&event));
  AtEnd([this, event] { api.EventDestroy(event); });
  return event;
}

std::function<bool()> Trial::QueueRoundTrip(runtime::Stream stream) {
  constexpr size_t kBytes = 300'001;
  const Bytes& sent = RandomBytes(kBytes);
  Bytes& received = RandomBytes(kBytes);
  uint8_t* first = Allocate(kBytes);
  uint8_t* second = Allocate(kBytes);
  Ok(api.MemcpyAsync(first, sent.data(), kBytes, runtime::kMemcpyHostToDevice, stream));
  Ok(api.MemcpyAsync(second, first, kBytes, runtime::kMemcpyDeviceToDevice, stream));
  Ok(api.MemcpyAsync(received.data(), second, kBytes, runtime::kMemcpyDeviceToHost, stream));
  return [&sent, &received] { return sent == received; };
}

}  // namespace infini::rt
