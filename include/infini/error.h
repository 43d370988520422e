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
    kOutOfMemory = 9,
    kNotSupported = 10,  // The device is there, but cannot do this.
    kDeviceFailure = 11,
  };

  explicit Error(const std::string& message, Kind kind = Kind::kOther, int vendor_code = 0)
      : std::runtime_error(message), kind_(kind), vendor_code_(vendor_code) {}

  Kind kind() const { return kind_; }
  // The status of the vendor's library, if that is what failed; otherwise 0.
  int vendor_code() const { return vendor_code_; }

 private:
  Kind kind_;
  int vendor_code_;
};

}  // namespace infini
