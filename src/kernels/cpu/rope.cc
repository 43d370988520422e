// Rotary embedding. A token's angles are laid out once as floats, and serve all its heads.
#include "ops/attention/rope.h"

#include "base/arithmetic.h"
#include "kernels/cpu/kernels.h"

namespace infini::cpu {
namespace {

using enum schema::Rope::Input;

Support SupportsRope(const Signature& signature) {
  const ops::Attributes& attributes = signature.attributes;
  if (!signature.inputs[kPositions] &&
      (attributes.GetBool("interleaved") || attributes.GetBool("inverse")))
    return Support::Decline("needs positions for interleaved or inverse");
  const rt::DataType table_type = signature.inputs[kCos].value().dtype;
  if (!IsFloatType(table_type)) return DeclineType(table_type);
  constexpr Access kRows = Access::kUnitLastStride;
  return {.inputs = {kRows, Access::kAnyStrides, kRows, kRows}, .outputs = {kRows}};
}

// One of the two tables.
struct Angles {
  FloatType type;
  int64_t pitch;
  int64_t pairs;
  bool interleaved;
  float first_sign;  // For the first element of an interleaved pair.
  float sign;

  // As RopeToken wants them. The scratch holds three floats per pair.
  const float* Row(const void* table, int64_t position, float* scratch) const {
    const float* row = Widen(Advance(table, type, position * pitch), type, pairs, scratch);
    float* arranged = scratch + pairs;
    if (interleaved) {
      for (int64_t pair = 0; pair < pairs; ++pair) {
        arranged[2 * pair] = row[pair] * first_sign;
        arranged[2 * pair + 1] = row[pair] * sign;
      }
      return arranged;
    }
    if (sign == 1) return row;
    std::transform(row, row + pairs, arranged, std::negate{});
    return arranged;
  }
};

PreparedKernel PrepareRopeByElement(const Problem& problem) {
  const FloatType type = FloatTypeOf(problem.output().dtype);
  return {[type, rows = ops::RopeRows(problem), size = problem.output().shape().back(),
           rotate = Simd().norms->rotate_halves[type],
           threads = problem.threads](const Arguments& arguments) {
    rows.ParallelElements(threads, size, [&](const auto& at) {
      rotate(Advance(arguments.inputs[kInput], type, at[1]),
             Advance(arguments.inputs[kCos], type, at[2]),
             Advance(arguments.inputs[kSin], type, at[3]),
             Advance(arguments.outputs[0], type, at[0]), size / 2);
    });
  }};
}

PreparedKernel PrepareRope(const Problem& problem) {
  if (!problem.has_input(kPositions)) return PrepareRopeByElement(problem);
  const Layout& input = problem.input(kInput).layout;
  const size_t head_axis = input.rank() - 2;
  const FloatType type = FloatTypeOf(problem.output().dtype);
  const FloatType table_type = FloatTypeOf(problem.input(kCos).dtype);
  const int64_t pairs = input.shape.back() / 2;
  const bool interleaved = problem.attributes.GetBool("interleaved");
  const float sign = problem.attributes.GetBool("inverse") ? -1.0F : 1.0F;
  const Angles cosines{table_type, problem.input(kCos).strides()[0], pairs, interleaved, 1, 1};
  const Angles sines{table_type, problem.input(kSin).strides()[0], pairs, interleaved, -sign, sign};
  // Workers keep to cache lines of their own.
  const int64_t scratch_floats = RoundUp<int64_t>(6 * pairs, 16);

  const auto run = [=, tokens = ops::RopeTokens(problem), rotate = Simd().norms->rope[type],
                    heads = input.shape[head_axis], input_pitch = input.strides[head_axis],
                    output_pitch =
                        problem.output().strides()[head_axis]](const Arguments& arguments) {
    const auto compute = [&](int64_t to, int64_t from, int64_t position, int worker) {
      float* scratch = static_cast<float*>(arguments.workspace) + worker * scratch_floats;
      rotate({Advance(arguments.inputs[kInput], type, from), input_pitch,
              Advance(arguments.outputs[0], type, to), output_pitch, heads, pairs, interleaved,
              cosines.Row(arguments.inputs[kCos], position, scratch),
              sines.Row(arguments.inputs[kSin], position, scratch + 3 * pairs)});
    };
    tokens.ForEach(arguments.inputs[kPositions], compute);
  };
  return {run, FloatBytes(scratch_floats * problem.threads)};
}

}  // namespace

void AddRope(KernelList& list) {
  list.Add(schema::Rope::kName, "vector", SupportsRope, PrepareRope);
}

}  // namespace infini::cpu
