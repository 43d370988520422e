#include "ops/text/libraries.h"

#include <re2/re2.h>
#include <utf8proc.h>

#include <array>

#include "base/format.h"

namespace infini::ops {
namespace {

// Gives its length in bytes, or a negative number if no valid character starts there.
ptrdiff_t Decode(std::string_view text, size_t start, utf8proc_int32_t& character) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  return utf8proc_iterate(bytes + start, static_cast<ptrdiff_t>(text.size() - start), &character);
}

}  // namespace

void RequireUtf8(std::string_view text) {
  for (size_t start = 0; start < text.size();) {
    utf8proc_int32_t character = 0;
    const ptrdiff_t length = Decode(text, start, character);
    if (length < 0) {
      Fail("a string is not valid UTF-8 at byte {}, which is {:#04x}; convert it to that encoding",
           start, static_cast<unsigned char>(text[start]));
    }
    start += length;
  }
}

namespace text {

Pattern::Pattern(std::string_view pattern) {
  re2::RE2::Options options;
  options.set_log_errors(false);
  options.set_longest_match(true);
  compiled_ = std::make_shared<re2::RE2>(re2::StringPiece(pattern.data(), pattern.size()), options);
  if (!compiled_->ok())
    Fail("the pattern \"{}\" is not valid in RE2's syntax: {}", pattern, compiled_->error());
}

bool Pattern::MatchesAll(std::string_view text) const {
  return re2::RE2::FullMatch({text.data(), text.size()}, *compiled_);
}

std::optional<std::string_view> Pattern::Find(std::string_view text, size_t start) const {
  re2::StringPiece match;
  if (!compiled_->Match({text.data(), text.size()}, start, text.size(), re2::RE2::UNANCHORED,
                        &match, 1)) {
    return std::nullopt;
  }
  return std::string_view(match.data(), match.size());
}

size_t Pattern::held_bytes() const {
  constexpr size_t kBytesPerInstruction = 16;
  return kBytesPerInstruction * compiled_->ProgramSize();
}

std::string WithCase(std::string_view text, Case wanted) {
  if (wanted == Case::kUnchanged) return std::string(text);
  // utf8proc gives it a capital, where Unicode's simple mapping has none.
  constexpr utf8proc_int32_t kSharpS = 0xdf;
  std::string changed;
  changed.reserve(text.size());
  for (size_t start = 0; start < text.size();) {
    utf8proc_int32_t character = 0;
    start += Decode(text, start, character);
    if (wanted == Case::kLower) character = utf8proc_tolower(character);
    if (wanted == Case::kUpper && character != kSharpS) character = utf8proc_toupper(character);
    std::array<utf8proc_uint8_t, 4> bytes{};
    const ptrdiff_t length = utf8proc_encode_char(character, bytes.data());
    changed.append(reinterpret_cast<const char*>(bytes.data()), length);
  }
  return changed;
}

}  // namespace text
}  // namespace infini::ops
