/* The device runtime's C API, in libinfinirt. Compiles as C99. */
#ifndef INFINIRT_H
#define INFINIRT_H

#include "infinicore.h"

typedef void* infinirtStream_t;
typedef void* infinirtEvent_t;
typedef void* infinirtGraph_t;
typedef void* infinirtGraphNode_t;
typedef void* infinirtGraphExec_t;

typedef INFINI_C_ENUM(infinirtMemcpyKind_t){INFINIRT_MEMCPY_H2H = 0, INFINIRT_MEMCPY_H2D = 1,
                                            INFINIRT_MEMCPY_D2H = 2,
                                            INFINIRT_MEMCPY_D2D = 3} infinirtMemcpyKind_t;

typedef INFINI_C_ENUM(infinirtEventStatus_t){INFINIRT_EVENT_COMPLETE = 0,
                                             INFINIRT_EVENT_NOT_READY = 1} infinirtEventStatus_t;

typedef INFINI_C_ENUM(infinirtEventFlags_t){INFINIRT_EVENT_DEFAULT = 0,
                                            INFINIRT_EVENT_DISABLE_TIMING = 1,
                                            INFINIRT_EVENT_BLOCKING_SYNC = 2} infinirtEventFlags_t;

typedef INFINI_C_ENUM(infinirtStreamCaptureMode_t){
    INFINIRT_STREAM_CAPTURE_MODE_GLOBAL = 0, INFINIRT_STREAM_CAPTURE_MODE_THREAD_LOCAL = 1,
    INFINIRT_STREAM_CAPTURE_MODE_RELAXED = 2} infinirtStreamCaptureMode_t;

/* Why this thread's last failed infinirt call failed. It is valid until the next one that fails. */
INFINI_C_API const char* infinirtGetLastError(void);
/* The status of the vendor's library in that failure, or 0 if it had no part in it. */
INFINI_C_API int infinirtGetLastVendorError(void);

/* Optional: nothing depends on it. */
INFINI_C_API infiniStatus_t infinirtInit(void);

/* Writes INFINI_DEVICE_TYPE_COUNT counts. */
INFINI_C_API infiniStatus_t infinirtGetAllDeviceCount(int* counts);
INFINI_C_API infiniStatus_t infinirtGetDeviceCount(infiniDevice_t device, int* count);
INFINI_C_API infiniStatus_t infinirtGetMemInfo(infiniDevice_t device, int id, size_t* free,
                                               size_t* total);

typedef INFINI_C_ENUM(infinirtResourceField_t){
    INFINIRT_RESOURCE_FIELD_NONE = 0,
    INFINIRT_RESOURCE_FIELD_MEMORY_CAPACITY = 1,
    INFINIRT_RESOURCE_FIELD_COMPUTE_UTILIZATION = 2,
    INFINIRT_RESOURCE_FIELD_MEMORY_BANDWIDTH_UTILIZATION = 4,
    INFINIRT_RESOURCE_FIELD_KERNEL_TIME_RATIO = 8,
    INFINIRT_RESOURCE_FIELD_COMMUNICATION = 16} infinirtResourceField_t;

/* valid_fields has an infinirtResourceField_t for each group that is filled in. That is the
 * memory's capacity alone, so all from reserved_bytes on are 0. */
typedef struct {
  infiniDevice_t device_type;
  int device_id;
  uint64_t valid_fields;
  uint64_t estimated_fields;
  size_t free_bytes;
  size_t total_bytes;
  size_t used_bytes;
  size_t reserved_bytes;
  float compute_utilization;
  float memory_bandwidth_utilization;
  float kernel_time_ratio;
  float communication_time_ratio;
  uint64_t communication_bytes;
} infinirtDeviceResourceSnapshot_t;

INFINI_C_API infiniStatus_t infinirtGetDeviceResourceSnapshot(
    infiniDevice_t device, int id, infinirtDeviceResourceSnapshot_t* snapshot);

