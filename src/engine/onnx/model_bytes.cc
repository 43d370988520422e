#include "engine/onnx/model_bytes.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace infini::engine::onnx {
namespace {

constexpr size_t kReadAheadBytes = size_t{16} << 10;

}  // namespace

ModelBytes::ModelBytes(const InputFile& file) : file_(&file) {
  if (file.size() == 0) return;
  // Only the pages that are written take memory, as long as they are small ones.
  void* image = mmap(nullptr, file.size(), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (image == MAP_FAILED) throw std::bad_alloc();
  madvise(image, file.size(), MADV_NOHUGEPAGE);
  image_ = static_cast<char*>(image);
  all_ = {image_, file.size()};
}

ModelBytes::~ModelBytes() {
  if (image_ != nullptr) munmap(image_, all_.size());
}

std::string_view ModelBytes::Head() { return Fetch(all_.substr(0, kReadAheadBytes)); }

std::string_view ModelBytes::Fetch(std::string_view part) {
  const size_t needed_end = OffsetOf(part) + part.size();
  if (needed_end <= fetched_end_) return part;
  const size_t begin = std::max(OffsetOf(part), fetched_end_);
  const size_t end = std::clamp(begin + kReadAheadBytes, needed_end, all_.size());
  file_->Read(begin, {image_ + begin, end - begin});
  fetched_end_ = end;
  return part;
}

void ModelBytes::Copy(std::string_view part, char* target) const {
  if (file_ != nullptr) return file_->Read(OffsetOf(part), {target, part.size()});
  std::ranges::copy(part, target);
}

}  // namespace infini::engine::onnx
