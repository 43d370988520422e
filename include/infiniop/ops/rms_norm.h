/* out = input / sqrt(mean(input^2) + eps) * weight, over the last axis. out may be input. */
#ifndef INFINIOP_OPS_RMS_NORM_H
#define INFINIOP_OPS_RMS_NORM_H

#include "../operator_descriptor.h"

typedef struct InfiniopDescriptor* infiniopRMSNormDescriptor_t;

INFINI_C_API infiniStatus_t infiniopCreateRMSNormDescriptor(infiniopHandle_t handle,
                                                            infiniopRMSNormDescriptor_t* descriptor,
                                                            infiniopTensorDescriptor_t out,
                                                            infiniopTensorDescriptor_t input,
                                                            infiniopTensorDescriptor_t weight,
                                                            float eps);

INFINI_C_API infiniStatus_t infiniopGetRMSNormWorkspaceSize(infiniopRMSNormDescriptor_t descriptor,
                                                            size_t* size);

INFINI_C_API infiniStatus_t infiniopRMSNorm(infiniopRMSNormDescriptor_t descriptor, void* workspace,
                                            size_t workspace_size, void* out, const void* input,
                                            const void* weight, void* stream);

INFINI_C_API infiniStatus_t
infiniopDestroyRMSNormDescriptor(infiniopRMSNormDescriptor_t descriptor);

#endif
