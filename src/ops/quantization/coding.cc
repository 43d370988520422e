// Between real numbers and bytes, which stand for (byte - zero) * scale. All is computed in
// float32.
#include <cmath>

#include "ops/builtin.h"
#include "ops/host/map.h"
#include "ops/quantization/coding.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

void RequireSingle(const Inference& inference, size_t input) {
  if (inference.dtype(input) == DataType::kFloat32) return;
  Fail("{} must be float32, but is {}", inference.name(input), NameOf(inference.dtype(input)));
}

DataType ByteResultType(const Inference& inference) {
  const DataType to = rt::DataTypeFromName(inference.attributes.GetString("to"));
  if (!IsByte(to)) Fail("to must be int8 or uint8, but is {}", NameOf(to));
  return to;
}

Definition Quantize() {
  return {
      .name = "quantize",
      .summary = "round(input / scale) + zero, cast to bytes.",
      .inputs = {{"input"}, {"scale"}, {"zero"}},
      .attributes = {{"to", "uint8"}},
      .type_rule =
          [](Inference& inference) {
            for (const size_t input : {0, 1, 2}) {
              RequireSingle(inference, input);
            }
            inference.output().dtype = ByteResultType(inference);
          },
      .shape_rule = BroadcastShape,
      .reference =
          [](const Problem& problem) {
            return PrepareMap<double, 3>(problem, [](double x, double scale, double zero) {
              return std::nearbyint(static_cast<float>(x / scale)) + static_cast<float>(zero);
            });
          },
      .is_internal = true,
  };
}

Definition Dequantize() {
  return {
      .name = "dequantize",
      .summary = "(input - zero) * scale, for bytes.",
      .inputs = {{"input"}, {"scale"}, {"zero"}},
      .type_rule =
          [](Inference& inference) {
            RequireByte(inference, 0);
            RequireSingle(inference, 1);
            RequireSingle(inference, 2);
            inference.output().dtype = DataType::kFloat32;
          },
      .shape_rule = BroadcastShape,
      .reference =
          [](const Problem& problem) {
            return PrepareMap<double, 3>(
                problem, [](double x, double scale, double zero) { return (x - zero) * scale; });
          },
      .is_internal = true,
      .is_elementwise = true,
  };
}

Definition QuantizedAdd() {
  return {
      .name = "quantized_add",
      .summary = "round((a - a_zero) * a_scale + (b - b_zero) * b_scale) + zero, for bytes.",
      .inputs = {{"a"}, {"b"}},
      .attributes = {{"a_scale", 1.0},
                     {"a_zero", 0.0},
                     {"b_scale", 1.0},
                     {"b_zero", 0.0},
                     {"zero", 0.0},
                     {"to", "uint8"}},
      .type_rule =
          [](Inference& inference) {
            RequireByte(inference, 0);
            RequireByte(inference, 1);
            RequireZeroPoint(inference, "zero");
            inference.output().dtype = ByteResultType(inference);
          },
      .shape_rule = BroadcastShape,
      .reference =
          [](const Problem& problem) {
            const auto get = [&](const char* name) { return problem.attributes.GetFloat(name); };
            const auto add = [a_scale = get("a_scale"), a_zero = get("a_zero"),
                              b_scale = get("b_scale"), b_zero = get("b_zero"),
                              zero = get("zero")](double a, double b) {
              return std::nearbyint((a - a_zero) * a_scale + (b - b_zero) * b_scale) + zero;
            };
            return PrepareMap<double, 2>(problem, add);
          },
      .is_internal = true,
  };
}

}  // namespace

void RequireZeroPoint(const Inference& inference, const char* attribute) {
  const double zero = inference.attributes.GetFloat(attribute);
  if (!IsZeroPoint(zero))
    Fail("{} must be a whole number that a byte holds, but is {}", attribute, zero);
}

void RequireByte(const Inference& inference, size_t input) {
  if (IsByte(inference.dtype(input))) return;
  Fail("{} must be int8 or uint8, but is {}", inference.name(input),
       NameOf(inference.dtype(input)));
}

void DefineCoding(Definitions& definitions) {
  definitions.push_back(Quantize());
  definitions.push_back(Dequantize());
  definitions.push_back(QuantizedAdd());
}

}  // namespace infini::ops
