// The files of a model's external data, and where they may lie.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/onnx/input_file.h"

namespace infini::engine::onnx {

class ExternalFiles {
 public:
  // `model` is absolute. The graph has the budget and the check for interrupts.
  ExternalFiles(std::filesystem::path model, Graph& graph)
      : model_(std::move(model)), graph_(graph) {}

  // The file, once it is known to hold these bytes. It stays open until the next call, since a
  // model may have more files than a process may open. Errors name it.
  const InputFile& Open(std::string_view location, size_t offset, size_t length);

  // Of all that have been opened.
  std::vector<FileStamp> stamps() const;

 private:
  struct Entry {
    FileStamp stamp;
    size_t bytes_asked = 0;
  };

  void Switch(const std::filesystem::path& path);
  void RequireInsideFolder(const std::filesystem::path& path) const;

  std::filesystem::path model_;
  Graph& graph_;
  std::map<std::filesystem::path, Entry> entries_;
  std::optional<InputFile> open_;
};

}  // namespace infini::engine::onnx
