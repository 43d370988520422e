// Operators that a module registers.
#include <algorithm>

#include "infini/ops/schemas/elementwise.h"
#include "sim/opaque_device.h"
#include "support/errors.h"
#include "support/onnx_builder.h"

namespace infini::test {
namespace {

INFINI_OPERATOR(Negated, "negated");

int tap_runs = 0;

// neg under another name.
ops::Definition NegatedAs(const std::string& name, const std::string& onnx_type = "") {
  const ops::Definition& neg = ops::FindOperator("neg");
  return {.name = name,
          .summary = "-x",
          .inputs = schema::Unary::Inputs(),
          .type_rule = neg.type_rule,
          .shape_rule = neg.shape_rule,
          .reference = neg.reference,
          .onnx_type = onnx_type};
}

class CustomOperators : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    if (device) return;
    ops::RegisterOperator(NegatedAs("negated", "test.Negated"));

    ops::Definition tap = NegatedAs("tap", "test.Tap");
    tap.has_effects = true;
    tap.reference = [negate = tap.reference](const ops::Problem& problem) -> ops::PreparedKernel {
      return {[kernel = negate(problem)](const ops::Arguments& arguments) {
        ++tap_runs;
        kernel.run(arguments);
      }};
    };
    ops::RegisterOperator(tap);

    ops::Definition endless = NegatedAs("endless", "test.Endless");
    endless.decomposition = [](const ops::Expressions& inputs, const ops::Attributes&) {
      return ops::Expressions{inputs[0].Apply("endless")};
    };
    ops::RegisterOperator(endless);

    device = OpaqueDevice::Install(rt::Device::Type::kHygon);
    device->AddKernel("negated");
  }

  static inline std::shared_ptr<OpaqueDevice> device;
};

TEST_F(CustomOperators, HaveAClassLikeAnyOther) {
  const Array x = FromValues(DataType::kFloat32, {2}, {1, -2});
  Array y = RandomFloats({2});
  Negated::Call(x.view, y.view);
  EXPECT_EQ(Values(y.view), (std::vector<double>{-1, 2}));
}

TEST_F(CustomOperators, RunInAModelOnTheirOwnKernels) {
  OnnxBuilder net;
  const Model model = net.Load({net.Node("test.Negated", {net.Input("x", {2})})},
                               {.device = "hygon", .fallback = false});
  const Array x = FromValues(DataType::kFloat32, {2}, {1, -2});
  EXPECT_EQ(Values(model.Run({{"x", x.view}})[0].tensor), (std::vector<double>{-1, 2}));
}

TEST_F(CustomOperators, RefuseAnAttributeThatTheyLack) {
  OnnxBuilder net;
  const std::string y = net.Node("test.Negated", {net.Input("x", {2})}, {{"gain", 2.0}});
  EXPECT_THAT([&] { net.Load({y}); }, FailsWith("Negated", "gain"));
}

TEST_F(CustomOperators, WithEffectsAreNeitherFoldedNorMergedNorDropped) {
  OnnxBuilder net;
  const std::string x = net.Input("x", {2});
  net.Node("test.Tap", {x});
  const std::string twice = net.Node("Add", {net.Node("test.Tap", {x}), net.Node("test.Tap", {x})});
  const std::string of_constant = net.Node("test.Tap", {net.Constant(RandomFloats({2}))});
  tap_runs = 0;
  const Model model = net.Load({twice, of_constant});
  EXPECT_EQ(tap_runs, 0);
  for (const int expected : {4, 8}) {
    model.Run({{"x", RandomFloats({2}).view}});
    EXPECT_EQ(tap_runs, expected);
  }
}

TEST_F(CustomOperators, FallBackIfTheirDecompositionNeverEnds) {
  OnnxBuilder net;
  const Model model =
      net.Load({net.Node("test.Endless", {net.Input("x", {2})})}, {.device = "hygon"});
  EXPECT_THAT(model.Explain(), testing::HasSubstr("[fallback: hygon has no endless kernel]"));
}

TEST_F(CustomOperators, MustBeCompleteAndNew) {
  const auto registering = [](const ops::Definition& op) {
    return [op] { ops::RegisterOperator(op); };
  };
  for (const char* name : {"relu", "gemm", "negated"}) {
    EXPECT_THAT(registering(NegatedAs(name)), FailsWith(name, "the name is taken"));
  }
  EXPECT_THAT(registering(NegatedAs("My.Op")), FailsWith("snake_case"));
  EXPECT_THAT(registering(NegatedAs("other", "Relu")), FailsWith("must start with a domain"));
  EXPECT_THAT(registering(NegatedAs("other", "test.Tap")), FailsWith("tap has that onnx_type"));
  ops::Definition incomplete = NegatedAs("other");
  incomplete.reference = nullptr;
  EXPECT_THAT(registering(incomplete), FailsWith("a reference kernel"));
}

}  // namespace
}  // namespace infini::test
