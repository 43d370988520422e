// What is settled once per set of shapes: prepared kernels, and where every tensor lives.
#pragma once

#include <array>
#include <vector>

#include "engine/compile/program.h"
#include "engine/plan/datum.h"

namespace infini::engine {

// Where a run's results go. A body leaves each on the side that computes it.
enum class ResultPlace : char { kHost, kDevice, kWhereComputed };

// A block of memory, whose address is filled in for each run.
struct Region {
  // The arena is reused by the next stage, so memory that holds an export is a block of its own.
  // Staged memory is a part of the stage's pinned block.
  enum class Kind { kFixed, kImport, kResult, kArena, kExported, kStaged };

  Kind kind;
  Device device = {};
  std::byte* fixed = nullptr;
  // The position among the stage's imports or results, or the byte offset in the device's arena or
  // the pinned block.
  size_t position = 0;
  size_t exported_bytes = 0;
  rt::Buffer storage = {};  // Keeps the output of a shape step alive.
  // An import that a State holds on the device, so that its address seldom changes.
  bool is_held = false;
};

struct Address {
  static constexpr int32_t kNowhere = -1;

  int32_t region = kNowhere;
  int64_t offset = 0;  // In bytes.

  bool operator==(const Address&) const = default;
};

using Addresses = rt::SmallVector<Address>;

struct Placed {
  ops::Operand operand;
  Device device;
  Address address;

  bool operator==(const Placed&) const = default;

  Placed Offset(int64_t elements) const {
    Placed moved = *this;
    moved.address.offset += elements * static_cast<int64_t>(SizeOf(operand.dtype));
    return moved;
  }
};

// Between the caller's memory and the pinned block.
struct HostCopy {
  Address source;
  Address target;
  size_t bytes;
};

struct Action {
  Work work;  // Nothing is prepared for a concatenation whose parts are in place.
  Device device;
  const Step* step;  // Null for a copy or transfer that the plan added.
  Addresses inputs;
  Addresses outputs;
  ops::Operand result;  // For reports.
  Address workspace = {};
  Address error_flag = {};      // The device error flag, which its kernel sets on bad data.
  double operations = 0;        // For reports.
  const Step* cause = nullptr;  // For errors: the step that an added copy serves.
  // For a transfer that goes through the pinned block.
  std::optional<HostCopy> copy_in = {};
  std::optional<HostCopy> copy_out = {};

  // Fills in what reports show of a step.
  void Describe(const ops::Problem& problem) {
    result = problem.output();
    if (!step->op->operations_per_result) return;
    operations =
        static_cast<double>(result.layout.count()) * step->op->operations_per_result(problem);
  }
};

// A value of the model's file, which is complete once so many actions have run.
struct NamedValue {
  size_t actions;
  const Step* step;
  size_t output;
  Placed placed;
};

// The actions from `begin` up to `end`.
struct Segment {
  size_t begin;
  size_t end;
};

// A model uses the host and at most one device.
template <typename T>
struct PerSide : std::array<T, 2> {
  T& at(Device device) { return (*this)[device.is_cpu() ? 0 : 1]; }
  const T& at(Device device) const { return (*this)[device.is_cpu() ? 0 : 1]; }
};

struct PlannedResult {
  Placed placed;
  // Set if it lies in an import that has capacity, and needs no memory of its own.
  std::optional<SpareCapacity> capacity = {};
};

struct Plan {
  std::vector<Region> regions;
  std::vector<std::shared_ptr<const Action>> actions;  // Plans for similar shapes share most.
  std::vector<NamedValue> named_values;
  std::vector<HostCopy> copies_in;   // Before the first action.
  std::vector<HostCopy> copies_out;  // Once the last one is complete.
  std::vector<size_t> checked;       // The actions that have an error flag.
  // What a graph can replay for as long as the arena, the pinned block and the held imports stay
  // where they are.
  std::vector<Segment> replayable;
  PerSide<size_t> arena_bytes{};
  size_t staged_bytes = 0;
  std::vector<Placed> exports;         // In the order of the stage's.
  std::vector<PlannedResult> results;  // Likewise.
};

}  // namespace infini::engine
