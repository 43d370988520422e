// Non-maximum suppression. The output has room for the most boxes that could be kept, and a count
// says how many were.
#include <algorithm>
#include <array>
#include <span>

#include "base/arithmetic.h"
#include "infini/ops/schemas/vision.h"
#include "ops/builtin.h"
#include "ops/rules.h"
#include "ops/vision/box.h"

namespace infini::ops {
namespace {

using enum schema::NonMaxSuppression::Input;

struct Candidate {
  float score;
  int64_t index;
  Box box;
};

// Moves the boxes that stay to the front, best first, and gives their number.
int64_t Suppress(std::span<Candidate> candidates, int64_t limit, float max_overlap) {
  std::sort(candidates.begin(), candidates.end(), [](const Candidate& a, const Candidate& b) {
    return a.score != b.score ? a.score > b.score : a.index < b.index;
  });
  int64_t kept = 0;
  for (const Candidate& candidate : candidates) {
    if (kept == limit) break;
    const auto hides = [&](const Candidate& better) {
      return better.box.Overlaps(candidate.box, max_overlap);
    };
    if (std::ranges::none_of(candidates.first(kept), hides)) candidates[kept++] = candidate;
  }
  return kept;
}

PreparedKernel PrepareSuppression(const Problem& problem) {
  const Layout& scores = problem.input(kScores).layout;
  const auto run = [=, boxes = problem.input(kBoxes).layout, output = problem.output().layout,
                    limit = std::max<int64_t>(problem.input(kLimit).values[0], 0),
                    is_centred =
                        problem.attributes.GetBool("centred")](const Arguments& arguments) {
    const float max_overlap = MaxOverlapOf(arguments);
    const auto* min_score = arguments.input<float>(kMinScore);
    auto* candidates = static_cast<Candidate*>(arguments.workspace);
    int64_t total = 0;
    const auto append = [&](const std::array<int64_t, 3>& row) {
      for (int64_t column = 0; column < 3; ++column) {
        arguments.output<int64_t>()[total * output.strides[0] + column * output.strides[1]] =
            row[column];
      }
      ++total;
    };
    const Layout lists = scores.Axes(0, 2);
    for (int64_t list = 0; list < lists.count(); ++list) {
      const int64_t image = list / lists.shape[1];
      const float* own_scores = arguments.input<float>(kScores) + lists.OffsetOf(list);
      size_t count = 0;
      for (int64_t index = 0; index < scores.shape[2]; ++index) {
        const float score = own_scores[index * scores.strides[2]];
        if (std::isnan(score) || (min_score != nullptr && !(score > *min_score))) continue;
        const float* box =
            arguments.input<float>(kBoxes) + image * boxes.strides[0] + index * boxes.strides[1];
        candidates[count++] = {score, index, Box::Read(box, boxes.strides[2], is_centred)};
      }
      const int64_t kept = Suppress({candidates, count}, limit, max_overlap);
      for (const Candidate& candidate : std::span(candidates, kept)) {
        append({image, list % lists.shape[1], candidate.index});
      }
    }
    *arguments.output<int64_t>(1) = total;
  };
  return {run, static_cast<size_t>(CheckedMultiply(scores.shape[2], sizeof(Candidate)))};
}

void SuppressionType(Inference& inference) {
  UniformType(TypeClass::kReal)(inference);
  if (inference.dtype(kBoxes) != DataType::kFloat32) Fail("boxes must be float32");
  inference.outputs[0].dtype = inference.outputs[1].dtype = DataType::kInt64;
}

void SuppressionShape(Inference& inference) {
  RequireRank(inference, kBoxes, 3, "[batch, boxes, 4]");
  RequireRank(inference, kScores, 3, "[batch, classes, boxes]");
  const Dims& boxes = inference.shape(kBoxes);
  const Dim& classes = inference.shape(kScores)[1];
  RequireShapeBeside(inference, kBoxes, {boxes[0], boxes[1], 4});
  RequireShapeBeside(inference, kScores, {boxes[0], classes, boxes[1]});
  RequireShapeBeside(inference, kMaxOverlap, {});
  RequireShapeBeside(inference, kMinScore, {});
  RequireOneNumber(inference, kLimit);
  const std::optional<Sizes> limit = inference.numbers(kLimit);
  const Dim per_list = limit && boxes[1].is_number()
                           ? Dim(std::clamp<int64_t>((*limit)[0], 0, boxes[1].number()))
                           : Dim::Unknown();
  inference.outputs[0].shape = Dims{boxes[0] * classes * per_list, 3};
  inference.outputs[1].shape = Dims{1};
}

}  // namespace

void DefineSuppression(Definitions& definitions) {
  definitions.push_back({
      .name = schema::NonMaxSuppression::kName,
      .summary = "Rows of image, class and box: for each image and class, the best boxes up to a "
                 "limit that overlap no better one by more than a threshold.",
      .inputs = schema::NonMaxSuppression::Inputs(),
      .outputs = schema::NonMaxSuppression::Outputs(),
      .attributes = {{"centred", false}},
      .type_rule = SuppressionType,
      .shape_rule = SuppressionShape,
      .reference = PrepareSuppression,
      .is_internal = true,
  });
}

}  // namespace infini::ops
