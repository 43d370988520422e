// A batch of matrix products, as a vendor's library and the plain kernel both take it.
#pragma once

#include "kernels/cuda/device/elementwise.h"

namespace infini::cuda {

struct MatrixSteps {
  int64_t batch;
  int64_t row;
  int64_t column;
};

// output = activation(alpha * a @ b + beta * addend + bias), with sums in float32. The addend and
// the bias have the output's type, which is that of a and b or else float32. The bias is one dense
// row.
struct Product {
  DataType input_type;
  DataType output_type;
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  MatrixSteps a;
  MatrixSteps b;
  MatrixSteps addend;
  MatrixSteps output;
  float alpha;
  float beta;
  bool has_addend;
  bool has_bias;
  Activation activation;
};

// The output may be the addend.
struct ProductData {
  const void* a;
  const void* b;
  const void* addend;
  const void* bias;
  void* output;
};

// For whatever the library has no method for. It takes any strides, and is far slower.
void LaunchTiledProduct(const Product& product, const ProductData& data, void* stream);

}  // namespace infini::cuda
