// Pooling regions of interest to one size.
#include "infini/ops/schemas/vision.h"
#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/host/parallel.h"
#include "ops/rules.h"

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
  void PoolBin(const Arguments& arguments, int64_t index, int64_t row, int64_t column) const {
    const RoiBins::Bin bin =
        bins_.At(arguments.input<Real>(schema::RoiPool::kRegions),
                 arguments.input<int64_t>(schema::RoiPool::kImages), index, row, column);
    if (bin.fault != RoiBins::Fault::kNone) bins_.Refuse(bin.fault, bin.culprit);
    Real* result = arguments.output<Real>() + index * output_.strides[0] +
                   row * output_.strides[2] + column * output_.strides[3];
    for (int64_t channel = 0; channel < output_.shape[1]; ++channel) {
      const Real* plane = arguments.input<Real>(0) + bin.offset + channel * input_.strides[1];
      result[channel * output_.strides[1]] = static_cast<Real>(bins_.Pool(bin, plane));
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

RoiMode RoiModeOf(const Attributes& attributes) {
  return static_cast<RoiMode>(ChoiceOf(attributes, "mode", {"avg", "max", "cells"}));
}

RoiBins::RoiBins(const Problem& problem)
    : batch_(problem.input(0).shape()[0]),
      batch_step_(problem.input(0).strides()[0]),
      rows_{problem.input(0).shape()[2], problem.input(0).strides()[2],
            static_cast<double>(problem.output().shape()[2])},
      columns_{problem.input(0).shape()[3], problem.input(0).strides()[3],
               static_cast<double>(problem.output().shape()[3])},
      region_step_(problem.input(schema::RoiPool::kRegions).strides()[0]),
      corner_step_(problem.input(schema::RoiPool::kRegions).strides()[1]),
      image_step_(problem.input(schema::RoiPool::kImages).strides()[0]),
      mode_(RoiModeOf(problem.attributes)),
      scale_(problem.attributes.GetFloat("scale")),
      samples_(problem.attributes.GetInt("samples")),
      is_half_pixel_(problem.attributes.GetBool("half_pixel")) {}

void RoiBins::Refuse(Fault fault, int64_t culprit) const {
  if (fault == Fault::kImage)
    Fail("a region is of image {}, but the batch has {}", culprit, batch_);
  if (fault == Fault::kNotFinite) Fail("a region must be finite, but region {} is not", culprit);
  Fail("a bin of region {} needs too many samples along an axis; the limit is {}", culprit,
       kMaxSamplesPerAxis);
}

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
