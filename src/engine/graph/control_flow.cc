#include "engine/graph/control_flow.h"

#include <algorithm>

#include "base/format.h"
#include "engine/graph/sequences.h"

namespace infini::engine {
namespace {

// A loop's body is built for the sizes that enter it, then for their ranks until those settle, and
// at last for anything. Each attempt repeats those at the loops inside it, so within several
// repeated attempts only the last is made.
constexpr int kAttempts = 4;
constexpr int kMaxNestedRetries = 3;

std::string KindText(const ValueType& type) {
  return Format("{} of {}", type.is_sequence ? "a sequence" : "a tensor", NameOf(type.dtype()));
}

void RequireScalar(Term value, DataType dtype, const char* name) {
  if (value == nullptr || (value->is_tensor() && value.dtype() == dtype)) return;
  Fail("{} must be one {}, but is {}", name, NameOf(dtype), KindText(*value));
}

ValueType RankOnly(ValueType type) {
  type.info.values.reset();
  if (type.info.shape) std::ranges::generate(*type.info.shape, Dim::Unknown);
  return type;
}

ValueType MostGeneral(const ValueType& type) { return {{type.dtype()}, type.is_sequence, true}; }

// Whether a body that was built for `assumed` also serves `joined`, which is at least as general.
bool Serves(const ValueType& assumed, const ValueType& joined) {
  if (assumed.is_optional != joined.is_optional || assumed.is_vacant != joined.is_vacant ||
      assumed.rank() != joined.rank()) {
    return false;
  }
  const auto holds = [](const Dim& size, const Dim& now) {
    return !size.is_number() || size == now;
  };
  return std::ranges::equal(assumed.info.shape.value_or(Dims{}), joined.info.shape.value_or(Dims{}),
                            holds);
}

Body BuildBranch(Graph& graph, const BranchBuilder& build) {
  const std::shared_ptr<Graph> body = graph.NewBody();
  try {
    for (const Term result : build(*body)) {
      body->AddOutput(result);
    }
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::kShape) throw;
    return {nullptr, error.what()};
  }
  return {body};
}

struct LoopBody {
  std::shared_ptr<Graph> graph;
  LoopState result;
};

LoopBody BuildLoopBody(Graph& graph, const std::vector<ValueType>& types, const LoopBuilder& build,
                       bool is_retry) {
  const std::shared_ptr<Graph> body = graph.NewBody(is_retry);
  const Term iteration = body->AddInput({ops::TensorInfo::Of(DataType::kInt64, {})});
  LoopState state{body->AddInput({ops::TensorInfo::Of(DataType::kBool, {})}), {}};
  for (const ValueType& type : types) {
    state.carried.emplace_back(body->AddInput(WithFreshSymbols(type)));
  }
  LoopState result = build(iteration, state);
  if (result.condition == nullptr) result.condition = state.condition;
  RequireScalar(result.condition, DataType::kBool, "the body's condition");
  return {body, std::move(result)};
}

// Widens `types` to hold what the body gives, and tells whether the body's assumptions still hold.
bool Settle(std::vector<ValueType>& types, const Terms& results) {
  bool is_settled = true;
  for (size_t index = 0; index < types.size(); ++index) {
    ValueType joined = WithContext([&] { return Format("carried value {}", index); },
                                   [&] { return Joined(types[index], *results[index]); });
    is_settled = is_settled && Serves(types[index], joined);
    types[index] = std::move(joined);
  }
  return is_settled;
}

LoopBody BuildSettledBody(Graph& graph, std::vector<ValueType>& types, const LoopBuilder& build) {
  for (int attempt = 0;; ++attempt) {
    if (attempt > 0) std::ranges::transform(types, types.begin(), RankOnly);
    const bool is_last = attempt == kAttempts || graph.retries() >= kMaxNestedRetries;
    if (is_last) std::ranges::transform(types, types.begin(), MostGeneral);
    try {
      LoopBody body = BuildLoopBody(graph, types, build, attempt > 0);
      if (Settle(types, body.result.carried)) return body;
    } catch (const Error& error) {
      // The sizes that enter a loop may be ones at which its body never runs.
      if (attempt > 0 || is_last || error.kind() != Error::Kind::kShape) throw;
    }
  }
}

}  // namespace

