#include "engine/passes/depth_first_tiling.h"

#include <algorithm>
#include <unordered_map>

#include "base/arithmetic.h"
#include "engine/graph/term.h"
#include "engine/passes/rules.h"
#include "infini/ops/schemas/convolution.h"

namespace infini::engine {
namespace {

constexpr size_t kImageRank = 4;
constexpr size_t kRowAxis = 2;
// A window over more channels than this, times its stride, spends its time on arithmetic.
constexpr int64_t kFewChannels = 8;
constexpr double kMaxRepeatedShare = 0.3;
constexpr int64_t kMaxTiles = 32;
constexpr size_t kMaxChainLength = 8;

struct RowRange {
  int64_t begin;
  int64_t end;
};

std::optional<Sizes> ImageShape(const Value* value) {
  std::optional<Sizes> shape = value->info.shape ? ToSizes(*value->info.shape) : std::nullopt;
  return shape && shape->size() == kImageRank ? shape : std::nullopt;
}

int64_t RowCount(const Value* image) { return ImageShape(image).value()[kRowAxis]; }

int64_t ImageBytes(const Value* image) {
  return static_cast<int64_t>(
      ops::ByteSize(ops::Layout::Dense(ImageShape(image).value()).count(), image->dtype()));
}

// A node whose rows of output each need a few rows of its first input.
struct TileStep {
  const Node* node;
  int64_t extent = 1;
  int64_t stride = 1;
  int64_t pad_begin = 0;

