#include "blocks.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <utility>

#include "sdk/machine.h"

namespace sim {

Position position;

namespace {

constexpr unsigned kMaxThreads = 1024;
constexpr size_t kStackBytes = size_t{128} << 10;

// For __builtin_setjmp, which unlike swapcontext makes no system call.
using Jump = void* [5];

// Why a thread is not running. A positive one is the line of its barrier.
enum Stop : int { kEnded = -1, kAtShuffle = -2 };

struct Fiber {
  Jump jump;
  bool exists;
  int stop;
  float offered;
  float received;
  unsigned distance;
};

// The machine's lock guards these.
std::array<Fiber, kMaxThreads> fibers;
Jump scheduler;
const std::function<void()>* running_kernel;
unsigned running_warp_size;
bool has_failed_assertion = false;

[[noreturn]] void Abort(const char* fault) {
  std::fprintf(stderr, "emulated kernel, block %u: %s\n", position.block.x, fault);
  std::abort();
}

// With noipa, callers assume nothing about the registers that these leave alone.
[[gnu::noipa]] void JumpTo(Jump& target) { __builtin_longjmp(target, 1); }

[[gnu::noipa]] void Yield(int stop) {
  Fiber& fiber = fibers[position.thread.x];
  fiber.stop = stop;
  if (__builtin_setjmp(fiber.jump) == 0) JumpTo(scheduler);
}

void RunKernelsForEver() {
  for (;;) {
    (*running_kernel)();
    Yield(kEnded);
  }
}

[[gnu::noipa]] void StartFiber() {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp =
      mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  context.uc_stack.ss_size = kStackBytes;
  makecontext(&context, RunKernelsForEver, 0);
  fibers[position.thread.x].exists = true;
  setcontext(&context);
}

[[gnu::noipa]] void Resume(unsigned thread) {
  position.thread.x = thread;
  if (__builtin_setjmp(scheduler) != 0) return;
  if (fibers[position.thread.x].exists) JumpTo(fibers[position.thread.x].jump);
  StartFiber();
}

int CommonStop(std::span<const Fiber> threads) {
  if (std::ranges::count(threads, threads[0].stop, &Fiber::stop) != std::ssize(threads)) {
    Abort("its threads did not all reach the same barrier or shuffle");
  }
  return threads[0].stop;
}

// Up to its next barrier, or its end.
void RunWarp(unsigned first, bool is_reversed) {
  const std::span lanes(fibers.data() + first, running_warp_size);
  for (;;) {
    for (unsigned lane = 0; lane < running_warp_size; ++lane) {
      Resume(first + (is_reversed ? running_warp_size - 1 - lane : lane));
    }
    if (CommonStop(lanes) != kAtShuffle) return;
    for (unsigned lane = 0; lane < running_warp_size; ++lane) {
      lanes[lane].received = lanes[lane ^ lanes[lane].distance].offered;
    }
  }
}

// Warps run far apart, and in both orders, so that a missing barrier shows in the results.
void RunGrid(Grid grid, const std::function<void()>& kernel) {
  static bool is_reversed = false;
  running_kernel = &kernel;
  running_warp_size = grid.warp_size;
  position.block_size.x = grid.threads;
  position.grid_size.x = grid.blocks;
  const unsigned warps = grid.threads / grid.warp_size;
  for (position.block.x = 0; position.block.x < grid.blocks; ++position.block.x) {
    is_reversed = !is_reversed;
    do {
      for (unsigned warp = 0; warp < warps; ++warp) {
        RunWarp((is_reversed ? warps - 1 - warp : warp) * grid.warp_size, is_reversed);
      }
    } while (CommonStop({fibers.data(), grid.threads}) != kEnded);
  }
}

}  // namespace

int LaunchKernel(Grid grid, std::function<void()> kernel, const void* argument, size_t bytes,
                 void* stream) {
  constexpr size_t kMaxArgumentBytes = 4096;
  return Status([&] {
    Demand(grid.blocks > 0 && grid.threads > 0 && grid.threads <= kMaxThreads);
    Demand(grid.threads % grid.warp_size == 0 && bytes <= kMaxArgumentBytes);
    std::vector<const void*> words(bytes / sizeof(void*));
    std::memcpy(static_cast<void*>(words.data()), argument, words.size() * sizeof(void*));
    Compute(stream, {}, [grid, words, device = CurrentDevice(), kernel = std::move(kernel)] {
      for (const void* word : words) {
        ExposeIfOn(device, word);
      }
      RunGrid(grid, kernel);
      Demand(!std::exchange(has_failed_assertion, false), Refusal::kFailure);
    });
  });
}

void FailAssertion(const char* message) {
  if (!std::exchange(has_failed_assertion, true)) std::fprintf(stderr, "%s\n", message);
}

void Barrier(int line) { Yield(line); }

float ShuffleXor(unsigned long long lanes, float value, unsigned distance, unsigned width) {
  if (lanes != ~0ULL >> (64 - running_warp_size) || width != running_warp_size ||
      distance >= width) {
    Abort("a shuffle is not of the whole warp");
  }
  Fiber& fiber = fibers[position.thread.x];
  fiber.offered = value;
  fiber.distance = distance;
  Yield(kAtShuffle);
  return fiber.received;
}

}  // namespace sim
