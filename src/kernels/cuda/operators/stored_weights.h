// From a problem's encoded weight to what the kernels read.
#pragma once

#include "infini/ops/schemas/encodings.h"
#include "kernels/cuda/device/encoded_weights.h"
#include "kernels/cuda/operators/kernels.h"

namespace infini::cuda {

std::vector<std::string> StoredEncodings();

// GGUF's blocks get their codes apart from their headers, so that the codes are aligned.
std::vector<ops::Packing> PackingsOf(const Signature& signature, ops::WeightInputs inputs);

class WeightOperand {
 public:
  WeightOperand(const Problem& problem, ops::WeightInputs inputs);

  // Without its pointers.
  const StoredWeight& form() const { return form_; }
  StoredWeight In(const Arguments& arguments) const;

 private:
  ops::WeightInputs inputs_;
  StoredWeight form_;
  // Where GGUF's first codes and first header lie in the values.
  int64_t codes_offset_ = 0;
  std::optional<int64_t> header_offset_;
};

}  // namespace infini::cuda
