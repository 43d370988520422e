#include "engine/passes/weights.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "engine/bridge/exact_halves.h"
#include "engine/bridge/host_values.h"
#include "engine/graph/term.h"
#include "engine/passes/rules.h"

namespace infini::engine {
namespace {

constexpr DataType kWide = DataType::kFloat32;
constexpr int64_t kQuantizedBlockSize = 32;

struct Use {
  Graph* graph;
  Graph::Position node;

  bool is_product() const { return node->Is("matmul"); }
  void InsertHere() const {
    Graph::Refresh(*node);
    graph->InsertBefore(node, node->origins);
  }
  void ReplaceBy(Value* value) const {
    graph->Replace(node->outputs[0], value);
    graph->DropUnused();
  }
};

// A matrix with a row for each column of a product, or for each index of a look-up.
struct Weight {
  Array rows;
  std::vector<Use> uses;

  bool has_products() const { return std::ranges::any_of(uses, &Use::is_product); }
  bool has_look_ups() const { return !std::ranges::all_of(uses, &Use::is_product); }
};

// The inputs from 1 on, and the attributes, of the narrow operators.
struct NarrowForm {
  std::vector<Array> inputs;
  ops::Attributes attributes = {};
};

Array Transposed(const Array& matrix) {
  return EvaluateOnHost(ops::FindOperator("transpose"), {}, {&matrix}, 1)[0];
}

// A constant matrix, also behind Graph::WidenedLater and a transposition of that.
std::optional<Array> StoredMatrix(const Value* value) {
  if (value->rank() != 2) return std::nullopt;
  if (value->constant) return value->constant;
  const Node* transpose = Producer(value, "transpose");
  if (transpose != nullptr && transpose->attributes.GetInts("permutation") != ops::Ints{1, 0})
    return std::nullopt;
  const Node* cast = Producer(transpose != nullptr ? transpose->inputs[0] : value, "cast");
  if (cast == nullptr || value->dtype() != kWide) return std::nullopt;
  const std::optional<Array>& halves = cast->inputs[0]->constant;
  if (!halves || !IsHalf(halves->view.dtype())) return std::nullopt;
  return transpose != nullptr ? Transposed(*halves) : halves;
}

bool HaveEqualBits(const Array& a, const Array& b) {
  if (a.view.dtype() != b.view.dtype() || a.view.shape() != b.view.shape()) return false;
  constexpr int64_t kBand = 128;
  for (int64_t top = 0; top < static_cast<int64_t>(a.view.size(0)); top += kBand) {
    const Array begin = IntegerArray(DataType::kInt64, {1}, {top});
    const Array end = IntegerArray(DataType::kInt64, {1}, {top + kBand});
    const auto band_of = [&](const Array& matrix) {
      const Array band =
          EvaluateOnHost(ops::FindOperator("slice"), {}, {&matrix, &begin, &end}, 1)[0];
      return Array::CopyOf(band.view).storage;
    };
    const rt::Buffer own = band_of(a);
    if (std::memcmp(own.data(), band_of(b).data(), own.size()) != 0) return false;
  }
  return true;
}

class Narrower {
 public:
  Narrower(const WeightSettings& settings, const KernelCheck& has_own_kernel, int threads)
      : settings_(settings), threads_(threads) {
    Graph trial(1);
    Value* matrix = trial.AddInput({ops::TensorInfo::Of(kWide, {1, 1})});
    has_kernel_ = has_own_kernel(*trial.Apply("narrow_matmul", {matrix, matrix})->producer);
  }

  void Collect(Graph& graph) {
    for (auto node = graph.nodes().begin(); node != graph.nodes().end(); ++node) {
      if (node->Is("narrow_matmul") || node->Is("narrow_gather")) coded_.push_back({&graph, node});
      const std::optional<Array> rows = RowsOf(*node);
      if (!rows || static_cast<int64_t>(rows->view.numel()) < kMinNarrowElements) continue;
      const auto [entry, is_new] = positions_.try_emplace(AddressOf(*rows), weights_.size());
      if (is_new) weights_.push_back({*rows, {}});
      weights_[entry->second].uses.push_back({&graph, node});
    }
  }

  // One weight at a time, so that the wide ones are freed on the way.
  void Rewrite() && {
    if (settings_.narrows_floats) NarrowScales();
    JoinTiedWeights();
    for (Weight& weight : weights_) {
      if (!weight.uses.empty()) Rewrite(std::move(weight));
    }
  }

 private:
  std::optional<Array> RowsOf(const Node& node) const {
    const DataType dtype = node.outputs[0]->dtype();
    if (dtype != kWide && !(IsHalf(dtype) && (settings_.widens_halves || settings_.bits != 0)))
      return std::nullopt;
    if (node.Is("gather")) {
      const int64_t axis = node.attributes.GetInt("axis");
      return axis == 0 || axis == -2 ? StoredMatrix(node.inputs[0]) : std::nullopt;
    }
    if (!node.Is("matmul") || node.attributes.GetFloat("alpha") != 1 ||
        node.attributes.GetFloat("beta") != 1) {
      return std::nullopt;
    }
    const std::optional<Array> matrix = StoredMatrix(node.inputs[1]);
    return matrix ? std::optional(Transposed(*matrix)) : std::nullopt;
  }

