#ifndef INFINIOP_TENSOR_DESCRIPTOR_H
#define INFINIOP_TENSOR_DESCRIPTOR_H

#include "../infinicore.h"

typedef struct InfiniopTensorDescriptor* infiniopTensorDescriptor_t;

/* Strides count elements. Null strides mean dense row-major order. */
INFINI_C_API infiniStatus_t infiniopCreateTensorDescriptor(infiniopTensorDescriptor_t* descriptor,
                                                           size_t ndim, const size_t* shape,
                                                           const ptrdiff_t* strides,
                                                           infiniDtype_t dtype);

INFINI_C_API infiniStatus_t infiniopDestroyTensorDescriptor(infiniopTensorDescriptor_t descriptor);

#endif
