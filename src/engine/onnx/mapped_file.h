#pragma once

#include <filesystem>
#include <string_view>

namespace infini::engine::onnx {

// A file mapped for reading. Nothing may point into it once the model is loaded, since the file
// may be overwritten.
class MappedFile {
 public:
  // Throws Error with the system's reason.
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view bytes() const { return {static_cast<const char*>(data_), size_}; }

  // Lets the system drop the pages of a part that has been copied. It can still be read.
  void Release(std::string_view part) const;

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace infini::engine::onnx
