#include "engine/onnx/input_file.h"

#include <algorithm>
#include <system_error>

#include "base/format.h"

namespace infini::engine::onnx {
namespace {

template <typename Work>
auto ReportingSystemErrors(const Work& work) {
  try {
    return work();
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::no_such_file_or_directory)
      Fail("there is no such file; check the path");
    Fail("the file cannot be read: {}", error.code().message());
  }
}

FileStamp StampOf(const std::filesystem::path& path, const os::FileStatus& status) {
  return {path, status.size, status.inode, status.modified_ns, status.changed_ns};
}

}  // namespace

void FailAsChanged(const std::filesystem::path& path) {
  Fail("\"{}\" changed while it was being read; load it again when it is complete", path.string());
}

InputFile::InputFile(std::filesystem::path path, std::function<void()> check_interrupt)
    : path_(std::move(path)),
      check_interrupt_(std::move(check_interrupt)),
      file_(ReportingSystemErrors([&] { return os::File(path_); })),
      opened_(ReportingSystemErrors([&] { return file_.Status(); })) {
  if (opened_.is_folder) Fail("it is a folder; name the file inside it");
  if (!opened_.is_regular) Fail("it is not a regular file; save it to one first");
  file_.WaitForUnstampedWrites(opened_);
}

FileStamp InputFile::stamp() const { return StampOf(path_, opened_); }

void InputFile::Read(size_t offset, std::span<char> target) const {
  constexpr size_t kPieceBytes = size_t{8} << 20;
  while (!target.empty()) {
    check_interrupt_();
    const std::span<char> piece = target.first(std::min(target.size(), kPieceBytes));
    const size_t count = ReportingSystemErrors([&] { return file_.ReadSome(offset, piece); });
    if (count == 0) FailAsChanged(path_);
    offset += count;
    target = target.subspan(count);
  }
}

void InputFile::RequireUnchanged() const {
  os::FileStatus now = ReportingSystemErrors([&] { return file_.Status(); });
  // Losing its name to another file counts as a change of status too.
  if (now.links != opened_.links) now.changed_ns = opened_.changed_ns;
  if (StampOf(path_, now) != stamp()) FailAsChanged(path_);
}

void RequireUnchanged(const FileStamp& stamp) {
  const std::optional<os::FileStatus> now = os::StatusOf(stamp.path);
  if (!now || StampOf(stamp.path, *now) != stamp) FailAsChanged(stamp.path);
}

}  // namespace infini::engine::onnx
