// Products with, and rows of, a weight that is stored in fewer bits than it is computed in.
#include "ops/matmul/narrow.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/builtin.h"
#include "ops/elementwise/activation.h"
#include "ops/host/elements.h"
#include "ops/host/parallel.h"
#include "ops/matmul/matmul.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

using enum NarrowWeight::Input;

constexpr DataType kReal = DataType::kFloat32;

void RequireExactType(const Inference& inference, size_t input, DataType needed) {
  if (!inference.has_input(input) || inference.dtype(input) == needed) return;
  Fail("{} must be {}, but is {}", inference.name(input), NameOf(needed),
       NameOf(inference.dtype(input)));
}

void RequireStoredFloat(const Inference& inference, size_t input) {
  if (inference.has_input(input) && !IsHalf(inference.dtype(input)))
    RequireExactType(inference, input, kReal);
}

void CheckCoding(const Attributes& attributes) {
  const int64_t bits = attributes.GetInt("bits");
  const int64_t block_size = attributes.GetInt("block_size");
  if (bits != 2 && bits != 4 && bits != 8) {
    Fail(Error::Kind::kArgument, "bits must be 2, 4 or 8, but is {}", bits);
  }
  constexpr int64_t kMaxBlockSize = int64_t{1} << 30;
  if (block_size < 8 || block_size % 8 != 0 || block_size > kMaxBlockSize) {
    Fail(Error::Kind::kArgument, "block_size must be a multiple of 8 from 8 to {}, but is {}",
         kMaxBlockSize, block_size);
  }
}

void WeightType(Inference& inference) {
  inference.output().dtype = kReal;
  if (inference.attributes.GetInt("bits") == 0) {
    if (inference.has_input(kScales) || inference.has_input(kZeros))
      Fail("scales and zeros need bits");
    return RequireStoredFloat(inference, kWeight);
  }
  CheckCoding(inference.attributes);
  if (!inference.has_input(kScales)) Fail("codes need scales");
  RequireExactType(inference, kWeight, DataType::kUInt8);
  RequireStoredFloat(inference, kScales);
  RequireStoredFloat(inference, kZeros);
}

// [rows, depth]
Dims WeightShape(const Inference& inference) {
  RequireRank(inference, kWeight, 2, "a matrix");
  const Dims& stored = inference.shape(kWeight);
  const int64_t bits = inference.attributes.GetInt("bits");
  if (bits == 0) return stored;
  const int64_t depth = inference.attributes.GetInt("depth");
  const int64_t block_size = inference.attributes.GetInt("block_size");
  if (depth < 1) Fail("depth must be positive, but is {}", depth);
  const int64_t blocks = (depth - 1) / block_size + 1;
  RequireShapeBeside(inference, kWeight, {stored[0], Dim(blocks) * (block_size * bits / 8)});
  RequireShapeBeside(inference, kScales, {stored[0], blocks});
  RequireShapeBeside(inference, kZeros, {stored[0], blocks});
  return {stored[0], depth};
}

// Reads the values of a weight one by one.
class WeightReader {
 public:
  explicit WeightReader(const Problem& problem) : form_(problem), operands_(problem.inputs) {}

  const NarrowWeight& form() const { return form_; }

  double At(const Arguments& arguments, int64_t row, int64_t index) const {
    const auto element = [&](size_t input, int64_t column) {
      const Operand& operand = operands_[input].value();
      return LoadOne<double>(operand.dtype, arguments.inputs[input],
                             row * operand.strides()[0] + column * operand.strides()[1]);
    };
    if (!form_.has_codes()) return element(kWeight, index);
    const int64_t bit = index * form_.bits;
    const auto byte = static_cast<unsigned>(element(kWeight, bit / 8));
    const unsigned code = (byte >> (bit % 8)) & ((1U << form_.bits) - 1);
    const int64_t block = index / form_.block_size;
    const double zero =
        operands_[kZeros] ? element(kZeros, block) : static_cast<double>(form_.middle_code());
    return (code - zero) * element(kScales, block);
  }

 private:
  NarrowWeight form_;
  std::vector<std::optional<Operand>> operands_;
};

void ProductType(Inference& inference) {
  for (const size_t input : {size_t{0}, size_t{kBias}, size_t{kResidual}}) {
    RequireExactType(inference, input, kReal);
  }
  WeightType(inference);
  CheckActivation(inference);
}

