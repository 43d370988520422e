#pragma once

#include "infini/ops/definition.h"

namespace infini::ops {

// Completes the definition of an operator that has a view rule: its reference copies the view.
Definition WithViewReference(Definition definition);

}  // namespace infini::ops
