#include "engine/graph/load_budget.h"

#include "base/format.h"

namespace infini::engine {
namespace {

// For masks and tables, which may come before any weight is read.
constexpr double kAllowancePerFileByte = 8;
// A lowering may make about ten float32 tensors and views of a weight's size.
constexpr double kAllowancePerElement = 64;
// A node of a few dozen bytes may be lowered to as many operators.
constexpr double kGraphBytesPerFileByte = 1024;

}  // namespace

void LoadBudget::EarnForModelFile(size_t bytes) {
  EarnForDataFile(bytes);
  Spend(Account::kGraph, -kGraphBytesPerFileByte * static_cast<double>(bytes));
}

void LoadBudget::EarnForDataFile(size_t bytes) {
  allowance_ += kAllowancePerFileByte * static_cast<double>(bytes);
}

void LoadBudget::EarnForElements(int64_t count) {
  allowance_ += kAllowancePerElement * static_cast<double>(count);
}

void LoadBudget::SpendOnGraph(size_t bytes) {
  Spend(Account::kGraph, static_cast<double>(bytes));
  if (Left(Account::kGraph) >= 0) return;
  Fail(Error::Kind::kNotSupported,
       "its functions and bodies expand to a graph that is too large for a file of its size; write "
       "what repeats as a Loop");
}

}  // namespace infini::engine
