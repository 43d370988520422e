// The inference engine.
#pragma once

#include "infini/engine/graph_builder.h"
#include "infini/engine/model.h"
#include "infini/engine/state.h"
#include "infini/engine/strings.h"
