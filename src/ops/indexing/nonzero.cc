// A result whose size depends on data takes two operators: one counts, and the other gets the
// count as a shape operand. So no kernel ever has to allocate its output.
#include <array>

#include "infini/ops/schemas/indexing.h"
#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/host/strided_loop.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

// Calls visit(index) with the row-major index of each element that is not zero.
class NonZeroScan {
 public:
  explicit NonZeroScan(const Operand& input)
      : dtype_(input.dtype), loop_({input.layout}, StridedLoop::Walk::kRowMajor) {}

  template <typename Visit>
  void Run(const void* data, const Visit& visit) const {
    int64_t index = 0;
    loop_.ParallelChunks(1, kChunk, [&](const StridedLoop::Offsets& offsets, int64_t count) {
      std::array<double, kChunk> chunk;
      Load(dtype_, data, offsets[0], loop_.steps()[0], count, chunk.data());
      for (int64_t i = 0; i < count; ++i, ++index) {
        if (chunk[i] != 0) visit(index);
      }
    });
  }

 private:
  DataType dtype_;
  StridedLoop loop_;
};

PreparedKernel PrepareCount(const Problem& problem) {
  return {[scan = NonZeroScan(problem.input(0))](const Arguments& arguments) {
    int64_t count = 0;
    scan.Run(arguments.inputs[0], [&](int64_t) { ++count; });
    *arguments.output<int64_t>() = count;
  }};
}

void NonZeroShape(Inference& inference) {
  RequireOneNumber(inference, schema::Nonzero::kCount);
  const std::optional<Sizes> count = inference.numbers(schema::Nonzero::kCount);
  inference.output().shape =
      Dims{std::ssize(inference.shape(0)), count ? Dim((*count)[0]) : Dim::Unknown()};
}

PreparedKernel PrepareNonZero(const Problem& problem) {
  return {[scan = NonZeroScan(problem.input(0)), shape = problem.input(0).shape(),
           output = problem.output().layout](const Arguments& arguments) {
    const int64_t expected = output.shape[1];
    int64_t found = 0;
    scan.Run(arguments.inputs[0], [&](int64_t index) {
      const int64_t column = found++;
      if (column >= expected) return;
      int64_t* coordinates = arguments.output<int64_t>() + column * output.strides[1];
      for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
        coordinates[axis * output.strides[0]] = index % shape[axis];
        index /= shape[axis];
      }
    });
    if (found != expected) RefuseNonzeroCount(found, expected);
  }};
}

void IndexType(Inference& inference) { inference.output().dtype = DataType::kInt64; }

}  // namespace

void DefineNonZero(Definitions& definitions) {
  definitions.push_back({
      .name = "count_nonzero",
      .summary = "How many elements are not zero, as one int64.",
      .inputs = {{"input"}},
      .type_rule = IndexType,
      .shape_rule = [](Inference& inference) { inference.output().shape = Dims{}; },
      .reference = PrepareCount,
  });
  definitions.push_back({
      .name = schema::Nonzero::kName,
      .summary = "The coordinates of the elements that are not zero, as [rank, count]. "
                 "count_nonzero gives the count.",
      .inputs = schema::Nonzero::Inputs(),
      .type_rule = IndexType,
      .shape_rule = NonZeroShape,
      .reference = PrepareNonZero,
  });
}

}  // namespace infini::ops
