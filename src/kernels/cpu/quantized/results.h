// What the products of bytes make of their sums. int8 matmul has its inputs where conv has.
#pragma once

#include "infini/ops/schemas/quantization.h"
#include "kernels/cpu/elementwise/activation.h"
#include "kernels/cpu/gemm/tiles.h"
#include "ops/quantization/int8.h"

namespace infini::cpu {

// An activation that does more than clamp runs on float32 results in the output.
inline bool CanFinishIntegers(const ops::Signature& signature) {
  const ops::Attributes& attributes = signature.attributes;
  return attributes.GetString("activation").empty() || BoundsOf(attributes) ||
         (!ops::Is8BitInteger(signature.outputs[0].dtype) && attributes.Find("program") == nullptr);
}

// As the byte that it is stored in.
inline uint8_t InputZeroOf(const ops::Arguments& arguments) {
  const auto* zero = arguments.input<uint8_t>(schema::QuantizedConv::kInputZero);
  return zero != nullptr ? *zero : 0;
}

// Gives a problem's FilterTerms in each run.
class FilterTermsBinder {
 public:
  explicit FilterTermsBinder(const ops::Problem& problem)
      : is_bias_whole_(problem.has_input(Conv::kBias) &&
                       problem.input(Conv::kBias).dtype == rt::DataType::kInt32) {
    const rt::DataType dtype = problem.output().dtype;
    form_.has_filter_scales =
        problem.has_input(Conv::kScales) && problem.input(Conv::kScales).layout.count() > 1;
    form_.result = dtype == rt::DataType::kInt32 ? GemmResult::kSums : GemmResult::kFloats;
    if (ops::Is8BitInteger(dtype)) form_.result = GemmResult::kBytes;
    form_.quantization = {static_cast<float>(problem.attributes.GetFloat("output_scale")),
                          static_cast<float>(problem.attributes.GetFloat("output_zero")),
                          dtype == rt::DataType::kInt8};
  }

  // Of the filters from `first` on.
  FilterTerms operator()(const ops::Arguments& arguments, int64_t first = 0) const {
    static constexpr float kOne = 1;
    FilterTerms terms = form_;
    const auto* scales = arguments.input<float>(Conv::kScales);
    terms.scales = scales != nullptr ? scales : &kOne;
    if (is_bias_whole_) {
      terms.whole_bias = arguments.input<int32_t>(Conv::kBias);
    } else {
      terms.bias = arguments.input<float>(Conv::kBias);
    }
    return FiltersFrom(first, terms);
  }

 private:
  using Conv = schema::QuantizedConv;

  bool is_bias_whole_;
  FilterTerms form_{};
};

}  // namespace infini::cpu
