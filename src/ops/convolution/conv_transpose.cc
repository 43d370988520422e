#include <algorithm>

#include "base/arithmetic.h"
#include "infini/ops/schemas/convolution.h"
#include "infini/ops/schemas/vision.h"
#include "ops/builtin.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/program.h"
#include "ops/host/dot.h"
#include "ops/host/parallel.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

using Transposed = schema::ConvTranspose;

void ConvTransposeShape(Inference& inference) {
  const Dims& input = inference.shape(Transposed::kInput);
  const Dims& weight = inference.shape(Transposed::kWeight);
  const int64_t groups = inference.attributes.GetInt("groups");
  const auto refuse = [&](const char* reason) {
    Fail("input is {} and weight is {}, in {} group(s); {}", ToString(input), ToString(weight),
         groups, reason);
  };
  if (weight.size() < 3 || input.size() != weight.size()) refuse("both need one rank, at least 3");
  if (groups < 1) refuse("there must be at least one group");
  if (input[1].Differs(weight[0])) refuse("the input channels differ");
  if (weight[0].is_number() && weight[0].number() % groups != 0)
    refuse("the groups do not divide the input channels");
  const size_t rank = weight.size() - 2;
  for (const char* name : {"strides", "dilations"}) {
    const Ints& values = inference.attributes.GetInts(name);
    if (values.size() != rank || std::ranges::min(values) < 1)
      Fail("{} must be {} positive integers, but is {}", name, rank, ListText(values));
  }
  RequireShapeBeside(inference, Transposed::kBias, {weight[1] * groups});
  RequireShapeBeside(inference, Transposed::kSizes, {static_cast<int64_t>(rank)});
  RequireShapeBeside(inference, Transposed::kPads, {static_cast<int64_t>(rank)});
  Dims& shape = inference.output().shape.emplace(
      inference.values(Transposed::kSizes).value_or(UnknownDims(rank)));
  shape.insert(shape.begin(), {input[0], weight[1] * groups});
}

class TransposedConvolver {
 public:
  explicit TransposedConvolver(const Problem& problem)
      : input_(problem.input(Transposed::kInput).layout),
        weight_(problem.input(Transposed::kWeight).layout),
        output_(problem.output()),
        bias_step_(problem.has_input(Transposed::kBias)
                       ? problem.input(Transposed::kBias).strides()[0]
                       : 0),
        group_inputs_(weight_.shape[0] / problem.attributes.GetInt("groups")),
        strides_(problem.attributes.GetInts("strides")),
        dilations_(problem.attributes.GetInts("dilations")),
        pads_(problem.input(Transposed::kPads).values),
        activate_(ReferenceActivation(problem)),
        threads_(problem.threads) {
    for (size_t axis = 0; axis < pads_.size(); ++axis) {  // So that no position overflows.
      CheckedAdd(CheckedMultiply(weight_.shape[axis + 2], dilations_[axis]),
                 CheckedAdd(output_.shape()[axis + 2],
                            CheckedMultiply(pads_[axis], pads_[axis] < 0 ? -1 : 1)));
    }
  }

  void operator()(const Arguments& arguments) const {
    ParallelRanges(threads_, output_.layout.count(), 1 + group_inputs_,
                   [&](int64_t begin, int64_t end, int) {
                     for (int64_t index = begin; index < end; ++index) {
                       Compute(arguments, index);
                     }
                   });
  }

 private:
  void Compute(const Arguments& arguments, int64_t index) const {
    std::array<int64_t, kMaxRank> position{};
    int64_t rest = index;
    for (size_t axis = output_.layout.rank(); axis-- > 0; rest /= output_.shape()[axis]) {
      position[axis] = rest % output_.shape()[axis];
    }
    const int64_t first_input = position[1] / weight_.shape[1] * group_inputs_;
    double sum = SumFrom(
        arguments, 2, position.data(),
        position[0] * input_.strides[0] + first_input * input_.strides[1],
        first_input * weight_.strides[0] + position[1] % weight_.shape[1] * weight_.strides[1]);
    if (const void* bias = arguments.inputs[Transposed::kBias])
      sum += LoadOne<double>(output_.dtype, bias, position[1] * bias_step_);
    StoreOne(output_.dtype, arguments.outputs[0], output_.layout.OffsetOf(index), activate_(sum));
  }

