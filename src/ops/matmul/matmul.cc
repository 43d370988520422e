#include "ops/matmul/matmul.h"

#include <type_traits>

#include "infini/ops/registry.h"
#include "ops/builtin.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/program.h"
#include "ops/host/dot.h"
#include "ops/host/strided_loop.h"
#include "ops/quantization/encoded_weight.h"
#include "ops/quantization/int8.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

using enum schema::MatMul::Input;

constexpr WeightInputs kWeight = schema::MatMul::kWeightInputs;

bool IsInt8(const Encoding* encoding) {
  return encoding != nullptr && encoding->scaling == Encoding::Scaling::kPerRow;
}

void RequireOmitted(const Inference& inference, size_t input) {
  if (inference.has_input(input)) Fail("{} does not go with this encoding", inference.name(input));
}

void MatMulType(Inference& inference) {
  const Attributes& attributes = inference.attributes;
  const Encoding* encoding = EncodingOf(attributes);
  if (encoding != nullptr &&
      (attributes.GetFloat("alpha") != 1 || attributes.GetFloat("beta") != 1))
    Fail(Error::Kind::kArgument, "with an encoded weight, alpha and beta must be 1");
  if (IsInt8(encoding)) return Int8ProductType(inference);

  RequireOmitted(inference, kAZero);
  if (attributes.GetString("to") != "int32" || attributes.GetFloat("output_scale") != 1 ||
      attributes.GetFloat("output_zero") != 0) {
    Fail(Error::Kind::kArgument, "to, output_scale and output_zero need the encoding int8");
  }
  if (encoding != nullptr) {
    for (const size_t input : {kA, kBias, kResidual}) {
      RequireExactType(inference, input, DataType::kFloat32);
    }
    CheckWeightTypes(inference, kWeight);
    inference.output().dtype = DataType::kFloat32;
  } else {
    RequireOmitted(inference, kScales);
    RequireOmitted(inference, kZeros);
    UniformType(TypeClass::kNumber)(inference);
    RequireFactor(inference, "alpha");
    RequireFactor(inference, "beta");
  }
  CheckActivation(inference);
}

// As the right factor: [..., K, N].
Dims ShapeOfB(const Inference& inference) {
  if (EncodingOf(inference.attributes) == nullptr) return inference.shape(kB);
  if (Dims b = inference.shape(kB); b.size() >= 2 && IsInt8(EncodingOf(inference.attributes))) {
    std::swap(b[b.size() - 2], b.back());
    return b;
  }
  const Dims weight = WeightShape(inference, kWeight);
  return {weight[1], weight[0]};
}

void MatMulShape(Inference& inference) {
  std::optional<Dims>& shape = inference.output().shape;
  const Dims product = ProductShape(inference.name(kA), inference.shape(kA), inference.name(kB),
                                    ShapeOfB(inference));
  shape = product;
  for (const size_t input : {kBias, kResidual}) {
    if (!inference.has_input(input)) continue;
    if (inference.shape(kB).size() < 2 || (input == kResidual && inference.shape(kA).size() < 2)) {
      Fail("with {}, {} and {} need at least two axes", inference.name(input), inference.name(kA),
           inference.name(kB));
    }
    const Dims& addend = inference.shape(input);
    shape = TryBroadcast(product, addend);
    if (!shape || addend.empty() || addend.back().Differs(product.back()) ||
        (input == kBias && addend.size() != 1)) {
      Fail("the product is {}, which {} of shape {} does not fit", ToString(product),
           inference.name(input), ToString(addend));
    }
  }
  if (!IsInt8(EncodingOf(inference.attributes))) return;
  shape = product;
  CheckInt8ProductShapes(inference, -1);
}

Layout LayoutOfB(const Problem& problem) {
  const Layout& b = problem.input(kB).layout;
  if (EncodingOf(problem.attributes) == nullptr) return b;
  Sizes rows = b.shape;
  rows.back() = problem.input(kA).shape().back();
  Layout decoded = Layout::Dense(rows);
  std::swap(decoded.shape[b.rank() - 2], decoded.shape.back());
  std::swap(decoded.strides[b.rank() - 2], decoded.strides.back());
  return decoded;
}

