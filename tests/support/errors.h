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

}  // namespace infini::test
