// The files of a model's external data, and where they may lie.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/onnx/input_file.h"

namespace infini::engine::onnx {

// Only one is open at a time, since a model may have more files than a process may open.
class ExternalFiles : public std::enable_shared_from_this<ExternalFiles> {
 public:
  // `model` is absolute. The graph has the budget and the check for interrupts.
  ExternalFiles(std::filesystem::path model, Graph& graph)
      : model_(std::move(model)), graph_(graph) {}

  // Checks that the file holds these bytes, and gives their reader, which keeps this object alive.
  // Errors name the file.
  ConstantTensor::Reader Locate(std::string_view location, size_t offset, size_t length);

  // Of all that have been opened.
  std::vector<FileStamp> stamps() const;

 private:
  struct Entry {
    FileStamp stamp;
    size_t bytes_asked = 0;
  };

  // Throws Error if it is no longer the file that was first opened by this path.
  const InputFile& Open(const std::filesystem::path& path);
  void RequireInsideFolder(const std::filesystem::path& path) const;

  std::filesystem::path model_;
  Graph& graph_;
  std::map<std::filesystem::path, Entry> entries_;
  std::optional<InputFile> open_;
};

}  // namespace infini::engine::onnx
