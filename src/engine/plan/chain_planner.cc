#include "engine/plan/chain_planner.h"

#include "base/format.h"
#include "infini/ops/schemas/convolution.h"

namespace infini::engine {
namespace {

// Of an operand that may be broadcast.
Placed BandOf(Placed whole, int64_t image, RowRange rows) {
  const size_t rank = whole.operand.layout.rank();
  const auto cut = [&](size_t from_end, int64_t begin, int64_t end) {
    if (rank < from_end || whole.operand.shape()[rank - from_end] == 1) return;
    whole = whole.Offset(begin * whole.operand.strides()[rank - from_end]);
    whole.operand.layout.shape[rank - from_end] = end - begin;
  };
  cut(4, image, image + 1);
  cut(2, rows.begin, rows.end);
  return whole;
}

}  // namespace

void ChainPlanner::Add(const TiledChain& chain) {
  const ValueId output = program_.steps[chain.steps.back().index].outputs[0];
  recent_.assign(chain.steps.size(), {});
  result_.reset();
  for (int64_t image = 0; image < shapes_.shape(output)[0]; ++image) {
    for (int64_t band = 0; band < chain.bands; ++band) {
      const RowRange rows = chain.Band(band);
      const Placed made = AddBand(chain, chain.steps.size() - 1, {image, rows});
      const Placed place = BandOf(result_.value(), image, rows);
      if (made != place) builder_.Deliver(made, place);
    }
  }
  locations_.Define(output, result_.value());
}

Placed ChainPlanner::InputOf(const Step& step, size_t index, Band band) {
  const ops::Access access = step.placement.choice.support.InputAccess(index);
  const bool is_image = step.op->is_elementwise || index == 0 || index == schema::Conv::kResidual;
  if (!is_image) return locations_.Fit(step.inputs[index], {}, access);
  return builder_.Convert(BandOf(locations_.Original(step.inputs[index]), band.image, band.rows),
                          {}, access);
}

Placed ChainPlanner::OutputOf(const TiledChain& chain, size_t position, const ops::Problem& problem,
                              Band band) {
  const Step& step = program_.steps[chain.steps[position].index];
  const ops::Access access = step.placement.choice.support.OutputAccess(0);
  if (position + 1 == chain.steps.size()) {
    if (!result_) result_ = outputs_.Place(step.outputs[0], problem, access);
    Placed place = BandOf(*result_, band.image, band.rows);
    if (place.operand.layout.Satisfies(access)) return place;
  }
  Sizes shape = shapes_.shape(step.outputs[0]);
  shape[0] = 1;
  shape[kRowAxis] = band.rows.end - band.rows.begin;
  return builder_.Temporary({DataType::kFloat32, NaturalLayout(access, problem.inputs, shape)}, {});
}

Placed ChainPlanner::AddBand(const TiledChain& chain, size_t position, Band band) {
  const ChainStep& link = chain.steps[position];
  const Step& step = program_.steps[link.index];
  const Band read{band.image, link.Reads(band.rows)};
  std::optional<Placed> previous;
  if (position > 0) previous = AddBand(chain, position - 1, read);
  builder_.Serve(&step);

  ops::Attributes attributes = step.attributes;
  ops::Ints pads;
  if (!step.op->is_elementwise) {
    pads = attributes.GetInts("pads");
    pads.resize(4);
    pads[0] = read.rows.begin - link.Reach(band.rows).begin;
    pads[2] = link.Reach(band.rows).end - read.rows.end;
    attributes.Set({"pads", pads});
  }
  const ops::KernelChoice& choice = step.placement.choice;
  ops::Problem problem{attributes, {}, {}, {}, threads_};
  Action action{{nullptr, choice.kernel->name}, {}, &step, Addresses(step.inputs.size()), {}, {}};
  problem.inputs.resize(step.inputs.size());
  for (size_t index = 0; index < step.inputs.size(); ++index) {
    if (step.inputs[index] == kOmitted) continue;
    const Placed input = index == 0 && previous
                             ? builder_.Convert(*previous, {}, choice.support.InputAccess(0))
                             : InputOf(step, index, index == 0 ? read : band);
    problem.inputs[index] = input.operand;
    action.inputs[index] = input.address;
  }
  Placed output = OutputOf(chain, position, problem, band);
  problem.outputs = {output.operand};
  action.outputs = {output.address};
  action.Describe(problem);

  Recent& recent = recent_[position];
  if (!recent.prepared || recent.pads != pads || !recent.prepared->Fits(problem)) {
    const auto prepare = [&] { return choice.kernel->prepare(problem); };
    recent = {pads, std::make_shared<PreparedStep>(PreparedStep{
                        problem.inputs, problem.outputs,
                        WithContext([&] { return Describe(step.origins); }, prepare)})};
  }
  action.work.prepared = {recent.prepared, &recent.prepared->kernel};
  builder_.Add(std::move(action));
  return output;
}

}  // namespace infini::engine
