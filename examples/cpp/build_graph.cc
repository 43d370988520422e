// Builds softmax(relu(x @ weight + 1)) with no file, and runs it on two images.
#include <infini/engine.h>

#include <iostream>
#include <vector>

namespace {

using infini::GraphValue;
using infini::rt::TensorView;

infini::Model Classifier(float* weight_data) {
  infini::GraphBuilder graph;
  const GraphValue x = graph.Input("x", infini::rt::DataType::kFloat32, {"batch", 3, 4});
  const GraphValue rows = x.Reshape({x.Size(0), 12});
  const GraphValue weight = graph.Constant(TensorView(weight_data, {12, 5}));
  const GraphValue hidden = graph.Apply("relu", {MatMul(rows, weight) + 1});
  return graph.Build({{"y", graph.Apply("softmax", {hidden}, {{"axis", -1}})}});
}

}  // namespace

int main() {
  try {
    std::vector<float> weight(60, 0.5F);
    const infini::Model model = Classifier(weight.data());

    std::vector<float> images(24, 1.0F);
    const infini::Output y = model.Run({{"x", TensorView(images.data(), {2, 3, 4})}}).front();
    std::cout << model.outputs().front().TypeText() << " starts with " << *y.data<float>() << '\n';
  } catch (const infini::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