Layout WithUnitAxis(const Layout& layout, size_t position) {
  Layout result = layout.Axes(0, position);
  result.shape.push_back(1);
  result.strides.push_back(0);
  for (size_t axis = position; axis < layout.rank(); ++axis) {
    result.shape.push_back(layout.shape[axis]);
    result.strides.push_back(layout.strides[axis]);
  }
  return result;
}

// dot(arguments, offset in a, offset in b, column) gives the sum for one result.
template <typename Wide, typename DotProduct>
PreparedKernel PrepareWithDot(const Problem& problem, const MatMulLayouts& layouts,
                              const DotProduct& dot) {
  const size_t last = layouts.output.rank() - 1;
  // Where each result's row of a and column of b start.
  Layout rows{layouts.output.shape, layouts.a.strides};
  Layout columns{layouts.output.shape, layouts.b.strides};
  rows.strides[last] = 0;
  columns.strides[last - 1] = 0;
  const StridedLoop results({layouts.output, rows, columns, layouts.residual},
                            StridedLoop::Walk::kRowMajor);
  const int64_t bias_step = problem.has_input(kBias) ? problem.input(kBias).strides()[0] : 0;
  const auto alpha = AsFactor<Wide>(problem.attributes.GetFloat("alpha"));
  const auto beta = AsFactor<Wide>(problem.attributes.GetFloat("beta"));

  return {[=, dtype = problem.output().dtype, activate = ReferenceActivation(problem),
           threads = problem.threads](const Arguments& arguments) {
    const void* const* inputs = arguments.inputs;
    const int64_t k = layouts.a.shape[last];
    ParallelRanges(threads, results.count(), k, [&](int64_t index, int64_t end, int) {
      results.ForEachElement(index, end, [&](const StridedLoop::Offsets& at) {
        const int64_t column = index++ % layouts.output.shape[last];
        Wide sum = Multiply(alpha, dot(arguments, at[1], at[2], column));
        if (inputs[kBias]) sum = Add(sum, LoadOne<Wide>(dtype, inputs[kBias], column * bias_step));
        if (inputs[kResidual]) {
          sum = Add(sum, Multiply(beta, LoadOne<Wide>(dtype, inputs[kResidual], at[3])));
        }
        if constexpr (std::is_floating_point_v<Wide>) sum = activate(sum);
        StoreOne(dtype, arguments.outputs[0], at[0], sum);
      });
    });
  }};
}

template <typename Wide>
PreparedKernel PreparePlain(const Problem& problem) {
  const MatMulLayouts layouts(problem);
  const auto dot = [dtype = problem.output().dtype, k = layouts.a.shape.back(),
                    a_step = layouts.a.strides.back(),
                    b_step = layouts.b.strides[layouts.b.rank() - 2]](
                       const Arguments& arguments, int64_t a, int64_t b, int64_t /*column*/) {
    return Dot<Wide>(dtype, {arguments.inputs[kA], a, a_step}, {arguments.inputs[kB], b, b_step},
                     k);
  };
  return PrepareWithDot<Wide>(problem, layouts, dot);
}

PreparedKernel PrepareWeightOnly(const Problem& problem) {
  const MatMulLayouts layouts(problem);
  const auto dot = [reader = WeightReader(problem, kWeight), a_step = layouts.a.strides.back()](
                       const Arguments& arguments, int64_t a, int64_t /*b*/, int64_t column) {
    return reader.Dot(arguments, column, arguments.input<float>(kA) + a, a_step);
  };
  return PrepareWithDot<double>(problem, layouts, dot);
}

PreparedKernel PrepareInt8(const Problem& problem) {
  const Problem wide{
      FindOperator(schema::MatMul::kName).attributes,
      {DenseFloat64(problem.input(kA)), Operand{DataType::kFloat64, LayoutOfB(problem)}, {}, {}},
      {DenseFloat64(problem.output())},
      {},
      problem.threads};
  return PrepareInt8Product(problem, PreparePlain<double>(wide), -1);
}

