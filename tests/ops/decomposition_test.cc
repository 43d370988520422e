// Each decomposition, run part by part, against the reference kernel of the whole operator.
#include <cmath>
#include <deque>

#include "support/arrays.h"
#include "support/errors.h"

namespace infini::test {
namespace {

using OptionalArrays = std::vector<std::optional<Array>>;

// Computes each part at once, with its reference kernel or else with its own decomposition.
class EagerBuilder final : public ops::ExpressionBuilder {
 public:
  ops::Expression Constant(Array array) {
    const ops::TensorInfo info = ops::TensorInfo::WithValues(array.view);
    return {*this, &tensors_.emplace_back(Computed{std::move(array), info})};
  }

  static const Array& ArrayOf(const ops::Expression& tensor) {
    return static_cast<const Computed*>(tensor.handle())->array;
  }

  ops::Expressions Evaluate(const ops::Definition& op, const ops::Expressions& inputs,
                            const ops::Attributes& attributes) {
    ops::Inputs views;
    for (const ops::Expression& input : inputs) {
      views.push_back(input ? std::optional(ArrayOf(input).view) : std::nullopt);
    }
    ops::Config config;
    config.set_implementation_index(ops::kReferenceImplementation);
    ops::Expressions outputs;
    for (Array& output : ops::Evaluate(op, attributes, views, config)) {
      outputs.push_back(Constant(std::move(output)));
    }
    return outputs;
  }

  static ops::Expressions Decompose(const ops::Definition& op, ops::Expressions inputs,
                                    const ops::Attributes& attributes) {
    inputs.resize(op.InputCount(inputs.size()));
    return op.decomposition ? op.decomposition(inputs, op.Resolve(attributes)) : ops::Expressions{};
  }

  ops::Expressions Apply(std::string_view name, const ops::Expressions& inputs,
                         const ops::Attributes& attributes) override {
    const ops::Definition& op = ops::FindOperator(name);
    const ops::Expressions parts = Decompose(op, inputs, attributes);
    return parts.empty() ? Evaluate(op, inputs, attributes) : parts;
  }
  ops::Expression Scalar(DataType dtype, double value) override {
    return Constant(Convert(ops::Tensor(&value, {}, DataType::kFloat64), dtype));
  }
  ops::Expression Integers(const Sizes& values) override {
    return Constant(
        Array::CopyOf({const_cast<int64_t*>(values.data()), {values.size()}, DataType::kInt64}));
  }
  const ops::TensorInfo& InfoOf(const ops::Expression& tensor) const override {
    return static_cast<const Computed*>(tensor.handle())->info;
  }

 private:
  struct Computed {
    Array array;
    ops::TensorInfo info;
  };

