/* The operator library's C API, in libinfiniop. Compiles as C99. */
#ifndef INFINIOP_H
#define INFINIOP_H

#include "infiniop/handle.h"
#include "infiniop/operator_descriptor.h"
#include "infiniop/operators.h"
#include "infiniop/tensor_descriptor.h"

#endif
