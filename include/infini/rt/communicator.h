// Exchanges between ranks, on MPI or NCCL. Both libraries are found at run time.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "infini/export.h"
#include "infini/rt/data_type.h"
#include "infini/rt/device.h"

namespace infini::rt {

enum class Reduction { kSum, kProduct, kMax, kMin, kMean };

// From "sum", "product", "max", "min" or "mean". Throws Error for another name.
INFINI_API Reduction ReductionFromName(std::string_view name);

// One rank's part in an exchange, with the meaning that NCCL gives it. Both buffers are dense.
struct INFINI_API Collective {
  enum class Kind { kAllReduce, kAllGather, kReduceScatter, kBroadcast, kReduce, kSend, kReceive };

  Kind kind;
  const void* input;
  void* output;
  std::size_t count;  // Of the elements in one rank's piece.
  DataType dtype;
  int peer = 0;  // Or the root.
  Reduction reduction = Reduction::kSum;
  void* stream = nullptr;
  // It waits without a time limit, as for work that may never come. A peer's failure still ends it.
  bool is_patient = false;

  bool reduces() const {
    return kind == Kind::kAllReduce || kind == Kind::kReduceScatter || kind == Kind::kReduce;
  }
  bool is_between_two() const { return kind == Kind::kSend || kind == Kind::kReceive; }
  // The elements that this rank reads and writes.
  std::size_t InputCount(int rank, int size) const;
  std::size_t OutputCount(int rank, int size) const;
  // Throws Error for a peer, type or pointer that it cannot have.
  void Validate(int rank, int size) const;
};

class INFINI_API Communicator {
 public:
  virtual ~Communicator();

  virtual int rank() const = 0;
  virtual int size() const = 0;
  // None of them waits for another to end, so two ranks may send to each other. They have been
  // validated. On NCCL they are only queued.
  virtual void Run(const std::vector<Collective>& together) = 0;
};

using NcclId = std::array<char, 128>;

// All three throw Error if NCCL is absent. The caller takes the id to the other ranks.
INFINI_API NcclId NewNcclId();
INFINI_API std::shared_ptr<Communicator> JoinNccl(Device device, const NcclId& id, int size,
                                                  int rank);
// For the GPUs of one process, each of which then needs a thread of its own.
INFINI_API std::vector<std::shared_ptr<Communicator>> JoinNccl(const std::vector<int>& gpus);

}  // namespace infini::rt
