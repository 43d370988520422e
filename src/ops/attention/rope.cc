// Rotary position embedding.
#include "ops/attention/rope.h"

#include <array>

#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

using enum schema::Rope::Input;

void RopeType(Inference& inference) {
  RequireType(inference, kInput, TypeClass::kFloat);
  RequireType(inference, kPositions, TypeClass::kInteger);
  RequireType(inference, kCos, TypeClass::kFloat);
  RequireSameType(inference, kCos, kSin);
  inference.output().dtype = inference.dtype(kInput);
}

void RopeShape(Inference& inference) {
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

PreparedKernel PrepareRope(const Problem& problem) {
  const auto last_two = [](const Layout& layout) {
    return layout.Axes(layout.rank() - 2, layout.rank());
  };
  return {[tokens = RopeTokens(problem), from = last_two(problem.input(kInput).layout),
           to = last_two(problem.output().layout), operands = problem.inputs,
           dtype = problem.output().dtype, interleaved = problem.attributes.GetBool("interleaved"),
           direction = problem.attributes.GetBool("inverse") ? -1 : 1](const Arguments& arguments) {
    const int64_t pairs = from.shape[1] / 2;
    const auto rotate = [&](int64_t output, int64_t input, int64_t position, int) {
      const auto entry = [&](schema::Rope::Input table, int64_t pair) {
        const Operand& operand = operands[table].value();
        return LoadOne<double>(operand.dtype, arguments.inputs[table],
                               operand.layout.OffsetOf(position * pairs + pair));
      };
      for (int64_t index = 0; index < from.shape[0] * pairs; ++index) {
        const int64_t pair = index % pairs;
        const int64_t first = interleaved ? 2 * index : 2 * index - pair;
        const int64_t second = first + (interleaved ? 1 : pairs);
        const auto x = LoadOne<double>(dtype, arguments.inputs[0], input + from.OffsetOf(first));
        const auto y = LoadOne<double>(dtype, arguments.inputs[0], input + from.OffsetOf(second));
        const double cos = entry(kCos, pair);
        const double sin = entry(kSin, pair) * direction;
        StoreOne(dtype, arguments.outputs[0], output + to.OffsetOf(first), x * cos - y * sin);
        StoreOne(dtype, arguments.outputs[0], output + to.OffsetOf(second), y * cos + x * sin);
      }
    };
    tokens.ForEach(arguments.inputs[kPositions], rotate);
  }};
}

void BroadcastRopeShape(Inference& inference) {
  const Dims& input = inference.shape(0);
  if (input.empty() || (input.back().is_number() && input.back().number() % 2 != 0))
    Fail("input must end in an even size, but is {}", ToString(input));
  for (const size_t table : {1, 2}) {
    if (inference.shape(table).empty() || inference.shape(table).back().Differs(input.back())) {
      Fail("input is {} and {} is {}; they must end in one size", ToString(input),
           inference.name(table), ToString(inference.shape(table)));
    }
  }
  BroadcastShape(inference);
}

PreparedKernel PrepareBroadcastRope(const Problem& problem) {
  const Operand& output = problem.output();
  const auto repeated = [&](size_t input) {
    return problem.input(input).layout.BroadcastTo(output.shape());
  };
  return {[layouts = std::array{repeated(0), repeated(1), repeated(2)},
           output](const Arguments& arguments) {
    const auto element = [&](size_t input, int64_t index) {
      return LoadOne<double>(output.dtype, arguments.inputs[input], layouts[input].OffsetOf(index));
    };
    const int64_t half = output.shape().back() / 2;
    for (int64_t index = 0; index < output.layout.count(); ++index) {
      const double partner =
          index / half % 2 == 0 ? -element(0, index + half) : element(0, index - half);
      StoreOne(output.dtype, arguments.outputs[0], output.layout.OffsetOf(index),
               element(0, index) * element(1, index) + partner * element(2, index));
    }
  }};
}

StridedLoop TokenLoop(const Problem& problem) {
  const size_t rank = problem.output().layout.rank() - 2;
  const Layout output = problem.output().layout.Axes(0, rank);
  return StridedLoop({output, problem.input(kInput).layout.Axes(0, rank),
                      problem.input(kPositions).layout.BroadcastTo(output.shape)});
}

}  // namespace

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
      .name = "rope",
      .summary =
          "Rotates pairs of elements of input [tokens..., heads, 2 * n] by the angles of each "
          "token's position, whose cosines and sines are rows of two tables [positions, n]. Pair j "
          "is (2j, 2j + 1) if interleaved, else (j, j + n). inverse negates the sines.",
      .inputs = {{"input"}, {"positions"}, {"cos"}, {"sin"}},
      .attributes = {{"interleaved", false}, {"inverse", false}},
      .type_rule = RopeType,
      .shape_rule = RopeShape,
      .reference = PrepareRope,
      .in_place_inputs = {kInput},
  });
  definitions.push_back({
      .name = "broadcast_rope",
      .summary = "input * cos + concat(-second half, first half) * sin along the last axis, with "
                 "broadcasting along the others.",
      .inputs = {{"input"}, {"cos"}, {"sin"}},
      .type_rule = UniformType(TypeClass::kFloat),
      .shape_rule = BroadcastRopeShape,
      .reference = PrepareBroadcastRope,
      .is_internal = true,
  });
}

}  // namespace infini::ops