  std::deque<Computed> tensors_;
};

// float32 inputs are also tried as float16. Either way a result may be off by a few roundings.
void CheckDecomposition(const std::string& name, const OptionalArrays& arrays,
                        const ops::Attributes& attributes = {}) {
  const ops::Definition& op = ops::FindOperator(name);
  for (const auto& [dtype, tolerance] :
       {std::pair(DataType::kFloat32, 2e-6), {DataType::kFloat16, 4e-3}}) {
    SCOPED_TRACE(name + " in " + std::string(NameOf(dtype)));
    EagerBuilder builder;
    ops::Expressions inputs;
    for (const std::optional<Array>& array : arrays) {
      const bool is_float = array && array->view.dtype() == DataType::kFloat32;
      inputs.push_back(array ? builder.Constant(is_float ? Convert(array->view, dtype) : *array)
                             : ops::Expression());
    }
    const ops::Expressions actual = EagerBuilder::Decompose(op, inputs, attributes);
    const ops::Expressions expected = builder.Evaluate(op, inputs, attributes);
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t index = 0; index < expected.size(); ++index) {
      const auto values = [](const ops::Expression& tensor) {
        return Values(Convert(EagerBuilder::ArrayOf(tensor).view, DataType::kFloat64).view);
      };
      EXPECT_EQ(actual[index].dtype(), dtype);
      EXPECT_EQ(actual[index].info().shape, expected[index].info().shape);
      EXPECT_TRUE(AllClose(values(actual[index]), values(expected[index]), tolerance, tolerance));
    }
  }
}

Array Int64s(const Sizes& shape, const std::vector<double>& values) {
  return FromValues(DataType::kInt64, shape, values);
}

TEST(Decompositions, OfElementwiseOperators) {
  const Array extremes =
      FromValues(DataType::kFloat32, {7}, {0, NAN, INFINITY, 200, -200, 1e-4, -30});
  for (const ops::Definition* op : ops::ListOperators()) {
    if (!op->is_elementwise || !op->decomposition) continue;
    if (op->name.ends_with("quantize"))
      continue;  // They have integers, and are tested through ONNX.
    OptionalArrays inputs = {RandomFloats({3, 40}, 6)};
    while (inputs.size() < op->inputs.size()) {
      inputs.emplace_back(RandomFloats({40}, 3));
    }
    CheckDecomposition(op->name, inputs);
    if (inputs.size() == 1) CheckDecomposition(op->name, {extremes});
  }
  CheckDecomposition("clamp", {RandomFloats({40})}, {{"min", -0.25}, {"max", 0.5}});
}

TEST(Decompositions, OfSoftmaxAndTheNorms) {
  const Array x = RandomFloats({2, 3, 8}, 5);
  for (const int axis : {0, -1}) {
    CheckDecomposition("softmax", {x}, {{"axis", axis}});
    CheckDecomposition("log_softmax", {x}, {{"axis", axis}});
  }
  CheckDecomposition("layer_norm", {x});
  CheckDecomposition("layer_norm", {x, RandomFloats({3, 8}), RandomFloats({3, 8})}, {{"axis", 1}});
  CheckDecomposition("rms_norm", {RandomFloats({2, 8}, 1000)});
  CheckDecomposition("add_rms_norm", {x, RandomFloats({2, 3, 8}), RandomFloats({8})},
                     {{"eps", 0.5}});
}

TEST(Decompositions, OfLogSoftmaxKeepsTheLogarithmOfAProbabilityNearOne) {
  EagerBuilder builder;
  const ops::Expression x = builder.Constant(FromValues(DataType::kFloat32, {2}, {0, -40}));
  EXPECT_TRUE(AllClose(Values(EagerBuilder::ArrayOf(x.Apply("log_softmax")).view),
                       {-std::exp(-40), -40}, 0, 1e-6));
}

TEST(Decompositions, OfAConvolutionsEpilogue) {
  CheckDecomposition(
      "conv",
      {RandomFloats({2, 3, 4, 5}), RandomFloats({4, 3, 2, 2}), RandomFloats({4}),
       RandomFloats({2, 4, 3, 4})},
      {{"activation", "hard_sigmoid"}, {"activation_parameters", ops::Floats{0.3, 0.4}}});
}

TEST(Decompositions, OfRope) {
  const Array x = RandomFloats({2, 3, 2, 8});
  for (const int form : {0, 1, 2, 3}) {
    const ops::Attributes attributes = {{"interleaved", form % 2}, {"inverse", form / 2}};
    CheckDecomposition("rope",
                       {x, Int64s({3}, {4, 0, 2}), RandomFloats({5, 4}), RandomFloats({5, 4})},
                       attributes);
    CheckDecomposition("rope", {x, std::nullopt, RandomFloats({4, 1, 3, 1, 8}), RandomFloats({8})},
                       attributes);
  }
  EXPECT_THAT(
      [&] {
        CheckDecomposition(
            "rope", {x, Int64s({3}, {4, -1, 2}), RandomFloats({5, 4}), RandomFloats({5, 4})});
      },
      FailsWith("positions holds -1"));
}

TEST(Decompositions, OfAttention) {
  const Array query = RandomFloats({2, 4, 3, 8});
  const Array key = RandomFloats({2, 2, 4, 8});
  const Array value = RandomFloats({2, 2, 4, 5});
  const std::vector<double> seen = {1, 0, 1, 1, 0, 0, 0, 0, 0, 1, 1, 0};
  const Array flags = Convert(FromValues(DataType::kFloat32, {3, 4}, seen).view, DataType::kBool);
  const Array hidden_row = FromValues(DataType::kFloat32, {3, 1}, {0.5, -INFINITY, -1});
  for (const std::optional<Array>& mask :
       OptionalArrays{std::nullopt, flags, hidden_row, RandomFloats({4})}) {
    for (const bool is_causal : {false, true}) {
      CheckDecomposition("attention", {query, key, value, mask}, {{"causal", is_causal}});
      CheckDecomposition(
          "attention",
          {query, key, value, mask, Int64s({3, 1}, {-2, 3, 1}), Int64s({3, 1}, {2, 3, 9})},
          {{"causal", is_causal}, {"scale", 1.5}});
    }
    for (const bool drops_nan : {false, true}) {
      CheckDecomposition("attention", {RandomFloats({1, 8}), key, RandomFloats({2, 4, 5}), mask},
                         {{"broadcast", true},
                          {"repeats", 3},
                          {"zero_masked_rows", false},
                          {"drop_nan_weights", drops_nan}});
    }
  }
}

TEST(Decompositions, OfExtendingACache) {
  for (const double length : {4, 7}) {
    CheckDecomposition("extend_cache", {RandomFloats({2, 2, 5, 3}), RandomFloats({2, 2, 2, 3}),
                                        Int64s({2}, {0, 2}), Int64s({1}, {length})});
  }
}

}  // namespace
}  // namespace infini::test
