// Fourier transforms, windows and filter banks.
#include <numbers>

#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

Term Dft(OnnxNode& node) {
  const Term x = node.Input(0);
  const bool is_inverse = node.Flag("inverse");
  const bool is_one_sided = node.Flag("onesided");
  const Term axis = node.opset() < 20 ? node.List({node.Int("axis", 1)})
                                      : OrElse(node.OptionalInput(2), node.List({-2}));
  const Term size = x.Shape().Gather(0, axis);
  const Term length =
      OrElse(node.OptionalInput(1), is_inverse && is_one_sided ? (size - 1) * 2 : size);
  return x.With("dft", {axis, length}, {{"inverse", is_inverse}, {"one_sided", is_one_sided}});
}

Term Stft(OnnxNode& node) {
  Term signal = node.Input(0);
  if (signal->rank() == 2) signal = signal.Unsqueeze({2});  // As PyTorch exports it.
  const Term window = node.OptionalInput(2);
  Term length = node.OptionalInput(3);
  if (length == nullptr) length = window != nullptr ? window.Size(0) : signal.Size(1);
  Term frames = signal.WithRank(3, "[batch, length, 1 or 2]")
                    .Widened()
                    .With("frames", {length, node.Input(1)}, {{"axis", 1}});
  if (window != nullptr) frames = frames * window.Widened().Reshape({length});
  return frames.Transpose({0, 1, 3, 2})
      .With("dft", {node.List({2}), length}, {{"one_sided", node.Flag("onesided", true)}})
      .Cast(signal.dtype());
}

// a - b cos(t) + c cos(2t), over one period.
Lowering CosineWindow(double a, double b, double c) {
  return [=](OnnxNode& node) {
    const Term size = node.Input(0).Reshape({});
    const Term period = size.Cast(DataType::kFloat64) - (node.Flag("periodic", true) ? 0 : 1);
    const Term angle = Iota(size).Cast(DataType::kFloat64) * (2 * std::numbers::pi) / period;
    return (a - b * angle.Apply("cos") + c * (2 * angle).Apply("cos"))
        .Cast(node.Type("output_datatype", DataType::kFloat32));
  };
}

Outputs HammingWindow(OnnxNode& node) {
  if (node.opset() < 29) return CosineWindow(25.0 / 46, 21.0 / 46, 0)(node);
  return CosineWindow(node.Float("alpha", 0.54F), node.Float("beta", 0.46F), 0)(node);
}

// Triangles whose corners are evenly spaced in mel, and lie on whole bins.
Term MelWeightMatrix(OnnxNode& node) {
  const auto number = [&](size_t input) {
    return node.Input(input).Reshape({}).Cast(DataType::kFloat64);
  };
  const auto up_to = [](Term count) {
    return Iota(count.Cast(DataType::kInt64)).Cast(count.dtype());
  };
  const auto in_mel = [](Term hertz) { return (1 + hertz / 700).Apply("log"); };  // Less a factor.
  const Term corner_count = number(0) + 2;
  const Term low = in_mel(number(3));
  const Term mels = low + up_to(corner_count) * ((in_mel(number(4)) - low) / corner_count);
  const Term corners = ((number(1) + 1) * (700 * mels.Apply("expm1")) / number(2)).Apply("floor");
  const Term left = corners.Slice(0, 0, -2);
  const Term centre = corners.Slice(0, 1, -1);
  const Term right = corners.Slice(0, 2);
  const Term bins = up_to(number(1) / 2 + 1).Unsqueeze({1});
  const Term slopes =
      Where(bins < centre, (bins - left) / (centre - left), (right - bins) / (right - centre));
  return Where(Equal(bins, centre), 1, Max(slopes, 0))
      .Cast(node.Type("output_datatype", DataType::kFloat32));
}

}  // namespace

void AddSignalLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"BlackmanWindow", CosineWindow(0.42, 0.5, 0.08)},
      {"DFT", Dft},
      {"HammingWindow", HammingWindow},
      {"HannWindow", CosineWindow(0.5, 0.5, 0)},
      {"MelWeightMatrix", MelWeightMatrix},
      {"STFT", Stft},
  });
}

}  // namespace infini::engine::onnx
