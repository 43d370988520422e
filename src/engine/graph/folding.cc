#include "engine/graph/folding.h"

#include <algorithm>
#include <array>
#include <deque>

#include "engine/bridge/host_values.h"
#include "engine/graph/byte_key.h"
#include "engine/graph/graph.h"
#include "infini/ops/schemas/encodings.h"
#include "infini/ops/schemas/quantization.h"

namespace infini::engine {
namespace {

using Account = LoadBudget::Account;

constexpr double kVisitsPerUnitOfWork = 4;
constexpr double kTunedOperationsPerVisit = 32;

// Shape arithmetic is folded whatever is left, since lowerings and rewrites need its results.
constexpr double kMaxFreeBytes = ops::TensorInfo::kMaxValues * sizeof(int64_t);
constexpr double kMaxFreeVisits = 16 * ops::TensorInfo::kMaxValues;

// Their work is out of all proportion to their operands, and no model applies them to weights.
constexpr auto kNeverFolded = std::to_array<std::string_view>(
    {"determinant", "grid_sample", "non_max_suppression", "roi_pool"});
// They sort, or build tables, which takes up to this many bytes and visits for each element.
constexpr auto kMakeTables =
    std::to_array<std::string_view>({"dft", "resize_axis", "top_k", "unique_rows"});
constexpr double kCostOfTables = 64;

template <typename Numbers>
double ProductOf(const Numbers& numbers) {
  double product = 1;
  for (const auto number : numbers) {
    product *= static_cast<double>(number);
  }
  return product;
}

double DenseBytes(DataType dtype, double count) {
  return count * static_cast<double>(SizeOf(dtype));
}

ops::Operand DenseOperand(const ops::TensorInfo& info, ops::Access access) {
  return {.dtype = info.dtype,
          .layout = ops::Layout::Dense(ToSizes(info.shape.value()).value(), access),
          .values = ToSizes(info.values.value_or(Dims{})).value()};
}

// Empty unless the result lies in the memory of input 0.
std::optional<ConstantTensor> FoldedView(const Node& node, const ops::TensorInfo& result) {
  const std::optional<Sizes> shape = result.shape ? ToSizes(*result.shape) : std::nullopt;
  if (!node.op->view || !shape) return std::nullopt;
  const ConstantTensor& source = node.inputs[0]->constant.value();
  const ops::Layout dense = ops::Layout::Dense(*shape);
  if (dense.count() == 0) return source.Viewed(dense);

  ops::Problem problem{node.attributes, {}, {{result.dtype, dense}}};
  for (const Value* input : node.inputs) {
    std::optional<ops::Operand>& operand = problem.inputs.emplace_back();
    if (input == nullptr) continue;
    operand = {input->dtype(), input->constant.value().layout(), false,
               ToSizes(input->info.values.value_or(Dims{})).value()};
  }
  const std::optional<ops::View> view = node.op->view(problem);
  if (!view) return std::nullopt;
  return source.Viewed({*shape, view->strides}, view->offset);
}

bool DequantizesWeight(const Node& node) {
  if (node.Is(schema::GetRows::kName)) return node.inputs[schema::GetRows::kIndices] == nullptr;
  return node.Is("dequantize") && node.inputs[schema::Quantization::kInput]->rank() >= 2;
}

// Input 0 is the data of a cast or a dequantisation. A few integers are sizes rather than a weight.
bool ReadsQuantizedValues(const Node& node) {
  const auto is_dequantized = [](const Value* input) {
    return input != nullptr && input->constant.value().is_dequantized();
  };
  if (std::ranges::any_of(node.inputs, is_dequantized)) return true;
  const Value* data = node.inputs.empty() ? nullptr : node.inputs[0];
  return data != nullptr && !IsFloat(data->dtype()) && data->dtype() != DataType::kBool &&
         data->constant.value().count() > ops::TensorInfo::kMaxValues;
}

std::string KeyOfComputation(const Node& node) {
  ByteKey key(node.op, node.attributes);
  for (const Value* input : node.inputs) {
    key.Add(input != nullptr ? input->constant.value().Key() : "");
  }
  return std::move(key).Take();
}

}  // namespace

std::vector<ConstantTensor> Folder::Fold(const Node& node,
                                         const std::vector<ops::TensorInfo>& results) {
  if (std::optional<Array> known = ArrayOfValues(results)) return {*known};
  const auto is_constant = [](const Value* input) { return input == nullptr || input->constant; };
  if (!std::ranges::all_of(node.inputs, is_constant)) return {};
  if (std::optional<ConstantTensor> view = FoldedView(node, results[0])) {
    if (!TryToPayForView(*view)) return {};
    return {std::move(*view)};
  }
  if (!folds_dequantization_ && DequantizesWeight(node)) return {};
  if (results.size() > 1) return Compute(node, results);

  std::string key = KeyOfComputation(node);
  if (const auto found = computed_.find(key); found != computed_.end()) {
    if (std::optional<ConstantTensor> alive = found->second.Lock()) return {std::move(*alive)};
  }
  std::vector<ConstantTensor> outputs = Compute(node, results);
  if (!outputs.empty())
    computed_.insert_or_assign(std::move(key), ConstantTensor::Weak(outputs[0]));
  return outputs;
}

std::vector<ConstantTensor> Folder::Compute(const Node& node,
                                            const std::vector<ops::TensorInfo>& results) {
  const std::optional<Cost> cost = CostOf(node, results);
  if (!cost || !TryToPay(*cost)) return {};
  std::deque<Array> arrays;
  std::vector<const Array*> inputs;
  inputs.reserve(node.inputs.size());
  for (const Value* input : node.inputs) {
    inputs.push_back(input != nullptr ? &arrays.emplace_back(input->constant.value().Read())
                                      : nullptr);
  }
  const std::vector<Array> values = EvaluateOnHost(*node.op, node.attributes, inputs, threads_);
  std::vector<ConstantTensor> outputs(values.begin(), values.end());
  for (ConstantTensor& output : outputs) {
    if (IsFloat(output.dtype()) && ReadsQuantizedValues(node)) output.MarkDequantized();
  }
  return outputs;
}

std::optional<Folder::Cost> Folder::CostOf(const Node& node,
                                           const std::vector<ops::TensorInfo>& results) const {
  if (std::ranges::count(kNeverFolded, node.op->name) > 0) return std::nullopt;
  Cost cost;
  for (const ops::TensorInfo& result : results) {
    const std::optional<Sizes> shape = result.shape ? ToSizes(*result.shape) : std::nullopt;
    if (!shape) return std::nullopt;
    cost.visits += ProductOf(*shape);
    cost.bytes += DenseBytes(result.dtype, ProductOf(*shape));
  }
  if (node.attributes.Find("window") != nullptr) {
    cost.visits *= ProductOf(node.attributes.GetInts("window"));
  }
  for (const Value* input : node.inputs) {
    if (input != nullptr) cost.visits += ProductOf(input->constant.value().shape());
  }
  if (std::ranges::count(kMakeTables, node.op->name) > 0) {
    cost.visits *= kCostOfTables;
    cost.scratch_bytes = cost.visits;
  }
  if (node.op->operations_per_result && cost.bytes > 0 && Affords(cost)) {
    AddCostOfProduct(node, results, cost);
  }
  return cost;
}

// Asks the kernel, since one may stage a padded input that is far larger than any operand.
void Folder::AddCostOfProduct(const Node& node, const std::vector<ops::TensorInfo>& results,
                              Cost& cost) const {
  ops::Signature signature = node.signature();
  signature.outputs = results;
  const ops::KernelChoice choice = ops::ChooseKernel(*node.op, Device::Type::kCpu, signature);
  ops::Problem problem{.attributes = node.attributes, .inputs = {}, .outputs = {}};
  problem.threads = threads_;
  for (const std::optional<ops::TensorInfo>& input : signature.inputs) {
    const ops::Access access = choice.support.InputAccess(problem.inputs.size());
    problem.inputs.push_back(input ? std::optional(DenseOperand(*input, access)) : std::nullopt);
  }
  for (const ops::TensorInfo& result : results) {
    const ops::Access access = choice.support.OutputAccess(problem.outputs.size());
    problem.outputs.push_back(DenseOperand(result, access));
  }

  const double operations =
      ProductOf(problem.output().shape()) * node.op->operations_per_result(problem);
  const DataType dtype = problem.output().dtype;
  const bool is_fast =
      choice.kernel->name != ops::kReferenceKernel && IsFloat(dtype) && dtype != DataType::kFloat64;
  cost.visits += is_fast ? operations / kTunedOperationsPerVisit : operations;
  if (Affords(cost)) {
    cost.scratch_bytes = static_cast<double>(choice.kernel->prepare(problem).workspace_bytes);
  }
}

bool Folder::Affords(const Cost& cost) const {
  return budget_.Affords(Account::kConstants, cost.bytes + cost.scratch_bytes) &&
         budget_.Affords(Account::kWork, cost.visits / kVisitsPerUnitOfWork);
}

bool Folder::TryToPay(const Cost& cost) {
  if (!Affords(cost)) {
    const bool is_free =
        cost.bytes + cost.scratch_bytes <= kMaxFreeBytes && cost.visits <= kMaxFreeVisits;
    return is_free;
  }
  budget_.Spend(Account::kConstants, cost.bytes);
  budget_.Spend(Account::kWork, cost.visits / kVisitsPerUnitOfWork);
  return true;
}

// Layers that share a weight each take the same view of it, which is stored only once.
bool Folder::TryToPayForView(const ConstantTensor& view) {
  const double bytes = DenseBytes(view.dtype(), ProductOf(view.shape()));
  if (bytes <= kMaxFreeBytes) return true;
  std::string key = view.Key();
  if (paid_views_.contains(key)) return true;
  if (!TryToPay({.bytes = bytes})) return false;
  paid_views_.insert(std::move(key));
  return true;
}

}  // namespace infini::engine
