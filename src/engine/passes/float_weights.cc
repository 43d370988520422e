#include "engine/passes/float_weights.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "engine/bridge/host_values.h"
#include "engine/graph/encoded_term.h"
#include "engine/passes/exact_16_bits.h"
#include "engine/passes/rules.h"
#include "infini/ops/schemas/indexing.h"

namespace infini::engine {
namespace {

constexpr DataType kWide = DataType::kFloat32;

struct Use {
  Graph* graph;
  Graph::Position node;

  bool is_matmul() const { return node->Is(schema::MatMul::kName); }
  void InsertHere() const {
    Graph::Refresh(*node);
    graph->InsertBefore(node, node->origins);
  }
  void ReplaceBy(Value* value) const {
    graph->Replace(node->outputs[0], value);
    graph->DropUnused();
  }
};

// A matrix with a row for each column of a matmul, or for each index of a look-up.
struct Weight {
  ConstantTensor rows;
  std::vector<Use> uses;
  int bits;  // To quantise it to, or 0 to keep its values.

  bool has_matmuls() const { return std::ranges::any_of(uses, &Use::is_matmul); }
  bool has_look_ups() const { return !std::ranges::all_of(uses, &Use::is_matmul); }
};

// The parts of an EncodedTerm, which belong to no graph yet.
struct EncodedConstant {
  std::string_view encoding;
  int64_t k;
  ConstantTensor values;
  std::optional<ConstantTensor> scales = {};
  std::optional<ConstantTensor> zeros = {};

  EncodedTerm In(Graph& graph) const {
    const auto term = [&](const std::optional<ConstantTensor>& part) {
      return Term(part ? graph.Constant(*part) : nullptr);
    };
    return {encoding, k, term(values), term(scales), term(zeros), scales ? kQuantizedBlockSize : 0};
  }
};

// A constant matrix, also behind Graph::WidenedLater and a transposition of that.
std::optional<ConstantTensor> StoredMatrix(const Value* value) {
  if (value->rank() != 2) return std::nullopt;
  if (value->constant) return value->constant;
  const Node* transpose = Producer(value, "transpose");
  if (transpose != nullptr && !SwapsTwoAxes(*transpose)) return std::nullopt;
  const Value* stored = InputOf(transpose != nullptr ? InputOf(*transpose) : value, "cast");
  if (stored == nullptr || value->dtype() != kWide || !stored->constant || !IsHalf(stored->dtype()))
    return std::nullopt;
  return transpose != nullptr ? stored->constant->Transposed() : stored->constant;
}

// `streamed` is read a part at a time, in the order in which it is stored.
bool HaveEqualBits(const ConstantTensor& held, const ConstantTensor& streamed) {
  if (held.dtype() != streamed.dtype()) return false;
  const bool is_by_rows = streamed.layout().strides[0] >= streamed.layout().strides[1];
  const ConstantTensor a = is_by_rows ? held : held.Transposed();
  const ConstantTensor b = is_by_rows ? streamed : streamed.Transposed();
  constexpr int64_t kRowsPerPart = 32;
  for (int64_t top = 0; top < a.shape()[0]; top += kRowsPerPart) {
    const rt::Buffer own = Array::CopyOf(a.Rows(top, kRowsPerPart).Read().view).storage;
    const rt::Buffer other = Array::CopyOf(b.Rows(top, kRowsPerPart).Read().view).storage;
    if (std::memcmp(own.data(), other.data(), own.size()) != 0) return false;
  }
  return true;
}

class WeightEncoder {
 public:
  WeightEncoder(const WeightSettings& settings, const KernelCheck& has_own_kernel, int threads)
      : settings_(settings), threads_(threads) {
    Graph trial(1);
    const Term matrix = trial.AddInput({ops::TensorInfo::Of(kWide, {1, 1})});
    has_kernel_ = has_own_kernel(*EncodedTerm::Of(matrix).Multiply(matrix)->producer);
  }

  void Collect(Graph& graph) {
    for (auto node = graph.nodes().begin(); node != graph.nodes().end(); ++node) {
      if (const ops::Encoding* encoding = EncodingOf(*node)) {
        if (encoding->scaling == ops::Encoding::Scaling::kPerBlock)
          quantized_.push_back({&graph, node});
        continue;
      }
      const std::optional<ConstantTensor> rows = RowsOf(*node);
      if (!rows || rows->unsplit_count() < kMinEncodedElements) continue;
      const auto [entry, is_new] = positions_.try_emplace(rows->Key(), weights_.size());
      if (is_new) weights_.push_back({*rows, {}, rows->is_dequantized() ? 0 : settings_.bits});
      weights_[entry->second].uses.push_back({&graph, node});
    }
  }

  // One weight at a time, so that at most one is in memory as float32.
  void Rewrite() && {
    if (settings_.shrinks_exactly) ShrinkScales();
    JoinTiedWeights();
    for (Weight& weight : weights_) {
      Weight taken = std::move(weight);
      if (!taken.uses.empty()) Rewrite(std::move(taken));
    }
  }

