// The linear models and support vector machines of ai.onnx.ml.
#include <algorithm>
#include <numeric>

#include "engine/onnx/ml/shared.h"

namespace infini::engine::onnx::ml {
namespace {

// Squared distances cancel, and so do the sums over support vectors, so both are made in float64.
constexpr DataType kSvmType = DataType::kFloat64;

// The attribute as a matrix of so many rows, transposed.
Term ColumnsOf(OnnxNode& node, const char* name, int64_t rows, DataType dtype) {
  const Term list = FloatList(node, name, dtype);
  const int64_t count = list.KnownSize(0).value();
  if (rows < 1 || count % rows != 0)
    Fail("{} has {} numbers, which do not make {} rows", name, count, rows);
  return list.Reshape({rows, count / rows}).Transpose({1, 0});
}

Term LinearScores(OnnxNode& node, int64_t count) {
  const Term given = Rows(node);
  const Term x = given.dtype() == DataType::kFloat64 ? given : given.Cast(DataType::kFloat32);
  const Term products = MatMul(x, ColumnsOf(node, "coefficients", count, x.dtype()));
  if (node.Floats("intercepts").empty()) return products;
  return products + FloatList(node, "intercepts", x.dtype()).WithShape({count}, "intercepts");
}

Term LinearRegressor(OnnxNode& node) {
  const Term scores = LinearScores(node, node.PositiveInt("targets", 1));
  return Transformed(scores, TransformOf(node)).Cast(DataType::kFloat32);
}

Outputs LinearClassifier(OnnxNode& node) {
  node.Ignore("multi_class");  // It says how the model was trained.
  const Term labels = Labels(node, "classlabels_ints");
  const int64_t classes = labels.KnownSize(0).value();
  const bool has_one_margin = classes == 2 && node.Floats("intercepts").size() == 1;
  const Term scores =
      has_one_margin ? BothClasses(LinearScores(node, 1)) : LinearScores(node, classes);
  return {BestLabel(labels, scores),
          Transformed(scores, TransformOf(node)).Cast(DataType::kFloat32)};
}

// Of each row with each of so many support vectors.
Term KernelValues(OnnxNode& node, int64_t vectors) {
  const std::string_view kind = node.Choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  std::vector<float> parameters = node.Floats("kernel_params");
  parameters.resize(3);
  const double gamma = parameters[0];
  const Term x = Rows(node).Cast(kSvmType);
  const Term supports = ColumnsOf(node, "support_vectors", vectors, kSvmType);
  const Term products = MatMul(x, supports);
  if (kind == "POLY") return Pow(products * gamma + parameters[1], parameters[2]);
  if (kind == "SIGMOID") return (products * gamma + parameters[1]).Apply("tanh");
  if (kind == "LINEAR") return products;
  const Term squares = (x * x).Reduce("reduce_sum", {1}, true) - products * 2 +
                       (supports * supports).Reduce("reduce_sum", {0}, false);
  return (squares * -gamma).Apply("exp");
}

// For a machine that has weights in place of support vectors.
Term PrimalScores(OnnxNode& node, int64_t count) {
  for (const char* name : {"kernel_type", "kernel_params", "support_vectors", "prob_a", "prob_b"}) {
    node.Ignore(name);
  }
  return MatMul(Rows(node).Cast(kSvmType), ColumnsOf(node, "coefficients", count, kSvmType)) +
         FloatList(node, "rho", kSvmType).At(0, 0);
}

Term SvmRegressor(OnnxNode& node) {
  const int64_t vectors = node.Int("n_supports", 0);
  Term scores = vectors == 0 ? PrimalScores(node, 1)
                             : MatMul(KernelValues(node, vectors),
                                      ColumnsOf(node, "coefficients", 1, kSvmType)) +
                                   FloatList(node, "rho", kSvmType).At(0, 0);
  if (node.Flag("one_class")) scores = Where(scores > 0, scores.Like(1), -1);
  return Transformed(scores, TransformOf(node)).Cast(DataType::kFloat32);
}

// The pairs of classes in the order (0, 1), (0, 2), ..., (1, 2), ... Each class has a duel with
// each other one, and so has a share in that pair's score.
struct ClassPairs {
  explicit ClassPairs(int64_t classes) : pair_of_duel(classes * (classes - 1)) {
    const int64_t pairs = classes * (classes - 1) / 2;
    for (int64_t i = 0; i < classes; ++i) {
      for (int64_t j = i + 1; j < classes; ++j) {
        const int64_t pair = std::ssize(first_duels);
        first_duels.push_back(i * (classes - 1) + j - 1);
        second_duels.push_back(j * (classes - 1) + i);
        pair_of_duel[first_duels.back()] = pair;
        pair_of_duel[second_duels.back()] = pairs + pair;
      }
    }
  }

