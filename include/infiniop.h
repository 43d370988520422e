/* The operator library's C API, in libinfiniop. Compiles as C99. */
#ifndef INFINIOP_H
#define INFINIOP_H

#include "infiniop/handle.h"
#include "infiniop/operator_descriptor.h"
#include "infiniop/operators.h"
#include "infiniop/ops/argwhere.h"
#include "infiniop/ops/block_diag.h"
#include "infiniop/ops/masked_select.h"
#include "infiniop/tensor_descriptor.h"

#endif
