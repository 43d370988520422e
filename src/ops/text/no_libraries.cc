// Takes the place of libraries.cc in a build with WITH_TEXT off.
#include "base/format.h"
#include "ops/text/libraries.h"

namespace infini::ops {
namespace {

[[noreturn]] void RefuseText() {
  Fail(Error::Kind::kNotSupported, "this build takes no strings; build Infini with WITH_TEXT on");
}

}  // namespace

void RequireUtf8(std::string_view) { RefuseText(); }

namespace text {

Pattern::Pattern(std::string_view) { RefuseText(); }
bool Pattern::MatchesAll(std::string_view) const { RefuseText(); }
std::optional<std::string_view> Pattern::Find(std::string_view, size_t) const { RefuseText(); }
size_t Pattern::held_bytes() const { RefuseText(); }
std::string WithCase(std::string_view, Case) { RefuseText(); }

}  // namespace text
}  // namespace infini::ops
