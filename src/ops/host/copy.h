#pragma once

#include <functional>

#include "ops/host/strided_loop.h"

namespace infini::ops {

struct Definition;

// The plain copy between two layouts of one shape in host memory.
class StridedCopy {
 public:
  StridedCopy(DataType dtype, const Layout& source, const Layout& destination, int threads)
      : element_size_(SizeOf(dtype)), threads_(threads), loop_({destination, source}) {}

  void Run(const void* source, void* destination) const;

 private:
  size_t element_size_;
  int threads_;
  StridedLoop loop_;
};

// An operator that only copies is planned once, for the plain copy and for the tuned one.
using CopyFunction = std::function<void(const void* source, void* destination)>;
using CopyMaker = CopyFunction (*)(DataType dtype, const Layout& source, const Layout& destination,
                                   int threads);

template <typename Copy>
CopyFunction MakeCopy(DataType dtype, const Layout& source, const Layout& destination,
                      int threads) {
  return std::bind_front(&Copy::Run, Copy(dtype, source, destination, threads));
}

PreparedKernel PrepareConcat(CopyMaker make_copy, const Problem& problem);
// For an operator with a view rule, where its result has to be a tensor of its own.
PreparedKernel PrepareCopyOfView(CopyMaker make_copy, const Definition& op, const Problem& problem);
PreparedKernel PrepareExtendCache(CopyMaker make_copy, const Problem& problem);
PreparedKernel PreparePad(CopyMaker make_copy, const Problem& problem);
PreparedKernel PrepareTile(CopyMaker make_copy, const Problem& problem);
PreparedKernel PrepareWriteCache(CopyMaker make_copy, const Problem& problem);

}  // namespace infini::ops
