#include <cmath>

#include <limits>

#include "support/arrays.h"
#include "support/errors.h"

namespace infini::test {
namespace {

using ops::FindOperator;

Array Integers(const std::vector<double>& values) {
  return FromValues(DataType::kInt64, {std::ssize(values)}, values);
}

std::vector<double> Compute(const char* op, const std::vector<Array>& arrays,
                            const ops::Attributes& attributes = {}) {
  ops::Inputs inputs;
  for (const Array& array : arrays) {
    inputs.emplace_back(array.view);
  }
  return Values(ops::Evaluate(FindOperator(op), attributes, inputs)[0].view);
}

TEST(Definitions, AreComplete) {
  std::string previous;
  for (const ops::Definition* op : ops::ListOperators()) {
    EXPECT_TRUE(op->type_rule && op->shape_rule && op->reference && !op->inputs.empty() &&
                !op->summary.empty())
        << op->name;
    EXPECT_LT(previous, op->name);
    previous = op->name;
  }
}

TEST(Evaluate, ErrorsNameTheOperatorTheNeedAndTheFact) {
  const Array a = RandomFloats({8, 64});
  const Array b = RandomFloats({32, 10});
  EXPECT_THAT([&] { Compute("matmul", {a, b}); },
              FailsWith("matmul: a is [8, 64] and b is [32, 10]; the inner sizes differ"));
  EXPECT_THAT([&] { Compute("add", {a, b}); }, FailsWith("do not broadcast"));
  EXPECT_THAT([&] { Compute("add", {a, Integers({1})}); }, FailsWith("float32", "int64"));
  EXPECT_THAT([&] { Compute("add", {a}); }, FailsWith("\"other\" is missing"));
  EXPECT_THAT([&] { Compute("relu", {a, a}); }, FailsWith("at most 1"));
  EXPECT_THAT([&] { Compute("softmax", {a}, {{"dim", 0}}); }, FailsWith("no attribute \"dim\""));
  EXPECT_THAT([&] { Compute("softmax", {a}, {{"axis", 0.5}}); }, FailsWith("must be an integer"));
  EXPECT_THAT([&] { Compute("softmax", {a}, {{"axis", 2}}); }, FailsWith("axis 2", "rank 2"));
  EXPECT_THAT([&] { Compute("reshape", {a, Integers({3, -1})}); }, FailsWith("divide evenly"));
  EXPECT_THAT([&] { Compute("gather", {a, Integers({8})}); }, FailsWith("index 8", "size 8"));
  EXPECT_THAT([&] { Compute("div", {Integers({1}), Integers({0})}); }, FailsWith("by zero"));
  EXPECT_THAT([&] { Compute("expand", {a, Integers({0x1p40, 0x1p40, 1, 1})}); },
              FailsWith("overflows"));
  EXPECT_THAT([&] { Compute("nonzero", {a, Integers({3})}); }, FailsWith("count is 3"));
  EXPECT_THAT([] { FindOperator("Relu"); }, FailsWith("unknown operator"));
}

TEST(Evaluate, IntegersWrapAndConversionsSaturate) {
  const double lowest = static_cast<double>(std::numeric_limits<int64_t>::min());
  EXPECT_EQ(Compute("div", {Integers({lowest, -7}), Integers({-1, 2})}),
            (std::vector{lowest, -3.0}));
  EXPECT_EQ(Compute("mul", {Integers({0x1p62}), Integers({4})}), std::vector{0.0});
  EXPECT_EQ(Compute("pow", {Integers({3, -1, 2}), Integers({4, -3, -1})}),
            (std::vector{81.0, -1.0, 0.0}));
  const Array floats = FromValues(DataType::kFloat32, {4}, {NAN, -1e30, 300, -2.9});
  EXPECT_EQ(Compute("cast", {Convert(floats.view, DataType::kInt8)}),
            (std::vector{0.0, -128.0, 127.0, -2.0}));
}

TEST(Views, ReshapeKeepsRowMajorOrderOnAnyStrides) {
  const std::vector<std::vector<double>> shapes = {{24},         {2, 12}, {4, 6},      {6, 1, 4},
                                                   {2, 3, 2, 2}, {3, 8},  {1, 4, 3, 2}};
  int views = 0;
  for (int turn = 0; turn < 300; ++turn) {
    const Array x = Scatter(RandomFloats(shapes[RandomInt(0, 6)]));
    const Array target = Integers(shapes[RandomInt(0, 6)]);
    EXPECT_EQ(Compute("reshape", {x, target}), Values(x.view));
    if (const auto view = ops::ViewOf(FindOperator("reshape"), {}, {x.view, target.view})) {
      EXPECT_EQ(Values(*view), Values(x.view));
      ++views;
    }
  }
  EXPECT_GT(views, 50);
}

TEST(Views, CopiesAreRightBetweenAnyLayouts) {
  ops::Config config;
  config.set_thread_count(3);
  for (int turn = 0; turn < 200; ++turn) {
    const Array x =
        RandomFloats({RandomInt(1, 3), RandomChoice({1, 3, 70}), RandomChoice({0, 2, 9, 130})});
    const Array output = Scatter(RandomFloats(x.view.shape()));
    ops::Copy::Call(ops::Handle(), config, Scatter(x).view, output.view);
    ASSERT_EQ(Values(output.view), Values(x.view));
    ASSERT_TRUE(GapsAreIntact(output));
  }
}

}  // namespace
}  // namespace infini::test
