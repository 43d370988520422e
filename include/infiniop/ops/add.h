/* out = input + other, with broadcasting. out may be either input. */
#ifndef INFINIOP_OPS_ADD_H
#define INFINIOP_OPS_ADD_H

#include "../operator_descriptor.h"

typedef struct InfiniopDescriptor* infiniopAddDescriptor_t;

INFINI_C_API infiniStatus_t infiniopCreateAddDescriptor(infiniopHandle_t handle,
                                                        infiniopAddDescriptor_t* descriptor,
                                                        infiniopTensorDescriptor_t out,
                                                        infiniopTensorDescriptor_t input,
                                                        infiniopTensorDescriptor_t other);

INFINI_C_API infiniStatus_t infiniopGetAddWorkspaceSize(infiniopAddDescriptor_t descriptor,
                                                        size_t* size);

INFINI_C_API infiniStatus_t infiniopAdd(infiniopAddDescriptor_t descriptor, void* workspace,
                                        size_t workspace_size, void* out, const void* input,
                                        const void* other, void* stream);

INFINI_C_API infiniStatus_t infiniopDestroyAddDescriptor(infiniopAddDescriptor_t descriptor);

#endif
