#include "engine/plan/arena.h"

#include "support/arrays.h"

namespace infini::engine {
namespace {

TEST(Arena, LiveBlocksNeverOverlap) {
  std::vector<Lifetime> blocks(400);
  for (Lifetime& block : blocks) {
    block.bytes = test::RandomChoice({0, 1, 64, 100, 5000, 70000});
    block.first = test::RandomInt(0, 200);
    block.last = block.first + test::RandomChoice({0, 1, 1, 3, 50});
  }
  const ArenaLayout layout = LayOutArena(blocks);
  const auto end_of = [&](size_t block) { return layout.offsets[block] + blocks[block].bytes; };
  for (size_t a = 0; a < blocks.size(); ++a) {
    ASSERT_EQ(layout.offsets[a] % rt::Driver::kAlignment, 0U);
    ASSERT_LE(end_of(a), layout.bytes);
    for (size_t b = 0; b < a; ++b) {
      if (blocks[a].first > blocks[b].last || blocks[b].first > blocks[a].last) continue;
      ASSERT_TRUE(end_of(a) <= layout.offsets[b] || end_of(b) <= layout.offsets[a]);
    }
  }
}

TEST(Arena, AChainNeedsRoomForTwo) {
  std::vector<Lifetime> blocks(100);
  for (size_t step = 0; step < blocks.size(); ++step) {
    blocks[step] = {1024, step, step + 1};
  }
  EXPECT_EQ(LayOutArena(blocks).bytes, 2048U);
}

}  // namespace
}  // namespace infini::engine
