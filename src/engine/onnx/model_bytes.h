// A serialised model as one range of memory. Of a file, it holds only the parts that the parser has
// fetched, so weights go from there straight to their tensors.
#pragma once

#include <memory>
#include <string_view>

#include "engine/graph/constant_tensor.h"
#include "engine/onnx/input_file.h"

namespace infini::engine::onnx {

class ModelBytes {
 public:
  // The bytes must outlive it, and its readers.
  explicit ModelBytes(std::string_view bytes) : all_(bytes), fetched_end_(bytes.size()) {}
  explicit ModelBytes(std::shared_ptr<const InputFile> file);
  ~ModelBytes();
  ModelBytes(const ModelBytes&) = delete;
  ModelBytes& operator=(const ModelBytes&) = delete;

  // What has not been fetched reads as zeros.
  std::string_view all() const { return all_; }
  // Enough of the beginning to tell the kind of file, if nothing later has been fetched before.
  std::string_view Head();

  // Makes a part of all() readable for good. No part may lie in a gap between earlier ones.
  std::string_view Fetch(std::string_view part);
  // Copies from any part of all(), without keeping it. It may outlive this object.
  ConstantTensor::Reader ReaderOf(std::string_view part) const;

 private:
  size_t OffsetOf(std::string_view part) const { return part.data() - all_.data(); }

  std::shared_ptr<const InputFile> file_;
  char* image_ = nullptr;
  std::string_view all_;
  size_t fetched_end_ = 0;
};

}  // namespace infini::engine::onnx