  Sizes first_duels;
  Sizes second_duels;
  Sizes pair_of_duel;  // The number of pairs is added where the class is the second.
};

// Positive where the first class of a pair wins.
Term PairScores(OnnxNode& node, const ops::Ints& counts, const ClassPairs& pairs) {
  const int64_t vectors = std::reduce(counts.begin(), counts.end());
  const Term kernel = KernelValues(node, vectors);
  const Term coefficients =
      ColumnsOf(node, "coefficients", std::ssize(counts) - 1, kSvmType)
          .WithShape({vectors, counts.size() - 1}, "the transposed coefficients");
  Terms shares;
  int64_t first = 0;
  for (const int64_t count : counts) {
    shares.push_back(
        MatMul(kernel.Slice(1, first, first + count), coefficients.Slice(0, first, first + count)));
    first += count;
  }
  const Term duels = Concat(shares, 1);
  return duels.Gather(1, node.graph().Integers(pairs.first_duels)) +
         duels.Gather(1, node.graph().Integers(pairs.second_duels)) +
         FloatList(node, "rho", kSvmType);
}

Outputs SvmClassifier(OnnxNode& node) {
  const Term labels = Labels(node, "classlabels_ints");
  const int64_t classes = labels.KnownSize(0).value();
  const auto finished = [&](Term ranking, Term scores) -> Outputs {
    return {BestLabel(labels, ranking),
            Transformed(scores, TransformOf(node)).Cast(DataType::kFloat32)};
  };
  const ops::Ints counts = node.Ints("vectors_per_class");
  if (std::ranges::all_of(counts, [](int64_t count) { return count == 0; })) {
    const Term scores = PrimalScores(node, classes);
    return finished(scores, scores);
  }
  const auto is_count = [](int64_t count) { return count >= 0 && count < INT32_MAX; };
  if (std::ssize(counts) != classes || !std::ranges::all_of(counts, is_count) ||
      std::ssize(node.Floats("rho")) != classes * (classes - 1) / 2) {
    Fail("{} classes need as many counts in vectors_per_class, and a rho for each pair", classes);
  }
  const ClassPairs pairs(classes);
  const Term scores = PairScores(node, counts, pairs);
  const Term wins = (scores > 0).Cast(DataType::kFloat32);
  const Term votes = Concat({wins, 1 - wins}, 1)
                         .Gather(1, node.graph().Integers(pairs.pair_of_duel))
                         .Reshape({scores.Size(0), classes, classes - 1})
                         .Reduce("reduce_sum", {2}, false);
  if (node.Floats("prob_a").empty() && node.Floats("prob_b").empty())
    return finished(votes, classes == 2 ? BothClasses(scores) : scores);

  constexpr double kLeast = 1e-7;
  const Term logits =
      scores * FloatList(node, "prob_a", kSvmType) + FloatList(node, "prob_b", kSvmType);
  const Term chances = logits.Apply("neg").Apply("sigmoid").Clamp(kLeast, 1 - kLeast);
  return finished(votes, chances.Apply("couple_pairs", {{"classes", classes}}));
}

}  // namespace

void AddLinearLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"ai.onnx.ml.LinearClassifier", LinearClassifier},
      {"ai.onnx.ml.LinearRegressor", LinearRegressor},
      {"ai.onnx.ml.SVMClassifier", SvmClassifier},
      {"ai.onnx.ml.SVMRegressor", SvmRegressor},
  });
}

}  // namespace infini::engine::onnx::ml
