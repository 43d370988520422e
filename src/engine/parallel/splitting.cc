#include "engine/parallel/splitting.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>

#include "base/format.h"
#include "engine/graph/encoded_term.h"
#include "engine/parallel/head_counts.h"
#include "engine/parallel/shares.h"
#include "engine/passes/float_weights.h"
#include "engine/passes/rules.h"

namespace infini::engine {
namespace splitting {
namespace {

using enum schema::MatMul::Input;

// Of one value, as for a joint projection of queries, keys and values. It bounds the search.
constexpr size_t kMostParts = 4;

// A constant, perhaps behind Graph::WidenedLater and transpositions of that.
bool IsWeight(const Value* value) {
  if (value->constant) return true;
  if (const Value* stored = InputOf(value, "cast"))
    return stored->constant && IsHalf(stored->dtype()) && value->dtype() == DataType::kFloat32;
  const Node* transpose = Producer(value, "transpose");
  return transpose != nullptr && SwapsTwoAxes(*transpose) && IsWeight(InputOf(*transpose));
}

bool MultipliesByWeight(const Node& node) {
  return node.Is(schema::MatMul::kName) && node.inputs[kB]->rank() == 2 &&
         IsWeight(node.inputs[kB]);
}

// What own_part takes, and join_parts joins.
Shares SharesOfMarker(const Node& marker, Value* whole, int ranks) {
  if (marker.attributes.GetInt("ranks") != ranks)
    Fail("{} is for {} ranks, but there are {}", Describe(marker.origins),
         marker.attributes.GetInt("ranks"), ranks);
  const int64_t rank = Term(whole).Rank();
  const int64_t axis = (marker.attributes.GetInt("axis") + rank) % rank;
  const int64_t size = whole->info.shape.value()[axis].number();
  Shares shares = Shares::Even(axis, size, 1, ranks);
  for (int each = 0; size < ranks && each < ranks; ++each) {
    shares.by_rank[each] = {each * size / ranks};
  }
  return shares;
}

class Splitter {
 public:
  Splitter(Graph& graph, const SplitSettings& settings) : graph_(graph), settings_(settings) {
    graph.Compact();
    for (auto node = graph.nodes().begin(); node != graph.nodes().end(); ++node) {
      order_[&*node] = positions_.size();
      positions_.push_back(node);
      if (node->Is("shape")) shape_readers_[InputOf(*node)].push_back(node);
    }
  }

  void Run() && {
    for (auto position = positions_.rbegin(); position != positions_.rend(); ++position) {
      Node& node = **position;
      if (node.is_dead) continue;
      Graph::Refresh(node);
      if (node.Is("own_part")) TakeOwnPart(*position);
      if (node.Is("join_parts")) JoinParts(*position);
      if (MultipliesByWeight(node)) TrySumOfParts(*position);
      graph_.DropUnused();
    }
    graph_.Compact();
  }

 private:
  // A node that will compute only parts of its result.
  struct Narrowed {
    std::vector<Shares> parts;
    std::vector<Needs> needs;  // For each of those.
    std::vector<Term> results;
  };

  // By the nodes' order.
  using Region = std::map<size_t, Narrowed>;

  bool IsJoinedAs(const Node& node, const Shares& shares) const {
    return node.Is("join_parts") &&
           SharesOfMarker(node, node.outputs[0], settings_.ranks) == shares;
  }

  std::vector<Graph::Position> ShapeReadersOf(const Value* value) {
    std::vector<Graph::Position> readers = shape_readers_[value];
    std::erase_if(readers, [](Graph::Position reader) { return reader->is_dead; });
    return readers;
  }

  // Later nodes come first, so all wishes for a value are known when its turn comes.
  Region RegionBehind(Value* start, const Shares& first) {
    struct Wishes {
      std::vector<Shares> parts;
      int64_t uses = 0;
    };
    std::map<size_t, Wishes, std::greater<>> wanted;
    const auto wish = [&](const Value* value, const Shares& shares) -> Wishes* {
      if (!order_.contains(value->producer) || IsWeight(value)) return nullptr;
      Wishes& wishes = wanted[order_[value->producer]];
      if (std::ranges::count(wishes.parts, shares) == 0) wishes.parts.push_back(shares);
      return &wishes;
    };
    if (Wishes* wishes = wish(start, first)) ++wishes->uses;

    Region region;
    for (const auto& [index, wishes] : wanted) {
      Node& node = *positions_[index];
      Graph::Refresh(node);
      const Value* value = node.outputs[0];
      if (wishes.parts.size() > kMostParts ||
          wishes.uses + std::ssize(ShapeReadersOf(value)) != value->uses)
        continue;
      Narrowed narrowed{wishes.parts, {}, {}};
      for (const Shares& shares : wishes.parts) {
        std::optional<Needs> needs = IsJoinedAs(node, shares) ? Needs(1) : NeedsOf(node, shares);
        if (needs) narrowed.needs.push_back(std::move(*needs));
      }
      if (narrowed.needs.size() < narrowed.parts.size()) continue;
      for (size_t input = 0; input < node.inputs.size(); ++input) {
        const auto is_partial = [&](const Needs& needs) { return needs[input].has_value(); };
        if (!std::ranges::all_of(narrowed.needs, is_partial)) continue;
        Wishes* earlier = nullptr;
        for (const Needs& needs : narrowed.needs) {
          earlier = wish(node.inputs[input], needs[input].value());
        }
        if (earlier != nullptr) ++earlier->uses;
      }
      region.emplace(index, std::move(narrowed));
    }
    return region;
  }

