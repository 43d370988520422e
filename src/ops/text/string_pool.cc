#include "infini/ops/text.h"

namespace infini::ops {

String StringPool::Find(std::string_view text) const {
  if (const String inherited = parent_ ? parent_->Find(text) : nullptr) return inherited;
  const auto found = by_text_.find(text);
  return found != by_text_.end() ? found->second : nullptr;
}

String StringPool::Intern(std::string_view text) {
  if (text.empty()) return nullptr;
  if (const String known = Find(text)) return known;
  const std::string& copy = strings_.emplace_back(text);
  by_text_.emplace(copy, &copy);
  return &copy;
}

}  // namespace infini::ops
