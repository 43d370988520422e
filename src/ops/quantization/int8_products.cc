// The rules and the reference of int8 matmul and quantized_conv, which differ only in geometry.
#include <cmath>

#include "infini/ops/schemas/matmul.h"
#include "infini/ops/schemas/quantization.h"
#include "ops/builtin.h"
#include "ops/elementwise/activation.h"
#include "ops/host/elements.h"
#include "ops/quantization/int8.h"
#include "ops/rules.h"

namespace infini::ops::int8 {
namespace {

using Input = schema::QuantizedConv::Input;
using enum schema::QuantizedConv::Input;

static_assert(size_t{kInputZero} == schema::MatMul::kAZero &&
              size_t{kScales} == schema::MatMul::kScales &&
              size_t{kWeightZero} == schema::MatMul::kZeros);

void ProductType(Inference& inference) {
  const DataType to = rt::DataTypeFromName(inference.attributes.GetString("to"));
  const auto is_absent_or = [&](Input input, DataType dtype) {
    return !inference.has_input(input) || inference.dtype(input) == dtype;
  };
  Require8BitInteger(inference, kInput);
  RequireZeroPoint(inference, "output_zero");
  if (!(inference.attributes.GetFloat("output_scale") > 0)) Fail("output_scale must be positive");
  const bool is_real = to == DataType::kFloat32 || Is8BitInteger(to);
  if (inference.dtype(kWeight) != DataType::kInt8 || !is_absent_or(kWeightZero, DataType::kInt8) ||
      !is_absent_or(kInputZero, inference.dtype(kInput)) ||
      !is_absent_or(kScales, DataType::kFloat32) || !is_absent_or(kResidual, DataType::kFloat32) ||
      !(is_absent_or(kBias, DataType::kInt32) ||
        (is_real && is_absent_or(kBias, DataType::kFloat32)))) {
    Fail(
        "it needs int8 weights, a zero of the input's type, an int32 or float32 bias, and float32 "
        "for the rest");
  }
  if (!is_real &&
      (to != DataType::kInt32 || inference.has_input(kScales) || inference.has_input(kResidual))) {
    Fail("to must be float32, int8 or uint8, or int32 for the bare sums, but is {}", NameOf(to));
  }
  inference.output().dtype = is_real ? DataType::kFloat32 : to;
  CheckActivation(inference);
  inference.output().dtype = to;
}

// The float64 form of the plain operator gives the exact sums, in the workspace.
class ReferenceProduct {
 public:
  ReferenceProduct(const Problem& problem, PreparedKernel multiply, int64_t channel_axis)
      : inputs_(problem.inputs),
        output_(problem.output()),
        output_scale_(problem.attributes.GetFloat("output_scale")),
        output_zero_(problem.attributes.GetFloat("output_zero")),
        channels_(Layout{output_.shape(), Sizes(output_.layout.rank(), 0)}),
        multiply_(std::move(multiply)) {
    channels_.strides[ResolveAxis(channel_axis, channels_.rank())] = 1;
    filters_ = output_.shape()[ResolveAxis(channel_axis, channels_.rank())];
    filter_length_ =
        channel_axis < 0 ? problem.input(kWeight).shape().back() : Count(kWeight) / filters_;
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
    const double zero = Element(arguments, kInputZero, 0, 0);
    for (int64_t index = 0; index < Count(kInput); ++index) {
      input[index] = Element(arguments, kInput, index, 0) - zero;
    }
    for (int64_t index = 0; index < Count(kWeight); ++index) {
      const int64_t filter = index / filter_length_ % filters_;
      weight[index] =
          Element(arguments, kWeight, index, 0) - Element(arguments, kWeightZero, filter, 0);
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
        activate_(wrapped * Element(arguments, kScales, channel, 1) + (is_bias_whole ? 0 : bias) +
                  Element(arguments, kResidual, index, 0));
    if (output_.dtype == DataType::kFloat32) return real;
    return std::nearbyint(static_cast<float>(real / output_scale_)) + output_zero_;
  }

  std::vector<std::optional<Operand>> inputs_;
  Operand output_;
  double output_scale_;
  double output_zero_;
  Layout channels_;  // Leads from a result to its channel.
  int64_t filters_;
  int64_t filter_length_;
  PreparedKernel multiply_;
  std::function<double(double)> activate_;
};

void CheckShapes(const Inference& inference, int64_t channel_axis) {
  const Dims& shape = inference.outputs[0].shape.value();
  if (inference.shape(kInput).size() < 2)
    Fail("{} needs at least two axes", inference.name(kInput));
  RequireShapeBeside(inference, kResidual, shape);
  RequireShapeBeside(inference, kInputZero, {});
  for (const Input input : {kScales, kWeightZero}) {
    if (!inference.has_input(input)) continue;
    const Dims& list = inference.shape(input);
    if (!(Product(list, 0, list.size()) == 1))
      RequireShapeBeside(inference, input, {shape[ResolveAxis(channel_axis, shape.size())]});
  }
}

PreparedKernel PrepareConv(const Definition& conv, const Problem& problem) {
  Attributes attributes = conv.attributes;
  for (const Attribute& attribute : conv.attributes) {
    if (!attribute.name.starts_with("activation"))
      attributes.Set(*problem.attributes.Find(attribute.name));
  }
  const Problem wide{
      attributes,
      {DenseFloat64(problem.input(kInput)), DenseFloat64(problem.input(kWeight)), {}, {}},
      {DenseFloat64(problem.output())},
      {},
      problem.threads};
  return PrepareInt8Product(problem, conv.reference(wide), 1);
}

}  // namespace
}  // namespace infini::ops::int8

namespace infini::ops {

Attributes WithQuantizedOutput(Attributes attributes) {
  attributes.Set({"to", "int32"});
  attributes.Set({"output_scale", 1.0});
  attributes.Set({"output_zero", 0.0});
  return attributes;
}

void Int8ProductType(Inference& inference) { int8::ProductType(inference); }

void CheckInt8ProductShapes(const Inference& inference, int64_t channel_axis) {
  int8::CheckShapes(inference, channel_axis);
}

PreparedKernel PrepareInt8Product(const Problem& problem, PreparedKernel multiply,
                                  int64_t channel_axis) {
  const int8::ReferenceProduct product(problem, std::move(multiply), channel_axis);
  return {product, product.workspace_bytes()};
}

void DefineQuantizedConv(Definitions& definitions) {
  Definitions plain;
  DefineConv(plain);
  const Definition& conv = plain[0];
  definitions.push_back({
      .name = schema::QuantizedConv::kName,
      .summary = "activation(sums * scales + bias + residual), where the sums are those of input - "
                 "input_zero and weight - weight_zero, in int32. An int32 bias is part of the "
                 "sums. An 8-bit "
                 "result is quantised by output_scale and output_zero.",
      .inputs = schema::QuantizedConv::Inputs(),
      .attributes = WithQuantizedOutput(conv.attributes),
      .type_rule = Int8ProductType,
      .shape_rule =
          [conv_rule = conv.shape_rule](Inference& inference) {
            conv_rule(inference);
            CheckInt8ProductShapes(inference, 1);
          },
      .reference = std::bind_front(int8::PrepareConv, conv),
      .is_internal = true,
      .operations_per_result = conv.operations_per_result,
  });
}

}  // namespace infini::ops
