#pragma once

#include <map>
#include <string>

#include "provider/ort.h"

namespace infini::provider {

// The initializers that the caller has replaced with AddInitializer. The graph still shows the
// file's values for those.
class Overrides {
 public:
  explicit Overrides(const OrtSessionOptions* session);

  bool Has(const std::string& name);

 private:
  Ort::SessionOptions copy_;
  float number_ = 0;
  Ort::Value probe_;
  std::map<std::string, bool> answers_;
};

}  // namespace infini::provider
