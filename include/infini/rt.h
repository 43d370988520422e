// The device runtime: devices, element types, tensor views, memory and streams. Compiles as C++17.
#pragma once

#include "infini/error.h"
#include "infini/rt/buffer.h"
#include "infini/rt/conformance.h"
#include "infini/rt/data_type.h"
#include "infini/rt/device.h"
#include "infini/rt/driver.h"
#include "infini/rt/group.h"
#include "infini/rt/half.h"
#include "infini/rt/runtime.h"
#include "infini/rt/tensor_view.h"
