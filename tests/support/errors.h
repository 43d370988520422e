#pragma once

#include <gmock/gmock.h>

#include <string>

#include "infini/error.h"

namespace infini::test {

// Matches a callable that throws Error with all these texts in its message.
template <typename... Texts>
auto FailsWith(const Texts&... texts) {
  return testing::ThrowsMessage<Error>(testing::AllOf(testing::HasSubstr(std::string(texts))...));
}

// The same, for an Error of this category.
template <typename... Texts>
auto FailsAs(Error::Category category, const Texts&... texts) {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::category, category),
                     testing::Property(&Error::what, testing::HasSubstr(std::string(texts)))...));
}

}  // namespace infini::test
