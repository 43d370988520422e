#pragma once

#include <filesystem>
#include <string_view>

#include "engine/model_builder.h"

namespace infini::engine::onnx {

// Both write a whole model to an empty builder, which afterwards refers to neither the file nor
// the bytes.
void ImportFile(const std::filesystem::path& path, ModelBuilder& builder);
void ImportBytes(std::string_view bytes, ModelBuilder& builder);

}  // namespace infini::engine::onnx
