/* out = input * other, with broadcasting. out may be either input. */
#ifndef INFINIOP_OPS_MUL_H
#define INFINIOP_OPS_MUL_H

#include "../operator_descriptor.h"

typedef struct InfiniopDescriptor* infiniopMulDescriptor_t;

INFINI_C_API infiniStatus_t infiniopCreateMulDescriptor(infiniopHandle_t handle,
                                                        infiniopMulDescriptor_t* descriptor,
                                                        infiniopTensorDescriptor_t out,
                                                        infiniopTensorDescriptor_t input,
                                                        infiniopTensorDescriptor_t other);

INFINI_C_API infiniStatus_t infiniopGetMulWorkspaceSize(infiniopMulDescriptor_t descriptor,
                                                        size_t* size);

INFINI_C_API infiniStatus_t infiniopMul(infiniopMulDescriptor_t descriptor, void* workspace,
                                        size_t workspace_size, void* out, const void* input,
                                        const void* other, void* stream);

INFINI_C_API infiniStatus_t infiniopDestroyMulDescriptor(infiniopMulDescriptor_t descriptor);

#endif
