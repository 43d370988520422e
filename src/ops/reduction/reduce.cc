// Reductions over a list of axes.
#include "infini/ops/schemas/reduction.h"

#include <array>
#include <limits>

#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/host/strided_loop.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

enum class Reduction { kSum, kMean, kProduct, kMax, kMin };

std::vector<bool> ReducedAxes(const Sizes& axes, size_t rank, const Attributes& attributes) {
  std::vector<bool> flags = AxisFlags(axes, rank, /*allows_repeats=*/true);
  if (axes.empty() && !attributes.GetBool("empty_is_none")) flags.flip();
  return flags;
}

void ReduceShape(Inference& inference) {
  const Dims& input = inference.shape(0);
  const bool keep_dims = inference.attributes.GetBool("keep_dims");
  const std::optional<Sizes> axes = inference.has_input(schema::Reduce::kAxes)
                                        ? inference.numbers(schema::Reduce::kAxes)
                                        : Sizes{};
  if (!axes) {
    if (keep_dims) inference.output().shape = UnknownDims(input.size());
    return;
  }
  const std::vector<bool> reduced = ReducedAxes(*axes, input.size(), inference.attributes);
  Dims& shape = inference.output().shape.emplace();
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (!reduced[axis] || keep_dims) shape.push_back(reduced[axis] ? Dim(1) : input[axis]);
  }
}

// The result for no elements.
template <typename Wide>
Wide Identity(Reduction reduction, DataType dtype) {
  if (reduction == Reduction::kSum || reduction == Reduction::kMean) return 0;
  if (reduction == Reduction::kProduct) return 1;
  // A conversion from infinity saturates at the limit of the type.
  const double infinity = std::numeric_limits<double>::infinity();
  if (dtype == DataType::kBool) return reduction == Reduction::kMax ? 0 : 1;
  return RoundTo<Wide>(dtype, reduction == Reduction::kMax ? -infinity : infinity);
}

template <typename Wide>
Wide Combine(Reduction reduction, Wide total, Wide element) {
  switch (reduction) {
    case Reduction::kProduct: return Multiply(total, element);
    case Reduction::kMax: return Maximum(total, element);
    case Reduction::kMin: return Minimum(total, element);
    default: return Add(total, element);
  }
}

template <typename Wide>
PreparedKernel PrepareReduce(Reduction reduction, const Problem& problem) {
  const ReductionAxes axes(problem);
  const DataType dtype = problem.output().dtype;
  return {[=, results = StridedLoop({axes.output, axes.kept}),
           elements = StridedLoop({axes.reduced}), identity = Identity<Wide>(reduction, dtype),
           threads = problem.threads](const Arguments& arguments) {
    results.ParallelElements(threads, elements.count(), [&](const auto& place) {
      Wide total = identity;
      elements.ParallelChunks(1, kChunk, [&](const auto& offsets, int64_t count) {
        std::array<Wide, kChunk> chunk;
        Load(dtype, arguments.inputs[0], place[1] + offsets[0], elements.steps()[0], count,
             chunk.data());
        for (int64_t i = 0; i < count; ++i) {
          total = Combine(reduction, total, chunk[i]);
        }
      });
      if (reduction == Reduction::kMean && (IsFloat(dtype) || elements.count() > 0)) {
        total /= static_cast<Wide>(elements.count());
      }
      StoreOne(dtype, arguments.outputs[0], place[0], total);
    });
  }};
}

}  // namespace

ReductionAxes::ReductionAxes(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const std::vector<bool> flags = ReducedAxes(problem.has_input(schema::Reduce::kAxes)
                                                  ? problem.input(schema::Reduce::kAxes).values
                                                  : Sizes{},
                                              input.rank(), problem.attributes);
  AxisOrder kept_axes;
  AxisOrder reduced_axes;
  for (size_t axis = 0; axis < input.rank(); ++axis) {
    (flags[axis] ? reduced_axes : kept_axes).push_back(axis);
  }
  kept = input.Permuted(kept_axes);
  reduced = input.Permuted(reduced_axes);
  output = problem.output().layout;
  if (problem.attributes.GetBool("keep_dims")) output = output.Permuted(kept_axes);
}

void DefineReductions(Definitions& definitions) {
  const auto define = [&](const char* name, const char* result, Reduction reduction,
                          TypeClass types) {
    definitions.push_back({
        .name = name,
        .summary = Format("The {} over the axes. No axes means all, unless empty_is_none.", result),
        .inputs = schema::Reduce::Inputs(),
        .attributes = {{"keep_dims", true}, {"empty_is_none", false}},
        .type_rule = UniformType(types),
        .shape_rule = ReduceShape,
        .reference =
            [reduction](const Problem& problem) {
              return WithWideType(problem.output().dtype, [&]<typename Wide>(Wide) {
                return PrepareReduce<Wide>(reduction, problem);
              });
            },
    });
  };
  define("reduce_sum", "sum", Reduction::kSum, TypeClass::kNumber);
  define("reduce_mean", "mean", Reduction::kMean, TypeClass::kNumber);
  define("reduce_prod", "product", Reduction::kProduct, TypeClass::kNumber);
  define("reduce_max", "maximum", Reduction::kMax, TypeClass::kAny);
  define("reduce_min", "minimum", Reduction::kMin, TypeClass::kAny);
}

}  // namespace infini::ops
