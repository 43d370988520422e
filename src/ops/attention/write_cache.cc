// Putting tokens into the slots of a cache in blocks.
#include "ops/builtin.h"
#include "ops/host/copy.h"
#include "ops/host/elements.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

struct WriteCache {
  enum Input : size_t { kCache, kEntries, kSlots };
};

void WriteCacheType(Inference& inference) {
  RequireType(inference, WriteCache::kSlots, TypeClass::kInteger);
  RequireSameType(inference, WriteCache::kCache, WriteCache::kEntries);
  inference.output().dtype = inference.dtype(WriteCache::kCache);
}

void WriteCacheShape(Inference& inference) {
  RequireRank(inference, WriteCache::kCache, 4, "[blocks, block size, heads, size]");
  RequireRank(inference, WriteCache::kSlots, 1, "[tokens]");
  const Dims& cache = inference.shape(WriteCache::kCache);
  RequireShapeBeside(inference, WriteCache::kEntries,
                     {inference.shape(WriteCache::kSlots)[0], cache[2], cache[3]});
  inference.output().shape = cache;
}

PreparedKernel PrepareWriteCache(const Problem& problem) {
  const Operand& cache = problem.output();
  const Layout& entries = problem.input(WriteCache::kEntries).layout;
  return {[=, slots = problem.input(WriteCache::kSlots),
           copy_all = StridedCopy(cache.dtype, problem.input(WriteCache::kCache).layout,
                                  cache.layout, problem.threads),
           copy_entry = StridedCopy(cache.dtype, entries.Axes(1, 3), cache.layout.Axes(2, 4), 1),
           places = cache.layout.Axes(0, 2)](const Arguments& arguments) {
    const auto slot_of = [&](int64_t token) {
      return LoadOne<int64_t>(slots.dtype, arguments.inputs[WriteCache::kSlots],
                              token * slots.strides()[0]);
    };
    const int64_t tokens = slots.shape()[0];
    for (int64_t token = 0; token < tokens; ++token) {
      if (slot_of(token) >= places.count())
        RefuseOutOfRange("slot_mapping", slot_of(token), places.count() - 1);
    }
    void* target = arguments.outputs[0];
    if (arguments.inputs[WriteCache::kCache] != target)
      copy_all.Run(arguments.inputs[WriteCache::kCache], target);
    for (int64_t token = 0; token < tokens; ++token) {
      const int64_t slot = slot_of(token);
      if (slot < 0) continue;
      copy_entry.Run(
          Advance(arguments.inputs[WriteCache::kEntries], cache.dtype, token * entries.strides[0]),
          Advance(target, cache.dtype, places.OffsetOf(slot)));
    }
  }};
}

}  // namespace

void DefineWriteCache(Definitions& definitions) {
  definitions.push_back({
      .name = "write_cache",
      .summary =
          "The cache [blocks, block size, heads, size], with each entry in its slot, counted "
          "across the blocks. An entry whose slot is negative is skipped.",
      .inputs = {{"cache"}, {"entries"}, {"slot_mapping"}},
      .type_rule = WriteCacheType,
      .shape_rule = WriteCacheShape,
      .reference = PrepareWriteCache,
      .in_place_inputs = {WriteCache::kCache},
      .is_internal = true,
  });
}

}  // namespace infini::ops
