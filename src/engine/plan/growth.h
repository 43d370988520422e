#pragma once

#include <functional>
#include <vector>

#include "engine/plan/shapes.h"

namespace infini::engine {

// Notices that a stage's imports grow in equal steps, as a KV cache does, and predicts the next.
class Growth {
 public:
  using Visitor = std::function<void(const std::vector<ImportedValue>&)>;

  // Takes imports that had no plan. If they continue a series, it visits some that would follow,
  // which have no data. They are never more than the series has had, so a wrong guess costs little.
  void Extrapolate(const std::vector<ImportedValue>& imports, const Visitor& visit);

 private:
  void Note(std::vector<int64_t> numbers);
  // False if the series cannot go on.
  bool Advance();

  std::vector<int64_t> numbers_;  // The sizes, strides and capacity of the latest imports.
  std::vector<int64_t> step_;
  int64_t repeats_ = 0;  // Of that step.
};

}  // namespace infini::engine
