// A device that has kernels only for the plainest operators.
#include "sim/opaque_device.h"
#include "support/errors.h"
#include "support/onnx_builder.h"

namespace infini::test {
namespace {

class YoungDevice : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    if (device) return;
    device = OpaqueDevice::Install(rt::Device::Type::kMetax);
    for (const char* op :
         {"add", "concat", "copy", "div", "equal", "exp", "less", "matmul", "mul", "range",
          "reduce_max", "reduce_mean", "reduce_sum", "sqrt", "sub", "tanh", "where"}) {
      device->AddKernel(op);
    }
  }

  static inline std::shared_ptr<OpaqueDevice> device;
};

TEST_F(YoungDevice, RunsATransformerLayerByDecompositions) {
  OnnxBuilder net;
  const std::string x = net.Input("x", {1, kDynamic, 8});
  const std::string normed = net.Node("LayerNormalization", {x, net.Constant(RandomFloats({8}))});
  const auto projected = [&](int64_t size) {
    return net.Node("MatMul", {normed, net.Constant(RandomFloats({8, size}))});
  };
  const std::string attended =
      net.Node("Attention", {projected(16), projected(8), projected(8)},
               {{"q_num_heads", 4}, {"kv_num_heads", 2}, {"is_causal", 1}});
  const std::string bytes = net.Serialize({net.Node("Softmax", {net.Node("Sigmoid", {attended})})});

  const Model model = Model::FromBytes(bytes, {.device = "metax", .fallback = false});
  for (const int64_t length : {5, 1, 9}) {
    const Array input = RandomFloats({1, length, 8});
    EXPECT_TRUE(AllClose(Values(model.Run({{"x", input.view}})[0].tensor),
                         Values(Model::FromBytes(bytes).Run({{"x", input.view}})[0].tensor), 1e-6));
  }
}

TEST_F(YoungDevice, LeavesAnOperatorWholeIfItLacksOnePart) {
  OnnxBuilder net;
  const Model model = net.Load({net.Node("Gelu", {net.Input("x", {4})})}, {.device = "metax"});
  EXPECT_THAT(model.Explain(), testing::HasSubstr("[fallback: metax has no gelu kernel]"));
  EXPECT_THAT(model.Explain(), testing::Not(testing::HasSubstr("erf")));
}

}  // namespace
}  // namespace infini::test
