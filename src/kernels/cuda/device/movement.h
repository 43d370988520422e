// Kernels that move elements unchanged, or make them up.
#pragma once

#include "infini/ops/finding.h"
#include "kernels/cuda/device/walk.h"

namespace infini::cuda {

// Copies matrices whose rows are contiguous in the output, and whose columns are in the input.
struct TransposeCall {
  Walk matrices;  // Over the output and the input.
  int64_t rows;
  int64_t columns;
  int64_t output_row_step;
  int64_t input_column_step;
  Target output;
  Source input;
};

void LaunchTranspose(const TransposeCall& call, void* stream);

// Each position has `depth` of them, which select along axes of these sizes and strides.
struct Indices {
  Source source;
  int depth;
  int64_t step;
  int64_t sizes[kMaxAxes];
  int64_t strides[kMaxAxes];
  ops::Finding* error_flag;
};

// What has an index out of range becomes 0.
struct GatherCall {
  // Over the output, the input and the indices. The lanes of a pack share their indices.
  Walk walk;
  Target output;
  Source input;
  Indices indices;
};

void LaunchGather(const GatherCall& call, void* stream);

enum class PadMode { kConstant, kEdge, kReflect, kWrap };

struct PadCall {
  struct Axis {
    Divisor size;    // Of the output.
    int64_t before;  // The output's position of the first kept element.
    int64_t kept;
    int64_t output_stride;
    int64_t input_stride;
  };

  PadMode mode;
  int64_t count;
  int rank;
  Axis axes[kMaxAxes];  // The innermost comes first.
  Target output;
  Source input;       // Its first kept element.
  const void* value;  // Null for zeros.
};

void LaunchPad(const PadCall& call, void* stream);

// The entries of extend_cache from each sequence's start on. With a bad start, none is written.
struct CacheCall {
  // Over the first entry of the output and of the new ones, and the starts.
  Walk first_entry;
  int64_t output_step;
  int64_t added_step;
  int64_t added_count;
  int64_t length;  // Of the output.
  int64_t last_start;
  Target output;
  Source added;
  Source starts;
  ops::Finding* error_flag;
};

void LaunchCacheExtension(const CacheCall& call, void* stream);

struct RangeCall {
  int64_t count;
  int64_t start;
  int64_t step;
  int64_t output_step;
  Target output;
};

void LaunchRange(const RangeCall& call, void* stream);

// The numbers of infini/ops/random_bits.h, in a dense output.
struct RandomCall {
  int64_t count;
  bool is_normal;
  int digits;
  const std::uint64_t* key;
  Target output;
};

void LaunchRandom(const RandomCall& call, void* stream);

}  // namespace infini::cuda
