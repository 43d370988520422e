// Random numbers as a pure function of a key and the element's position, so that they depend on
// neither layouts nor threads.
#include <array>

#include "infini/ops/random_bits.h"
#include "infini/ops/schemas/numeric.h"
#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/host/strided_loop.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

PreparedKernel PrepareRandom(const Problem& problem) {
  const Operand& output = problem.output();
  return {[loop = StridedLoop({output.layout, Layout::Dense(output.shape())}), dtype = output.dtype,
           digits = DigitsOf(output.dtype), is_normal = problem.attributes.GetBool("normal"),
           threads = problem.threads](const Arguments& arguments) {
    const uint64_t key = Scramble(*arguments.input<uint64_t>(0));
    loop.ParallelChunks(threads, kChunk, [&](const StridedLoop::Offsets& at, int64_t count) {
      std::array<double, kChunk> numbers;
      for (int64_t i = 0; i < count; ++i) {
        const uint64_t position = at[1] + i * loop.steps()[1];
        numbers[i] = is_normal ? NormalAt(key, position) : UniformAt(key, position, digits);
      }
      Store(dtype, arguments.outputs[0], at[0], loop.steps()[0], count, numbers.data());
    });
  }};
}

void RandomType(Inference& inference) {
  const DataType dtype = rt::DataTypeFromName(inference.attributes.GetString("to"));
  if (!IsFloat(dtype)) Fail("random numbers need a floating-point type, not {}", NameOf(dtype));
  if (inference.dtype(0) != DataType::kInt64) Fail("key must be int64");
  inference.output().dtype = dtype;
}

void RandomShape(Inference& inference) {
  RequireRank(inference, 0, 0, "a scalar");
  if (const std::optional<size_t> rank = OperandLength(inference, schema::Random::kShape)) {
    inference.output().shape =
        inference.values(schema::Random::kShape).value_or(UnknownDims(*rank));
  }
}

}  // namespace

void DefineRandom(Definitions& definitions) {
  definitions.push_back({
      .name = schema::Random::kName,
      .summary = "Numbers that are standard normal, or uniform from 0 to below 1.",
      .inputs = schema::Random::Inputs(),
      .attributes = {{"to", "float32"}, {"normal", false}},
      .type_rule = RandomType,
      .shape_rule = RandomShape,
      .reference = PrepareRandom,
      .is_internal = true,
  });
}

}  // namespace infini::ops