 private:
  std::optional<ConstantTensor> RowsOf(const Node& node) const {
    const DataType dtype = node.outputs[0]->dtype();
    if (dtype != kWide && !(IsHalf(dtype) && (settings_.widens_16_bits || settings_.bits != 0)))
      return std::nullopt;
    if (node.Is("gather")) {
      const int64_t axis = node.attributes.GetInt("axis");
      return axis == 0 || axis == -2 ? StoredMatrix(InputOf(node)) : std::nullopt;
    }
    if (!node.Is(schema::MatMul::kName) || node.attributes.GetFloat("alpha") != 1 ||
        node.attributes.GetFloat("beta") != 1) {
      return std::nullopt;
    }
    const std::optional<ConstantTensor> matrix = StoredMatrix(node.inputs[schema::MatMul::kB]);
    return matrix ? std::optional(matrix->Transposed()) : std::nullopt;
  }

  // Those of weights that come quantised.
  void ShrinkScales() {
    std::map<std::string, ConstantTensor> shrunk;
    for (const Use& use : quantized_) {
      const std::vector<ops::Parameter>& parameters = use.node->op->inputs;
      const size_t input =
          std::ranges::find(parameters, "scales", &ops::Parameter::name) - parameters.begin();
      use.InsertHere();
      const std::optional<ConstantTensor>& scales = use.node->inputs[input]->constant;
      if (!scales || use.node->is_dead) continue;
      auto found = shrunk.find(scales->Key());
      if (found == shrunk.end())
        found = shrunk.emplace(scales->Key(), In16BitsIfExact(*scales)).first;
      use.ReplaceBy(WithInput(*use.graph, *use.node, input, use.graph->Constant(found->second)));
    }
  }

  // Exporters write an embedding a second time, transposed, for the last matmul.
  void JoinTiedWeights() {
    for (Weight& table : weights_) {
      if (!table.has_look_ups()) continue;
      table.uses[0].graph->CheckInterrupt();
      table.rows = In16BitsIfExact(table.rows);
      std::optional<ConstantTensor> in_memory;
      for (Weight& other : weights_) {
        if (other.uses.empty() || other.has_look_ups() || other.rows.shape() != table.rows.shape())
          continue;
        if (!in_memory) in_memory = table.rows.Read();
        if (!HaveEqualBits(*in_memory, In16BitsIfExact(other.rows))) continue;
        std::ranges::copy(std::exchange(other.uses, {}), std::back_inserter(table.uses));
        table.bits = std::min(table.bits, other.bits);
      }
    }
  }

  EncodedConstant Quantized(const ConstantTensor& rows, int bits) const {
    const Array floats = rows.Read();
    const std::vector<Array> parts =
        EvaluateOnHost(ops::FindOperator("quantize_blocks"), {{"bits", bits}}, {&floats}, threads_);
    EncodedConstant encoded{UnsignedEncoding(bits), rows.shape()[1], parts[0], parts[1]};
    if (bits != 8) encoded.zeros = parts[2];
    return encoded;
  }

  // Empty if a plain tensor serves as well.
  std::optional<EncodedConstant> EncodingFor(const Weight& weight) const {
    if (!weight.has_matmuls()) return std::nullopt;
    // An error in a tied embedding counts twice, and the second time right at the logits.
    if (weight.bits != 0) return Quantized(weight.rows, weight.has_look_ups() ? 8 : weight.bits);
    const bool gains = IsHalf(weight.rows.dtype()) || weight.has_look_ups();
    if (!settings_.shrinks_exactly || !has_kernel_ || !gains) return std::nullopt;
    return EncodedConstant{NameOf(weight.rows.dtype()), weight.rows.shape()[1], weight.rows};
  }

  static Term EncodedUse(const Use& use, const EncodedTerm& weight) {
    using enum schema::MatMul::Input;
    const Node& node = *use.node;
    if (!use.is_matmul()) return weight.Rows(node.inputs[schema::Gather::kIndices]);
    const auto wide = [](Term x) { return x != nullptr ? x.Cast(kWide) : x; };
    const Term a = wide(node.inputs[kA]);
    const Term bias = wide(node.inputs[kBias]);
    return weight.Multiply(a, bias, wide(node.inputs[kResidual]), node.attributes);
  }

  void Rewrite(Weight weight) const {
    if (settings_.shrinks_exactly && weight.bits == 0 && has_kernel_)
      weight.rows = In16BitsIfExact(weight.rows);
    const std::optional<EncodedConstant> encoded = EncodingFor(weight);
    for (const Use& use : weight.uses) {
      use.InsertHere();
      const DataType dtype = use.node->outputs[0]->dtype();
      if (encoded) {
        use.ReplaceBy(EncodedUse(use, encoded->In(*use.graph)).Cast(dtype));
      } else if (!use.is_matmul() && settings_.shrinks_exactly) {
        const Term table = use.graph->Constant(weight.rows);
        use.ReplaceBy(table.Gather(0, use.node->inputs[schema::Gather::kIndices]).Cast(dtype));
      }
    }
  }

  WeightSettings settings_;
  int threads_;
  bool has_kernel_;
  std::vector<Weight> weights_;
  std::map<std::string, size_t> positions_;  // In weights_.
  std::vector<Use> quantized_;
};

}  // namespace

void EncodeFloatWeights(Graph& graph, const WeightSettings& settings,
                        const KernelCheck& has_own_kernel) {
  if (!settings.shrinks_exactly && settings.bits == 0) return;
  WeightEncoder encoder(settings, has_own_kernel, graph.threads());
  ForEachGraph(graph, [&](Graph& each) { encoder.Collect(each); });
  std::move(encoder).Rewrite();
}

}  // namespace infini::engine
