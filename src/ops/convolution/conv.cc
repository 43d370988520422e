#include "infini/ops/schemas/convolution.h"
#include "ops/builtin.h"
#include "ops/convolution/window.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/program.h"
#include "ops/host/dot.h"
#include "ops/host/parallel.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

using enum schema::Conv::Input;

void ConvShape(Inference& inference) {
  const Dims& input = inference.shape(kInput);
  const Dims& weight = inference.shape(kWeight);
  const int64_t groups = inference.attributes.GetInt("groups");
  const auto refuse = [&](const char* reason) {
    Fail("input is {} and weight is {}, in {} group(s); {}", ToString(input), ToString(weight),
         groups, reason);
  };
  if (weight.size() < 3 || input.size() != weight.size()) refuse("both need one rank, at least 3");
  if (groups < 1) refuse("there must be at least one group");
  if (input[1].Differs(weight[1] * groups)) refuse("the input channels differ");
  if (weight[0].is_number() && weight[0].number() % groups != 0) {
    refuse("the groups do not divide the output channels");
  }

  Dims shape = {input[0], weight[0]};
  const Dims kernel(weight.begin() + 2, weight.end());
  std::ranges::copy(WindowOutputSizes(inference.attributes, input, kernel, Overhang::kNone),
                    std::back_inserter(shape));

  RequireShapeBeside(inference, kBias, {weight[0]});
  RequireShapeBeside(inference, kResidual, shape);
  inference.output().shape = std::move(shape);
}

PreparedKernel PrepareConv(const Problem& problem) {
  const Layout& weight = problem.input(kWeight).layout;
  const Layout taps = SpatialAxes(weight);
  const int64_t channels = weight.shape[0];
  const int64_t group_outputs = channels / problem.attributes.GetInt("groups");
  const int64_t group_inputs = weight.shape[1];

  return {[=, window = Window(problem, taps.shape), operands = problem.inputs,
           input = problem.input(kInput).layout, output = problem.output(),
           activate = ReferenceActivation(problem),
           threads = problem.threads](const Arguments& arguments) {
    const auto addend = [&](size_t which, int64_t index) {
      const std::optional<Operand>& operand = operands[which];
      if (!operand) return 0.0;
      return LoadOne<double>(output.dtype, arguments.inputs[which],
                             operand->layout.OffsetOf(index));
    };
    const auto compute = [&](int64_t index) {
      const int64_t channel = index / window.pixel_count() % channels;
      const int64_t image = index / window.pixel_count() / channels;
      const int64_t first_input =
          image * input.strides[0] + channel / group_outputs * group_inputs * input.strides[1];
      double sum = addend(kBias, channel) + addend(kResidual, index);
      window.ForEachTap(index % window.pixel_count(), [&](int64_t tap, int64_t offset) {
        const int64_t first_weight = channel * weight.strides[0] + taps.OffsetOf(tap);
        sum += Dot<double>(
            output.dtype, {arguments.inputs[kInput], first_input + offset, input.strides[1]},
            {arguments.inputs[kWeight], first_weight, weight.strides[1]}, group_inputs);
      });
      StoreOne(output.dtype, arguments.outputs[0], output.layout.OffsetOf(index), activate(sum));
    };
    ParallelRanges(threads, output.layout.count(), group_inputs * window.tap_count(),
                   [&](int64_t begin, int64_t end, int) {
                     for (int64_t index = begin; index < end; ++index) {
                       compute(index);
                     }
                   });
  }};
}

// For a kernel that has no epilogue.
Expressions DecomposeConv(const Expressions& inputs, const Attributes& attributes) {
  const std::optional<int64_t> rank = inputs[kWeight].rank();
  const bool has_epilogue =
      inputs[kBias] || inputs[kResidual] || !attributes.GetString("activation").empty();
  if (!has_epilogue || !rank) return {};
  Expression sum =
      inputs[kInput].With(schema::Conv::kName, {inputs[kWeight]}, WithActivation(attributes));
  if (const Expression bias = inputs[kBias])
    sum = sum + bias.Reshape({bias.Shape(), bias.Integers(Sizes(*rank - 2, 1))});
  if (inputs[kResidual]) sum = sum + inputs[kResidual];
  return {ApplyActivation(sum, attributes)};
}

}  // namespace

void DefineConv(Definitions& definitions) {
  Definition definition{
      .name = schema::Conv::kName,
      .summary =
          "activation(conv(input, weight) + bias + residual), over any number of spatial "
          "axes. input is [batch, channels, ...], and weight is [out channels, channels / "
          "groups, window...]. pads lists all beginnings, then all ends.",
      .inputs = schema::Conv::Inputs(),
      .attributes = WithActivation(WithWindow({{"groups", 1}})),
      .type_rule =
          [](Inference& inference) {
            UniformType(TypeClass::kFloat)(inference);
            CheckActivation(inference);
          },
      .shape_rule = ConvShape,
      .reference = PrepareConv,
      .decomposition = DecomposeConv,
      .operations_per_result =
          [](const Problem& problem) {
            return 2 * static_cast<double>(problem.input(kWeight).layout.WithoutAxis(0).count());
          },
  };
  definitions.push_back(WithEpilogue(std::move(definition), {1, kResidual}));
}

}  // namespace infini::ops
