// Functions that move, pick or merge elements.
#include "ops/compositions/composition.h"

namespace infini::ops::compositions {
namespace {

void Differences(Composer& call) {
  const Expression input = call.Input("input");
  const int64_t axis = AxisOf(input, call.Int("dim"));
  const int64_t rounds = std::min(call.IntAtLeast("n", 0), SizeAt(input, axis));
  Expression x = input.Widened();
  for (int64_t round = 0; round < rounds; ++round) {
    x = Sliced(x, axis, 1, Expression::kEnd) - Sliced(x, axis, 0, -1);
  }
  call.Write("out", x, input.dtype());
}

// `pad` has the two sides of the last axis first.
void PadFromLastAxis(Composer& call) {
  const Expression x = call.Input("input");
  const Sizes given = call.List("pad");
  const size_t rank = ShapeOf(x).size();
  if (given.size() % 2 != 0 || given.size() > 2 * rank) {
    Fail(Error::Kind::kArgument, "pad is {}, but needs two sizes for each of up to {} axes",
         ListText(given), rank);
  }
  Sizes pads(2 * rank, 0);
  for (size_t index = 0; index < given.size(); ++index) {
    pads[index % 2 * rank + rank - 1 - index / 2] = given[index];
  }
  constexpr std::array kModes = {"constant", "reflect", "edge", "wrap"};
  const size_t mode = Choose(call, "mode", {"constant", "reflect", "replicate", "circular"});
  call.Write("out", x.With("pad", {x.Integers(pads), x.Like(call.Float("value"))},
                           {{"mode", kModes.at(mode)}}));
}

void ScatterAlongAxis(Composer& call) {
  const Expression x = call.Input("input");
  const int64_t axis = call.Int("axis");
  const Expression indices = InRange(call.Indices("indices"), "indices", SizeAt(x, axis) - 1);
  // As in PyTorch, there may be more updates than indices.
  Expression updates = call.Input("updates");
  for (int64_t cut = 0; cut < std::min(indices.rank(), updates.rank()); ++cut) {
    updates = Sliced(updates, cut, 0, SizeAt(indices, cut));
  }
  call.Write("out", x.With("scatter_elements", {indices, updates},
                           {{"axis", axis}, {"reduction", call.String("reduction")}}));
}

// Merges slice i of `source` along the axis into slice index[i] of `input`.
Expression MergeSlices(Composer& call, const Expression& input, const Expression& source,
                       const char* reduction) {
  const int64_t axis = call.Int("dim");
  const Expression index =
      InRange(OfRank(call.Indices("index"), "index", 1, "[n]"), "index", SizeAt(input, axis) - 1);
  const Expression merged = Swapped(input, 0, axis)
                                .With("scatter_nd", {index.Unsqueeze(1), Swapped(source, 0, axis)},
                                      {{"reduction", reduction}});
  return Swapped(merged, 0, axis);
}

void IndexAdd(Composer& call) {
  const Expression input = call.Input("input");
  const Expression source = call.Input("source").Widened();
  const Expression scaled =
      source.Like(0).With("add_scaled", {source}, {{"alpha", call.Float("alpha")}});
  call.Write("out", MergeSlices(call, input.Widened(), scaled, "add"), input.dtype());
}

// A vector or a number counts as one row.
void BlockDiagonal(Composer& call) {
  Expressions blocks = call.Inputs("inputs");
  if (blocks.empty()) Fail(Error::Kind::kArgument, "inputs is empty");
  int64_t width = 0;
  for (Expression& block : blocks) {
    block = OfRank(ShapeOf(block).size() < 2 ? Reshaped(block, {1, CountOf(block)}) : block,
                   "each input", 2, "a matrix");
    width += SizeAt(block, 1);
  }
  int64_t before = 0;
  for (Expression& block : blocks) {
    const int64_t own = SizeAt(block, 1);
    const auto zeros = [&](int64_t count) {
      return Expanded(block.Like(0), {SizeAt(block, 0), count});
    };
    block = Joined({zeros(before), block, zeros(width - before - own)}, 1);
    before += own;
  }
  call.Write("out", Joined(blocks, 0));
}

void MaskedSelect(Composer& call) {
  const Expression input = call.Input("input");
  const Expression mask =
      Shaped(OfType(call, "mask", DataType::kBool), "mask", ShapeOf(input), "like input");
  const Expression places =
      Reshaped(mask, {-1}).With("nonzero", {call.Integers({call.Int("count")})});
  call.Write("out", Gathered(Reshaped(input, {-1}), Picked(places, 0, 0), 0));
}

}  // namespace

void DeclareRearrangements(Functions& functions) {
  Declare(functions, "block_diag", "tensors inputs, out out", BlockDiagonal);
  Declare(functions, "masked_select", "input, mask, int count=0, out out", MaskedSelect);
  Declare(functions, "flipud", "input, out out",
          [](Composer& call) { call.Write("out", Flipped(call.Input("input"), 0)); });
  Declare(functions, "broadcast_to", "input, out out", [](Composer& call) {
    call.Write("out", Expanded(call.Input("input"), call.Output("out").shape()));
  });
  Declare(functions, "take", "input, indices, out out", [](Composer& call) {
    call.Write("out", Gathered(Reshaped(call.Input("input"), {-1}), call.Indices("indices"), 0));
  });
  Declare(functions, "diff", "input, int dim, int n, out out", Differences);
  Declare(functions, "pad", "input, ints pad?, str mode=\"constant\", float value, out out",
          PadFromLastAxis);
  Declare(functions, "scatter", "input, indices, updates, int axis, str reduction, out out",
          ScatterAlongAxis);
  Declare(functions, "index_copy", "input, int dim, index, source, out out", [](Composer& call) {
    call.Write("out", MergeSlices(call, call.Input("input"), call.Input("source"), "none"));
  });
  Declare(functions, "index_add", "input, int dim, index, source, float alpha, out out", IndexAdd);
}

}  // namespace infini::ops::compositions
