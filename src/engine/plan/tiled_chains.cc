#include "engine/plan/tiled_chains.h"

#include <algorithm>
#include <map>
#include <span>

#include "infini/arithmetic.h"
#include "infini/ops/schemas/convolution.h"

namespace infini::engine {
namespace {

// About what the second-level cache of one core holds.
constexpr int64_t kCacheBytesPerThread = int64_t{1} << 20;
constexpr size_t kImageRank = 4;
// A window over more channels than this, times its stride, spends its time on arithmetic.
constexpr int64_t kFewChannels = 8;
constexpr double kMaxRepeatedShare = 0.3;
constexpr int64_t kMaxBands = 32;
constexpr int64_t kMaxTiles = 256;
constexpr size_t kMaxChainLength = 8;

bool HasWindow(const Step& step) {
  return step.kind == StepKind::kKernel &&
         (step.op->name == schema::Conv::kName || step.op->name == "max_pool" ||
          (step.op->name == "average_pool" && !step.attributes.GetBool("round_up")));
}

class ChainFinder {
 public:
  ChainFinder(const Program& program, const StageShapes& shapes, int threads)
      : program_(program), shapes_(shapes), cache_bytes_(kCacheBytesPerThread * threads) {}

  void Add(size_t index) {
    const std::optional<ChainStep> step = AsChainStep(index);
    if (!step) return;
    const ValueId input = program_.steps[index].inputs[0];
    TiledChain& chain = chains_[program_.steps[index].outputs[0]] = {{*step}};
    const auto before = chains_.find(input);
    if (before == chains_.end() || !program_.has_one_reader[input] ||
        before->second.steps.size() == kMaxChainLength ||
        ImageBytes(input) * shapes_.shape(input)[0] <= cache_bytes_) {
      return;
    }
    TiledChain longer = before->second;
    longer.steps.push_back(*step);
    if (!ChooseBands(longer)) return;
    chains_.erase(before);
    chain = std::move(longer);
  }

  std::vector<TiledChain> Take() {
    std::vector<TiledChain> found;
    for (auto& [value, chain] : chains_) {
      if (chain.steps.size() > 1) found.push_back(std::move(chain));
    }
    return found;
  }

 private:
  // Of one image of the batch.
  int64_t ImageBytes(ValueId value) const {
    const ops::Operand image = shapes_.DenseOperand(value);
    return static_cast<int64_t>(ops::ByteSize(image.layout.WithoutAxis(0).count(), image.dtype));
  }

  bool IsImage(ValueId value) const {
    const Dims& shape = shapes_.info(value).shape.value();
    return shape.size() == kImageRank && std::ranges::count(shape, Dim(0)) == 0;
  }

  std::optional<ChainStep> AsChainStep(size_t index) const {
    const Step& step = program_.steps[index];
    if (step.kind != StepKind::kKernel || step.outputs.size() > 1 || step.op->has_effects ||
        !(step.op->is_elementwise || HasWindow(step)) || step.inputs[0] == kOmitted ||
        !IsImage(step.inputs[0]) || !IsImage(step.outputs[0]) ||
        shapes_.info(step.outputs[0]).dtype != DataType::kFloat32) {
      return std::nullopt;
    }
    const Sizes input = shapes_.shape(step.inputs[0]);
    const Sizes output = shapes_.shape(step.outputs[0]);
    ChainStep own{index, input[kRowAxis], output[kRowAxis]};
    if (!HasWindow(step)) return input == output ? std::optional(own) : std::nullopt;

    const auto first_of = [&](const char* name, int64_t otherwise) {
      const ops::Ints& values = step.attributes.GetInts(name);
      return values.empty() ? otherwise : values[0];
    };
    own.stride = first_of("strides", 1);
    own.pad_begin = first_of("pads", 0);
    int64_t window = 0;
    if (step.op->name == schema::Conv::kName) {
      const Sizes weight = shapes_.shape(step.inputs[schema::Conv::kWeight]);
      const bool is_cheap = weight[1] / own.stride <= kFewChannels || weight[2] * weight[3] == 1;
      if (!is_cheap || !program_.constants[step.inputs[schema::Conv::kWeight]]) return std::nullopt;
      window = weight[kRowAxis];
    } else {
      window = first_of("window", 1);
    }
    own.extent = (window - 1) * first_of("dilations", 1) + 1;
    const auto reads_some = [&](int64_t row) {
      return own.Reads({row, row + 1}).begin < own.Reads({row, row + 1}).end;
    };
    if (!step.attributes.GetString("auto_pad").empty() || !reads_some(0) ||
        !reads_some(own.output_rows - 1))
      return std::nullopt;
    return own;
  }

  // Whether the rows that two bands both compute stay few, at every step.
  static bool RepeatsLittle(const TiledChain& chain) {
    RowRange rows = chain.Band(chain.bands / 2);
    auto own_rows = static_cast<double>(rows.end - rows.begin);
    for (size_t index = chain.steps.size() - 1; index > 0; --index) {
      rows = chain.steps[index].Reach(rows);
      own_rows *= static_cast<double>(chain.steps[index].stride);
      if (static_cast<double>(rows.end - rows.begin) > own_rows * (1 + kMaxRepeatedShare))
        return false;
    }
    return true;
  }

  // False if tiles do not pay. One tile of a step's input and output should fit the cache.
  bool ChooseBands(TiledChain& chain) const {
    int64_t largest = 0;
    for (size_t index = 1; index < chain.steps.size(); ++index) {
      largest = std::max(largest, ImageBytes(program_.steps[chain.steps[index].index].inputs[0]));
    }
    const int64_t wanted = CeilDivide(largest, cache_bytes_ / 2);
    chain.bands = std::min({wanted, kMaxBands, chain.steps.back().output_rows});
    while (chain.bands > 1 && !RepeatsLittle(chain)) {
      --chain.bands;
    }
    const int64_t tiles =
        chain.bands * shapes_.shape(program_.steps[chain.steps[0].index].inputs[0])[0];
    return 2 * chain.bands >= wanted && 4 * largest >= cache_bytes_ && tiles > 1 &&
           tiles <= kMaxTiles;
  }

  const Program& program_;
  const StageShapes& shapes_;
  int64_t cache_bytes_;
  std::map<ValueId, TiledChain> chains_;  // By the output of their last step so far.
};

}  // namespace

bool MayHaveChains(const Program& program, const Stage& stage) {
  const auto steps = std::span(program.steps).subspan(stage.begin, stage.end - stage.begin);
  return program.allows_tiling && std::ranges::any_of(steps, HasWindow);
}

std::vector<TiledChain> FindTiledChains(const Program& program, const Stage& stage,
                                        const StageShapes& shapes, int threads) {
  ChainFinder finder(program, shapes, threads);
  for (size_t index = stage.begin; index < stage.end; ++index) {
    finder.Add(index);
  }
  return finder.Take();
}

}  // namespace infini::engine
