#include "engine/onnx/operator_set.h"

#include <algorithm>
#include <set>

#include "base/format.h"
#include "engine/onnx/node_order.h"

namespace infini::engine::onnx {
namespace {

std::string_view DomainKey(std::string_view domain) {
  return IsStandardDomain(domain) ? "" : domain;
}

std::string QualifiedType(const NodeProto& node) {
  if (IsStandardDomain(node.domain)) return std::string(node.op_type);
  return Format("{}.{}", node.domain, node.op_type);
}

// Some exporters declare the oldest opset that their nodes need. From these on, an operator means
// what it does in kOldestOpset.
std::optional<int64_t> EquivalentOpset(std::string_view op_type, std::optional<int64_t> opset) {
  static const std::map<int64_t, std::set<std::string_view>> unchanged_since = {
      {1, {"ArgMax",     "ArgMin",    "Constant",   "Flatten",   "Gather",          "Identity",
           "MatMul",     "Not",       "ReduceL1",   "ReduceL2",  "ReduceLogSumExp", "ReduceMax",
           "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare", "Shape",
           "Slice",      "Softmax",   "Squeeze",    "TopK",      "Transpose",       "Unsqueeze"}},
      {4, {"Concat"}},
      {5, {"Reshape"}},
      {6, {"Abs", "Cast", "Exp", "Log", "Neg", "Reciprocal", "Sigmoid", "Sqrt", "Sum"}}};
  for (const auto& [since, op_types] : unchanged_since) {
    if (opset >= since && opset < kOldestOpset && op_types.contains(op_type)) return kOldestOpset;
  }
  return opset;
}

// Visits every node that the model can reach, and each function once.
class Survey {
 public:
  Survey(const OperatorSet& operators, const ModelProto& model) : operators_(operators) {
    Visit(model.graph.nodes, model.opset, 0);
    RefuseUnknown();
    std::ranges::for_each(opsets_, CheckOpset);
  }

 private:
  struct Counts {
    int64_t own = 0;
    int64_t inlined = 0;
  };
  struct Uses {
    std::string first;
    int64_t count = 0;
  };

  Counts Visit(const std::vector<NodeProto>& nodes, std::optional<int64_t> opset, int depth) {
    if (depth > kMaxNesting) RefuseNesting();
    Counts counts{std::ssize(nodes)};
    for (const NodeProto& node : nodes) {
      if (const FunctionProto* function = operators_.FunctionOf(node)) {
        counts.inlined += SizeOf(*function, opset, depth + 1);
      } else if (OperatorSet::LoweringOf(node) == nullptr) {
        Uses& uses = unknown_[QualifiedType(node)];
        if (uses.count++ == 0) uses.first = OriginOf(node).name;
      } else if (IsStandardDomain(node.domain)) {
        opsets_.insert(EquivalentOpset(node.op_type, opset));
      }
      for (const AttributeProto& attribute : node.attributes) {
        if (!attribute.graph) continue;
        const Counts inner = Visit(attribute.graph->nodes, opset, depth + 1);
        counts.own += inner.own;
        counts.inlined += inner.inlined;
      }
      if (counts.inlined > kMaxInlinedNodes) {
        Fail(Error::Kind::kNotSupported,
             "its functions expand to more than {} nodes, which is the limit", kMaxInlinedNodes);
      }
    }
    return counts;
  }

  int64_t SizeOf(const FunctionProto& function, std::optional<int64_t> opset, int depth) {
    const auto [entry, is_new] = sizes_.try_emplace(&function);
    if (is_new) {
      const Counts counts = Visit(function.nodes, function.opset ? function.opset : opset, depth);
      entry->second = counts.own + counts.inlined;
    }
    if (!entry->second) Fail("the function \"{}\" calls itself", function.name);
    return entry->second.value();
  }

  // Lists them all at once, so that nobody finds them out one export at a time.
  void RefuseUnknown() const {
    if (unknown_.empty()) return;
    const auto is_for_one_cpu = [](const auto& entry) {
      return entry.first.starts_with("com.microsoft.nchwc.");
    };
    if (std::ranges::any_of(unknown_, is_for_one_cpu)) {
      Fail(Error::Kind::kNotSupported,
           "ONNX Runtime saved it with its weights in the NCHWc layout of one CPU; load the "
           "original model, or save it again at the level ORT_ENABLE_EXTENDED or lower");
    }
    for (const char* loop : {"BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch"}) {
      if (!unknown_.contains(Format("com.microsoft.{}", loop))) continue;
      Fail(Error::Kind::kNotSupported,
           "it holds the whole loop of text generation as a {} node, which is not supported; load "
           "the decoder that it was made from, as infini.generate does",
           loop);
    }
    const auto describe = [](const auto& entry) {
      const Uses& uses = entry.second;
      const std::string more = uses.count > 1 ? Format(" and {} more", uses.count - 1) : "";
      return Format("{} (node \"{}\"{})", entry.first, uses.first, more);
    };
    Fail(Error::Kind::kNotSupported,
         "it uses operators that are not supported: {}; export the model without them, or add them "
         "as CONTRIBUTING.md describes",
         Join(unknown_, describe));
  }

  const OperatorSet& operators_;
  std::map<std::string, Uses> unknown_;
  std::set<std::optional<int64_t>> opsets_;
  std::map<const FunctionProto*, std::optional<int64_t>> sizes_;  // Empty while it is visited.
};

}  // namespace

void CheckOpset(std::optional<int64_t> opset) {
  if (!opset) Fail("it names no version of the standard operator set; export it again");
  if (*opset < kOldestOpset || *opset > kNewestOpset) {
    Fail(Error::Kind::kNotSupported,
         "it uses opset {}, but {} to {} are supported; export it for one of those, or convert it "
         "with onnx.version_converter",
         *opset, kOldestOpset, kNewestOpset);
  }
}

void RefuseNesting() {
  Fail(Error::Kind::kNotSupported, "its graphs and functions are nested more than {} deep",
       kMaxNesting);
}

OperatorSet::OperatorSet(const ModelProto& model) {
  for (const FunctionProto& function : model.functions) {
    const Key key{DomainKey(function.domain), function.name, function.overload};
    if (!functions_.emplace(key, &function).second) {
      Fail("the function \"{}\" is defined twice", function.name);
    }
  }
  [[maybe_unused]] const Survey checked(*this, model);
}

const FunctionProto* OperatorSet::FunctionOf(const NodeProto& node) const {
  const auto found = functions_.find({DomainKey(node.domain), node.op_type, node.overload});
  if (found == functions_.end()) return nullptr;
  return IsStandardDomain(node.domain) && LoweringOf(node) != nullptr ? nullptr : found->second;
}

const Lowering* OperatorSet::LoweringOf(const NodeProto& node) {
  const auto found = AllLowerings().find(QualifiedType(node));
  if (found != AllLowerings().end()) return &found->second;
  return IsStandardDomain(node.domain) ? nullptr : FindCustomLowering(QualifiedType(node));
}

}  // namespace infini::engine::onnx