void ProductShapeRule(Inference& inference) {
  const Dims weight = WeightShape(inference);
  const Dims product = ProductShape("a", inference.shape(0), "the weight", {weight[1], weight[0]});
  RequireShapeBeside(inference, kBias, {weight[0]});
  inference.output().shape = product;
  if (!inference.has_input(kResidual)) return;
  const Dims& residual = inference.shape(kResidual);
  inference.output().shape = TryBroadcast(product, residual);
  if (!inference.output().shape || residual.empty() || residual.back().Differs(weight[0])) {
    Fail("the product is {}, which residual of shape {} does not fit", ToString(product),
         ToString(residual));
  }
}

PreparedKernel PrepareProduct(const Problem& problem) {
  const WeightReader weight(problem);
  const Layout output = problem.output().layout;
  Sizes a_shape = output.shape;
  a_shape.back() = weight.form().depth;
  const Layout a = problem.input(0).layout.BroadcastTo(a_shape);
  const auto addend = [&](size_t input) {
    return (problem.has_input(input) ? problem.input(input).layout : Layout{})
        .BroadcastTo(output.shape);
  };
  return {[=, bias = addend(kBias), residual = addend(kResidual),
           activate = ReferenceActivation(problem),
           threads = problem.threads](const Arguments& arguments) {
    const int64_t columns = weight.form().rows;
    const int64_t depth = weight.form().depth;
    ParallelRanges(threads, output.count(), depth, [&](int64_t index, int64_t end, int) {
      for (; index < end; ++index) {
        double sum = 0;
        for (int64_t k = 0; k < depth; ++k) {
          sum += arguments.input<float>(0)[a.OffsetOf(index / columns * depth + k)] *
                 weight.At(arguments, index % columns, k);
        }
        if (const auto* data = arguments.input<float>(kBias)) sum += data[bias.OffsetOf(index)];
        if (const auto* data = arguments.input<float>(kResidual))
          sum += data[residual.OffsetOf(index)];
        StoreOne(kReal, arguments.outputs[0], output.OffsetOf(index), activate(sum));
      }
    });
  }};
}

PreparedKernel PrepareGather(const Problem& problem) {
  return {[weight = WeightReader(problem), indices = problem.input(0),
           output = problem.output().layout](const Arguments& arguments) {
    const int64_t depth = weight.form().depth;
    for (int64_t index = 0; index < indices.layout.count(); ++index) {
      const int64_t row = ResolveIndex(
          LoadOne<int64_t>(indices.dtype, arguments.inputs[0], indices.layout.OffsetOf(index)),
          weight.form().rows);
      for (int64_t k = 0; k < depth; ++k) {
        StoreOne(kReal, arguments.outputs[0], output.OffsetOf(index * depth + k),
                 weight.At(arguments, row, k));
      }
    }
  }};
}

}  // namespace

NarrowWeight::NarrowWeight(const Problem& problem)
    : bits(problem.attributes.GetInt("bits")),
      block_size(problem.attributes.GetInt("block_size")),
      rows(problem.input(kWeight).shape()[0]),
      depth(has_codes() ? problem.attributes.GetInt("depth") : problem.input(kWeight).shape()[1]) {}

void DefineNarrowWeights(Definitions& definitions) {
  const Attributes coding{{"bits", 0}, {"block_size", 0}, {"depth", 0}};
  definitions.push_back({
      .name = "narrow_matmul",
      .summary = "activation(a @ weight.T + bias + residual), for a NarrowWeight.",
      .inputs = {{"a"},
                 {"weight"},
                 Optional("scales"),
                 Optional("zeros"),
                 Optional("bias"),
                 Optional("residual")},
      .attributes = WithActivation(coding),
      .type_rule = ProductType,
      .shape_rule = ProductShapeRule,
      .reference = PrepareProduct,
      .is_internal = true,
      .operations_per_result =
          [](const Problem& problem) {
            return 2 * static_cast<double>(NarrowWeight(problem).depth);
          },
  });
  definitions.push_back({
      .name = "narrow_gather",
      .summary = "The rows of a NarrowWeight at the indices. A negative one counts from the end.",
      .inputs = {{"indices"}, {"weight"}, Optional("scales"), Optional("zeros")},
      .attributes = coding,
      .type_rule =
          [](Inference& inference) {
            RequireType(inference, 0, TypeClass::kInteger);
            WeightType(inference);
          },
      .shape_rule =
          [](Inference& inference) {
            const Dim depth = WeightShape(inference)[1];
            inference.output().shape.emplace(inference.shape(0)).push_back(depth);
          },
      .reference = PrepareGather,
      .is_internal = true,
  });
}

}  // namespace infini::ops
