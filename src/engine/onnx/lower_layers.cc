// Matrix products, convolution and pooling.
#include <algorithm>

#include "base/format.h"
#include "engine/onnx/lowering.h"

namespace infini::engine::onnx {
namespace {

Value* Gemm(OnnxNode& node) {
  const double alpha = node.Float("alpha", 1);
  const double beta = node.Float("beta", 1);
  const DataType dtype = node.Input(0)->dtype();
  // In a half type, the product could overflow before it is scaled.
  const bool widens = IsFloat(dtype) && SizeOf(dtype) < 4 && (alpha != 1 || beta != 1);
  const auto operand = [&](size_t input, int64_t lowest_rank) {
    Value* value = node.Input(input);
    if (const int64_t rank = value->rank().value_or(2); rank < lowest_rank || rank > 2) {
      Fail("input {} must be a matrix, but is {}", input, ToString(value->info.shape.value()));
    }
    return widens ? node.Cast(value, DataType::kFloat32) : value;
  };
  const auto matrix = [&](size_t input, const char* flag) {
    if (node.Int(flag, 0) == 0) return operand(input, 2);
    return node.Apply("transpose", {operand(input, 2)}, {{"permutation", ops::Ints{1, 0}}});
  };
  const auto scaled = [&](Value* value, double factor) {
    if (factor == 1) return value;
    const DataType wide = IsFloat(dtype) ? value->dtype() : DataType::kFloat64;
    Value* product = node.Apply("mul", {node.Cast(value, wide), node.graph().Scalar(wide, factor)});
    return node.Cast(product, value->dtype());
  };
  Value* result = scaled(node.Apply("matmul", {matrix(0, "transA"), matrix(1, "transB")}), alpha);
  if (node.OptionalInput(2) != nullptr && beta != 0) {
    result = node.Apply("add", {result, scaled(operand(2, 0), beta)});
  }
  return node.Cast(result, dtype);
}

ops::Attributes WindowAttributes(OnnxNode& node) {
  ops::Attributes attributes{{"strides", node.Ints("strides")},
                             {"dilations", node.Ints("dilations")}};
  const ops::Ints pads = node.Ints("pads");
  const std::string_view auto_pad = node.String("auto_pad", "NOTSET");
  if (auto_pad == "NOTSET" || auto_pad.empty()) {
    attributes.Set({"pads", pads});
  } else if (auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER") {
    attributes.Set({"auto_pad", auto_pad == "SAME_UPPER" ? "same_upper" : "same_lower"});
  } else if (auto_pad != "VALID") {
    Fail("auto_pad \"{}\" is not one of NOTSET, SAME_UPPER, SAME_LOWER and VALID", auto_pad);
  }
  return attributes;
}

Value* Conv(OnnxNode& node) {
  Value* weight = node.Input(1);
  const Dims declared = ops::ToDims(node.Ints("kernel_shape"));
  if (!declared.empty() && weight->rank() > 2) {
    const Dims& shape = weight->info.shape.value();
    const auto may_match = [](const Dim& a, const Dim& b) { return !a.Differs(b); };
    if (!std::equal(declared.begin(), declared.end(), shape.begin() + 2, shape.end(), may_match)) {
      Fail("kernel_shape is {}, but the weight is {}", ToString(declared), ToString(shape));
    }
  }
  ops::Attributes attributes = WindowAttributes(node);
  attributes.Set({"groups", node.Int("group", 1)});
  return node.Apply("conv", {node.Input(0), weight, node.OptionalInput(2)}, attributes);
}

ops::Attributes PoolAttributes(OnnxNode& node) {
  ops::Attributes attributes = WindowAttributes(node);
  attributes.Set({"window", node.Ints("kernel_shape")});
  // With auto_pad, ONNX's sizes are the same in both modes.
  attributes.Set({"round_up", node.Int("ceil_mode", 0) != 0 && attributes.Find("pads") != nullptr});
  return attributes;
}

Value* MaxPool(OnnxNode& node) {
  node.Ignore("storage_order");  // It concerns the indices output.
  return node.Apply("max_pool", node.inputs(), PoolAttributes(node));
}

Value* AveragePool(OnnxNode& node) {
  ops::Attributes attributes = PoolAttributes(node);
  attributes.Set({"count_padding", node.Int("count_include_pad", 0)});
  return node.Apply("average_pool", node.inputs(), attributes);
}

Lowering GlobalPool(const char* reduction) {
  return [reduction](OnnxNode& node) {
    return node.Apply(reduction, {node.Input(0), AxesUpToRank(node, node.Input(0), 2)},
                      {{"empty_is_none", true}});
  };
}

}  // namespace

void AddLayerLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"AveragePool", AveragePool},
      {"Conv", Conv},
      {"Gemm", Gemm},
      {"GlobalAveragePool", GlobalPool("reduce_mean")},
      {"GlobalMaxPool", GlobalPool("reduce_max")},
      {"MaxPool", MaxPool},
  });
  lowerings["MatMul"] = [](OnnxNode& node) {
    return node.Apply("matmul", {node.Input(0), node.Input(1)});
  };
}

}  // namespace infini::engine::onnx