/* Each thread has a current device, which starts as the CPU and serves the calls below. */
INFINI_C_API infiniStatus_t infinirtSetDevice(infiniDevice_t device, int id);
/* Either pointer may be null. */
INFINI_C_API infiniStatus_t infinirtGetDevice(infiniDevice_t* device, int* id);
INFINI_C_API infiniStatus_t infinirtDeviceSynchronize(void);

/* From here on, each behaves as its namesake in infini/rt/runtime.h. What a device cannot do gives
 * INFINI_STATUS_NOT_IMPLEMENTED. */
INFINI_C_API infiniStatus_t infinirtMalloc(void** pointer, size_t bytes);
INFINI_C_API infiniStatus_t infinirtMallocHost(void** pointer, size_t bytes);
INFINI_C_API infiniStatus_t infinirtMallocAsync(void** pointer, size_t bytes,
                                                infinirtStream_t stream);
INFINI_C_API infiniStatus_t infinirtFree(void* pointer);
INFINI_C_API infiniStatus_t infinirtFreeHost(void* pointer);
INFINI_C_API infiniStatus_t infinirtFreeAsync(void* pointer, infinirtStream_t stream);

INFINI_C_API infiniStatus_t infinirtMemcpy(void* destination, const void* source, size_t bytes,
                                           infinirtMemcpyKind_t kind);
INFINI_C_API infiniStatus_t infinirtMemcpyAsync(void* destination, const void* source, size_t bytes,
                                                infinirtMemcpyKind_t kind, infinirtStream_t stream);
INFINI_C_API infiniStatus_t infinirtMemset(void* destination, int value, size_t bytes);
INFINI_C_API infiniStatus_t infinirtMemsetAsync(void* destination, int value, size_t bytes,
                                                infinirtStream_t stream);

INFINI_C_API infiniStatus_t infinirtStreamCreate(infinirtStream_t* stream);
INFINI_C_API infiniStatus_t infinirtStreamDestroy(infinirtStream_t stream);
INFINI_C_API infiniStatus_t infinirtStreamSynchronize(infinirtStream_t stream);
INFINI_C_API infiniStatus_t infinirtStreamWaitEvent(infinirtStream_t stream, infinirtEvent_t event);

INFINI_C_API infiniStatus_t infinirtEventCreate(infinirtEvent_t* event);
INFINI_C_API infiniStatus_t infinirtEventCreateWithFlags(infinirtEvent_t* event, uint32_t flags);
INFINI_C_API infiniStatus_t infinirtEventRecord(infinirtEvent_t event, infinirtStream_t stream);
INFINI_C_API infiniStatus_t infinirtEventQuery(infinirtEvent_t event,
                                               infinirtEventStatus_t* status);
INFINI_C_API infiniStatus_t infinirtEventSynchronize(infinirtEvent_t event);
INFINI_C_API infiniStatus_t infinirtEventDestroy(infinirtEvent_t event);
INFINI_C_API infiniStatus_t infinirtEventElapsedTime(float* milliseconds, infinirtEvent_t start,
                                                     infinirtEvent_t end);

INFINI_C_API infiniStatus_t infinirtStreamBeginCapture(infinirtStream_t stream,
                                                       infinirtStreamCaptureMode_t mode);
INFINI_C_API infiniStatus_t infinirtStreamEndCapture(infinirtStream_t stream,
                                                     infinirtGraph_t* graph);
INFINI_C_API infiniStatus_t infinirtGraphDestroy(infinirtGraph_t graph);
/* `node` and `log` may be null. */
INFINI_C_API infiniStatus_t infinirtGraphInstantiate(infinirtGraphExec_t* executable,
                                                     infinirtGraph_t graph,
                                                     infinirtGraphNode_t* node, char* log,
                                                     size_t log_size);
INFINI_C_API infiniStatus_t infinirtGraphExecDestroy(infinirtGraphExec_t executable);
INFINI_C_API infiniStatus_t infinirtGraphLaunch(infinirtGraphExec_t executable,
                                                infinirtStream_t stream);
/* The same, in InfiniCore's spelling. */
INFINI_C_API infiniStatus_t infinirtGraphLuanch(infinirtGraphExec_t executable,
                                                infinirtStream_t stream);

#endif
