#pragma once

#include "infini/rt/communicator.h"

namespace infini::rt::nccl {

bool IsPresent();

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(void* handle, Device device, int rank, int size)
      : handle_(handle), device_(device), rank_(rank), size_(size) {}
  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;
  ~NcclCommunicator() override;

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  void Run(const std::vector<Collective>& together) override;

  // Throws Error if queued work has failed.
  void CheckQueuedWork() const;
  // Ends that work, which would otherwise hold up its stream for good.
  void Abort();

 private:
  int Queue(const Collective& collective) const;

  void* handle_;
  Device device_;
  int rank_;
  int size_;
};

}  // namespace infini::rt::nccl
