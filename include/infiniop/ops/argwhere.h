/* The indices of the elements that are not 0, as int64 [count, rank] in host memory. The run waits
 * for its stream. Release the result with free. */
#ifndef INFINIOP_OPS_ARGWHERE_H
#define INFINIOP_OPS_ARGWHERE_H

#include <stdbool.h>

#include "../operator_descriptor.h"

typedef struct InfiniopDescriptor* infiniopArgwhereDescriptor_t;

INFINI_C_API infiniStatus_t
infiniopCreateArgwhereDescriptor(infiniopHandle_t handle, infiniopArgwhereDescriptor_t* descriptor,
                                 infiniopTensorDescriptor_t input);
INFINI_C_API infiniStatus_t
infiniopGetArgwhereWorkspaceSize(infiniopArgwhereDescriptor_t descriptor, size_t* size);
INFINI_C_API infiniStatus_t infiniopArgwhere(infiniopArgwhereDescriptor_t descriptor,
                                             void* workspace, size_t workspace_size, void** output,
                                             size_t* count, const void* input, void* stream);
INFINI_C_API infiniStatus_t
infiniopDestroyArgwhereDescriptor(infiniopArgwhereDescriptor_t descriptor);

#endif