PreparedKernel PrepareMatMul(const Problem& problem) {
  if (const Encoding* encoding = EncodingOf(problem.attributes))
    return IsInt8(encoding) ? PrepareInt8(problem) : PrepareWeightOnly(problem);
  return WithWideType(problem.output().dtype,
                      [&]<typename Wide>(Wide) { return PreparePlain<Wide>(problem); });
}

// For a device that cannot read the encoding. A constant weight is then decoded once, at load.
Expressions DecomposeMatMul(const Expressions& inputs, const Attributes& attributes) {
  const Encoding* encoding = EncodingOf(attributes);
  if (encoding == nullptr || IsInt8(encoding)) return {};
  const Expression rows = inputs[kB].With(schema::GetRows::kName, {inputs[kScales], inputs[kZeros]},
                                          EncodingAttributes(attributes));
  const Expression b = rows.Apply("transpose", {{"permutation", Ints{1, 0}}});
  return {
      inputs[kA].With(schema::MatMul::kName, {b, inputs[kBias], inputs[kResidual]},
                      {*attributes.Find("activation"), *attributes.Find("activation_parameters")})};
}

}  // namespace

Dims ProductShape(const std::string& a_name, const Dims& a, const std::string& b_name,
                  const Dims& b) {
  const auto refuse = [&](const char* reason) {
    Fail("{} is {} and {} is {}; {}", a_name, ToString(a), b_name, ToString(b), reason);
  };
  if (a.empty() || b.empty()) refuse("each needs at least one axis");
  if (a.back().Differs(b.size() == 1 ? b[0] : b[b.size() - 2])) refuse("the inner sizes differ");
  const auto batch_of = [](const Dims& dims) {
    return Dims(dims.begin(), dims.end() - std::min<ptrdiff_t>(2, std::ssize(dims)));
  };
  const std::optional<Dims> batch = TryBroadcast(batch_of(a), batch_of(b));
  if (!batch) refuse("the batch axes do not broadcast");
  Dims shape = batch.value();
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

MatMulLayouts::MatMulLayouts(const Problem& problem)
    : MatMulLayouts(problem.input(kA).layout, LayoutOfB(problem),
                    problem.has_input(kResidual) ? problem.input(kResidual).layout : Layout{},
                    problem.output().layout) {}

MatMulLayouts::MatMulLayouts(Layout given_a, Layout given_b, const Layout& given_residual,
                             Layout given_output)
    : a(std::move(given_a)), b(std::move(given_b)), output(std::move(given_output)) {
  if (b.rank() == 1) {
    b = WithUnitAxis(b, 1);
    output = WithUnitAxis(output, output.rank());
  }
  if (a.rank() == 1) {
    a = WithUnitAxis(a, 0);
    output = WithUnitAxis(output, output.rank() - 1);
  }
  const size_t last = output.rank() - 1;
  Sizes a_shape = output.shape;
  Sizes b_shape = output.shape;
  a_shape[last] = b_shape[last - 1] = a.shape.back();
  a = a.BroadcastTo(a_shape);
  b = b.BroadcastTo(b_shape);
  residual = given_residual.BroadcastTo(output.shape);
}

void DefineMatMul(Definitions& definitions) {
  Definition definition{
      .name = schema::MatMul::kName,
      .summary =
          "activation(alpha * a @ b + bias + beta * residual), with NumPy's matmul. The "
          "bias is [N]. The residual ends in N, and otherwise broadcasts with the product.",
      .inputs = schema::MatMul::Inputs(),
      .attributes =
          WithQuantizedOutput(WithEncoding(WithActivation({{"alpha", 1.0}, {"beta", 1.0}}))),
      .type_rule = MatMulType,
      .shape_rule = MatMulShape,
      .reference = PrepareMatMul,
      .decomposition = DecomposeMatMul,
      .in_place_inputs = {kResidual},
      .operations_per_result =
          [](const Problem& problem) {
            return 2 * static_cast<double>(problem.input(kA).shape().back());
          },
      .is_row_wise =
          [](const Signature& signature) {
            const std::optional<Dims>& b = signature.inputs[kB].value().shape;
            return b && b->size() == 2 && !signature.inputs[kResidual];
          },
  };
  definitions.push_back(WithEpilogue(std::move(definition), {-1, kResidual}));
}

}  // namespace infini::ops
