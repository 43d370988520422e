// The operators of ai.onnx.ml that prepare numeric features.
#include <cmath>

#include "engine/onnx/ml/shared.h"

namespace infini::engine::onnx::ml {
namespace {

// One number, or one for each feature.
Term PerFeature(Term list, Term x, const char* name) {
  return list.KnownSize(0) == 1 ? list.Reshape({}) : list.WithShape({x.Size(-1)}, name);
}

Term ArrayFeatureExtractor(OnnxNode& node) {
  const Term x = node.Input(0)->rank() == 1 ? node.Input(0).Unsqueeze({0}) : node.Input(0);
  const Term indices = node.Input(1);
  return x.Gather(-1, indices.Reshape({indices.Count()}).UpTo(x.Size(-1) - 1, "the indices"));
}

Term Binarizer(OnnxNode& node) {
  const Term x = node.Input(0);
  return (x.AsReal() > node.Float("threshold", 0)).Cast(x.dtype());
}

Term FeatureVectorizer(OnnxNode& node) {
  const ops::Ints widths = node.Ints("inputdimensions");
  Terms parts = node.Inputs();
  if (widths.size() != parts.size())
    Fail("inputdimensions has {} entries for {} inputs", widths.size(), parts.size());
  for (size_t index = 0; index < parts.size(); ++index) {
    Term x = parts[index].Cast(DataType::kFloat32);
    x = x.Rank() < 2 ? x.Reshape({1, x.Count()}) : x.Reshape({x.Size(0), x.Count(1)});
    if (widths[index] < 0) Fail("inputdimensions has the negative entry {}", widths[index]);
    x = x.Slice(1, 0, widths[index]);
    parts[index] = x.Pad({1}, {0, widths[index] - x.Size(1)});
  }
  return Concat(parts, 1);
}

Term Imputer(OnnxNode& node) {
  const Term x = node.Input(0);
  const double missing_float = node.Float("replaced_value_float", 0);
  const Term missing_integer = node.graph().Integers({node.Int("replaced_value_int64", 0)});
  if (const ops::Ints integers = node.Ints("imputed_value_int64s"); !integers.empty()) {
    const Term imputed = Term(node.graph().Integers(integers)).Cast(x.dtype());
    return Where(Equal(x, missing_integer.Reshape({}).Cast(x.dtype())),
                 PerFeature(imputed, x, "imputed_value_int64s"), x);
  }
  const Term imputed =
      PerFeature(FloatList(node, "imputed_value_floats", x.dtype()), x, "imputed_value_floats");
  return std::isnan(missing_float) ? Where(Equal(x, x), x, imputed)
                                   : Where(Equal(x, missing_float), imputed, x);
}

Term Normalizer(OnnxNode& node) {
  const std::string_view kind = node.Choice("norm", {"MAX", "L1", "L2"});
  const Term x = node.Input(0).AsReal();
  const Term norm =
      kind == "L2" ? (x * x).Reduce("reduce_sum", {-1}, true).Apply("sqrt")
                   : x.Apply("abs").Reduce(kind == "L1" ? "reduce_sum" : "reduce_max", {-1}, true);
  return (x / Where(Equal(norm, 0), 1, norm)).Cast(DataType::kFloat32);
}

Term Scaler(OnnxNode& node) {
  Term x = node.Input(0).AsReal();
  if (node.Has("offset")) x = x - PerFeature(FloatList(node, "offset", x.dtype()), x, "offset");
  if (node.Has("scale")) x = x * PerFeature(FloatList(node, "scale", x.dtype()), x, "scale");
  return x.Cast(DataType::kFloat32);
}

}  // namespace

void AddFeatureLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"ai.onnx.ml.ArrayFeatureExtractor", ArrayFeatureExtractor},
      {"ai.onnx.ml.Binarizer", Binarizer},
      {"ai.onnx.ml.FeatureVectorizer", FeatureVectorizer},
      {"ai.onnx.ml.Imputer", Imputer},
      {"ai.onnx.ml.Normalizer", Normalizer},
      {"ai.onnx.ml.Scaler", Scaler},
  });
}

}  // namespace infini::engine::onnx::ml
