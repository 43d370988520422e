#pragma once

#include <filesystem>
#include <string_view>

#include "engine/graph/graph.h"
#include "engine/interface.h"

namespace infini::engine::onnx {

// Both fill an empty graph, which afterwards refers to neither the file nor the bytes. With
// `reads_halves`, StoreWeightsNarrow must follow.
Interface ImportFile(const std::filesystem::path& path, Graph& graph, bool reads_halves);
Interface ImportBytes(std::string_view bytes, Graph& graph, bool reads_halves);

}  // namespace infini::engine::onnx
