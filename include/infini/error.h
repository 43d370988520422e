#pragma once

#include <stdexcept>

#include "infini/export.h"

namespace infini {

// Every failure of the stack. The object that threw stays usable.
class INFINI_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  ~Error() override;
};

}  // namespace infini
