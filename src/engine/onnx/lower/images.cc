// Sampling images, and the operators of detectors.
#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

Term GridSample(OnnxNode& node) {
  std::string_view mode =
      node.Choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  if (mode.starts_with("bi")) mode.remove_prefix(2);
  const Term x = node.Input(0);
  const bool is_wide =
      x.AsReal().dtype() == DataType::kFloat64 || node.Input(1).dtype() == DataType::kFloat64;
  const DataType real = is_wide ? DataType::kFloat64 : DataType::kFloat32;
  return x.Cast(real)
      .With("grid_sample", {node.Input(1).Cast(real)},
            {{"mode", std::string(mode)},
             {"padding", std::string(node.String("padding_mode", "zeros"))},
             {"units", node.Flag("align_corners") ? "centres" : "edges"}})
      .Cast(x.dtype());
}

int64_t KnownLength(Term list, const char* name) {
  const int64_t length = list.KnownSize(0).value_or(0);
  if (length < 1 || length > static_cast<int64_t>(ops::kMaxRank)) {
    Fail(Error::Kind::kNotSupported, "{} must be a short list whose length is known before the run",
         name);
  }
  return length;
}

Term AffineGrid(OnnxNode& node) {
  const Term theta = node.Input(0).WithRank(3, "[batch, r, r + 1]").Widened();
  const Term size = node.Input(1);
  const int64_t rank =
      (size.KnownSize(0) ? KnownLength(size, "size") - 2 : theta.KnownSize(1).value_or(0));
  if (rank != 2 && rank != 3)
    Fail(Error::Kind::kNotSupported, "it needs 2 or 3 spatial axes, known before the run");
  const Term sizes = size.Slice(0, 2).Reshape({rank});
  // A sum over the axes, in which only the last term has the size of the result.
  const auto column = [&](int64_t index) {
    return theta.At(2, index).Reshape({size.At(0, 0), node.List(Pieces(rank, 1)), rank});
  };
  Term grid = column(rank).WithShape({size.At(0, 0), node.List(Pieces(rank, 1)), theta.Size(2) - 1},
                                     "theta");
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Term count = sizes.At(0, axis);
    const Term last = (count - 1).Cast(theta.dtype());
    const Term span = node.Flag("align_corners") ? Max(last, 1) : last + 1;
    const Term positions = (Iota(count).Cast(theta.dtype()) * 2 - last) / span;
    grid = grid + positions.AlongAxisOf(grid, axis + 1) * column(rank - 1 - axis);
  }
  return grid.Cast(node.Input(0).dtype());
}

Term Col2Im(OnnxNode& node) {
  const Term x = node.Input(0).WithRank(3, "[batch, channels * taps, blocks]");
  const Term image = node.Input(1);
  const int64_t rank = KnownLength(image, "image_shape");
  const Term window = node.Input(2).Reshape({rank});
  const ops::Ints strides = node.PerAxis("strides", rank, 1);
  const ops::Ints dilations = node.PerAxis("dilations", rank, 1);
  const Term pads = node.List(PiecesOf(node.PerAxis("pads", 2 * rank, 0))).Reshape({2, rank});
  const Term slack =
      image + pads.At(0, 0) + pads.At(0, 1) - (window - 1) * node.List(PiecesOf(dilations)) - 1;
  const Term taps = window.Reduce("reduce_prod", {}, true);
  const Term channels = x.Size(1) / taps;
  return x.AsReal()
      .Reshape({x.Size(0), channels, taps, x.Size(2)})
      .Transpose({0, 3, 2, 1})
      .Reshape({x.Size(0), slack / node.List(PiecesOf(strides)) + 1, window, channels})
      .With("overlap_add", {image, pads.At(0, 0)}, {{"strides", strides}, {"dilations", dilations}})
      .MoveAxis(-1, 1)
      .Cast(x.dtype());
}

Term RoiAlign(OnnxNode& node) {
  const Term x = node.Input(0);
  const bool is_half_pixel =
      node.opset() >= 16 && node.Choice("coordinate_transformation_mode",
                                        {"half_pixel", "output_half_pixel"}) == "half_pixel";
  return x.Widened()
      .With("roi_pool", {node.Input(1).Widened(), node.Input(2)},
            {{"size",
              ops::Ints{node.PositiveInt("output_height", 1), node.PositiveInt("output_width", 1)}},
             {"mode", std::string(node.Choice("mode", {"avg", "max"}))},
             {"scale", node.Float("spatial_scale", 1)},
             {"samples", node.Int("sampling_ratio", 0)},
             {"half_pixel", is_half_pixel}})
      .Cast(x.dtype());
}

Term MaxRoiPool(OnnxNode& node) {
  const Term x = node.Input(0);
  const Term regions = node.Input(1).WithRank(2, "[regions, 5]").Widened();
  return x.Widened()
      .With("roi_pool", {regions.Slice(1, 1), regions.At(1, 0).Cast(DataType::kInt64)},
            {{"size", node.Ints("pooled_shape")},
             {"mode", "cells"},
             {"scale", node.Float("spatial_scale", 1)}})
      .Cast(x.dtype());
}

Term NonMaxSuppression(OnnxNode& node) {
  const Term limit = OrElse(node.OptionalInput(2), node.List({0}));
  const Term max_overlap = OrElse(node.OptionalInput(3), node.Scalar(DataType::kFloat32, 0));
  const Term min_score = node.OptionalInput(4);
  const std::vector<Value*> results =
      node.graph().ApplyForAll("non_max_suppression",
                               {node.Input(0), node.Input(1), limit, max_overlap.Reshape({}),
                                min_score != nullptr ? min_score.Reshape({}) : min_score},
                               {{"centred", node.Flag("center_point_box")}});
  return Term(results[0]).Slice(0, 0, Term(results[1]));
}

}  // namespace

void AddImageLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"AffineGrid", AffineGrid},
      {"Col2Im", Col2Im},
      {"GridSample", GridSample},
      {"MaxRoiPool", MaxRoiPool},
      {"NonMaxSuppression", NonMaxSuppression},
      {"RoiAlign", RoiAlign},
  });
}

}  // namespace infini::engine::onnx
