#include <algorithm>
#include <atomic>
#include <thread>

#include "support/errors.h"
#include "support/onnx_builder.h"

namespace infini::test {
namespace {

std::vector<double> FirstOutput(const Model& model, const Array& x) {
  return Values(model.Run({{"x", x.view}})[0].tensor);
}

Array RandomImage() { return RandomFloats({RandomInt(1, 3), 3, RandomInt(1, 9), RandomInt(1, 9)}); }

using Networks = testing::TestWithParam<std::string (*)()>;
INSTANTIATE_TEST_SUITE_P(Model, Networks, testing::Values(MixedNetwork, ControlNetwork));

TEST(Model, DescribesItsInputsAndOutputs) {
  const Model model = Model::FromBytes(MixedNetwork());
  EXPECT_EQ(model.inputs()[0].TypeText(), "float32[?, 3, ?, ?]");
  EXPECT_EQ(model.outputs()[0].TypeText(), "float32[?, ?, 5]");
  EXPECT_THAT(model.Explain(),
              testing::ContainsRegex("conv +(gemm|planar).* cpu:0 +Conv v.* \\+ Relu v"));
}

TEST(Model, ErrorsTellWhoseFaultTheyAre) {
  using enum Error::Category;
  OnnxBuilder net;
  const std::string x = net.Input("x", {kDynamic, 3});
  const std::string y = net.Node("Relu", {x});
  const Model model = net.Load({y});
  const Array misshapen = RandomFloats({2, 4});
  EXPECT_THAT([&] { model.Run({{"x", misshapen.view}}); }, FailsAs(kInput, "give axis 1"));
  EXPECT_THAT([&] { model.CheckInputs({}); }, FailsAs(kInput, "is missing"));
  EXPECT_THAT([&] { net.Load({y}, {.threads = 0}); }, FailsAs(kInput, "threads"));
  EXPECT_THAT([&] { net.Load({y}, {.device = "cpu:7"}); }, FailsAs(kDevice, "does not exist"));
  EXPECT_THAT([] { Model::FromBytes("text"); }, FailsAs(kModel, "cannot load"));

  const std::string mismatch = net.Node("MatMul", {x, net.Constant(RandomFloats({4, 2}))});
  EXPECT_THAT([&] { net.Load({mismatch}); }, FailsAs(kModel, "MatMul"));
  const std::string unknown = net.Node("Frobnicate", {x});
  EXPECT_THAT([&] { net.Load({unknown}); }, FailsAs(kUnsupported, "Frobnicate"));
}

// More shapes than the cache of plans holds, in any strides, against a model that does no fusing.
TEST_P(Networks, OneModelServesEveryShape) {
  const std::string bytes = GetParam()();
  const Model model = Model::FromBytes(bytes, {.threads = 2});
  for (int turn = 0; turn < 50; ++turn) {
    const Array x = RandomImage();
    const Model fresh = Model::FromBytes(bytes, {.threads = 1, .optimize = false});
    ASSERT_TRUE(AllClose(FirstOutput(model, Scatter(x)), FirstOutput(fresh, x), 1e-5));
  }
}

TEST_P(Networks, ConcurrentCallersGetTheirOwnResults) {
  const std::string bytes = GetParam()();
  const Model model = Model::FromBytes(bytes, {.threads = 2});
  std::vector<std::pair<Array, std::vector<double>>> cases;
  for (int turn = 0; turn < 50; ++turn) {
    const Array x = RandomFloats({1, 3, 3 + turn % 8, 20 + turn});
    cases.emplace_back(x, FirstOutput(Model::FromBytes(bytes), x));
  }
  std::atomic<int> wrong{0};
  std::vector<std::thread> callers(4);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (const auto& [x, expected] : cases) {
        wrong += FirstOutput(model, x) == expected ? 0 : 1;
      }
    });
  }
  std::ranges::for_each(callers, &std::thread::join);
  EXPECT_EQ(wrong, 0);
}

TEST_P(Networks, ARunCanBeEndedAtAnyStep) {
  struct Interrupt {};
  const Model model = Model::FromBytes(GetParam()());
  const Array x = RandomFloats({1, 3, 1, 1});
  const std::vector<double> expected = FirstOutput(model, x);
  const int steps = static_cast<int>(model.Steps({{"x", x.view}}).size());
  for (int allowed = 0; allowed < steps; ++allowed) {
    const auto check = [left = allowed]() mutable {
      if (left-- == 0) throw Interrupt();
    };
    ASSERT_THROW(model.Run({{"x", x.view}}, {}, {check}), Interrupt);
  }
  EXPECT_EQ(FirstOutput(model, x), expected);
}