  // A sum of very few terms, as in a LoRA adapter, costs less than its exchange.
  bool SavesWork(const Region& region, int64_t depth, int64_t width) const {
    return std::ranges::any_of(region, [&](const auto& entry) {
      const Node& node = *positions_[entry.first];
      return (MultipliesByWeight(node) && depth * 4 >= width) || node.Is("attention") ||
             node.Is("join_parts");
    });
  }

  // Layers that share a weight share its part.
  Term PartOfWeight(Value* value, int64_t axis, const ops::Ints& indices) {
    if (const Node* transpose = Producer(value, "transpose"))
      return PartOfWeight(InputOf(*transpose), 1 - axis, indices).Transpose({1, 0});
    const ConstantTensor& whole =
        (value->constant ? value : InputOf(value, "cast"))->constant.value();
    const std::tuple key(whole.Key(), axis, indices);
    auto part = weight_parts_.find(key);
    if (part == weight_parts_.end())
      part = weight_parts_.emplace(key, whole.Selected(axis, indices)).first;
    return value->constant ? graph_.Constant(part->second) : graph_.WidenedLater(part->second);
  }

  Term PartOf(Term value, const Shares& shares, const Region& region) {
    const ops::Ints& indices = shares.by_rank[settings_.rank];
    if (IsWeight(value)) return PartOfWeight(value, shares.axis, indices);
    const auto place = order_.find(value->producer);
    if (place != order_.end() && region.contains(place->second)) {
      const Narrowed& narrowed = region.at(place->second);
      return narrowed.results[std::ranges::find(narrowed.parts, shares) - narrowed.parts.begin()];
    }
    if (!value.KnownSize(shares.axis)) {  // It may turn out to be 1.
      Sizes shape(value.Rank() - shares.axis, 1);
      shape[0] = shares.size;
      value = value.Expand({Term(graph_.Integers(shape))});
    }
    if (indices.back() - indices.front() + 1 == std::ssize(indices))
      return value.Slice(shares.axis, indices.front(), indices.back() + 1);
    return value.Gather(shares.axis, graph_.Integers(Sizes(indices)));
  }

  void Narrow(Region& region) {
    for (auto& [index, narrowed] : region) {
      Node& node = *positions_[index];
      Graph::Refresh(node);
      graph_.InsertBefore(positions_[index], node.origins);
      for (size_t part = 0; part < narrowed.parts.size(); ++part) {
        std::vector<Value*> inputs = node.inputs;
        for (size_t input = 0; input < inputs.size(); ++input) {
          const std::optional<Shares>& need = narrowed.needs[part][input];
          if (need) inputs[input] = PartOf(inputs[input], *need, region);
        }
        narrowed.results.push_back(
            node.Is("join_parts")
                ? Term(inputs[0])
                : ComputePart(graph_, node, narrowed.parts[part], settings_.rank, inputs));
      }
      for (const Graph::Position& reader : ShapeReadersOf(node.outputs[0])) {
        ReadShapeOfPart(reader, narrowed.results[0], narrowed.parts[0]);
      }
    }
  }

  void ReadShapeOfPart(Graph::Position reader, Term part, const Shares& shares) {
    graph_.InsertBefore(reader, reader->origins);
    const Term whole =
        List(graph_, {part.Shape(0, shares.axis), shares.size, part.Shape(shares.axis + 1)});
    graph_.Replace(reader->outputs[0], whole.Slice(0, reader->attributes.GetInt("start"),
                                                   reader->attributes.GetInt("end")));
  }

