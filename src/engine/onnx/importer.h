#pragma once

#include <filesystem>
#include <string_view>

#include "engine/model_builder.h"

namespace infini::engine::onnx {

// Both write a whole model to an empty builder. Its large constants stay in the file or the bytes,
// so the bytes must outlive the builder.
void ImportFile(const std::filesystem::path& path, ModelBuilder& builder);
void ImportBytes(std::string_view bytes, ModelBuilder& builder);

}  // namespace infini::engine::onnx
