// Branches and loops.
#pragma once

#include <functional>

#include "engine/graph/term.h"

namespace infini::engine {

using Terms = std::vector<Term>;

// A type that holds the values of both. Throws Error if there is none.
ValueType Joined(const ValueType& a, const ValueType& b);
// With a new symbol for each size that is not a number, and no known elements.
ValueType WithFreshSymbols(ValueType type);

// Adds its nodes to the given graph.
using BranchBuilder = std::function<Terms(Graph&)>;

// A constant condition builds just one branch, in `graph` itself. A branch whose shapes do not fit
// is an error only in a run that takes it, since exporters guard shapes with such conditions.
Terms AddIf(Graph& graph, Term condition, const BranchBuilder& then_branch,
            const BranchBuilder& else_branch);

// What enters or leaves one iteration.
struct LoopState {
  Term condition;  // May be null in a result, for "go on".
  Terms carried;
  Terms collected = {};  // Only in a result.
};

// `iteration` is an int64 scalar of the body's graph. It may be called several times, while the
// types of the carried values settle.
using LoopBuilder = std::function<LoopState(Term iteration, const LoopState& state)>;

// `trips` and `initial.condition` may be null. Each collected result is a sequence.
LoopState AddLoop(Graph& graph, Term trips, const LoopState& initial, const LoopBuilder& build);

}  // namespace infini::engine
