// Runs a float32 model on inputs of all ones, and prints the start of each output.
#include <infini/engine.h>

#include <algorithm>
#include <iostream>
#include <vector>

namespace {

void RunOnOnes(const char* path) {
  const infini::Model model(path);

  std::vector<std::vector<float>> storage;
  infini::Model::Inputs inputs;
  for (const infini::TensorSpec& spec : model.inputs()) {
    std::vector<int64_t> shape;
    int64_t count = 1;
    for (const auto& axis : spec.shape.value_or(std::vector<infini::TensorSpec::Axis>{})) {
      count *= shape.emplace_back(axis.size.value_or(1));
    }
    float* ones = storage.emplace_back(count, 1.0F).data();
    inputs.emplace(spec.name, infini::rt::TensorView(ones, shape));
  }

  for (const infini::Output& output : model.Run(inputs)) {
    std::cout << output.name << ':';
    if (output.tensor.dtype() == infini::rt::DataType::kFloat32) {
      for (size_t i = 0; i < std::min<size_t>(output.tensor.numel(), 8); ++i) {
        std::cout << ' ' << output.data<float>()[i];
      }
    }
    std::cout << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: run_model MODEL.onnx\n";
    return 2;
  }
  try {
    RunOnOnes(argv[1]);
  } catch (const infini::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
