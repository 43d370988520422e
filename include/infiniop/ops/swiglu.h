/* out = input * silu(gate). out may be either input. */
#ifndef INFINIOP_OPS_SWIGLU_H
#define INFINIOP_OPS_SWIGLU_H

#include "../operator_descriptor.h"

typedef struct InfiniopDescriptor* infiniopSwiGLUDescriptor_t;

INFINI_C_API infiniStatus_t infiniopCreateSwiGLUDescriptor(infiniopHandle_t handle,
                                                           infiniopSwiGLUDescriptor_t* descriptor,
                                                           infiniopTensorDescriptor_t out,
                                                           infiniopTensorDescriptor_t input,
                                                           infiniopTensorDescriptor_t gate);

INFINI_C_API infiniStatus_t infiniopGetSwiGLUWorkspaceSize(infiniopSwiGLUDescriptor_t descriptor,
                                                           size_t* size);

INFINI_C_API infiniStatus_t infiniopSwiGLU(infiniopSwiGLUDescriptor_t descriptor, void* workspace,
                                           size_t workspace_size, void* out, const void* input,
                                           const void* gate, void* stream);

INFINI_C_API infiniStatus_t infiniopDestroySwiGLUDescriptor(infiniopSwiGLUDescriptor_t descriptor);

#endif
