// Operators that draw random numbers.
#include <bit>
#include <limits>

#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

Term Draw(OnnxNode& node, Term shape, DataType dtype, bool is_normal) {
  ops::Attributes seed;
  if (node.Has("seed")) seed.Set({"seed", node.Seed()});
  const Term key = node.graph().AddControlFlow(
      ControlFlow::kNextKey, {}, {{ops::TensorInfo::Of(DataType::kInt64, {})}}, seed)[0];
  return key.With("random", {shape}, {{"to", std::string(NameOf(dtype))}, {"normal", is_normal}});
}

Lowering Random(bool is_normal, bool is_like_input) {
  return [=](OnnxNode& node) {
    const Term shape =
        is_like_input ? node.Input(0).Shape() : node.List(PiecesOf(node.Ints("shape")));
    const DataType dtype =
        node.Type("dtype", is_like_input ? node.Input(0).dtype() : DataType::kFloat32);
    const double offset = node.Float(is_normal ? "mean" : "low", 0);
    const double scale = is_normal ? node.Float("scale", 1) : node.Float("high", 1) - offset;
    return (Draw(node, shape, dtype, is_normal).Widened() * scale + offset).Cast(dtype);
  };
}

Term Bernoulli(OnnxNode& node) {
  const Term p = node.Input(0);
  const Term draws = DrawUniform(node, p.Shape(), p.Widened().dtype());
  return (draws < p.Widened()).Cast(node.Type("dtype", p.dtype()));
}

// Finds each draw among the running totals of the probabilities, by bisection.
Term Multinomial(OnnxNode& node) {
  const Term logits = node.Input(0).WithRank(2, "[batch, classes]").Cast(DataType::kFloat64);
  const Term totals = logits.Apply("softmax").With("running_total", {node.List({1})});
  const Term shape = node.List({logits.Size(0), node.PositiveInt("sample_size", 1)});
  const Term draws = DrawUniform(node, shape, logits.dtype()) * totals.Slice(1, -1);
  const Term last = logits.Size(1) - 1;
  Term found = node.List({0}).Expand({shape});
  const int64_t classes = logits.KnownSize(1).value_or(std::numeric_limits<int32_t>::max());
  for (uint64_t step = std::bit_floor(static_cast<uint64_t>(classes)); step > 0; step /= 2) {
    const Term next = Min(found + step, last);
    found = Where(totals.With("gather_elements", {next - 1}, {{"axis", 1}}) <= draws, next, found);
  }
  return found.Cast(node.Type("dtype", DataType::kInt32));
}

Outputs Dropout(OnnxNode& node) {
  node.Ignore("ratio");
  node.Ignore("seed");
  const Term x = node.Input(0);
  const Term is_training = node.OptionalInput(2);
  if (is_training == nullptr || ScalarOf(is_training) == 0) {
    return {x, node.Scalar(node.opset() < 10 ? x.dtype() : DataType::kBool, 1).Expand({x.Shape()})};
  }
  const DataType wide = x.Widened().dtype();
  const Term given = OrElse(node.OptionalInput(1), node.Scalar(wide, 0.5));
  const Term ratio = (given.Cast(wide) * is_training.Cast(wide)).Reshape({});
  const Term is_kept = DrawUniform(node, x.Shape(), wide) >= ratio;
  return {Where(is_kept, x.Widened() / (1 - ratio), 0).Cast(x.dtype()), is_kept};
}

}  // namespace

Term DrawUniform(OnnxNode& node, Term shape, DataType dtype) {
  return Draw(node, shape, dtype, false);
}

void AddRandomLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"Bernoulli", Bernoulli},
      {"Dropout", Dropout},
      {"Multinomial", Multinomial},
      {"RandomNormal", Random(true, false)},
      {"RandomNormalLike", Random(true, true)},
      {"RandomUniform", Random(false, false)},
      {"RandomUniformLike", Random(false, true)},
  });
}

}  // namespace infini::engine::onnx