  // It may reach into the padding.
  RowRange Reach(RowRange output) const {
    return {output.begin * stride - pad_begin, (output.end - 1) * stride - pad_begin + extent};
  }
  RowRange Reads(RowRange output) const {
    const RowRange reach = Reach(output);
    return {std::max<int64_t>(reach.begin, 0), std::min(reach.end, RowCount(InputOf(*node)))};
  }
};

std::optional<TileStep> WindowStep(const Node& node, int64_t window_rows) {
  const auto first_of = [&](const char* name, int64_t otherwise) {
    const ops::Ints& values = node.attributes.GetInts(name);
    return values.empty() ? otherwise : values[0];
  };
  const TileStep step{&node, (window_rows - 1) * first_of("dilations", 1) + 1,
                      first_of("strides", 1), first_of("pads", 0)};
  const int64_t rows = RowCount(node.outputs[0]);
  const auto reads_some = [&](int64_t row) {
    return step.Reads({row, row + 1}).begin < step.Reads({row, row + 1}).end;
  };
  if (!node.attributes.GetString("auto_pad").empty() || !reads_some(0) || !reads_some(rows - 1))
    return std::nullopt;
  return step;
}

std::optional<TileStep> AsTileStep(const Node& node) {
  if (node.control || node.outputs.size() > 1 || node.op->has_effects ||
      node.outputs[0]->dtype() != DataType::kFloat32 || !ImageShape(node.outputs[0]) ||
      InputOf(node) == nullptr || !ImageShape(InputOf(node))) {
    return std::nullopt;
  }
  const auto has_known_shape = [](const Value* input) {
    return input == nullptr || (input->info.shape && ToSizes(*input->info.shape));
  };
  if (!std::ranges::all_of(node.inputs, has_known_shape)) return std::nullopt;
  if (node.Is("conv") && node.inputs[schema::Conv::kWeight]->constant) {
    const Sizes weight = ImageShape(node.inputs[schema::Conv::kWeight]).value();
    const std::optional<TileStep> step = WindowStep(node, weight[kRowAxis]);
    const bool is_cheap =
        step && (weight[1] / step->stride <= kFewChannels || weight[2] * weight[3] == 1);
    return is_cheap ? step : std::nullopt;
  }
  if (node.Is("max_pool") || (node.Is("average_pool") && !node.attributes.GetBool("round_up"))) {
    return WindowStep(node, node.attributes.GetInts("window")[0]);
  }
  if (node.op->is_elementwise && InputOf(node)->info.shape == node.outputs[0]->info.shape)
    return TileStep{&node};
  return std::nullopt;
}

using Chain = std::vector<TileStep>;

RowRange TileOf(const Chain& chain, int64_t tile, int64_t tiles) {
  const int64_t rows = RowCount(chain.back().node->outputs[0]);
  return {rows * tile / tiles, rows * (tile + 1) / tiles};
}

// Whether the rows that two tiles both compute stay few, at every step.
bool RepeatsLittle(const Chain& chain, int64_t tiles) {
  RowRange rows = TileOf(chain, tiles / 2, tiles);
  auto own_rows = static_cast<double>(rows.end - rows.begin);
  for (size_t index = chain.size() - 1; index > 0; --index) {
    rows = chain[index].Reach(rows);
    own_rows *= static_cast<double>(chain[index].stride);
    if (static_cast<double>(rows.end - rows.begin) > own_rows * (1 + kMaxRepeatedShare))
      return false;
  }
  return true;
}

// Below 2 if tiles do not pay. One tile of a step's input and output should fit the cache.
int64_t TileCount(const Chain& chain, int64_t cache_bytes) {
  int64_t largest = 0;
  for (size_t index = 1; index < chain.size(); ++index) {
    largest = std::max(largest, ImageBytes(InputOf(*chain[index].node)));
  }
  const int64_t wanted = CeilDivide(largest, cache_bytes / 2);
  int64_t tiles = std::min({wanted, kMaxTiles, RowCount(chain.back().node->outputs[0])});
  while (tiles > 1 && !RepeatsLittle(chain, tiles)) {
    --tiles;
  }
  return 2 * tiles >= wanted ? tiles : 0;
}

// These rows of the output of chain[index]. New nodes go before `position`.
Term BuildTile(Graph& graph, Graph::Position position, const Chain& chain, size_t index,
               RowRange rows) {
  const TileStep& step = chain[index];
  const Node& node = *step.node;
  const RowRange read = step.Reads(rows);
  std::vector<Value*> inputs = node.inputs;
  if (index > 0) inputs[0] = BuildTile(graph, position, chain, index - 1, read);
  graph.InsertBefore(position, node.origins);
  if (index == 0) inputs[0] = Term(inputs[0]).Slice(kRowAxis, read.begin, read.end);
  for (size_t other = node.Is("conv") ? size_t{schema::Conv::kResidual} : 1; other < inputs.size();
       ++other) {
    const Term input = inputs[other];
    if (input != nullptr && input.KnownSize(-2) > 1)
      inputs[other] = input.Slice(-2, rows.begin, rows.end);
  }
  ops::Attributes attributes = node.attributes;
  if (attributes.Find("pads") != nullptr) {
    ops::Ints pads = attributes.GetInts("pads");
    pads.resize(kImageRank);
    pads[0] = read.begin - step.Reach(rows).begin;
    pads[2] = step.Reach(rows).end - read.end;
    attributes.Set({"pads", pads});
  }
  return graph.Apply(node.op->name, inputs, attributes);
}

}  // namespace

void TileDepthFirst(Graph& graph, int64_t cache_bytes) {
  // By the output of their last step so far.
  std::unordered_map<const Value*, Chain> chains;
  for (const Node& node : graph.nodes()) {
    const std::optional<TileStep> step = AsTileStep(node);
    if (!step || ImageBytes(node.outputs[0]) == 0) continue;
    Chain& chain = chains[node.outputs[0]];
    const Value* input = InputOf(node);
    const auto before = chains.find(input);
    if (before != chains.end() && input->uses == 1 && ImageBytes(input) > cache_bytes &&
        before->second.size() < kMaxChainLength) {
      Chain longer = before->second;
      longer.push_back(*step);
      if (TileCount(longer, cache_bytes) > 1) {
        chains.erase(before);
        chain = std::move(longer);
        continue;
      }
    }
    chain = {*step};
  }

  for (auto node = graph.nodes().begin(); node != graph.nodes().end(); ++node) {
    Graph::Refresh(*node);
    const auto found = chains.find(node->outputs[0]);
    if (found == chains.end() || found->second.size() < 2) continue;
    const Chain& chain = found->second;
    const int64_t count = TileCount(chain, cache_bytes);
    std::vector<Term> tiles;
    tiles.reserve(count);
    for (int64_t tile = 0; tile < count; ++tile) {
      tiles.push_back(BuildTile(graph, node, chain, chain.size() - 1, TileOf(chain, tile, count)));
    }
    graph.Replace(node->outputs[0], Concat(tiles, kRowAxis));
  }
  graph.Compact();
}

}  // namespace infini::engine
