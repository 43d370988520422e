// Runs a kernel's blocks on the host, one at a time. Each thread is a fiber, which runs until it
// meets a barrier or a shuffle. Threads that disagree about those end the process.
#pragma once

#include <cstddef>
#include <functional>

namespace sim {

struct Coordinate {
  unsigned x;
};

// Of the running thread.
struct Position {
  Coordinate thread;
  Coordinate block;
  Coordinate block_size;
  Coordinate grid_size;
};

extern Position position;

struct Grid {
  unsigned blocks;
  unsigned threads;
  unsigned warp_size;
};

// Queues the kernel, and gives the runtime's status. It can use only those of the current device's
// allocations that its argument points into.
int LaunchKernel(Grid grid, std::function<void()> kernel, const void* argument, size_t bytes,
                 void* stream);

// The kernel runs on, and then fails.
void FailAssertion(const char* message);
// `line` tells one barrier from another.
void Barrier(int line);
float ShuffleXor(unsigned long long lanes, float value, unsigned distance, unsigned width);

}  // namespace sim
