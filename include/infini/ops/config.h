// How an eager call runs: a Config chooses its kernel, and a Handle lends it resources.
#pragma once

#include <cstddef>
#include <optional>

#include "infini/ops/precision.h"

namespace infini::ops {

// Indices run from 0 to 31. 0 to 7 are a device's own, 8 is ATen's, and 16 on are third parties'.
inline constexpr std::size_t kImplementationCount = 32;
// On the CPU, 0 is the fastest kernel for the problem, and this is the plain one.
inline constexpr std::size_t kReferenceImplementation = 7;
// PyTorch's kernels, on every device, once LoadTorchModule has been called.
inline constexpr std::size_t kTorchImplementation = 8;

class Config {
 public:
  // Until one is set, the lowest index that serves the call is used.
  std::size_t implementation_index() const { return implementation_.value_or(0); }
  void set_implementation_index(std::size_t index) { implementation_ = index; }
  void clear_implementation_index() { implementation_.reset(); }
  const std::optional<std::size_t>& implementation() const { return implementation_; }

  // The most CPU threads for the call. 0 means ThreadCount().
  int thread_count() const { return thread_count_; }
  void set_thread_count(int count) { thread_count_ = count; }

  // Whether a call that its device has no kernel for may run on the CPU, with copies both ways.
  // A call that names an implementation never does.
  bool allows_fallback() const { return allows_fallback_; }
  void set_allows_fallback(bool allows) { allows_fallback_ = allows; }

  Precision precision() const { return precision_; }
  void set_precision(Precision precision) { precision_ = precision; }

  // Whether a GPU may round the factors of float32 products to TensorFloat-32, for speed. Any
  // precision but the highest allows that too, and reaches the CPU as well.
  bool allows_tf32() const { return allows_tf32_; }
  void set_allows_tf32(bool allows) { allows_tf32_ = allows; }

  bool operator==(const Config& other) const {
    return implementation_ == other.implementation_ && thread_count_ == other.thread_count_ &&
           allows_fallback_ == other.allows_fallback_ && allows_tf32_ == other.allows_tf32_ &&
           precision_ == other.precision_;
  }

 private:
  std::optional<std::size_t> implementation_;
  int thread_count_ = 0;
  bool allows_fallback_ = true;
  bool allows_tf32_ = false;
  Precision precision_ = Precision::kHighest;
};

class Handle {
 public:
  void* stream() const { return stream_; }
  void set_stream(void* stream) { stream_ = stream; }

  // Memory on the tensors' device, at any alignment. With neither a pointer nor a size, the
  // library finds its own.
  void* workspace() const { return workspace_; }
  void set_workspace(void* workspace) { workspace_ = workspace; }
  std::size_t workspace_size_in_bytes() const { return workspace_bytes_; }
  void set_workspace_size_in_bytes(std::size_t bytes) { workspace_bytes_ = bytes; }

 private:
  void* stream_ = nullptr;
  void* workspace_ = nullptr;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace infini::ops
