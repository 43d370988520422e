/* The device runtime's C API, in libinfinirt. Compiles as C99. */
#ifndef INFINIRT_H
#define INFINIRT_H

#include "infinicore.h"

typedef void* infinirtStream_t;

typedef INFINI_C_ENUM(infinirtMemcpyKind_t){INFINIRT_MEMCPY_H2H = 0, INFINIRT_MEMCPY_H2D = 1,
                                            INFINIRT_MEMCPY_D2H = 2,
                                            INFINIRT_MEMCPY_D2D = 3} infinirtMemcpyKind_t;

/* Why this thread's last failed infinirt call failed. It is valid until the next one that fails. */
INFINI_C_API const char* infinirtGetLastError(void);

/* Optional: nothing depends on it. */
INFINI_C_API infiniStatus_t infinirtInit(void);

/* Writes INFINI_DEVICE_TYPE_COUNT counts. */
INFINI_C_API infiniStatus_t infinirtGetAllDeviceCount(int* counts);
INFINI_C_API infiniStatus_t infinirtGetDeviceCount(infiniDevice_t device, int* count);

/* Each thread has a current device, which starts as the CPU and serves the calls below. */
INFINI_C_API infiniStatus_t infinirtSetDevice(infiniDevice_t device, int id);
/* Either pointer may be null. */
INFINI_C_API infiniStatus_t infinirtGetDevice(infiniDevice_t* device, int* id);
INFINI_C_API infiniStatus_t infinirtDeviceSynchronize(void);

INFINI_C_API infiniStatus_t infinirtMalloc(void** pointer, size_t bytes);
INFINI_C_API infiniStatus_t infinirtFree(void* pointer);
INFINI_C_API infiniStatus_t infinirtMemcpy(void* destination, const void* source, size_t bytes,
                                           infinirtMemcpyKind_t kind);

#endif
