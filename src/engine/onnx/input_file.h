// A file that may be overwritten while it is read. So it is not mapped, which would end the process
// with SIGBUS, and the reader asks afterwards whether it has changed.
#pragma once

#include <filesystem>
#include <functional>
#include <span>

#include "base/os/os.h"
#include "infini/engine/model.h"

namespace infini::engine::onnx {

class InputFile {
 public:
  // Throws Error with the system's reason. Long reads call `check_interrupt`.
  InputFile(std::filesystem::path path, std::function<void()> check_interrupt);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  // Both as of when it was opened.
  size_t size() const { return opened_.size; }
  FileStamp stamp() const;

  void Read(size_t offset, std::span<char> target) const;
  // Read and then RequireUnchanged, for a weight that may be read at any time during the load.
  void ReadUnchanged(size_t offset, std::span<char> target) const {
    Read(offset, target);
    RequireUnchanged();
  }

  // Throws Error if it has been written to. Putting another file in its place does it no harm.
  void RequireUnchanged() const;

 private:
  std::filesystem::path path_;
  std::function<void()> check_interrupt_;
  os::File file_;
  os::FileStatus opened_;
};

[[noreturn]] void FailAsChanged(const std::filesystem::path& path);

// Throws Error unless the stamp's path still leads to that file, as it was.
void RequireUnchanged(const FileStamp& stamp);

}  // namespace infini::engine::onnx
