#pragma once

#include <bit>

#include "infini/ops/kernel.h"
#include "kernels/cpu/block_walk.h"
#include "kernels/cpu/simd/microkernels.h"

namespace infini::cpu {

// The index into a BySize table.
inline int SizeIndex(rt::DataType dtype) { return std::countr_zero(SizeOf(dtype)); }

inline CopyKernel CopyKernelFor(rt::DataType dtype) {
  return Simd().copies->copy[SizeIndex(dtype)];
}

// Copies between any two layouts of one shape, at the speed of memory.
class Copy {
 public:
  Copy(rt::DataType dtype, const ops::Layout& source, const ops::Layout& target, int threads);

  void Run(const void* source, void* target) const;

 private:
  CopyKernel kernel_;
  int64_t element_size_;
  int threads_;
  bool is_far_;
  BlockWalk walk_;
};

// Whether two layouts of one shape put each element in the same place.
bool LiesAlike(const ops::Layout& a, const ops::Layout& b);

// Prepares a kernel for other layouts than the problem has for its input 0 and its output 0. Where
// one differs, a copy in the workspace stands in.
ops::PreparedKernel PrepareInLayouts(const ops::Problem& problem, const ops::Layout& input,
                                     const ops::Layout& output,
                                     const ops::PrepareFunction& prepare);

}  // namespace infini::cpu