ValueType Joined(const ValueType& a, const ValueType& b) {
  if (a.is_sequence != b.is_sequence || a.dtype() != b.dtype()) {
    Fail("{} and {} cannot stand for each other", KindText(a), KindText(b));
  }
  ValueType joined = a.is_vacant ? b : a;
  joined.is_optional = a.is_optional || b.is_optional;
  joined.info.values.reset();
  if (a.is_vacant || b.is_vacant) return joined;
  if (a.rank() != b.rank()) joined.info.shape.reset();
  for (int64_t axis = 0; axis < joined.rank().value_or(0); ++axis) {
    Dim& size = joined.info.shape.value()[axis];
    if (!(size == b.info.shape.value()[axis])) size = Dim::Unknown();
  }
  return joined;
}

ValueType WithFreshSymbols(ValueType type) {
  type.info.values.reset();
  if (!type.info.shape) return type;
  for (Dim& size : *type.info.shape) {
    if (!size.is_number()) size = Dim::Unknown();
  }
  return type;
}

Terms AddIf(Graph& graph, Term condition, const BranchBuilder& then_branch,
            const BranchBuilder& else_branch) {
  RequireScalar(condition, DataType::kBool, "the condition");
  if (const std::optional<double> known = ScalarOf(condition)) {
    return *known != 0 ? then_branch(graph) : else_branch(graph);
  }
  const std::vector bodies = {BuildBranch(graph, then_branch), BuildBranch(graph, else_branch)};
  if (!bodies[0].graph && !bodies[1].graph) Fail(Error::Kind::kShape, "{}", bodies[0].failure);
  const std::vector<Value*>& first = bodies[bodies[0].graph ? 0 : 1].graph->outputs();
  const std::vector<Value*>& second = bodies[bodies[1].graph ? 1 : 0].graph->outputs();
  if (first.size() != second.size() || first.empty()) {
    Fail("its branches have {} and {} outputs; both need the same number, above 0", first.size(),
         second.size());
  }
  std::vector<ValueType> types;
  types.reserve(first.size());
  for (size_t index = 0; index < first.size(); ++index) {
    types.push_back(WithContext([&] { return Format("output {} of the branches", index); },
                                [&] { return Joined(*first[index], *second[index]); }));
  }
  const std::vector<Value*> outputs =
      graph.AddControlFlow(ControlFlow::kIf, {condition}, types, {}, bodies);
  return {outputs.begin(), outputs.end()};
}

LoopState AddLoop(Graph& graph, Term trips, const LoopState& initial, const LoopBuilder& build) {
  RequireScalar(trips, DataType::kInt64, "the trip count");
  RequireScalar(initial.condition, DataType::kBool, "the condition");
  std::vector<Value*> inputs = {trips, initial.condition};
  std::vector<ValueType> types;
  for (const Term value : initial.carried) {
    inputs.push_back(value);
    types.push_back(*value);
  }

  const LoopBody body = BuildSettledBody(graph, types, build);
  body.graph->AddOutput(body.result.condition);
  for (const Term value : body.result.carried) {
    body.graph->AddOutput(value);
  }
  for (const Term value : body.result.collected) {
    const Term empty = EmptySequence(graph, value.dtype());
    const Term grown = Insert(body.graph->AddInput(*empty), value);
    inputs.push_back(empty);
    types.push_back(*grown);
    body.graph->AddOutput(grown);
  }
  if (types.empty()) Fail("the loop has no result");
  const std::vector<Value*> outputs =
      graph.AddControlFlow(ControlFlow::kLoop, std::move(inputs), types, {}, {{body.graph}});
  const auto first_collected = outputs.begin() + std::ssize(initial.carried);
  return {nullptr, {outputs.begin(), first_collected}, {first_collected, outputs.end()}};
}

}  // namespace infini::engine
