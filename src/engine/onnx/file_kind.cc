#include "engine/onnx/file_kind.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <utility>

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

bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// In lower case, and without a byte order mark, comment lines or any white space.
std::string Squeezed(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::string squeezed;
  bool is_at_line_start = true;
  bool is_in_comment = false;
  for (const char character : text) {
    const auto code = static_cast<unsigned char>(character);
    if (character == '\n') is_at_line_start = true;
    if (std::isspace(code) != 0) continue;
    if (std::exchange(is_at_line_start, false)) is_in_comment = character == '#';
    if (!is_in_comment) squeezed += static_cast<char>(std::tolower(code));
  }
  return squeezed;
}

struct TextFormat {
  const char* description;
  const char* name;  // As onnx.load calls it.
};

// onnx.save chooses these by the file's extension.
std::optional<TextFormat> OnnxTextFormat(std::string_view squeezed) {
  if (squeezed.starts_with("<ir_version:") || squeezed.starts_with("<opset_import:")) {
    return TextFormat{"ONNX's textual syntax", "onnxtxt"};
  }
  if (squeezed.starts_with("ir_version:") || squeezed.starts_with("graph{node{")) {
    return TextFormat{"protobuf's text format", "textproto"};
  }
  if (squeezed.starts_with('{') &&
      (Contains(squeezed, "\"ir_version\":") || Contains(squeezed, "\"irversion\":") ||
       squeezed.starts_with("{\"graph\":{"))) {
    return TextFormat{"JSON", "json"};
  }
  return std::nullopt;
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
  const std::string text = Squeezed(head);
  if (const std::optional<TextFormat> format = OnnxTextFormat(text)) {
    return Format(
        "it is an ONNX model in {}, but only the binary format is read; convert it with "
        "onnx.save(onnx.load(PATH, format=\"{}\"), \"model.onnx\")",
        format->description, format->name);
  }
  if (text.starts_with('<') && (Contains(text, "<html") || Contains(text, "<!doctypehtml"))) {
    return "it is not an ONNX model, but a web page; download the raw file instead";
  }
  if (text.starts_with("<?xml")) {
    return "it is not an ONNX model, but XML, such as an OpenVINO model or a server's error "
           "message; export the model to ONNX, or download it again";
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
