// The ONNX inference engine.
#pragma once

#include "infini/engine/model.h"
#include "infini/engine/state.h"
