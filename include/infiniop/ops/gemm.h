/* c = alpha * a @ b + beta * c, for matrices or batches of them. With beta = 0, c is never read.
 * An input without a batch, or with one of 1, serves all of c. */
#ifndef INFINIOP_OPS_GEMM_H
#define INFINIOP_OPS_GEMM_H

#include "../operator_descriptor.h"

typedef struct InfiniopDescriptor* infiniopGemmDescriptor_t;

INFINI_C_API infiniStatus_t infiniopCreateGemmDescriptor(infiniopHandle_t handle,
                                                         infiniopGemmDescriptor_t* descriptor,
                                                         infiniopTensorDescriptor_t c,
                                                         infiniopTensorDescriptor_t a,
                                                         infiniopTensorDescriptor_t b);

INFINI_C_API infiniStatus_t infiniopGetGemmWorkspaceSize(infiniopGemmDescriptor_t descriptor,
                                                         size_t* size);

INFINI_C_API infiniStatus_t infiniopGemm(infiniopGemmDescriptor_t descriptor, void* workspace,
                                         size_t workspace_size, void* c, const void* a,
                                         const void* b, float alpha, float beta, void* stream);

INFINI_C_API infiniStatus_t infiniopDestroyGemmDescriptor(infiniopGemmDescriptor_t descriptor);

#endif
