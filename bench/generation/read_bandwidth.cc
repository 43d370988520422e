// For each line of its input, prints the most bytes per second that a number of threads can read
// from memory just then. It is meant as an upper limit, so it is the best of several ways to read.
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

namespace {

constexpr size_t kBytes = size_t{1} << 30;
constexpr size_t kPassBytes = kBytes / 4;
constexpr size_t kHugePage = size_t{2} << 20;

// The widest that the CPU has, since a compiler keeps a wider vector in memory.
#if defined(__AVX512F__)
using Vector = uint64_t __attribute__((vector_size(64)));
#elif defined(__AVX2__)
using Vector = uint64_t __attribute__((vector_size(32)));
#else
using Vector = uint64_t __attribute__((vector_size(16)));
#endif

struct Line {
  Vector parts[64 / sizeof(Vector)];
};

// Reads kStreams parts of the lines side by side, and prefetches kAhead lines ahead unless it is 0.
template <size_t kStreams, size_t kAhead>
void Read(const Line* lines, size_t count) {
  // An odd length keeps the streams in different sets of the caches.
  const size_t length = (count / kStreams - 1) | 1;
  Vector sums[kStreams] = {};
  for (size_t index = 0; index < length; ++index) {
#pragma GCC unroll 8
    for (size_t stream = 0; stream < kStreams; ++stream) {
      const Line* line = lines + stream * length + index;
      if (kAhead > 0) __builtin_prefetch(line + kAhead);
#pragma GCC unroll 4
      for (const Vector& part : line->parts) {
        sums[stream] ^= part;
      }
    }
  }
  Vector total = {};
#pragma GCC unroll 8
  for (const Vector& sum : sums) {
    total ^= sum;
  }
  [[maybe_unused]] volatile Vector kept = total;
}

using Reader = void (*)(const Line*, size_t);
constexpr Reader kReaders[] = {Read<1, 0>,  Read<2, 0>,  Read<4, 0>,  Read<8, 0>,
                               Read<1, 64>, Read<2, 32>, Read<4, 16>, Read<8, 16>};

double BytesPerSecond(Reader read, const Line* lines, size_t threads) {
  const size_t share = kPassBytes / sizeof(Line) / threads;
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::thread> workers;
  for (size_t thread = 1; thread < threads; ++thread) {
    workers.emplace_back(read, lines + thread * share, share);
  }
  read(lines, share);
  for (std::thread& worker : workers) {
    worker.join();
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return static_cast<double>(kPassBytes) / elapsed.count();
}

}  // namespace

int main(int argc, char** argv) {
  const int threads = argc == 2 ? std::atoi(argv[1]) : 0;
  if (threads < 1) {
    std::fputs("usage: read_bandwidth THREADS\n", stderr);
    return 2;
  }
  // The extra page is for the prefetches past the end.
  void* buffer = std::aligned_alloc(kHugePage, kBytes + kHugePage);
  if (buffer == nullptr) {
    std::perror("read_bandwidth");
    return 1;
  }
#ifdef MADV_HUGEPAGE
  madvise(buffer, kBytes, MADV_HUGEPAGE);
#endif
  std::memset(buffer, 1, kBytes);

  size_t offset = 0;  // The passes take turns with the parts of the buffer, so none is cached.
  for (int letter = std::getchar(); letter != EOF; letter = std::getchar()) {
    if (letter != '\n') continue;
    double best = 0;
    for (const Reader read : kReaders) {
      const Line* lines = static_cast<const Line*>(buffer) + offset / sizeof(Line);
      best = std::max(best, BytesPerSecond(read, lines, threads));
      offset = (offset + kPassBytes) % kBytes;
    }
    std::printf("%.0f\n", best);
    std::fflush(stdout);
  }
  std::free(buffer);
}
