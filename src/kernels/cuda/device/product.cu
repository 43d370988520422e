#include "kernels/cuda/device/product.h"

#include "kernels/cuda/device/activation.cuh"

namespace infini::cuda {
namespace {

constexpr int kProductTile = 16;
static_assert(kProductTile * kProductTile == kBlockSize);

struct ProductCall {
  Product product;
  ProductData data;
  int64_t row_tiles;
  int64_t column_tiles;
};

INFINI_DEVICE int64_t OffsetIn(const MatrixSteps& steps, int64_t batch, int64_t row,
                               int64_t column) {
  return batch * steps.batch + row * steps.row + column * steps.column;
}

INFINI_DEVICE void FinishElement(const ProductCall& call, int64_t batch, int64_t row,
                                 int64_t column, float sum) {
  const Product& product = call.product;
  sum *= product.alpha;
  if (product.has_bias) sum += LoadAs<float>({call.data.bias, product.output_type}, column);
  if (product.has_addend) {
    sum += product.beta * LoadAs<float>({call.data.addend, product.output_type},
                                        OffsetIn(product.addend, batch, row, column));
  }
  StoreAs({call.data.output, product.output_type}, OffsetIn(product.output, batch, row, column),
          Activate(product.activation, Pack<float, 1>{{sum}}).lanes[0]);
}

template <typename T>
__global__ void __launch_bounds__(kBlockSize) TiledProductKernel(const ProductCall call) {
  __shared__ float a_tile[kProductTile][kProductTile];
  __shared__ float b_tile[kProductTile][kProductTile];
  const Product& product = call.product;
  const Source a{call.data.a, product.input_type};
  const Source b{call.data.b, product.input_type};
  const int y = ThreadInBlock() / kProductTile;
  const int x = ThreadInBlock() % kProductTile;
  const int64_t tiles = call.row_tiles * call.column_tiles;
  for (int64_t block = FirstBlock(); block < product.batch * tiles; block += BlockCount()) {
    const int64_t batch = block / tiles;
    const int64_t row = block % tiles / call.column_tiles * kProductTile + y;
    const int64_t column = block % call.column_tiles * kProductTile + x;
    float sum = 0;
    for (int64_t done = 0; done < product.depth; done += kProductTile) {
      const bool has_a = row < product.rows && done + x < product.depth;
      const bool has_b = column < product.columns && done + y < product.depth;
      a_tile[y][x] = has_a ? LoadOne<T>(a, OffsetIn(product.a, batch, row, done + x)) : 0;
      b_tile[y][x] = has_b ? LoadOne<T>(b, OffsetIn(product.b, batch, done + y, column)) : 0;
      __syncthreads();
      float of_tile = 0;
#pragma unroll
      for (int k = 0; k < kProductTile; ++k) {
        of_tile += a_tile[y][k] * b_tile[k][x];
      }
      sum += of_tile;
      __syncthreads();
    }
    if (row < product.rows && column < product.columns)
      FinishElement(call, batch, row, column, sum);
  }
}

}  // namespace

void LaunchTiledProduct(const Product& product, const ProductData& data, void* stream) {
  const ProductCall call{product, data, BlocksFor(product.rows, kProductTile),
                         BlocksFor(product.columns, kProductTile)};
  WithTunedType(product.input_type, [&](auto type) {
    Launch("the launch of the tiled product kernel", TiledProductKernel<decltype(type)>,
           product.batch * call.row_tiles * call.column_tiles, kBlockSize, call, stream);
  });
}

}  // namespace infini::cuda
