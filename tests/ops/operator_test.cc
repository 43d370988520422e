// The C++ face of the operators. Their arithmetic is checked by the records in tests/python.
#include <cmath>
#include <thread>

#include "base/gemm.h"
#include "sim/opaque_device.h"
#include "support/arrays.h"
#include "support/errors.h"

namespace infini::test {
namespace {

using ops::Config;
using ops::Gemm;
using ops::Handle;
using testing::ElementsAre;

// A framework's own tensor class.
class OwnTensor {
 public:
  using Shape = std::vector<size_t>;

  OwnTensor(Shape shape, std::vector<float> values)
      : values(std::move(values)), shape_(std::move(shape)) {}

  static OwnTensor Empty(const Shape& shape, DataType /*dtype*/, rt::Device /*device*/) {
    return {shape, std::vector<float>(ops::Tensor(nullptr, shape).numel(), NAN)};
  }

  const float* data() const { return values.data(); }
  const Shape& shape() const { return shape_; }
  DataType dtype() const { return DataType::kFloat32; }
  rt::Device device() const { return {}; }
  std::vector<ptrdiff_t> strides() const { return ops::Tensor(nullptr, shape_).strides(); }

  std::vector<float> values;

 private:
  Shape shape_;
};

OwnTensor Matrix(std::vector<float> values) { return {{2, 2}, std::move(values)}; }

class Operators : public testing::Test {
 protected:
  OwnTensor a = Matrix({1, 2, 3, 4});
  OwnTensor b = Matrix({5, 6, 7, 8});
  OwnTensor y = Matrix({NAN, NAN, NAN, NAN});
};

TEST_F(Operators, GemmTakesEveryForm) {
  Gemm::Call(a, b, y);
  EXPECT_THAT(y.values, ElementsAre(19, 22, 43, 50));
  ops::Operator<Gemm>::Call(Handle(), Config(), a, b, std::optional(b), 2.0F, -1.0F, 1,
                            std::nullopt, y);
  EXPECT_THAT(y.values, ElementsAre(47, 54, 69, 80));
  Gemm::Call(a, b, std::optional<ops::Tensor>(), std::optional<float>(), 3.0F, 0, 1, y);
  EXPECT_THAT(y.values, ElementsAre(17, 23, 39, 53));
  Gemm::Call(a, b, 1.0F, 1.0F, y);
  EXPECT_THAT(y.values, ElementsAre(36, 45, 82, 103));
  Gemm::Call(a, b, std::nullopt, std::nullopt, true, true, y);
  EXPECT_THAT(y.values, ElementsAre(59, 76, 116, 149));
  y.values[0] = NAN;
  Gemm::Call(a, b, 1.0F, 0.0F, y);
  EXPECT_THAT(y.values, ElementsAre(19, 22, 43, 50));
}

TEST_F(Operators, SomeReturnTheirOutput) {
  EXPECT_THAT(ops::Add::Call(a, b).values, ElementsAre(6, 8, 10, 12));
  EXPECT_THAT(ops::Add::Call(a, b, 2.0).values, ElementsAre(11, 14, 17, 20));
  EXPECT_THAT(Gemm::Call(Handle(), Config(), a, b).values, ElementsAre(19, 22, 43, 50));
  EXPECT_THAT(ops::SiluAndMul::Call(a).shape(), ElementsAre(2, 1));
}

TEST_F(Operators, TakeListsAndNamedArguments) {
  OwnTensor joined = OwnTensor::Empty({2, 4}, {}, {});
  ops::Cat::Call(std::vector{a, b}, -1, joined);
  EXPECT_THAT(joined.values, ElementsAre(1, 2, 5, 6, 3, 4, 7, 8));
  ops::Transpose::Call(a, std::vector{1, 0}, y);
  EXPECT_THAT(y.values, ElementsAre(1, 3, 2, 4));
  ops::Clamp::Call(a, ops::Named("max", 2), ops::Named("out", y));
  EXPECT_THAT(y.values, ElementsAre(1, 2, 2, 2));
  EXPECT_THAT([&] { ops::Clamp::Call(a, ops::Named("most", 2)); },
              FailsWith("no argument \"most\""));
  EXPECT_THAT([&] { ops::Mul::Call(a, b); }, FailsWith("out is missing"));
}

TEST_F(Operators, APreparedOneTakesOtherNumbersButNotOtherLayouts) {
  const std::unique_ptr<Gemm> gemm = Gemm::Make(a, b, 1.0F, 0.0F, y);
  Gemm::clear_cache();
  (*gemm)(b, a, 1.0F, 0.0F, y);
  EXPECT_THAT(y.values, ElementsAre(23, 34, 31, 46));
  (*gemm)(Handle(), b, a, -1.0F, 2.0F, y);
  EXPECT_THAT(y.values, ElementsAre(23, 34, 31, 46));
  EXPECT_THAT([&] { (*gemm)(ops::Tensor(a).T(), b, 1.0F, 0.0F, y); },
              FailsWith("a was prepared as"));
}

TEST_F(Operators, APreparedOneKeepsItsSettings) {
  y = b;
  (*Gemm::Make(a, b, 2.0F, 1.0F, true, false, y))(a, b, y);
  EXPECT_THAT(y.values, ElementsAre(57, 66, 83, 96));
  const auto add = ops::Add::Make(a, b, 2, y);
  (*add)(b, a, y);
  EXPECT_THAT(y.values, ElementsAre(7, 10, 13, 16));
  EXPECT_THAT([&] { (*add)(a, b); }, FailsWith("prepared for 3 tensors"));
}

TEST_F(Operators, TakeWhatACallerWouldNaturallyWrite) {
  ops::Linear::Call(Handle(), a, b, nullptr, y);
  EXPECT_THAT(y.values, ElementsAre(17, 23, 39, 53));
  ops::Clamp::Call(Config(), a, size_t{2}, SIZE_MAX, y);
  EXPECT_THAT(y.values, ElementsAre(2, 2, 3, 4));
  ops::Add::Call(a, b, std::optional<ops::Tensor>(y));
  EXPECT_EQ(ops::Add::Call(a, b, ops::Named("alpha", 1)).values, y.values);
  const int size = static_cast<int>(y.values.size());
  EXPECT_EQ(ops::Tensor(nullptr, {size, size}).shape().at(1), 4U);
}

TEST(Operator, UsesAWorkspaceOfJustTheStatedSizeAtAnyAlignment) {
  const Array x = RandomFloats({3, 4, 5});
  const Array expected = Array::CopyOf(x.view);
  ops::LayerNorm::Call(x.view, ops::Named("out", expected.view));
  for (size_t offset = 0; offset < 70; offset += 3) {
    const Array scattered = Scatter(x);
    const Array output = Scatter(x);
    const auto out = ops::Named("out", output.view);
    const auto norm = ops::LayerNorm::Make(scattered.view, out);
    std::vector<std::byte> memory(offset + norm->workspace_size_in_bytes());
    Handle handle;
    handle.set_workspace(memory.data() + offset);
    handle.set_workspace_size_in_bytes(norm->workspace_size_in_bytes());
    (*norm)(handle, scattered.view, out);
    EXPECT_EQ(Values(output.view), Values(expected.view));
    EXPECT_TRUE(GapsAreIntact(output));
  }
}

TEST(Operator, RefusesBadMemoryAndLeavesTheOutputAlone) {
  const Array a = RandomFloats({8, 8});
  const Array y = RandomFloats({8, 8});
  const std::vector<double> before = Values(y.view);
  std::vector<std::byte> memory(Gemm::Make(a.view, a.view, y.view)->workspace_size_in_bytes());
  const auto with_workspace = [&](void* data, size_t bytes) {
    Handle handle;
    handle.set_workspace(data);
    handle.set_workspace_size_in_bytes(bytes);
    Gemm::Call(handle, Config(), a.view, a.view, y.view);
  };
  EXPECT_THAT([&] { with_workspace(memory.data(), memory.size() - 1); },
              FailsWith("the workspace has"));
  EXPECT_THAT([&] { with_workspace(nullptr, memory.size()); }, FailsWith("workspace is a null"));
  EXPECT_THAT([&] { with_workspace(y.storage.data(), memory.size()); },
              FailsWith("workspace overlaps"));
  EXPECT_THAT([&] { Gemm::Call(a.view, ops::Tensor(nullptr, {8, 8}), y.view); },
              FailsWith("b is a null pointer"));
  EXPECT_THAT([&] { Gemm::Call(ops::Tensor(memory.data() + 1, {8, 8}), a.view, y.view); },
              FailsWith("a is not aligned"));
  EXPECT_THAT([&] { Gemm::Call(a.view, y.view, y.view); }, FailsWith("y overlaps b"));
  const ops::Tensor elsewhere(memory.data(), {8, 8}, rt::Device::Type::kNvidia);
  EXPECT_THAT([&] { Gemm::Call(a.view, elsewhere, y.view); }, FailsWith("b is on nvidia:0"));
  EXPECT_EQ(Values(y.view), before);
}

TEST_F(Operators, AConfigChoosesTheKernel) {
  EXPECT_THAT(Gemm::active_implementation_indices(rt::Device::Type::kCpu),
              ElementsAre(0, ops::kReferenceImplementation));
  EXPECT_THAT(Gemm::active_implementation_indices(rt::Device::Type::kAscend), ElementsAre());
  Config config;
  Gemm::Call(Handle(), config, a, b, y);
  EXPECT_EQ(ops::LastKernel(), "gemm." + std::string(ops::CpuInstructionSet()));
  config.set_implementation_index(ops::kReferenceImplementation);
  Gemm::Call(Handle(), config, a, b, y);
  EXPECT_EQ(ops::LastKernel(), ops::kReferenceKernel);
  config.set_implementation_index(3);
  EXPECT_THAT([&] { Gemm::Call(Handle(), config, a, b, y); }, FailsWith("index 3", "[0, 7]"));
}

TEST_F(Operators, RunOnADevicesStream) {
  const rt::Device device(rt::Device::Type::kHygon, 1);
  const auto opaque = OpaqueDevice::Install(device.type());
  const rt::Buffer memory(16, device);
  const ops::Tensor x(memory.data(), {2, 2}, device);
  Config strict;
  strict.set_allows_fallback(false);
  EXPECT_THAT([&] { ops::Neg::Call(strict, x, x); }, FailsWith("hygon has no neg kernel"));
  opaque->AddKernel("neg");

  Handle handle;
  handle.set_stream(&handle);
  opaque->Copy(1, memory.data(), a.data(), 16, rt::CopyKind::kHostToDevice, &handle);
  ops::Neg::Call(handle, Config(), x, x);
  opaque->Copy(1, y.values.data(), memory.data(), 16, rt::CopyKind::kDeviceToHost, &handle);
  opaque->Synchronize(1, &handle);
  EXPECT_THAT(y.values, ElementsAre(-1, -2, -3, -4));
  ops::Neg::Call(handle, Config(), x, x);
  EXPECT_EQ(opaque->counts.prepares, 1);
}

TEST(Operator, FallsBackOnAnyLayoutAndLeavesTheGapsAlone) {
  const rt::Device device(rt::Device::Type::kMars);
  const auto opaque = OpaqueDevice::Install(device.type());
  for (int turn = 0; turn < 30; ++turn) {
    const Array x = Scatter(RandomFloats({3, 2, 5}));
    Array expected = Array::CopyOf(x.view);
    ops::Softmax::Call(x.view, expected.view);

    const rt::Buffer memory(x.storage.size(), device);
    ops::Tensor view(nullptr, x.view.shape(), x.view.dtype(), device, x.view.strides());
    view.data() = memory.data() + (static_cast<const std::byte*>(x.view.data()) - x.storage.data());
    opaque->CopyNow(0, memory.data(), x.storage.data(), memory.size(), rt::CopyKind::kHostToDevice);
    ops::Softmax::Call(view, view);
    opaque->CopyNow(0, x.storage.data(), memory.data(), memory.size(), rt::CopyKind::kDeviceToHost);
    EXPECT_EQ(ops::LastKernel(), "cpu:vector." + std::string(ops::CpuInstructionSet()));
    // The order of the sum follows the layout.
    EXPECT_TRUE(AllClose(Values(x.view), Values(expected.view), 0, 3e-7));
    EXPECT_TRUE(GapsAreIntact(x));
  }
}

// More keys than the cache holds, which differ in one number alone, from threads that share a call.
TEST_F(Operators, ServeManyThreadsAndKeys) {
  const auto shared = ops::Add::Make(a, b, 1, y);
  const auto work = [&] {
    OwnTensor out = y;
    for (int turn = 0; turn < 1500; ++turn) {
      const int alpha = turn % 700;
      (*shared)(a, b, alpha, out);
      ASSERT_EQ(out.values[0], 1 + 5 * alpha);
    }
  };
  const std::jthread other(work);
  work();
}

}  // namespace
}  // namespace infini::test
