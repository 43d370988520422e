// Which operators ATen serves, and how. The build reads the rows' names, so each starts as {"name",
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/torch/aten/call.h"

namespace infini::aten {

struct Row {
  std::string_view op;
  // Gives the first output, in any type and layout. It delivers any others itself.
  Tensor (*compute)(const Call&);
  // Gives a reason for what it cannot do, or else nothing.
  const char* (*refusal)(const ops::Signature&) = nullptr;
};

// The rows of those files that were built.
inline std::vector<Row>& AllRows() {
  static std::vector<Row> rows;
  return rows;
}

struct Table {
  Table(std::initializer_list<Row> rows) noexcept { AllRows().insert(AllRows().end(), rows); }
};

}  // namespace infini::aten
