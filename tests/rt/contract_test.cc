// The runtime on the device that INFINI_TEST_DEVICE names, which is the CPU or a simulated SDK.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <string>
#include <thread>

#include "infini/rt.h"
#include "infinirt.h"

namespace infini::rt {
namespace {

using runtime::kMemcpyDeviceToDevice;
using runtime::kMemcpyDeviceToHost;
using runtime::kMemcpyHostToDevice;
using runtime::kSuccess;
using testing::HasSubstr;

#define EXPECT_OK(call) EXPECT_EQ(call, kSuccess) << runtime::GetLastErrorMessage()

class Contract : public testing::Test {
 protected:
  void SetUp() override {
    const char* name = std::getenv("INFINI_TEST_DEVICE");
    type = Device::TypeFromString(name != nullptr ? name : "cpu");
    set_runtime_device_type(type);
    ASSERT_EQ(runtime::SetDevice(0), kSuccess) << runtime::GetLastErrorMessage();
  }

  void TearDown() override {
    if (type != Device::Type::kCpu) {
      EXPECT_EQ(Count("live objects"), 0);
    }
  }

  // A function of the simulated SDK, called behind the runtime's back.
  template <typename Result, typename... Parameters>
  Result CallSdk(const char* name, Parameters... arguments) const {
    void* library = dlopen(StatusOf(type).library.c_str(), RTLD_NOW | RTLD_NOLOAD);
    return reinterpret_cast<Result (*)(Parameters...)>(dlsym(library, name))(arguments...);
  }

  long Count(const char* what) const { return CallSdk<long>("sim_count", what); }
  void FailNext(const char* action) const { CallSdk<void>("sim_fail", action, 0); }
  bool Has(Capability capability) const { return DriverFor(type)->Has(capability); }

  Device::Type type{};
};

class Simulated : public Contract {
 protected:
  void SetUp() override {
    Contract::SetUp();
    if (type == Device::Type::kCpu) GTEST_SKIP();
  }
};

// Those that have graphs, and allocate on streams.
class LikeCuda : public Contract {
 protected:
  void SetUp() override {
    Contract::SetUp();
    if (type == Device::Type::kCpu || !Has(Capability::kAsyncAllocation) ||
        !Has(Capability::kGraphs)) {
      GTEST_SKIP();
    }
  }
};

class Xre : public Contract {
 protected:
  using Api = runtime::Runtime<Device::Type::kKunlun>;

