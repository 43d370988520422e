// Strings in a graph. Those of the model and of each run are interned, so an element's bits tell
// whether it equals another.
#pragma once

#include "engine/graph/control_flow.h"

namespace infini::engine {

// Checks that the text is UTF-8.
ops::String Intern(Graph& graph, std::string_view text);
Array InternedArray(Graph& graph, const std::vector<std::string_view>& texts, const Sizes& shape);
// A constant list.
Term StringList(Graph& graph, const std::vector<std::string_view>& texts);

// For strings, int64 that are equal where those are, in no particular order. Numbers stay.
Term AsCodes(Term x);
// For strings, int64 that sort as those do within this tensor. Numbers stay.
Term AsSortKeys(Term x);
// A cast from or to strings.
Term CastText(Term x, DataType to);

// The operator's outputs must have these types.
Terms ApplyText(ops::TextOperator op, const Terms& inputs, const std::vector<ValueType>& outputs);
// For one that gives an element for each of its first input.
Term MapText(ops::TextOperator op, const Terms& inputs, DataType result);

}  // namespace infini::engine
