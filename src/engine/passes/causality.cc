#include "engine/passes/causality.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "engine/passes/rules.h"
#include "infini/ops/schemas/convolution.h"
#include "infini/ops/schemas/shape.h"

namespace infini::engine {
namespace {

constexpr size_t kFirstSpatialAxis = 2;
constexpr int64_t kAnyDelay = int64_t{1} << 40;

// By axis: how many positions have been put in front, beyond what windows have used up since.
using Delays = std::vector<int64_t>;

size_t FromStart(int64_t axis, size_t rank) { return axis < 0 ? axis + rank : axis; }

int64_t Setting(const Node& node, std::string_view name, size_t index, int64_t otherwise) {
  const ops::Ints& values = node.attributes.GetInts(name);
  return index < values.size() ? values[index] : otherwise;
}

std::optional<Sizes> NumbersOf(const Value* list) {
  return list->info.values ? ops::ToSizes(*list->info.values) : std::nullopt;
}

// The spatial sizes of a convolution's or a pool's window. Empty for any other node.
Sizes WindowOf(const Node& node) {
  if (node.attributes.Find("auto_pad") == nullptr) return {};
  if (node.attributes.Find("window") != nullptr) {
    const ops::Ints& window = node.attributes.GetInts("window");
    return {window.begin(), window.end()};
  }
  const Dims weight = node.inputs[schema::Conv::kWeight]->info.shape.value_or(Dims{});
  const Sizes sizes = ops::ToSizes(weight).value_or(Sizes{});
  return sizes.size() > kFirstSpatialAxis ? Sizes(sizes.begin() + kFirstSpatialAxis, sizes.end())
                                          : Sizes{};
}

// How far the node's own padding moves its windows toward earlier positions: 0 if they are
// centred, and less with no padding.
int64_t OwnDelay(const Node& node, size_t spatial_axis, int64_t window) {
  const int64_t reach = (window - 1) * Setting(node, "dilations", spatial_axis, 1);
  const std::string& auto_pad = node.attributes.GetString("auto_pad");
  if (!auto_pad.empty()) return auto_pad == "same_lower" ? reach % 2 : 0;
  return Setting(node, "pads", spatial_axis, 0) - reach / 2;
}

// Whether the output's axis `to` may be the input's axis `from`.
bool IsSameAxis(const Node& node, const Dims& input, size_t from, const Dims& output, size_t to) {
  if (node.Is("transpose")) {
    const auto reversed = static_cast<int64_t>(output.size() - 1 - to);
    return from == FromStart(Setting(node, "permutation", to, reversed), input.size());
  }
  if (input.size() == output.size() && !node.Is(schema::Reshape::kName)) return from == to;
  return input[from] == output[to];
}

class DelayTracker {
 public:
  // Nothing is known of what a body gets.
  explicit DelayTracker(const Graph& graph) : has_lost_track_(graph.depth() > 0) {}

  // For each node in order.
  void Visit(const Node& node) {
    for (const Value* output : node.outputs) {
      if (!IsFloat(output->dtype()) && SizeOf(output->dtype()) > 1) continue;  // Such as sizes.
      if (node.op == nullptr || !output->info.shape) {
        has_lost_track_ = true;
        continue;
      }
      Delays delays = Inherited(node, *output->info.shape);
      if (node.Is(schema::Pad::kName)) AddPads(node, delays);
      AddInsertions(node, *output->info.shape, delays);
      ApplyWindow(node, delays);
      if (std::ranges::any_of(delays, [](int64_t delay) { return delay > 0; }))
        delays_[output] = std::move(delays);
    }
  }

  // For a convolution that has just been visited.
  bool MayBeDelayed(const Node& conv) const {
    if (delays_.contains(conv.outputs[0])) return true;
    const Sizes window = WindowOf(conv);
    size_t unpadded = 0;
    for (size_t axis = 0; axis < window.size(); ++axis) {
      if (OwnDelay(conv, axis, window[axis]) < 0) ++unpadded;
    }
    // With some axes padded and others not, the caller may supply the earlier positions.
    return unpadded > 0 && (has_lost_track_ || unpadded < window.size());
  }

 private:
  Delays Inherited(const Node& node, const Dims& output) const {
    Delays delays(output.size());
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const auto found = delays_.find(node.inputs[index]);
      if (found == delays_.end() || node.op->ParameterAt(index).role != ops::Role::kData) continue;
      const Dims& input = found->first->info.shape.value();
      for (size_t from = 0; from < input.size(); ++from) {
        for (size_t to = 0; to < output.size(); ++to) {
          if (IsSameAxis(node, input, from, output, to))
            delays[to] = std::max(delays[to], found->second[from]);
        }
      }
    }
    return delays;
  }

