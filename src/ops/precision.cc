#include "infini/ops/precision.h"

#include "base/format.h"

infini::ops::Precision infini::ops::PrecisionFromName(std::string_view name) {
  if (name == "highest") return Precision::kHighest;
  if (name == "high") return Precision::kHigh;
  if (name == "medium") return Precision::kMedium;
  Fail(Error::Kind::kArgument, R"(precision must be "highest", "high" or "medium", but is "{}")",
       name);
}
