#include "ops/matmul/matmul.h"

#include <type_traits>

#include "ops/builtin.h"
#include "ops/elementwise/activation.h"
#include "ops/host/dot.h"
#include "ops/host/strided_loop.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

enum Input : size_t { kA, kB, kBias, kResidual };

void MatMulShape(Inference& inference) {
  std::optional<Dims>& shape = inference.output().shape;
  const Dims product = ProductShape(inference.name(kA), inference.shape(kA), inference.name(kB),
                                    inference.shape(kB));
  shape = product;
  for (const Input input : {kBias, kResidual}) {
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

template <typename Wide>
PreparedKernel PrepareMatMul(const Problem& problem) {
  const MatMulLayouts layouts(problem);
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
    const int64_t depth = layouts.a.shape[last];
    ParallelRanges(threads, results.count(), depth, [&](int64_t index, int64_t end, int) {
      results.ForEachElement(index, end, [&](const StridedLoop::Offsets& at) {
        const int64_t column = index++ % layouts.output.shape[last];
        Wide sum = Dot<Wide>(dtype, {inputs[kA], at[1], layouts.a.strides[last]},
                             {inputs[kB], at[2], layouts.b.strides[last - 1]}, depth);
        sum = Multiply(alpha, sum);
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
    : MatMulLayouts(problem.input(kA).layout, problem.input(kB).layout,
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
  definitions.push_back({
      .name = "matmul",
      .summary = "activation(alpha * a @ b + bias + beta * residual), with NumPy's matmul. The "
                 "bias is [N]. The residual ends in N, and otherwise broadcasts with the product.",
      .inputs = {{"a"}, {"b"}, Optional("bias"), Optional("residual")},
      .attributes = WithActivation({{"alpha", 1.0}, {"beta", 1.0}}),
      .type_rule =
          [](Inference& inference) {
            UniformType(TypeClass::kNumber)(inference);
            RequireFactor(inference, "alpha");
            RequireFactor(inference, "beta");
            CheckActivation(inference);
          },
      .shape_rule = MatMulShape,
      .reference =
          [](const Problem& problem) {
            return WithWideType(problem.output().dtype,
                                [&]<typename Wide>(Wide) { return PrepareMatMul<Wide>(problem); });
          },
      .in_place_inputs = {kResidual},
      .operations_per_result =
          [](const Problem& problem) {
            return 2 * static_cast<double>(problem.input(kA).shape().back());
          },
  });
}

}  // namespace infini::ops