  // Over the taps along the axes from `axis` on.
  double SumFrom(const Arguments& arguments, size_t axis, const int64_t* position, int64_t input,
                 int64_t weight) const {
    if (axis == input_.rank()) {
      return Dot<double>(
          output_.dtype, {arguments.inputs[Transposed::kInput], input, input_.strides[1]},
          {arguments.inputs[Transposed::kWeight], weight, weight_.strides[0]}, group_inputs_);
    }
    double sum = 0;
    for (int64_t tap = 0; tap < weight_.shape[axis]; ++tap) {
      const int64_t start = position[axis] + pads_[axis - 2] - tap * dilations_[axis - 2];
      const int64_t pixel = start / strides_[axis - 2];
      if (start < 0 || start % strides_[axis - 2] != 0 || pixel >= input_.shape[axis]) continue;
      sum += SumFrom(arguments, axis + 1, position, input + pixel * input_.strides[axis],
                     weight + tap * weight_.strides[axis]);
    }
    return sum;
  }

  Layout input_;
  Layout weight_;
  Operand output_;
  int64_t bias_step_;
  int64_t group_inputs_;
  Ints strides_;
  Ints dilations_;
  Sizes pads_;
  std::function<double(double)> activate_;
  int threads_;
};

Expression WithAxisMoved(const Expression& x, int64_t rank, int64_t from, int64_t to) {
  Ints permutation;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (axis != from) permutation.push_back(axis);
  }
  permutation.insert(permutation.begin() + to, from);
  return x.Apply("transpose", {{"permutation", permutation}});
}

// Each input pixel times the weight is a window, and the windows overlap in the result.
Expressions DecomposeConvTranspose(const Expressions& inputs, const Attributes& attributes) {
  const Expression x = inputs[Transposed::kInput].Widened();
  const Expression weight = inputs[Transposed::kWeight].Widened();
  const int64_t rank = std::ssize(attributes.GetInts("strides")) + 2;
  const auto count_from = [&](const Expression& tensor, int64_t axis) {
    Expression count = tensor.Size(axis);
    while (++axis < rank) {
      count = count * tensor.Size(axis);
    }
    return count;
  };
  const Expression groups = x.Integers({attributes.GetInt("groups")});
  const Expression group_inputs = weight.Size(0) / groups;
  const Expression pixels =
      WithAxisMoved(x.Reshape({x.Size(0), groups, group_inputs, count_from(x, 2)}), 4, 2, 3);
  Expressions filter_shape = {groups, group_inputs, count_from(weight, 1)};
  if (attributes.GetInt("groups") == 1) filter_shape.erase(filter_shape.begin());
  const Expression windows =
      pixels.With("matmul", {WithAxisMoved(weight, rank, 1, rank - 1).Reshape(filter_shape)})
          .Reshape({x.Size(0) * groups, x.Shape(2), weight.Shape(2), weight.Size(1)});
  const Expression sizes = inputs[Transposed::kSizes];
  const Expression sums =
      windows.With(schema::OverlapAdd::kName, {sizes, inputs[Transposed::kPads]},
                   {*attributes.Find("strides"), *attributes.Find("dilations")});
  Expression y =
      WithAxisMoved(sums, rank, rank - 1, 1).Reshape({x.Size(0), weight.Size(1) * groups, sizes});
  if (const Expression bias = inputs[Transposed::kBias])
    y = y + bias.Widened().Reshape({bias.Shape(), bias.Integers(Sizes(rank - 2, 1))});
  return {ApplyActivation(y.Cast(inputs[Transposed::kInput].dtype()), attributes)};
}

double OperationsOfTransposed(const Problem& problem) {
  const Layout& weight = problem.input(Transposed::kWeight).layout;
  double operations = 2 * static_cast<double>(weight.WithoutAxis(1).count()) /
                      static_cast<double>(problem.attributes.GetInt("groups"));
  for (const int64_t stride : problem.attributes.GetInts("strides")) {
    operations /= static_cast<double>(stride);
  }
  return operations;
}

}  // namespace

void DefineConvTranspose(Definitions& definitions) {
  Definition definition{
      .name = Transposed::kName,
      .summary =
          "activation(transposed convolution + bias), of the spatial sizes given. weight is "
          "[channels, out channels / groups, window...]. A tap lands at pixel * stride + "
          "tap * dilation - pad.",
      .inputs = Transposed::Inputs(),
      .attributes = WithActivation({{"groups", 1}, {"strides", Ints{}}, {"dilations", Ints{}}}),
      .type_rule =
          [](Inference& inference) {
            UniformType(TypeClass::kFloat)(inference);
            CheckActivation(inference);
          },
      .shape_rule = ConvTransposeShape,
      .reference =
          [](const Problem& problem) { return PreparedKernel{TransposedConvolver(problem)}; },
      .decomposition = DecomposeConvTranspose,
      .is_internal = true,
      .operations_per_result = OperationsOfTransposed,
  };
  definitions.push_back(WithEpilogue(std::move(definition), {1}));
}

}  // namespace infini::ops
