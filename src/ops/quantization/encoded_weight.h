// What the definitions of the operators on an encoded weight share.
#pragma once

#include "infini/ops/schemas/encodings.h"

namespace infini::ops {

// Adds "encoding", "k" and "block_size" to `attributes`.
Attributes WithEncoding(Attributes attributes);

// For a type rule. It refuses the encoding of integer matmul.
void CheckWeightTypes(const Inference& inference, WeightInputs inputs);
// For a shape rule: [rows, k].
Dims WeightShape(const Inference& inference, WeightInputs inputs);

// Decodes a weight of any encoding and strides, for reference kernels.
class WeightReader {
 public:
  static constexpr int64_t kMaxCount = Encoding::kMaxGroupValues;

  WeightReader(const Problem& problem, WeightInputs inputs);

  const EncodedWeight& weight() const { return weight_; }

  // The values of a row from `first` on, which is a multiple of kMaxCount. It returns how many it
  // has written: kMaxCount, or the rest of the row.
  int64_t Read(const Arguments& arguments, int64_t row, int64_t first, double* values) const;
  // The product of a row with k floats.
  double Dot(const Arguments& arguments, int64_t row, const float* x, int64_t step) const;

 private:
  double BlockParameter(const Arguments& arguments, size_t input, int64_t row, int64_t block) const;

  EncodedWeight weight_;
  std::vector<std::optional<Operand>> operands_;
};

// The attributes with which get_rows reads the weight of an operator that has these.
Attributes EncodingAttributes(const Attributes& attributes);

}  // namespace infini::ops
