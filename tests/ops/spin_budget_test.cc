#include "ops/host/spin_budget.h"

#include <gtest/gtest.h>

#include <random>

namespace infini::ops {
namespace {

using namespace std::chrono_literals;
using Duration = SpinBudget::Duration;

TEST(SpinBudget, BridgesTheGapsBetweenRunsThatFollowClosely) {
  SpinBudget budget;
  for (int run = 0; run < 100; ++run) {
    for (int kernel = 0; kernel < 100; ++kernel) {
      budget.NoteWait(20us);
      budget.NoteWork(80us);
    }
    ASSERT_GT(budget.allowed(), 2500us) << "after run " << run;
    budget.NoteWait(2500us);
  }
}

TEST(SpinBudget, LastsFiftyMillisecondsAtMost) {
  SpinBudget budget;
  budget.NoteWork(1h);
  EXPECT_EQ(budget.allowed(), 50ms);
}

TEST(SpinBudget, StartsOverAfterALongWait) {
  SpinBudget budget;
  EXPECT_EQ(budget.allowed(), 1ms);
  budget.NoteWork(1s);
  budget.NoteWait(1s);
  EXPECT_EQ(budget.allowed(), 1ms);
}

TEST(SpinBudget, AddsAQuarterOfTheWorkAtMost) {
  std::mt19937 random(1);
  for (const int longest_work : {100, 3000, 100000}) {
    SpinBudget budget;
    Duration worked{};
    Duration added{};
    for (int job = 0; job < 1000; ++job) {
      const std::chrono::microseconds work(random() % longest_work);
      const std::chrono::microseconds wait(random() % 20000);
      budget.NoteWork(work);
      worked += work;
      added += std::clamp<Duration>(wait, 1ms, budget.allowed()) - 1ms;
      budget.NoteWait(wait);
      ASSERT_LE(added, worked / 4);
    }
  }
}

}  // namespace
}  // namespace infini::ops
