// Between real numbers and the integers that stand for (q - zero) * scale. All is computed in
// float32.
#include <cmath>

#include "infini/ops/schemas/quantization.h"
#include "ops/builtin.h"
#include "ops/host/map.h"
#include "ops/quantization/int8.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

DataType QuantizedType(const Inference& inference) {
  const DataType to = rt::DataTypeFromName(inference.attributes.GetString("to"));
  if (!Is8BitInteger(to)) Fail("to must be int8 or uint8, but is {}", NameOf(to));
  return to;
}

Definition Quantize() {
  return {
      .name = "quantize",
      .summary = "round(input / scale) + zero, cast to int8 or uint8.",
      .inputs = schema::Quantization::Inputs(),
      .attributes = {{"to", "uint8"}},
      .type_rule =
          [](Inference& inference) {
            for (const size_t input : {0, 1, 2}) {
              RequireExactType(inference, input, DataType::kFloat32);
            }
            inference.output().dtype = QuantizedType(inference);
          },
      .shape_rule = BroadcastShape,
      .reference =
          [](const Problem& problem) {
            return PrepareMap<double, 3>(problem, [](double x, double scale, double zero) {
              return std::nearbyint(static_cast<float>(x / scale)) + static_cast<float>(zero);
            });
          },
      .decomposition = [](const Expressions& inputs, const Attributes& attributes) -> Expressions {
        using enum schema::Quantization::Input;
        const Expression steps = (inputs[kInput] / inputs[kScale]).Apply("round");
        return {(steps + inputs[kZero]).Apply("cast", attributes)};
      },
      .is_internal = true,
      .is_elementwise = true,
  };
}

Definition Dequantize() {
  return {
      .name = "dequantize",
      .summary = "(input - zero) * scale, for a type of at most 8 bits.",
      .inputs = schema::Quantization::Inputs(),
      .type_rule =
          [](Inference& inference) {
            using enum schema::Quantization::Input;
            if (SizeOf(inference.dtype(kInput)) != 1)
              Fail("input must have at most 8 bits, but is {}", NameOf(inference.dtype(kInput)));
            RequireExactType(inference, kScale, DataType::kFloat32);
            RequireExactType(inference, kZero, DataType::kFloat32);
            inference.output().dtype = DataType::kFloat32;
          },
      .shape_rule = BroadcastShape,
      .reference =
          [](const Problem& problem) {
            return PrepareMap<double, 3>(
                problem, [](double x, double scale, double zero) { return (x - zero) * scale; });
          },
      .decomposition = [](const Expressions& inputs,
                          const Attributes& /*attributes*/) -> Expressions {
        using enum schema::Quantization::Input;
        return {(inputs[kInput].Cast(DataType::kFloat32) - inputs[kZero]) * inputs[kScale]};
      },
      .is_internal = true,
      .is_elementwise = true,
  };
}

Definition QuantizedAdd() {
  return {
      .name = "quantized_add",
      .summary = "round((a - a_zero) * a_scale + (b - b_zero) * b_scale) + zero, on 8 bits.",
      .inputs = {{"a"}, {"b"}},
      .attributes = {{"a_scale", 1.0},
                     {"a_zero", 0.0},
                     {"b_scale", 1.0},
                     {"b_zero", 0.0},
                     {"zero", 0.0},
                     {"to", "uint8"}},
      .type_rule =
          [](Inference& inference) {
            Require8BitInteger(inference, 0);
            Require8BitInteger(inference, 1);
            for (const char* zero : {"a_zero", "b_zero", "zero"}) {
              RequireZeroPoint(inference, zero);
            }
            inference.output().dtype = QuantizedType(inference);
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
    Fail("{} must be a whole number from -128 to 255, but is {}", attribute, zero);
}

void Require8BitInteger(const Inference& inference, size_t input) {
  if (Is8BitInteger(inference.dtype(input))) return;
  Fail("{} must be int8 or uint8, but is {}", inference.name(input),
       NameOf(inference.dtype(input)));
}

void DefineLinearQuantization(Definitions& definitions) {
  definitions.push_back(Quantize());
  definitions.push_back(Dequantize());
  definitions.push_back(QuantizedAdd());
}

}  // namespace infini::ops