  // Those of weights that come quantised.
  void NarrowScales() {
    std::map<std::string, std::pair<Array, Array>> narrowed;  // The wide one keeps its address.
    for (const Use& use : coded_) {
      if (use.node->inputs[2] == nullptr) continue;
      const std::optional<Array>& scales = use.node->inputs[2]->constant;
      if (!scales) continue;
      auto found = narrowed.find(AddressOf(*scales));
      if (found == narrowed.end())
        found = narrowed.try_emplace(AddressOf(*scales), *scales, Narrowest(*scales)).first;
      use.InsertHere();
      use.ReplaceBy(WithInput(*use.graph, *use.node, 2, use.graph->Constant(found->second.second)));
    }
  }

  // Exporters write an embedding a second time, transposed, for the last product.
  void JoinTiedWeights() {
    for (Weight& table : weights_) {
      if (!table.has_look_ups()) continue;
      table.uses[0].graph->CheckInterrupt();
      table.rows = Narrowest(table.rows);
      for (Weight& other : weights_) {
        if (other.uses.empty() || other.has_look_ups() ||
            other.rows.view.shape() != table.rows.view.shape() ||
            !HaveEqualBits(table.rows, Narrowest(other.rows))) {
          continue;
        }
        std::ranges::copy(std::exchange(other.uses, {}), std::back_inserter(table.uses));
        other.rows = table.rows;
      }
    }
  }

  NarrowForm Quantized(const Array& rows, int bits) const {
    NarrowForm form{
        EvaluateOnHost(ops::FindOperator("quantize_blocks"), {{"bits", bits}}, {&rows}, threads_),
        {{"bits", bits},
         {"block_size", kQuantizedBlockSize},
         {"depth", static_cast<int64_t>(rows.view.size(1))}}};
    if (bits == 8) form.inputs.pop_back();
    return form;
  }

  // Empty if the ordinary operators serve it as well.
  std::optional<NarrowForm> FormFor(const Weight& weight) const {
    if (!weight.has_products()) return std::nullopt;
    // An error in a tied embedding counts twice, and the second time right at the logits.
    if (settings_.bits != 0)
      return Quantized(weight.rows, weight.has_look_ups() ? 8 : settings_.bits);
    const bool gains = IsHalf(weight.rows.view.dtype()) || weight.has_look_ups();
    if (!settings_.narrows_floats || !has_kernel_ || !gains) return std::nullopt;
    return NarrowForm{{weight.rows}};
  }

  static Term NarrowUse(const Use& use, const NarrowForm& form) {
    const Node& node = *use.node;
    const auto wide = [](Term x) { return x != nullptr ? x.Cast(kWide) : x; };
    std::vector<Value*> inputs = {use.is_product() ? wide(node.inputs[0]) : Term(node.inputs[1])};
    for (const Array& array : form.inputs) {
      inputs.push_back(use.graph->Constant(array));
    }
    if (!use.is_product()) return use.graph->Apply("narrow_gather", inputs, form.attributes);

    inputs.resize(4);
    inputs.insert(inputs.end(), {wide(node.inputs[2]), wide(node.inputs[3])});
    ops::Attributes attributes = form.attributes;
    for (const char* name : {"activation", "activation_parameters"}) {
      attributes.Set(*node.attributes.Find(name));
    }
    return use.graph->Apply("narrow_matmul", inputs, attributes);
  }

  void Rewrite(Weight weight) const {
    if (settings_.narrows_floats && settings_.bits == 0 && has_kernel_)
      weight.rows = Narrowest(weight.rows);
    const std::optional<NarrowForm> form = FormFor(weight);
    std::optional<Array> widened;  // Shared by the products that stay ordinary.
    for (const Use& use : weight.uses) {
      use.InsertHere();
      const Node& node = *use.node;
      const DataType dtype = node.outputs[0]->dtype();
      if (form) {
        use.ReplaceBy(NarrowUse(use, *form).Cast(dtype));
      } else if (!use.is_product() && settings_.narrows_floats) {
        use.ReplaceBy(Term(use.graph->Constant(weight.rows)).Gather(0, node.inputs[1]).Cast(dtype));
      } else if (use.is_product() && !node.inputs[1]->constant) {
        if (!widened) widened = ConvertArray(Transposed(weight.rows).view, dtype);
        use.ReplaceBy(WithInput(*use.graph, node, 1, use.graph->Constant(*widened)));
      }
    }
  }

  WeightSettings settings_;
  int threads_;
  bool has_kernel_;
  std::vector<Weight> weights_;
  std::map<std::string, size_t> positions_;  // In weights_.
  std::vector<Use> coded_;
};

// Folds what the importer left to be widened for any other use.
void FoldLeftovers(Graph& graph) {
  graph.Compact();
  for (auto node = graph.nodes().begin(); node != graph.nodes().end(); ++node) {
    Graph::Refresh(*node);
    const auto is_constant = [](const Value* input) { return input == nullptr || input->constant; };
    if (node->control || node->outputs.size() > 1 || node->op->has_effects ||
        !std::ranges::all_of(node->inputs, is_constant))
      continue;
    graph.InsertBefore(node, node->origins);
    graph.Replace(node->outputs[0], graph.Apply(node->op->name, node->inputs, node->attributes));
  }
  graph.Compact();
}

}  // namespace

void StoreWeightsNarrow(Graph& graph, const WeightSettings& settings,
                        const KernelCheck& has_own_kernel) {
  if (settings.narrows_floats || settings.bits != 0) {
    Narrower narrower(settings, has_own_kernel, graph.threads());
    ForEachGraph(graph, [&](Graph& each) { narrower.Collect(each); });
    std::move(narrower).Rewrite();
  }
  ForEachGraph(graph, FoldLeftovers);
}

}  // namespace infini::engine
