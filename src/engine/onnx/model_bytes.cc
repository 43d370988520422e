#include "engine/onnx/model_bytes.h"

#include <algorithm>

#include "base/os/os.h"

namespace infini::engine::onnx {
namespace {

constexpr size_t kReadAheadBytes = size_t{16} << 10;

}  // namespace

ModelBytes::ModelBytes(std::shared_ptr<const InputFile> file) : file_(std::move(file)) {
  if (file_->size() == 0) return;
  image_ = static_cast<char*>(os::ReserveZeros(file_->size()));
  all_ = {image_, file_->size()};
}

ModelBytes::~ModelBytes() {
  if (image_ != nullptr) os::ReleaseZeros(image_, all_.size());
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

ConstantTensor::Reader ModelBytes::ReaderOf(std::string_view part) const {
  return [file = file_, part, begin = OffsetOf(part)](size_t offset, std::span<char> target) {
    if (file != nullptr) return file->ReadUnchanged(begin + offset, target);
    part.copy(target.data(), target.size(), offset);
  };
}

}  // namespace infini::engine::onnx
