// A strict test device. Its pointers fault if the host touches them, and work on a stream happens
// only when somebody waits for it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "infini/ops.h"

namespace infini::test {

class OpaqueDevice final : public rt::Driver {
 public:
  // Registers a new device as the driver of `type`.
  static std::shared_ptr<OpaqueDevice> Install(rt::Device::Type type);

  // Adds a kernel that computes with the operator's reference, under the given demands.
  void AddKernel(const std::string& op, const ops::Support& support = {});
  // Adds a matmul kernel of its own, for dense float32 matrices, which packs B column by column.
  void AddPackedMatMul();

  struct Counts {
    int uploads = 0;
    int downloads = 0;
    int packs = 0;
    int prepares = 0;
    int launches = 0;
  } counts;
  bool is_out_of_memory = false;
  size_t live_allocations() const { return blocks_.size(); }
  size_t live_bytes() const;

  int DeviceCount() override { return 2; }
  void* Allocate(int device_index, size_t bytes) override;
  void Free(int device_index, void* pointer) noexcept override;
  void* CreateStream(int /*device_index*/) override { return this; }
  void DestroyStream(int /*device_index*/, void* /*stream*/) noexcept override {}
  void Synchronize(int device_index, void* stream) override;
  void Copy(int device_index, void* destination, const void* source, size_t bytes,
            rt::CopyKind kind, void* stream) override;

 private:
  // The memory behind a device pointer. Throws for a host pointer, or past the end of a block.
  std::byte* Behind(const void* pointer, size_t bytes = 0);
  // Queues `kernel`, which gets host pointers.
  ops::PreparedKernel OnDevice(const ops::Problem& problem, ops::PreparedKernel kernel);
  void ReleaseIfIdle();

  rt::Device::Type type_{};
  std::vector<void*> freed_;  // Queued work may still use them.
  std::map<const std::byte*, rt::Buffer> blocks_;
  std::map<void*, std::vector<std::function<void()>>> queues_;
};

}  // namespace infini::test
