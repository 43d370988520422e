/* The matrices along the diagonal of out, with zeros around them. */
#ifndef INFINIOP_OPS_BLOCK_DIAG_H
#define INFINIOP_OPS_BLOCK_DIAG_H

#include <stdbool.h>

#include "../operator_descriptor.h"

typedef struct InfiniopDescriptor* infiniopBlockDiagDescriptor_t;

INFINI_C_API infiniStatus_t infiniopCreateBlockDiagDescriptor(
    infiniopHandle_t handle, infiniopBlockDiagDescriptor_t* descriptor,
    infiniopTensorDescriptor_t out, infiniopTensorDescriptor_t* inputs, size_t count);
INFINI_C_API infiniStatus_t
infiniopGetBlockDiagWorkspaceSize(infiniopBlockDiagDescriptor_t descriptor, size_t* size);
INFINI_C_API infiniStatus_t infiniopBlockDiag(infiniopBlockDiagDescriptor_t descriptor,
                                              void* workspace, size_t workspace_size, void* out,
                                              const void** inputs, void* stream);
INFINI_C_API infiniStatus_t
infiniopDestroyBlockDiagDescriptor(infiniopBlockDiagDescriptor_t descriptor);

#endif
