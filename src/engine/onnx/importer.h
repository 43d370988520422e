#pragma once

#include <filesystem>
#include <string_view>

#include "engine/graph/graph.h"
#include "engine/interface.h"

namespace infini::engine::onnx {

inline constexpr int64_t kOldestOpset = 7;
inline constexpr int64_t kNewestOpset = 27;

// Both fill an empty graph, which afterwards refers to neither the file nor the bytes.
Interface ImportFile(const std::filesystem::path& path, Graph& graph);
Interface ImportBytes(std::string_view bytes, Graph& graph);

}  // namespace infini::engine::onnx
