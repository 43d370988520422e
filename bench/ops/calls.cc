// What only C++ can time: the cost of a cached call, and Gemm as a share of the core's FMA peak.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <random>
#include <vector>

#include "infini/ops.h"

namespace {

namespace ops = infini::ops;

constexpr int kRounds = 51;

template <typename Work>
double SecondsPerRun(int64_t runs, const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  for (int64_t run = 0; run < runs; ++run) {
    work();
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return elapsed.count() / static_cast<double>(runs);
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

using Floats4 = float __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));

// Independent chains of multiply-adds that never leave the registers. Returns the operations done.
template <typename Vector, int kChains>
inline __attribute__((always_inline)) double Spin() {
  constexpr int kSteps = 1 << 20;
  static volatile float unknown = 0.5F;
  const Vector factor = Vector{} + unknown;
  Vector sums[kChains];
#pragma GCC unroll 32
  for (Vector& sum : sums) {
    sum = Vector{} + unknown;
  }
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 32
    for (Vector& sum : sums) {
      sum = sum * factor + factor;
    }
  }
#pragma GCC unroll 32
  for (const Vector& sum : sums) {
    unknown = sum[0] / 2;
  }
  return 2.0 * sizeof(Vector) / sizeof(float) * kChains * kSteps;
}

#if defined(__x86_64__)
__attribute__((target("avx512f"))) double SpinAvx512() { return Spin<Floats16, 24>(); }
__attribute__((target("avx2,fma"))) double SpinAvx2() { return Spin<Floats8, 12>(); }

double SpinWidest() {
  if (ops::CpuInstructionSet() == "avx512") return SpinAvx512();
  return ops::CpuInstructionSet() == "avx2" ? SpinAvx2() : Spin<Floats4, 12>();
}
#else
double SpinWidest() { return Spin<Floats4, 24>(); }
#endif

ops::Array RandomMatrix(int64_t rows, int64_t columns) {
  static std::mt19937 generator;
  const ops::Array array =
      ops::Array::Empty(ops::DataType::kFloat32, ops::Layout::Dense({rows, columns}));
  std::generate_n(reinterpret_cast<float*>(array.storage.data()), rows * columns,
                  [] { return std::uniform_real_distribution<float>(-1, 1)(generator); });
  return array;
}

// GEMM and peak alternate, since a shared core's speed drifts. Another machine's thread on the
// same core slows the GEMM more than it slows the peak, so the best rounds are compared too.
void PrintGemmShare(int64_t size) {
  const std::array matrices = {RandomMatrix(size, size), RandomMatrix(size, size),
                               RandomMatrix(size, size)};
  const auto multiply = [&] {
    ops::Gemm::Call(matrices[0].view, matrices[1].view, matrices[2].view);
  };
  const double operations = 2.0 * static_cast<double>(size * size * size);
  const auto runs = static_cast<int64_t>(1 + 2e9 / operations);
  multiply();
  std::vector<double> peaks;
  std::vector<double> speeds;
  std::vector<double> shares;
  for (int round = 0; round < kRounds; ++round) {
    double spun = 0;
    const double seconds = SecondsPerRun(2, [&] { spun = SpinWidest(); });
    peaks.push_back(spun / seconds);
    speeds.push_back(operations / SecondsPerRun(runs, multiply));
    shares.push_back(speeds.back() / peaks.back());
  }
  const double best = std::ranges::max(speeds);
  std::printf(
      "| Gemm, %d^3, share of the FMA peak | %.0f%% (%.1f GFLOP/s) | %.0f%% (%.1f GFLOP/s) |\n",
      static_cast<int>(size), 100 * Median(shares), Median(speeds) / 1e9,
      100 * best / std::ranges::max(peaks), best / 1e9);
}

template <typename Work>
void PrintCallTime(const char* name, const Work& work) {
  std::vector<double> times(kRounds);
  std::ranges::generate(times, [&] { return SecondsPerRun(100'000, work); });
  std::printf("| %s on [2, 4] | %.0f ns | %.0f ns |\n", name, Median(times) * 1e9,
              std::ranges::min(times) * 1e9);
}

void PrintCallTimes() {
  const std::array arrays = {RandomMatrix(2, 4), RandomMatrix(2, 4), RandomMatrix(2, 4)};
  const ops::Tensor& a = arrays[0].view;
  const ops::Tensor& b = arrays[1].view;
  const ops::Tensor& out = arrays[2].view;
  const ops::Tensor weight = b[0];
  const auto add = ops::Add::Make(a, b, out);
  PrintCallTime("Add::Call", [&] { ops::Add::Call(a, b, out); });
  PrintCallTime("A prepared Add", [&] { (*add)(a, b, out); });
  PrintCallTime("RmsNorm::Call", [&] { ops::RmsNorm::Call(a, weight, 1e-6F, out); });
}

}  // namespace

int main() {
  std::printf("| From C++ | Median | Best |\n| --- | --: | --: |\n");
  PrintCallTimes();
  ops::SetThreadCount(1);
  PrintGemmShare(512);
  PrintGemmShare(2048);
}
