#pragma once

#include <span>

#include "engine/interface.h"

namespace infini::engine {

// Replaces each tensor of strings among the graph's inputs by a copy whose strings are the pool's.
// Throws Error for one that is not UTF-8.
void InternInputs(const Interface& interface, std::span<Datum> inputs, ops::StringPool& pool);

}  // namespace infini::engine
