#include "engine/onnx/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/arithmetic.h"

namespace infini::engine::onnx {
namespace {

struct Descriptor {
  int number;

  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

[[noreturn]] void FailWithErrno() {
  if (errno == ENOENT) Fail("there is no such file; check the path");
  Fail("the file cannot be read: {}", std::generic_category().message(errno));
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0) FailWithErrno();
  if (S_ISDIR(status.st_mode)) Fail("it is a folder; name the file inside it");
  if (!S_ISREG(status.st_mode)) Fail("it is not a regular file; save it to one first");
  if (status.st_size == 0) return;
  void* data = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (data == MAP_FAILED) FailWithErrno();
  data_ = data;
  size_ = status.st_size;
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
}

void MappedFile::Release(std::string_view part) const {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (part.size() < 2 * page) return;
  const auto offset = static_cast<size_t>(part.data() - bytes().data());
  const size_t begin = RoundUp(offset, page);
  const size_t end = (offset + part.size()) / page * page;
  madvise(static_cast<char*>(data_) + begin, end - begin, MADV_DONTNEED);
}

}  // namespace infini::engine::onnx
