/* Calls every function of infiniccl.h on two ranks. Without arguments, they are mpiexec's, on the
 * CPU. With one, they are threads, on two NVIDIA GPUs. */
#include <infiniccl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition)                                                 \
  do {                                                                     \
    if (!(condition)) {                                                    \
      fprintf(stderr, "line %d: %s\n", __LINE__, infinicclGetLastError()); \
      exit(1);                                                             \
    }                                                                      \
  } while (0)
#define CALL(call) REQUIRE((call) == INFINI_STATUS_SUCCESS)

typedef struct {
  infinicclComm_t comm;
  infiniDevice_t device;
  int rank;
} Rank;

static int Holds(const void* memory, size_t count, float a, float b, float c) {
  const float expected[] = {a, b, c};
  float actual[3];
  CALL(infinirtMemcpy(actual, memory, count * sizeof(float), INFINIRT_MEMCPY_D2H));
  return memcmp(actual, expected, count * sizeof(float)) == 0;
}

static void* Exchange(void* given) {
  const Rank* self = given;
  infinicclComm_t comm = self->comm;
  const infiniDtype_t type = INFINI_DTYPE_F32;
  const int rank = self->rank;
  const size_t counts[] = {1, 2};
  const float values[2][3] = {{1, 2, 3}, {10, 20, 30}};
  void* x = NULL;
  void* y = NULL;
  CALL(infinirtSetDevice(self->device, self->device == INFINI_DEVICE_CPU ? 0 : rank));
  CALL(infinirtMalloc(&x, sizeof(values[0])));
  CALL(infinirtMalloc(&y, sizeof(values[0])));
  CALL(infinirtMemcpy(x, values[rank], sizeof(values[0]), INFINIRT_MEMCPY_H2D));

  CALL(infinicclAllReduce(x, y, 3, type, INFINICCL_AVG, comm, NULL));
  REQUIRE(Holds(y, 3, 5.5F, 11, 16.5F));
  CALL(infinicclAllReduce(y, y, 3, type, INFINICCL_SUM, comm, NULL));
  REQUIRE(Holds(y, 3, 11, 22, 33));
  CALL(infinicclBroadcast(x, y, 3, type, 1, comm, NULL));
  REQUIRE(Holds(y, 3, 10, 20, 30));
  CALL(infinicclAllGather(x, y, 1, type, comm, NULL));
  REQUIRE(Holds(y, 2, 1, 10, 0));
  CALL(infinicclReduceScatter(x, y, 1, type, INFINICCL_PROD, comm, NULL));
  REQUIRE(Holds(y, 1, rank ? 40 : 10, 0, 0));
  CALL(infinicclAllGatherV(x, y, counts, 2, type, comm, NULL));
  REQUIRE(Holds(y, 3, 1, 10, 20));
  CALL(infinicclReduceScatterV(x, y, counts, 2, type, INFINICCL_MAX, comm, NULL));
  REQUIRE(Holds(y, counts[rank], rank ? 20 : 10, 30, 0));
  CALL(infinicclGroupStart(comm));
  CALL(infinicclRecv(y, 1, type, 1 - rank, comm, NULL));
  CALL(infinicclSend(x, 1, type, 1 - rank, comm, NULL));
  CALL(infinicclGroupEnd(comm));
  REQUIRE(Holds(y, 1, rank ? 1 : 10, 0, 0));

  REQUIRE(infinicclSend(x, 0, type, 0, comm, NULL) == INFINI_STATUS_BAD_PARAM);
  REQUIRE(infinicclBroadcast(x, y, 1, type, 2, comm, NULL) == INFINI_STATUS_BAD_PARAM);
  REQUIRE(infinicclRecv(NULL, 1, type, 1 - rank, comm, NULL) == INFINI_STATUS_NULL_POINTER);
  REQUIRE(infinicclAllGatherV(x, y, counts, 3, type, comm, NULL) == INFINI_STATUS_BAD_PARAM);
  CALL(infinicclCommDestroy(comm));
  CALL(infinicclCommDestroy(NULL));
  return NULL;
}

int main(int argc, char** argv) {
  const int ids[] = {0, 1};
  infinicclComm_t comms[2];
  Rank ranks[2];
  (void)argv;
  REQUIRE(infinicclCommInitAll(INFINI_DEVICE_CPU, comms, 2, ids) ==
          INFINI_STATUS_DEVICE_TYPE_NOT_SUPPORTED);
  if (argc == 1) {
    infinicclUniqueId_t id;
    Rank own = {NULL, INFINI_DEVICE_CPU, atoi(getenv("PMI_RANK"))};
    CALL(infinirtSetDevice(INFINI_DEVICE_CPU, 0));
    CALL(infinicclGetUniqueId(&id));
    REQUIRE(infinicclCommInitRank(&own.comm, 3, id, own.rank) == INFINI_STATUS_BAD_PARAM);
    CALL(infinicclCommInitRank(&own.comm, 2, id, own.rank));
    Exchange(&own);
    return 0;
  }
  pthread_t threads[2];
  CALL(infinicclCommInitAll(INFINI_DEVICE_NVIDIA, comms, 2, ids));
  for (int rank = 0; rank < 2; ++rank) {
    ranks[rank] = (Rank){comms[rank], INFINI_DEVICE_NVIDIA, rank};
    pthread_create(&threads[rank], NULL, Exchange, &ranks[rank]);
  }
  pthread_join(threads[0], NULL);
  pthread_join(threads[1], NULL);
  return 0;
}
