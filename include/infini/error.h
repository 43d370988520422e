#pragma once

#include <stdexcept>
#include <string>

#include "infini/export.h"

namespace infini {

// Every failure of the stack. The object that threw stays usable.
class INFINI_API Error : public std::runtime_error {
 public:
  // What a caller can do about it. Python has a subclass of infini.Error for each.
  enum class Category {
    kModel = 0,        // A model's file is missing, damaged or invalid.
    kUnsupported = 1,  // The request may be valid, but this build or device cannot serve it.
    kInput = 2,        // An argument, a tensor or an option of the call is wrong.
    kDevice = 3,       // A device is absent, or has failed.
    kOutOfMemory = 4,
  };

  // A finer cause, which the C APIs turn into their status. Numbers are only ever appended.
  enum class Kind {
    kOther = 0,  // A bad call, unless the code that catches it knows better.
    kArgument = 1,
    kType = 2,
    kShape = 3,
    kStrides = 4,
    kNullPointer = 5,
    kWorkspace = 6,
    kDeviceNotFound = 7,
    kDeviceNotSupported = 8,  // This build has no such type of device.
    kOutOfMemory = 9,
    kNotSupported = 10,
    kDeviceFailure = 11,
    kModel = 12,
    kNoKernel = 13,  // The device has none for an operator, and fallback is not allowed.
  };

  explicit Error(const std::string& message, Kind kind = Kind::kOther, int vendor_code = 0)
      : std::runtime_error(message), kind_(kind), vendor_code_(vendor_code) {}

  Kind kind() const { return kind_; }

  Category category() const { return CategoryOf(kind_, vendor_code_); }

  static Category CategoryOf(Kind kind, int vendor_code) {
    switch (kind) {
      case Kind::kModel: return Category::kModel;
      case Kind::kNotSupported:
      case Kind::kNoKernel: return Category::kUnsupported;
      case Kind::kDeviceNotFound:
      case Kind::kDeviceNotSupported:
      case Kind::kDeviceFailure: return Category::kDevice;
      case Kind::kOutOfMemory: return Category::kOutOfMemory;
      case Kind::kOther:
      case Kind::kArgument:
      case Kind::kType:
      case Kind::kShape:
      case Kind::kStrides:
      case Kind::kNullPointer:
      case Kind::kWorkspace: break;
    }
    // An argument that a vendor's library refuses need not be one that the caller gave.
    return vendor_code != 0 ? Category::kDevice : Category::kInput;
  }

  // The status of the vendor's library, if that is what failed; otherwise 0.
  int vendor_code() const { return vendor_code_; }

 private:
  Kind kind_;
  int vendor_code_;
};

}  // namespace infini
