// Pooling regions of interest to one size.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "infini/ops/schemas/vision.h"
#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/host/parallel.h"
#include "ops/rules.h"
#include "ops/vision/roi_bins.h"

namespace infini::ops {
namespace {

template <typename Real>
class RoiPooler {
 public:
  explicit RoiPooler(const Problem& problem)
      : bins_(problem),
        input_(problem.input(0).layout),
        output_(problem.output().layout),
        threads_(problem.threads) {}

  void operator()(const Arguments& arguments) const {
    const int64_t width = output_.shape[3];
    const int64_t bins = output_.shape[2] * width;
    const auto pool = [&](int64_t begin, int64_t end, int) {
      for (int64_t index = begin; index < end; ++index) {
        PoolBin(arguments, index / bins, index % bins / width, index % width);
      }
    };
    ParallelRanges(threads_, output_.shape[0] * bins, 16 * output_.shape[1], pool);
  }

 private:
  double Interpolated(const Real* plane, const BinAxis& rows, const BinAxis& columns) const {
    const int64_t down = bins_.SampleCount(rows);
    const int64_t across = bins_.SampleCount(columns);
    if (down * across == 0) return 0;
    double sum = 0;
    double largest = -HUGE_VAL;
    for (int64_t i = 0; i < down; ++i) {
      const BinAxis::Neighbours y = rows.Around(i, down);
      for (int64_t j = 0; j < across; ++j) {
        const BinAxis::Neighbours x = columns.Around(j, across);
        for (const int corner : {0, 1, 2, 3}) {
          const double term = y.weights[corner / 2] * x.weights[corner % 2] *
                              plane[y.offsets[corner / 2] + x.offsets[corner % 2]];
          sum += term;
          largest = Maximum(largest, term);  // ONNX takes it among the weighted corners.
        }
      }
    }
    return bins_.mode() == RoiMode::kMax ? largest : sum / static_cast<double>(down * across);
  }

  static double LargestCell(const Real* plane, const BinAxis& rows, const BinAxis& columns) {
    std::optional<double> largest;
    for (int64_t y = rows.Cell(rows.begin); y < rows.EndCell(); ++y) {
      for (int64_t x = columns.Cell(columns.begin); x < columns.EndCell(); ++x) {
        largest = Maximum<double>(largest.value_or(-HUGE_VAL),
                                  plane[y * rows.stride + x * columns.stride]);
      }
    }
    return largest.value_or(0);
  }

  void PoolBin(const Arguments& arguments, int64_t index, int64_t row, int64_t column) const {
    const auto [image, rows, columns] = bins_.At<Real>(arguments, index, row, column);
    Real* result = arguments.output<Real>() + index * output_.strides[0] +
                   row * output_.strides[2] + column * output_.strides[3];
    for (int64_t channel = 0; channel < output_.shape[1]; ++channel) {
      const Real* plane =
          arguments.input<Real>(0) + image * input_.strides[0] + channel * input_.strides[1];
      result[channel * output_.strides[1]] =
          static_cast<Real>(bins_.mode() == RoiMode::kCells ? LargestCell(plane, rows, columns)
                                                            : Interpolated(plane, rows, columns));
    }
  }

  RoiBins bins_;
  Layout input_;
  Layout output_;
  int threads_;
};

void RoiType(Inference& inference) {
  RequireType(inference, 0, TypeClass::kReal);
  RequireSameType(inference, 0, 1);
  if (inference.dtype(schema::RoiPool::kImages) != DataType::kInt64) Fail("images must be int64");
  RoiModeOf(inference.attributes);
  inference.output().dtype = inference.dtype(0);
}

void RoiShape(Inference& inference) {
  RequireRank(inference, 0, 4, "[batch, channels, height, width]");
  RequireRank(inference, schema::RoiPool::kRegions, 2, "[regions, 4]");
  const Dims& input = inference.shape(0);
  const Dim& regions = inference.shape(schema::RoiPool::kRegions)[0];
  RequireShapeBeside(inference, schema::RoiPool::kRegions, {regions, 4});
  RequireShapeBeside(inference, schema::RoiPool::kImages, {regions});
  if (input[2] * input[3] == 0) Fail("input is {}, which has no pixels", ToString(input));
  const Ints& size = inference.attributes.GetInts("size");
  if (size.size() != 2) Fail("the pooled size must be [height, width], but is {}", ListText(size));
  inference.output().shape = Dims{regions, input[1], size[0], size[1]};
}

}  // namespace

void DefineRoiPool(Definitions& definitions) {
  definitions.push_back({
      .name = schema::RoiPool::kName,
      .summary = "Pools each region of its image to one size. samples is per bin and axis; 0 means "
                 "one per pixel.",
      .inputs = schema::RoiPool::Inputs(),
      .attributes = {{"size", Ints{}},
                     {"mode", "avg"},
                     {"scale", 1.0},
                     {"samples", 0},
                     {"half_pixel", false}},
      .type_rule = RoiType,
      .shape_rule = RoiShape,
      .reference =
          [](const Problem& problem) {
            return WithRealType(problem.output().dtype, [&]<typename Real>(Real) {
              return PreparedKernel{RoiPooler<Real>(problem)};
            });
          },
      .is_internal = true,
  });
}

}  // namespace infini::ops