  void AddPads(const Node& pad, Delays& delays) {
    const std::optional<Dims>& pads = pad.inputs[schema::Pad::kPads]->info.values;
    const Value* listed = pad.inputs[schema::Pad::kAxes];
    const std::optional<Sizes> axes = listed != nullptr ? NumbersOf(listed) : std::nullopt;
    if (!pads || (listed != nullptr && !axes)) {
      has_lost_track_ = true;
      return;
    }
    for (size_t index = 0; index < pads->size() / 2; ++index) {
      const Dim& before = (*pads)[index];
      if (!before.is_number()) {
        has_lost_track_ = true;
      } else if (before.number() > 0) {
        int64_t& delay = delays.at(axes ? FromStart((*axes)[index], delays.size()) : index);
        delay += std::min(before.number(), kAnyDelay);
      }
    }
  }

  // Joining, gathering and scattering may put anything in front, along an axis that they resize.
  static void AddInsertions(const Node& node, const Dims& output, Delays& delays) {
    const ops::Definition& op = *node.op;
    if (!op.joins_inputs && !op.extends_first_input && !op.selects_elements &&
        !op.name.starts_with("scatter")) {
      return;
    }
    for (const Value* input : node.inputs) {
      if (input == nullptr || input->constant || input->dtype() != node.outputs[0]->dtype() ||
          input->rank() != std::ssize(output)) {
        continue;
      }
      for (size_t axis = 0; axis < output.size(); ++axis) {
        // Other axes of a join are equal, even where their symbols do not show it.
        if (op.joins_inputs && axis != FromStart(node.attributes.GetInt("axis"), output.size()))
          continue;
        if (!(input->info.shape.value()[axis] == output[axis])) delays[axis] = kAnyDelay;
      }
    }
  }

  static void ApplyWindow(const Node& node, Delays& delays) {
    const Sizes window = WindowOf(node);
    if (window.empty() || delays.size() != kFirstSpatialAxis + window.size()) return;
    std::fill_n(delays.begin(), kFirstSpatialAxis, 0);
    for (size_t axis = 0; axis < window.size(); ++axis) {
      int64_t& delay = delays[kFirstSpatialAxis + axis];
      delay = std::clamp<int64_t>(delay + OwnDelay(node, axis, window[axis]), 0, kAnyDelay) /
              Setting(node, "strides", axis, 1);
    }
  }

  std::unordered_map<const Value*, Delays> delays_;  // Those that have any.
  // Some earlier value's delays are not known, so only a convolution that pads itself is centred.
  bool has_lost_track_;
};

// Whether it may drop as few positions of an image as a small window looks ahead.
bool TrimsImage(const Node& node) {
  if (node.Is(schema::Pad::kName)) {
    const Sizes pads = NumbersOf(node.inputs[schema::Pad::kPads]).value_or(Sizes{});
    return std::ranges::any_of(pads, [](int64_t pad) { return pad < 0; });
  }
  if (!node.Is(schema::Slice::kName) || InputOf(node)->rank() != 4 || !node.outputs[0]->rank())
    return false;
  constexpr int64_t kLongestTrim = 2;
  for (size_t axis = kFirstSpatialAxis; axis < 4; ++axis) {
    const Dim cut =
        InputOf(node)->info.shape.value()[axis] - node.outputs[0]->info.shape.value()[axis];
    if (!cut.is_number() || (cut.number() > 0 && cut.number() <= kLongestTrim)) return true;
  }
  return false;
}

// The images that are trimmed, at once or after nodes that keep their positions in order.
std::unordered_set<const Value*> TrimmedImages(Graph& graph) {
  std::unordered_set<const Value*> trimmed;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (node.op == nullptr) continue;
    const bool passes_on =
        node.op->is_elementwise || node.op->joins_inputs || node.Is(schema::Pad::kName);
    if (TrimsImage(node) || (passes_on && trimmed.contains(node.outputs[0])))
      trimmed.insert(node.inputs.begin(), node.inputs.end());
  }
  return trimmed;
}

}  // namespace

std::unordered_set<const Node*> FindCausalConvs(Graph& graph) {
  const std::unordered_set<const Value*> trimmed = TrimmedImages(graph);
  DelayTracker tracker(graph);
  std::unordered_set<const Node*> causal;
  for (const Node& node : graph.nodes()) {
    tracker.Visit(node);
    if (node.Is(schema::Conv::kName) &&
        (tracker.MayBeDelayed(node) || trimmed.contains(node.outputs[0]))) {
      causal.insert(&node);
    }
  }
  return causal;
}

}  // namespace infini::engine
