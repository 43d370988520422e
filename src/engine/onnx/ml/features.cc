// The operators of ai.onnx.ml that prepare features, and ZipMap.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "engine/onnx/ml/shared.h"

namespace infini::engine::onnx::ml {
namespace {

// One number, or one for each feature.
Term PerFeature(Term list, Term x, const char* name) {
  return list.KnownSize(0) == 1 ? list.Reshape({}) : list.WithShape({x.Size(-1)}, name);
}

// False where a category is NaN, or was before the cast that exporters put in front of an encoder.
// That cast gives 0, which may well be a category.
Term IsPresent(Term category) {
  const Node* cast = category->producer;
  const Term given = cast != nullptr && cast->Is("cast") ? Term(cast->inputs[0]) : category;
  return Equal(given, given);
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

Term OneHotEncoder(OnnxNode& node) {
  RefuseStrings(node, {"cats_strings"});
  const Term categories = node.graph().Integers(node.Ints("cats_int64s"));
  const Term x = node.Input(0);
  const Term hot = And(Equal(x.Cast(DataType::kInt64).Unsqueeze({-1}), categories),
                       IsPresent(x).Unsqueeze({-1}));
  if (node.Flag("zeros", true)) return hot.Cast(DataType::kFloat32);
  const Term unknown = 1 - hot.Cast(DataType::kInt64).Reduce("reduce_max", {-1}, true);
  return hot.Cast(DataType::kFloat32) +
         unknown.UpTo(node.List({0}), "the number of unknown categories").Cast(DataType::kFloat32);
}

Term Scaler(OnnxNode& node) {
  Term x = node.Input(0).AsReal();
  if (node.Has("offset")) x = x - PerFeature(FloatList(node, "offset", x.dtype()), x, "offset");
  if (node.Has("scale")) x = x * PerFeature(FloatList(node, "scale", x.dtype()), x, "scale");
  return x.Cast(DataType::kFloat32);
}

// LabelEncoder's keys or values, in whichever of their forms the node has.
Term EncoderList(OnnxNode& node, const std::string& side) {
  if (const Term tensor = node.Tensor(side + "_tensor")) return tensor.Reshape({tensor.Count()});
  if (node.Has(side + "_int64s")) return node.graph().Integers(node.Ints(side + "_int64s"));
  return FloatList(node, side + "_floats");
}

// The place of each x among the keys, by bisection. It is their count where x is not among them.
template <typename Key>
Term PlacesAmong(OnnxNode& node, Term keys, Term x) {
  const std::vector<Key> given = ElementsOf<Key>(keys);
  Sizes order(given.size());
  std::iota(order.begin(), order.end(), 0);
  Term places = node.Scalar(DataType::kInt64, static_cast<double>(given.size()));
  const Term absent = places;
  const auto nans = std::stable_partition(order.begin(), order.end(),
                                          [&](int64_t at) { return !std::isnan(given[at]); });
  if (nans != order.end()) places = Where(Equal(x, x), absent, order.back());
  order.resize(nans - order.begin());
  if (order.empty()) return places.Expand({x.Shape()});
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return given[a] < given[b]; });

  const Term origins = node.graph().Integers(order);
  const Term sorted = keys.Gather(0, origins);
  Term last_below = absent.Like(0).Expand({x.Shape()});
  for (size_t step = std::bit_floor(order.size() - 1); step > 0; step /= 2) {
    const Term further = Min(last_below + step, order.size() - 1);
    last_below = Where(sorted.Gather(0, further) <= x, further, last_below);
  }
  return Where(Equal(sorted.Gather(0, last_below), x), origins.Gather(0, last_below), places);
}

Term LabelEncoder(OnnxNode& node) {
  RefuseStrings(node, {"classes_strings", "keys_strings", "values_strings"});
  node.Ignore("default_string");
  const Term keys = EncoderList(node, "keys");
  const Term values = EncoderList(node, "values").WithShape({keys.Size(0)}, "the values");
  const Term default_integer = node.graph().Integers({node.Int("default_int64", -1)});
  const Term default_float = node.Scalar(DataType::kFloat32, node.Float("default_float", -0.0F));
  Term otherwise = node.Tensor("default_tensor");
  if (otherwise == nullptr) otherwise = IsFloat(values.dtype()) ? default_float : default_integer;
  const Term x = node.Input(0);
  const Term places =
      IsFloat(keys.dtype())
          ? PlacesAmong<double>(node, keys, x)
          : Where(IsPresent(x), PlacesAmong<int64_t>(node, keys, x), keys.KnownSize(0).value());
  return Concat({values, otherwise.Reshape({1}).Cast(values.dtype())}, 0).Gather(0, places);
}

// The maps stay a matrix, whose columns have keys.
Term ZipMap(OnnxNode& node) {
  if (node.graph().depth() > 0)
    Fail(Error::Kind::kNotSupported, "it is not supported inside a body");
  const ops::Ints keys = Labels(node, "classlabels_int64s");
  const Term scores = Rows(node);
  const Term maps =
      scores.WithShape({scores.Size(0), std::ssize(keys)}, "the scores").Apply("copy");
  maps->map_keys = keys;
  return maps;
}

}  // namespace

void AddFeatureLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"ai.onnx.ml.ArrayFeatureExtractor", ArrayFeatureExtractor},
      {"ai.onnx.ml.Binarizer", Binarizer},
      {"ai.onnx.ml.FeatureVectorizer", FeatureVectorizer},
      {"ai.onnx.ml.Imputer", Imputer},
      {"ai.onnx.ml.LabelEncoder", LabelEncoder},
      {"ai.onnx.ml.Normalizer", Normalizer},
      {"ai.onnx.ml.OneHotEncoder", OneHotEncoder},
      {"ai.onnx.ml.Scaler", Scaler},
      {"ai.onnx.ml.ZipMap", ZipMap},
  });
}

}  // namespace infini::engine::onnx::ml
