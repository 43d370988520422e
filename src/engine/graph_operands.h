// Turns what a user of GraphBuilder passes into what the graph takes. Unlike a lowering, a user may
// pass anything, so all of it is checked.
#pragma once

#include "engine/graph/term.h"
#include "infini/engine/graph_builder.h"

namespace infini::engine {

// In these two, `terms` has an entry per operand, which is null unless that is a value.

// One entry per input of the operator, with a constant for each number.
std::vector<Value*> InputsFor(Graph& graph, const ops::Definition& op,
                              const std::vector<GraphOperand>& operands,
                              const std::vector<Term>& terms);
Term ListOf(Graph& graph, const std::vector<GraphOperand>& operands,
            const std::vector<Term>& terms);

// With the defaults filled in. An integer may stand for a float or a list, and integers for floats.
ops::Attributes AttributesFor(const ops::Definition& op, const ops::Attributes& given);

// A dense copy.
Array CopyForConstant(const rt::TensorView& tensor);

// "float32[batch, 4], 2, none"
std::string DescribeOperands(const std::vector<GraphOperand>& operands);

}  // namespace infini::engine
