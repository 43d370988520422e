// The kernels of language models, in float32.
#include "kernels/kernel_check.h"

namespace infini::test {
namespace {

using Transformer = KernelTest;

TEST_F(Transformer, RmsNormAndSwiglu) {
  for (const int64_t length : {1, 15, 16, 100, 5000}) {
    const Array input = RandomFloats({3, 2, length});
    CheckKernel({"rms_norm", {}, {input, RandomFloats({length})}, "vector", 0, 5e-7});
    CheckKernel({"rms_norm", {{"eps", 0.1}}, {input}, "vector", 0, 5e-7});
    CheckKernel({"swiglu", {}, {input, RandomFloats({2, length}, 10)}, "vector", 0, 5e-7});
  }
}

TEST_F(Transformer, CausalSoftmax) {
  for (const Sizes& shape : {Sizes{1, 1}, {5, 5}, {2, 3, 40}, {2, 2, 70, 70}}) {
    CheckKernel({"causal_softmax", {}, {RandomFloats(shape, 10)}, "vector", 0, 3e-6});
  }
}

TEST_F(Transformer, Rope) {
  const Array positions = FromValues(DataType::kInt64, {3}, {4, 0, 2});
  for (const int64_t pairs : {1, 3, 8, 37}) {
    for (const int form : {0, 1, 2, 3}) {
      CheckKernel({"rope",
                   {{"interleaved", form % 2}, {"inverse", form / 2}},
                   {RandomFloats({2, 3, 2, 2 * pairs}), positions, RandomFloats({5, pairs}),
                    RandomFloats({5, pairs})},
                   "vector",
                   2e-7});
    }
  }
}

TEST_F(Transformer, RopeWithoutPositions) {
  for (const int64_t pairs : {1, 3, 16, 37}) {
    CheckKernel({"rope",
                 {},
                 {RandomFloats({2, 3, 4, 2 * pairs}), std::nullopt,
                  RandomFloats({2, 1, 4, 2 * pairs}), RandomFloats({4, 2 * pairs})},
                 "vector",
                 3e-7});
  }
}

TEST_F(Transformer, AttentionOfOneQueryPerGroupedHead) {
  for (const int64_t group : {1, 2, 3, 4, 5, 7, 8, 11, 12}) {
    const int64_t keys = RandomChoice({1, 8, 43, 101});
    const int64_t size = RandomChoice({1, 16, 21, 64, 128, 160});
    const int64_t value_size = RandomChoice({19, 64, 100, 160});
    const int64_t heads = 2 * group;
    CheckKernel({"attention",
                 {{"causal", group % 2}},
                 {RandomFloats({2, heads, 1, size}), RandomFloats({2, 2, keys, size}),
                  RandomFloats({2, 2, keys, value_size}), RandomFloats({heads, 1, keys})},
                 "gemm",
                 1e-6});
  }
}

TEST_F(Transformer, Attention) {
  for (int turn = 0; turn < 12; ++turn) {
    const int64_t queries = RandomChoice({1, 3, 20, 200});
    const int64_t keys = queries + RandomChoice({0, 1, 30});
    const int64_t size = RandomChoice({1, 8, 21});
    KernelCase test{"attention",
                    {{"causal", turn % 2}},
                    {RandomFloats({4, queries, size}), RandomFloats({2, keys, size}),
                     RandomFloats({2, keys, 9})},
                    "gemm",
                    1e-6};
    if (turn % 3 == 0) test.inputs.emplace_back(RandomFloats({queries, keys}));
    CheckKernel(test);
  }
}

TEST_F(Transformer, AttentionWithinRangesOfKeys) {
  for (int turn = 0; turn < 24; ++turn) {
    const int64_t queries = RandomChoice({1, 3, 20, 110});
    const int64_t keys = queries + RandomChoice({0, 30, 600});
    const int64_t window = RandomChoice({0, 1, 70, 1000});
    std::vector<double> firsts;
    std::vector<double> ends;
    for (int64_t row = 0; row < queries; ++row) {
      const int64_t end = turn % 4 == 0 ? RandomInt(-3, keys + 3) : keys - queries + row + 1;
      firsts.push_back(static_cast<double>(end - window));
      ends.push_back(static_cast<double>(end));
    }
    KernelCase test{
        "attention",
        {{"causal", turn % 2}},
        {RandomFloats({4, queries, 8}), RandomFloats({2, keys, 8}), RandomFloats({2, keys, 9}),
         std::nullopt, FromValues(DataType::kInt64, {queries, 1}, firsts),
         FromValues(DataType::kInt64, {queries, 1}, ends)},
        "gemm",
        1e-6};
    if (turn % 3 == 0) test.inputs[3] = RandomFloats({queries, keys});
    CheckKernel(test);
  }
}

}  // namespace
}  // namespace infini::test
