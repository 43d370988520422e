// Loss functions. `reduction` is "none", "mean" or "sum".
#include <cmath>
#include <numbers>

#include "ops/compositions/composition.h"

namespace infini::ops::compositions {
namespace {

// The loss of each element or sample.
using Loss = Expression (*)(Composer&);

Expression PickClass(const Expression& scores, const Expression& classes) {
  return scores.With("gather_elements", {classes.Unsqueeze(-1)}, {{"axis", -1}});
}

Expression ClassesOf(Composer& call, const Expression& scores) {
  const int64_t classes = SizeAt(scores, -1);
  Sizes samples = ShapeOf(scores);
  samples.pop_back();
  return InRange(Shaped(call.Indices("target"), "target", samples, "one class per sample"),
                 "target", classes - 1);
}

void CrossEntropy(Composer& call) {
  const Expression logits = call.Real("input");
  const Expression picked = PickClass(logits.Apply("log_softmax"), ClassesOf(call, logits));
  call.WriteReal("out", Picked(picked, -1, 0).Apply("neg"));
}

Expression Distance(Composer& call) {
  const Expression input = call.Real("input");
  return Abs(input - call.Real("target"));
}

Expression HuberLoss(Composer& call) {
  const Expression gap = Distance(call);
  const double delta = call.Float("delta");
  return Where(gap < gap.Like(delta), gap * gap * 0.5, (gap + -0.5 * delta) * delta);
}

Expression SmoothL1Loss(Composer& call) {
  const Expression gap = Distance(call);
  const double beta = call.Float("beta");
  return Where(gap < gap.Like(beta), gap * gap / gap.Like(2 * beta), gap + -0.5 * beta);
}

Expression HingeEmbeddingLoss(Composer& call) {
  const Expression x = call.Real("input");
  const Expression target = call.Input("target").Cast(x.dtype());
  const Expression hinge = (x.Like(call.Float("margin")) - x).Apply("relu");
  return Where(Equal(target, x.Like(1)), x.Like(0), hinge) +
         Where(Equal(target, x.Like(-1)), x.Like(0), x);
}

Expression GaussianNllLoss(Composer& call) {
  const Expression gap = Distance(call);
  Expression variance = Max(call.Real("var"), gap.Like(call.Float("eps")));
  if (ShapeOf(variance).size() + 1 == ShapeOf(gap).size()) variance = variance.Unsqueeze(-1);
  const Expression loss = (variance.Apply("log") + gap * gap / variance) * 0.5;
  return call.Flag("full") ? loss + 0.5 * std::log(2 * std::numbers::pi) : loss;
}

Expression BinaryCrossEntropyWithLogits(Composer& call) {
  const Expression x = call.Real("input");
  const Expression target = call.Real("target");
  Expression positive = target * x.Apply("neg").Apply("softplus");
  if (call.Has("pos_weight")) positive = positive * call.Real("pos_weight");
  const Expression loss = positive + (x.Like(1) - target) * x.Apply("softplus");
  return call.Has("weight") ? loss * call.Real("weight") : loss;
}

Expression MultiMarginLoss(Composer& call) {
  const Expression x = call.Real("input");
  const Expression target = ClassesOf(call, x);
  const int64_t p = call.Int("p");
  if (p != 1 && p != 2) Fail(Error::Kind::kArgument, "p is {}, but must be 1 or 2", p);
  Expression hinge = (x - PickClass(x, target) + call.Float("margin")).Apply("relu");
  if (p == 2) hinge = hinge * hinge;
  const int64_t classes = SizeAt(x, -1);
  const Expression is_target = Equal(Counting(x, classes), target.Unsqueeze(-1));
  const Expression loss = Reduced("reduce_mean", Where(is_target, x.Like(0), hinge), {-1}, false);
  if (!call.Has("weight")) return loss;
  return loss * Gathered(Shaped(call.Real("weight"), "weight", {classes}, "[classes]"), target, 0);
}

Expression TripletMarginLoss(Composer& call) {
  const Expression anchor = call.Real("anchor");
  const Expression positive = call.Real("positive");
  const Expression negative = call.Real("negative");
  const double eps = call.Has("eps") ? call.Float("eps") : 1e-6;
  const auto distance = [&](const Expression& a, const Expression& b) {
    return Picked(NormOver(a - b + eps, call.Float("p"), -1), -1, 0);
  };
  Expression apart = distance(anchor, negative);
  if (call.Flag("swap")) apart = Min(apart, distance(positive, negative));
  return (distance(anchor, positive) - apart + call.Float("margin")).Apply("relu");
}

}  // namespace

void DeclareLosses(Functions& functions) {
  const auto declare = [&](const char* name, std::string_view parameters, Loss loss) {
    Declare(functions, name, Format("{}, str reduction, out out", parameters),
            [loss](Composer& call) {
              const Expression each = loss(call);
              const size_t reduction = Choose(call, "reduction", {"none", "mean", "sum"});
              const char* op = reduction == 1 ? "reduce_mean" : "reduce_sum";
              call.WriteReal("out", reduction == 0 ? each : Reduced(op, each, {}, false));
            });
  };
  declare("huber_loss", "input, target, float delta", HuberLoss);
  declare("smooth_l1_loss", "input, target, float beta", SmoothL1Loss);
  declare("hinge_embedding_loss", "input, target, float margin", HingeEmbeddingLoss);
  declare("gaussian_nll_loss", "input, target, var, bool full, float eps", GaussianNllLoss);
  declare("binary_cross_entropy_with_logits", "input, target, weight?, pos_weight?",
          BinaryCrossEntropyWithLogits);
  declare("multi_margin_loss", "input, target, weight?, int p, float margin", MultiMarginLoss);
  declare("triplet_margin_loss",
          "anchor, positive, negative, float margin, float p=2, float eps?, bool swap",
          TripletMarginLoss);
  Declare(functions, "cross_entropy", "input, target, out out", CrossEntropy);
}

}  // namespace infini::ops::compositions
