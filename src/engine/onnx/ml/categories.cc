// The operators of ai.onnx.ml that look categories up, and those that take or give maps.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "engine/graph/text.h"
#include "engine/onnx/ml/shared.h"

namespace infini::engine::onnx::ml {
namespace {

// False where a category is NaN, or was before the cast that exporters put in front of an encoder.
// That cast gives 0, which may well be a category.
Term IsPresent(Term category) {
  const Node* cast = category->producer;
  const Term given = cast != nullptr && cast->Is("cast") ? Term(cast->inputs[0]) : category;
  return Equal(given, given);
}

// The categories of x, in a form that can be compared with those of `known`.
Term CodesLike(Term known, Term x) {
  if ((known.dtype() == DataType::kString) != (x.dtype() == DataType::kString)) {
    Fail(Error::Kind::kType, "its categories are {}, but its input is {}", NameOf(known.dtype()),
         NameOf(x.dtype()));
  }
  return AsCodes(x);
}

Term OneHotEncoder(OnnxNode& node) {
  const Term categories = Categories(node, "cats_int64s", "cats_strings");
  const Term x = CodesLike(categories, node.Input(0));
  const Term hot = And(Equal(x.Cast(DataType::kInt64).Unsqueeze({-1}), AsCodes(categories)),
                       IsPresent(x).Unsqueeze({-1}));
  if (node.Flag("zeros", true)) return hot.Cast(DataType::kFloat32);
  const Term given =
      categories.dtype() == DataType::kString ? node.Input(0) : x.Cast(DataType::kInt64);
  const Term is_known = MapText(ops::text::RequireKnown(),
                                {given, hot.Reduce("reduce_max", {-1}, false)}, DataType::kBool);
  return And(hot, is_known.Unsqueeze({-1})).Cast(DataType::kFloat32);
}

template <typename Key>
Term Bisect(Term keys, Term x) {
  const std::vector<Key> given = ElementsOf<Key>(keys);
  Sizes order(given.size());
  std::iota(order.begin(), order.end(), 0);
  Term places = keys.graph().Scalar(DataType::kInt64, static_cast<double>(given.size()));
  const Term absent = places;
  const auto nans = std::stable_partition(order.begin(), order.end(),
                                          [&](int64_t at) { return !std::isnan(given[at]); });
  if (nans != order.end()) places = Where(Equal(x, x), absent, order.back());
  order.resize(nans - order.begin());
  if (order.empty()) return places.Expand({x.Shape()});
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return given[a] < given[b]; });

  const Term origins = keys.graph().Integers(order);
  const Term sorted = keys.Gather(0, origins);
  Term last_below = absent.Like(0).Expand({x.Shape()});
  for (size_t step = std::bit_floor(order.size() - 1); step > 0; step /= 2) {
    const Term further = Min(last_below + step, order.size() - 1);
    last_below = Where(sorted.Gather(0, further) <= x, further, last_below);
  }
  return Where(Equal(sorted.Gather(0, last_below), x), origins.Gather(0, last_below), places);
}

// The last place of each x among the keys, or their count where x is not among them.
Term PlacesAmong(Term keys, Term x) {
  x = CodesLike(keys, x);
  if (IsFloat(keys.dtype())) return Bisect<double>(keys, x);
  return Where(IsPresent(x), Bisect<int64_t>(AsCodes(keys), x), keys.KnownSize(0).value());
}

// The value that goes with each element of the input, or the node's default for that type.
Term Encoded(OnnxNode& node, Term keys, Term values) {
  Graph& graph = node.graph();
  Term otherwise = graph.Integers({node.Int("default_int64", -1)});
  const double default_float = node.Float("default_float", -0.0F);
  const std::string_view default_string = node.String("default_string", "_Unused");
  if (IsFloat(values.dtype())) otherwise = node.Scalar(DataType::kFloat32, default_float);
  if (values.dtype() == DataType::kString) otherwise = StringList(graph, {default_string});
  if (const Term given = node.Tensor("default_tensor")) otherwise = given;
  return Concat({values.WithShape({keys.Size(0)}, "the values"),
                 otherwise.Reshape({1}).Cast(values.dtype())},
                0)
      .Gather(0, PlacesAmong(keys, node.Input(0)));
}

