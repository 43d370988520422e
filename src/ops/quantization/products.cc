// Convolution and matrix product of bytes. Their geometry is that of conv and matmul.
#include <cmath>

#include "ops/builtin.h"
#include "ops/elementwise/activation.h"
#include "ops/host/elements.h"
#include "ops/quantization/coding.h"
#include "ops/rules.h"

namespace infini::ops::quantized {
namespace {

void ProductType(Inference& inference) {
  const DataType to = rt::DataTypeFromName(inference.attributes.GetString("to"));
  const auto is_absent_or = [&](Input input, DataType dtype) {
    return !inference.has_input(input) || inference.dtype(input) == dtype;
  };
  RequireByte(inference, kInput);
  RequireZeroPoint(inference, "output_zero");
  if (!(inference.attributes.GetFloat("output_scale") > 0)) Fail("output_scale must be positive");
  const bool is_real = to == DataType::kFloat32 || IsByte(to);
  if (inference.dtype(kWeight) != DataType::kInt8 ||
      !is_absent_or(kZero, inference.dtype(kInput)) || !is_absent_or(kScale, DataType::kFloat32) ||
      !is_absent_or(kResidual, DataType::kFloat32) ||
      !(is_absent_or(kBias, DataType::kInt32) ||
        (is_real && is_absent_or(kBias, DataType::kFloat32)))) {
    Fail(
        "it needs int8 weights, a zero of the input's type, an int32 or float32 bias, and float32 "
        "for the rest");
  }
  if (!is_real &&
      (to != DataType::kInt32 || inference.has_input(kScale) || inference.has_input(kResidual))) {
    Fail("to must be float32, int8 or uint8, or int32 for the bare sums, but is {}", NameOf(to));
  }
  inference.output().dtype = is_real ? DataType::kFloat32 : to;
  CheckActivation(inference);
  inference.output().dtype = to;
}

// The float64 form of the plain operator gives the exact sums, in the workspace.
class ReferenceProduct {
 public:
  ReferenceProduct(const Definition& plain, int64_t channel_axis, const Problem& problem)
      : inputs_(problem.inputs),
        output_(problem.output()),
        output_scale_(problem.attributes.GetFloat("output_scale")),
        output_zero_(problem.attributes.GetFloat("output_zero")),
        channels_(Layout{output_.shape(), Sizes(output_.layout.rank(), 0)}) {
    channels_.strides[ResolveAxis(channel_axis, channels_.rank())] = 1;
    Attributes attributes = plain.attributes;
    for (const Attribute& attribute : problem.attributes) {
      if (plain.attributes.Find(attribute.name) != nullptr &&
          !attribute.name.starts_with("activation"))
        attributes.Set(attribute);
    }
    const auto wide = [](const Operand& operand) {
      return Operand{DataType::kFloat64, Layout::Dense(operand.shape())};
    };
    multiply_ =
        plain.reference({attributes,
                         {wide(problem.input(kInput)), wide(problem.input(kWeight)), {}, {}},
                         {wide(output_)},
                         {},
                         problem.threads});
    Problem in_floats = problem;
    in_floats.outputs[0].dtype = DataType::kFloat32;
    activate_ = ReferenceActivation(in_floats);
  }

  size_t workspace_bytes() const {
    return ByteSize(Count(kInput) + Count(kWeight) + output_.layout.count(), DataType::kFloat64);
  }

  void operator()(const Arguments& arguments) const {
    auto* const input = static_cast<double*>(arguments.workspace);
    double* const weight = input + Count(kInput);
    double* const sums = weight + Count(kWeight);
    const double zero = Element(arguments, kZero, 0, 0);
    for (int64_t index = 0; index < Count(kInput); ++index) {
      input[index] = Element(arguments, kInput, index, 0) - zero;
    }
    for (int64_t index = 0; index < Count(kWeight); ++index) {
      weight[index] = Element(arguments, kWeight, index, 0);
    }
    const void* const factors[] = {input, weight, nullptr, nullptr};
    void* const product = sums;
    multiply_.run({factors, &product, nullptr, nullptr});
    for (int64_t index = 0; index < output_.layout.count(); ++index) {
      StoreOne(output_.dtype, arguments.outputs[0], output_.layout.OffsetOf(index),
               Finish(arguments, sums[index], index));
    }
  }

