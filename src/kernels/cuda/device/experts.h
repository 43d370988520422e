// The kernels of a mixture of experts, and the int8 product.
#pragma once

#include "kernels/cuda/device/encoded_weights.h"
#include "kernels/cuda/device/serving.h"

namespace infini::cuda {

// A row whose group is out of range becomes 0.
struct GroupedCall {
  int64_t tokens;
  int64_t choices;
  int64_t groups;
  int64_t depth;
  int64_t columns;
  Strided input;
  Strided weights;  // [groups, depth, columns], or else MXFP4 as [groups * columns, depth / 2].
  Strided scales;   // Only of MXFP4.
  Strided indices;
  Strided bias;
  Strided output;
  ops::Finding* error_flag;
  StoredWeight stored;  // In place of the weights and scales, unless it has no rows.
};

void LaunchGroupedProduct(const GroupedCall& call, void* stream);

struct ExpertSortCall {
  int64_t count;
  int64_t experts;
  int64_t block_size;
  int64_t length;
  int64_t blocks;
  Strided input;
  Strided positions;
  Strided block_experts;
  Strided used;
};

void LaunchExpertSort(const ExpertSortCall& call, void* stream);

// int32 [rows, columns] from int8 [rows, depth] and [columns, depth].
struct Int8ProductCall {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Strided a;
  Strided b;
  Strided output;
};

void LaunchInt8Product(const Int8ProductCall& call, void* stream);

}  // namespace infini::cuda
