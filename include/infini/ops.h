// The operator library: definitions, the kernel contract and eager calls. Compiles as C++17.
#pragma once

#include "infini/ops/attributes.h"
#include "infini/ops/call.h"
#include "infini/ops/cpu.h"
#include "infini/ops/definition.h"
#include "infini/ops/dim.h"
#include "infini/ops/kernel.h"
#include "infini/ops/layout.h"
#include "infini/ops/registry.h"
#include "infini/ops/tensor_info.h"
#include "infini/rt.h"
