// Rotary position embedding.
#include "ops/attention/rope.h"

#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

using enum schema::Rope::Input;

void RopeType(Inference& inference) {
  if (!inference.has_input(kPositions)) return UniformType(TypeClass::kFloat)(inference);
  RequireType(inference, kInput, TypeClass::kFloat);
  RequireType(inference, kPositions, TypeClass::kInteger);
  RequireType(inference, kCos, TypeClass::kFloat);
  RequireSameType(inference, kCos, kSin);
  inference.output().dtype = inference.dtype(kInput);
}

void RopeShapeByElement(Inference& inference) {
  const Dims& input = inference.shape(kInput);
  if (input.empty() || (input.back().is_number() && input.back().number() % 2 != 0))
    Fail("input must end in an even size, but is {}", ToString(input));
  std::optional<Dims> shape = input;
  for (const size_t table : {kCos, kSin}) {
    const Dims& angles = inference.shape(table);
    shape = TryBroadcast(*shape, angles);
    if (!shape || angles.empty() || angles.back().Differs(input.back())) {
      Fail("input is {} and {} is {}; they must end in one size, and broadcast", ToString(input),
           inference.name(table), ToString(angles));
    }
  }
  inference.output().shape = std::move(shape);
}

void RopeShape(Inference& inference) {
  if (!inference.has_input(kPositions)) return RopeShapeByElement(inference);
  const Dims& input = inference.shape(kInput);
  const Dims& table = inference.shape(kCos);
  if (input.size() < 2 || table.size() != 2 || input.back().Differs(table[1] * 2)) {
    Fail("{} is {} and {} is {}; they must be [..., heads, 2 * n] and [positions, n]",
         inference.name(kInput), ToString(input), inference.name(kCos), ToString(table));
  }
  RequireShapeBeside(inference, kSin, table);
  const Dims tokens(input.begin(), input.end() - 2);
  if (!MayBroadcastTo(inference.shape(kPositions), tokens)) {
    Fail("{} has the tokens {}, which {} of shape {} does not fit", inference.name(kInput),
         ToString(tokens), inference.name(kPositions), ToString(inference.shape(kPositions)));
  }
  inference.output().shape = input;
}

// Rotates one row of the input, which is one head of one token.
class RowRotation {
 public:
  explicit RowRotation(const Problem& problem)
      : operands_(problem.inputs),
        output_(problem.output()),
        is_interleaved_(problem.attributes.GetBool("interleaved")),
        direction_(problem.attributes.GetBool("inverse") ? -1 : 1) {}

  // `starts` has the row's offset in the output, the input, cos and sin.
  void Run(const Arguments& arguments, const StridedLoop::Offsets& starts) const {
    const auto load = [&](size_t input, int64_t start, int64_t column) {
      const Operand& operand = operands_[input].value();
      return LoadOne<double>(operand.dtype, arguments.inputs[input],
                             start + column * operand.strides().back());
    };
    const int64_t pairs = output_.shape().back() / 2;
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const auto store = [&](int64_t column, double own, double partner) {
        const int64_t angle = operands_[kPositions] ? pair : column;
        StoreOne(output_.dtype, arguments.outputs[0], starts[0] + column * output_.strides().back(),
                 own * load(kCos, starts[2], angle) +
                     partner * direction_ * load(kSin, starts[3], angle));
      };
      const int64_t first = is_interleaved_ ? 2 * pair : pair;
      const int64_t second = first + (is_interleaved_ ? 1 : pairs);
      const double x = load(kInput, starts[1], first);
      const double y = load(kInput, starts[1], second);
      store(first, x, -y);
      store(second, y, x);
    }
  }

 private:
  std::vector<std::optional<Operand>> operands_;
  Operand output_;
  bool is_interleaved_;
  double direction_;
};

PreparedKernel PrepareRope(const Problem& problem) {
  const RowRotation rotation(problem);
  if (!problem.has_input(kPositions)) {
    return {[rotation, rows = RopeRows(problem)](const Arguments& arguments) {
      rows.ForEachElement(0, rows.count(), [&](const auto& at) { rotation.Run(arguments, at); });
    }};
  }
  const size_t head_axis = problem.output().layout.rank() - 2;
  return {[rotation, tokens = RopeTokens(problem), heads = problem.output().shape()[head_axis],
           output_step = problem.output().strides()[head_axis],
           input_step = problem.input(kInput).strides()[head_axis],
           cos_step = problem.input(kCos).strides()[0],
           sin_step = problem.input(kSin).strides()[0]](const Arguments& arguments) {
    const auto rotate = [&](int64_t output, int64_t input, int64_t position, int) {
      for (int64_t head = 0; head < heads; ++head) {
        rotation.Run(arguments, {output + head * output_step, input + head * input_step,
                                 position * cos_step, position * sin_step});
      }
    };
    tokens.ForEach(arguments.inputs[kPositions], rotate);
  }};
}

