// A feed-forward block from the operator library alone, on a tensor class of the program's own.
#include <infini/ops.h>

#include <cstdio>
#include <optional>
#include <vector>

namespace ops = infini::ops;

// Any class with these five accessors is a tensor.
struct Matrix {
  Matrix(std::size_t rows, std::size_t columns, float fill = 0)
      : rows(rows), columns(columns), values(rows * columns, fill) {}

  const float* data() const { return values.data(); }
  std::vector<std::size_t> shape() const { return {rows, columns}; }
  std::vector<std::size_t> strides() const { return {columns, 1}; }
  ops::DataType dtype() const { return ops::DataType::kFloat32; }
  ops::Device device() const { return {}; }

  std::size_t rows;
  std::size_t columns;
  std::vector<float> values;
};

int main() {
  Matrix x(2, 4, 3);
  const Matrix up(16, 4, 0.25F);
  const Matrix down(8, 4, 0.125F);
  Matrix normed(2, 4);
  Matrix wide(2, 16);
  Matrix gated(2, 8);

  ops::RmsNorm::Call(x, std::nullopt, 1e-6F, normed);
  ops::Linear::Call(normed, up, std::nullopt, wide);
  ops::SiluAndMul::Call(wide, gated);
  // Prepared once, to be run many times. With beta = 1 it adds to x.
  const auto project = ops::Gemm::Make(gated, down, 1.0F, 1.0F, x);
  (*project)(gated, down, 1.0F, 1.0F, x);
  std::printf("x[0]: %.3f\n", x.values[0]);

  try {
    ops::Add::Call(x, wide, x);
  } catch (const infini::Error& error) {
    std::printf("refused: %s\n", error.what());
  }
}
