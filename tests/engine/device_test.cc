// The engine and the kernel contract, on devices whose memory the host cannot read.
#include <algorithm>

#include "sim/opaque_device.h"
#include "support/errors.h"
#include "support/onnx_builder.h"

namespace infini::test {
namespace {

using Type = rt::Device::Type;

// Kernels stay registered, so each set of them borrows another device type.
class Devices : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    if (matmul_only) return;
    OpaqueDevice::Install(Type::kKunlun);
    matmul_only = OpaqueDevice::Install(Type::kCambricon);
    matmul_only->AddPackedMatMul();
    complete = OpaqueDevice::Install(Type::kAscend);
    dense_only = OpaqueDevice::Install(Type::kMoore);
    const ops::Support dense{std::vector(4, ops::Access::kDense),
                             std::vector(2, ops::Access::kDense)};
    for (const ops::Definition* op : ops::ListOperators()) {
      complete->AddKernel(op->name);
      if (op->name != "copy") dense_only->AddKernel(op->name, dense);
    }
  }

  void SetUp() override { matmul_only->counts = complete->counts = {}; }

  void TearDown() override {
    for (const auto& device : {matmul_only, complete, dense_only}) {
      EXPECT_EQ(device->live_allocations(), 0U);
    }
  }

  static constexpr const char* kDriverOnly = "kunlun";
  static constexpr const char* kMatMulOnly = "cambricon:1";
  static constexpr const char* kComplete = "ascend";
  static constexpr const char* kDenseOnly = "moore";
  static inline std::shared_ptr<OpaqueDevice> matmul_only, complete, dense_only;
};

void ExpectCpuResults(const Model& model, const std::string& bytes, const Model::Inputs& inputs) {
  const std::vector<Output> expected = Model::FromBytes(bytes).Run(inputs);
  const std::vector<Output> actual = model.Run(inputs);
  for (size_t index = 0; index < expected.size(); ++index) {
    EXPECT_EQ(actual[index].tensor.shape(), expected[index].tensor.shape());
    EXPECT_TRUE(AllClose(Values(actual[index].tensor), Values(expected[index].tensor), 1e-5));
  }
}

TEST_F(Devices, TheHostFaultsOnTheirMemory) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const rt::Buffer buffer(16, Type::kAscend);
  EXPECT_DEATH(*reinterpret_cast<volatile char*>(buffer.data()) = 1, "");
}

TEST_F(Devices, GiveTheCpusResultsWhateverKernelsTheyHave) {
  const std::string bytes = MixedNetwork();
  for (const char* device : {kDriverOnly, kMatMulOnly, kComplete, kDenseOnly}) {
    SCOPED_TRACE(device);
    const Model model = Model::FromBytes(bytes, {.device = device});
    for (int turn = 0; turn < 12; ++turn) {
      const Array x = Scatter(RandomFloats({RandomInt(1, 2), 3, RandomInt(1, 5), RandomInt(1, 5)}));
      ExpectCpuResults(model, bytes, {{"x", x.view}});
    }
  }
}

TEST_F(Devices, RunBranchesLoopsAndSequences) {
  const std::string bytes = ControlNetwork();
  for (const char* device : {kDriverOnly, kMatMulOnly, kComplete, kDenseOnly}) {
    SCOPED_TRACE(device);
    const Model model = Model::FromBytes(bytes, {.device = device});
    for (int turn = 0; turn < 3; ++turn) {
      const Array x = Scatter(RandomFloats({1, 3, RandomInt(1, 5), RandomInt(1, 5)}));
      ExpectCpuResults(model, bytes, {{"x", x.view}});
    }
  }
  EXPECT_THAT([&] { Model::FromBytes(bytes, {.device = kMatMulOnly, .fallback = false}); },
              FailsAs(Error::Category::kUnsupported, "fallback is off"));
}

TEST_F(Devices, WithAllKernelsOnlyInputsAndOutputsCross) {
  const Model model = Model::FromBytes(MixedNetwork(), {.device = kComplete, .fallback = false});
  complete->counts = {};
  model.Run({{"x", RandomFloats({2, 3, 4, 4}).view}});
  EXPECT_EQ(complete->counts.uploads, 1);
  EXPECT_EQ(complete->counts.downloads, 2);
  EXPECT_GE(complete->counts.launches, 6);
}