Term BetweenStringsAndIntegers(OnnxNode& node, Term strings, Term integers) {
  return node.Input(0).dtype() == DataType::kString ? Encoded(node, strings, integers)
                                                    : Encoded(node, integers, strings);
}

Term CategoryMapper(OnnxNode& node) {
  return BetweenStringsAndIntegers(node, StringList(node.graph(), node.Strings("cats_strings")),
                                   node.graph().Integers(node.Ints("cats_int64s")));
}

// LabelEncoder's keys or values, in whichever of their forms the node has.
Term EncoderList(OnnxNode& node, const std::string& side) {
  if (const Term tensor = node.Tensor(side + "_tensor")) return tensor.Reshape({tensor.Count()});
  if (node.Has(side + "_floats")) return FloatList(node, side + "_floats");
  return Categories(node, side + "_int64s", side + "_strings");
}

Term LabelEncoder(OnnxNode& node) {
  if (node.Has("classes_strings")) {
    const Term classes = StringList(node.graph(), node.Strings("classes_strings"));
    return BetweenStringsAndIntegers(node, classes, Iota(classes.Size(0)));
  }
  const Term keys = EncoderList(node, "keys");
  return Encoded(node, keys, EncoderList(node, "values"));
}

Term KeysOfMap(Term values) {
  if (values->map_keys == nullptr || values->rank() != 1)
    Fail(Error::Kind::kType, "its input must be a map that is an input of the model's main graph");
  return values->map_keys;
}

// A list of `length` zeros or empty strings, with the values at their places.
Term Scattered(Term values, Term places, int64_t length) {
  return values.Like(0).Expand({length}).With("scatter_nd", {places.Unsqueeze({1}), values});
}

Term DictVectorizer(OnnxNode& node) {
  const Term vocabulary = Categories(node, "int64_vocabulary", "string_vocabulary");
  const Term values = node.Input(0);
  const Term places = PlacesAmong(vocabulary, KeysOfMap(values));
  // Unknown keys meet in a further place, and a word may be in the vocabulary twice.
  return Scattered(values, places, vocabulary.KnownSize(0).value() + 1)
      .Gather(0, PlacesAmong(vocabulary, vocabulary))
      .Unsqueeze({0});
}

Term CastMap(OnnxNode& node) {
  const Term keys = KeysOfMap(node.Input(0));
  const std::string_view name = node.Choice("cast_to", {"TO_FLOAT", "TO_INT64", "TO_STRING"});
  DataType to = name == "TO_FLOAT" ? DataType::kFloat32 : DataType::kInt64;
  if (name == "TO_STRING") to = DataType::kString;
  const bool has_text = to == DataType::kString || node.Input(0).dtype() == DataType::kString;
  const Term values = has_text ? CastText(node.Input(0), to) : node.Input(0).Cast(to);
  const int64_t length = node.PositiveInt("max_map", 1);
  if (node.Choice("map_form", {"DENSE", "SPARSE"}) == "SPARSE")
    return Scattered(values, keys.UpTo(node.List({length - 1}), "the keys"), length).Unsqueeze({0});
  const Term order =
      node.graph().ApplyForAll("top_k", {keys, keys.Size(0)}, {{"largest", false}})[1];
  return values.Gather(0, order).Unsqueeze({0});
}

// The maps stay a matrix, whose columns have keys.
Term ZipMap(OnnxNode& node) {
  if (node.graph().depth() > 0)
    Fail(Error::Kind::kNotSupported, "it is not supported inside a body");
  const Term keys = Labels(node, "classlabels_int64s");
  const Term scores = Rows(node);
  const Term maps = scores.WithShape({scores.Size(0), keys.Size(0)}, "the scores").Apply("copy");
  maps->map_keys = keys;
  return maps;
}

}  // namespace

void AddCategoryLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"ai.onnx.ml.CastMap", CastMap},
      {"ai.onnx.ml.CategoryMapper", CategoryMapper},
      {"ai.onnx.ml.DictVectorizer", DictVectorizer},
      {"ai.onnx.ml.LabelEncoder", LabelEncoder},
      {"ai.onnx.ml.OneHotEncoder", OneHotEncoder},
      {"ai.onnx.ml.ZipMap", ZipMap},
  });
}

}  // namespace infini::engine::onnx::ml
