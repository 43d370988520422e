/* Copies between two layouts of one shape and type. */
#ifndef INFINIOP_OPS_REARRANGE_H
#define INFINIOP_OPS_REARRANGE_H

#include "../operator_descriptor.h"

typedef struct InfiniopDescriptor* infiniopRearrangeDescriptor_t;

INFINI_C_API infiniStatus_t infiniopCreateRearrangeDescriptor(
    infiniopHandle_t handle, infiniopRearrangeDescriptor_t* descriptor,
    infiniopTensorDescriptor_t out, infiniopTensorDescriptor_t input);

INFINI_C_API infiniStatus_t infiniopRearrange(infiniopRearrangeDescriptor_t descriptor, void* out,
                                              const void* input, void* stream);

INFINI_C_API infiniStatus_t
infiniopDestroyRearrangeDescriptor(infiniopRearrangeDescriptor_t descriptor);

#endif
