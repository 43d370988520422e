/* The elements where a mask of the same shape is true, as a list on the device. The run waits for
 * its stream. Release the result with infinirtFree. */
#ifndef INFINIOP_OPS_MASKED_SELECT_H
#define INFINIOP_OPS_MASKED_SELECT_H

#include <stdbool.h>

#include "../operator_descriptor.h"

typedef struct InfiniopDescriptor* infiniopMaskedSelectDescriptor_t;

INFINI_C_API infiniStatus_t infiniopCreateMaskedSelectDescriptor(
    infiniopHandle_t handle, infiniopMaskedSelectDescriptor_t* descriptor,
    infiniopTensorDescriptor_t input, infiniopTensorDescriptor_t mask);
INFINI_C_API infiniStatus_t
infiniopGetMaskedSelectWorkspaceSize(infiniopMaskedSelectDescriptor_t descriptor, size_t* size);
INFINI_C_API infiniStatus_t infiniopMaskedSelect(infiniopMaskedSelectDescriptor_t descriptor,
                                                 void* workspace, size_t workspace_size,
                                                 const void* input, const bool* mask, void** output,
                                                 size_t* count, void* stream);
INFINI_C_API infiniStatus_t
infiniopDestroyMaskedSelectDescriptor(infiniopMaskedSelectDescriptor_t descriptor);

#endif
