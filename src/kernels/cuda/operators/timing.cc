#include "kernels/cuda/operators/timing.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>

#include "infini/rt/driver.h"

namespace infini::cuda {
namespace {

// Operands of zeros, on a stream of their own, which no capture elsewhere can notice.
class Trial {
 public:
  Trial(const Problem& problem, size_t workspace_bytes)
      : device_(problem.device),
        driver_(rt::DriverFor(device_)),
        stream_(Own(driver_->CreateDetachedStream(device_.index()), &rt::Driver::DestroyStream)),
        start_(Own(driver_->CreateEvent(device_.index(), 0), &rt::Driver::DestroyEvent)),
        end_(Own(driver_->CreateEvent(device_.index(), 0), &rt::Driver::DestroyEvent)) {
    for (const std::optional<Operand>& input : problem.inputs) {
      inputs_.push_back(input ? Zeros(ops::Span(*input)) : nullptr);
    }
    for (const Operand& output : problem.outputs) {
      outputs_.push_back(Zeros(ops::Span(output)));
    }
    workspace_ = Allocate(workspace_bytes);
  }

  float MillisecondsOf(const Method& method) const {
    constexpr int kTimedRuns = 2;
    const Arguments arguments{inputs_.data(), outputs_.data(), workspace_, stream_.get()};
    if (!method.run(arguments)) return INFINITY;  // The first run also loads its code.
    driver_->RecordEvent(device_.index(), start_.get(), stream_.get());
    for (int run = 0; run < kTimedRuns; ++run) {
      method.run(arguments);
    }
    driver_->RecordEvent(device_.index(), end_.get(), stream_.get());
    driver_->Synchronize(device_.index(), stream_.get());
    return driver_->MillisecondsBetween(device_.index(), start_.get(), end_.get());
  }

 private:
  using Handle = std::shared_ptr<void>;

  Handle Own(void* handle, void (rt::Driver::*destroy)(int, void*)) const {
    return {handle, [driver = driver_, index = device_.index(), destroy](void* owned) {
              try {
                (*driver.*destroy)(index, owned);
              } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
              }
            }};
  }

  std::byte* Allocate(size_t bytes) {
    return buffers_.emplace_back(rt::Buffer::OnStream(bytes, device_, stream_.get(), stream_.get()))
        .data();
  }

  void* Zeros(const ops::Span& span) {
    std::byte* memory = Allocate(span.bytes);
    if (span.bytes > 0) driver_->Fill(device_.index(), memory, 0, span.bytes, stream_.get());
    return memory - span.begin;
  }

  rt::Device device_;
  std::shared_ptr<rt::Driver> driver_;
  Handle stream_;
  Handle start_;
  Handle end_;
  std::vector<rt::Buffer> buffers_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  void* workspace_ = nullptr;
};

std::optional<size_t> TimeAll(const Problem& problem, const std::vector<Method>& methods) {
  try {
    const Trial trial(problem,
                      std::ranges::max(methods, {}, &Method::workspace_bytes).workspace_bytes);
    std::vector<float> times(methods.size());
    std::ranges::transform(methods, times.begin(), std::bind_front(&Trial::MillisecondsOf, &trial));
    return std::ranges::min_element(times) - times.begin();
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::kOutOfMemory) throw;
    return std::nullopt;
  }
}

}  // namespace

size_t FindFastest(const Sizes& key, const Problem& problem, const std::vector<Method>& methods) {
  constexpr size_t kMostKept = 1 << 14;
  static std::mutex mutex;
  static auto& kept = *new std::map<std::vector<int64_t>, int>;
  if (methods.size() < 2) return 0;
  std::vector<int64_t> whole_key(key.begin(), key.end());
  whole_key.push_back(problem.device.index());
  // Two trials at once would also spoil each other's times.
  const std::lock_guard lock(mutex);
  if (const auto known = kept.find(whole_key); known != kept.end()) {
    const auto found = std::ranges::find(methods, known->second, &Method::number);
    if (found != methods.end()) return found - methods.begin();
  }
  const std::optional<size_t> fastest = TimeAll(problem, methods);
  if (kept.size() == kMostKept) kept.clear();
  if (fastest) kept[whole_key] = methods[*fastest].number;
  return fastest.value_or(0);
}

}  // namespace infini::cuda
