#ifndef INFINIOP_HANDLE_H
#define INFINIOP_HANDLE_H

#include "../infinicore.h"

typedef struct InfiniopHandle* infiniopHandle_t;

/* The handle binds to the thread's current device; see infinirtSetDevice. */
INFINI_C_API infiniStatus_t infiniopCreateHandle(infiniopHandle_t* handle);
INFINI_C_API infiniStatus_t infiniopDestroyHandle(infiniopHandle_t handle);

/* The most CPU threads for operators created from now on with this handle. 0 means the default. */
INFINI_C_API infiniStatus_t infiniopSetThreadCount(infiniopHandle_t handle, int count);

/* Why this thread's last failed infiniop call failed. It is valid until the next one that fails. */
INFINI_C_API const char* infiniopGetLastError(void);

#endif
