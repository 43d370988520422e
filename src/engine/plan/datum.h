#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/bridge/runtime.h"
#include "engine/plan/memory_pool.h"

namespace infini::engine {

// Memory past the end of one axis of a tensor, into which the run may extend it.
struct SpareCapacity {
  size_t axis;
  int64_t spare;  // Indices of that axis.
};

// A value during a run: a tensor, a sequence, or neither for an optional without a value.
struct Datum {
  std::optional<Binding> tensor = {};
  // The tensor's memory, if it has its own. Otherwise it lasts as long as the lease,
  // or without one as long as the run of the program that made it.
  rt::Buffer storage = {};
  MemoryPool::Lease lease = nullptr;
  // Elements are in host memory, and never change. A sequence is the first `length` of the list, so
  // it stays as it is when another owner appends.
  std::shared_ptr<std::vector<ops::Array>> sequence = nullptr;
  size_t length = 0;
  // Only with storage. A result that has it is not dense, and may be an input that has grown.
  std::optional<SpareCapacity> capacity = {};

  static Datum Of(const ops::Array& array) { return {Binding::Of(array.view), array.storage}; }
  static Datum Of(std::vector<ops::Array> elements) {
    const size_t count = elements.size();
    return {.sequence = std::make_shared<std::vector<ops::Array>>(std::move(elements)),
            .length = count};
  }

  std::span<const ops::Array> elements() const { return std::span(*sequence).first(length); }
  bool has_value() const { return tensor || sequence; }
};

}  // namespace infini::engine
