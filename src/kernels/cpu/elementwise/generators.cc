// Operators that make their elements from positions.
#include <numbers>

#include "infini/ops/random_bits.h"
#include "infini/ops/schemas/numeric.h"
#include "infini/ops/schemas/shape.h"
#include "infini/ops/strides.h"
#include "kernels/cpu/elementwise/map_program.h"
#include "kernels/cpu/kernels.h"
#include "ops/host/elements.h"
#include "ops/host/parallel.h"

namespace infini::cpu {
namespace {

Support DenseOutput(const Signature& /*signature*/) { return {.outputs = {Access::kDense}}; }

template <typename Word>
PreparedKernel PrepareRangeOf(const Problem& problem) {
  return {[start = static_cast<Word>(problem.input(schema::Range::kStart).values[0]),
           step = static_cast<Word>(problem.input(schema::Range::kStep).values[0]),
           count = problem.output().shape()[0]](const Arguments& arguments) {
    Word* output = arguments.output<Word>();
    Word next = start;
#pragma omp simd linear(next : step)
    for (int64_t i = 0; i < count; ++i) {
      output[i] = next;
      next += step;
    }
  }};
}

PreparedKernel PrepareRange(const Problem& problem) {
  return problem.output().dtype == rt::DataType::kInt64 ? PrepareRangeOf<uint64_t>(problem)
                                                        : PrepareRangeOf<uint32_t>(problem);
}

// By Box and Muller's method. The logarithm needs float64, to keep the tails.
ops::Expression NormalOf(const ops::Expression& first, const ops::Expression& second,
                         rt::DataType dtype) {
  const rt::DataType real = dtype == rt::DataType::kFloat64 ? dtype : rt::DataType::kFloat32;
  const ops::Expression square = ((first.Like(1) - first).Apply("log") * -2).Cast(real);
  return square.Apply("sqrt") * (second * (2 * std::numbers::pi)).Cast(real).Apply("cos");
}

PreparedKernel PrepareRandom(const Problem& problem) {
  const rt::DataType dtype = problem.output().dtype;
  const bool is_normal = problem.attributes.GetBool("normal");
  const int64_t draws = is_normal ? 2 : 1;
  const auto formula = [&](const ops::Expressions& uniform) {
    return (is_normal ? NormalOf(uniform[0], uniform[1], dtype) : uniform[0]).Cast(dtype);
  };
  return {[=,
           program =
               MapProgram::Compile(std::vector(draws, rt::DataType::kFloat64), formula).value(),
           digits = is_normal ? 53 : ops::DigitsOf(dtype), count = problem.output().layout.count(),
           threads = problem.threads](const Arguments& arguments) {
    const uint64_t key = ops::Scramble(*arguments.input<uint64_t>(schema::Random::kKey));
    ops::ParallelRanges(threads, count, 4 * draws, [&](int64_t begin, int64_t end, int) {
      std::array<double, 2 * ops::kChunk> numbers;
      const std::array<Strided, 2> inputs = {{{numbers.data(), 0, draws}, {&numbers[1], 0, draws}}};
      for (; begin < end; begin += ops::kChunk) {
        const int64_t length = std::min(ops::kChunk, end - begin);
        for (int64_t i = 0; i < draws * length; ++i) {
          numbers[i] = ops::UniformAt(key, draws * begin + i, digits);
        }
        MapRunner(program).Compute(
            inputs.data(), {ops::Advance(arguments.outputs[0], dtype, begin), 0, 1}, 1, length);
      }
    });
  }};
}

}  // namespace

void AddGenerators(KernelList& list) {
  list.AddForAnyType(schema::Range::kName, "vector", DenseOutput, PrepareRange);
  list.AddForAnyType(schema::Random::kName, "vector", DenseOutput, PrepareRandom);
}

}  // namespace infini::cpu
