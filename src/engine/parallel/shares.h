// How a part of a node's result follows from parts of its inputs.
#pragma once

#include "engine/graph/term.h"

namespace infini::engine {

// The rising indices that each rank takes of one axis.
struct Shares {
  int64_t axis;
  int64_t size;  // Of the whole axis.
  std::vector<ops::Ints> by_rank;

  // Nearly equal runs, which start at multiples of `unit`.
  static Shares Even(int64_t axis, int64_t size, int64_t unit, int ranks);
  Shares OnAxis(int64_t other) const { return {other, size, by_rank}; }

  bool operator==(const Shares&) const = default;
};

// The list with another number at one place, counted from its end.
Term WithEntry(Term list, int64_t from_end, int64_t number);

// By input. An empty one is needed whole.
using Needs = std::vector<std::optional<Shares>>;

// Empty if the node cannot compute such a part alone. Throws Error if that is only because the
// ranks do not divide the heads of an attention.
std::optional<Needs> NeedsOf(const Node& node, const Shares& shares);

// That part for one rank, from the inputs as NeedsOf has asked for them.
Term ComputePart(Graph& graph, const Node& node, const Shares& shares, int rank,
                 std::vector<Value*> inputs);

}  // namespace infini::engine