TEST_F(Devices, FallbackIsExplainedAndCanBeForbidden) {
  const std::string bytes = MixedNetwork();
  const Model model = Model::FromBytes(bytes, {.device = kMatMulOnly});
  EXPECT_THAT(model.Explain(), testing::HasSubstr("[fallback: cambricon has no conv kernel]"));
  // The bias stays a step of its own, since fusing it would take the product off the device.
  const std::vector<StepInfo> steps = model.Steps();
  const auto matmul = std::ranges::find(steps, "matmul", &StepInfo::op);
  EXPECT_EQ(matmul->kernel + " on " + matmul->device, "opaque on cambricon:1");
  EXPECT_THAT([&] { Model::FromBytes(bytes, {.device = kMatMulOnly, .fallback = false}); },
              FailsWith("fallback is off", "no conv kernel", "no softmax kernel"));
}

TEST_F(Devices, ASharedWeightIsPackedOnceAndOnlyChangedStepsArePreparedAgain) {
  OnnxBuilder net;
  const std::string weight = net.Constant(RandomFloats({6, 6}));
  const std::string twice =
      net.Node("MatMul", {net.Node("MatMul", {net.Input("x", {kDynamic, 6}), weight}), weight});
  const std::string bytes =
      net.Serialize({twice, net.Node("MatMul", {net.Input("y", {2, 6}), weight})});
  const Model model = Model::FromBytes(bytes, {.device = kMatMulOnly, .fallback = false});
  EXPECT_EQ(matmul_only->live_allocations(), 1U);

  const auto prepares_for = [&](int64_t rows) {
    const int before = matmul_only->counts.prepares;
    ExpectCpuResults(model, bytes,
                     {{"x", RandomFloats({rows, 6}).view}, {"y", RandomFloats({2, 6}).view}});
    return matmul_only->counts.prepares - before;
  };
  EXPECT_EQ(prepares_for(3), 2);  // Two of the products are alike.
  EXPECT_EQ(prepares_for(3), 0);
  EXPECT_EQ(prepares_for(5), 1);
  EXPECT_EQ(prepares_for(3), 0);
  EXPECT_EQ(matmul_only->counts.packs, 1);

  // Shapes that recur after many that did not.
  for (int64_t rows = 6; rows < 50; ++rows) {
    prepares_for(rows);
  }
  int prepares = 0;
  for (int64_t turn = 0; turn < 30; ++turn) {
    prepares += prepares_for(50 + turn % 3);
  }
  EXPECT_LT(prepares, 15);
}

TEST_F(Devices, OnlyTheCountOfNonZeroComesBackInMidRun) {
  OnnxBuilder net;
  const std::string positive = net.Node("Relu", {net.Input("x", {kDynamic, 4})});
  const std::string bytes = net.Serialize({net.Node("Neg", {net.Node("NonZero", {positive})})});
  const Model model = Model::FromBytes(bytes, {.device = kComplete, .fallback = false});
  for (int turn = 0; turn < 10; ++turn) {
    complete->counts = {};
    ExpectCpuResults(model, bytes, {{"x", RandomFloats({RandomInt(4, 6), 4}).view}});
    EXPECT_EQ(complete->counts.uploads, 1);
    EXPECT_EQ(complete->counts.downloads, 2);
  }
  ExpectCpuResults(model, bytes, {{"x", RandomFloats({3, 4}, 0).view}});
  ExpectCpuResults(model, bytes, {{"x", RandomFloats({0, 4}).view}});
}

TEST_F(Devices, AnOperatorMayHaveSeveralOutputs) {
  OnnxBuilder net;
  const std::string top =
      net.Node("TopK", {net.Input("x", {kDynamic, 5}), net.Integers({2})}, {}, 2);
  const std::string bytes = net.Serialize({net.Node("Neg", {top + "_1"}), top});
  for (const char* device : {kComplete, kDenseOnly}) {
    ExpectCpuResults(Model::FromBytes(bytes, {.device = device}), bytes,
                     {{"x", Scatter(RandomFloats({3, 5})).view}});
  }
}

