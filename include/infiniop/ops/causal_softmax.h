/* For input [..., S, T], row i becomes a softmax of its first T - S + i + 1 elements, and then
 * zeros. out may be input. */
#ifndef INFINIOP_OPS_CAUSAL_SOFTMAX_H
#define INFINIOP_OPS_CAUSAL_SOFTMAX_H

#include "../operator_descriptor.h"

typedef struct InfiniopDescriptor* infiniopCausalSoftmaxDescriptor_t;

INFINI_C_API infiniStatus_t infiniopCreateCausalSoftmaxDescriptor(
    infiniopHandle_t handle, infiniopCausalSoftmaxDescriptor_t* descriptor,
    infiniopTensorDescriptor_t out, infiniopTensorDescriptor_t input);

INFINI_C_API infiniStatus_t
infiniopGetCausalSoftmaxWorkspaceSize(infiniopCausalSoftmaxDescriptor_t descriptor, size_t* size);

INFINI_C_API infiniStatus_t infiniopCausalSoftmax(infiniopCausalSoftmaxDescriptor_t descriptor,
                                                  void* workspace, size_t workspace_size, void* out,
                                                  const void* input, void* stream);

INFINI_C_API infiniStatus_t
infiniopDestroyCausalSoftmaxDescriptor(infiniopCausalSoftmaxDescriptor_t descriptor);

#endif
