#include <algorithm>

#include "infini/engine.h"
#include "support/arrays.h"
#include "support/errors.h"

namespace infini::test {
namespace {

GraphValue BatchOfRows(GraphBuilder& graph, const std::string& name = "x") {
  return graph.Input(name, DataType::kFloat32, {"batch", 4});
}

TEST(GraphBuilder, FusesALayerThatServesEveryBatch) {
  const Array weight = RandomFloats({4, 3});
  GraphBuilder graph({.threads = 2});
  const GraphValue product = MatMul(BatchOfRows(graph), graph.Constant(Scatter(weight).view));
  const Model model = graph.Build({{"y", graph.Apply("relu", {product + 1})}});
  EXPECT_EQ(model.outputs()[0].TypeText(), "float32[batch, 3]");
  EXPECT_EQ(model.Steps().size(), 1U);

  const std::vector<double> w = Values(weight.view);
  for (const int64_t batch : {1, 5}) {
    const Array x = RandomFloats({batch, 4});
    const std::vector<double> rows = Values(x.view);
    std::vector<double> expected;
    for (int64_t index = 0; index < batch * 3; ++index) {
      double sum = 1;
      for (int64_t k = 0; k < 4; ++k) {
        sum += rows[index / 3 * 4 + k] * w[k * 3 + index % 3];
      }
      expected.push_back(std::max(sum, 0.0));
    }
    EXPECT_TRUE(AllClose(Values(model.Run({{"x", x.view}})[0].tensor), expected, 1e-5));
  }
}

TEST(GraphBuilder, HasArithmeticAndViews) {
  GraphBuilder graph;
  const GraphValue x = graph.Input("x", DataType::kInt64, {std::nullopt, 2});
  const GraphValue flat = x.Transpose({1, 0}).Reshape({x.Size(0) * 2});
  const Model model = graph.Build({{"sum", (10 - flat) * -flat / 2 + 1},
                                   {"less", (flat < 2).Cast(DataType::kInt64)},
                                   {"at most", (flat <= 2).Cast(DataType::kInt64)},
                                   {"more", (flat > 2).Cast(DataType::kInt64)},
                                   {"at least", (flat >= 2).Cast(DataType::kInt64)}});
  std::vector<int64_t> values = {1, 2, 3, 4};
  const std::vector<Output> outputs =
      model.Run({{"x", rt::TensorView(values.data(), {2, 2}, DataType::kInt64)}});
  EXPECT_THAT(Values(outputs[0].tensor), testing::ElementsAre(-3, -9, -7, -11));
  EXPECT_THAT(Values(outputs[1].tensor), testing::ElementsAre(1, 0, 0, 0));
  EXPECT_THAT(Values(outputs[2].tensor), testing::ElementsAre(1, 0, 1, 0));
  EXPECT_THAT(Values(outputs[3].tensor), testing::ElementsAre(0, 1, 0, 1));
  EXPECT_THAT(Values(outputs[4].tensor), testing::ElementsAre(0, 1, 1, 1));
}

TEST(GraphBuilder, RefusesTheFaultyCallAndGoesOn) {
  using enum Error::Category;
  GraphBuilder graph;
  GraphBuilder other;
  const GraphValue x = BatchOfRows(graph);
  alignas(float) char bytes[8] = {};  // NOLINT(modernize-avoid-c-arrays)
  EXPECT_THAT([&] { MatMul(x, x.Reshape({-1, 8, 1})); }, FailsAs(kInput, "matmul(float32["));
  EXPECT_THAT([&] { graph.Apply("frobnicate", {x}); }, FailsAs(kUnsupported, "frobnicate"));
  EXPECT_THAT([&] { graph.Apply("cast", {std::nullopt}); }, FailsAs(kInput, "is missing"));
  EXPECT_THAT([&] { graph.List({1.5}); }, FailsAs(kInput, "must be integers"));
  EXPECT_THAT([&] { x + BatchOfRows(other); }, FailsAs(kInput, "another graph"));
  EXPECT_THAT([&] { GraphOperand(1) + 2; }, FailsAs(kInput, "must be a value"));
  EXPECT_THAT([&] { graph.Constant({nullptr, {2}}); }, FailsAs(kInput, "null pointer"));
  EXPECT_THAT([&] { graph.Constant({bytes + 1, {1}}); }, FailsAs(kInput, "aligned"));
  EXPECT_THAT([&] { graph.Constant({bytes, {1}, rt::Device::Type::kAscend}); },
              FailsAs(kInput, "host memory"));
  EXPECT_THAT([&] { graph.Build({}); }, FailsAs(kInput, "at least one output"));
  EXPECT_THAT(([&] { graph.Build({{"y", x}, {"y", x}}); }), FailsAs(kInput, "name of its own"));

  const Array input = RandomFloats({2, 4});
  const Model model = graph.Build({{"y", x}});
  EXPECT_EQ(Values(model.Run({{"x", input.view}})[0].tensor), Values(input.view));
}

TEST(GraphBuilder, AValueMayOutliveItsBuilderAndItsGraph) {
  const GraphValue x = [] {
    GraphBuilder graph;
    return BatchOfRows(graph);
  }();
  x.builder().Build({{"y", x + x}});
  EXPECT_EQ(x.spec().TypeText(), "float32[batch, 4]");
  EXPECT_THAT([&] { x + x; }, FailsWith("has been built"));
}

}  // namespace
}  // namespace infini::test
