#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/arrays.h"

namespace infini::test {

// Skips if the CPU lacks the instruction set that INFINI_CPU_ISA names.
class KernelTest : public testing::Test {
 protected:
  void SetUp() override;
};

struct KernelCase {
  std::string op;
  ops::Attributes attributes;
  std::vector<std::optional<Array>> inputs;
  std::string family;  // The kernel that must be chosen, without its instruction set.
  double absolute;
  double relative = 0;
  bool allows_winograd = false;
  ops::Precision precision = ops::Precision::kHighest;
};

// The names of the tiles that this CPU should use, worked out apart from the library. Those for
// floats are empty where none is faster than float32.
struct ExpectedTiles {
  ExpectedTiles();

  std::string int8 = "madd";
  std::string int16;
  std::string bfloat16;
};

struct KernelVariant {
  int threads;
  bool packed;
};

// Drives the chosen kernel through the contract once, on random layouts that meet its demands.
std::vector<double> KernelResult(const KernelCase& test, KernelVariant variant);

// The operator's reference kernel, on the inputs widened to float64.
std::vector<double> ReferenceResult(const KernelCase& test);

// Drives the chosen kernel through the contract, on random layouts that meet its demands, with and
// without packing and threads. Every way must give `expected`, and write only to its output.
void CheckKernel(const KernelCase& test, const std::vector<double>& expected);

inline void CheckKernel(const KernelCase& test) { CheckKernel(test, ReferenceResult(test)); }

// Sets a random fused activation, and gives the same function written out.
std::function<double(double)> AddRandomActivation(ops::Attributes& attributes);

// Rounding errors of a float32 inner product of values in [-1, 1] add up like a random walk, over
// partial sums that themselves grow with the square root of the depth.
inline double ProductTolerance(int64_t depth) { return 1e-6 + 6e-8 * static_cast<double>(depth); }

}  // namespace infini::test