// The first and the second element of each pair.
std::pair<Expression, Expression> SplitPairs(const Expression& x, bool is_interleaved) {
  const auto elements = [&](int64_t which) {
    if (!is_interleaved)
      return x.Apply("split_part", {{"axis", -1}, {"part", which}, {"parts", 2}});
    return x.With("slice", {x.Integers({which}), x.Integers({Expression::kEnd}), x.Integers({-1}),
                            x.Integers({2})});
  };
  return {elements(0), elements(1)};
}

Expressions DecomposeRope(const Expressions& inputs, const Attributes& attributes) {
  const bool is_interleaved = attributes.GetBool("interleaved");
  const Expression input = inputs[kInput].Widened();
  Expression positions = inputs[kPositions];
  if (positions) {
    positions =
        positions.Cast(DataType::kInt64)
            .With("require_range", {(inputs[kCos].Size(0) + -1).Reshape({input.Integers({})})},
                  {{"name", "positions"}});
  }
  const auto angles = [&](const Expression& table) {
    if (!positions) return SplitPairs(table.Widened(), is_interleaved);
    const Expression rows = table.With("gather", {positions}).Cast(input.dtype()).Unsqueeze(-2);
    return std::pair(rows, rows);
  };
  const auto [x, y] = SplitPairs(input, is_interleaved);
  const auto [x_cos, y_cos] = angles(inputs[kCos]);
  const auto [x_sin, y_sin] = angles(inputs[kSin]);
  const bool is_inverse = attributes.GetBool("inverse");
  const Expression first = is_inverse ? x * x_cos + y * x_sin : x * x_cos - y * x_sin;
  const Expression second = is_inverse ? y * y_cos - x * y_sin : y * y_cos + x * y_sin;
  const Expression result = is_interleaved
                                ? first.Unsqueeze(-1)
                                      .With("concat", {second.Unsqueeze(-1)}, {{"axis", -1}})
                                      .Reshape({first.Shape(0, -1), input.Size(-1)})
                                : first.With("concat", {second}, {{"axis", -1}});
  return {result.Cast(inputs[kInput].dtype())};
}

StridedLoop TokenLoop(const Problem& problem) {
  const size_t rank = problem.output().layout.rank() - 2;
  const Layout output = problem.output().layout.Axes(0, rank);
  return StridedLoop({output, problem.input(kInput).layout.Axes(0, rank),
                      problem.input(kPositions).layout.BroadcastTo(output.shape)});
}

}  // namespace

StridedLoop RopeRows(const Problem& problem) {
  const Layout& output = problem.output().layout;
  const size_t last = output.rank() - 1;
  std::vector<Layout> starts = {output.WithoutAxis(last)};
  for (const size_t input : {kInput, kCos, kSin}) {
    starts.push_back(problem.input(input).layout.BroadcastTo(output.shape).WithoutAxis(last));
  }
  return StridedLoop(starts);
}

RopeTokens::RopeTokens(const Problem& problem)
    : tokens_(TokenLoop(problem)),
      position_type_(problem.input(kPositions).dtype),
      table_rows_(problem.input(kCos).shape()[0]),
      cost_(problem.output().layout.count() / tokens_.count()),
      threads_(problem.threads) {}

int64_t RopeTokens::Position(const void* positions, int64_t offset) const {
  const auto position = LoadOne<int64_t>(position_type_, positions, offset);
  if (position < 0 || position >= table_rows_) RefusePosition(position, table_rows_);
  return position;
}

void DefineRope(Definitions& definitions) {
  definitions.push_back({
      .name = schema::Rope::kName,
      .summary =
          "Rotates pairs of elements of input [tokens..., heads, 2 * n] by the angles of each "
          "token's position, whose cosines and sines are rows of two tables [positions, n]. Pair j "
          "is (2j, 2j + 1) if interleaved, else (j, j + n). inverse negates the sines.",
      .inputs = schema::Rope::Inputs(),
      .attributes = {{"interleaved", false}, {"inverse", false}},
      .type_rule = RopeType,
      .shape_rule = RopeShape,
      .reference = PrepareRope,
      .decomposition = DecomposeRope,
      .in_place_inputs = {kInput},
  });
}

}  // namespace infini::ops