  void SetUp() override {
    Contract::SetUp();
    if (type != Device::Type::kKunlun) GTEST_SKIP();
  }
};

TEST_F(Contract, HoldsOnEveryIndex) {
  using enum CheckResult::Outcome;
  for (int index = 0; index < StatusOf(type).count; ++index) {
    int unsupported = 0;
    for (const CheckResult& result : CheckRuntime({type, index})) {
      EXPECT_NE(result.outcome, kFailed) << result.name << ": " << result.detail;
      unsupported += result.outcome == kNotSupported ? 1 : 0;
    }
    // Only async copies have no check of their own, since they are stood in for.
    const int absent =
        static_cast<int>(Capability::kCount) - std::ssize(StatusOf(type).capabilities);
    EXPECT_EQ(unsupported, absent - (Has(Capability::kAsyncCopy) ? 0 : 1));
  }
}

TEST_F(Contract, BadArgumentsAreRefused) {
  char byte = 0;
  EXPECT_EQ(runtime::Malloc(nullptr, 1), runtime::kErrorInvalidValue);
  EXPECT_STREQ(runtime::GetLastErrorMessage(), "pointer is a null pointer");
  EXPECT_EQ(runtime::Memcpy(nullptr, &byte, 1, kMemcpyHostToDevice), runtime::kErrorInvalidValue);
  EXPECT_EQ(runtime::Memcpy(&byte, &byte, 1, 9), runtime::kErrorInvalidValue);
  EXPECT_EQ(runtime::EventRecord(nullptr, nullptr), runtime::kErrorInvalidValue);
  EXPECT_EQ(runtime::SetDevice(-1), runtime::kErrorNoDevice);
  EXPECT_OK(runtime::Memcpy(nullptr, nullptr, 0, kMemcpyDeviceToHost));
  EXPECT_OK(runtime::Memset(nullptr, 0, 0));
  EXPECT_EQ(runtime::Backend(Device::Type::kCount).DeviceSynchronize(), runtime::kErrorNoDevice);
}

TEST_F(Contract, EachThreadHasItsOwnDevice) {
  const int last = StatusOf(type).count - 1;
  EXPECT_OK(runtime::SetDevice(last));
  std::thread([] {
    const bool has_cpu = StatusOf(Device::Type::kCpu).count > 0;
    EXPECT_EQ(CurrentDevice().is_cpu(), has_cpu);
    EXPECT_EQ(CurrentDevice().index(), 0);
  }).join();
  EXPECT_EQ(CurrentDevice(), Device(type, last));
}

TEST_F(Contract, TheCApiReachesTheSameDevice) {
  const std::string sent = "through C";
  std::string received(sent.size(), ' ');
  void* memory = nullptr;
  infinirtStream_t stream = nullptr;
  infinirtEvent_t event = nullptr;
  EXPECT_EQ(infinirtMalloc(&memory, sent.size()), INFINI_STATUS_SUCCESS);
  EXPECT_EQ(infinirtStreamCreate(&stream), INFINI_STATUS_SUCCESS);
  EXPECT_EQ(infinirtEventCreate(&event), INFINI_STATUS_SUCCESS);
  infinirtMemcpyAsync(memory, sent.data(), sent.size(), INFINIRT_MEMCPY_H2D, stream);
  infinirtMemcpyAsync(received.data(), memory, sent.size(), INFINIRT_MEMCPY_D2H, stream);
  infinirtEventRecord(event, stream);

  infinirtEventStatus_t state{};
  const bool can_query = Has(Capability::kEventQuery);
  EXPECT_EQ(infinirtEventQuery(event, &state),
            can_query ? INFINI_STATUS_SUCCESS : INFINI_STATUS_NOT_IMPLEMENTED);
  EXPECT_EQ(state, type == Device::Type::kCpu ? INFINIRT_EVENT_COMPLETE : INFINIRT_EVENT_NOT_READY);
  EXPECT_EQ(infinirtEventSynchronize(event), INFINI_STATUS_SUCCESS);
  EXPECT_EQ(received, sent);
  EXPECT_EQ(infinirtMalloc(nullptr, 1), INFINI_STATUS_NULL_POINTER);
  infinirtEventDestroy(event);
  infinirtStreamDestroy(stream);
  infinirtFree(memory);
}

TEST_F(Simulated, FailuresCarryTheVendorsCodeAndPass) {
  void* memory = this;
  FailNext("allocation");
  EXPECT_EQ(runtime::Malloc(&memory, 8), runtime::kErrorMemoryAllocation);
  EXPECT_EQ(memory, nullptr);
  EXPECT_NE(runtime::GetLastVendorError(), 0);
  EXPECT_THAT(runtime::GetLastErrorMessage(),
              HasSubstr("code " + std::to_string(runtime::GetLastVendorError())));

  EXPECT_OK(runtime::Malloc(&memory, 8));
  FailNext("upload");
  runtime::Error code = runtime::MemcpyAsync(memory, "1234567", 8, kMemcpyHostToDevice, nullptr);
  if (code == kSuccess) code = runtime::DeviceSynchronize();
  EXPECT_EQ(code, runtime::kErrorUnknown);
  EXPECT_NE(infinirtGetLastVendorError(), 0);
  EXPECT_OK(runtime::Memset(memory, 0, 8));
  EXPECT_OK(runtime::Free(memory));
}

// These libraries report a failure only once. Those like CUDA's keep it by themselves.
TEST_F(Simulated, AnotherCallsWaitDoesNotHideAStreamsFailure) {
  using enum Device::Type;
  if ((type != kKunlun && type != kAscend && type != kCambricon) || !Has(Capability::kAsyncCopy))
    GTEST_SKIP();
  const Buffer memory(4, type);
  runtime::Stream stream = nullptr;
  char text[4] = {};
  EXPECT_OK(runtime::StreamCreate(&stream));
  FailNext("upload");
  EXPECT_OK(runtime::MemcpyAsync(memory.data(), "abc", 4, kMemcpyHostToDevice, stream));
  {
    const Buffer unrelated(1, type);
  }
  EXPECT_EQ(runtime::Memcpy(text, memory.data(), 4, kMemcpyDeviceToHost), runtime::kErrorUnknown);
  EXPECT_EQ(runtime::StreamSynchronize(stream), runtime::kErrorUnknown);
  EXPECT_OK(runtime::DeviceSynchronize());
  EXPECT_OK(runtime::StreamDestroy(stream));
}

TEST_F(Simulated, AFullDeviceIsOutOfMemory) {
  void* memory = nullptr;
  EXPECT_EQ(runtime::Malloc(&memory, size_t{1} << 40), runtime::kErrorMemoryAllocation);
}

TEST_F(Simulated, AnEventIsRecordedAgain) {
  runtime::Event event = nullptr;
  EXPECT_OK(runtime::EventCreate(&event));
  for (int turn = 0; turn < 2; ++turn) {
    EXPECT_OK(runtime::EventRecord(event, nullptr));
    EXPECT_OK(runtime::EventSynchronize(event));
  }
  EXPECT_OK(runtime::EventDestroy(event));
}

TEST_F(Simulated, ANewThreadNeedsNoSetDevice) {
  std::thread([&] { EXPECT_NO_THROW(Buffer(4, type)); }).join();
}

TEST_F(Simulated, AFailureThatAnEventMeetsIsTheDevicesAndReachesItsStream) {
  using enum Device::Type;
  if ((type != kKunlun && type != kAscend && type != kCambricon) || !Has(Capability::kAsyncCopy))
    GTEST_SKIP();
  const Buffer memory(4, type);
  runtime::Stream stream = nullptr;
  runtime::Event event = nullptr;
  EXPECT_OK(runtime::StreamCreate(&stream));
  EXPECT_OK(runtime::EventCreate(&event));
  FailNext("upload");
  EXPECT_OK(runtime::MemcpyAsync(memory.data(), "abc", 4, kMemcpyHostToDevice, stream));
  EXPECT_OK(runtime::EventRecord(event, stream));
  EXPECT_EQ(runtime::EventSynchronize(event), runtime::kErrorUnknown);
  if (type == kKunlun) {
    EXPECT_EQ(runtime::EventRecord(event, stream), runtime::kErrorUnknown);
    EXPECT_EQ(runtime::StreamWaitEvent(stream, event, 0), runtime::kErrorUnknown);
    EXPECT_EQ(runtime::GetLastVendorError(), -712);
  }
  EXPECT_EQ(runtime::StreamSynchronize(stream), runtime::kErrorUnknown);
  EXPECT_OK(runtime::EventDestroy(event));
  EXPECT_OK(runtime::StreamDestroy(stream));
}

TEST_F(Simulated, AStreamWaitsForTheEventOfAnotherDevice) {
  const Buffer memory(4, {type, 0});
  runtime::Stream first = nullptr;
  runtime::Stream second = nullptr;
  runtime::Event event = nullptr;
  char text[4] = {};
  EXPECT_OK(runtime::StreamCreate(&first));
  EXPECT_OK(runtime::EventCreate(&event));
  EXPECT_OK(runtime::Memcpy(memory.data(), "abc", 4, kMemcpyHostToDevice));
  EXPECT_OK(runtime::MemcpyAsync(text, memory.data(), 4, kMemcpyDeviceToHost, first));
  EXPECT_OK(runtime::EventRecord(event, first));

  EXPECT_OK(runtime::SetDevice(1));
  EXPECT_OK(runtime::StreamCreate(&second));
  EXPECT_OK(runtime::StreamWaitEvent(second, event, 0));
  EXPECT_OK(runtime::StreamSynchronize(second));
  EXPECT_STREQ(text, "abc");
  EXPECT_NE(runtime::EventRecord(event, second), kSuccess);
  EXPECT_OK(runtime::EventDestroy(event));
  EXPECT_OK(runtime::StreamDestroy(first));
  EXPECT_OK(runtime::StreamDestroy(second));
}

TEST_F(Simulated, WhatADeviceMadeIsReleasedWhileAnotherIsCurrent) {
  void* memory = nullptr;
  runtime::Stream stream = nullptr;
  runtime::Event event = nullptr;
  EXPECT_OK(runtime::SetDevice(1));
  EXPECT_OK(runtime::Malloc(&memory, 4));
  EXPECT_OK(runtime::StreamCreate(&stream));
  EXPECT_OK(runtime::EventCreate(&event));
  EXPECT_OK(runtime::MemcpyAsync(memory, "abc", 4, kMemcpyHostToDevice, stream));

  EXPECT_OK(runtime::SetDevice(0));
  char text[4] = {};
  EXPECT_OK(runtime::StreamDestroy(stream));
  EXPECT_OK(runtime::Memcpy(text, memory, 4, kMemcpyDeviceToHost));
  EXPECT_STREQ(text, "abc");
  EXPECT_OK(runtime::EventDestroy(event));
  EXPECT_OK(runtime::Free(memory));
}

TEST_F(Simulated, ThreadsShareADriver) {
  const auto check = [&](int index) {
    for (const CheckResult& result : CheckRuntime({type, index})) {
      EXPECT_NE(result.outcome, CheckResult::Outcome::kFailed)
          << result.name << ": " << result.detail;
    }
  };
  const std::jthread other(check, 1);
  check(0);
}

TEST_F(LikeCuda, FreeWaitsForMemoryThatWasAllocatedOnAStream) {
  void* memory = nullptr;
  char text[4] = {};
  EXPECT_OK(runtime::MallocAsync(&memory, 4, nullptr));
  EXPECT_OK(runtime::MemcpyAsync(memory, "abc", 4, kMemcpyHostToDevice, nullptr));
  EXPECT_OK(runtime::MemcpyAsync(text, memory, 4, kMemcpyDeviceToHost, nullptr));
  EXPECT_OK(runtime::Free(memory));
  EXPECT_STREQ(text, "abc");
}

TEST_F(LikeCuda, AllocationsWaitsAndReleasesLeaveACaptureValid) {
  runtime::Stream captured = nullptr;
  runtime::Stream other = nullptr;
  runtime::Graph graph = nullptr;
  EXPECT_OK(runtime::StreamCreate(&captured));
  EXPECT_OK(runtime::StreamCreate(&other));
  Buffer older = Buffer::OnStream(4, type, captured, captured);
  Buffer of_default_stream = Buffer::OnStream(4, type, nullptr, nullptr);
  EXPECT_OK(
      runtime::StreamBeginCapture(captured, runtime::StreamCaptureMode::kStreamCaptureModeGlobal));
  const auto disturb = [&] {
    const Buffer plain(4, type);
    const Buffer pinned = Buffer::Pinned(4, {type, 1});
    EXPECT_OK(runtime::Backend(type).StreamSynchronize(other));
  };
  disturb();
  std::thread(disturb).join();
  older = {};
  of_default_stream = {};
  EXPECT_OK(runtime::StreamEndCapture(captured, &graph));
  EXPECT_OK(runtime::GraphDestroy(graph));
  EXPECT_OK(runtime::StreamDestroy(captured));
  EXPECT_OK(runtime::StreamDestroy(other));
}

TEST_F(LikeCuda, ThePoolKeepsItsMemoryUntilAnAllocationNeedsIt) {
  if (type != Device::Type::kNvidia) GTEST_SKIP();
  constexpr size_t kBytes = size_t{300} << 20;  // Three fit on the device.
  {
    const Buffer live = Buffer::OnStream(kBytes, type, nullptr, nullptr);
    long growths = 0;
    for (int turn = 0; turn < 3; ++turn) {
      Buffer::OnStream(kBytes, type, nullptr, nullptr);
      EXPECT_OK(runtime::DeviceSynchronize());
      if (turn == 0) growths = Count("pool growth");
    }
    EXPECT_EQ(Count("pool growth"), growths);
  }
  EXPECT_NO_THROW(Buffer(3 * kBytes, type));
}

TEST_F(Xre, RefusesWhatItLacksWithItsOwnCode) {
  void* handle = nullptr;
  size_t bytes = 0;
  float milliseconds = 0;
  const auto expect_refusal = [](runtime::Error code) {
    EXPECT_EQ(code, runtime::kErrorNotSupported);
    EXPECT_EQ(runtime::GetLastVendorError(), 712);
  };
  expect_refusal(Api::MemsetAsync(&bytes, 0, 1, nullptr));
  expect_refusal(Api::MallocAsync(&handle, 1, nullptr));
  expect_refusal(Api::FreeAsync(&bytes, nullptr));
  expect_refusal(Api::MemGetInfo(&bytes, &bytes));
  expect_refusal(Api::EventElapsedTime(&milliseconds, &bytes, &bytes));
  expect_refusal(Api::StreamBeginCapture(nullptr, {}));
  EXPECT_EQ(Api::EventCreateWithFlags(&handle, runtime::kEventDisableTiming),
            runtime::kErrorInvalidValue);
}

TEST_F(Xre, FillsThroughFourKibibytesAndSplitsLongCopies) {
  constexpr size_t kBytes = size_t{345} * 1000 * 1000;
  const Buffer memory(kBytes, type);
  CallSdk<void>("sim_forget_largest_copy");
  EXPECT_OK(Api::Memset(memory.data() + kBytes - 20'000, 7, 20'000));
  EXPECT_EQ(Count("largest copy"), 4096);
  const std::unique_ptr<char[]> host(new char[kBytes]);
  EXPECT_OK(Api::Memcpy(host.get(), memory.data(), kBytes, kMemcpyDeviceToHost));
  EXPECT_EQ(std::string(&host[kBytes - 20'001], 20'001), '\xff' + std::string(20'000, 7));
}

TEST_F(Xre, WaitsForItsOwnStreamsOnTheCurrentDeviceOnly) {
  if (!Has(Capability::kAsyncCopy)) GTEST_SKIP();
  const Buffer first(1, {type, 0});
  const Buffer second(1, {type, 1});
  runtime::Stream own = nullptr;
  runtime::Stream borrowed = nullptr;
  runtime::Stream elsewhere = nullptr;
  std::string seen = "....";
  EXPECT_OK(Api::SetDevice(1));
  EXPECT_OK(Api::StreamCreate(&elsewhere));
  EXPECT_OK(Api::MemcpyAsync(&seen[3], second.data(), 1, kMemcpyDeviceToHost, elsewhere));
  EXPECT_OK(Api::SetDevice(0));
  EXPECT_OK(Api::StreamCreate(&own));
  CallSdk<int>("xpu_stream_create", &borrowed);
  char* next = seen.data();
  for (const runtime::Stream stream : {runtime::Stream{}, own, borrowed}) {
    EXPECT_OK(Api::MemcpyAsync(next++, first.data(), 1, kMemcpyDeviceToHost, stream));
  }

  EXPECT_OK(Api::DeviceSynchronize());
  EXPECT_EQ(seen, "\xff\xff..");
  for (const runtime::Stream stream : {own, borrowed, elsewhere}) {
    EXPECT_OK(Api::StreamDestroy(stream));
  }
}

TEST_F(Xre, CopiesBetweenDevicesAndLeavesTheVendorsCurrentOneAlone) {
  const Buffer first(4, {type, 0});
  const Buffer second(4, {type, 1});
  char text[4] = {};
  EXPECT_OK(Api::Memcpy(first.data(), "abc", 4, kMemcpyHostToDevice));
  EXPECT_OK(Api::MemcpyAsync(second.data(), first.data(), 4, kMemcpyDeviceToDevice, nullptr));
  EXPECT_OK(Api::Memcpy(text, second.data(), 4, kMemcpyDeviceToHost));
  EXPECT_STREQ(text, "abc");
  int current = -1;
  CallSdk<int>("xpu_current_device", &current);
  EXPECT_EQ(current, 64);
}

}  // namespace
}  // namespace infini::rt
