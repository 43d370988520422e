#pragma once

#include <list>
#include <memory>
#include <vector>

#include "engine/bridge/stream.h"
#include "engine/plan/plan.h"

namespace infini::engine {

// An execution context's captured graphs, for the most recently used plans of one stage.
class GraphCache {
 public:
  // What a graph has built in.
  struct Key {
    std::shared_ptr<const Plan> plan;
    const std::byte* arena;
    const std::byte* pinned;
    std::vector<const std::byte*> held;

    bool operator==(const Key&) const = default;
  };

  struct Entry {
    Key key;
    // One for each of the plan's replayable segments so far. It is null if its capture failed.
    std::vector<Stream::Graph> graphs = {};
  };

  // Null the first time, since a capture does not pay for shapes that never come again.
  Entry* NoteRun(const Key& key);

 private:
  static constexpr size_t kCapacity = 16;

  std::list<Entry> entries_;
  // Apart, so that shapes which come only once, as prompts do, evict no graph.
  std::list<Key> seen_once_;
};

}  // namespace infini::engine
