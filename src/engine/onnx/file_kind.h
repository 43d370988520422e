// Recognises what people have instead of the file that they meant.
#pragma once

#include <string>
#include <string_view>

namespace infini::engine::onnx {

bool IsGitLfsPointer(std::string_view bytes);

inline constexpr std::string_view kGitLfsAdvice =
    "it is a Git LFS pointer, not the data itself; run `git lfs pull` in its repository, or "
    "download the real file";

// The cause and the remedy, for a file of `size` bytes that did not parse as a model.
std::string WhyNotAModel(std::string_view head, size_t size);

}  // namespace infini::engine::onnx
