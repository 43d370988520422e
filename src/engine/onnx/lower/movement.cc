// Operators that rearrange, cut or extend a tensor.
#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

Lowering WithAxesOperand(const char* op) {
  return
      [op](OnnxNode& node) { return node.Input(0).With(op, {node.IntegersSince(13, 1, "axes")}); };
}

Term Slice(OnnxNode& node) {
  return node.Input(0).With("slice",
                            {node.IntegersSince(10, 1, "starts"), node.IntegersSince(10, 2, "ends"),
                             node.IntegersSince(10, 3, "axes"), node.OptionalInput(4)});
}

// Each part is the middle one of three, so that many parts do not take quadratic time.
Outputs SplitInMany(Term x, Term sizes, int64_t axis, int64_t parts) {
  const Term ends = sizes.Reshape({parts}).With("running_total", {List(x.graph(), {0})});
  Outputs outputs;
  for (int64_t part = 0; part < parts; ++part) {
    const Term size = sizes.At(0, part);
    const Term end = ends.At(0, part);
    outputs.push_back(x.With("split_part",
                             {List(x.graph(), {end - size, size, ends.At(0, -1) - end})},
                             {{"axis", axis}, {"part", 1}, {"parts", 3}}));
  }
  return outputs;
}

Outputs Split(OnnxNode& node) {
  const auto parts = static_cast<int64_t>(node.output_count());
  if (node.Int("num_outputs", parts) != parts) {
    Fail("num_outputs is {}, but it has {} outputs", node.Int("num_outputs"), parts);
  }
  const Term x = node.Input(0);
  const Term sizes = node.IntegersSince(13, 1, "split");
  const int64_t axis = node.Int("axis", 0);
  if (sizes != nullptr && parts > ops::TensorInfo::kMaxValues)
    return SplitInMany(x, sizes, axis, parts);
  Outputs outputs;
  for (int64_t part = 0; part < parts; ++part) {
    outputs.push_back(
        x.With("split_part", {sizes},
               {{"axis", axis}, {"part", part}, {"parts", parts}, {"uneven", node.opset() >= 18}}));
  }
  return outputs;
}

Term Pad(OnnxNode& node) {
  const Term x = node.Input(0);
  const Term pads = node.IntegersSince(11, 1, "pads");
  Term value = node.OptionalInput(2);
  if (value == nullptr || value.KnownSize(0) == 0) {
    value = x.Like(node.opset() < 11 ? node.Float("value", 0) : 0);
  }
  return x.With("pad", {pads, value, node.OptionalInput(3)},
                {{"mode", std::string(node.String("mode", "constant"))}});
}

Term CenterCropPad(OnnxNode& node) {
  const Term x = node.Input(0);
  const Term axes = node.Has("axes") ? node.List(PiecesOf(node.Ints("axes"))) : AxesFrom(x, 0);
  const Term growth =
      node.Input(1).Cast(DataType::kInt64).Reshape({axes.Shape()}) - x.Shape().Gather(0, axes);
  return x.Pad({axes}, {growth / 2, growth - growth / 2});
}

Term DepthToSpace(OnnxNode& node) {
  const Term x = node.Input(0).WithRank(4, "[batch, channels, height, width]");
  const int64_t block = node.PositiveInt("blocksize");
  const Term channels = x.Size(1) / (block * block);
  const Term pixels =
      node.Choice("mode", {"DCR", "CRD"}) == "DCR"
          ? x.Reshape({x.Size(0), block, block, channels, x.Shape(2)}).Transpose({0, 3, 4, 1, 5, 2})
          : x.Reshape({x.Size(0), channels, block, block, x.Shape(2)})
                .Transpose({0, 1, 4, 2, 5, 3});
  return pixels.Reshape({x.Size(0), channels, x.Shape(2) * block});
}

Term SpaceToDepth(OnnxNode& node) {
  const Term x = node.Input(0).WithRank(4, "[batch, channels, height, width]");
  const int64_t block = node.PositiveInt("blocksize");
  const bool is_depth_last = node.Choice("mode", {"DCR", "CRD"}) == "DCR";
  return x.Reshape({x.Shape(0, 2), x.Size(2) / block, block, x.Size(3) / block, block})
      .Transpose(is_depth_last ? ops::Ints{0, 3, 5, 1, 2, 4} : ops::Ints{0, 1, 3, 5, 2, 4})
      .Reshape({x.Size(0), x.Size(1) * (block * block), x.Shape(2) / block});
}

}  // namespace

void AddMovementLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"CenterCropPad", CenterCropPad},
      {"DepthToSpace", DepthToSpace},
      {"Expand", As("expand")},
      {"Pad", Pad},
      {"Slice", Slice},
      {"SpaceToDepth", SpaceToDepth},
      {"Split", Split},
      {"Squeeze", WithAxesOperand("squeeze")},
      {"Tile", As("tile")},
      {"Unsqueeze", WithAxesOperand("unsqueeze")},
  });
  lowerings["Concat"] = [](OnnxNode& node) { return Concat(node.Inputs(), node.Int("axis")); };
  lowerings["Flatten"] = [](OnnxNode& node) {
    return node.Input(0).Apply("flatten", {{"axis", node.Int("axis", 1)}});
  };
  lowerings["Identity"] = [](OnnxNode& node) {
    return node.RawInput(0) != nullptr ? node.RawInput(0) : node.Input(0);
  };
  lowerings["Reshape"] = [](OnnxNode& node) {
    return node.Input(0).With("reshape", {node.Input(1)}, {{"allow_zero", node.Flag("allowzero")}});
  };
  lowerings["Transpose"] = [](OnnxNode& node) {
    return node.Input(0).Transpose(node.Ints("perm"));
  };
}

}  // namespace infini::engine::onnx