 private:
  int64_t Count(Input input) const { return inputs_[input].value().layout.count(); }

  // One element stands for all.
  double Element(const Arguments& arguments, Input input, int64_t index, double otherwise) const {
    const std::optional<Operand>& operand = inputs_[input];
    if (!operand) return otherwise;
    return LoadOne<double>(operand->dtype, arguments.inputs[input],
                           Count(input) == 1 ? 0 : operand->layout.OffsetOf(index));
  }

  double Finish(const Arguments& arguments, double sum, int64_t index) const {
    const int64_t channel = channels_.OffsetOf(index);
    const std::optional<Operand>& bias_operand = inputs_[kBias];
    const bool is_bias_whole = bias_operand && bias_operand->dtype == DataType::kInt32;
    const double bias = Element(arguments, kBias, channel, 0);
    const double wrapped =
        static_cast<int32_t>(static_cast<int64_t>(is_bias_whole ? sum + bias : sum));
    if (output_.dtype == DataType::kInt32) return wrapped;
    const double real =
        activate_(wrapped * Element(arguments, kScale, channel, 1) + (is_bias_whole ? 0 : bias) +
                  Element(arguments, kResidual, index, 0));
    if (output_.dtype == DataType::kFloat32) return real;
    return std::nearbyint(static_cast<float>(real / output_scale_)) + output_zero_;
  }

  std::vector<std::optional<Operand>> inputs_;
  Operand output_;
  double output_scale_;
  double output_zero_;
  Layout channels_;  // Leads from a result to its channel.
  PreparedKernel multiply_;
  std::function<double(double)> activate_;
};

Definition QuantizedForm(const Definition& plain, int64_t channel_axis, Attributes attributes) {
  for (const Attribute& attribute :
       Attributes{{"to", "int32"}, {"output_scale", 1.0}, {"output_zero", 0.0}}) {
    attributes.Set(attribute);
  }
  return {
      .name = "quantized_" + plain.name,
      .summary =
          "activation(sums * scale + bias + residual), where the sums are those of input - zero "
          "and "
          "weight in int32. An int32 bias is part of the sums. A result in bytes is quantised by "
          "output_scale and output_zero.",
      .inputs = {{"input"},
                 {"weight"},
                 Optional("bias"),
                 Optional("residual"),
                 Optional("zero"),
                 Optional("scale")},
      .attributes = std::move(attributes),
      .type_rule = ProductType,
      .shape_rule =
          [plain_rule = plain.shape_rule, channel_axis](Inference& inference) {
            plain_rule(inference);
            const Dims& shape = inference.output().shape.value();
            if (inference.shape(kInput).size() < 2 ||
                (channel_axis < 0 && inference.shape(kWeight).size() != 2)) {
              Fail("input needs at least two axes, and the weight of a matrix product two");
            }
            RequireShapeBeside(inference, kResidual, shape);
            RequireShapeBeside(inference, kZero, {});
            const Dim& channels = shape[ResolveAxis(channel_axis, shape.size())];
            if (inference.has_input(kScale) &&
                !(Product(inference.shape(kScale), 0, inference.shape(kScale).size()) == 1)) {
              RequireShapeBeside(inference, kScale, {channels});
            }
          },
      .reference =
          [plain, channel_axis](const Problem& problem) {
            const ReferenceProduct product(plain, channel_axis, problem);
            return PreparedKernel{product, product.workspace_bytes()};
          },
      .is_internal = true,
      .operations_per_result = plain.operations_per_result,
  };
}

}  // namespace
}  // namespace infini::ops::quantized

void infini::ops::DefineQuantizedProducts(Definitions& definitions) {
  Definitions plain;
  DefineConv(plain);
  DefineMatMul(plain);
  definitions.push_back(quantized::QuantizedForm(plain[0], 1, plain[0].attributes));
  definitions.push_back(quantized::QuantizedForm(plain[1], -1, WithActivation({})));
}
