#pragma once

#include <filesystem>
#include <string_view>

#include "engine/graph/graph.h"
#include "engine/interface.h"

namespace infini::engine::onnx {

// Both fill an empty graph, which afterwards refers to neither the file nor the bytes.
Interface ImportFile(const std::filesystem::path& path, Graph& graph);
Interface ImportBytes(std::string_view bytes, Graph& graph);

}  // namespace infini::engine::onnx
