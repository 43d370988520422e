#include "engine/onnx/file_kind.h"

#include <algorithm>

#include "base/format.h"

namespace infini::engine::onnx {
namespace {

// Null if the format is not one of the usual ones.
const char* OtherFormat(std::string_view bytes) {
  const auto has_at = [&](size_t offset, std::string_view magic) {
    return bytes.substr(std::min(offset, bytes.size())).starts_with(magic);
  };
  if (has_at(0, "PK\x03\x04")) return "a zip archive, such as a PyTorch checkpoint";
  if (has_at(0, "\x1f\x8b")) return "a gzip archive";
  if (has_at(0, "GGUF")) return "a GGUF file";
  if (has_at(0, "\x89HDF")) return "an HDF5 file";
  if (has_at(0, "\x93NUMPY")) return "a NumPy array";
  if (has_at(4, "ORTM")) return "in ONNX Runtime's own .ort format";
  if (has_at(4, "TFL3")) return "a TensorFlow Lite model";
  if (has_at(8, "{\"") && bytes[7] == '\0') return "a safetensors file";
  return nullptr;
}

}  // namespace

bool IsGitLfsPointer(std::string_view bytes) {
  return bytes.starts_with("version https://git-lfs");
}

std::string WhyNotAModel(std::string_view head, size_t size) {
  if (head.empty()) return "it is empty; download or export it again";
  if (IsGitLfsPointer(head)) return std::string(kGitLfsAdvice);
  if (const char* format = OtherFormat(head)) {
    return Format("it is not an ONNX model, but {}; unpack it, or export the model to ONNX",
                  format);
  }
  if (const size_t first = head.find_first_not_of(" \t\r\n");
      first != std::string_view::npos && head[first] == '<') {
    return "it is not an ONNX model, but a web page; download the raw file instead";
  }
  // Writers put the IR version, field 1, first.
  if (head[0] == '\x08') {
    return Format(
        "it starts like an ONNX model, but is truncated or damaged ({} bytes); download "
        "or export it again",
        size);
  }
  return "it is not an ONNX model; name a .onnx file, such as torch.onnx.export writes";
}

}  // namespace infini::engine::onnx