  // The values of the depth that must stay together. 0 if the product cannot be cut.
  int64_t UnitOf(const Node& node) const {
    const ops::Encoding* encoding = EncodingOf(node);
    const std::optional<int64_t> depth =
        node.inputs[kA]->rank() ? Term(node.inputs[kA]).KnownSize(-1) : std::nullopt;
    if (!depth || IsInt8MatMul(node) || !IsFloat(node.outputs[0]->dtype()) ||
        !node.attributes.GetString("activation").empty()) {
      return 0;
    }
    int64_t unit = settings_.will_quantize ? kQuantizedBlockSize : 1;
    if (encoding != nullptr)
      unit = std::lcm<int64_t>(encoding->group_values,
                               std::max<int64_t>(node.attributes.GetInt("block_size"), 1));
    return *depth % unit == 0 && *depth / unit >= settings_.ranks ? unit : 0;
  }

  void TrySumOfParts(Graph::Position position) {
    const Node& node = *position;
    const int64_t unit = UnitOf(node);
    if (unit == 0) return;
    const Term a = node.inputs[kA];
    const int64_t depth = a.KnownSize(-1).value();
    const Shares shares = Shares::Even(a.Rank() - 1, depth, unit, settings_.ranks);
    Region region = RegionBehind(a, shares);
    if (!SavesWork(region, depth, Term(node.outputs[0]).KnownSize(-1).value_or(0))) return;
    Narrow(region);

    Graph::Refresh(*position);
    graph_.InsertBefore(position, node.origins);
    std::vector<Value*> inputs = node.inputs;
    ops::Attributes attributes = node.attributes;
    inputs[kA] = PartOf(a, shares, region);
    if (EncodingOf(node) == nullptr) {
      inputs[kB] = PartOf(inputs[kB], shares.OnAxis(0), region);
    } else {
      attributes.Set({"k", int64_t{std::ssize(shares.by_rank[settings_.rank])}});
      for (const size_t index : {kB, kScales, kZeros}) {
        if (inputs[index] == nullptr) continue;
        const int64_t width = Term(inputs[index]).KnownSize(1).value();
        inputs[index] = PartOf(inputs[index],
                               Shares::Even(1, width, width / (depth / unit), settings_.ranks), {});
      }
    }
    // All ranks add these afterwards. A use on one rank alone would change its later choices.
    const Term bias = std::exchange(inputs[kBias], nullptr);
    const Term residual = std::exchange(inputs[kResidual], nullptr);
    const double beta = attributes.GetFloat("beta");
    attributes.Set({"beta", 1.0});
    Term sum = Term(graph_.Apply(node.op->name, inputs, attributes))
                   .Apply("all_reduce", {{"checked", false}});
    if (bias != nullptr) sum = sum + bias;
    if (residual != nullptr) sum = sum + (beta == 1 ? residual : residual * beta);
    graph_.Replace(node.outputs[0], sum);
  }

  void TakeOwnPart(Graph::Position position) {
    Value* whole = InputOf(*position);
    const Shares shares = SharesOfMarker(*position, whole, settings_.ranks);
    Region region = RegionBehind(whole, shares);
    Narrow(region);
    graph_.InsertBefore(position, position->origins);
    graph_.Replace(position->outputs[0], PartOf(whole, shares, region));
  }

  // No product has taken the parts as they are.
  void JoinParts(Graph::Position position) {
    const Shares shares = SharesOfMarker(*position, position->outputs[0], settings_.ranks);
    graph_.InsertBefore(position, position->origins);
    const Term part = InputOf(*position);
    const Term all = part.Apply("all_gather", {{"ranks", settings_.ranks}, {"checked", false}});
    graph_.Replace(position->outputs[0], all.MoveAxis(0, shares.axis)
                                             .Reshape({part.Shape(0, shares.axis), shares.size,
                                                       part.Shape(shares.axis + 1)}));
  }

  Graph& graph_;
  SplitSettings settings_;
  // Of the nodes that were there at the start.
  std::vector<Graph::Position> positions_;
  std::unordered_map<const Node*, size_t> order_;
  std::unordered_map<const Value*, std::vector<Graph::Position>> shape_readers_;
  std::map<std::tuple<std::string, int64_t, ops::Ints>, ConstantTensor> weight_parts_;
};

}  // namespace
}  // namespace splitting

void SplitOverRanks(Graph& graph, const SplitSettings& settings) {
  ForEachGraph(graph, [&](Graph& each) {
    // Each rank would draw other numbers, and the parts would not belong together.
    const auto is_random = [](const Node& node) { return node.control == ControlFlow::kNextKey; };
    if (std::ranges::any_of(each.nodes(), is_random))
      Fail(Error::Kind::kNotSupported, "it draws random numbers, so it cannot be split over ranks");
    StateHeads(each);
    splitting::Splitter(each, settings).Run();
  });
}

}  // namespace infini::engine
