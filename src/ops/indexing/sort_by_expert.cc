// Listing the tokens of each expert in whole blocks, for a kernel that takes a block at a time.
#include <algorithm>
#include <span>

#include "base/arithmetic.h"
#include "infini/ops/schemas/serving.h"
#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

void SortByExpertShape(Inference& inference) {
  RequireRank(inference, 0, 1, "a list");
  const Attributes& attributes = inference.attributes;
  inference.outputs[0].shape = Dims{attributes.GetInt("length")};
  inference.outputs[1].shape = Dims{attributes.GetInt("blocks")};
  inference.outputs[2].shape = Dims{1};
}

PreparedKernel PrepareSortByExpert(const Problem& problem) {
  const int64_t experts = problem.attributes.GetInt("experts");
  const auto run = [experts, input = problem.input(0), outputs = problem.outputs,
                    block_size =
                        problem.attributes.GetInt("block_size")](const Arguments& arguments) {
    const int64_t count = input.shape()[0];
    const auto expert_at = [&](int64_t position) {
      return LoadOne<int64_t>(input.dtype, arguments.inputs[0], position * input.strides()[0]);
    };
    const auto fill = [&](size_t output, int64_t begin, int64_t end, int64_t value) {
      for (; begin < end; ++begin) {
        arguments.output<int32_t>(output)[begin * outputs[output].strides()[0]] =
            static_cast<int32_t>(value);
      }
    };
    // Each expert's count, and then its next place.
    const std::span places(static_cast<int64_t*>(arguments.workspace), experts);
    std::ranges::fill(places, 0);
    for (int64_t position = 0; position < count; ++position) {
      if (expert_at(position) >= 0) ++places[expert_at(position)];
    }
    int64_t blocks = 0;
    for (int64_t expert = 0; expert < experts; ++expert) {
      const int64_t own = CeilDivide(places[expert], block_size);
      places[expert] = blocks * block_size;
      fill(1, blocks, blocks + own, expert);
      blocks += own;
    }
    fill(0, 0, outputs[0].shape()[0], count);
    fill(1, blocks, outputs[1].shape()[0], -1);
    fill(2, 0, 1, blocks * block_size);
    for (int64_t position = 0; position < count; ++position) {
      if (expert_at(position) < 0) continue;
      const int64_t place = places[expert_at(position)]++;
      fill(0, place, place + 1, position);
    }
  };
  return {run, ByteSize(experts, DataType::kInt64)};
}

}  // namespace

// Its one caller checks the experts, and that the outputs have room for any of them.
void DefineSortByExpert(Definitions& definitions) {
  definitions.push_back({
      .name = schema::SortByExpert::kName,
      .summary = "The positions of each expert, in whole blocks.",
      .inputs = {{"experts"}},
      .outputs = {"positions", "block_experts", "used"},
      .attributes = {{"experts", 1}, {"block_size", 1}, {"length", 0}, {"blocks", 0}},
      .type_rule =
          [](Inference& inference) {
            RequireType(inference, 0, TypeClass::kInteger);
            for (TensorInfo& output : inference.outputs) {
              output.dtype = DataType::kInt32;
            }
          },
      .shape_rule = SortByExpertShape,
      .reference = PrepareSortByExpert,
      .is_internal = true,
  });
}

}  // namespace infini::ops
