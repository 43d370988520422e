#include "kernels/cuda/operators/error_flags.h"

#include <mutex>
#include <vector>

#include "kernels/cuda/device/runtime.h"

namespace infini::cuda {
namespace {

// Error flags in pinned memory, which every device reaches. It grows with the number of threads.
class ErrorFlagPool {
 public:
  ops::Finding* Take(rt::Device device) {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) Grow(device);
    ops::Finding* error_flag = idle_.back();
    idle_.pop_back();
    *error_flag = {};
    return error_flag;
  }

  void GiveBack(ops::Finding* error_flag) {
    const std::lock_guard lock(mutex_);
    idle_.push_back(error_flag);
  }

 private:
  void Grow(rt::Device device) {
    constexpr size_t kPerBlock = 256;
    blocks_.push_back(rt::Buffer::Pinned(kPerBlock * sizeof(ops::Finding), device));
    for (size_t index = 0; index < kPerBlock; ++index) {
      idle_.push_back(reinterpret_cast<ops::Finding*>(blocks_.back().data()) + index);
    }
  }

  std::mutex mutex_;
  std::vector<rt::Buffer> blocks_;
  std::vector<ops::Finding*> idle_;
};

}  // namespace

void RunAndReport(const ops::PreparedKernel& kernel, rt::Device device, ops::Arguments arguments) {
  static ErrorFlagPool& pool = *new ErrorFlagPool;
  if (IsCapturing(arguments.stream)) return kernel.run(arguments);
  // After a failure it is not given back, since queued work may still write to it.
  arguments.finding = pool.Take(device);
  kernel.run(arguments);
  rt::DriverFor(device)->Synchronize(device.index(), arguments.stream);
  const ops::Finding found = *arguments.finding;
  pool.GiveBack(arguments.finding);
  if (!found.is_empty()) kernel.report(found);
}

}  // namespace infini::cuda
