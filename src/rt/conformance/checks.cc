// The runtime's contract, as checks that run on any device.
#include <algorithm>
#include <array>
#include <cstring>
#include <future>

#include "base/format.h"
#include "infini/rt/conformance.h"
#include "rt/conformance/trial.h"

namespace infini::rt {
namespace {

using runtime::kMemcpyDeviceToDevice;
using runtime::kMemcpyDeviceToHost;
using runtime::kMemcpyHostToDevice;
using runtime::kMemcpyHostToHost;

// More than three staging buffers, and a multiple of nothing.
constexpr size_t kOddBytes = 3 * 4096 + 17;

void CheckSelection(Trial& trial) {
  int count = 0;
  int index = -1;
  Ok(trial.api.GetDeviceCount(&count));
  Expect(trial.api.SetDevice(count) == runtime::kErrorNoDevice, "an index past the last was taken");
  Ok(trial.api.GetDevice(&index));
  Expect(index == trial.device.index(), "a refused index changed the current device");
}

void CheckAllocation(Trial& trial) {
  for (const size_t bytes : {size_t{1}, kOddBytes, size_t{8} << 20}) {
    const auto address = reinterpret_cast<uintptr_t>(trial.Allocate(bytes));
    Expect(address != 0 && address % Driver::kAlignment == 0, "memory is not aligned to 64 bytes");
  }
  Expect(trial.Allocate(0) == nullptr, "0 bytes did not give a null pointer");
  Ok(trial.api.Free(nullptr));
}

void CheckExhaustion(Trial& trial) {
  void* memory = nullptr;
  Expect(trial.api.Malloc(&memory, size_t{1} << 56) != runtime::kSuccess, "64 PiB were granted");
  const Bytes& sent = trial.RandomBytes(64);
  Expect(trial.Download(trial.Upload(sent), sent.size()) == sent, "copies fail after a refusal");
}

void CheckCopies(Trial& trial) {
  for (const size_t bytes : {size_t{1}, kOddBytes, size_t{3} << 20}) {
    Bytes& expected = trial.RandomBytes(bytes + 10);
    const Bytes& part = trial.RandomBytes(bytes);
    uint8_t* memory = trial.Upload(expected);
    Expect(trial.Download(memory, expected.size()) == expected,
           "bytes changed on the way to the device and back");
    Ok(trial.api.Memcpy(memory + 3, trial.Upload(part), bytes, kMemcpyDeviceToDevice));
    Ok(trial.api.Memcpy(expected.data() + 3, part.data(), bytes, kMemcpyHostToHost));
    Expect(trial.Download(memory, expected.size()) == expected,
           "a copy within the device wrote the wrong bytes");
  }
}

template <typename Fill>
void CheckFillWith(Trial& trial, const Fill& fill) {
  Bytes& expected = trial.RandomBytes(kOddBytes + 10);
  uint8_t* memory = trial.Upload(expected);
  fill(memory + 3, 0xa5, kOddBytes);
  std::memset(expected.data() + 3, 0xa5, kOddBytes);
  Expect(trial.Download(memory, expected.size()) == expected, "a fill wrote the wrong bytes");
}

void CheckFill(Trial& trial) {
  CheckFillWith(trial,
                [&](void* to, int value, size_t bytes) { Ok(trial.api.Memset(to, value, bytes)); });
}

void CheckAsyncFill(Trial& trial) {
  CheckFillWith(trial, [&](void* to, int value, size_t bytes) {
    Ok(trial.api.MemsetAsync(to, value, bytes, trial.NewStream()));
  });
}

void CheckStreams(Trial& trial) {
  for (const runtime::Stream stream : {runtime::Stream{}, trial.NewStream()}) {
    const auto has_arrived = trial.QueueRoundTrip(stream);
    Ok(trial.api.StreamSynchronize(stream));
    Expect(has_arrived(), "a stream's copies were not done, or not in order, after the wait");
  }
}

void CheckDeviceWait(Trial& trial) {
  const std::array trips = {trial.QueueRoundTrip(nullptr), trial.QueueRoundTrip(trial.NewStream()),
                            trial.QueueRoundTrip(trial.NewStream())};
  Ok(trial.api.DeviceSynchronize());
  for (const auto& has_arrived : trips) {
    Expect(has_arrived(), "a stream still had work after the wait for the device");
  }
}

void CheckImplicitWaits(Trial& trial) {
  const runtime::Stream stream = trial.NewStream();
  const Bytes& sent = trial.RandomBytes(kOddBytes);
  Bytes& received = trial.RandomBytes(kOddBytes);
  void* memory = nullptr;
  Ok(trial.api.Malloc(&memory, kOddBytes));
  trial.api.MemcpyAsync(memory, sent.data(), kOddBytes, kMemcpyHostToDevice, stream);
  trial.api.Memcpy(received.data(), memory, kOddBytes, kMemcpyDeviceToHost);
  const bool has_waited = received == sent;
  Bytes& late = trial.RandomBytes(kOddBytes);
  trial.api.MemcpyAsync(late.data(), memory, kOddBytes, kMemcpyDeviceToHost, stream);
  Ok(trial.api.Free(memory));
  Ok(trial.api.StreamSynchronize(stream));
  Expect(has_waited, "a blocking copy overtook a stream's work");
  Expect(late == sent, "memory was freed under a stream's work");
}

void CheckPinnedMemory(Trial& trial) {
  void* pinned = nullptr;
  Ok(trial.api.MallocHost(&pinned, kOddBytes));
  trial.AtEnd([&trial, pinned] { trial.api.FreeHost(pinned); });
  const Bytes& sent = trial.RandomBytes(kOddBytes);
  Bytes& received = trial.RandomBytes(kOddBytes);
  const runtime::Stream stream = trial.NewStream();
  Ok(trial.api.MemcpyAsync(pinned, trial.Upload(sent), kOddBytes, kMemcpyDeviceToHost, stream));
  Ok(trial.api.MemcpyAsync(received.data(), pinned, kOddBytes, kMemcpyHostToHost, stream));
  Ok(trial.api.StreamSynchronize(stream));
  Expect(received == sent, "bytes changed on the way through pinned memory");
}

void CheckAsyncAllocation(Trial& trial) {
  const runtime::Stream stream = trial.NewStream();
  const Bytes& sent = trial.RandomBytes(kOddBytes);
  Bytes& received = trial.RandomBytes(kOddBytes);
  void* memory = nullptr;
  Ok(trial.api.MallocAsync(&memory, kOddBytes, stream));
  trial.api.MemcpyAsync(memory, sent.data(), kOddBytes, kMemcpyHostToDevice, stream);
  trial.api.MemcpyAsync(received.data(), memory, kOddBytes, kMemcpyDeviceToHost, stream);
  Ok(trial.api.FreeAsync(memory, stream));
  Ok(trial.api.StreamSynchronize(stream));
  Expect(received == sent, "bytes changed on the way through a stream's memory");
}

void CheckMemoryInfo(Trial& trial) {
  size_t free = 0;
  size_t total = 0;
  Ok(trial.api.MemGetInfo(&free, &total));
  Expect(free > 0 && free <= total, "the free memory is 0, or more than the total");
}

void CheckEvents(Trial& trial) {
  const runtime::Stream stream = trial.NewStream();
  const runtime::Event event = trial.NewEvent();
  Ok(trial.api.EventSynchronize(event));
  for (int turn = 0; turn < 2; ++turn) {
    const auto has_arrived = trial.QueueRoundTrip(stream);
    Ok(trial.api.EventRecord(event, stream));
    Ok(trial.api.EventSynchronize(event));
    Expect(has_arrived(), "the work before an event was not done after the wait");
  }
}

void CheckWaitsBetweenStreams(Trial& trial) {
  const runtime::Event event = trial.NewEvent();
  const runtime::Stream first = trial.NewStream();
  const runtime::Stream second = trial.NewStream();
  const auto has_arrived = trial.QueueRoundTrip(first);
  Ok(trial.api.EventRecord(event, first));
  Ok(trial.api.StreamWaitEvent(second, event, 0));
  Ok(trial.api.StreamSynchronize(second));
  Expect(has_arrived(), "a stream did not wait for another's event");
}

void CheckEventQueries(Trial& trial) {
  const runtime::Stream stream = trial.NewStream();
  const runtime::Event event = trial.NewEvent();
  const auto has_arrived = trial.QueueRoundTrip(stream);
  Ok(trial.api.EventRecord(event, stream));
  if (const runtime::Error code = trial.api.EventQuery(event); code != runtime::kErrorNotReady) {
    Ok(code);
    Expect(has_arrived(), "an event was complete before the work in front of it");
  }
  Ok(trial.api.StreamSynchronize(stream));
  Ok(trial.api.EventQuery(event));
}

void CheckEventTiming(Trial& trial) {
  const runtime::Stream stream = trial.NewStream();
  const runtime::Event start = trial.NewEvent();
  const runtime::Event end = trial.NewEvent();
  Ok(trial.api.EventRecord(start, stream));
  trial.QueueRoundTrip(stream);
  Ok(trial.api.EventRecord(end, stream));
  Ok(trial.api.EventSynchronize(end));
  float milliseconds = -1;
  Ok(trial.api.EventElapsedTime(&milliseconds, start, end));
  Expect(milliseconds > 0, "copies took no time, or less");
}

void CheckGraphs(Trial& trial) {
  const runtime::Stream stream = trial.NewStream();
  const Bytes& before = trial.RandomBytes(kOddBytes);
  uint8_t* source = trial.Upload(trial.RandomBytes(kOddBytes));
  uint8_t* target = trial.Upload(before);
  runtime::Graph graph = nullptr;
  runtime::GraphExec executable = nullptr;
  Ok(trial.api.StreamBeginCapture(stream, runtime::StreamCaptureMode::kStreamCaptureModeRelaxed));
  trial.api.MemcpyAsync(target, source, kOddBytes, kMemcpyDeviceToDevice, stream);
  Ok(trial.api.StreamEndCapture(stream, &graph));
  const runtime::Error code = trial.api.GraphInstantiate(&executable, graph);
  Ok(trial.api.GraphDestroy(graph));
  Ok(code);
  trial.AtEnd([&trial, executable] { trial.api.GraphExecDestroy(executable); });
  Expect(trial.Download(target, kOddBytes) == before, "captured work ran before its launch");
  for (int turn = 0; turn < 2; ++turn) {
    const Bytes& sent = trial.RandomBytes(kOddBytes);
    Ok(trial.api.Memcpy(source, sent.data(), kOddBytes, kMemcpyHostToDevice));
    Ok(trial.api.GraphLaunch(executable, stream));
    Expect(trial.Download(target, kOddBytes) == sent, "a graph did not repeat its work");
  }
}

void CheckOtherThreads(Trial& trial) {
  const runtime::Stream stream = trial.NewStream();
  const auto has_arrived = trial.QueueRoundTrip(stream);
  std::async(std::launch::async, [&] { Ok(trial.api.StreamSynchronize(stream)); }).get();
  Expect(has_arrived(), "a new thread could not wait for a stream");
}

void CheckTwoDevices(Trial& trial) {
  int count = 0;
  Ok(trial.api.GetDeviceCount(&count));
  const runtime::Stream stream = trial.NewStream();
  const Bytes& sent = trial.RandomBytes(kOddBytes);
  uint8_t* first = trial.Allocate(kOddBytes);
  const auto queue_upload = [&](const void* source) {
    Ok(trial.api.SetDevice(trial.device.index()));
    Ok(trial.api.Memset(first, 0, kOddBytes));
    Ok(trial.api.MemcpyAsync(first, source, kOddBytes, kMemcpyHostToDevice, stream));
    Ok(trial.api.SetDevice((trial.device.index() + 1) % count));
  };
  queue_upload(sent.data());
  Expect(trial.Download(first, kOddBytes) == sent,
         "a copy overtook the work of the memory's device");
  queue_upload(sent.data());
  uint8_t* second = trial.Allocate(kOddBytes);
  Ok(trial.api.Memcpy(second, first, kOddBytes, kMemcpyDeviceToDevice));
  Expect(trial.Download(second, kOddBytes) == sent, "a copy between devices wrote the wrong bytes");

  void* pinned = nullptr;
  if (trial.api.MallocHost(&pinned, kOddBytes) != runtime::kSuccess) return;
  queue_upload(std::memcpy(pinned, sent.data(), kOddBytes));
  Ok(trial.api.FreeHost(pinned));
  Expect(trial.Download(first, kOddBytes) == sent, "pinned memory was freed under a stream's work");
}

struct Check {
  const char* name;
  void (*run)(Trial&);
  bool is_optional = false;
};

constexpr bool kOptional = true;

constexpr Check kChecks[] = {
    {"device selection", CheckSelection},
    {"allocation", CheckAllocation},
    {"running out of memory", CheckExhaustion},
    {"copies", CheckCopies},
    {"fills", CheckFill},
    {"streams", CheckStreams},
    {"waiting for the device", CheckDeviceWait},
    {"implicit waits", CheckImplicitWaits},
    {"other threads", CheckOtherThreads},
    {"two devices", CheckTwoDevices},
    {"pinned memory", CheckPinnedMemory, kOptional},
    {"async fills", CheckAsyncFill, kOptional},
    {"async allocation", CheckAsyncAllocation, kOptional},
    {"memory info", CheckMemoryInfo, kOptional},
    {"events", CheckEvents, kOptional},
    {"waits between streams", CheckWaitsBetweenStreams, kOptional},
    {"event queries", CheckEventQueries, kOptional},
    {"event timing", CheckEventTiming, kOptional},
    {"graphs", CheckGraphs, kOptional},
};

// A library may export a function and still refuse it, so the refusal counts and not the claim.
CheckResult RunCheck(const Check& check, Device device) {
  using enum CheckResult::Outcome;
  try {
    Trial trial(device);
    Ok(trial.api.SetDevice(device.index()));
    check.run(trial);
    return {check.name, kPassed, ""};
  } catch (const Error& error) {
    const bool is_absent = check.is_optional && error.kind() == Error::Kind::kNotSupported;
    return {check.name, is_absent ? kNotSupported : kFailed, is_absent ? "" : error.what()};
  }
}

}  // namespace

std::vector<std::string> ListRuntimeChecks() {
  std::vector<std::string> names(std::size(kChecks));
  std::ranges::transform(kChecks, names.begin(), &Check::name);
  return names;
}

// On a thread of its own, so that the caller's current device stays as it is.
std::vector<CheckResult> CheckRuntime(Device device, const std::string& name) {
  DriverFor(device);
  std::vector<CheckResult> results;
  std::async(std::launch::async, [&] {
    for (const Check& check : kChecks) {
      if (name.empty() || name == check.name) results.push_back(RunCheck(check, device));
    }
  }).get();
  if (results.empty()) Fail(Error::Kind::kArgument, "there is no check \"{}\"", name);
  return results;
}

}  // namespace infini::rt