TEST(Model, SizesMayDependOnData) {
  OnnxBuilder net;
  const std::string x = net.Input("x", {kDynamic});
  const std::string places = net.Node("NonZero", {net.Node("Relu", {x})});
  const std::string picked = net.Node("Gather", {net.Node("Neg", {x}), places});
  const Model model = net.Load({picked, net.Node("Shape", {places})});

  for (int turn = 0; turn < 100; ++turn) {
    const Array input = RandomFloats({RandomInt(0, 6)});
    std::vector<double> expected;
    for (const double value : Values(input.view)) {
      if (value > 0) expected.push_back(-value);
    }
    const std::vector<Output> outputs = model.Run({{"x", input.view}});
    ASSERT_EQ(Values(outputs[0].tensor), expected);
    ASSERT_EQ(Values(outputs[1].tensor),
              (std::vector<double>{1, static_cast<double>(expected.size())}));
  }
}

TEST(Model, BadInputsLeaveItUsable) {
  const Model model = Model::FromBytes(MixedNetwork());
  const Array good = RandomImage();
  const std::vector<double> expected = FirstOutput(model, good);
  const auto run = [&](const std::string& name, const rt::TensorView& tensor) {
    return [&model, name, tensor] { model.Run({{name, tensor}}); };
  };
  void* data = good.storage.data();
  EXPECT_THAT(run("y", good.view), FailsWith("no input \"y\"", "\"x\" is missing"));
  EXPECT_THAT(run("x", {data, {1, 4, 1, 1}}), FailsWith("give axis 1 the size 3"));
  EXPECT_THAT(run("x", {data, {3, 1, 1}}), FailsWith("batch axis"));
  EXPECT_THAT(run("x", {data, {1, 3, 1, 1}, DataType::kInt32}), FailsWith("convert it to float32"));
  EXPECT_THAT(run("x", {nullptr, {1, 3, 1, 1}}), FailsWith("null pointer"));
  EXPECT_THAT(run("x", {good.storage.data() + 1, {1, 3, 1, 1}}), FailsWith("aligned"));
  EXPECT_THAT(run("x", {data, {1, 3, 1, 1}, rt::Device::Type::kNvidia}), FailsWith("host memory"));
  EXPECT_THAT(run("x", {data, {1, 3, 0, 1}}), FailsWith("Conv (node", "smaller than the window"));
  EXPECT_EQ(FirstOutput(model, good), expected);
}

TEST(Reader, RefusesAFileCutAtAnyByte) {
  const std::string bytes = MixedNetwork();
  for (size_t length = 1; length < bytes.size(); ++length) {
    const std::vector<char> cut(bytes.begin(), bytes.begin() + static_cast<ptrdiff_t>(length));
    ASSERT_THAT([&] { Model::FromBytes({cut.data(), cut.size()}); }, FailsWith("truncated"))
        << length;
  }
}

TEST(Reader, ADamagedFileRunsOrGivesAnError) {
  const std::string bytes = MixedNetwork();
  const Array x = RandomFloats({2, 3, 4, 4});
  int refused = 0;
  for (int turn = 0; turn < 3000; ++turn) {
    std::string damaged = bytes;
    damaged[RandomInt(0, std::ssize(bytes) - 1)] =
        static_cast<char>(RandomChoice({0, 1, 2, 3, RandomInt(0, 255)}));
    try {
      Model::FromBytes(damaged, {.threads = 1}).Run({{"x", x.view}});
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
}

TEST_P(Networks, ALoadTellsEachPhaseInOrder) {
  std::vector<std::string> phases;
  LoadOptions options;
  options.on_progress = [&](std::string_view phase, size_t done, size_t total) {
    EXPECT_LE(done, total);
    if (phases.empty() || phases.back() != phase) phases.emplace_back(phase);
  };
  Model::FromBytes(GetParam()(), options);
  EXPECT_EQ(phases, (std::vector<std::string>{"importing", "optimising", "compiling"}));
}

TEST(Model, TakesAndGivesStrings) {
  GraphBuilder builder;
  const GraphValue x = builder.Input("x", rt::DataType::kString, {2, 2});
  std::vector<Output> outputs;
  {
    const Model model = builder.Build({{"y", builder.Apply("transpose", {x})}});
    const StringTensor strings({"a", "", "é", "a"}, {2, 2});
    outputs = model.Run({{"x", strings.view()}});
  }
  EXPECT_EQ(outputs[0].strings(), (std::vector<std::string>{"a", "é", "", "a"}));
  EXPECT_THROW(StringTensor({"a"}, {2}), Error);
}

}  // namespace
}  // namespace infini::test
