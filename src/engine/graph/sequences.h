// Sequences and optionals. A sequence whose elements are known at load costs nothing in a run.
// A position is an integer scalar; a negative one counts from the end, and null means the end.
#pragma once

#include "engine/graph/control_flow.h"

namespace infini::engine {

Term EmptySequence(Graph& graph, DataType dtype);
Term MakeSequence(Graph& graph, const Terms& elements);
// `sizes` lists the parts' sizes, or is a scalar with the size of all but the last. Without it the
// parts have size 1, and `keep_dims` says whether they keep the axis.
Term SplitToSequence(Term tensor, Term sizes, int64_t axis, bool keep_dims);

Term Insert(Term sequence, Term tensor, Term position = nullptr);
Term Erase(Term sequence, Term position);
Term ElementAt(Term sequence, Term position);
Term Length(Term sequence);

// Concatenates the elements along an axis, or along a new one. No elements is an error.
Term JoinElements(Term sequence, int64_t axis, bool is_new_axis);
// Along a new first axis. No elements gives an empty tensor, whose unknown sizes are the expected
// ones of an element, or else 0.
Term Stack(Term sequence, ops::Ints expected_sizes = {});

Term Wrap(Term value);
Term NoValue(Graph& graph, ValueType type);
Term HasValue(Term value);
// Anything but an optional stays as it is.
Term Unwrap(Term value);

}  // namespace infini::engine