TEST_F(Devices, StagesShareMemoryAndALargeRunIsNotPaidForEver) {
  OnnxBuilder net;
  std::string x = net.Input("x", {kDynamic});
  const std::string shape = net.Input("shape", {1}, DataType::kInt64);
  for (int stage = 0; stage < 8; ++stage) {
    x = net.Node("Reshape", {net.Node("Neg", {net.Node("Neg", {x})}), net.Node("Abs", {shape})});
  }
  const std::string bytes = net.Serialize({x});
  const Model model = Model::FromBytes(bytes, {.device = kComplete});
  const auto run = [&](int64_t count) {
    const Array target = FromValues(DataType::kInt64, {1}, {static_cast<double>(count)});
    const Array input = RandomFloats({count});
    EXPECT_EQ(Values(model.Run({{"x", input.view}, {"shape", target.view}})[0].tensor),
              Values(input.view));
  };
  constexpr int64_t kLarge = 2'500'000;
  run(kLarge);
  EXPECT_LT(complete->live_bytes(), 5 * kLarge * sizeof(float));
  for (int turn = 0; turn < 20; ++turn) {
    run(10);
  }
  EXPECT_LT(complete->live_bytes(), 10'000U);
}

TEST_F(Devices, AStatesCacheGrowsWithoutCrossing) {
  OnnxBuilder net;
  const std::string entries = net.Node("Neg", {net.Input("x", {2, kDynamic, 3})});
  const std::string present =
      net.Node("Concat", {net.Input("past", {2, kDynamic, 3}), entries}, {{"axis", 1}});
  const std::string bytes =
      net.Serialize({net.Node("ReduceSum", {present, net.Integers({1})}), present});
  const Model plain = Model::FromBytes(bytes);
  for (const char* device : {"cpu", kDriverOnly, kComplete, kDenseOnly}) {
    SCOPED_TRACE(device);
    State state(Model::FromBytes(bytes, {.device = device}), {{present, "past"}});
    Array past = RandomFloats({2, 0, 3});
    for (int turn = 0; turn < 60; ++turn) {
      const Array x = Scatter(RandomFloats({2, RandomChoice({1, 1, 7}), 3}));
      Model::Inputs inputs{{"x", x.view}, {"past", past.view}};
      const std::vector<Output> expected = plain.Run(inputs);
      if (turn > 0) inputs.erase("past");
      complete->counts = {};
      const std::vector<Output> actual = state.Run(inputs);
      ASSERT_EQ(actual.size(), 1U);
      ASSERT_TRUE(AllClose(Values(actual[0].tensor), Values(expected[0].tensor), 1e-4));
      EXPECT_LE(complete->counts.uploads, 1);
      EXPECT_LE(complete->counts.downloads, 1);
      past = Array::CopyOf(expected[1].tensor);
    }
    EXPECT_EQ(Values(state.Read("past").tensor), Values(past.view));
  }
}

TEST_F(Devices, QuantisedWeightsGiveTheCpusResultsAndStayOnTheDevice) {
  OnnxBuilder net;
  const std::string weight = net.Constant(RandomFloats({128, 160}, 0.1));
  const std::string bytes =
      net.Serialize({net.Node("MatMul", {net.Input("x", {kDynamic, 128}), weight})});
  const Array x = RandomFloats({3, 128});
  for (const Weights weights : {Weights::kInt8, Weights::kInt4}) {
    LoadOptions options{.fallback = false, .weights = weights};
    const Output expected = Model::FromBytes(bytes, options).Run({{"x", x.view}})[0];
    for (const char* device : {kMatMulOnly, kComplete}) {
      options.device = device;
      const Output actual = Model::FromBytes(bytes, options).Run({{"x", x.view}})[0];
      EXPECT_TRUE(AllClose(Values(actual.tensor), Values(expected.tensor), 1e-5)) << device;
    }
  }
}

TEST_F(Devices, FailuresLeaveTheModelUsable) {
  OnnxBuilder net;
  const std::string ids = net.Input("ids", {kDynamic}, DataType::kInt64);
  const std::string bytes =
      net.Serialize({net.Node("Gather", {net.Constant(RandomFloats({4, 3})), ids})});
  const Model model = Model::FromBytes(bytes, {.device = kComplete});
  const Array good = FromValues(DataType::kInt64, {2}, {3, -4});
  const Array bad = FromValues(DataType::kInt64, {2}, {0, 4});

  EXPECT_THAT([&] { model.Run({{"ids", bad.view}}); },
              FailsWith("index 4 in indices is out of range"));
  complete->is_out_of_memory = true;
  EXPECT_THAT([&] { model.Run({{"ids", good.view}}); },
              FailsAs(Error::Category::kOutOfMemory, "out of memory"));
  complete->is_out_of_memory = false;
  ExpectCpuResults(model, bytes, {{"ids", good.view}});
}

}  // namespace
}  // namespace infini::test
