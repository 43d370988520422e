// Convolution as PyTorch spells it.
#include "base/arithmetic.h"
#include "ops/compositions/composition.h"

namespace infini::ops::compositions {
namespace {

// One number stands for every axis.
Ints PerAxis(Composer& call, const char* name, int64_t absent) {
  const size_t axes = std::max<size_t>(ShapeOf(call.Input("weight")).size(), 2) - 2;
  const Sizes given = call.List(name);
  if (given.size() <= 1) return Ints(axes, given.empty() ? absent : given[0]);
  if (given.size() == axes) return {given.begin(), given.end()};
  Fail(Error::Kind::kArgument, "{} is {}, but the weight has {} spatial axes", name,
       ListText(given), axes);
}

bool LacksBatch(Composer& call) {
  return ShapeOf(call.Input("input")).size() + 1 == ShapeOf(call.Input("weight")).size();
}

Expression BatchedInput(Composer& call) {
  return LacksBatch(call) ? call.Input("input").Unsqueeze(0) : call.Input("input");
}

void WriteResult(Composer& call, const Expression& result) {
  call.Write("out", LacksBatch(call) ? Picked(result, 0, 0) : result);
}

// `padding` has the attribute that gives it.
void Convolve(Composer& call, Attributes padding) {
  padding.Set({"strides", PerAxis(call, "stride", 1)});
  padding.Set({"dilations", PerAxis(call, "dilation", 1)});
  padding.Set({"groups", call.Int("groups")});
  WriteResult(call,
              BatchedInput(call).With("conv", {call.Input("weight"), call.Input("bias")}, padding));
}

void ConvolveWithNumbers(Composer& call) {
  const Ints before = PerAxis(call, "padding", 0);
  Ints pads = before;
  pads.insert(pads.end(), before.begin(), before.end());
  Convolve(call, {{"pads", pads}});
}

void ConvolveWithWord(Composer& call) {
  if (Choose(call, "padding", {"valid", "same"}) == 0) return Convolve(call, {});
  Convolve(call, {{"auto_pad", "same_upper"}});
}

void ConvolveTransposed(Composer& call) {
  const Expression input = BatchedInput(call);
  const Expression weight = call.Input("weight");
  const Ints strides = PerAxis(call, "stride", 1);
  const Ints dilations = PerAxis(call, "dilation", 1);
  const Ints pads = PerAxis(call, "padding", 0);
  Sizes sizes(PerAxis(call, "output_padding", 0));
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    const int64_t span = CheckedAdd(CheckedMultiply(SizeAt(input, axis + 2) - 1, strides[axis]),
                                    CheckedMultiply(SizeAt(weight, axis + 2) - 1, dilations[axis]));
    if (sizes[axis] < 0 || sizes[axis] >= std::max(strides[axis], dilations[axis]) ||
        pads[axis] < 0 || pads[axis] > (span + sizes[axis]) / 2) {
      Fail(Error::Kind::kArgument,
           "output_padding must be from 0 to below the stride or the dilation, and padding from 0 "
           "to what leaves a result");
    }
    sizes[axis] += span + 1 - 2 * pads[axis];
  }
  WriteResult(
      call,
      input.With("conv_transpose",
                 {weight, call.Input("bias"), call.Integers(sizes), call.Integers(Sizes(pads))},
                 {{"strides", strides}, {"dilations", dilations}, {"groups", call.Int("groups")}}));
}

}  // namespace

void DeclareConvolutions(Functions& functions) {
  Publish(
      functions, "convolution", "conv", "As in PyTorch.",
      "input, weight, bias?, ints stride?, ints padding?, ints dilation?, bool transposed=False, "
      "ints output_padding?, int groups=1, out out",
      [](Composer& call) {
        call.Flag("transposed") ? ConvolveTransposed(call) : ConvolveWithNumbers(call);
      });
  Publish(
      functions, "conv_infinilm", "conv", "As convolution, with the padding first.",
      "input, weight, bias?, ints padding?, ints stride?, ints dilation?, int groups=1, out out",
      ConvolveWithNumbers);
  for (const size_t axes : {1, 2, 3}) {
    const auto checked = [axes](void (*convolve)(Composer&)) {
      return [=](Composer& call) {
        OfRank(call.Input("weight"), "weight", axes + 2, Format("of rank {}", axes + 2));
        convolve(call);
      };
    };
    const auto with = [](std::string_view padding) {
      return Format("input, weight, bias?, ints stride?, {}, ints dilation?, int groups=1, out out",
                    padding);
    };
    Publish(functions, Format("conv{}d", axes), "conv",
            R"(As in PyTorch. padding may be "valid" or "same".)", with("ints padding?"),
            checked(ConvolveWithNumbers));
    functions.back().forms.push_back(FormOf(with("str padding"), checked(ConvolveWithWord)));
  }
}

}  // namespace infini::ops::compositions
