// What all ranks of a split model must have alike, as lines for rt::Group::RequireEqual.
#pragma once

#include <string>

#include "engine/graph/graph.h"
#include "infini/engine/model.h"

namespace infini::engine {

// Of its nodes, its small constants and a sample of each large one, since no rank reads them all.
uint64_t DigestOf(Graph& graph);
bool HasCollectives(Graph& graph);

// Of a graph that has been split. Its exchanges are not checked as they run.
std::string DescribeExchanges(Graph& graph);
std::string DescribeLoad(uint64_t model, const LoadOptions& options, rt::Device device);
// The values of inputs on a device are left out.
std::string DescribeRun(uint64_t model, const Model::Inputs& inputs,
                        const Model::Sequences& sequences);

}  // namespace infini::engine
