// What the text operators take from RE2 and utf8proc. All text is valid UTF-8.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "infini/ops/text.h"

namespace re2 {
class RE2;
}

namespace infini::ops::text {

class Pattern {
 public:
  // Throws Error for bad syntax.
  explicit Pattern(std::string_view pattern);

  bool MatchesAll(std::string_view text) const;
  // The longest of the first matches from `start` on. Anchors see the whole text.
  std::optional<std::string_view> Find(std::string_view text, size_t start) const;
  size_t held_bytes() const;

 private:
  std::shared_ptr<const re2::RE2> compiled_;
};

// By Unicode's simple mapping, from one character to one.
std::string WithCase(std::string_view text, Case wanted);

}  // namespace infini::ops::text
