/* Collectives for C, in libinfiniccl, with InfiniCore's names and NCCL's meanings. Compiles as C99.
 * infinicclGetLastError says why a call failed. */
#ifndef INFINICCL_H
#define INFINICCL_H

#include "infinirt.h"

#define INFINICCL_UNIQUE_ID_BYTES 128

typedef struct InfinicclComm* infinicclComm_t;

typedef struct {
  char internal[INFINICCL_UNIQUE_ID_BYTES];
} infinicclUniqueId_t;

typedef INFINI_C_ENUM(infinicclReduceOp_t){INFINICCL_SUM = 0, INFINICCL_PROD = 1, INFINICCL_MAX = 2,
                                           INFINICCL_MIN = 3,
                                           INFINICCL_AVG = 4} infinicclReduceOp_t;

INFINI_C_API const char* infinicclGetLastError(void);

/* For the NVIDIA GPUs of one process. comms[i] is rank i, and needs a thread of its own. */
INFINI_C_API infiniStatus_t infinicclCommInitAll(infiniDevice_t device, infinicclComm_t* comms,
                                                 int count, const int* device_ids);
/* These two are for the thread's current device. NVIDIA's uses NCCL, and the caller takes the id to
 * the other ranks. Any other goes through the host and MPI, so the ranks must be mpiexec's. */
INFINI_C_API infiniStatus_t infinicclGetUniqueId(infinicclUniqueId_t* id);
INFINI_C_API infiniStatus_t infinicclCommInitRank(infinicclComm_t* comm, int nranks,
                                                  infinicclUniqueId_t id, int rank);
INFINI_C_API infiniStatus_t infinicclCommDestroy(infinicclComm_t comm);

/* The calls between these start together at the end, so none of them waits for another. */
INFINI_C_API infiniStatus_t infinicclGroupStart(infinicclComm_t comm);
INFINI_C_API infiniStatus_t infinicclGroupEnd(infinicclComm_t comm);

INFINI_C_API infiniStatus_t infinicclAllReduce(void* send, void* recv, size_t count,
                                               infiniDtype_t dtype, infinicclReduceOp_t op,
                                               infinicclComm_t comm, infinirtStream_t stream);
INFINI_C_API infiniStatus_t infinicclBroadcast(const void* send, void* recv, size_t count,
                                               infiniDtype_t dtype, int root, infinicclComm_t comm,
                                               infinirtStream_t stream);
INFINI_C_API infiniStatus_t infinicclSend(const void* send, size_t count, infiniDtype_t dtype,
                                          int peer, infinicclComm_t comm, infinirtStream_t stream);
INFINI_C_API infiniStatus_t infinicclRecv(void* recv, size_t count, infiniDtype_t dtype, int peer,
                                          infinicclComm_t comm, infinirtStream_t stream);

/* The pieces lie in the order of the ranks, without gaps. */
INFINI_C_API infiniStatus_t infinicclAllGather(void* send, void* recv, size_t send_count,
                                               infiniDtype_t dtype, infinicclComm_t comm,
                                               infinirtStream_t stream);
INFINI_C_API infiniStatus_t infinicclReduceScatter(void* send, void* recv, size_t recv_count,
                                                   infiniDtype_t dtype, infinicclReduceOp_t op,
                                                   infinicclComm_t comm, infinirtStream_t stream);
INFINI_C_API infiniStatus_t infinicclAllGatherV(void* send, void* recv, const size_t* recv_counts,
                                                int nranks, infiniDtype_t dtype,
                                                infinicclComm_t comm, infinirtStream_t stream);
INFINI_C_API infiniStatus_t infinicclReduceScatterV(void* send, void* recv,
                                                    const size_t* send_counts, int nranks,
                                                    infiniDtype_t dtype, infinicclReduceOp_t op,
                                                    infinicclComm_t comm, infinirtStream_t stream);

#endif
