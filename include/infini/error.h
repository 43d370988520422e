#pragma once

#include <stdexcept>
#include <string>

#include "infini/export.h"

namespace infini {

// Every failure of the stack. The object that threw stays usable.
class INFINI_API Error : public std::runtime_error {
 public:
  // What was at fault. The C APIs turn it into their status. Numbers are only ever appended.
  enum class Kind {
    kOther = 0,
    kArgument = 1,
    kType = 2,
    kShape = 3,
    kStrides = 4,
    kNullPointer = 5,
    kWorkspace = 6,
    kDeviceNotFound = 7,
    kDeviceNotSupported = 8,
  };

  explicit Error(const std::string& message, Kind kind = Kind::kOther)
      : std::runtime_error(message), kind_(kind) {}

  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

}  // namespace infini
