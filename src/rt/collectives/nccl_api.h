// What is used of NCCL 2.10 and later. The simulated library checks it against NCCL's own header.
#pragma once

#include <cstddef>

namespace infini::rt::nccl {

struct Id {
  char bytes[128];
};

enum Type : int {
  kInt8,
  kUInt8,
  kInt32,
  kUInt32,
  kInt64,
  kUInt64,
  kFloat16,
  kFloat32,
  kFloat64,
  kBFloat16
};
enum Operation : int { kSum, kProduct, kMax, kMin, kMean };

// Each gives a status. A communicator and a stream are both a void*.
#define INFINI_NCCL_FUNCTIONS(X)                                              \
  X(GetUniqueId, Id*)                                                         \
  X(CommInitRank, void**, int, Id, int)                                       \
  X(CommInitAll, void**, int, const int*)                                     \
  X(CommDestroy, void*)                                                       \
  X(CommAbort, void*)                                                         \
  X(CommGetAsyncError, void*, int*)                                           \
  X(GroupStart, void)                                                         \
  X(GroupEnd, void)                                                           \
  X(AllReduce, const void*, void*, size_t, Type, Operation, void*, void*)     \
  X(Reduce, const void*, void*, size_t, Type, Operation, int, void*, void*)   \
  X(ReduceScatter, const void*, void*, size_t, Type, Operation, void*, void*) \
  X(AllGather, const void*, void*, size_t, Type, void*, void*)                \
  X(Broadcast, const void*, void*, size_t, Type, int, void*, void*)           \
  X(Send, const void*, size_t, Type, int, void*, void*)                       \
  X(Recv, void*, size_t, Type, int, void*, void*)

}  // namespace infini::rt::nccl
