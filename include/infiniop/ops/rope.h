/* Rotates pairs of elements of input [seq, heads, d] or [batch, seq, heads, d]. positions is [seq]
 * or [batch, seq], and picks rows of the tables [n, d / 2]. out may be input. */
#ifndef INFINIOP_OPS_ROPE_H
#define INFINIOP_OPS_ROPE_H

#include "../operator_descriptor.h"

typedef INFINI_C_ENUM(infiniopRoPEAlgo_t){
    INFINIOP_ROPE_ALGO_GPT_J = 0,    /* Pair j is (2j, 2j + 1). */
    INFINIOP_ROPE_ALGO_GPT_NEOX = 1, /* Pair j is (j, j + d / 2). */
    INFINIOP_ROPE_ALGO_COUNT = 2} infiniopRoPEAlgo_t;

typedef struct InfiniopDescriptor* infiniopRoPEDescriptor_t;

INFINI_C_API infiniStatus_t infiniopCreateRoPEDescriptor(
    infiniopHandle_t handle, infiniopRoPEDescriptor_t* descriptor, infiniopTensorDescriptor_t out,
    infiniopTensorDescriptor_t input, infiniopTensorDescriptor_t positions,
    infiniopTensorDescriptor_t sin, infiniopTensorDescriptor_t cos, infiniopRoPEAlgo_t algo);

INFINI_C_API infiniStatus_t infiniopGetRoPEWorkspaceSize(infiniopRoPEDescriptor_t descriptor,
                                                         size_t* size);

INFINI_C_API infiniStatus_t infiniopRoPE(infiniopRoPEDescriptor_t descriptor, void* workspace,
                                         size_t workspace_size, void* out, const void* input,
                                         const void* positions, const void* sin, const void* cos,
                                         void* stream);

INFINI_C_API infiniStatus_t infiniopDestroyRoPEDescriptor(infiniopRoPEDescriptor_t descriptor);

#endif
