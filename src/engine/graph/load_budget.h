// Keeps the memory and the time of a load in proportion to the model's files.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace infini::engine {

// Amounts are doubles, since a file may ask for absurd ones. Nothing is ever paid back, so the
// accounts also bound what is made and freed again.
class LoadBudget {
 public:
  // Each account may reach the whole allowance, so one that runs out does not starve the others.
  enum class Account {
    kConstants,  // Bytes of folded results. A view counts as dense, since a kernel may need that.
    kWork,       // For folding, in units of a few visits to an element.
    kPackings,   // Bytes of weights in their kernels' formats.
    kGraph,      // Bytes of nodes and values.
  };

  void EarnForModelFile(size_t bytes);
  void EarnForDataFile(size_t bytes);
  // For a tensor that is read from either.
  void EarnForElements(int64_t count);

  bool Affords(Account account, double amount) const { return amount <= Left(account); }
  void Spend(Account account, double amount) { balances_[static_cast<size_t>(account)] -= amount; }
  // A graph cannot be put off until the run, so this throws Error if it does not fit.
  void SpendOnGraph(size_t bytes);

 private:
  static constexpr double kBaseAllowance = 128 << 20;

  double Left(Account account) const {
    return allowance_ + balances_[static_cast<size_t>(account)];
  }

  double allowance_ = kBaseAllowance;
  std::array<double, 4> balances_ = {};
};

}  // namespace infini::engine
