// Kernels for sequences whose lengths are data. Each launch first checks all indices in one block,
// and leaves its verdict at the start of the workspace. After a fault, nothing is written.
#pragma once

#include <cstddef>

#include "infini/ops/finding.h"
#include "kernels/cuda/device/walk.h"

namespace infini::cuda {

// A Finding's limit holds one of a kernel's kinds of fault too.
inline constexpr int64_t kFaultKinds = 8;
inline constexpr std::size_t kVerdictBytes = 256;

// A tensor of up to four axes. The data of an omitted one is null.
struct Strided {
  void* data;
  DataType type;
  int64_t strides[4];
};

// The faults of these two are in the order of PagedGeometry::Fault and StateGeometry::Fault.
enum class PagedFault { kStart, kEnd, kBegin, kFewKeys, kBlock };
enum class StateFault { kStart, kSource, kTarget, kSharedTarget };

// The rows of the query and the caches are contiguous.
struct PagedCall {
  static constexpr int kMostKeySize = 576;
  static constexpr int kMostValueSize = 512;

  int64_t sequences;
  int64_t tokens;
  int64_t heads;
  int64_t key_heads;
  int key_size;
  int value_size;
  int64_t blocks;
  Divisor block_size;
  int64_t most_keys;
  int64_t left;
  int64_t right;
  float scale;
  float softcap;
  bool keys_hold_queries;
  Strided query;
  Strided key;
  Strided value;
  Strided ends;
  Strided tables;
  Strided starts;
  Strided slopes;
  Strided begins;
  Strided output;
  Strided log_sums;
  void* workspace;
  ops::Finding* error_flag;
};

std::size_t PagedWorkspaceBytes(const PagedCall& call);
void LaunchPagedAttention(const PagedCall& call, void* stream);

struct CacheWriteCall {
  Walk entry;  // Over one entry, in the cache and among the new ones.
  int64_t tokens;
  int64_t slot_count;
  Divisor block_size;
  Strided cache;
  Strided entries;
  Strided slots;
  void* workspace;
  ops::Finding* error_flag;
};

void LaunchCacheWrite(const CacheWriteCall& call, void* stream);

struct StatefulCall {
  int64_t sequences;
  int64_t length;
  int64_t pool;
  int64_t rows;  // A token of the output is [rows, columns].
  int64_t columns;
  Strided input;
  Strided states;
  Strided starts;
  Strided sources;
  Strided targets;
  Strided output;
  Strided final_states;
  void* workspace;
  ops::Finding* error_flag;
};

struct CausalConvCall {
  StatefulCall layer;
  int64_t taps;
  Strided weight;
  Strided bias;
};

void LaunchCausalConv(const CausalConvCall& call, void* stream);

struct DeltaRuleCall {
  static constexpr int kMostSize = 256;

  StatefulCall layer;
  int size;
  int64_t group;
  bool normalizes;
  float epsilon;
  Strided query;
  Strided key;
  Strided decay;
  Strided beta;
};

void LaunchDeltaRule(const DeltaRuleCall& call, void* stream);

// In the order of schema::Sample's.
enum class SampleFilter { kClip, kTopKFirst, kJoint };
enum class SampleFault { kNan, kNoToken, kInfinity, kTopP };

// It needs no workspace. A row with a fault gets token 0.
struct SampleCall {
  int64_t rows;
  int64_t count;  // Below 2^31.
  SampleFilter filter;
  Strided logits;
  Strided uniform;
  Strided top_p;
  Strided top_k;
  Strided temperature;
  Strided output;
  ops::Finding* error_flag;
};

void LaunchSampling(const SampleCall& call, void* stream);

}  // namespace infini::cuda
