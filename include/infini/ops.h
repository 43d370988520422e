// The operator library: eager calls, definitions and the kernel contract. Compiles as C++17.
#pragma once

#include "infini/ops/argument.h"
#include "infini/ops/attributes.h"
#include "infini/ops/config.h"
#include "infini/ops/cpu.h"
#include "infini/ops/definition.h"
#include "infini/ops/dim.h"
#include "infini/ops/evaluate.h"
#include "infini/ops/expression.h"
#include "infini/ops/finding.h"
#include "infini/ops/function.h"
#include "infini/ops/kernel.h"
#include "infini/ops/layout.h"
#include "infini/ops/module.h"
#include "infini/ops/operator.h"
#include "infini/ops/operators.h"
#include "infini/ops/precision.h"
#include "infini/ops/program.h"
#include "infini/ops/registry.h"
#include "infini/ops/tensor_info.h"
#include "infini/ops/text.h"
#include "infini/rt.h"

namespace infini::ops {

using rt::runtime::Runtime;

}  // namespace infini::ops
