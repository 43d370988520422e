// Putting tokens into the slots of a cache in blocks.
#include "infini/ops/schemas/serving.h"
#include "ops/builtin.h"
#include "ops/host/copy.h"
#include "ops/host/elements.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

using schema::WriteCache;

void WriteCacheType(Inference& inference) {
  RequireType(inference, WriteCache::kSlots, TypeClass::kInteger);
  RequireSameType(inference, WriteCache::kCache, WriteCache::kEntries);
  inference.output().dtype = inference.dtype(WriteCache::kCache);
}

void WriteCacheShape(Inference& inference) {
  RequireRank(inference, WriteCache::kSlots, 1, "[tokens]");
  const Dims& cache = inference.shape(WriteCache::kCache);
  if (cache.size() < 2) {
    Fail("{} must be [blocks, block size, ...], but is {}", inference.name(WriteCache::kCache),
         ToString(cache));
  }
  Dims entries(cache.begin() + 1, cache.end());
  entries[0] = inference.shape(WriteCache::kSlots)[0];
  RequireShapeBeside(inference, WriteCache::kEntries, entries);
  inference.output().shape = cache;
}

}  // namespace

PreparedKernel PrepareWriteCache(CopyMaker make_copy, const Problem& problem) {
  const Operand& cache = problem.output();
  const Layout& entries = problem.input(WriteCache::kEntries).layout;
  return {[=, slots = problem.input(WriteCache::kSlots),
           copy_all = make_copy(cache.dtype, problem.input(WriteCache::kCache).layout, cache.layout,
                                problem.threads),
           copy_entry = make_copy(cache.dtype, entries.WithoutAxis(0),
                                  cache.layout.Axes(2, cache.layout.rank()), 1),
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
      copy_all(arguments.inputs[WriteCache::kCache], target);
    for (int64_t token = 0; token < tokens; ++token) {
      const int64_t slot = slot_of(token);
      if (slot < 0) continue;
      copy_entry(
          Advance(arguments.inputs[WriteCache::kEntries], cache.dtype, token * entries.strides[0]),
          Advance(target, cache.dtype, places.OffsetOf(slot)));
    }
  }};
}

void DefineWriteCache(Definitions& definitions) {
  definitions.push_back({
      .name = WriteCache::kName,
      .summary = "The cache, with each entry in its slot.",
      .inputs = WriteCache::Inputs(),
      .type_rule = WriteCacheType,
      .shape_rule = WriteCacheShape,
      .reference = std::bind_front(PrepareWriteCache, MakeCopy<StridedCopy>),
      .in_place_inputs = {WriteCache::kCache},
      .is_internal = true,
      .in_place_output = 0,
  });
}

}  // namespace infini::ops
