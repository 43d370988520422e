#include "engine/onnx/input_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <ctime>
#include <system_error>
#include <thread>

#include "base/format.h"

namespace infini::engine::onnx {
namespace {

[[noreturn]] void FailWithErrno() {
  if (errno == ENOENT) Fail("there is no such file; check the path");
  Fail("the file cannot be read: {}", std::generic_category().message(errno));
}

// It wraps for a time beyond the year 2262, which does a comparison no harm.
int64_t Nanoseconds(const timespec& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

FileStamp StampOf(const std::filesystem::path& path, const struct stat& status) {
  return {path, static_cast<uint64_t>(status.st_size), status.st_ino, Nanoseconds(status.st_mtim),
          Nanoseconds(status.st_ctim)};
}

// After this, any write that a read could meet also changes the file's times.
void WaitForUnstampedWrites(int descriptor, const struct stat& status) {
  // The times come from a clock that ticks every few milliseconds, so a write within the tick of
  // the last one may leave them as they are.
  constexpr int kLongestTickInMilliseconds = 10;
  for (int waited = 0; waited < kLongestTickInMilliseconds; ++waited) {
    timespec now{};
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    if (Nanoseconds(now) != Nanoseconds(status.st_ctim)) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  // A long write sets them as it starts. Unlike a read, this waits for the lock that it holds.
  lseek(descriptor, 0, SEEK_DATA);
}

}  // namespace

void FailAsChanged(const std::filesystem::path& path) {
  Fail("\"{}\" changed while it was being read; load it again when it is complete", path.string());
}

InputFile::Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

InputFile::InputFile(std::filesystem::path path, std::function<void()> check_interrupt)
    : path_(std::move(path)),
      check_interrupt_(std::move(check_interrupt)),
      // Without O_NONBLOCK, opening a pipe would wait for a writer.
      descriptor_{open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)} {
  if (descriptor_.number < 0 || fstat(descriptor_.number, &opened_) != 0) FailWithErrno();
  if (S_ISDIR(opened_.st_mode)) Fail("it is a folder; name the file inside it");
  if (!S_ISREG(opened_.st_mode)) Fail("it is not a regular file; save it to one first");
  WaitForUnstampedWrites(descriptor_.number, opened_);
}

FileStamp InputFile::stamp() const { return StampOf(path_, opened_); }

void InputFile::Read(size_t offset, std::span<char> target) const {
  constexpr size_t kPieceBytes = size_t{8} << 20;
  while (!target.empty()) {
    check_interrupt_();
    const ssize_t count = pread(descriptor_.number, target.data(),
                                std::min(target.size(), kPieceBytes), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) FailWithErrno();
    if (count == 0) FailAsChanged(path_);
    offset += count;
    target = target.subspan(count);
  }
}

void InputFile::RequireUnchanged() const {
  struct stat now{};
  if (fstat(descriptor_.number, &now) != 0) FailWithErrno();
  // Losing its name to another file counts as a change of status too.
  if (now.st_nlink != opened_.st_nlink) now.st_ctim = opened_.st_ctim;
  if (StampOf(path_, now) != stamp()) FailAsChanged(path_);
}

void RequireUnchanged(const FileStamp& stamp) {
  struct stat now{};
  if (stat(stamp.path.c_str(), &now) != 0 || StampOf(stamp.path, now) != stamp) {
    FailAsChanged(stamp.path);
  }
}

}  // namespace infini::engine::onnx
